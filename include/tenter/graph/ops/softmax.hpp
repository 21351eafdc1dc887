// Softmax along the last axis, and the cross-entropy losses. The losses are not averaged.
#pragma once

#include "tenter/graph/ops/math.hpp"
#include "tenter/graph/ops/reduce.hpp"

namespace tenter {

Node softmax(Node logits);
Node log_softmax(Node logits);

/// One loss for each row of `logits`. `labels` holds the rows' classes as integers, or rows of probabilities.
/// A logit of minus infinity rules its class out.
Node softmax_cross_entropy(Node logits, Node labels);

/// One loss for each logit. `labels` holds probabilities of the same shape and dtype.
Node sigmoid_cross_entropy(Node logits, Node labels);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cstdint>
#include <vector>

#include "tenter/graph/ops/detail/elementwise.hpp"
#include "tenter/graph/ops/detail/indices.hpp"

namespace tenter {
namespace detail {

inline void check_logits(const Shape& logits) {
  require(logits.rank() > 0 && last_size(logits) != 0, "it needs a last axis that is not empty");
}

/// Calls `visit(row, x, width)` with each row of the logits, which are the first input.
template <class T, class Visit>
void for_each_row_of_logits(const Inputs& in, const Visit& visit) {
  const std::int64_t width = last_size(in[0].shape());
  const T* x = in[0].values<T>().data();
  parallel_rows(runtime(in), in[0].size() / width, 2 * width,
                [&](std::int64_t row) { visit(row, x + row * width, width); });
}

template <bool Logarithm>
struct Softmax final : Kernel {
  Softmax() : Kernel(Logarithm ? "log_softmax" : "softmax") {}

  DType dtype(std::span<const DType> in) const override { return same_floating_dtype(in); }
  Shape shape(std::span<const Shape> in) const override {
    check_logits(in[0]);
    return in[0];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const KernelSet set = runtime(in).kernels;
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      T* result = out.mutable_values<T>().data();
      for_each_row_of_logits<T>(in, [&](std::int64_t row, const T* x, std::int64_t width) {
        T* y = result + row * width;
        if constexpr (Logarithm) {
          const LogSumExp<T> total = kernels::log_sum_exp<T>[set](x, width);
          kernels::map_row<T, Formula::subtract>[set]({x, 1, &total.top, 0, y, width});
          kernels::map_row<T, Formula::subtract>[set]({y, 1, &total.rest, 0, y, width});
        } else {
          kernels::softmax_row<T>[set](x, y, width, width, 1, 1);
        }
      });
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    const auto row_sums = [](Node x) { return sum(x, {-1}, {.keep_dims = true}); };
    if constexpr (Logarithm) return {upstream - softmax(in[0]) * row_sums(upstream)};
    // A class that is ruled out has no gradient, also where the logarithm of its probability made an infinite one.
    return {multiply_unless_zero(out, upstream - row_sums(multiply_unless_zero(out, upstream)))};
  }
};

inline Shape labels_shape(const Shape& logits, const Shape& labels) {
  check_logits(logits);
  require(compatible(without_last(logits), labels), "the labels must have the logits' shape without its last axis");
  return without_last(logits);
}

/// (softmax - one hot) * upstream, from the logits, the labels and `upstream`.
struct CrossEntropyGradient final : Kernel {
  CrossEntropyGradient() : Kernel("softmax_cross_entropy_gradient") {}

