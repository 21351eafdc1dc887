// `add_defaults`: what nearly every training wants, in one statement.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "tenter/core/hook_host.hpp"
#include "tenter/stock/guard/non_finite_guard.hpp"
#include "tenter/stock/print/metric_table.hpp"
#include "tenter/stock/print/progress_bar.hpp"
#include "tenter/stock/print/weight_table.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/detail/default_curves.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/summary_saver_hook.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/stop/signal_hook.hpp"

namespace tenter {

struct DefaultsOptions {
  std::filesystem::path logdir{};
  /// Scalars to show, record and guard. If empty, "loss" where the model has such a node.
  /// The guard fetches them in every run. List here what comes from `publish`.
  std::vector<NodeName> names{};
  /// When `names`, the model's summary ops, its learning rates and the speed are recorded.
  Every summary_every{.steps = 100};
  /// If empty, every ten minutes, and under a `Trainer` after each epoch too, or each 1,000 steps of a run by steps.
  Every checkpoint_every{};
  /// How many checkpoints stay; 0 keeps all.
  std::int64_t keep = 3;
  /// These preempt the run. If empty, no handler is installed.
  std::vector<int> signals = SignalHookOptions().signals;
  /// How often a run that goes non-finite may go back to its last checkpoint.
  int rollbacks = 0;
  /// Checkpoints are written on a thread, and training waits only for a copy of the state.
  bool background = false;
  /// Leaves out the progress bar and the tables, as a sweep wants. Everything is still recorded.
  bool quiet = false;
};

/// Adds a table of the weights, a progress bar, a metric table, summaries, the three sinks, checkpoints, the signal
/// hook and the non-finite guard to a `Trainer` or a `MonitoredSession`. It leaves out each one whose role a piece has
/// declared already, so to configure one further, add your own first. Summaries are the exception: yours come on top.
template <class B>
void add_defaults(HookHost<B>& host, const DefaultsOptions& options) {
  if (options.logdir.empty()) throw ValueError("add_defaults: 'logdir' is empty; give it a folder");
  std::vector<NodeName> names = options.names;
  if (names.empty() && detail::find_node(host.backend(), "loss")) names = {"loss"};
  constexpr std::int64_t many_steps = 1000;
  const Every periodically{.steps = host.max_steps() && !host.has_epochs() ? many_steps : 0,
                           .epochs = host.has_epochs() ? 1 : 0,
                           .time = std::chrono::minutes(10)};
  // The user's loop may yet turn out to be one over `steps()` alone.
  const auto spare_epochs = [&](detail::AnyHook& piece) {
    if (host.has_epochs()) piece.kept_cadence()->fall_back_to_steps(many_steps);
  };

  const Declarations added = host.declarations();
  const auto prints = [&](Role role) { return !options.quiet && !added.has_role(role); };
  if (prints(Role::weight_table)) host.add(WeightTable<B>());
  if (prints(Role::progress_bar)) host.add(ProgressBar<B>({.names = names}));
  host.add(SummarySaverHook<B>({.names = names, .every = options.summary_every, .all = true}));
  host.add(detail::DefaultCurves<B>(options.summary_every));
  if (prints(Role::metric_table)) spare_epochs(host.add(MetricTable<B>({.every = periodically})));
  if (!added.has_role(Role::sink, "tensorboard")) host.add(TensorBoardSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::sink, "jsonl")) host.add(JsonLinesSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::sink, "csv")) host.add(CsvSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::saver)) {
    const Every& every = options.checkpoint_every.empty() ? periodically : options.checkpoint_every;
    auto& saver = host.add(CheckpointSaverHook<B>(
        {.logdir = options.logdir, .every = every, .keep = options.keep, .background = options.background}));
    if (options.checkpoint_every.empty()) spare_epochs(saver);
  }
  if (!added.has_role(Role::guard)) host.add(NonFiniteGuard<B>({.names = names, .rollbacks = options.rollbacks}));
  if (!added.has_role(Role::signal_handler) && !options.signals.empty())
    host.add(SignalHook<B>({.signals = options.signals}));
}

}  // namespace tenter
