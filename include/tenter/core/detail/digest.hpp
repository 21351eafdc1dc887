// Short stand-ins for tensors, by which workers find out where they differ. They are never stored.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

inline std::string_view as_text(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

/// `before` chains it to the digest of earlier tensors.
inline std::uint64_t digest(const Tensor& tensor, std::uint64_t before = 0) {
  constexpr std::uint64_t odd = 0x9E3779B97F4A7C15U;
  for (const std::int64_t size : tensor.shape()) before = before * odd + static_cast<std::uint64_t>(size) + 1;
  const std::size_t elements = std::hash<std::string_view>()(as_text(stored_form(tensor)));
  return (before * odd + static_cast<std::uint64_t>(tensor.dtype())) ^ elements;
}

inline StateDict digests_of(const StateDict& state) {
  StateDict digests;
  for (const auto& [name, tensor] : state) digests[name] = static_cast<std::int64_t>(digest(tensor));
  return digests;
}

}  // namespace tenter::detail
