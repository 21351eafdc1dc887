// Reductions along axes. No axes means all of them, and a negative axis counts from the end.
#pragma once

#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/ops/arithmetic.hpp"

namespace tenter {

struct ReduceOptions {
  /// Leaves each reduced axis in place, with a size of 1.
  bool keep_dims = false;
};

/// Takes floats or int64. No `axes` means all of them, and a negative axis counts from the end, also in the other
/// reductions.
Node sum(Node x, const std::vector<int>& axes = {}, const ReduceOptions& options = {});
Node mean(Node x, const std::vector<int>& axes = {}, const ReduceOptions& options = {});

/// `sum(x * weights) / sum(weights)`, or 0 where all weights are 0. An element whose weight is 0 does not count, even
/// if it is not finite. The weights are a mask or numbers that are not negative, of any dtype. They have the shape of
/// `x`, but may be declared as 1 along the axes that stay: `weighted_mean(h, expand_dims(real, -1), {1})`.
///
/// As a loss or a metric, it gives the same however the examples are split among batches, runs and workers.
Node weighted_mean(Node x, Node weights, const std::vector<int>& axes = {}, const ReduceOptions& options = {});

/// Takes any dtype. Equal maxima share the gradient equally.
Node max(Node x, const std::vector<int>& axes = {}, const ReduceOptions& options = {});

/// The position of the first maximum along `axis`, as int64. Takes any dtype.
Node argmax(Node x, int axis = -1);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "tenter/graph/ops/detail/sum.hpp"
#include "tenter/graph/ops/math.hpp"

namespace tenter {
namespace detail {

inline Reduction reduction(const char* op, Node x, const std::vector<int>& axes, const ReduceOptions& options) {
  Axes reduced(axes.empty() ? (1U << x.shape().rank()) - 1 : 0);
  for (const int axis : axes) {
    if (reduced[resolve_axis(op, x, axis)]) throw ValueError("{}: the axis {} is listed twice", op, axis);
    reduced.set(resolve_axis(op, x, axis));
  }
  return {.reduced = reduced, .dropped = options.keep_dims ? Axes() : reduced};
}

inline Node as_reduction(Node result, const char* name, Node x, const Reduction& reduction) {
  return as_written(result, name, {x}, reduction.reduced.to_ulong(), reduction.dropped.to_ulong());
}

/// Whether `value` takes over as the maximum. The first NaN does, for good.
template <class T>
bool exceeds(T value, T best) {
  return !is_nan(best) && (is_nan(value) || value > best);
}

class Max final : public Kernel {
 public:
  explicit Max(const Reduction& reduction) : Kernel("max"), reduction_(reduction) {}

  Shape shape(std::span<const Shape> in) const override {
    for (std::size_t axis = 0; axis < in[0].rank(); ++axis) {
      require(!reduction_.reduced[axis] || in[0][axis] != 0, "an empty axis has no maximum");
    }
    return reduction_.shape(in[0]);
  }

