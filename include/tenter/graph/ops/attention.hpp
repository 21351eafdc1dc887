// Scaled dot-product attention with several heads. It works on a few queries at a time, and its gradient computes
// their weights again, so nothing of the size queries by keys is ever stored.
#pragma once

#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"

namespace tenter {

struct AttentionOptions {
  /// Each works on its own equal share of the last axis.
  std::int64_t heads = 1;
  /// A query sees no later key. With fewer queries than keys, the queries are those of the last positions.
  bool causal = false;
  /// Optional: bool [batch, keys], false for the keys that no query sees, such as padding. Those keys and values may be
  /// any finite numbers. A query with no key left gives zeros.
  Node mask{};
};

/// `softmax(q k^T / sqrt(width / heads)) v` for each head. All are [batch, positions, width], as is the result. It
/// stores no weights, and has no dropout.
Node attention(Node queries, Node keys, Node values, const AttentionOptions& options = {});

/// Self-attention on [batch, positions, 3 * width]: queries, keys and values side by side, as one `dense` makes them.
Node attention(Node together, const AttentionOptions& options = {});

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "tenter/graph/detail/backpropagate.hpp"
#include "tenter/graph/kernels/attention_head.hpp"
#include "tenter/graph/ops/matmul.hpp"
#include "tenter/graph/ops/select.hpp"
#include "tenter/graph/ops/shape.hpp"
#include "tenter/graph/ops/softmax.hpp"

namespace tenter {
namespace detail {

/// The additive mask for scores [..., queries, keys] under causal attention.
struct CausalMask final : Kernel {
  CausalMask() : Kernel("causal_mask") {}
  Shape shape(std::span<const Shape> in) const override { return {in[0][in[0].rank() - 2], last_size(in[0])}; }
  void compute(const Inputs&, Tensor& out) const override {
    const std::int64_t keys = out.shape()[1];
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      T* mask = out.mutable_values<T>().data();
      for (std::int64_t i = 0; i < out.size(); ++i) {
        mask[i] = i % keys > i / keys + keys - out.shape()[0] ? std::numeric_limits<T>::lowest() / 2 : 0;
      }
    });
  }
  std::vector<Node> gradient(std::span<const Node>, Node, Node) const override { return {}; }
};

/// The queries, keys and values side by side in one input, or as three inputs.
inline std::vector<Node> attention_operands(std::span<const Node> in) {
  if (in.size() == 3) return {in.begin(), in.end()};
  const std::int64_t width = in[0].shape()[2] / 3;
  std::vector<Node> parts(3);
  for (std::int64_t i = 0; i < 3; ++i) parts[i] = slice(in[0], {0, 0, i * width}, {-1, -1, width});
  return parts;
}

/// The same result by way of the general ops, for second derivatives.
inline Node plain_attention(const std::vector<Node>& operands, const AttentionOptions& options) {
  const std::int64_t depth = operands[0].shape()[2] / options.heads;
  std::vector<Node> heads(options.heads);
  for (std::int64_t head = 0; head < options.heads; ++head) {
    const auto share = [&](int i) { return slice(operands[i], {0, 0, head * depth}, {-1, -1, depth}); };
    const Node queries = share(0);
    Node scores = matmul(queries, share(1), {.transpose_b = true}) * (1 / std::sqrt(static_cast<double>(depth)));
    if (options.causal) scores = scores + scores.graph().add(CausalMask(), {scores});
    if (options.mask) scores = where(expand_dims(options.mask, 1), scores, -1e30);
    Node weights = softmax(scores);
    if (options.mask) weights = where(greater(scores, -1e29), weights, 0);
    heads[head] = matmul(weights, share(2));
  }
  return concat(heads, 2);
}

/// Attention, or its gradient. Inputs: one or three operands, any mask, and for the gradient that of the result. The
/// gradients of three operands are joined along the positions.
class Attention final : public Kernel {
 public:
  Attention(const AttentionOptions& options, std::size_t operands, bool is_gradient)
      : Kernel(is_gradient ? "attention_gradient" : "attention"),
        options_(options),
        operands_(operands),
        is_gradient_(is_gradient) {}

