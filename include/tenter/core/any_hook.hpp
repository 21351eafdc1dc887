// The members of a hook or a callback that do not depend on the backend. The events that do are in core/hook_base.hpp.
#pragma once

#include <string>
#include <typeinfo>

#include "tenter/core/detail/type_name.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/timing.hpp"

namespace tenter {

class Declarations;

/// Within an event, hooks are called by stage, and then in the order added.
enum class Stage {
  input,    ///< feeds the run; its time counts as input
  observe,  ///< measures and publishes
  decide,   ///< acts on what was published
};

namespace detail {

class AnyHook {
 public:
  AnyHook() = default;
  virtual ~AnyHook() = default;

  /// For errors, reports and outcomes: the class's name.
  virtual std::string name() const { return type_name(typeid(*this)); }
  /// What a checkpoint files this hook's state under. Add the options that tell two of a kind apart.
  /// Equal keys are numbered in the order added.
  virtual std::string state_key() const { return name(); }
  virtual Stage stage() const { return Stage::observe; }
  /// A worker that is not the chief drops such a hook.
  /// By default callbacks are, and hooks are not.
  virtual bool chief_only() const = 0;
  /// If true, the other workers keep even a `chief_only` piece, to take a part of its work. Of the wrappers, only the
  /// periodic ones pass this on, since they call it in the same events on every worker.
  virtual bool helps_chief() const { return false; }
  /// When `tick` comes. It is asked once, before `begin`.
  virtual Timing timing() const { return {}; }

  /// If true, opening fails when nothing advances the global step.
  virtual bool needs_steps() const { return timing().needs_steps(); }
  /// If true, opening fails in a run that has no epochs.
  virtual bool needs_epochs() const { return timing().needs_epochs(); }

  /// States the piece's role and the tags that it publishes. It may come more than once; the tags count after `begin`.
  virtual void declare(Declarations& /*declarations*/) {}
  /// Visits the fields that must survive a restart. Restoring comes between `begin` and `after_create_session`.
  virtual void state(State& /*state*/) {}
  /// Exactly once for every hook that was begun, however the session ends.
  virtual void cleanup(const Outcome& /*outcome*/) {}

  /// For a base class with work of its own: a hook of the same backend, which this one owns. It gets each event but
  /// `tick` just before this one does, whatever a subclass overrides or a wrapper holds back.
  virtual AnyHook* base_part() { return nullptr; }

 protected:
  AnyHook(const AnyHook&) = default;
  AnyHook(AnyHook&&) noexcept = default;
  AnyHook& operator=(const AnyHook&) = default;
  AnyHook& operator=(AnyHook&&) noexcept = default;
};

}  // namespace detail
}  // namespace tenter
