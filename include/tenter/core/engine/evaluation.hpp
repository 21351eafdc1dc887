// How the engine evaluates a run without training it: one more of engine.hpp's bodies.
#pragma once

#include "tenter/core/engine/engine.hpp"

#ifdef TENTER_CORE_BODIES

namespace tenter::detail {

TENTER_COLD_BODY Outcome Engine::evaluate() {
  if (parts_.lifecycle.reached(Lifecycle::Stage::beginning)) {
    throw StateError("evaluate() takes the place of training, so it must be the trainer's first use");
  }
  if (!hooks_.declarations().has_any(Role::evaluator)) {
    throw StateError("there is nothing to evaluate with; add an InferenceRunner or a PeriodicEvalHook");
  }
  parts_.lifecycle.set_only_evaluates();
  open();
  const Ending ending = parts_.endings.attempt([&] {
    if (parts_.declarations.has_any(Role::saver) && !parts_.lifecycle.restored()) {
      throw NotFoundError(
          "there is no checkpoint to evaluate; for the weights as they are, leave out the saver or add_defaults");
    }
    for (HookSlot& slot : hooks_.slots()) {
      slot.tick_is_requested = has_role(slot, Role::evaluator);
      hooks_.tick_if_due(slot, Phase::end);
    }
    for (const MetricRecord& record : parts_.metrics.pending()) {
      if (record.kind != MetricKind::scalar || !options_.is_chief) continue;
      options_.log->info("{} at step {}: {:.6g}", record.tag, model_.step(), record.value);
    }
    parts_.coordinator->agree(Coordinator::Point::close);
  });
  if (ending) fail(ending);
  outcome_ = {Reason::finished, model_.step()};
  shut_down();
  return outcome_;
}

}  // namespace tenter::detail

#endif
