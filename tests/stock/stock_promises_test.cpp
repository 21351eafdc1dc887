// What holds for the stock pieces together.
#include <algorithm>
#include <random>

#include "support/allocations.hpp"
#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/graph/layers/dense.hpp"
#include "tenter/graph/ops/random.hpp"
#include "tenter/graph/ops/reduce.hpp"
#include "tenter/graph/optimizers/stock.hpp"
#include "tenter/stock/evaluate/inference_runner.hpp"
#include "tenter/stock/evaluate/periodic_eval_hook.hpp"
#include "tenter/stock/guard/nan_tensor_hook.hpp"
#include "tenter/stock/print/logging_tensor_hook.hpp"
#include "tenter/stock/print/metric_table.hpp"
#include "tenter/stock/print/progress_bar.hpp"
#include "tenter/stock/print/tensor_printer.hpp"
#include "tenter/stock/record/reset_summary_hook.hpp"
#include "tenter/stock/record/step_counter_hook.hpp"
#include "tenter/stock/record/summary_saver_hook.hpp"
#include "tenter/stock/run/interruptor_hook.hpp"
#include "tenter/stock/run/run_op.hpp"
#include "tenter/stock/stop/session_run_timeout.hpp"
#include "tenter/stock/stop/stop_at_step_hook.hpp"
#include "tenter/stock/stop/stop_on_convergence.hpp"
#include "tenter/stock/wrap/periodic_callback.hpp"
#include "tenter/stock/wrap/periodic_trigger.hpp"

namespace stock_promises_test {
using namespace tenter;
using namespace support;

template <class B>
std::optional<Feeds<B>> one_batch(std::int64_t index) {
  return index == 0 ? std::optional(Feeds<B>()) : std::nullopt;
}

/// The steps at which each kind of periodic piece fired.
template <class B>
struct Firings {
  void add_to(Host<B>& host, const Every& every) {
    host.add(SummarySaverHook<B>({.names = {"counted"}, .every = every}));
    host.add(InferenceRunner<B>({.input = one_batch<B>, .names = {"counted"}, .every = every, .at_end = false}));
    host.add(LoggingTensorHook<B>({.names = {"counted"}, .every = every}));
    host.add(InterruptorHook<B>({.function = note_step<B>(interrupts), .every = every, .at_end = false}));
    host.add(PeriodicTrigger(CallbackFactory<B>({.trigger = note_step<B>(triggers)}), {every}));
    host.add(PeriodicCallback(CallbackFactory<B>({.trigger_step = note_step<B>(enabled)}), {every}));
    recorder = &host.add(Recorder<B>());
  }

  void check(const Rig<B>& rig, const std::vector<int>& steps) const {
    std::string listed;
    Strings records;
    for (const int step : steps) {
      listed += fmt::format("{}{}", listed.empty() ? "" : " ", step);
      for (const char* prefix : {"", "validation/"}) records.push_back(fmt::format("{}counted@{}=7", prefix, step));
      CHECK_THAT(rig.log->text(), has(fmt::format("step {}: counted", step)));
    }
    const std::string log = rig.log->text();
    CHECK(std::count(log.begin(), log.end(), '=') == std::ssize(steps));
    CHECK(recorder->records == records);
    CHECK(interrupts == listed);
    CHECK(triggers == listed);
    CHECK(enabled == listed);
  }

