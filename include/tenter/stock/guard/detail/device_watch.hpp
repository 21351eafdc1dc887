// Remembers on its device whether a value has been non-finite, so that the host need not wait for it in each step.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tenter/core/backend.hpp"
#include "tenter/core/optional_members.hpp"

namespace tenter::detail {

template <class B>
class DeviceWatch {
 public:
  /// False for a value that is not on a device, which the caller checks at once.
  bool add(const ValueOf<B>& value, std::int64_t step) {
    if (!is_on_device<B>(value)) return false;
    if (!largest_) first_step_ = step;
    if constexpr (has_optional_member<B>("max_abs")) largest_ = B::max_abs(value, largest_ ? *largest_ : value);
    return true;
  }

  /// Reads one number, and starts anew. Gives the first step of the span in which a value was not finite.
  std::optional<std::int64_t> take_fault() {
    const std::optional<ValueOf<B>> largest = std::exchange(largest_, std::nullopt);
    return largest && !all_finite(B::to_host(*largest)) ? std::optional(first_step_) : std::nullopt;
  }

 private:
  std::optional<ValueOf<B>> largest_;
  std::int64_t first_step_ = 0;
};

}  // namespace tenter::detail
