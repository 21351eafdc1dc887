// Accuracy, and means that accumulate over runs until they are reset.
#pragma once

#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/ops/reduce.hpp"
#include "tenter/graph/ops/softmax.hpp"
#include "tenter/graph/ops/state.hpp"

namespace tenter {

struct StreamingMetric {
  /// The float64 mean of all elements seen before this run, or 0 if there were none.
  Node value{};
  /// Takes in this run's elements.
  Node update{};
  /// Forgets them. Together with `update` in one run, it leaves that run's elements.
  Node reset{};
};

/// The share of rows whose largest logit is at their label, as float32. One logit a row is a `ValueError`. Ignored
/// rows are left out, and if all are, it is 0.
Node accuracy(Node logits, Node labels, const LabelOptions& options = {});

/// The nodes are named "<name>", "<name>/update" and "<name>/reset".
StreamingMetric streaming_mean(Node x, std::string_view name);

StreamingMetric streaming_accuracy(Node logits, Node labels, std::string_view name);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cstdint>
#include <string>

#include "tenter/graph/ops/detail/axes.hpp"
#include "tenter/graph/ops/detail/indices.hpp"

namespace tenter {
namespace detail {

/// The float64 pair (sum, number of elements).
struct Tally final : Kernel {
  Tally() : Kernel("tally") {}
  DType dtype(std::span<const DType>) const override { return DType::float64; }
  Shape shape(std::span<const Shape>) const override { return {2}; }
  void compute(const Inputs& in, Tensor& out) const override {
    const auto pair = out.mutable_values<double>();
    pair[0] = 0;
    pair[1] = static_cast<double>(in[0].size());
    dispatch(in[0].dtype(), [&]<class T>(T) {
      for (const T element : in[0].values<T>()) pair[0] += static_cast<double>(element);
    });
  }
};

struct TallyMean final : Kernel {
  TallyMean() : Kernel("streaming_mean") {}
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs& in, Tensor& out) const override {
    const auto pair = in[0].values<double>();
    out.mutable_values<double>()[0] = pair[1] > 0 ? pair[0] / pair[1] : 0;
  }
};

/// A float32 1 for each prediction (input 0) that equals its label (input 1). Input 2 is the logits.
struct Hits final : Kernel {
  Hits() : Kernel("hits") {}
  DType dtype(std::span<const DType> in) const override {
    require(is_index(in[1]), "the labels must be int64 or uint8");
    return DType::float32;
  }
  Shape shape(std::span<const Shape> in) const override {
    require(compatible(in[0], in[1]), "the labels must have the logits' shape without its last axis");
    return in[0];
  }
  void compute(const Inputs& in, Tensor& out) const override {
    const Indices labels(in[1], in[2].shape()[in[2].shape().rank() - 1], "label");
    const std::int64_t* predictions = in[0].values<std::int64_t>().data();
    float* hits = out.mutable_values<float>().data();
    for (std::int64_t i = 0; i < out.size(); ++i) hits[i] = predictions[i] == labels[i] ? 1 : 0;
  }
  std::vector<Node> gradient(std::span<const Node>, Node, Node) const override { return {}; }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.cast(onnx.add("Equal", {in[0], onnx.cast(in[1], DType::int64)}), DType::float32);
  }
};

inline Node hits(Node logits, Node labels) {
  if (logits.shape().rank() > 0 && last_size(logits.shape()) == 1) {
    throw ValueError(
        "accuracy: '{}' is {}, and with one logit a row the first class always wins; compare `greater(logits, 0)` with "
        "the labels, or give each class a logit",
        logits.name(), to_string(logits.shape()));
  }
  return logits.graph().add(Hits(), {argmax(logits), labels, logits});
}

}  // namespace detail

TENTER_BODY Node accuracy(Node logits, Node labels, const LabelOptions& options) {
  if (options.ignore) {
    const auto [counts, classes] = detail::counted_labels("accuracy", logits, labels, *options.ignore);
    return detail::as_written(weighted_mean(detail::hits(logits, classes), counts), "accuracy", {logits, labels},
                              *options.ignore);
  }
  return detail::as_written(mean(detail::hits(logits, labels)), "accuracy", {logits, labels});
}

TENTER_BODY StreamingMetric streaming_mean(Node x, std::string_view name) {
  using detail::Update;
  Graph& graph = x.graph();
  const std::string prefix = std::string(name) + "/";
  const Tensor zeros(DType::float64, {2});
  const Node tally = graph.variable(prefix + "tally", zeros, {.is_weight = false});
  detail::data(tally).role = detail::VariableRole::tally;
  detail::data(tally).if_not_saved = zeros;  // a metric may be added to a run
  const Node reset =
      graph.add(detail::Assign(false, Update::Purpose::metric), {tally, graph.constant(zeros)}, prefix + "reset");
  const Node update = graph.add(detail::Assign(true, Update::Purpose::metric), {tally, graph.add(detail::Tally(), {x})},
                                prefix + "update");
  return {.value = graph.add(detail::TallyMean(), {tally}, name), .update = update, .reset = reset};
}

TENTER_BODY StreamingMetric streaming_accuracy(Node logits, Node labels, std::string_view name) {
  return streaming_mean(detail::hits(logits, labels), name);
}

}  // namespace tenter

#endif
