// Softmax along the last axis, and the cross-entropy losses. The losses are not averaged.
#pragma once

#include <cstdint>
#include <optional>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/ops/math.hpp"
#include "tenter/graph/ops/reduce.hpp"

namespace tenter {

struct LabelOptions {
  /// A label that marks the rows which do not count, such as padding. It need not be a class: -100 is usual.
  std::optional<std::int64_t> ignore{};
};

/// Along the last axis, as is `log_softmax`.
Node softmax(Node logits);
Node log_softmax(Node logits);

/// One loss for each row of `logits`. `labels` holds the rows' classes as int64 or uint8, or rows of probabilities. A
/// logit of minus infinity rules its class out. One logit a row is a `ValueError`.
///
/// An ignored row has a loss of 0 and no gradient. Average with `weighted_mean`: `mean` would count those rows, and
/// is refused.
Node softmax_cross_entropy(Node logits, Node labels, const LabelOptions& options = {});

/// One loss for each logit. `labels` holds probabilities of the same shape and dtype.
Node sigmoid_cross_entropy(Node logits, Node labels);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <vector>

#include "tenter/graph/ops/detail/elementwise.hpp"
#include "tenter/graph/ops/detail/indices.hpp"
#include "tenter/graph/ops/select.hpp"

namespace tenter {
namespace detail {

inline void check_logits(const Shape& logits) {
  require(logits.rank() > 0 && last_size(logits) != 0, "it needs a last axis that is not empty");
}

/// Shares out the rows of the logits, which are the first input: `body(rows, number of the first)`.
template <class T, class Body>
void share_logits(const Inputs& in, const Body& body) {
  const std::int64_t width = last_size(in[0].shape());
  const std::int64_t count = count_between(in[0].shape(), 0, in[0].shape().rank() - 1);
  parallel_for(runtime(in), parts_for(runtime(in), count, 2 * in[0].size()), count,
               [&](std::int64_t begin, std::int64_t end, int) {
                 if (begin < end)
                   body(LogitRows<T>{end - begin, width, in[0].values<T>().data() + begin * width}, begin);
               });
}

/// Calls `visit(row, x, top, rest)` with the log of each row's sum of exponentials.
template <class T, class Visit>
void for_each_log_sum(const Inputs& in, const Visit& visit) {
  const std::int64_t count = count_between(in[0].shape(), 0, in[0].shape().rank() - 1);
  T* sums = scratch<T>(runtime(in), 0, 2 * count);
  share_logits<T>(in, [&](LogitRows<T> rows, std::int64_t first) {
    rows.tops = sums + first;
    rows.rests = sums + count + first;
    kernels::logit_rows<T>[runtime(in).kernels](rows);
    for (std::int64_t i = 0; i < rows.count; ++i)
      visit(first + i, rows.x + i * rows.width, rows.tops[i], rows.rests[i]);
  });
}

/// Each row's softmax, times its factor if there are `factors`.
template <class T>
void write_softmax(const Inputs& in, T* out, const T* factors) {
  share_logits<T>(in, [&](LogitRows<T> rows, std::int64_t first) {
    rows.out = out + first * rows.width;
    rows.factors = factors ? factors + first : nullptr;
    kernels::logit_rows<T>[runtime(in).kernels](rows);
  });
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
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      T* y = out.mutable_values<T>().data();
      if constexpr (Logarithm) {
        const std::int64_t width = last_size(out.shape());
        const RowFunction subtract = kernels::map_row<T, Formula::subtract>[runtime(in).kernels];
        for_each_log_sum<T>(in, [&](std::int64_t row, const T* x, T top, T rest) {
          T* logs = y + row * width;
          for (std::int64_t i = 0; width < 32 && i < width; ++i) logs[i] = (x[i] - top) - rest;
          if (width < 32) return;
          subtract({x, 1, &top, 0, logs, width});
          subtract({logs, 1, &rest, 0, logs, width});
        });
      } else {
        write_softmax<T>(in, y, nullptr);
      }
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    const auto row_sums = [](Node x) { return sum(x, {-1}, {.keep_dims = true}); };
    if constexpr (Logarithm) return {upstream - softmax(in[0]) * row_sums(upstream)};
    // A class that is ruled out has no gradient, also where the logarithm of its probability made an infinite one.
    return {multiply_unless_zero(out, upstream - row_sums(multiply_unless_zero(out, upstream)))};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add(Logarithm ? "LogSoftmax" : "Softmax", {in[0]});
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
      write_softmax(in, y, upstream);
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
      for_each_log_sum<T>(
          in, [&](std::int64_t row, const T* x, T top, T rest) { losses[row] = (top - x[labels[row]]) + rest; });
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    return {out.graph().add(CrossEntropyGradient(), {in[0], in[1], upstream})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add("Neg", {onnx_take_one(onnx, onnx.add("LogSoftmax", {in[0]}), in[1], -1)});
  }
};

inline void check_same_shape(const char* op, Node logits, Node labels) {
  if (compatible(logits.shape(), labels.shape())) return;
  throw ValueError("{}: '{}' is {} but '{}' is {}; the shapes must agree", op, logits.name(), to_string(logits.shape()),
                   labels.name(), to_string(labels.shape()));
}

struct CountedLabels {
  /// Whether each row counts.
  Node counts;
  /// The labels, with class 0 in place of the ignored one.
  Node classes;
};

inline CountedLabels counted_labels(const char* op, Node logits, Node labels, std::int64_t ignore) {
  if (!is_index(labels.dtype()) || logits.shape().rank() == 0 ||
      !compatible(without_last(logits.shape()), labels.shape())) {
    throw ValueError(
        "{}: '{}' is {} but '{}' is {}; with 'ignore', the labels must be one int64 or uint8 class for each row", op,
        logits.name(), type_of(logits), labels.name(), type_of(labels));
  }
  const Node counts = not_equal(labels, Operand(ignore).beside(labels, op));
  return {counts, where(counts, labels, 0)};
}

}  // namespace detail

TENTER_BODY Node softmax(Node logits) { return logits.graph().add(detail::Softmax<false>(), {logits}); }

TENTER_BODY Node log_softmax(Node logits) { return logits.graph().add(detail::Softmax<true>(), {logits}); }

TENTER_BODY Node softmax_cross_entropy(Node logits, Node labels, const LabelOptions& options) {
  const Shape& shape = logits.shape();
  if (shape.rank() > 0 && detail::last_size(shape) == 1) {
    throw ValueError(
        "softmax_cross_entropy: '{}' is {}, and with one logit a row the loss is always 0; use sigmoid_cross_entropy, "
        "or give each class a logit",
        logits.name(), to_string(shape));
  }
  if (options.ignore) {
    const auto [counts, classes] = detail::counted_labels("softmax_cross_entropy", logits, labels, *options.ignore);
    return detail::as_written(where(counts, softmax_cross_entropy(logits, classes), 0), "softmax_cross_entropy",
                              {logits, labels}, *options.ignore);
  }
  if (labels.dtype() != logits.dtype()) return logits.graph().add(detail::CrossEntropy(), {logits, labels});
  detail::check_same_shape("softmax_cross_entropy", logits, labels);
  return detail::as_written(-sum(detail::multiply_unless_zero(labels, log_softmax(logits)), {-1}),
                            "softmax_cross_entropy", {logits, labels});
}

TENTER_BODY Node sigmoid_cross_entropy(Node logits, Node labels) {
  using namespace detail;
  check_same_shape("sigmoid_cross_entropy", logits, labels);
  const OnnxForm form = [](OnnxBuilder& onnx, Nodes in, Node) {
    return onnx.add("Sub", {onnx.add("Softplus", {in[0]}), onnx.add("Mul", {in[0], in[1]})});
  };
  return map<Formula::sigmoid_cross_entropy>("sigmoid_cross_entropy", form, {logits, labels},
                                             [](Nodes in, Node, Node upstream) {
                                               return Gradients{(sigmoid(in[0]) - in[1]) * upstream, -in[0] * upstream};
                                             });
}

}  // namespace tenter

#endif
