// The one random generator behind shuffles, augmentation and the graph's random ops. Stored runs depend on its bits
// never changing.
#pragma once

#include <cstdint>

namespace tenter::detail {

struct SplitMix64 {
  static constexpr std::uint64_t increment = 0x9E3779B97F4A7C15U;

  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  }

  std::uint64_t operator()() { return mix(state += increment); }
  /// What a call would give after `position` others.
  std::uint64_t at(std::int64_t position) const {
    return mix(state + (static_cast<std::uint64_t>(position) + 1) * increment);
  }
  /// A generator of its own for each `key`.
  SplitMix64 branch(std::int64_t key) const { return {SplitMix64{at(0) ^ static_cast<std::uint64_t>(key)}.at(0)}; }

  std::uint64_t state = 0;
};

}  // namespace tenter::detail
