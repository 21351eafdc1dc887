// Runs updates between two steps.
#pragma once

#include <cstdint>

#include "tenter/core/context.hpp"

namespace tenter::detail {

/// `loop.update` counts as a step by default, which here would shift every period unnoticed.
template <class B>
void run_without_step(SessionRunContext<B>& context, const Fetches<B>& updates) {
  const std::int64_t before = context.step();
  context.session().run(updates);
  if (context.step() == before) return;
  context.backend().set_step(before);
  throw ValueError("its update advances the global step, but is not a step; make it with {.advance_step = false}");
}

}  // namespace tenter::detail
