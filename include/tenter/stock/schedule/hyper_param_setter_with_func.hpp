// Sets a hyperparameter from a function, and the usual functions: warm-up and cosine decay.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numbers>
#include <optional>
#include <utility>

#include "tenter/stock/schedule/detail/schedule_setter.hpp"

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

/// Give one of `factor` and `value`.
struct HyperParamSetterWithFuncOptions {
  HyperParam param = "learning_rate";
  /// Multiplies the parameter, as in `.factor = warm_up_cosine(500, 10000)`.
  Schedule factor{};
  /// Replaces it.
  Schedule value{};
  /// False counts epochs.
  bool step_based = true;
};

template <class B = Graph>
class HyperParamSetterWithFunc : public detail::ScheduleSetter<B> {
 public:
  using Options = HyperParamSetterWithFuncOptions;
  explicit HyperParamSetterWithFunc(const Options& options)
      : detail::ScheduleSetter<B>(options.param, options.step_based, static_cast<bool>(options.factor)),
        function_(options.factor ? options.factor : options.value) {
    if (!options.factor == !options.value) {
      throw ValueError("HyperParamSetterWithFunc: give exactly one of 'factor' and 'value'");
    }
  }
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }

 private:
  std::optional<double> value_at(std::int64_t position) const override { return function_(position); }

  Schedule function_;
};

}  // namespace tenter
