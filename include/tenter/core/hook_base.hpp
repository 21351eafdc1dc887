// The properties and events that `SessionRunHook` and `Callback` have in common.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tenter/core/context.hpp"
#include "tenter/core/detail/type_name.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/core/run_args.hpp"
#include "tenter/core/run_values.hpp"
#include "tenter/core/state.hpp"

namespace tenter {

/// Within an event, hooks are called by stage, and then in the order added.
enum class Stage {
  input,    ///< feeds the run; its time counts as input
  observe,  ///< measures and publishes
  decide,   ///< acts on what was published
};

namespace detail {

template <class B>
class HookBase {
 public:
  using BackendType = B;
  using Node = NodeOf<B>;

  HookBase() = default;
  virtual ~HookBase() = default;

  /// For errors, reports and outcomes: the class's name.
  virtual std::string name() const { return type_name(typeid(*this)); }
  /// The name, with the wrappers and details that a reader may want.
  virtual std::string display_name() const { return name(); }
  /// What a checkpoint files this hook's state under. Add the options that tell two of a kind apart.
  virtual std::string state_key() const { return name(); }
  virtual Stage stage() const { return Stage::observe; }
  /// A worker that is not the chief drops such a hook.
  virtual bool chief_only() const = 0;
  /// If true, opening fails when nothing advances the global step.
  virtual bool needs_steps() const { return false; }
  /// If true, opening fails under a bare session.
  virtual bool needs_epochs() const { return false; }

  /// Visits the fields that must survive a restart. Restoring comes between `begin` and `after_create_session`.
  virtual void state(State& /*state*/) {}

  /// Before each hooked run. What it returns joins that run.
  virtual SessionRunArgs<B> before_run(SessionRunContext<B>& /*context*/) { return {}; }
  /// After each hooked run that succeeded, with this hook's own results.
  virtual void after_run(SessionRunContext<B>& /*context*/, const SessionRunValues<B>& /*values*/) {}

  /// When the session opens or recovers. The first snapshot that a hook returns is restored.
  virtual std::optional<StateDict> restore(SessionRunContext<B>& /*context*/) { return std::nullopt; }
  /// After the other events of a step, if anything was published.
  virtual void write(SessionRunContext<B>& /*context*/, std::span<const MetricRecord> /*records*/) {}
  /// Before a snapshot is taken: whatever was written must reach the disk.
  virtual void sync(SessionRunContext<B>& /*context*/) {}
  /// Last of a step's events, if this hook called `request_save`. The snapshot may borrow the variables' memory.
  virtual void save(SessionRunContext<B>& /*context*/, const StateDict& /*snapshot*/) {}

  /// When training is over, unless it was preempted or an error escaped. Side runs still work.
  virtual void end(SessionRunContext<B>& /*context*/) {}
  /// In place of `end` when the run is preempted.
  virtual void suspend(SessionRunContext<B>& /*context*/) {}
  /// Exactly once for every hook that was begun, however the session ends.
  virtual void cleanup(const Outcome& /*outcome*/) {}

 protected:
  HookBase(const HookBase&) = default;
  HookBase(HookBase&&) noexcept = default;
  HookBase& operator=(const HookBase&) = default;
  HookBase& operator=(HookBase&&) noexcept = default;
};

}  // namespace detail
}  // namespace tenter
