// The trainings that commit 224da52 began and stored under data/. They use that commit's names only, and what they
// train must not change: the stored files were written by exactly these programs.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <tenter/tenter.hpp>
#include <vector>

namespace stored {

/// How the first launch ends. An epoch has 5 steps.
enum class Cut {
  never,
  preempted,      ///< after step 13
  crashed,        ///< after step 14, so the metric files reach past the checkpoint of step 12
  in_evaluation,  ///< preempted amid the evaluation of step 12, which the next launch must redo
  killed,         ///< the process ends at once after step 14, as under `kill -9`
};

inline constexpr int killed_exit_code = 137;

struct Warnings : tenter::Log {
  void write(Level level, std::string_view message) override {
    if (level == Level::warning) lines.emplace_back(message);
  }
  std::vector<std::string> lines;
};

struct Launch {
  std::filesystem::path logdir{};
  Cut cut = Cut::never;
  std::shared_ptr<tenter::Workers> workers{};
  std::shared_ptr<Warnings> log = std::make_shared<Warnings>();

  tenter::SessionOptions session() const {
    return {.clock = std::make_shared<tenter::ManualClock>(), .log = log, .workers = workers};
  }
};

/// Ends the launch as `cut` says.
template <class B>
struct Cutter : tenter::SessionRunHook<B> {
  explicit Cutter(Cut cut) : cut(cut) {}
  void after_step(tenter::SessionRunContext<B>& context) override {
    if (cut == Cut::preempted && context.step() == 13) context.stop_handle().preempt();
    if (cut == Cut::crashed && context.step() == 14) throw tenter::Error("a planted crash");
    if (cut == Cut::killed && context.step() == 14) std::_Exit(killed_exit_code);
  }
  Cut cut;
};

/// Folds the numbers of the examples, in their order, into one.
inline double signature(std::span<const std::int64_t> examples) {
  std::int64_t folded = 0;
  for (const std::int64_t example : examples) folded = folded * 32 + example + 1;
  return static_cast<double>(folded);
}

/// Publishes which examples each step was fed. It also stands for a user's hook with state.
struct BatchWitness : tenter::SessionRunHook<> {
  std::string name() const override { return "BatchWitness"; }
  void state(tenter::State& state) override { state("seen", seen); }
  tenter::SessionRunArgs<> before_run(tenter::SessionRunContext<>&) override { return {"example"}; }
  void after_run(tenter::SessionRunContext<>& context, const tenter::SessionRunValues<>& values) override {
    const auto examples = values[0].values<std::int64_t>();
    seen.insert(seen.end(), examples.begin(), examples.end());
    context.metrics().scalar("batch", signature(examples));
  }
  std::vector<std::int64_t> seen;
};

inline double feature(std::int64_t example, int which) {
  return static_cast<double>(which == 0 ? example * 7 % 16 - 8 : example * 5 % 11 - 5) / 8;
}
inline double target(std::int64_t example) { return 2 * feature(example, 0) - feature(example, 1); }

inline tenter::BatchesOptions examples(std::int64_t rows) {
  std::vector<std::int64_t> numbers(static_cast<std::size_t>(rows));
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<double> x;
  std::vector<double> y;
  for (const std::int64_t example : numbers) {
    x.insert(x.end(), {feature(example, 0), feature(example, 1)});
    y.push_back(target(example));
  }
  using tenter::Tensor;
  return {.data = {{"x", Tensor::of({rows, 2}, x)},
                   {"y", Tensor::of({rows, 1}, y)},
                   {"example", Tensor::of({rows}, numbers)}},
          .size = 4,
          .shuffle = true,
          .seed = 3};
}

/// All in float64, so that another order of summing stays far within the comparison's tolerance.
inline tenter::Node regression_loss(tenter::Graph& graph) {
  using namespace tenter;
  graph.placeholder<std::int64_t>("example", {-1});
  const Node x = dropout(graph.placeholder<double>("x", {-1, 2}), 0.25, "dropout");
  const Node hidden = batch_norm(dense(x, 2, "fc1", {.bias = false}), "norm");
  return named(mean(square(dense(hidden, 1, "fc2") - graph.placeholder<double>("y", {-1, 1}))), "loss");
}

inline void add_observers(tenter::Trainer<>& trainer, const Launch& launch) {
  using namespace tenter;
  const auto evaluate = [cut = launch.cut](SessionRunContext<>& context) {
    if (cut == Cut::in_evaluation && context.step() == 12) context.stop_handle().preempt();
    context.check_preemption();
    context.metrics().scalar("test/step", static_cast<double>(context.step()));
  };
  const auto mark = [](const char* tag) {
    return [tag](SessionRunContext<>& context) { context.metrics().scalar(tag, 1); };
  };
  trainer.add(SummarySaverHook({.names = {"loss", "learning_rate"}, .every = {.steps = 2}}));
  trainer.add(InferenceRunner({.input = examples(7), .names = {"loss"}, .at_end = false}));
  trainer.add<PeriodicEvalHook>({.function = evaluate, .every = {.steps = 6}});
  trainer.add<InterruptorHook>({.function = mark("interrupted"), .every = {.steps = 7, .from_first = true}});
  trainer.add(ResetSummaryHook({.names = {"window"}, .reset = "reset_window", .every = {.steps = 8}}));
  trainer.add(RunOp({.names = {"update_window"}, .each_run = true}));
  trainer.add(RunOp({.names = {"tally"}, .every = {.steps = 3}, .before_train = true}));
  trainer.add(PeriodicTrigger(CallbackFactory<>({.trigger = mark("triggered")}),
                              {.every = {.steps = 9}, .before_train = true}));
  trainer.add(PeriodicCallback(CallbackFactory<>({.trigger_step = mark("enabled")}), {.every = {.steps = 11}}));
  trainer.add(LoggingTensorHook({.names = {"loss"}, .every = {.steps = 10}}));
  trainer.add(MetricTable());
  trainer.add(StepCounterHook({.every = {.steps = 10}, .warn_if_stuck = false}));
  trainer.add(WeightHistogramHook({.every = {.steps = 10}, .pattern = "fc2/weights"}));
  trainer.add(TimingReportHook({.every = {.steps = 10}}));
  trainer.add(ProfilerHook({.logdir = launch.logdir / "scratch", .every = {.steps = 10}}));
  trainer.add(DumpingDebugHook({.logdir = launch.logdir / "scratch", .pattern = "loss", .every = {.steps = 10}}));
}

inline void add_deciders(tenter::Trainer<>& trainer, const Launch& launch) {
  using namespace tenter;
  const std::string metric = "validation/loss";
  trainer.add(StopAtStepHook({.num_steps = 28}));
  trainer.add(EarlyStopping({.metric = metric, .patience = 9, .restore_best = true}));
  trainer.add(StopOnConvergence({.metric = metric, .absolute = 100, .patience = 9}));
  trainer.add(MinSaver({.logdir = launch.logdir, .metric = metric}));
  trainer.add(MaxSaver({.logdir = launch.logdir, .metric = metric}));
  trainer.add(ScheduledHyperParamSetter({.schedule = {{1, 0.04}, {4, 0.02}}}));
  trainer.add(HyperParamSetterWithFunc({.factor = warm_up_cosine(3, 30, 0.25)}));
  trainer.add(StatMonitorParamSetter({.metric = metric, .multiply_by = 0.75, .min_delta = 100, .last_k = 3}));
  trainer.add(HumanHyperParamSetter({.params = {"gain"}, .file = launch.logdir / "hyper.txt", .every = {.steps = 5}}));
  trainer.add(NonFiniteGuard({.names = {"loss"}, .every = {.steps = 10}}));
}

/// A graph trainer with every stock piece that has state, and all three sinks.
inline tenter::Outcome train_graph(const Launch& launch) {
  using namespace tenter;
  std::filesystem::create_directories(launch.logdir);
  std::ofstream(launch.logdir / "hyper.txt") << "gain: 0.5\n";

  Graph graph({.seed = 5});
  const Node loss = regression_loss(graph);
  const Node gain = graph.variable("gain", 1.0, {.trainable = false}) * graph.placeholder<double>("queued");
  named(assign_add(graph.variable("count", 0.0, {.trainable = false}), 1), "tally");
  const StreamingMetric window = streaming_mean(loss, "streaming");
  named(window.value, "window");
  named(window.update, "update_window");
  named(window.reset, "reset_window");

  Trainer trainer(graph, Adam({.learning_rate = 0.05}).minimize(loss * gain),
                  {.max_epoch = 6, .session = launch.session()});
  trainer.add(Batches(examples(19)));
  const auto& queue = trainer.add(InputQueue({.capacity = 30}));
  for (int i = 0; i < 30; ++i) queue.push({{"queued", 1.0}});
  trainer.add(BatchWitness());
  add_observers(trainer, launch);
  add_deciders(trainer, launch);
  trainer.add(TensorBoardSink({.logdir = launch.logdir}));
  trainer.add(JsonLinesSink({.logdir = launch.logdir}));
  trainer.add(CsvSink({.logdir = launch.logdir}));
  trainer.add<CheckpointSaverHook>({.logdir = launch.logdir, .every = {.steps = 4}, .keep = 1});
  trainer.add(Cutter<Graph>(launch.cut));
  return trainer.train();
}

/// A range-for loop that shuffles for itself, and tracks each kind of object that the release could.
inline tenter::Outcome train_own_loop(const Launch& launch) {
  using namespace tenter;
  Eigen::MatrixXd weights = Eigen::MatrixXd::Zero(1, 2);
  std::vector<double> velocity(2);
  Tensor last_error = 0.0;
  double learning_rate = 0.25;
  std::int32_t updates = 0;
  std::string history;
  std::minstd_rand random(7);
  std::vector<std::int64_t> order{0, 1, 2, 3, 4};

  Loop loop;
  track(loop, "weights", weights);
  track(loop, "velocity", velocity, StateScope::all);
  track(loop, "last_error", last_error);
  track(loop, "learning_rate", learning_rate);
  track(loop, "updates", updates);
  track(
      loop, "history", [&] { return history; }, [&](const std::string& saved) { history = saved; });
  track(loop, "random", random);
  track(loop, "order", order, StateScope::random);

  Trainer trainer(loop, {.max_epoch = 5, .session = launch.session()});
  trainer.add<HyperParamSetterWithFunc>({.factor = cosine_decay(25, 0.25)});
  trainer.add<PeriodicEvalHook>(
      {.function = [&] { trainer.metrics().scalar("validation/error", std::abs(weights(0) - 2)); }});
  trainer.add<MinSaver>({.logdir = launch.logdir, .metric = "validation/error"});
  trainer.add<ModelSaver>({.logdir = launch.logdir, .every = {.steps = 4}, .keep = 1});
  add_defaults(trainer, {.logdir = launch.logdir, .names = {"loss", "batch"}, .summary_every = {.steps = 1}});
  trainer.add(Cutter<Loop<>>(launch.cut));

  for ([[maybe_unused]] const std::int64_t epoch : trainer.epochs()) {
    // By hand, since std::shuffle differs between standard libraries.
    for (std::size_t n = order.size(); n > 1; --n) std::swap(order[n - 1], order[random() % n]);
    for (const std::int64_t example : trainer.steps(order)) {
      const double noise = static_cast<double>(random() % 9) / 64;
      const double error =
          weights(0) * feature(example, 0) + weights(1) * feature(example, 1) - target(example) + noise;
      for (int j = 0; j < 2; ++j) {
        velocity[j] = velocity[j] / 2 + error * feature(example, j);
        weights(j) -= learning_rate * velocity[j];
      }
      last_error = error;
      ++updates;
      history += std::to_string(example);
      trainer.publish("loss", error * error);
      trainer.publish("batch", example);
    }
  }
  return trainer.close();
}

/// For two workers, each with its own dropout and running statistics.
inline tenter::Outcome train_on_workers(const Launch& launch) {
  using namespace tenter;
  Graph graph({.seed = static_cast<std::uint64_t>(launch.workers->rank())});
  const Node train_op = Momentum({.learning_rate = 0.05})
                            .minimize(regression_loss(graph), {.transform = average_gradients(launch.workers)});
  Trainer trainer(graph, train_op, {.max_epoch = 5, .session = launch.session()});
  trainer.add(Batches(examples(20)));
  trainer.add(BatchWitness());
  trainer.add(InferenceRunner({.input = examples(7), .names = {"loss"}, .at_end = false}));
  trainer.add(StatMonitorParamSetter({.metric = "validation/loss", .multiply_by = 0.75, .min_delta = 100}));
  add_defaults(trainer, {.logdir = launch.logdir, .summary_every = {.steps = 1}, .keep = 1});
  trainer.add(Cutter<Graph>(launch.cut));
  return trainer.train();
}

}  // namespace stored
