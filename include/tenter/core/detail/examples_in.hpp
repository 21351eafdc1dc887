// How many examples a batch holds, without reading any of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// The length of the first axis: of a tensor, libtorch's example, or a pair's first half. A list of libtorch's examples
/// counts them. Of anything else nobody can tell: an Eigen matrix has its examples in rows or in columns.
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
  } else if constexpr (requires { batch.front().data.size(0); }) {
    return static_cast<std::int64_t>(batch.size());
  } else {
    return std::nullopt;
  }
}

template <class Batch>
concept HasExamples = std::integral<decltype(examples_in(std::declval<const Batch&>()))>;

/// A number by which a resume knows a batch again. It need not count examples.
template <class Batch>
auto extent_of_batch(const Batch& batch) {
  if constexpr (HasExamples<Batch>) {
    return examples_in(batch);
  } else if constexpr (requires { batch.first; }) {
    return extent_of_batch(batch.first);
  } else if constexpr (requires { requires std::integral<decltype(batch.size())>; }) {
    return static_cast<std::int64_t>(batch.size());
  } else {
    return std::nullopt;
  }
}

}  // namespace tenter::detail
