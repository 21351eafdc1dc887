// The product of two matrices, or of two batches of them.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"

namespace tenter {

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// The last two axes are the matrices. Any before them are a batch, which both have alike or one lacks.
Node matmul(Node a, Node b, const MatmulOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tenter/graph/kernels/multiply.hpp"
#include "tenter/graph/ops/detail/finishing.hpp"
#ifdef TENTER_EIGEN_PRODUCT
#include "tenter/graph/kernels/eigen_product.hpp"
#endif

namespace tenter {
namespace detail {

class Matmul final : public Finishing<Matmul, 2> {
 public:
  /// If it `folds`, each operand is one matrix of all its rows. That gives the gradient of a matrix that a batch
  /// shares.
  Matmul(const MatmulOptions& options, std::size_t rank, bool folds = false)
      : Finishing("matmul", rank), options_(options), folds_(folds) {}

  Shape own_shape(std::span<const Shape> in) const {
    require(in[0].rank() >= 2 && in[1].rank() >= 2, "both must be matrices, or batches of them");
    if (folds_) {
      require(compatible(without_last(in[0]), without_last(in[1])), "the leading sizes must agree");
      return {last_size(in[0]), last_size(in[1])};
    }
    const auto [ta, tb] = options_;
    const auto size = [](const Shape& shape, bool is_last) { return shape[shape.rank() - (is_last ? 1 : 2)]; };
    require(compatible(size(in[0], !ta), size(in[1], tb)), "the inner sizes must agree");
    const bool both_batched = in[0].rank() > 2 && in[1].rank() > 2;
    Shape result = in[in[0].rank() > 2 ? 0 : 1];
    for (std::size_t axis = 0; both_batched && axis + 2 < result.rank(); ++axis) {
      require(in[0].rank() == in[1].rank() && compatible(in[0][axis], in[1][axis]),
              "the leading sizes must agree, unless one of the two is a single matrix");
      result[axis] = std::max(in[0][axis], in[1][axis]);
    }
    result[result.rank() - 2] = size(in[0], ta);
    result[result.rank() - 1] = size(in[1], !tb);
    return result;
  }

  template <class T>
  void run(const Inputs& in, Tensor& out, const Finish<T>& finish) const {
    const bool ta = options_.transpose_a;
    const Shape& a = in[0].shape();
    const Shape& b = in[1].shape();
    const std::size_t rank = out.shape().rank();
    // The rows of a batch that meets one matrix make one tall matrix.
    const std::int64_t count = b.rank() == 2 && !ta ? 1 : count_between(out.shape(), 0, rank - 2);
    const std::int64_t m = count_between(out.shape(), count == 1 ? 0 : rank - 2, rank - 1);
    const std::int64_t n = last_size(out.shape());
    const std::int64_t k = ta ? count_between(a, folds_ ? 0 : a.rank() - 2, a.rank() - 1) : last_size(a);
    auto* offsets = scratch<std::int64_t>(runtime(in), 0, m + k);
    TENTER_UNROLL(4)
    for (std::int64_t i = 0, step = ta ? 1 : k; i < m; ++i) offsets[i] = i * step;
    TENTER_UNROLL(4)
    for (std::int64_t i = 0, step = ta ? m : 1; i < k; ++i) offsets[m + i] = i * step;
    share(runtime(in), count, a.rank() > 2 ? m * k : 0, b.rank() > 2 ? k * n : 0,
          Product<T>{.m = m,
                     .n = n,
                     .k = k,
                     .a = in[0].values<T>().data(),
                     .a_rows = offsets,
                     .a_columns = offsets + m,
                     .b = in[1].values<T>().data(),
                     .b_stride = last_size(b),
                     .b_transposed = options_.transpose_b,
                     .c = out.mutable_values<T>().data(),
                     .c_stride = n,
                     .finish = finish,
                     .a_transposed = ta});
  }

  TENTER_COLD std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override {
    const auto product = [](Node like, Node a, Node b, bool ta, bool tb) {
      const bool is_shared = like.shape().rank() == 2 && a.shape().rank() > 2;
      if (is_shared && ta && !tb) return a.graph().add(Matmul({true, false}, 2, true), {a, b});
      const Node each = matmul(a, b, {ta, tb});
      return is_shared ? sum_leading(each, 2) : each;
    };
    const auto [ta, tb] = options_;
    return {ta ? product(in[0], in[1], upstream, tb, true) : product(in[0], upstream, in[1], false, !tb),
            tb ? product(in[1], upstream, in[0], true, ta) : product(in[1], in[0], upstream, !ta, false)};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    if (folds_) return {};
    const auto operand = [&](Node x, bool is_transposed) -> OnnxValue {
      if (!is_transposed) return x;
      std::int64_t order[] = {0, 1, 2, 3, 4, 5};
      const std::size_t rank = x.shape().rank();
      std::swap(order[rank - 2], order[rank - 1]);
      return onnx.add("Transpose", {x}, {{"perm", std::span(order, rank)}});
    };
    return onnx.add("MatMul", {operand(in[0], options_.transpose_a), operand(in[1], options_.transpose_b)});
  }

 private:
  /// Shares out `count` products, whose operands lie the given strides apart. A single one is cut along its longer
  /// side, so that the smaller operand is the one that every thread reads.
  template <class T>
  static void share(Runtime& runtime, std::int64_t count, std::int64_t a_stride, std::int64_t b_stride,
                    const Product<T>& p) {
    const bool by_columns = p.n > p.m;
    const std::int64_t size = std::max(p.n, p.m);
    const std::int64_t units = count > 1 ? count : by_columns ? (size - 1) / widest_panel + 1 : (size - 1) / 8 + 1;
    const int parts = parts_for(runtime, units, count * product_cycles(p.m, p.n, p.k));
    T* work = scratch<T>(runtime, 1, parts * kernels::product_memory);
#ifdef TENTER_EIGEN_PRODUCT
    const auto multiply = multiply_with_eigen<T>;
#else
    const auto multiply = [&](const Product<T>& part, T* memory) { kernels::multiply(runtime.kernels, part, memory); };
#endif
    if (count == 1 && parts == 1) return multiply(p, work);
    parallel_for(runtime, parts, units, [&](std::int64_t begin, std::int64_t end, int part) {
      if (count == 1) {
        const std::int64_t unit = by_columns ? widest_panel : 8;
        end = std::min(end * unit, size);
        return multiply(by_columns ? p.columns(begin * unit, end) : p.rows(begin * unit, end),
                        work + part * kernels::product_memory);
      }
      for (std::int64_t i = begin; i < end; ++i) {
        Product<T> one = p;
        one.a += i * a_stride;
        one.b += i * b_stride;
        one.c += i * p.m * p.n;
        one.finish = p.finish.at(i * p.m * p.n, 0);
        multiply(one, work + part * kernels::product_memory);
      }
    });
  }

  MatmulOptions options_;
  bool folds_;
};

}  // namespace detail

TENTER_ENTRY_BODY Node matmul(Node a, Node b, const MatmulOptions& options) {
  detail::runs_seldom();
  return detail::as_written(
      a.graph().add(detail::Matmul(options, std::max(a.shape().rank(), b.shape().rank())), {a, b}), "matmul", {a, b},
      options.transpose_a, options.transpose_b);
}

}  // namespace tenter

#endif
