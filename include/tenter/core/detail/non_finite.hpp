// Tests for NaN and infinity by the bits, which -ffast-math cannot assume away.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace tenter::detail {

/// False for every integer.
template <class T>
bool is_nan(T value) {
  if constexpr (std::is_same_v<T, float>) return std::bit_cast<std::uint32_t>(value) << 1U > 0xFF000000U;
  if constexpr (std::is_same_v<T, double>) return std::bit_cast<std::uint64_t>(value) << 1U > 0xFFE0000000000000U;
  return false;
}

inline bool is_finite(double value) { return std::bit_cast<std::uint64_t>(value) << 1U < 0xFFE0000000000000U; }

}  // namespace tenter::detail
