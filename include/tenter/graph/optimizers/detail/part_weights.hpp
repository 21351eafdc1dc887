// The ops that weigh the parts of one update by their sizes: the runs of an accumulation, and the workers.
// Parts of one size get a weight of exactly 1, so that they lose no bit.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/workers.hpp"
#include "tenter/graph/optimizers/detail/part_size.hpp"

namespace tenter::detail {

/// Ties one call of `minimize` to the all-reduce that the user's transform may add to it.
struct WorkerAverage {
  /// Null unless the transform averages.
  std::shared_ptr<tenter::Workers> workers{};
  PartSize part{};
  /// 1 in a run that applies the gradients, and 0 in one that only accumulates.
  Node gate{};
  /// The weights of this worker's runs since the last update, summed. Empty without accumulation.
  Node accumulated_weight{};

  double count() const { return workers ? workers->size() : 1; }
  /// This worker's share of the run's examples over the mean share, as the inputs have it.
  double share() const { return workers ? workers->weight_for_average() : 1; }
  /// A worker for which no example is left runs on another's, and that must not count.
  double own_size(const Tensor& size) const { return share() == 0 ? 0 : size.scalar(); }
  double mean(double value) const {
    if (workers) workers->average(std::span(&value, 1));
    return value;
  }
};

inline double ratio_or_zero(double a, double b) { return b == 0 ? 0 : a / b; }

/// A float64 that may depend on the other workers.
class PartWeight final : public Op {
 public:
  using Rule = double (*)(const WorkerAverage& average, const Inputs& in);

  PartWeight(const char* type, std::shared_ptr<const WorkerAverage> average, Rule rule)
      : type_(type), average_(std::move(average)), rule_(rule) {}
  std::string type() const override { return type_; }
  DType dtype(std::span<const DType>) const override { return DType::float64; }
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs& in, Tensor& out) const override { out.mutable_values<double>()[0] = rule_(*average_, in); }

 private:
  const char* type_;
  std::shared_ptr<const WorkerAverage> average_;
  Rule rule_;
};

/// The size that has a weight of 1: that of the first batch, on all workers together. It stays as it is, so that sums
/// which wait can go on among another number of workers. Inputs: this run's size, and the unit, or 0 if there is none
/// yet.
inline double unit_size(const WorkerAverage& average, const Inputs& in) {
  if (runtime(in).old_rules || in[1].scalar() != 0) return in[1].scalar();
  return average.mean(average.own_size(in[0])) * average.count();
}

/// Inputs: this run's size, and the unit.
inline double weight_of_run(const WorkerAverage& average, const Inputs& in) {
  if (runtime(in).old_rules) return average.share();
  return ratio_or_zero(average.own_size(in[0]) * average.count(), in[1].scalar());
}

/// What turns a sum of weighted gradients into their mean. Inputs: the sum of the weights, and the number of runs.
inline double inverse_of_total(const WorkerAverage&, const Inputs& in) {
  return ratio_or_zero(1, in[runtime(in).old_rules ? 1 : 0].scalar());
}

/// Without accumulation. Input: this run's size.
inline double weight_of_worker(const WorkerAverage& average, const Inputs& in) {
  if (runtime(in).old_rules) return average.share();
  const double size = average.own_size(in[0]);
  return ratio_or_zero(size, average.mean(size));
}

/// Inputs: the sum of this worker's weights, and the gate.
inline double weight_of_accumulating_worker(const WorkerAverage& average, const Inputs& in) {
  if (runtime(in).old_rules || in[1].scalar() == 0) return 1;
  return ratio_or_zero(in[0].scalar(), average.mean(in[0].scalar()));
}

/// What this worker's gradients are multiplied by before they are averaged. Empty where the loss tells no size.
TENTER_COLD inline Node worker_weight(const std::shared_ptr<WorkerAverage>& average) {
  Graph& graph = average->gate.graph();
  if (average->accumulated_weight) {
    return graph.add(PartWeight("worker_weight", average, weight_of_accumulating_worker),
                     {average->accumulated_weight, average->gate});
  }
  if (average->part.kind == PartSize::Kind::fixed) return {};
  return graph.add(PartWeight("worker_weight", average, weight_of_worker), {measure(graph, average->part)});
}

}  // namespace tenter::detail
