// Moves elements between `torch::Tensor` and the host `Tensor`.
#pragma once

#include <ATen/EmptyTensor.h>
#include <torch/types.h>
#include <torch/utils.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "tenter/core/state.hpp"
#include "tenter/loop/track.hpp"

namespace tenter::detail {

inline torch::Dtype torch_dtype(DType dtype) {
  return dispatch(dtype, []<class T>(T) { return c10::CppTypeToScalarType<T>::value; });
}

/// The host dtype that holds every value of `tensor` exactly: narrow floats and integers widen.
inline DType host_dtype(const torch::Tensor& tensor) {
  const torch::Dtype type = tensor.scalar_type();
  if (tensor.layout() == torch::kStrided) {
    if (type == torch::kFloat64) return DType::float64;
    if (type == torch::kBool) return DType::boolean;
    if (type == torch::kUInt8) return DType::uint8;
    if (c10::isFloatingType(type)) return DType::float32;
    if (c10::isIntegralType(type, false)) return DType::int64;
  }
  throw ValueError("a {} has no form on the host; only dense tensors of real numbers have", tensor.toString());
}

inline Shape host_shape(const torch::Tensor& tensor) {
  Shape shape;
  for (const std::int64_t size : tensor.sizes()) shape.push_back(size);
  return shape;
}

/// Views the host tensor's memory, so it must not outlive it, and may be written to only after `mutable_bytes`.
inline torch::Tensor torch_view(const Tensor& tensor, torch::Dtype dtype, const Shape& shape) {
  const std::vector<std::int64_t> sizes(shape.begin(), shape.end());
  return torch::from_blob(const_cast<std::byte*>(tensor.bytes().data()), sizes, dtype);
}
inline torch::Tensor torch_view(const Tensor& tensor) {
  return torch_view(tensor, torch_dtype(tensor.dtype()), tensor.shape());
}

/// True if the tensor's memory holds just its elements, in row-major order.
inline bool is_plain(const torch::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == torch::kStrided && !tensor.is_nested() && tensor.numel() > 0 &&
         tensor.is_contiguous() && !tensor.is_neg() && !tensor.is_conj() && !tensor.is_quantized();
}

/// `tensor.detach().clone()`. On the CPU it goes round the dispatcher, whose code is out of the cache after a training
/// step and then costs more than all hooks together.
inline torch::Tensor detached_copy(const torch::Tensor& tensor) {
  if (!is_plain(tensor)) return tensor.detach().clone();
  torch::Tensor copy = at::detail::empty_cpu(tensor.sizes(), tensor.scalar_type());
  std::memcpy(copy.data_ptr(), tensor.const_data_ptr(), tensor.nbytes());
  return copy;
}

/// Borrows the tensor's memory where that is laid out as a host tensor's, and otherwise copies.
inline Tensor host_view(const torch::Tensor& tensor) {
  const DType dtype = host_dtype(tensor);
  if (is_plain(tensor) && tensor.scalar_type() == torch_dtype(dtype)) {
    const void* memory = tensor.const_data_ptr();
    return dispatch(dtype,
                    [&]<class T>(T) { return Tensor::borrow(host_shape(tensor), static_cast<const T*>(memory)); });
  }
  Tensor copy;
  copy.reset(dtype, host_shape(tensor));
  torch_view(copy).copy_(tensor.detach());
  return copy;
}

/// Throws unless `state` has an entry `name` that `restore` can put into `target`.
inline void check_entry(const StateDict& state, const std::string& name, const torch::Tensor& target) {
  const Tensor& saved = saved_entry(state, name);
  if (saved.dtype() == host_dtype(target) && saved.shape() == host_shape(target)) return;
  throw ValueError("'{}' is {} {}, but was saved as {} {}", name, to_string(host_dtype(target)),
                   to_string(host_shape(target)), to_string(saved.dtype()), to_string(saved.shape()));
}

/// A scalar on the tensor's device: the largest magnitude, or NaN if there is one.
inline torch::Tensor magnitude(const torch::Tensor& tensor) {
  if (!tensor.defined()) return torch::zeros({});
  if (tensor.numel() == 0) return torch::zeros({}, torch::device(tensor.device()));
  const bool has_kernels = tensor.is_floating_point() && tensor.element_size() > 1;
  const torch::Tensor numbers = has_kernels ? tensor.detach() : tensor.detach().to(torch::kFloat32);
  return numbers.dim() == 0 ? numbers.abs() : at::linalg_vector_norm(numbers, std::numeric_limits<double>::infinity());
}

}  // namespace tenter::detail
