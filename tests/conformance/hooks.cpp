// The stock hooks, built from the arguments of the originals.
#include <set>

#include "conformance/pieces.hpp"
#include "tenter/data/feed_fn_hook.hpp"
#include "tenter/stock/evaluate/periodic_eval_hook.hpp"
#include "tenter/stock/guard/nan_tensor_hook.hpp"
#include "tenter/stock/print/logging_tensor_hook.hpp"
#include "tenter/stock/profile/profiler_hook.hpp"
#include "tenter/stock/record/reset_summary_hook.hpp"
#include "tenter/stock/record/step_counter_hook.hpp"
#include "tenter/stock/record/summary_saver_hook.hpp"
#include "tenter/stock/run/at_end_hook.hpp"
#include "tenter/stock/run/final_ops_hook.hpp"
#include "tenter/stock/run/global_step_waiter_hook.hpp"
#include "tenter/stock/run/interruptor_hook.hpp"
#include "tenter/stock/stop/stop_at_step_hook.hpp"

namespace behaviour {
using namespace tenter;

namespace {

auto emit_summary(World& world, const std::string& who) {
  return [&world, who](const MetricRecord& record) {
    world.trace.emit(who, "summary",
                     {{"tag", record.tag}, {"value", from_number(record.value)}, {"step", record.step}});
  };
}

/// Reads a line such as "step 3: a = 11, z = 5 (2.5 s)".
Json parse_logged(std::string line) {
  Json details = {{"values", Json::array()}, {"elapsed_secs", nullptr}};
  if (const auto open = line.rfind(" ("); open != std::string::npos) {
    details["elapsed_secs"] = std::stod(line.substr(open + 2));
    line.erase(open);
  }
  for (auto equals = line.find(" = "); equals != std::string::npos; equals = line.find(" = ", equals + 1)) {
    const auto label = line.rfind(' ', equals - 1) + 1;
    details["values"].push_back({line.substr(label, equals - label), from_number(std::stod(line.substr(equals + 3)))});
  }
  return details;
}

Piece logging_tensor_hook(World& world, const Json& spec, const std::string& who) {
  LoggingTensorHookOptions options{.every = tensorflow_period(spec, "every_n_iter", "every_n_secs"),
                                   .at_end = spec.value("at_end", false)};
  const Json& tensors = spec.at("tensors");
  if (tensors.is_object()) {
    for (const auto& item : tensors.items()) options.labelled[item.key()] = world.model.name(item.value());
  } else {
    options.names = world.model.names(tensors);
  }
  Tap tap;
  if (spec.value("formatter", false)) {
    options.formatter = [](const std::map<std::string, Tensor>& values) {
      Json object;
      for (const auto& [label, value] : values) object[label] = from_tensor(value);
      return object.dump();
    };
    tap.printed = [&world, who](const auto& line) { world.trace.emit(who, "format", {{"values", Json::parse(line)}}); };
  } else {
    tap.printed = [&world, who](const auto& line) { world.trace.emit(who, "log", parse_logged(line)); };
  }
  return tapped(world, spec, LoggingTensorHook(options), tap);
}

Piece step_counter_hook(World& world, const Json& spec, const std::string& who) {
  const auto warned = [&world, who](const std::string& message) {
    const int step = std::stoi(message.substr(message.find_first_of("0123456789")));
    world.trace.emit(who, "warn_step_stuck", {{"step", step}});
  };
  return tapped(world, spec, StepCounterHook({.every = tensorflow_period(spec, "every_n_steps", "every_n_secs")}),
                {.printed = warned, .published = emit_summary(world, who)});
}

/// In tenter the start marker and the flush are a sink's work, so here the tap stands in for the writer.
Piece summary_saver_hook(World& world, const Json& spec, const std::string& who) {
  const auto started = std::make_shared<bool>(false);
  const auto published = [&world, who, started](const MetricRecord& record) {
    if (!std::exchange(*started, true)) world.trace.emit(who, "start_marker", {{"step", record.step}});
    emit_summary(world, who)(record);
  };
  const auto returned = [&world, who, started](std::string_view phase) {
    if (phase == "after_create_session") *started = false;
    if (phase == "end") world.trace.emit(who, "flush");
  };
  return tapped(world, spec,
                SummarySaverHook({.names = world.model.names(spec.value("summaries", Json())),
                                  .every = tensorflow_period(spec, "save_steps", "save_secs")}),
                {.published = published, .returned = returned});
}

Piece profiler_hook(World& world, const Json& spec, const std::string& who) {
  const auto folder = world.folder / who;
  const auto look_for_files = [&world, who, folder, known = std::set<std::string>()](std::string_view) mutable {
    if (!std::filesystem::exists(folder)) return;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string file = entry.path().filename().string();
      if (known.insert(file).second)
        world.trace.emit(who, "timeline", {{"step", world.model.graph.step()}, {"file", file}});
    }
  };
  return tapped(world, spec,
                ProfilerHook({.logdir = folder, .every = tensorflow_period(spec, "save_steps", "save_secs")}),
                {.returned = look_for_files});
}

struct InterruptProbe : InterruptorListener<> {
  InterruptProbe(World& world, std::string who) : world(world), who(std::move(who)) {}
  void begin(Context&) override { world.trace.emit(who, "begin"); }
  void before_interrupt(Context& context) override { emit_step(world, who, "before_interrupt")(context); }
  void after_interrupt(Context& context) override { emit_step(world, who, "after_interrupt")(context); }
  World& world;
  std::string who;
};

Piece interruptor_hook(World& world, const Json& spec, const std::string& who) {
  InterruptorHookOptions<> options{.function = emit_step(world, who, "callback"),
                                   .every = tensorflow_period(spec, "every_steps", "every_secs")};
  options.at_end = spec.value("at_end", options.at_end);
  for (const Json& listener : spec.value("listeners", Json::array())) {
    options.listeners.push_back(std::make_shared<InterruptProbe>(world, listener.at("name")));
  }
  return std::make_shared<InterruptorHook<>>(options);
}

Piece periodic_eval_hook(World& world, const Json& spec, const std::string& who) {
  PeriodicEvalHookOptions<> options{.function = emit_step(world, who, "write"),
                                    .every = tensorflow_period(spec, "every_steps", "every_secs")};
  options.at_end = spec.value("at_end", options.at_end);
  return std::make_shared<PeriodicEvalHook<>>(options);
}

Piece reset_summary_hook(World& world, const Json& spec, const std::string& who) {
  return tapped(world, spec,
                ResetSummaryHook({.names = world.model.names(spec.at("summary")),
                                  .reset = world.model.name(spec.at("reset")),
                                  .every = tensorflow_period(spec, "every_steps", "every_secs")}),
                {.published = emit_summary(world, who)});
}

Piece waiter_hook(World& world, const Json& spec, const std::string& who) {
  const auto poll = [fetches = world.model.fetches(spec.value("while_sleeping", Json()))](Context& context) {
    context.session().run(fetches);
  };
  const auto slept = [&world, who](Seconds time) { world.trace.emit(who, "sleep", {{"secs", time.count()}}); };
  return tapped(world, spec, GlobalStepWaiterHook({.wait_until_step = spec.at("wait_until_step"), .poll = poll}),
                {.slept = slept});
}

Piece feed_fn_hook(World& world, const Json& spec, const std::string& who) {
  const auto next = [&world, who, feeds = spec.at("feeds"), taken = std::size_t{0}]() mutable {
    world.trace.emit(who, "feed_fn");
    return world.model.feeds(feeds.at(taken++));
  };
  return std::make_shared<FeedFnHook<>>(FeedFnHookOptions<>{next});
}

Piece at_end_hook(World& world, const Json& spec, const std::string& who) {
  const auto callback = [&world, who, fetches = spec.at("fetches")](Context& context) {
    world.trace.emit(who, "callback",
                     {{"value", nested(fetches, context.session().run(world.model.fetches(fetches)))}});
  };
  return std::make_shared<AtEndHook<>>(AtEndHookOptions<>{callback});
}

}  // namespace

