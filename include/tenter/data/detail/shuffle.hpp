// Shuffles that are the same on every platform, which std::shuffle is not. Checkpoints depend on them never changing.
#pragma once

#include <bit>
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

/// Sets of up to this many examples are shuffled by `shuffled_order`, whose table then takes 32 MiB.
inline constexpr std::int64_t largest_shuffle_table = std::int64_t{1} << 22U;

/// The number at `place` in another permutation of 0..count-1, which needs no table. A Feistel network permutes the
/// numbers of an even count of bits, and is applied until it gives one that is under `count`.
inline std::int64_t shuffled_place(std::int64_t place, std::int64_t count, std::uint64_t seed, std::int64_t pass) {
  constexpr int rounds = 6;
  const SplitMix64 keys = SplitMix64{seed}.branch(pass);
  const auto end = static_cast<std::uint64_t>(count);
  const auto half_bits = static_cast<unsigned>(std::bit_width(end - 1) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  auto number = static_cast<std::uint64_t>(place);
  do {
    std::uint64_t left = number >> half_bits;
    std::uint64_t right = number & mask;
    for (int round = 0; round < rounds; ++round)
      left = std::exchange(right, left ^ (SplitMix64::mix(keys.at(round) + right) & mask));
    number = left << half_bits | right;
  } while (number >= end);
  return static_cast<std::int64_t>(number);
}

}  // namespace tenter::detail
