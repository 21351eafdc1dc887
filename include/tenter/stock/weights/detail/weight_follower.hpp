// The base of pieces that move one set of weights toward another as training goes.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter::detail {

/// Moves `value` by `share` of the way to `goal`. What is not floating-point, such as a count, is copied.
/// The result is float32 or wider, since half precision would round small moves away, and is on the goal's device.
void move_toward(Tensor& value, const Tensor& goal, double share);

/// It ticks as soon as the update is made, so that whatever evaluates or saves that step sees the result.
template <class B>
class WeightFollower : public PeriodicHook<B> {
 public:
  bool chief_only() const override { return false; }

  Timing timing() const override { return {.every = PeriodicHook<B>::timing().every, .moment = Moment::after_run}; }

 protected:
  WeightFollower(const Every& every, std::string_view owner) : PeriodicHook<B>(every, owner) {}
};

#ifdef TENTER_CORE_BODIES

/// In blocks of a fixed size, which compilers vectorize at -O2. Equal elements stay, infinite ones too.
template <class T>
void move_elements(std::span<T> values, std::span<const T> goals, T share) {
  constexpr std::size_t block = 16;
  const auto moved = [share](T value, T goal) { return value + share * (goal == value ? T(0) : goal - value); };
  std::size_t i = 0;
  for (; i + block <= values.size(); i += block) {
    T results[block];
    for (std::size_t k = 0; k < block; ++k) results[k] = moved(values[i + k], goals[i + k]);
    for (std::size_t k = 0; k < block; ++k) values[i + k] = results[k];
  }
  for (; i < values.size(); ++i) values[i] = moved(values[i], goals[i]);
}

TENTER_BODY void move_toward(Tensor& value, const Tensor& goal, double share) {
  const StoredElements* elements = stored_elements(goal);
  if (!is_floating(goal.dtype())) {
    value = elements && elements->is_on_device() ? elements->device_copy() : goal.clone();
  } else if (elements && elements->is_on_device()) {
    value = elements->lerp_from(share < 1 ? value : goal, share);
  } else if (elements) {
    move_toward(value, elements->widened(), share);
  } else if (share >= 1) {
    value = goal.clone();
  } else if (goal.dtype() == DType::float32) {
    move_elements(value.mutable_values<float>(), goal.values<float>(), static_cast<float>(share));
  } else {
    move_elements(value.mutable_values<double>(), goal.values<double>(), share);
  }
}

#endif

}  // namespace tenter::detail
