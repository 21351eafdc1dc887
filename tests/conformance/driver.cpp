#include "conformance/driver.hpp"

#include <algorithm>

#include "conformance/pieces.hpp"
#include "conformance/timer.hpp"
#include "tenter/core/monitored_session.hpp"
#include "tenter/stock/run/final_ops_hook.hpp"
#include "tenter/train/trainer.hpp"

namespace behaviour {
using namespace tenter;

namespace {

class Driver {
 public:
  explicit Driver(const Json& setup) : world_(std::make_shared<World>(setup)) {
    for (const Json& spec : setup.value("hooks", Json::array())) hooks_.push_back({spec, make_piece(*world_, spec)});
    for (const Json& spec : setup.value("callbacks", Json::array())) callbacks_.push_back(make_piece(*world_, spec));
  }

  void play_all(const Json& steps) {
    for (const Json& step : steps) {
      if (!step.value("catch", false)) {
        play_one(step);
      } else if (const Json error = error_of([&] { play_one(step); }); !error.is_null()) {
        emit("caught", {{"error", error}});
      }
    }
  }

  const Json& events() const { return world_->trace.events(); }

 private:
  struct Hook {
    Json spec;
    Piece piece;
  };

  void emit(const std::string& what, const Json& details = nullptr) { world_->trace.emit("driver", what, details); }

  void play_one(const Json& step) {
    const std::string kind = step.at("do");
    if (kind == "session") return open_session(step);
    if (kind == "run" || kind == "loop") return run_repeatedly(step, kind == "loop");
    if (kind == "step_fn") return run_step_fn(step);
    if (kind == "raw_run") return run_raw(step);
    if (kind == "request_stop") step_context().request_stop();
    if (kind == "train") return train(step);
    if (kind == "timer") return play_timer(world_, step);
    if (kind == "construct") return construct(step.at("spec"));
    if (kind == "describe") return describe_piece(step.at("spec"));
    if (kind == "should_stop") return emit(kind, {{"value", session().should_stop()}});
    if (kind == "add_node") return emit(kind, world_->model.try_to_add(step.at("node")));
    if (kind == "final_values") return emit(kind, {{"value", final_values(step.at("hook"))}});
    if (kind == "list_checkpoints") return emit("checkpoints", world_->checkpoints());
    if (kind == "close") return static_cast<void>(session().close());
    if (kind == "throw") throw_kind(step.at("kind"));
    throw std::runtime_error("unknown step " + kind);
  }

  MonitoredSession<>& session() { return session_ ? *session_ : throw std::runtime_error("there is no session"); }
  StepContext<>& step_context() { return step_ ? *step_ : throw std::runtime_error("not within a step function"); }

  SessionOptions options_for(const Json& step) {
    world_->restores = step.value("restore", false);
    SessionOptions options{
        .initialize = true, .is_chief = step.value("is_chief", true), .clock = world_, .log = world_};
    if (!step.value("recover", true)) options.max_recoveries = 0;
    return options;
  }

  static void add(HookHost<Graph>& host, const Piece& piece) {
    std::visit([&](const auto& pointer) { host.add(pointer); }, piece);
  }

  const Hook& hook(const Json& name) const {
    const auto named = [&](const Hook& hook) { return hook.spec.at("name") == name; };
    const auto found = std::find_if(hooks_.begin(), hooks_.end(), named);
    return found != hooks_.end() ? *found : throw std::runtime_error("unknown hook " + name.dump());
  }

  void open_session(const Json& step) {
    session_.emplace(world_->model.graph, options_for(step));
    if (step.contains("hooks")) {
      for (const Json& name : step.at("hooks")) add(*session_, hook(name).piece);
    } else {
      for (const Hook& each : hooks_) add(*session_, each.piece);
    }
    session_->add(world_->connection());
    if (const Json error = error_of([&] { session_->session(); }); !error.is_null()) {
      return emit("open_failed", {{"error", error}});
    }
    emit("opened");
    emit("closed", {{"error", error_of([&] { session_->run_scope([&] { play_all(step.at("body")); }); })}});
  }