  Shape shape(std::span<const Shape> in) const override {
    labels_shape(in[0], in[1]);
    labels_shape(in[0], in[2]);
    return in[0];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const Indices labels(in[1], last_size(out.shape()), "label");
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      const T* upstream = in[2].values<T>().data();
      T* y = out.mutable_values<T>().data();
      const auto softmax_row = kernels::softmax_row<T>[runtime(in).kernels];
      for_each_row_of_logits<T>(in, [&](std::int64_t row, const T* x, std::int64_t width) {
        softmax_row(x, y + row * width, width, width, 1, upstream[row]);
      });
      // In a pass of its own, since a load would stall behind the partial store of a short row.
      for (std::int64_t row = 0, width = last_size(out.shape()); row < in[1].size(); ++row)
        y[row * width + labels[row]] -= upstream[row];
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node g) const override {
    const Node p = softmax(in[0]);
    const Axes last = Axes().set(out.shape().rank() - 1);
    const auto along_rows = [&](Node x) { return out.graph().add(Spread({last, last}), {x, in[0]}); };
    const Node expected = sum(g * p, {-1});
    // The loss's gradient for rows of ones is softmax - one hot.
    const Node ones =
        out.graph().add(Spread({leading_axes(in[2].shape().rank(), 0), leading_axes(in[2].shape().rank(), 0)}),
                        {out.graph().constant(filled(out.dtype(), {}, 1)), in[2]});
    const Node errors = out.graph().add(CrossEntropyGradient(), {in[0], in[1], ones});
    return {(g - along_rows(expected)) * p * along_rows(in[2]), Node(), sum(g * errors, {-1})};
  }
};

/// Inputs: the logits and the labels.
struct CrossEntropy final : Kernel {
  CrossEntropy() : Kernel("softmax_cross_entropy") {}

  DType dtype(std::span<const DType> in) const override {
    require(is_index(in[1]), "the labels must be int64 or uint8 classes, or probabilities of the logits' dtype");
    return same_floating_dtype(in.first(1));
  }
  Shape shape(std::span<const Shape> in) const override { return labels_shape(in[0], in[1]); }

  void compute(const Inputs& in, Tensor& out) const override {
    const Indices labels(in[1], last_size(in[0].shape()), "label");
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      T* losses = out.mutable_values<T>().data();
      const auto log_sum_exp = kernels::log_sum_exp<T>[runtime(in).kernels];
      for_each_row_of_logits<T>(in, [&](std::int64_t row, const T* x, std::int64_t width) {
        const LogSumExp<T> total = log_sum_exp(x, width);
        losses[row] = (total.top - x[labels[row]]) + total.rest;
      });
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    return {out.graph().add(CrossEntropyGradient(), {in[0], in[1], upstream})};
  }
};

inline void check_same_shape(const char* op, Node logits, Node labels) {
  if (compatible(logits.shape(), labels.shape())) return;
  throw ValueError("{}: '{}' is {} but '{}' is {}; the shapes must agree", op, logits.name(), to_string(logits.shape()),
                   labels.name(), to_string(labels.shape()));
}

}  // namespace detail

TENTER_BODY Node softmax(Node logits) { return logits.graph().add(detail::Softmax<false>(), {logits}); }

TENTER_BODY Node log_softmax(Node logits) { return logits.graph().add(detail::Softmax<true>(), {logits}); }

TENTER_BODY Node softmax_cross_entropy(Node logits, Node labels) {
  const Shape& shape = logits.shape();
  if (shape.rank() > 0 && detail::last_size(shape) == 1) {
    throw ValueError(
        "softmax_cross_entropy: '{}' is {}, and with one logit a row the loss is always 0; use sigmoid_cross_entropy, "
        "or give each class a logit",
        logits.name(), to_string(shape));
  }
  if (labels.dtype() != logits.dtype()) return logits.graph().add(detail::CrossEntropy(), {logits, labels});
  detail::check_same_shape("softmax_cross_entropy", logits, labels);
  return -sum(detail::multiply_unless_zero(labels, log_softmax(logits)), {-1});
}

TENTER_BODY Node sigmoid_cross_entropy(Node logits, Node labels) {
  using namespace detail;
  check_same_shape("sigmoid_cross_entropy", logits, labels);
  return map<Formula::sigmoid_cross_entropy>("sigmoid_cross_entropy", {logits, labels},
                                             [](Nodes in, Node, Node upstream) {
                                               return Gradients{(sigmoid(in[0]) - in[1]) * upstream, -in[0] * upstream};
                                             });
}

}  // namespace tenter

#endif