  std::string interrupts, triggers, enabled;
  const Recorder<B>* recorder = nullptr;
};

BACKEND_TEST("with eight batches to a step, periodic pieces fire once, on the same steps", "") {
  Rig<TestType> rig;
  add_side_update(rig, "accumulate", 0, true);
  int batch = 0;
  Trainer trainer(
      rig.backend, [&](auto& step) { step.run_with_hooks(++batch % 8 == 0 ? "train" : "accumulate"); },
      rig.epochs(4, 50));
  Firings<TestType> firings;
  firings.add_to(trainer, {.steps = 10});
  CHECK(trainer.train().step == 25);
  firings.check(rig, {10, 20});
}

void add_leap(Rig<Graph>& rig) {
  named(assign_add(rig.backend.global_step(), rig.backend.placeholder<std::int64_t>("updates")), "leap");
}
void add_leap(Rig<Loop<>>& rig) {
  rig.backend.update("leap", [&rig, updates = rig.backend.input("updates")] {
    return static_cast<int>(rig.backend.value(updates).scalar());
  });
}

BACKEND_TEST("with seven updates to a run, each crossing fires once and the limit is hit exactly", "") {
  Rig<TestType> rig;
  add_leap(rig);
  MonitoredSession session(rig.backend, rig.options());
  Firings<TestType> firings;
  firings.add_to(session, {.steps = 10});
  session.add(StopAtStepHook<TestType>({.last_step = 50}));
  const auto leap = [&] { session.run("leap", {{"updates", std::min<std::int64_t>(7, session.steps_remaining())}}); };
  CHECK(session.run_loop(leap).step == 50);
  firings.check(rig, {14, 21, 35, 42, 50});
}

BACKEND_TEST("an unhooked query needs none of the feeds that a summary does", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(SummarySaverHook<TestType>({.names = {"twice_x"}, .every = {.steps = 1}}));
  const auto& recorder = session.add(Recorder<TestType>());
  session.run("train_x", {{"x", 3.0}});
  CHECK(session.session().run("w").scalar() == 3);
  CHECK(session.step() == 1);
  CHECK(recorder.records == Strings{"twice_x@1=6"});
}

BACKEND_TEST("stock pieces that are not due compute and allocate nothing", "[promise1][promise9]") {
  using B = TestType;
  Rig<B> rig;
  const Under under = EITHER_HOST();
  add_echo(rig, "a_rather_long_node_name", "a_rather_long_input_name");
  add_side_update(rig, "zero", 0, false);
  const Every rarely{.steps = 1000, .time = Seconds(1000)};
  const BatchesOptions data{.data = {{"a_rather_long_input_name", counting(11)}}, .size = 4, .shuffle = true};

  struct Meter : SessionRunHook<B> {
    void after_step(SessionRunContext<B>& context) override {
      if (context.step() == 10) first = allocation_count();
      if (context.step() == 40) *allocations = allocation_count() - first;
    }
    std::int64_t first = 0;
    std::int64_t* allocations = nullptr;
  } meter;
  std::int64_t allocations = -1;
  meter.allocations = &allocations;

  // Not `play`, whose recorder allocates.
  const auto add = [&](Host<B>& host) {
    host.add(Batches<B>(data));
    host.add(ProgressBar<B>({.names = {"counted"}}));
    host.add(SummarySaverHook<B>({.names = {"counted"}, .every = rarely}));
    host.add(LoggingTensorHook<B>({.names = {"counted"}, .every = rarely}));
    host.add(InferenceRunner<B>({.input = data, .names = {"counted"}, .every = rarely, .at_end = false}));
    host.add(PeriodicEvalHook<B>({.function = [] {}, .every = rarely}));
    host.add(ResetSummaryHook<B>({.names = {"counted"}, .reset = "zero", .every = rarely}));
    host.add(PeriodicTrigger(RunOp<B>({.names = {"zero"}}), {rarely}));
    host.add(PeriodicCallback(TensorPrinter<B>({.names = {"counted"}}), {rarely}));
    host.add(StepCounterHook<B>({.every = rarely}));
    host.add(MetricTable<B>({.every = rarely}));
    host.add(SessionRunTimeout<B>({.timeout = Seconds(1)}));
    host.add(NanTensorHook<B>({.names = {"w"}}));
    host.add(StopOnConvergence<B>({.metric = "w", .absolute = 0}));
    host.add(StopAtStepHook<B>({.last_step = 45}));
    host.add(StopAtTarget<B>({.metric = "w", .at_least = 99, .every = rarely}));
    host.add(TimeLimit<B>({.launch = Seconds(99), .total = Seconds(99)}));
    host.add(WeightAverage<B>({.every = rarely}));
    host.add(WeightTable<B>());
    host.add(detail::MeanCurves<B>({"w"}, rarely));
    host.add(detail::DefaultCurves<B>(rarely));
    host.add(std::move(meter));
  };
  if (under == Under::trainer) {
    Trainer trainer(rig.backend, "train", rig.epochs(1, 100));
    add(trainer);
    trainer.train();
  } else {
    MonitoredSession session(rig.backend, rig.options());
    add(session);
    session.run_loop([&] { session.run("train"); });
  }
  CHECK(allocations == 0);
  CHECK(rig.evaluations == 2);  // the bar's first and last step
}

/// Trains on shuffled batches of "data", with or without observers of "loss", and returns the model's whole state.
template <class B>
StateDict train(B& backend, const Surroundings& around, bool watched) {
  const BatchesOptions data{.data = {{"data", counting(10).reshaped({10, 1})}}, .size = 3, .shuffle = true};
  Trainer trainer(backend, "learn", around.epochs(3, std::nullopt));
  trainer.add(Batches<B>(data));
  if (watched) {
    const auto query = [](auto& context) { context.session().run("loss", {{"data", counting(2).reshaped({2, 1})}}); };
    trainer.add(InferenceRunner<B>({.input = data, .names = {"loss"}, .every = {.steps = 3}}));
    trainer.add(PeriodicEvalHook<B>({.function = query}));
    trainer.add(SummarySaverHook<B>({.names = {"loss"}, .every = {.steps = 2}}));
    trainer.add(ProgressBar<B>({.names = {"loss"}, .refresh_interval = Seconds(0)}));
    trainer.add(MetricTable<B>());
  }
  CHECK(trainer.train().step == 12);
  CHECK(trainer.metrics().latest("validation/loss").has_value() == watched);
  StateDict state;
  backend.save(state, StateScope::all);
  for (auto& [name, tensor] : state) tensor = tensor.owned();
  return state;
}

TEST_CASE("observers leave a graph's batches, random numbers and weights as they would be", "[promise5]") {
  const auto state = [](bool watched) {
    Graph graph;
    const Node data = graph.placeholder<double>("data", {-1, 1});
    const Node noisy = data + cast<double>(random_normal(data, {-1, 1}));
    const Node error = dense(dropout(dense(noisy, 8, "hidden"), 0.5), 1, "out") - data;
    named(Sgd({.learning_rate = 1e-3}).minimize(named(mean(error * error), "loss")), "learn");
    return train(graph, Surroundings(), watched);
  };
  CHECK(state(true) == state(false));
}

TEST_CASE("observers leave a loop's batches, random numbers and weights as they would be", "[promise5]") {
  const auto state = [](bool watched) {
    Loop<> loop;
    std::mt19937 generator(1);
    double w = 0;
    bool trained = false;
    const auto data = loop.input("data");
    const auto noisy = [&] { return loop.value(data).at(0) + static_cast<double>(generator() % 100); };
    loop.update("learn", [&] { w = w / 2 + noisy(), trained = true; });
    // Outside a training run it draws numbers of its own.
    loop.output("loss", [&] { return trained ? w : noisy(); });
    track(loop, "w", w);
    track(loop, "generator", generator);
    loop.track("mode", {.save = [](StateDict&) {},
                        .load = [](const StateDict&) {},
                        .evaluation_scope =
                            [&] {
                              trained = false;
                              return nullptr;
                            }});
    return train(loop, Surroundings(), watched);
  };
  CHECK(state(true) == state(false));
}

}  // namespace stock_promises_test
