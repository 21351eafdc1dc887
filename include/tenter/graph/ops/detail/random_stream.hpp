// Counter-based random numbers: each is a pure function of a seed, a name, a counter and a position.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

#include "tenter/core/detail/split_mix.hpp"

namespace tenter::detail {

/// SplitMix64, read at any position.
class RandomStream {
 public:
  RandomStream(std::uint64_t seed, std::string_view name) : state_(SplitMix64::mix(seed)) {
    for (const char letter : name) state_ = bits(static_cast<unsigned char>(letter));
  }

  /// An unrelated stream for each counter.
  RandomStream fork(std::int64_t counter) const {
    RandomStream child = *this;
    child.state_ = bits(counter);
    return child;
  }

  std::uint64_t bits(std::int64_t position) const { return SplitMix64{state_}.at(position); }

  /// In [0, 1).
  double uniform(std::int64_t position) const {
    return static_cast<double>(static_cast<std::int64_t>(bits(position) >> 11U)) * 0x1p-53;
  }

  double normal(std::int64_t position) const {
    const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * position)));
    return radius * std::cos(2 * std::numbers::pi * uniform(2 * position + 1));
  }

 private:
  std::uint64_t state_;
};

}  // namespace tenter::detail
