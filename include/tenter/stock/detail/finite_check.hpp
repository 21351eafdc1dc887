// Finds the part of a model's state that has gone non-finite.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/snapshot_keys.hpp"

namespace tenter::detail {

/// NaN is always a fault. So is infinity, but for entries that held it from the start, such as an attention mask.
/// The hooks' own state is not looked at.
class FiniteCheck {
 public:
  template <class B>
  void start(const B& backend) {
    may_be_infinite_.clear();
    for (const auto& [name, tensor] : state_of(backend)) {
      if (!all_finite(tensor)) may_be_infinite_.insert(name);
    }
  }

  /// The name of the first faulty entry.
  std::optional<std::string> fault_in(const StateDict& state) const {
    for (const auto& [name, tensor] : state) {
      if (name.starts_with(loop_prefix) || all_finite(tensor)) continue;
      if (!may_be_infinite_.contains(name) || has_nan(tensor)) return name;
    }
    return std::nullopt;
  }

 private:
  /// By the bits, which -ffast-math cannot assume away.
  static bool has_nan(const Tensor& tensor) {
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      if (std::bit_cast<std::uint64_t>(tensor.at(i)) << 1U > std::uint64_t{0x7FF} << 53U) return true;
    }
    return false;
  }

  std::set<std::string, std::less<>> may_be_infinite_;
};

}  // namespace tenter::detail
