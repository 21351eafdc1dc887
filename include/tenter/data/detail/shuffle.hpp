// Random numbers and a shuffle that are the same on every platform, which std::shuffle is not. Checkpoints depend on
// them never changing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

namespace tenter::detail {

struct SplitMix64 {
  std::uint64_t operator()() {
    std::uint64_t bits = state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  }
  /// A generator of its own for each `key`.
  SplitMix64 branch(std::int64_t key) const {
    SplitMix64 mixed{SplitMix64(*this)() ^ static_cast<std::uint64_t>(key)};
    return {mixed()};
  }

  std::uint64_t state = 0;
};

/// Fills `order` with a permutation of 0..n-1 that depends on `seed` and `pass` alone, by Fisher and Yates.
inline void shuffled_order(std::span<std::int64_t> order, std::uint64_t seed, std::int64_t pass) {
  SplitMix64 next = SplitMix64{seed}.branch(pass);
  std::iota(order.begin(), order.end(), std::int64_t{0});
  // The modulo favours some positions by n in 2^64.
  for (std::size_t n = order.size(); n > 1; --n) std::swap(order[n - 1], order[next() % n]);
}

}  // namespace tenter::detail
