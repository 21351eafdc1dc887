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
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/summary_saver_hook.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/stop/signal_hook.hpp"

namespace tenter {

struct DefaultsOptions {
  std::filesystem::path logdir{};
  /// Scalars to show, record and guard. If empty, "loss" where the model has such a node.
  std::vector<NodeName> names{};
  /// When `names` and the model's summary ops are recorded.
  Every summary_every{.steps = 100};
  /// If empty, every ten minutes, and under a `Trainer` after each epoch too.
  Every checkpoint_every{};
  /// How many checkpoints stay; 0 keeps all.
  std::int64_t keep = 3;
  /// These preempt the run. If empty, no handler is installed.
  std::vector<int> signals = SignalHookOptions().signals;
  /// How often a run that goes non-finite may go back to its last checkpoint.
  int rollbacks = 0;
  /// Checkpoints are written on a thread, and training waits only for a copy of the state.
  bool background = false;
};

/// Adds a progress bar, a metric table, summaries, the three sinks, checkpoints, the signal hook and the non-finite
/// guard to a `Trainer` or a `MonitoredSession`. It leaves out each one whose role a piece has declared already, so to
/// configure one further, add your own first. Summaries are the exception: yours come on top.
template <class B>
void add_defaults(HookHost<B>& host, const DefaultsOptions& options) {
  if (options.logdir.empty()) throw ValueError("add_defaults: 'logdir' is empty; give it a folder");
  std::vector<NodeName> names = options.names;
  if (names.empty() && detail::find_node(host.backend(), "loss")) names = {"loss"};
  const Every periodically{.epochs = host.has_epochs() ? 1 : 0, .time = std::chrono::minutes(10)};

  const Declarations added = host.declarations();
  if (!added.has_role(Role::progress_bar)) host.add(ProgressBar<B>({.names = names}));
  if (!added.has_role(Role::metric_table)) host.add(MetricTable<B>({.every = periodically}));
  host.add(SummarySaverHook<B>({.names = names, .every = options.summary_every, .all = true}));
  if (!added.has_role(Role::sink, "tensorboard")) host.add(TensorBoardSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::sink, "jsonl")) host.add(JsonLinesSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::sink, "csv")) host.add(CsvSink<B>({.logdir = options.logdir}));
  if (!added.has_role(Role::saver)) {
    const Every& every = options.checkpoint_every.empty() ? periodically : options.checkpoint_every;
    host.add(CheckpointSaverHook<B>(
        {.logdir = options.logdir, .every = every, .keep = options.keep, .background = options.background}));
  }
  if (!added.has_role(Role::guard)) host.add(NonFiniteGuard<B>({.names = names, .rollbacks = options.rollbacks}));
  if (!added.has_role(Role::signal_handler) && !options.signals.empty())
    host.add(SignalHook<B>({.signals = options.signals}));
}

}  // namespace tenter