std::optional<Piece> make_hook(World& world, const Json& spec) {
  const std::string type = spec.at("type");
  const std::string who = spec.value("name", type);
  const Model& model = world.model;
  if (type == "LoggingTensorHook") return logging_tensor_hook(world, spec, who);
  if (type == "StepCounterHook") return step_counter_hook(world, spec, who);
  if (type == "SummarySaverHook") return summary_saver_hook(world, spec, who);
  if (type == "ProfilerHook") return profiler_hook(world, spec, who);
  if (type == "InterruptorHook") return interruptor_hook(world, spec, who);
  if (type == "PeriodicEvalHook") return periodic_eval_hook(world, spec, who);
  if (type == "ResetSummaryHook") return reset_summary_hook(world, spec, who);
  if (type == "GlobalStepWaiterHook") return waiter_hook(world, spec, who);
  if (type == "FeedFnHook") return feed_fn_hook(world, spec, who);
  if (type == "AtEndHook") return at_end_hook(world, spec, who);
  if (type == "StopAtStepHook") {
    return std::make_shared<StopAtStepHook<>>(StopAtStepHookOptions{optional_field<std::int64_t>(spec, "num_steps"),
                                                                    optional_field<std::int64_t>(spec, "last_step")});
  }
  if (type == "NanTensorHook") {
    NanTensorHookOptions options{.names = model.names(spec.at("tensor"))};
    options.fail_on_nan_loss = spec.value("fail_on_nan_loss", options.fail_on_nan_loss);
    return std::make_shared<NanTensorHook<>>(options);
  }
  if (type == "FinalOpsHook") {
    return std::make_shared<FinalOpsHook<>>(
        FinalOpsHookOptions<>{model.names(spec.at("fetches")), model.args(spec).feeds});
  }
  return std::nullopt;
}

}  // namespace behaviour
