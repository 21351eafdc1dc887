// A shuffle that is the same on every platform, which std::shuffle is not. Checkpoints depend on it never changing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "tenter/core/detail/split_mix.hpp"

namespace tenter::detail {

/// Fills `order` with a permutation of 0..n-1 that depends on `seed` and `pass` alone, by Fisher and Yates.
inline void shuffled_order(std::span<std::int64_t> order, std::uint64_t seed, std::int64_t pass) {
  SplitMix64 next = SplitMix64{seed}.branch(pass);
  std::iota(order.begin(), order.end(), std::int64_t{0});
  // The modulo favours some positions by n in 2^64.
  for (std::size_t n = order.size(); n > 1; --n) std::swap(order[n - 1], order[next() % n]);
}

}  // namespace tenter::detail
