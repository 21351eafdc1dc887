// `add_defaults`: what nearly every training wants, in one statement.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "tenter/core/hook_host.hpp"
#include "tenter/stock/guard/non_finite_guard.hpp"
#include "tenter/stock/guard/resume_check.hpp"
#include "tenter/stock/print/metric_table.hpp"
#include "tenter/stock/print/progress_bar.hpp"
#include "tenter/stock/print/weight_table.hpp"
#include "tenter/stock/profile/time_shares.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/detail/default_curves.hpp"
#include "tenter/stock/record/detail/mean_curves.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/run_file.hpp"
#include "tenter/stock/record/summary_saver_hook.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/stop/signal_hook.hpp"

namespace tenter {

struct DefaultsOptions {
  std::filesystem::path logdir{};
  /// Scalars to show, record and guard. They join every run, and are shown and recorded as means. If empty, "loss"
  /// where the model has or publishes one.
  std::vector<NodeName> names{};
  /// When `names`, the model's summary ops, its learning rates and the speed are recorded.
  Every summary_every{.steps = 100};
  /// If empty, every ten minutes, and under a `Trainer` after each epoch too, or each 1,000 steps of a run by steps.
  /// Short epochs get at most one a second: after a launch's first 20, or from its start if `max_epoch` is over 100.
  Every checkpoint_every{};
  /// How many of the newest checkpoints stay, besides milestones; 0 makes each one a milestone. If empty, 3 stay, and
  /// so does the one with the lowest mean loss, so that a run which blows up can go back.
  std::optional<std::int64_t> keep{};
  /// These preempt the run. If empty, no handler is installed.
  std::vector<int> signals = SignalHookOptions().signals;
  /// How often a run that goes non-finite may go back to its last checkpoint.
  int rollbacks = 0;
  /// Checkpoints are written on a thread, and training waits only for a copy of the state.
  bool background = false;
  /// Leaves out the progress bar and the tables, as a sweep wants. Everything is still recorded.
  bool quiet = false;
  /// Milestones: these checkpoints are saved too, and no launch or saver ever prunes them.
  Every keep_every{};
  /// Another run's checkpoint, or its folder. While `logdir` has no checkpoint of its own, this run branches from
  /// there: it takes the curves and the state that fits, whatever else the program has changed, and leaves that run as
  /// it is.
  std::filesystem::path start_from{};
};

/// Adds a table of the weights, a progress bar, a metric table, summaries, the three sinks, checkpoints, the signal
/// hook and the non-finite guard to a `Trainer` or a `MonitoredSession`. It leaves out each one whose role a piece has
/// declared already, so to configure one further, add your own first. Summaries are the exception: yours come on top.
/// It also adds `RunFile`, `ResumeCheck` and `TimeShares`.
template <class B>
void add_defaults(HookHost<B>& host, const DefaultsOptions& options) {
  if (options.logdir.empty()) throw ValueError("add_defaults: 'logdir' is empty; give it a folder");
  std::vector<NodeName> names = options.names;
  if (names.empty() && detail::find_node(host.backend(), "loss")) names = {"loss"};
  constexpr std::int64_t many_steps = 1000;
  const Seconds ten_minutes = std::chrono::minutes(10);
  const Every by_steps{.steps = host.max_steps() || host.has_epochs() ? many_steps : 0, .time = ten_minutes};
  const Every periodically = host.has_epochs() ? Every{.epochs = 1, .time = ten_minutes} : by_steps;
  // The user's loop may yet turn out to be one over `steps()` alone.
  const Every without_epochs = host.has_epochs() ? by_steps : Every();

  const Declarations added = host.declarations();
  if (added.has_role(Role::saver) && (!options.start_from.empty() || !options.keep_every.empty())) {
    throw ValueError("add_defaults: a saver has been added already, so give that one 'start_from' and 'keep_every'");
  }
  const auto prints = [&](Role role) { return !options.quiet && !added.has_role(role); };
  if (prints(Role::weight_table)) host.add(WeightTable<B>());
  if (prints(Role::progress_bar)) host.add(ProgressBar<B>({.names = options.names, .means = true}));
  host.add(detail::MeanCurves<B>(options.names, options.summary_every));
  host.add(SummarySaverHook<B>({.every = options.summary_every, .all = true}));
  host.add(detail::DefaultCurves<B>(options.summary_every));
  if (prints(Role::metric_table))
    host.add(MetricTable<B>({.every = periodically, .without_epochs = without_epochs, .thins_out = true}));
  if (!added.has_role(Role::sink, "tensorboard")) host.add(TensorBoardSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::sink, "jsonl")) host.add(JsonLinesSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::sink, "csv")) host.add(CsvSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::saver)) {
    const Every& every = options.checkpoint_every.empty() ? periodically : options.checkpoint_every;
    host.add(CheckpointSaverHook<B>({.logdir = options.logdir,
                                     .every = every,
                                     .keep = options.keep,
                                     .background = options.background,
                                     .keep_every = options.keep_every,
                                     .without_epochs = options.checkpoint_every.empty() ? without_epochs : Every(),
                                     .start_from = options.start_from,
                                     .thins_out = options.checkpoint_every.empty()},
                                    {.keep = {3}}));
  }
  if (!added.has_role(Role::guard)) host.add(NonFiniteGuard<B>({.names = names, .rollbacks = options.rollbacks}));
  // Means over a period in time cover other steps in every launch.
  if (!host.has("ResumeCheck") && options.summary_every.time == Seconds(0)) host.add(ResumeCheck<B>());
  if (!host.has("TimeShares") && !options.quiet) host.add(TimeShares<B>());
  if (!added.has_role(Role::sink, "run")) host.add(RunFile<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::signal_handler) && !options.signals.empty())
    host.add(SignalHook<B>({.signals = options.signals}));
}

}  // namespace tenter
