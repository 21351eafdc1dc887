// The pieces that write checkpoints and best-model files, and the reading of those files.
#include <algorithm>

#include "conformance/pieces.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/save/model_saver.hpp"

namespace behaviour {
using namespace tenter;

namespace {

/// Reports what the file holds. It goes ahead of the case's own listeners.
struct SaveReporter : CheckpointSaverListener<> {
  SaveReporter(World& world, std::string who) : world(world), who(std::move(who)) {}

  void after_save(Context&, const std::filesystem::path& checkpoint) override {
    const StateDict saved = read_checkpoint(checkpoint);
    const Json step = from_tensor(Snapshot::from_tensors(saved).step());
    Json variables = {{"global_step", step}};
    for (const auto& [name, tensor] : model_part(saved)) variables[name] = from_tensor(tensor);

    world.trace.emit(who, "save", {{"step", step}, {"variables", variables}});
  }

  World& world;
  std::string who;
};

struct SaveProbe : CheckpointSaverListener<> {
  SaveProbe(World& world, const Json& spec)
      : world(world), who(spec.at("name")), stop_at(spec.value("stop_at", std::vector<std::int64_t>())) {}

  void begin(Context&) override { world.trace.emit(who, "begin"); }
  void before_save(Context& context) override { emit_step(world, who, "before_save")(context); }
  void after_save(Context& context, const std::filesystem::path&) override {
    emit_step(world, who, "after_save")(context);
    if (std::count(stop_at.begin(), stop_at.end(), context.step()) > 0) context.request_stop();
  }
  void end(Context& context) override { emit_step(world, who, "end")(context); }

  World& world;
  std::string who;
  std::vector<std::int64_t> stop_at;
};

Piece checkpoint_saver_hook(World& world, const Json& spec) {
  CheckpointSaverHookOptions<> options{.logdir = world.folder.path(),
                                       .every = tensorflow_period(spec, "save_steps", "save_secs"),
                                       .listeners = {std::make_shared<SaveReporter>(world, spec.at("name"))}};
  options.keep = spec.value("max_to_keep", 5);
  for (const Json& listener : spec.value("listeners", Json::array())) {
    options.listeners.push_back(std::make_shared<SaveProbe>(world, listener));
  }
  return tapped(world, spec, CheckpointSaverHook(options));
}

}  // namespace

std::optional<Piece> make_saver(World& world, const Json& spec) {
  const std::string type = spec.at("type");
  if (type == "CheckpointSaverHook") return checkpoint_saver_hook(world, spec);
  if (type == "ModelSaver") {
    ModelSaverOptions options{.logdir = world.folder.path()};
    options.keep = spec.value("max_to_keep", 10);
    return std::make_shared<ModelSaver<>>(options);
  }
  const BestSaverOptions best{world.folder.path(), spec.value("stat_name", ""), spec.value("filename", "")};
  if (type == "MinSaver") return std::make_shared<MinSaver<>>(best);
  if (type == "MaxSaver") return std::make_shared<MaxSaver<>>(best);
  return std::nullopt;
}

Json step_of_best(const World& world, const std::string& file) {
  const auto path = world.folder / (file + ".safetensors");
  if (!std::filesystem::exists(path)) return nullptr;
  return std::stoll(SafetensorsReader(path).metadata().at("step"));
}

}  // namespace behaviour
