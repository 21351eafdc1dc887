// The events that `SessionRunHook` and `Callback` have in common. Their properties are in core/any_hook.hpp.
#pragma once

#include <optional>
#include <span>

#include "tenter/core/any_hook.hpp"
#include "tenter/core/context.hpp"
#include "tenter/core/declarations.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/core/run_args.hpp"
#include "tenter/core/run_values.hpp"

namespace tenter::detail {

template <class B>
class HookBase : public AnyHook {
 public:
  using BackendType = B;
  using Node = NodeOf<B>;

  /// Before each hooked run. What it returns joins that run.
  virtual SessionRunArgs<B> before_run(SessionRunContext<B>& /*context*/) { return {}; }
  /// After each hooked run that succeeded, with this hook's own results.
  virtual void after_run(SessionRunContext<B>& /*context*/, const SessionRunValues<B>& /*values*/) {}

  /// When `timing()` says so.
  virtual void tick(SessionRunContext<B>& /*context*/) {}

  /// When the session opens or recovers. Of the snapshots that hooks return, that of the latest step is restored.
  virtual std::optional<StateDict> restore(SessionRunContext<B>& /*context*/) { return std::nullopt; }
  /// After the other events of a step, if anything was published.
  virtual void write(SessionRunContext<B>& /*context*/, std::span<const MetricRecord> /*records*/) {}
  /// When any hook has asked for a save. False, from any hook on any worker, drops that request.
  virtual bool may_save(SessionRunContext<B>& /*context*/) { return true; }
  /// Before a snapshot is taken: whatever was written must reach the disk.
  virtual void sync(SessionRunContext<B>& /*context*/) {}
  /// Last of a step's events, if this hook called `request_save`. The snapshot may borrow the variables' memory.
  virtual void save(SessionRunContext<B>& /*context*/, const StateDict& /*snapshot*/) {}

  /// Once a saver has said, by `announce_save`, that a checkpoint is on the disk.
  virtual void after_save(SessionRunContext<B>& /*context*/, const SavedCheckpoint& /*checkpoint*/) {}

  /// When the user's own loop has come to a proper end, ahead of the code below it. What that code does to the model,
  /// such as rounding it for an export, belongs in no checkpoint: so the last one is saved here, and not in `end`.
  virtual void after_loop(SessionRunContext<B>& /*context*/) {}
  /// When training is over, unless it was preempted or an error escaped. Side runs still work.
  virtual void end(SessionRunContext<B>& /*context*/) {}
  /// In place of `end` when the run is preempted.
  virtual void suspend(SessionRunContext<B>& /*context*/) {}
  /// Just before `cleanup`, unless the run was preempted or has failed. No checkpoint gets what is put into the model
  /// here, such as the best weights, and every `cleanup` and `after_train` sees it.
  virtual void after_last_save(SessionRunContext<B>& /*context*/) {}

 private:
  friend Binding<B>;

  /// The events that each style has under names of its own.
  virtual void route_own_event(Phase event, SessionRunContext<B>& context) = 0;
};

}  // namespace tenter::detail