  void compute(const Inputs& in, Tensor& out) const override {
    dispatch(out.dtype(), [&]<class T>(T) {
      const T* x = in[0].values<T>().data();
      T* maxima = out.mutable_values<T>().data();
      const Rows rows = reduction_.rows(in[0].shape());
      // Any of the elements will do as a start, and unlike infinity it is safe under -ffast-math.
      rows.for_each([&](std::int64_t position, std::int64_t target, std::int64_t) {
        std::copy_n(x + position, rows.a_step() == 1 ? rows.length() : 1, maxima + target);
      });
      rows.for_each([&](std::int64_t position, std::int64_t target, std::int64_t) {
        for (std::int64_t i = 0; i < rows.length(); ++i) {
          T& best = maxima[target + i * rows.a_step()];
          if (exceeds(x[position + i], best)) best = x[position + i];
        }
      });
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    const auto spread = [&](Node reduced) { return out.graph().add(Spread(reduction_), {reduced, in[0]}); };
    const Node winners = cast(equal(in[0], spread(out)), out.dtype());
    return {spread(upstream / out.graph().add(Sum("sum", reduction_), {winners})) * winners};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node out) const override {
    return onnx_narrowed(onnx, reduction_.onnx(onnx, "ReduceMax", onnx_widened(onnx, in[0])), out);
  }

 private:
  Reduction reduction_;
};

class Argmax final : public Kernel {
 public:
  explicit Argmax(std::size_t axis) : Kernel("argmax"), axis_(axis) {}

  DType dtype(std::span<const DType>) const override { return DType::int64; }
  Shape shape(std::span<const Shape> in) const override {
    require(in[0][axis_] != 0, "an empty axis has no maximum");
    return Reduction{Axes().set(axis_), Axes().set(axis_)}.shape(in[0]);
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const std::int64_t size = in[0].shape()[axis_];
    const std::int64_t inner = count_between(in[0].shape(), axis_ + 1, in[0].shape().rank());
    std::int64_t* winners = out.mutable_values<std::int64_t>().data();
    dispatch(in[0].dtype(), [&]<class T>(T) {
      for (std::int64_t i = 0; i < out.size(); ++i) {
        const T* x = in[0].values<T>().data() + i / inner * inner * size + i % inner;
        std::int64_t best = 0;
        for (std::int64_t j = 1; j < size; ++j) best = exceeds(x[j * inner], x[best * inner]) ? j : best;
        winners[i] = best;
      }
    });
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add("ArgMax", {onnx_widened(onnx, in[0])}, {{"axis", axis_}, {"keepdims", 0}});
  }

 private:
  std::size_t axis_;
};

}  // namespace detail

TENTER_ENTRY_BODY Node sum(Node x, const std::vector<int>& axes, const ReduceOptions& options) {
  detail::runs_seldom();
  const detail::Reduction reduction = detail::reduction("sum", x, axes, options);
  return detail::as_reduction(x.graph().add(detail::Sum("sum", reduction), {x}), "sum", x, reduction);
}

TENTER_ENTRY_BODY Node mean(Node x, const std::vector<int>& axes, const ReduceOptions& options) {
  detail::runs_seldom();
  // Only `ignore` gives that call an option.
  const detail::WrittenCall* call = detail::data(x).written.get();
  if (call && std::string_view(call->name) == "softmax_cross_entropy" && !call->options.empty()) {
    throw ValueError(
        "mean: '{}' has rows to ignore, which a mean would count, so that the padding would change it; use "
        "weighted_mean(losses, not_equal(labels, {}))",
        x.name(), call->options[0]);
  }
  detail::Reduction reduction = detail::reduction("mean", x, axes, options);
  reduction.averages = true;
  return detail::as_reduction(x.graph().add(detail::Sum("mean", reduction), {x}), "mean", x, reduction);
}

TENTER_BODY Node weighted_mean(Node x, Node weights, const std::vector<int>& axes, const ReduceOptions& options) {
  using namespace detail;
  const Reduction reduction = detail::reduction("weighted_mean", x, axes, options);
  bool fits = is_floating(x.dtype()) && weights.shape().rank() == x.shape().rank();
  for (std::size_t axis = 0; fits && axis < x.shape().rank(); ++axis) {
    const std::int64_t size = weights.shape()[axis];
    const bool stretches = size == 1 && x.shape()[axis] != 1;
    fits = stretches ? !reduction.reduced[axis] : compatible(size, x.shape()[axis]);
  }
  if (!fits) {
    throw ValueError(
        "weighted_mean: '{}' is {} but '{}' is {}; it takes floats, and a weight for each place along the axes that it "
        "averages",
        x.name(), type_of(x), weights.name(), type_of(weights));
  }
  // This form of a guarded ratio is one that optimizers and evaluators recognize.
  const Node factors = cast(weights, x.dtype());
  const Node total = sum(multiply_unless_zero(factors, x), axes, options);
  return as_written(total / maximum(sum(factors, axes, options), 1e-20), "weighted_mean", {x, weights},
                    reduction.reduced.to_ulong(), reduction.dropped.to_ulong());
}

TENTER_BODY Node max(Node x, const std::vector<int>& axes, const ReduceOptions& options) {
  const detail::Reduction reduction = detail::reduction("max", x, axes, options);
  return detail::as_reduction(x.graph().add(detail::Max(reduction), {x}), "max", x, reduction);
}

TENTER_BODY Node argmax(Node x, int axis) {
  const std::size_t along = detail::resolve_axis("argmax", x, axis);
  return detail::as_written(x.graph().add(detail::Argmax(along), {x}), "argmax", {x}, along);
}

}  // namespace tenter

#endif
