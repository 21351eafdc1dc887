// Data parallelism for the graph: all gradients travel in one all-reduce.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tenter/core/workers.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/shape.hpp"

namespace tenter {

/// For `minimize(loss, {.transform = average_gradients(workers)})`. Workers count by their examples or tokens, as the
/// runs of an accumulation do, and a run that only accumulates sends no gradients. With no workers, or one, it changes
/// nothing.
std::function<std::vector<Node>(const std::vector<Node>&)> average_gradients(std::shared_ptr<tenter::Workers> workers);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "tenter/graph/optimizers/detail/part_weights.hpp"

namespace tenter {
namespace detail {

/// Its inputs end to end, averaged over the workers. The first two are no part of that: a gate, which is 0 if nothing
/// is to be sent, and this worker's weight.
class AllReduce final : public Op {
 public:
  /// With `by_shares`, the weight is this worker's share of the examples instead.
  AllReduce(std::shared_ptr<tenter::Workers> workers, bool by_shares)
      : workers_(std::move(workers)), by_shares_(by_shares) {}

  std::string type() const override { return "all_reduce"; }
  DType dtype(std::span<const DType> in) const override { return in[2]; }
  Shape shape(std::span<const Shape> in) const override {
    std::int64_t total = 0;
    for (const Shape& part : in.subspan(2)) total += part.count();
    return {total};
  }
  void compute(const Inputs& in, Tensor& out) const override {
    auto next = out.mutable_bytes().begin();
    for (std::size_t i = 2; i < in.size(); ++i) next = std::copy(in[i].bytes().begin(), in[i].bytes().end(), next);
    if (in[0].scalar() == 0) return;
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      const std::span<T> values = out.mutable_values<T>();
      if (by_shares_) return workers_->weighted_average(values);
      if (const auto weight = static_cast<T>(in[1].scalar()); weight != 1) {
        // A mean over no token is NaN, and so is its gradient.
        for (T& value : values) value = weight == 0 ? 0 : value * weight;
      }
      workers_->average(values);
    });
  }

 private:
  std::shared_ptr<tenter::Workers> workers_;
  bool by_shares_;
};

inline std::vector<Node> all_reduce(std::vector<Node> gradients, const std::shared_ptr<tenter::Workers>& workers) {
  if (gradients.empty()) return gradients;
  Graph& graph = gradients[0].graph();
  const std::shared_ptr<WorkerAverage> average = notes(graph).transforming;  // null outside `minimize`
  if (average) average->workers = workers;
  const Node gate = average ? average->gate : graph.constant(1);
  const Node weight = average ? worker_weight(average) : Node();
  for (const DType dtype : {DType::float32, DType::float64}) {
    std::vector<Node> parts = gradients;
    std::erase_if(parts, [&](Node gradient) { return gradient.dtype() != dtype; });
    if (parts.empty()) continue;
    parts.insert(parts.begin(), {gate, weight ? weight : gate});
    const Node averaged = graph.add(AllReduce(workers, !weight), parts);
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
