// Which way a watched metric gets better.
#pragma once

#include "tenter/core/tensor.hpp"

namespace tenter {

enum class Mode { min, max };

namespace detail {

/// Whether `value` is better than `best` by more than `margin`. What is not finite is worse than all that is.
inline bool beats(Mode mode, double value, double best, double margin = 0) {
  if (!all_finite(value) || !all_finite(best)) return all_finite(value);
  return mode == Mode::min ? value < best - margin : value > best + margin;
}

}  // namespace detail
}  // namespace tenter
