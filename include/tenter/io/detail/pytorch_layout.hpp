// Turns matrices and filters from PyTorch's layout into the graph's, and back.
#pragma once

#include <cstdint>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// Only matrices and filters differ between the layouts.
inline bool has_layout(const Shape& shape) { return shape.rank() == 2 || shape.rank() == 4; }

/// Of a matrix or a filter: the first two axes, swapped, go last.
inline Shape transposed(const Shape& shape) {
  return shape.rank() == 2 ? Shape{shape[1], shape[0]} : Shape{shape[2], shape[3], shape[1], shape[0]};
}

/// Where element `i` of a tensor of `shape` goes.
inline std::int64_t transposed_position(const Shape& shape, std::int64_t i) {
  const std::int64_t outs = shape[0];
  const std::int64_t ins = shape[1];
  const std::int64_t taps = shape.rank() == 2 ? 1 : shape[2] * shape[3];
  return (i % taps * ins + i / taps % ins) * outs + i / taps / ins;
}

inline Tensor transposed(const Tensor& tensor) {
  Tensor result(tensor.dtype(), transposed(tensor.shape()));
  dispatch(tensor.dtype(), [&]<class T>(T) {
    const T* from = tensor.values<T>().data();
    T* to = result.mutable_values<T>().data();
    for (std::int64_t i = 0; i < tensor.size(); ++i) to[transposed_position(tensor.shape(), i)] = from[i];
  });
  return result;
}

/// Undoes `transposed`.
inline Shape in_pytorch_layout(const Shape& shape) {
  return shape.rank() == 2 ? Shape{shape[1], shape[0]} : Shape{shape[3], shape[2], shape[0], shape[1]};
}

inline Tensor in_pytorch_layout(const Tensor& tensor) {
  Tensor result(tensor.dtype(), in_pytorch_layout(tensor.shape()));
  dispatch(tensor.dtype(), [&]<class T>(T) {
    const T* from = tensor.values<T>().data();
    T* to = result.mutable_values<T>().data();
    for (std::int64_t i = 0; i < tensor.size(); ++i) to[i] = from[transposed_position(result.shape(), i)];
  });
  return result;
}

}  // namespace tenter::detail
