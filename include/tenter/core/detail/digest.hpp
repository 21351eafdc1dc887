// Short stand-ins for exact bits. Checkpoints store some, so they must be the same on every platform and in every
// release.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/state_dict.hpp"

namespace tenter::detail {

inline std::string_view as_text(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

/// `before` chains it to the digest of earlier input.
std::uint64_t digest_of_bytes(std::string_view bytes, std::uint64_t before = 0);
std::uint64_t digest_of_layout(const Tensor& tensor, std::uint64_t before = 0);
std::uint64_t digest(const Tensor& tensor, std::uint64_t before = 0);
/// Of the names too.
std::uint64_t digest_of_all(const StateDict& state);
/// An int64 for each entry.
StateDict digests_of(const StateDict& state);

inline std::string in_hex(std::uint64_t digest) { return fmt::format("{:016x}", digest); }

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cstring>

#include "tenter/core/detail/split_mix.hpp"
#include "tenter/core/detail/stored_elements.hpp"

namespace tenter::detail {

/// Four lanes, so that each multiplication need not wait for the one before.
TENTER_BODY std::uint64_t digest_of_bytes(std::string_view bytes, std::uint64_t before) {
  std::uint64_t lanes[4] = {1, 2, 3, 4};
  const auto fold = [](std::uint64_t& lane, const char* from) {
    std::uint64_t word = 0;
    std::memcpy(&word, from, sizeof word);
    lane = (lane ^ word) * SplitMix64::increment;
    lane ^= lane >> 32U;
  };
  const auto fold_row = [&](const char* row) {
    fold(lanes[0], row);
    fold(lanes[1], row + 8);
    fold(lanes[2], row + 16);
    fold(lanes[3], row + 24);
  };
  std::uint64_t result = SplitMix64::mix(before + bytes.size());
  for (; bytes.size() >= sizeof lanes; bytes.remove_prefix(sizeof lanes)) fold_row(bytes.data());
  char rest[sizeof lanes] = {};
  std::copy(bytes.begin(), bytes.end(), rest);
  fold_row(rest);
  for (const std::uint64_t lane : lanes) result = SplitMix64::mix(result ^ lane);
  return result;
}

TENTER_BODY std::uint64_t digest_of_layout(const Tensor& tensor, std::uint64_t before) {
  for (const std::int64_t size : tensor.shape())
    before = SplitMix64::mix(before + static_cast<std::uint64_t>(size) + 1);
  return digest_of_bytes(to_string(tensor.dtype()), before);
}

TENTER_BODY std::uint64_t digest(const Tensor& tensor, std::uint64_t before) {
  std::uint64_t result = digest_of_layout(tensor, before);
  for_each_piece(tensor, [&](std::span<const std::byte> piece) {
    result = digest_of_bytes({reinterpret_cast<const char*>(piece.data()), piece.size()}, result);
  });
  return result;
}

TENTER_COLD_BODY std::uint64_t digest_of_all(const StateDict& state) {
  std::uint64_t all = 0;
  for (const auto& [name, tensor] : state) all = digest(tensor, digest_of_bytes(name, all));
  return all;
}

TENTER_COLD_BODY StateDict digests_of(const StateDict& state) {
  StateDict digests;
  for (const auto& [name, tensor] : state) digests[name] = static_cast<std::int64_t>(digest(tensor));
  return digests;
}

}  // namespace tenter::detail

#endif
