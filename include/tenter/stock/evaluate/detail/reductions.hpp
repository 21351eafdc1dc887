// Finds the reductions over the batch that a single number is made of, such as both sums of `sum(a) / sum(b)`.
// An evaluation gathers each over all batches, and only then computes the number from them.
#pragma once

#include <string>
#include <vector>

#include "tenter/core/backend.hpp"

namespace tenter::detail {

struct BatchReduction {
  enum class Kind {
    mean,       ///< batches count by the elements of `source`
    streaming,  ///< the mean of the elements of `source`
    total,      ///< a numerator or denominator: batches add up
    other,      ///< batches count by their examples
  };
  Kind kind = Kind::other;
  NodeInfo node{};
  std::string source{};
};

struct BatchReductions {
  /// Empty if the number's own mean over the batches is all that can be had.
  std::vector<BatchReduction> parts{};
  /// Whether that mean is right, as long as every batch has as many elements for each example.
  bool is_linear = true;
};

BatchReductions find_reductions(const std::string& name, const std::vector<NodeInfo>& model);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

namespace tenter {
namespace detail {

/// A model's nodes as formulas: the ops on single numbers that lie between the reductions and a result.
class ScalarFormulas {
 public:
  using Nodes = std::vector<const NodeInfo*>;
  struct Formula {
    Nodes ops{};
    /// Those of its operands that depend on the batch.
    Nodes leaves{};
  };

  explicit ScalarFormulas(const std::vector<NodeInfo>& model) : model_(model) {
    for (const NodeInfo& node : model) {
      nodes_[node.name] = &node;
      const bool is_stored = node.op == "variable" || node.op == "constant" || node.op == "training_flag";
      bool is_fixed = node.inputs.empty() ? is_stored : node.op != "streaming_mean";
      for (const std::string& input : node.inputs) is_fixed = is_fixed && fixed_.contains(input);
      if (is_fixed) fixed_.insert(node.name);
    }
  }

  const NodeInfo* find(std::string_view name) const { return nodes_.contains(name) ? nodes_.at(name) : nullptr; }
  bool is_single(std::string_view name) const {
    const NodeInfo* node = find(name);
    return node && node->shape && node->dtype && node->shape->count() == 1;
  }

  Formula formula_of(std::string_view name) const {
    Formula formula;
    std::set<std::string_view> seen;
    for (std::vector<std::string_view> pending{name}; !pending.empty();) {
      const NodeInfo* node = find(pending.back());
      pending.pop_back();
      if (fixed_.contains(node->name) || !seen.insert(node->name).second) continue;
      bool is_op = !node->inputs.empty();
      for (const std::string& input : node->inputs) is_op = is_op && is_single(input);
      (is_op ? formula.ops : formula.leaves).push_back(node);
      if (is_op) pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
    return formula;
  }

  bool is_linear(const NodeInfo& op) const {
    if (op.op == "mul") return fixed_.contains(op.inputs.front()) || fixed_.contains(op.inputs.back());
    if (op.op == "div") return fixed_.contains(op.inputs.back());
    const std::set<std::string_view> linear{"add",           "sub", "cast", "identity", "reshape", "scalar_summary",
                                            "stop_gradient", "sum", "mean"};
    return linear.contains(op.op);
  }

  /// If `op` divides sums by sums, or by a count that is fed: all of those. Otherwise none.
  Nodes totals_of(const NodeInfo& op) const {
    if (op.op != "div") return {};
    Nodes totals = formula_of(op.inputs.front()).leaves;
    const Nodes below = formula_of(op.inputs.back()).leaves;
    bool is_ratio = !totals.empty() && !below.empty();
    for (const NodeInfo* leaf : totals) is_ratio = is_ratio && leaf->op == "sum";
    for (const NodeInfo* leaf : below) is_ratio = is_ratio && (leaf->op == "sum" || leaf->op == "placeholder");
    totals.insert(totals.end(), below.begin(), below.end());
    return is_ratio ? totals : Nodes();
  }

  /// The node whose elements a streaming metric's update takes in.
  std::string source_of(const NodeInfo& metric) const {
    for (const NodeInfo& update : model_) {
      if (update.op != "assign_add" || update.inputs.front() != metric.inputs.front()) continue;
      return find(update.inputs.back())->inputs.at(0);
    }
    throw ValueError("'{}' is a streaming metric that nothing updates", metric.name);
  }

 private:
  const std::vector<NodeInfo>& model_;
  std::map<std::string_view, const NodeInfo*> nodes_;
  /// The nodes that are the same for every batch.
  std::set<std::string_view> fixed_;
};

}  // namespace detail

TENTER_COLD_BODY detail::BatchReductions detail::find_reductions(const std::string& name,
                                                                 const std::vector<NodeInfo>& model) {
  using Kind = BatchReduction::Kind;
  const ScalarFormulas formulas(model);
  if (!formulas.is_single(name)) return {};
  const ScalarFormulas::Formula formula = formulas.formula_of(name);
  BatchReductions found;
  std::set<const NodeInfo*> totals;
  for (const NodeInfo* op : formula.ops) {
    found.is_linear = found.is_linear && formulas.is_linear(*op);
    for (const NodeInfo* total : formulas.totals_of(*op)) totals.insert(total);
  }
  for (const NodeInfo* leaf : formula.leaves) {
    if (totals.contains(leaf)) {
      found.parts.push_back({Kind::total, *leaf});
    } else if (leaf->op == "streaming_mean") {
      found.parts.push_back({Kind::streaming, *leaf, formulas.source_of(*leaf)});
    } else if (leaf->op == "mean" && !leaf->inputs.empty()) {
      found.parts.push_back({Kind::mean, *leaf, leaf->inputs.front()});
    } else if (is_floating(leaf->dtype.value_or(DType::int64))) {
      found.parts.push_back({Kind::other, *leaf});
    } else {
      return {};  // the mean of integers cannot be fed in their place
    }
  }

  const auto has = [&](Kind kind) {
    return std::any_of(found.parts.begin(), found.parts.end(), [&](const auto& part) { return part.kind == kind; });
  };
  if (has(Kind::streaming)) found.is_linear = false;
  if (has(Kind::streaming) || has(Kind::total)) return found;
  // Nothing says what `sqrt(sum(x))` of a batch stands for in the whole set.
  return has(Kind::mean) && (found.is_linear || !has(Kind::other)) ? found : BatchReductions();
}

}  // namespace tenter

#endif
