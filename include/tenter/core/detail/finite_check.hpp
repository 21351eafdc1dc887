// Finds the part of a model's state that has gone non-finite.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "tenter/core/detail/model_state.hpp"

#ifdef TENTER_CORE_BODIES
#include <cstdint>

#include "tenter/core/detail/non_finite.hpp"
#include "tenter/core/detail/stored_elements.hpp"
#endif

namespace tenter::detail {

/// NaN is always a fault. So is infinity, but for entries that held it from the start, such as an attention mask.
/// What is on a device is checked there, and the host reads the verdict.
class FiniteCheck {
 public:
  /// For a whole state, call it in `begin`, and again once the state is initialized or `restored`: a checkpoint may
  /// catch an entry that starts as infinite, such as a running minimum, while it is finite.
  void start(const StateDict& state, bool restored = false);

  /// The name of the first faulty entry.
  std::optional<std::string> fault_in(const StateDict& state) const;

 private:
  bool devices_are_sound(const StateDict& state) const;

  std::set<std::string, std::less<>> may_be_infinite_;
};

#ifdef TENTER_CORE_BODIES

inline bool has_nan(const Tensor& tensor) {
  bool has_any = false;
  const auto search = [&](auto run) {
    for (const auto number : run) has_any = has_any || is_nan(number);
  };
  if (tensor.size() > 0 && tensor.dtype() == DType::float32) for_each_run<float>(tensor, search);
  if (tensor.size() > 0 && tensor.dtype() == DType::float64) for_each_run<double>(tensor, search);
  return has_any;
}

TENTER_COLD_BODY void FiniteCheck::start(const StateDict& state, bool restored) {
  if (!restored) may_be_infinite_.clear();
  const bool host_only = devices_are_sound(state);
  for (const auto& [name, tensor] : state) {
    if (!(host_only && device_elements(tensor)) && !all_finite(tensor)) may_be_infinite_.insert(name);
  }
}

TENTER_BODY bool FiniteCheck::devices_are_sound(const StateDict& state) const {
  Tensor largest[2];  // of the entries that must be finite, and of the others
  for (const auto& [name, tensor] : state) {
    const StoredElements* elements = device_elements(tensor);
    if (!elements) continue;
    Tensor& so_far = largest[may_be_infinite_.contains(name) ? 1 : 0];
    so_far = elements->max_abs(so_far);
  }
  return all_finite(largest[0]) && !has_nan(largest[1]);
}

TENTER_BODY std::optional<std::string> FiniteCheck::fault_in(const StateDict& state) const {
  const bool host_only = devices_are_sound(state);
  for (const auto& [name, tensor] : state) {
    if ((host_only && device_elements(tensor)) || all_finite(tensor)) continue;
    if (!may_be_infinite_.contains(name) || has_nan(tensor)) return name;
  }
  return std::nullopt;
}

#endif

}  // namespace tenter::detail
