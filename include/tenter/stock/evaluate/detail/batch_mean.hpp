// The mean of one node over the batches of an evaluation. It refuses a node that has a value for each class, say, whose
// mean nobody asked for.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

class BatchMean {
 public:
  /// Throws `ValueError` if the model's shapes show that the node is of the wrong kind.
  BatchMean(std::string name, const std::vector<NodeInfo>& model);

  /// All that is needed of one batch's value.
  struct Term {
    void state(State& state) {
      state("sum", sum);
      state("size", size);
      state("shape", shape);
    }
    double sum = 0;
    std::int64_t size = 0;
    std::string shape{};
  };
  static Term term_of(const Tensor& value);

  /// Throws `ValueError` if the values' sizes show it.
  void add(const Term& value, std::int64_t examples);
  /// The sum over examples.
  double sum() const { return sum_; }

 private:
  [[noreturn]] void refuse(const std::string& shape) const;

  std::string name_;
  /// Its size follows the batch's, if not in proportion: one value for each token that is not padding, say.
  bool varies_ = false;
  std::int64_t first_size_ = 0;
  std::int64_t first_examples_ = 0;
  double sum_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY BatchMean::BatchMean(std::string name, const std::vector<NodeInfo>& model) : name_(std::move(name)) {
  std::map<std::string_view, const NodeInfo*> unvisited;
  for (const NodeInfo& node : model) unvisited[node.name] = &node;
  const auto varies = [](const NodeInfo& node) { return node.shape && node.shape->count() < 0; };
  const auto found = unvisited.find(name_);
  if (found == unvisited.end() || !found->second->shape) return;
  const NodeInfo& node = *found->second;
  varies_ = varies(node);
  if (varies_ || node.shape->count() <= 1) return;

  // Its shape is fixed. If it comes from one that is not, the batch's axis is gone, unless a reshape fixed its length.
  bool lost_the_batch = false;
  for (std::vector<const NodeInfo*> waiting{&node}; !waiting.empty();) {
    const NodeInfo& next = *waiting.back();
    waiting.pop_back();
    for (const std::string& input : next.inputs) {
      const auto source = unvisited.find(input);
      if (source == unvisited.end()) continue;
      if (varies(*source->second) && next.op == "reshape") return;
      lost_the_batch = lost_the_batch || varies(*source->second);
      if (varies(*source->second)) continue;
      waiting.push_back(source->second);
      unvisited.erase(source);
    }
  }
  if (lost_the_batch) refuse(to_string(*node.shape));
}

TENTER_BODY BatchMean::Term BatchMean::term_of(const Tensor& value) {
  Term term{0, value.size(), to_string(value.shape())};
  for (std::int64_t i = 0; i < value.size(); ++i) term.sum += value.at(i);
  return term;
}

TENTER_BODY void BatchMean::add(const Term& value, std::int64_t examples) {
  if (value.size == 0) throw ValueError("'{}' has no value to average", name_);
  if (first_size_ == 0) {
    first_size_ = value.size;
    first_examples_ = examples;
  }
  const bool ignores_the_batch = value.size == first_size_ && examples != first_examples_;
  if (value.size > 1 && !varies_ && (value.size % examples != 0 || ignores_the_batch)) refuse(value.shape);
  sum_ += static_cast<double>(examples) * (value.sum / static_cast<double>(value.size));
}

TENTER_BODY void BatchMean::refuse(const std::string& shape) const {
  throw ValueError(
      "'{}' has the shape {}, which is neither one number for a batch nor values for each example; name its mean or "
      "its elements, or give 'scores' a Score with 'several_values'",
      name_, shape);
}

#endif

}  // namespace tenter::detail
