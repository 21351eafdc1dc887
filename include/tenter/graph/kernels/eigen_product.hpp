// Eigen's own product, which can in turn call a BLAS. `matmul` uses it where TENTER_EIGEN_PRODUCT is defined.
#pragma once

#include <Eigen/Core>
#include <cstdint>

#include "tenter/graph/kernels/table.hpp"

namespace tenter::detail {

/// The left operand must be a matrix or its transpose.
template <class T>
void multiply_with_eigen(const Product<T>& p, T* /*work*/) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using View = Eigen::Map<const Matrix, 0, Eigen::OuterStride<>>;
  Eigen::Map<Matrix, 0, Eigen::OuterStride<>> result(p.c, p.m, p.n, Eigen::OuterStride<>(p.c_stride));
  const auto times_b = [&](const auto& a) {
    if (p.b_transposed) {
      result.noalias() = a * View(p.b, p.n, p.k, Eigen::OuterStride<>(p.b_stride)).transpose();
    } else {
      result.noalias() = a * View(p.b, p.k, p.n, Eigen::OuterStride<>(p.b_stride));
    }
  };
  const T* a = p.a + p.a_rows[0];
  if (p.k > 1 && p.a_columns[1] > 1) {
    times_b(View(a, p.k, p.m, Eigen::OuterStride<>(p.a_columns[1])).transpose());
  } else {
    times_b(View(a, p.m, p.k, Eigen::OuterStride<>(p.k)));
  }
  kernels::portable::finish_rows<T>(p.finish, p.c, p.c_stride, p.c, p.c_stride, p.m, p.n);
}

}  // namespace tenter::detail
