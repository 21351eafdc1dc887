// Runs by steps, relaunches, averages, limits and schedules. Like all programs here, it must keep compiling unedited.
#include <tenter/tenter.hpp>

namespace api_by_steps {
using namespace tenter;

/// Scores the weights that the run began with.
struct FirstWeights : PeriodicHook<Loop<>> {
  FirstWeights() : PeriodicHook({.epochs = 1}) { cadence().fall_back_to_steps(2); }
  void begin(SessionRunContext<Loop<>>& context) override {
    context.score_instead([this](bool) { return first; });
  }
  void after_run(SessionRunContext<Loop<>>& context, const SessionRunValues<Loop<>>&) override {
    examples += context.batch_size();
  }
  void tick(SessionRunContext<Loop<>>& context) override {
    if (first.empty()) first = context.scored_weights();
    if (context.step() == context.max_steps()) context.request_stop_for_good("done");
  }
  StateDict first;
  std::int64_t examples = 0;
};

Outcome own_loop(const std::shared_ptr<Log>& log) {
  double w = 0;
  Loop loop;
  track(loop, "w", w, StateScope::weights);
  const SessionOptions session{.threads = 1,
                               .optimize = true,
                               .initialize = true,
                               .max_recoveries = 3,
                               .is_chief = true,
                               .clock = nullptr,
                               .log = log,
                               .workers = nullptr,
                               .apply_settings = true,
                               .lift_stop = true};
  Trainer trainer(
      loop,
      TrainerOptions{.max_epoch = {}, .steps_per_epoch = {}, .starting_epoch = 1, .session = session, .max_steps = 4});
  trainer.add(FirstWeights());
  for (const std::int64_t step : trainer.steps()) {
    w += 1;
    const std::shared_ptr<void> scope = trainer.evaluation_scope();
    if (step > trainer.max_steps()) trainer.request_stop_for_good("too far");
  }
  return trainer.close();
}

/// The graph has the variables "w" and "target", and a node "loss".
const StateDict& pieces(HookHost<>& host, const std::filesystem::path& logdir) {
  host.add(TargetNetwork(TargetNetworkOptions{.from = "w", .to = "target", .rate = 0.5, .every = {.steps = 1}}));
  host.add(TimeLimit(TimeLimitOptions{.launch = std::chrono::hours(1), .total = std::chrono::hours(9)}));
  host.add(StopAtTarget(StopAtTargetOptions{.metric = "loss", .at_least = 5, .at_most = {}, .every = {.steps = 1}}));
  host.add(WeightTable(WeightTableOptions{.max_rows = 10}));
  add_defaults(host, DefaultsOptions{.logdir = logdir,
                                     .names = {},
                                     .summary_every = {.steps = 1},
                                     .checkpoint_every = {},
                                     .keep = 1,
                                     .signals = {},
                                     .rollbacks = 0,
                                     .background = false,
                                     .quiet = host.declarations().has_role(Role::weight_table)});
  return host
      .add(WeightAverage(WeightAverageOptions{
          .decay = 0.9, .equal_weight = true, .every = {.steps = 1}, .from_step = 0, .at_end = true}))
      .weights();
}

std::vector<Schedule> schedules() {
  return {linear_decay(4, 0.5), step_decay(2, 0.5), exponential_decay(2, 0.5),
          one_cycle(3, OneCycleOptions{.rise = 0.5, .start = 0.1, .end = 0.5})};
}

}  // namespace api_by_steps
