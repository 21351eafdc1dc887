// Ties an accumulation to the all-reduce that follows it, which is made later and by the user's transform.
#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tenter/core/workers.hpp"
#include "tenter/graph/detail/kernel.hpp"

namespace tenter::detail {

/// How much this worker's share of the run's batch counts. Its input is the gate of the accumulation.
struct ShareWeight final : Op {
  std::string type() const override { return "share_weight"; }
  DType dtype(std::span<const DType>) const override { return DType::float64; }
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs&, Tensor& out) const override {
    out.mutable_values<double>()[0] = workers ? workers->take_weight() : 1;
  }

  /// Null unless the transform averages.
  mutable std::shared_ptr<tenter::Workers> workers;
};

/// If `gradients` come from an accumulation, has that weigh each run, and returns its gate.
[[gnu::cold]] inline Node bind_share_weight(std::vector<Node> gradients,
                                            const std::shared_ptr<tenter::Workers>& workers) {
  for (std::set<const NodeData*> seen; !gradients.empty();) {
    const Node node = gradients.back();
    gradients.pop_back();
    if (!seen.insert(&data(node)).second) continue;
    const std::vector<Node> inputs = inputs_of(node);
    if (const auto* weight = dynamic_cast<const ShareWeight*>(data(node).op.get())) {
      weight->workers = workers;
      return inputs[0];
    }
    gradients.insert(gradients.end(), inputs.begin(), inputs.end());
  }
  return {};
}

}  // namespace tenter::detail