  DType dtype(std::span<const DType> in) const override {
    require(!options_.mask || in[operands_] == DType::boolean, "the mask must be bool, as greater(tokens, 0) is");
    return same_floating_dtype(in.first(operands_));
  }

  Shape shape(std::span<const Shape> in) const override {
    for (const Shape& shape : in.first(operands_))
      require(shape.rank() == 3 && shape[2] > 0, "each must be [batch, positions, width], with a known width");
    require(operands_ == 3 || in[0][2] % 3 == 0, "queries, keys and values must each take a third of the last axis");
    const Shape result{in[0][0], in[0][1], operands_ == 3 ? in[0][2] : in[0][2] / 3};
    if (options_.heads < 1 || result[2] % options_.heads != 0) {
      throw ValueError("{} heads cannot share a width of {} equally", options_.heads, result[2]);
    }
    if (operands_ == 3) {
      require(compatible(in[1], in[2]) && compatible(in[1], {result[0], -1, result[2]}),
              "keys and values must have one shape, with the batch size and width of the queries");
      require(in[1][1] != 0, "there must be a key");
      require(!options_.causal || in[1][1] < 0 || in[0][1] <= in[1][1], "causal attention needs a key for each query");
    }
    require(!options_.mask || compatible(in[operands_], {result[0], in[operands_ - 1][1]}),
            "the mask must be [batch, keys]");
    if (!is_gradient_) return result;
    require(compatible(in.back(), result), "the gradient must have the result's shape");
    return operands_ == 3 ? concat_shape(in.first(3), 1) : in[0];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    if (is_gradient_ && in[0].size() == 0) std::memset(out.mutable_bytes().data(), 0, out.bytes().size());
    if (in[0].size() > 0) dispatch_floating(out.dtype(), [&]<class T>(T) { run<T>(in, out); });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    if (is_gradient_) {
      return gradient_through(in, upstream, [&](const std::vector<Node>& x) {
        const std::vector<Node> operands(x.begin(), x.begin() + static_cast<std::ptrdiff_t>(operands_));
        return concat(backpropagate(plain_attention(attention_operands(operands), options_), x.back(), operands), 1);
      });
    }
    std::vector<Node> inputs(in.begin(), in.end());
    inputs.push_back(upstream);
    const Node joined = out.graph().add(Attention(options_, operands_, true), inputs);
    return operands_ == 3 ? split_like(joined, {in[0], in[1], in[2]}, 1) : std::vector{joined};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node out) const override {
    if (is_gradient_) return {};
    const std::int64_t width = out.shape()[2];
    const std::int64_t depth = width / options_.heads;
    const auto by_head = [&](std::int64_t i, std::initializer_list<std::int64_t> order) {
      const OnnxValue whole = operands_ == 3
                                  ? in[i]
                                  : onnx.add("Slice", {in[0], onnx.integers({i * width}),
                                                       onnx.integers({(i + 1) * width}), onnx.integers({2})});
      // In ONNX's Reshape, 0 keeps a size.
      const OnnxValue split = onnx.add("Reshape", {whole, onnx.integers({0, 0, options_.heads, depth})});
      return onnx.add("Transpose", {split}, {{"perm", order}});
    };
    const OnnxValue products = onnx.add("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})});
    const OnnxValue scores =
        onnx.add("Div", {products, onnx.number(std::sqrt(static_cast<double>(depth)), out.dtype())});
    const OnnxValue mixed = onnx.add("MatMul", {onnx_weights(onnx, scores, out.dtype()), by_head(2, {0, 2, 1, 3})});
    return onnx.add("Reshape",
                    {onnx.add("Transpose", {mixed}, {{"perm", {0, 2, 1, 3}}}), onnx.integers({0, 0, width})});
  }

 private:
  /// The softmax of `scores` [batch, heads, queries, keys] over the keys that each query sees.
  TENTER_COLD OnnxValue onnx_weights(OnnxBuilder& onnx, OnnxValue scores, DType dtype) const {
    if (!options_.mask && !options_.causal) return onnx.add("Softmax", {scores});
    OnnxValue seen;
    if (options_.mask) seen = onnx.add("Unsqueeze", {options_.mask, onnx.integers({1, 2})});
    if (options_.causal) {
      const OnnxValue sizes = onnx.add("Shape", {scores}, {{"start", 2}});
      const OnnxValue more_keys = onnx.add(
          "Sub", {onnx.add("Gather", {sizes, onnx.constant(1)}), onnx.add("Gather", {sizes, onnx.constant(0)})});
      const OnnxValue earlier =
          onnx.add("Trilu", {onnx.add("Expand", {onnx.constant(true), sizes}), more_keys}, {{"upper", 0}});
      seen = options_.mask ? onnx.add("And", {seen, earlier}) : earlier;
    }
    const OnnxValue lowest = onnx.number(std::numeric_limits<float>::lowest() / 2, dtype);
    const OnnxValue weights = onnx.add("Softmax", {onnx.add("Where", {seen, scores, lowest})});
    // A query with no key left gives zeros.
    return options_.mask ? onnx.add("Where", {seen, weights, onnx.number(0, dtype)}) : weights;
  }

  template <class T>
  void run(const Inputs& in, Tensor& out) const {
    const bool apart = operands_ == 3;
    const std::int64_t stride = in[0].shape()[2];
    const std::int64_t width = apart ? stride : stride / 3;
    const HeadLayout layout(runtime(in), in[0].shape()[1], in[apart ? 1 : 0].shape()[1], width / options_.heads, stride,
                            width, options_.causal);
    const std::int64_t count = in[0].shape()[0] * options_.heads;
    const int parts =
        parts_for(runtime(in), count, 2 * count * product_cycles(layout.queries, layout.keys, layout.depth));
    T* memory = scratch<T>(runtime(in), 1, parts * layout.memory());
    T* result = out.mutable_values<T>().data();
    parallel_for(runtime(in), parts, count, [&](std::int64_t begin, std::int64_t end, int part) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t example = i / options_.heads;
        const std::int64_t column = i % options_.heads * layout.depth;
        const auto start = [&](const Tensor& tensor) {
          return example * tensor.shape()[1] * tensor.shape()[2] + column;
        };
        const auto input = [&](std::size_t j) { return in[j].values<T>().data() + start(in[j]); };
        const Head<T> head{layout,
                           runtime(in).kernels,
                           input(0),
                           apart ? input(1) : input(0) + width,
                           apart ? input(2) : input(0) + 2 * width,
                           memory + part * layout.memory(),
                           options_.mask ? in[operands_].values<bool>().data() + example * layout.keys : nullptr};
        T* first = result + start(out);
        if (!is_gradient_) {
          head.attend(first);
          continue;
        }
        T* second = first + (apart ? layout.queries * width : width);
        head.differentiate(input(in.size() - 1), first, second, second + (apart ? layout.keys * width : width));
      }
    });
  }

  AttentionOptions options_;
  std::size_t operands_;
  bool is_gradient_;
};

inline Node add_attention(std::vector<Node> in, const AttentionOptions& options) {
  const Attention op(options, in.size(), false);
  if (options.mask) in.push_back(options.mask);
  return note_call(in[0].graph().add(op, in),
                   {"attention", in, {static_cast<double>(options.heads), options.causal ? 1.0 : 0.0}});
}

}  // namespace detail

TENTER_BODY Node attention(Node queries, Node keys, Node values, const AttentionOptions& options) {
  return detail::add_attention({queries, keys, values}, options);
}

TENTER_BODY Node attention(Node together, const AttentionOptions& options) {
  return detail::add_attention({together}, options);
}

}  // namespace tenter

#endif
