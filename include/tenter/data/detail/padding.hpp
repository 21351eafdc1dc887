// Fills up the examples of a batch that are smaller than its largest.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "tenter/core/detail/non_finite.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// Sets every element of `batch`, the values of the node `name`, to `padding`.
inline void fill_with_padding(Tensor& batch, double padding, std::string_view name) {
  const DType dtype = batch.dtype();
  const double lowest = dtype == DType::int64 ? -0x1p63 : 0;
  const double limit = dtype == DType::int64 ? 0x1p63 : dtype == DType::uint8 ? 256 : 2;
  const bool is_whole = is_finite(padding) && padding == std::trunc(padding);
  if (!is_floating(dtype) && !(is_whole && padding >= lowest && padding < limit)) {
    throw InvalidArgumentError("Loader: '{}' is {}, which cannot be padded with {}", name, to_string(dtype), padding);
  }
  dispatch(dtype,
           [&]<class T>(T) { std::fill_n(batch.mutable_values<T>().data(), batch.size(), static_cast<T>(padding)); });
}

/// Copies `example` to the start of each axis of `target`, which has room for the shape `room`.
inline void copy_into_corner(const Tensor& example, const Shape& room, std::byte* target) {
  const Shape& shape = example.shape();
  if (example.size() == 0) return;
  const std::int64_t length = shape == room ? example.size() : shape[shape.rank() - 1];
  const std::size_t width = element_size(example.dtype());
  for (std::int64_t from = 0; from < example.size(); from += length) {
    std::int64_t to = 0;
    std::int64_t stride = 1;
    std::int64_t rest = from;
    for (std::size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis], stride *= room[axis])
      to += rest % shape[axis] * stride;
    std::memcpy(target + to * width, example.bytes().data() + from * width, length * width);
  }
}

}  // namespace tenter::detail
