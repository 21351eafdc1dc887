// Carries a gradient from a node back to the nodes that it depends on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/ops/arithmetic.hpp"

namespace tenter::detail {

inline bool carries_gradient(const NodeData& node) { return node.kind != NodeKind::update && is_floating(node.dtype); }

inline void check_gradient(const std::string& source, Node gradient, Node x) {
  if (!gradient) throw ValueError("{} gave no gradient for '{}'", source, x.name());
  if (gradient.has_value() && gradient.dtype() == x.dtype() && compatible(gradient.shape(), x.shape())) return;
  throw ValueError("{} gave a gradient of {} for '{}', which is {}", source, type_of(gradient), x.name(), type_of(x));
}

/// One node on the way back.
struct Backward {
  /// Sparse parts are kept apart until all are there, since adding two would make both dense.
  void add(Node part) {
    if (dynamic_cast<const SparseGradient*>(data(part).op.get())) return sparse_parts.push_back(part);
    sum = sum ? sum + part : part;
  }

  Node total() {
    if (sparse_parts.empty()) return sum;
    const Node rest =
        call(static_cast<const SparseGradient&>(*data(sparse_parts[0]).op), &SparseGradient::sum, sparse_parts);
    sparse_parts.clear();
    return sum = sum ? sum + rest : rest;
  }

  /// Null unless the differentiated node depends on it.
  NodeData* node = nullptr;
  bool leads_to_x = false;
  Node sum{};
  std::vector<Node> sparse_parts{};
};

/// The gradient for each of `xs`, given the one for `y`.
TENTER_COLD inline std::vector<Node> backpropagate(Node y, Node upstream, const std::vector<Node>& xs) {
  // Only the nodes that were made from the first x up to y can lie between them.
  const std::size_t last = data(y).id;
  std::size_t first = last;
  for (const Node x : xs) first = std::min(first, data(x).id);
  std::vector<Backward> way(last - first + 1);
  const auto on_way = [&](const NodeData& node) {
    return node.id >= first && node.id <= last && carries_gradient(node) ? &way[node.id - first] : nullptr;
  };
  way.back().node = &data(y);
  way.back().sum = upstream;
  for (auto step = way.rbegin(); step != way.rend(); ++step) {
    for (std::size_t i = 0; step->node && i < step->node->inputs.size(); ++i) {
      if (Backward* input = on_way(*step->node->inputs[i])) input->node = step->node->inputs[i];
    }
  }
  for (const Node x : xs) {
    if (Backward* step = on_way(data(x))) step->leads_to_x = true;
  }
  const auto leads_to_x = [&](const NodeData* node) { return on_way(*node) && on_way(*node)->leads_to_x; };
  const auto passes_on = [&](const Backward& step) {
    for (std::size_t i = 0; step.node && i < step.node->inputs.size(); ++i) {
      if (leads_to_x(step.node->inputs[i])) return true;
    }
    return false;
  };
  for (Backward& step : way) step.leads_to_x |= passes_on(step);

  for (auto step = way.rbegin(); step != way.rend(); ++step) {
    if (!step->total() || !passes_on(*step)) continue;
    const std::vector<Node> inputs = inputs_of(Node(*step->node));
    const std::vector<Node> parts = call(*step->node->op, &Op::gradient, inputs, Node(*step->node), step->sum);
    for (std::size_t i = 0; i < std::min(parts.size(), inputs.size()); ++i) {
      if (!parts[i] || !leads_to_x(&data(inputs[i]))) continue;
      check_gradient(step->node->name, parts[i], inputs[i]);
      on_way(data(inputs[i]))->add(parts[i]);
    }
  }
  std::vector<Node> result = xs;
  for (Node& x : result) x = on_way(data(x)) && on_way(data(x))->sum ? on_way(data(x))->sum : missing_gradient(x);
  return result;
}

/// The gradients of a fused op, from `formula(inputs)`, which gives its result by way of simpler ops.
template <class Formula>
std::vector<Node> gradient_through(std::span<const Node> in, Node upstream, const Formula& formula) {
  // Copies, so that an input which depends on another is not followed to it.
  std::vector<Node> copies(in.begin(), in.end());
  for (Node& input : copies) input = input.graph().add(Identity("identity"), {input});
  return backpropagate(formula(copies), upstream, copies);
}

}  // namespace tenter::detail
