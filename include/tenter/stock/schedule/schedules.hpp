// The usual schedules, as factors for `HyperParamSetterWithFunc`. "Steps" are epochs where the setter counts those.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>

#include "tenter/core/errors.hpp"

namespace tenter {

/// From the number of finished steps or epochs to what the next one uses. Whatever else it depends on is not saved.
using Schedule = std::function<double(std::int64_t)>;

/// Rises evenly from 1 / `steps` at the first update to 1 at update `steps`.
inline Schedule warm_up(std::int64_t steps) {
  if (steps < 0) throw ValueError("warm_up: the length is negative ({})", steps);
  return [steps](std::int64_t done) {
    return done >= steps ? 1 : static_cast<double>(done + 1) / static_cast<double>(steps);
  };
}

/// Falls along half a cosine from 1 to `floor`, which it reaches after `steps` and keeps.
inline Schedule cosine_decay(std::int64_t steps, double floor = 0) {
  if (steps < 1) throw ValueError("cosine_decay: the length must be at least 1, not {}", steps);
  if (!(floor >= 0 && floor <= 1)) throw ValueError("cosine_decay: the floor is a factor from 0 to 1, not {}", floor);
  return [steps, floor](std::int64_t done) {
    const double part = static_cast<double>(std::min(done, steps)) / static_cast<double>(steps);
    return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * part)) / 2;
  };
}

/// A warm-up, and then a cosine decay over the rest of `total_steps`.
inline Schedule warm_up_cosine(std::int64_t warm_up_steps, std::int64_t total_steps, double floor = 0) {
  if (total_steps <= warm_up_steps) {
    throw ValueError("warm_up_cosine: the total ({}) must exceed the warm-up ({})", total_steps, warm_up_steps);
  }
  return [warm_up_steps, rise = warm_up(warm_up_steps), fall = cosine_decay(total_steps - warm_up_steps, floor)](
             std::int64_t done) { return done < warm_up_steps ? rise(done) : fall(done - warm_up_steps); };
}

/// Falls evenly from 1 to `floor`, which it reaches after `steps` and keeps.
inline Schedule linear_decay(std::int64_t steps, double floor = 0) {
  if (steps < 1) throw ValueError("linear_decay: the length must be at least 1, not {}", steps);
  if (!(floor >= 0 && floor <= 1)) throw ValueError("linear_decay: the floor is a factor from 0 to 1, not {}", floor);
  return [steps, floor](std::int64_t done) {
    return floor + (1 - floor) * static_cast<double>(steps - std::min(done, steps)) / static_cast<double>(steps);
  };
}

/// Falls smoothly from 1, by `factor` over each `steps`.
inline Schedule exponential_decay(std::int64_t steps, double factor) {
  if (steps < 1 || !(factor > 0 && factor <= 1)) {
    throw ValueError("a decay takes a period of at least 1 and a factor above 0 and up to 1, not {} and {}", steps,
                     factor);
  }
  return [steps, factor](std::int64_t done) {
    return std::pow(factor, static_cast<double>(done) / static_cast<double>(steps));
  };
}

/// The same in stairs: it drops by `factor` after each `steps`.
inline Schedule step_decay(std::int64_t steps, double factor) {
  return [steps, smooth = exponential_decay(steps, factor)](std::int64_t done) { return smooth(done - done % steps); };
}

/// The defaults are those of PyTorch's `OneCycleLR`.
struct OneCycleOptions {
  /// The share of the steps that it rises for.
  double rise = 0.3;
  /// The factors of the first and the last update.
  double start = 1.0 / 25;
  double end = 1.0 / 250'000;
};

/// Rises along half a cosine to 1, so the parameter is the peak, and falls along another until update `steps`.
inline Schedule one_cycle(std::int64_t steps, OneCycleOptions options = {}) {
  if (steps < 2) throw ValueError("one_cycle: the length must be at least 2, not {}", steps);
  if (!(options.rise > 0 && options.rise < 1 && options.start >= 0 && options.end >= 0)) {
    throw ValueError("one_cycle: rise ({}) is a share between 0 and 1, and start ({}) and end ({}) cannot be negative",
                     options.rise, options.start, options.end);
  }
  return [steps, options](std::int64_t done) {
    const auto last = static_cast<double>(steps - 1);
    const double peak = std::max(0.0, options.rise * static_cast<double>(steps) - 1);
    const double now = std::min(static_cast<double>(done), last);
    const double low = now < peak ? options.start : options.end;
    const double away = now < peak ? (peak - now) / peak : (now - peak) / (last - peak);
    return low + (1 - low) * (1 + std::cos(std::numbers::pi * away)) / 2;
  };
}

}  // namespace tenter
