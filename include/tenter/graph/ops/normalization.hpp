// Layer norm and batch norm: (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the variance divided by n.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/ops/math.hpp"
#include "tenter/graph/ops/reduce.hpp"

namespace tenter {

struct NormOptions {
  /// Is added to the variance.
  double epsilon = 1e-5;
};

struct Moments {
  Node mean{};
  Node variance{};
};

/// The mean and the variance of each channel, which is the last axis, over all other axes.
Moments batch_moments(Node x);

/// Normalizes each row along the last axis.
Node layer_norm(Node x, Node gamma, Node beta, const NormOptions& options = {});

/// Normalizes each channel by the moments of this batch. The `BatchNorm` layer adds running statistics.
Node batch_norm(Node x, Node gamma, Node beta, const NormOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenter/graph/detail/backpropagate.hpp"
#include "tenter/graph/ops/detail/sum.hpp"

namespace tenter {

TENTER_BODY Moments batch_moments(Node x) {
  if (x.shape().rank() < 2) throw ValueError("batch_moments: '{}' is {}, not a batch", x.name(), to_string(x.shape()));
  std::vector<int> axes(x.shape().rank() - 1);
  for (std::size_t i = 0; i < axes.size(); ++i) axes[i] = static_cast<int>(i);
  const Node center = mean(x, axes);
  const Node variance = mean(square(x - center), axes);
  return {detail::as_written(center, "batch_mean", {x}), detail::as_written(variance, "batch_variance", {x})};
}

namespace detail {

inline void check_norm(const char* op, Node x, Node gamma, Node beta, double epsilon) {
  if (is_nan(epsilon) || epsilon <= 0) throw ValueError("{}: epsilon must be positive, not {}", op, epsilon);
  const Shape channels{x.shape()[resolve_axis(op, x, -1)]};
  for (const Node node : {gamma, beta}) {
    if (compatible(node.shape(), channels)) continue;
    throw ValueError("{}: '{}' is {} but '{}' is {}; it needs one element for each place on the last axis", op,
                     x.name(), to_string(x.shape()), node.name(), to_string(node.shape()));
  }
}

inline Node normalize_channels(Node x, const Moments& moments, Node gamma, Node beta, double epsilon) {
  check_norm("batch_norm", x, gamma, beta, epsilon);
  const Node scale = gamma / sqrt(moments.variance + epsilon);
  return (x - moments.mean) * scale + beta;
}

/// Layer norm without gamma and beta, by way of the general ops. Sets `deviation` to that of each row.
inline Node standardize(Node x, double epsilon, Node& deviation) {
  const Node centered = x - mean(x, {-1}, {.keep_dims = true});
  deviation = sqrt(mean(square(centered), {-1}, {.keep_dims = true}) + epsilon);
  return centered / deviation;
}

/// Layer norm, or one of its gradients. Inputs: x, gamma, and beta or the gradient of the result.
class RowNorm final : public Kernel {
 public:
  enum class Result { rows, x_gradient, gamma_gradient };

  RowNorm(double epsilon, Result result)
      : Kernel(result == Result::rows         ? "layer_norm"
               : result == Result::x_gradient ? "layer_norm_gradient"
                                              : "layer_norm_gamma_gradient"),
        epsilon_(epsilon),
        result_(result) {}

  DType dtype(std::span<const DType> in) const override { return same_floating_dtype(in); }

  Shape shape(std::span<const Shape> in) const override {
    const Shape row{last_size(in[0])};
    require(compatible(in[1], row) && compatible(in[2], result_ == Result::rows ? row : in[0]),
            "gamma and beta need one element for each place on the last axis, and a gradient the shape of the rows");
    return result_ == Result::gamma_gradient ? in[1] : in[0];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    if (out.size() > 0) dispatch_floating(out.dtype(), [&]<class T>(T) { run(in, out.mutable_values<T>().data()); });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    if (result_ == Result::rows) {
      const auto part = [&](Result result) {
        return out.graph().add(RowNorm(epsilon_, result), {in[0], in[1], upstream});
      };
      return {part(Result::x_gradient), part(Result::gamma_gradient), sum_leading(upstream, 1)};
    }
    return gradient_through(in, upstream, [&](const std::vector<Node>& x) {
      Node deviation;
      const Node standard = standardize(x[0], epsilon_, deviation);
      if (result_ == Result::gamma_gradient) return sum_leading(standard * x[2], 1);
      const Node scaled = x[2] * x[1];
      const auto row_mean = [](Node rows) { return mean(rows, {-1}, {.keep_dims = true}); };
      return (scaled - row_mean(scaled) - standard * row_mean(scaled * standard)) / deviation;
    });
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    if (result_ != Result::rows) return {};
    return onnx.add("LayerNormalization", {in[0], in[1], in[2]}, {{"epsilon", epsilon_}});
  }

 private:
  template <class T>
  void run(const Inputs& in, T* out) const {
    const KernelSet set = runtime(in).kernels;
    const std::int64_t width = in[1].size();
    const std::int64_t count = in[0].size() / width;
    const int parts = parts_for(runtime(in), count, in[0].size());
    // Each thread sums gamma's gradient over its own rows; the sums are then added in a fixed order.
    T* sums = result_ == Result::gamma_gradient ? scratch<T>(runtime(in), 0, parts * whole_lines(width)) : nullptr;
    if (sums) std::fill_n(sums, parts * whole_lines(width), T{});
    parallel_for(runtime(in), parts, count, [&](std::int64_t begin, std::int64_t end, int part) {
      const T* third = in[2].values<T>().data();
      const NormRows<T> rows{.count = end - begin,
                             .width = width,
                             .epsilon = static_cast<T>(epsilon_),
                             .x = in[0].values<T>().data() + begin * width,
                             .gamma = in[1].values<T>().data(),
                             .beta = third,
                             .upstream = result_ == Result::rows ? nullptr : third + begin * width,
                             .out = sums ? nullptr : out + begin * width,
                             .gamma_gradient = sums ? sums + part * whole_lines(width) : nullptr};
      (result_ == Result::rows ? kernels::normalize_rows<T> : kernels::normalize_gradient_rows<T>)[set](rows);
    });
    if (!sums) return;
    std::copy_n(sums, width, out);
    for (int part = 1; part < parts; ++part) kernels::add_row(set, out, sums + part * whole_lines(width), width);
  }

  double epsilon_;
  Result result_;
};

}  // namespace detail

TENTER_BODY Node layer_norm(Node x, Node gamma, Node beta, const NormOptions& options) {
  detail::check_norm("layer_norm", x, gamma, beta, options.epsilon);
  return detail::as_written(
      x.graph().add(detail::RowNorm(options.epsilon, detail::RowNorm::Result::rows), {x, gamma, beta}), "layer_norm",
      {x, gamma, beta}, options.epsilon);
}

TENTER_BODY Node batch_norm(Node x, Node gamma, Node beta, const NormOptions& options) {
  return detail::as_written(detail::normalize_channels(x, batch_moments(x), gamma, beta, options.epsilon), "batch_norm",
                            {x, gamma, beta}, options.epsilon);
}

}  // namespace tenter

#endif
