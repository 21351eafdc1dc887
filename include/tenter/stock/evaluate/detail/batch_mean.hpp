// The value of one node for all batches of an evaluation together. It refuses a node that has a value for each class,
// say, whose mean nobody asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/state.hpp"
#include "tenter/stock/evaluate/detail/reductions.hpp"

namespace tenter::detail {

/// The mean of numbers that each stand for some elements of a batch.
class WeightedMean {
 public:
  void add(double mean, std::int64_t elements, std::int64_t examples);
  /// Whether every batch has had as many elements for each example.
  bool follows_examples() const { return follows_examples_; }
  bool is_empty() const { return elements_ == 0; }
  double value() const {
    return follows_examples_ ? by_examples_ / static_cast<double>(examples_)
                             : by_elements_ / static_cast<double>(elements_);
  }

 private:
  std::int64_t elements_ = 0;
  std::int64_t examples_ = 0;
  double by_elements_ = 0;
  double by_examples_ = 0;
  bool follows_examples_ = true;
};

class BatchMean {
 public:
  /// Throws `ValueError` if the model's shapes show that the node is of the wrong kind.
  BatchMean(std::string name, const std::vector<NodeInfo>& model);

  /// The nodes to fetch for each batch: this one, and then what its reductions need.
  const std::vector<std::string>& inputs() const { return inputs_; }

  /// All that is needed of one input's value in one batch.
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
  /// Appends one term for each of `inputs()`.
  void condense(std::span<const Tensor> values, std::vector<Term>& terms) const;

  /// Throws `ValueError` if the values' sizes show that the node is of the wrong kind.
  void add(std::span<const Term> terms, std::int64_t examples);

  /// Gives the value of the node `name` in a run that feeds these nodes.
  using Compute = std::function<double(const std::string& name, const StateDict& feeds)>;
  /// Calls `compute` where the node has to be computed from its reductions over the whole set.
  double result(const Compute& compute) const;

 private:
  struct Part {
    BatchReduction reduction{};
    /// Where its terms start.
    std::size_t input = 0;
    WeightedMean mean{};
    double total = 0;
  };

  void check_shape(const std::vector<NodeInfo>& model);
  void add_own(const Term& value, std::int64_t examples);
  [[noreturn]] void refuse(const std::string& shape) const;

  std::string name_;
  /// Its size follows the batch's, if not in proportion: one value for each token that is not padding, say.
  bool varies_ = false;
  std::int64_t first_size_ = 0;
  std::int64_t first_examples_ = 0;
  WeightedMean own_;
  std::vector<std::string> inputs_;
  std::vector<Part> parts_;
  bool is_linear_ = true;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void WeightedMean::add(double mean, std::int64_t elements, std::int64_t examples) {
  const auto product = [](std::int64_t a, std::int64_t b) { return static_cast<double>(a) * static_cast<double>(b); };
  follows_examples_ = follows_examples_ && elements > 0 && product(elements, examples_) == product(elements_, examples);
  if (elements == 0) return;  // their mean is NaN
  elements_ += elements;
  examples_ += examples;
  by_elements_ += static_cast<double>(elements) * mean;
  by_examples_ += static_cast<double>(examples) * mean;
}

TENTER_BODY BatchMean::BatchMean(std::string name, const std::vector<NodeInfo>& model)
    : name_(std::move(name)), inputs_{name_} {
  check_shape(model);
  const BatchReductions found = find_reductions(name_, model);
  is_linear_ = found.is_linear;
  for (const BatchReduction& reduction : found.parts) {
    parts_.push_back({reduction, inputs_.size()});
    if (reduction.kind != BatchReduction::Kind::streaming) inputs_.push_back(reduction.node.name);
    if (!reduction.source.empty()) inputs_.push_back(reduction.source);
  }
}

TENTER_BODY void BatchMean::check_shape(const std::vector<NodeInfo>& model) {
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

TENTER_BODY void BatchMean::condense(std::span<const Tensor> values, std::vector<Term>& terms) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Term& term = terms.emplace_back(Term{0, values[i].size(), to_string(values[i].shape())});
    bool only_counts = false;
    for (const Part& part : parts_)
      only_counts |= part.reduction.kind == BatchReduction::Kind::mean && i == part.input + 1;
    for (std::int64_t j = 0; !only_counts && j < term.size; ++j) term.sum += values[i].at(j);
  }
}

TENTER_BODY void BatchMean::add(std::span<const Term> terms, std::int64_t examples) {
  using Kind = BatchReduction::Kind;
  add_own(terms[0], examples);
  for (Part& part : parts_) {
    const Term& term = terms[part.input];
    const Kind kind = part.reduction.kind;
    const std::int64_t elements = kind == Kind::mean        ? terms[part.input + 1].size
                                  : kind == Kind::streaming ? term.size
                                                            : examples;
    part.mean.add(term.sum / static_cast<double>(term.size), elements, examples);
    part.total += term.sum;
  }
}

TENTER_BODY void BatchMean::add_own(const Term& value, std::int64_t examples) {
  if (value.size == 0 && !varies_) throw ValueError("'{}' has no value to average", name_);
  if (first_size_ == 0) {
    first_size_ = value.size;
    first_examples_ = examples;
  }
  const bool ignores_the_batch = value.size == first_size_ && examples != first_examples_;
  if (value.size > 1 && !varies_ && (value.size % examples != 0 || ignores_the_batch)) refuse(value.shape);
  own_.add(value.sum / static_cast<double>(value.size), varies_ || value.size > 1 ? value.size : examples, examples);
}

TENTER_BODY double BatchMean::result(const Compute& compute) const {
  if (own_.is_empty()) throw ValueError("'{}' has no value to average", name_);
  bool own_is_right = is_linear_;
  for (const Part& part : parts_) own_is_right = own_is_right && part.mean.follows_examples();
  if (own_is_right) return own_.value();

  StateDict feeds;
  for (const Part& part : parts_) {
    const NodeInfo& node = part.reduction.node;
    const double value = part.reduction.kind == BatchReduction::Kind::total ? part.total : part.mean.value();
    Tensor& fed = feeds[node.name] = Tensor(node.dtype.value_or(DType::float64), node.shape.value_or(Shape()));
    dispatch(fed.dtype(), [&]<class T>(T) { fed.mutable_values<T>()[0] = static_cast<T>(value); });
  }
  return compute(name_, feeds);
}

TENTER_BODY void BatchMean::refuse(const std::string& shape) const {
  throw ValueError(
      "'{}' has the shape {}, which is neither one number for a batch nor values for each example; name its mean or "
      "its elements, or give 'scores' a Score with 'several_values'",
      name_, shape);
}

#endif

}  // namespace tenter::detail
