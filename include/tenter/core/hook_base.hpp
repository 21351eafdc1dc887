// The events that `SessionRunHook` and `Callback` have in common. Their properties are in core/detail/any_hook.hpp.
#pragma once

#include <optional>
#include <span>

#include "tenter/core/context.hpp"
#include "tenter/core/declarations.hpp"
#include "tenter/core/detail/any_hook.hpp"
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

  /// When the session opens or recovers. The first snapshot that a hook returns is restored.
  virtual std::optional<StateDict> restore(SessionRunContext<B>& /*context*/) { return std::nullopt; }
  /// After the other events of a step, if anything was published.
  virtual void write(SessionRunContext<B>& /*context*/, std::span<const MetricRecord> /*records*/) {}
  /// When any hook has asked for a save. False, from any hook on any worker, drops that request.
  virtual bool may_save(SessionRunContext<B>& /*context*/) { return true; }
  /// Before a snapshot is taken: whatever was written must reach the disk.
  virtual void sync(SessionRunContext<B>& /*context*/) {}
  /// Last of a step's events, if this hook called `request_save`. The snapshot may borrow the variables' memory.
  virtual void save(SessionRunContext<B>& /*context*/, const StateDict& /*snapshot*/) {}

  /// When training is over, unless it was preempted or an error escaped. Side runs still work.
  virtual void end(SessionRunContext<B>& /*context*/) {}
  /// In place of `end` when the run is preempted.
  virtual void suspend(SessionRunContext<B>& /*context*/) {}
  /// Just before `cleanup`, unless the run was preempted or has failed. No checkpoint gets what is put into the model
  /// here, such as the best weights, and every `cleanup` and `after_train` sees it.
  virtual void after_last_save(SessionRunContext<B>& /*context*/) {}
};

}  // namespace tenter::detail
