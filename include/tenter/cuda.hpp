// `cuda_span`: makes memory from `cudaMalloc` part of a `Loop`'s checkpoints. Not part of tenter/tenter.hpp.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <type_traits>

#include "tenter/core.hpp"
#include "tenter/loop/device_span.hpp"

namespace tenter {
namespace detail {

inline void check_cuda(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw Error("{} failed: {}", call, cudaGetErrorString(status));
}

/// Kernels may be under way in any stream, and a copy to the device may return before it has arrived.
inline void copy_on_cuda_device(int device, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  int current = 0;
  check_cuda(cudaGetDevice(&current), "cudaGetDevice");
  check_cuda(cudaSetDevice(device), "cudaSetDevice");
  cudaError_t status = cudaDeviceSynchronize();
  if (status == cudaSuccess) status = cudaMemcpy(to, from, bytes, kind);
  if (status == cudaSuccess && kind == cudaMemcpyHostToDevice) status = cudaDeviceSynchronize();
  check_cuda(cudaSetDevice(current), "cudaSetDevice");
  check_cuda(status, "a copy between the host and the device");
}

}  // namespace detail

/// For `track(loop, "params", cuda_span(params, count), StateScope::weights)`. Each copy waits for the whole device.
template <class T>
DeviceSpan<T> cuda_span(T* data, std::size_t count) {
  cudaPointerAttributes attributes{};
  detail::check_cuda(cudaPointerGetAttributes(&attributes, data), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeUnregistered)
    throw ValueError("cuda_span: this is no memory of CUDA's; for the host's, use std::span");
  const auto copy = [device = attributes.device](cudaMemcpyKind kind) -> DeviceCopy {
    return [device, kind](void* to, const void* from, std::size_t bytes) {
      detail::copy_on_cuda_device(device, to, from, bytes, kind);
    };
  };
  const char* stored_as = std::is_same_v<T, __half> ? "F16" : std::is_same_v<T, __nv_bfloat16> ? "BF16" : "";
  return {data, count, copy(cudaMemcpyDeviceToHost), copy(cudaMemcpyHostToDevice), stored_as};
}

}  // namespace tenter
