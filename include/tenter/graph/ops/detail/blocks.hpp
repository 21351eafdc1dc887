// Copies or adds a block of elements between two strided places.
#pragma once

#include <cstdint>
#include <cstring>

#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/ops/detail/axes.hpp"

namespace tenter::detail {

/// Offsets and strides count elements.
inline void copy_block(const Shape& shape, const Tensor& from, std::int64_t from_offset, const Strides& from_strides,
                       Tensor& to, std::int64_t to_offset, const Strides& to_strides) {
  const Rows rows(shape, from_strides, to_strides);
  const bool contiguous = rows.a_step() == 1 && rows.b_step() == 1;
  dispatch(from.dtype(), [&]<class T>(T) {
    const T* source = from.values<T>().data();
    T* target = to.mutable_values<T>().data();
    rows.for_each([&](std::int64_t, std::int64_t a, std::int64_t b) {
      if (contiguous) std::memcpy(target + to_offset + b, source + from_offset + a, rows.length() * sizeof(T));
      for (std::int64_t i = 0; !contiguous && i < rows.length(); ++i) {
        target[to_offset + b + i * rows.b_step()] = source[from_offset + a + i * rows.a_step()];
      }
    });
  });
}

/// Fills `block` from the part of `whole` that starts at `offset`.
inline void cut_block(const Tensor& whole, std::int64_t offset, Tensor& block) {
  copy_block(block.shape(), whole, offset, strides_of(whole.shape()), block, 0, strides_of(block.shape()));
}

/// Adds `block` to that part.
inline void add_block(KernelSet set, const Tensor& block, Tensor& whole, std::int64_t offset) {
  const Rows rows(block.shape(), strides_of(whole.shape()), {});
  dispatch_floating(whole.dtype(), [&]<class T>(T) {
    const T* source = block.values<T>().data();
    T* target = whole.mutable_values<T>().data();
    rows.for_each([&](std::int64_t position, std::int64_t at, std::int64_t) {
      if (rows.a_step() == 1) return kernels::add_row(set, target + offset + at, source + position, rows.length());
      for (std::int64_t i = 0; i < rows.length(); ++i) target[offset + at + i * rows.a_step()] += source[position + i];
    });
  });
}

}  // namespace tenter::detail
