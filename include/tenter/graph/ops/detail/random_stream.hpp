// Counter-based random numbers: each is a pure function of a seed, a name, a counter and a position.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace tenter::detail {

/// SplitMix64, read at any position.
class RandomStream {
 public:
  RandomStream(std::uint64_t seed, std::string_view name) : state_(mix(seed)) {
    for (const char letter : name) state_ = bits(static_cast<unsigned char>(letter));
  }

  /// An unrelated stream for each counter.
  RandomStream fork(std::int64_t counter) const {
    RandomStream child = *this;
    child.state_ = bits(counter);
    return child;
  }

  std::uint64_t bits(std::int64_t position) const {
    return mix(state_ + (static_cast<std::uint64_t>(position) + 1) * 0x9E3779B97F4A7C15U);
  }

  /// In [0, 1).
  double uniform(std::int64_t position) const {
    return static_cast<double>(static_cast<std::int64_t>(bits(position) >> 11U)) * 0x1p-53;
  }

  double normal(std::int64_t position) const {
    const double radius = std::sqrt(-2 * std::log(1 - uniform(2 * position)));
    return radius * std::cos(2 * std::numbers::pi * uniform(2 * position + 1));
  }

 private:
  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31U);
  }

  std::uint64_t state_;
};

}  // namespace tenter::detail
