// How many examples a batch holds, without reading any of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// The length of a batch's first axis: of a tensor, a container, libtorch's example, or a pair's first half.
template <class Batch>
auto examples_in(const Batch& batch) {
  if constexpr (requires { batch.data.size(0); }) {
    return examples_in(batch.data);
  } else if constexpr (requires { batch.first; }) {
    return examples_in(batch.first);
  } else if constexpr (requires { batch.defined() && batch.dim() > 0 ? batch.size(0) : 0; }) {
    return static_cast<std::int64_t>(batch.defined() && batch.dim() > 0 ? batch.size(0) : 0);
  } else if constexpr (std::same_as<Batch, Tensor>) {
    return batch.shape().rank() > 0 ? batch.shape()[0] : 0;
  } else if constexpr (requires { requires std::integral<decltype(batch.size())>; }) {
    return static_cast<std::int64_t>(batch.size());
  } else {
    return std::nullopt;
  }
}

}  // namespace tenter::detail
