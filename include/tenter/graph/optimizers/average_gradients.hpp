// Data parallelism for the graph: all gradients travel in one all-reduce.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tenter/core/workers.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/shape.hpp"

namespace tenter {

/// For `minimize(loss, {.transform = average_gradients(workers)})`. Workers count by their shares of the batch, and a
/// run that only accumulates exchanges nothing. With no workers, or one, it changes nothing.
std::function<std::vector<Node>(const std::vector<Node>&)> average_gradients(std::shared_ptr<tenter::Workers> workers);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "tenter/graph/optimizers/detail/share_weight.hpp"

namespace tenter {
namespace detail {

/// Its inputs end to end, averaged over the workers. The first is no part of that: it is 0 if nothing is to be sent.
class AllReduce final : public Op {
 public:
  explicit AllReduce(std::shared_ptr<tenter::Workers> workers) : workers_(std::move(workers)) {}

  std::string type() const override { return "all_reduce"; }
  DType dtype(std::span<const DType> in) const override { return in[1]; }
  Shape shape(std::span<const Shape> in) const override {
    std::int64_t total = 0;
    for (const Shape& part : in.subspan(1)) total += part.count();
    return {total};
  }
  void compute(const Inputs& in, Tensor& out) const override {
    auto next = out.mutable_bytes().begin();
    for (std::size_t i = 1; i < in.size(); ++i) next = std::copy(in[i].bytes().begin(), in[i].bytes().end(), next);
    if (in[0].scalar() == 0) return;
    if (out.dtype() == DType::float32) return workers_->weighted_average(out.mutable_values<float>());
    workers_->weighted_average(out.mutable_values<double>());
  }

 private:
  std::shared_ptr<tenter::Workers> workers_;
};

inline std::vector<Node> all_reduce(std::vector<Node> gradients, const std::shared_ptr<tenter::Workers>& workers) {
  if (gradients.empty()) return gradients;
  Node gate = bind_share_weight(gradients, workers);
  if (!gate) gate = gradients[0].graph().constant(1);
  for (const DType dtype : {DType::float32, DType::float64}) {
    std::vector<Node> parts = gradients;
    std::erase_if(parts, [&](Node gradient) { return gradient.dtype() != dtype; });
    if (parts.empty()) continue;
    parts.insert(parts.begin(), gate);
    const Node averaged = gate.graph().add(AllReduce(workers), parts);
    std::int64_t offset = 0;
    for (Node& gradient : gradients) {
      if (gradient.dtype() != dtype) continue;
      const Shape shape = gradient.shape();
      if (shape.count() < 0) throw ValueError("average_gradients: the size of '{}' is not fixed", gradient.name());
      gradient = reshape(slice(averaged, {offset}, {shape.count()}), shape);
      offset += shape.count();
    }
  }
  return gradients;
}

}  // namespace detail

TENTER_BODY std::function<std::vector<Node>(const std::vector<Node>&)> average_gradients(
    std::shared_ptr<tenter::Workers> workers) {
  if (!workers || workers->size() == 1) return {};
  return [workers = std::move(workers)](const std::vector<Node>& gradients) {
    return detail::all_reduce(gradients, workers);
  };
}

}  // namespace tenter

#endif
