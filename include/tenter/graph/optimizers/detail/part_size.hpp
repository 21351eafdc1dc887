// Finds how much one batch counts in a loss, so that its gradient can be joined with those of other batches.
//
//   mean(x)            by the elements of x, be they examples or tokens
//   sum(a) / sum(b)    by sum(b), which comes to adding all numerators and all denominators
//   sum(x)             every batch the same
//
// Factors, and terms that do not depend on the batch, change nothing of that. A loss whose terms disagree counts by the
// denominator of its first ratio, or else by its examples.
#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/graph.hpp"

namespace tenter::detail {

struct PartSize {
  enum class Kind {
    fixed,  ///< the loss has no batch, or one of a fixed size
    summed,
    examples,  ///< the first axis of `node`
    elements,  ///< of `node`
    denominator,
  };
  Kind kind = Kind::fixed;
  NodeData* node = nullptr;
};

/// The size as float64: the value of input 0, times the elements of any input 1; or the examples or elements of input
/// 0.
struct MeasurePart final : Kernel {
  explicit MeasurePart(PartSize::Kind kind) : Kernel("part_size"), kind(kind) {}
  DType dtype(std::span<const DType>) const override { return DType::float64; }
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs& in, Tensor& out) const override {
    double& size = out.mutable_values<double>()[0];
    if (kind == PartSize::Kind::denominator) {
      size = in[0].at(0) * static_cast<double>(in.size() > 1 ? in[1].size() : 1);
    } else {
      size = static_cast<double>(kind == PartSize::Kind::examples ? in[0].shape()[0] : in[0].size());
    }
  }

  PartSize::Kind kind;
};

/// Whether it reduces many numbers to one with the op `type`.
inline bool reduces(const NodeData& node, const char* type) {
  return op_type(node) == type && node.inputs.size() == 1 && node.inputs[0]->shape.count() != 1;
}

/// Looks through names, casts and what guards against zero: `maximum(sum(b), 1)` and `sum(b) + 1e-8` give `sum(b)`.
inline NodeData* bare_denominator(NodeData* node) {
  const std::set<std::string> wrappers{"identity", "scalar_summary", "stop_gradient", "reshape", "cast", "maximum",
                                       "add"};
  const auto is_from_batch = [](const NodeData* input) { return input->is_from_batch; };
  while (wrappers.contains(op_type(*node)) &&
         std::count_if(node->inputs.begin(), node->inputs.end(), is_from_batch) == 1) {
    node = *std::find_if(node->inputs.begin(), node->inputs.end(), is_from_batch);
  }
  return node;
}

/// The sizes of the reductions that `loss` is made of, from left to right.
TENTER_COLD inline std::vector<PartSize> terms_of(NodeData* loss) {
  using Kind = PartSize::Kind;
  std::vector<PartSize> terms;
  std::set<const NodeData*> seen;
  for (std::vector<NodeData*> pending{loss}; !pending.empty();) {
    NodeData* node = pending.back();
    pending.pop_back();
    if (!node->is_from_batch || node->inputs.empty() || !seen.insert(node).second) continue;
    if (op_type(*node) == "div" && node->inputs[1]->is_from_batch) {
      const std::vector<PartSize> above = terms_of(node->inputs[0]);
      NodeData* below = bare_denominator(node->inputs[1]);
      const Kind fitting = reduces(*below, "mean") ? Kind::elements : Kind::summed;
      if (!above.empty() && above[0].kind == fitting) {
        terms.push_back({Kind::denominator, below});
        continue;
      }
    }
    const auto is_single = [](const NodeData* input) { return input->shape.count() == 1; };
    if (std::all_of(node->inputs.begin(), node->inputs.end(), is_single)) {
      pending.insert(pending.end(), node->inputs.rbegin(), node->inputs.rend());
    } else if (reduces(*node, "mean")) {
      terms.push_back({Kind::elements, node->inputs[0]});
    } else {
      terms.push_back({reduces(*node, "sum") ? Kind::summed : Kind::examples});
    }
  }
  return terms;
}

/// The oldest ancestor whose first axis is open: a placeholder, or a source of batches. Null if there is none.
TENTER_COLD inline NodeData* batch_of(NodeData* loss) {
  NodeData* batch = nullptr;
  std::set<const NodeData*> seen;
  for (std::vector<NodeData*> pending{loss}; !pending.empty();) {
    NodeData* node = pending.back();
    pending.pop_back();
    if (!node->is_from_batch || !seen.insert(node).second) continue;
    if (node->shape.rank() > 0 && node->shape[0] < 0 && (!batch || node->id < batch->id)) batch = node;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return batch;
}

TENTER_COLD inline PartSize part_size_of(Node loss) {
  using Kind = PartSize::Kind;
  const std::vector<PartSize> terms = terms_of(&data(loss));
  if (terms.empty()) return {};
  bool agree = true;
  for (const PartSize& term : terms) {
    if (term.kind == Kind::denominator) return term;
    agree = agree && term.kind == terms[0].kind && term.node == terms[0].node;
  }
  if (agree && terms[0].kind == Kind::summed) return terms[0];
  if (agree && terms[0].kind == Kind::elements && terms[0].node->shape.count() < 0) return terms[0];
  // A mean of fixed length, as over the classes, says nothing about the batch.
  NodeData* batch = batch_of(&data(loss));
  return {batch ? Kind::examples : Kind::fixed, batch};
}

/// A float64 node for the size in each run.
TENTER_COLD inline Node measure(Graph& graph, const PartSize& size) {
  if (!size.node) return graph.constant(1.0);
  std::vector<Node> inputs{Node(*size.node)};
  if (size.kind == PartSize::Kind::denominator && reduces(*size.node, "mean"))
    inputs.emplace_back(*size.node->inputs[0]);
  return graph.add(MeasurePart(size.kind), inputs);
}

}  // namespace tenter::detail