  void run_repeatedly(const Json& step, bool until_stop) {
    const auto ticks = step.value("ticks", std::vector<double>());
    const std::size_t times = ticks.empty() ? step.value("times", std::size_t{1}) : ticks.size();
    for (std::size_t i = 0; until_stop ? !session().should_stop() : i < times; ++i) {
      if (i == most_runs) throw std::runtime_error("the loop does not stop");
      if (i < ticks.size()) world_->advance(Seconds(ticks[i]));
      const SessionRunArgs<> args = world_->model.args(step);
      const auto results = step_ ? step_->run_with_hooks(args.fetches, args.feeds, args.options)
                                 : session().run(args.fetches, args.feeds, args.options);
      Json details = {{"value", nested(step.at("fetches"), results)}};
      if (step.value("show_options", false)) details["options_after"] = describe(args.options);
      emit("ran", details);
    }
  }

  void run_raw(const Json& step) {
    const SessionRunArgs<> args = world_->model.args(step);
    const auto results = step_context().session().run(args.fetches, args.feeds, args.options);
    emit("raw_ran", {{"value", nested(step.at("fetches"), results)}});
  }

  void run_step_fn(const Json& step) {
    const Json returned = session().run_step_fn([&](StepContext<>& context) {
      const std::shared_ptr<void> leave(nullptr, [&](void*) { step_ = nullptr; });
      step_ = &context;
      emit("step_fn_entered");
      play_all(step.at("body"));
      return step.value("returns", Json());
    });
    emit("step_fn_returned", {{"value", returned}});
  }

  void train(const Json& step) {
    Graph& graph = world_->model.graph;
    for (const Json& tower : step.value("towers", Json::array())) {
      const NameScope scope = graph.tower(tower.at("name").get<std::string>(), {.training = tower.at("training")});
      for (const auto& item : tower.at("consts").items()) graph.constant(to_number(item.value()), item.key());
    }
    const auto one_step = [&](StepContext<>& context) {
      for (const Json& fetches : step.at("step")) context.run_with_hooks(world_->model.fetches(fetches));
    };
    Trainer trainer(graph, one_step,
                    {.max_epoch = step.at("max_epoch").get<std::int64_t>(),
                     .steps_per_epoch = step.at("steps_per_epoch").get<std::int64_t>(),
                     .starting_epoch = step.value("starting_epoch", 1),
                     .session = options_for(step)});
    for (const Piece& callback : callbacks_) add(trainer, callback);
    trainer.add(world_->connection());
    const Json error = error_of([&] { trainer.train(); });
    emit("trained", {{"error", error}, {"at", {trainer.epoch_num(), trainer.local_step(), trainer.step()}}});
  }

  void construct(const Json& spec) {
    const auto make = [&] {
      if (spec.at("type") == "SecondOrStepTimer") return static_cast<void>(make_timer(world_, spec));
      make_piece(*world_, spec);
    };
    emit("construct", {{"error", error_of(make)}});
  }

  void describe_piece(const Json& spec) {
    const CallbackPtr callback = std::get<CallbackPtr>(make_piece(*world_, spec));
    // Not `name()`, which the interpreter replaces by the case's own.
    emit("describe", {{"text", callback->state_key().substr(0, callback->state_key().find('('))},
                      {"chief_only", callback->chief_only()}});
  }

  Json final_values(const Json& name) const {
    const auto& [spec, piece] = hook(name);
    const auto& values = dynamic_cast<const FinalOpsHook<>&>(*std::get<HookPtr>(piece)).values();
    return values ? nested(spec.at("fetches"), *values) : Json();
  }

  static constexpr std::size_t most_runs = 10000;

  std::shared_ptr<World> world_;
  std::vector<Hook> hooks_;
  std::vector<Piece> callbacks_;
  std::optional<MonitoredSession<>> session_;
  StepContext<>* step_ = nullptr;
};

}  // namespace

Json play(const Json& setup) {
  Driver driver(setup);
  driver.play_all(setup.at("driver"));
  return driver.events();
}

}  // namespace behaviour
