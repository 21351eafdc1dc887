// Evaluates the model on other data, and publishes the averages.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/data/batches.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter {

namespace detail {

template <class B>
class InferenceBatches {
 public:
  InferenceBatches() = default;
  InferenceBatches(BatchesOptions options) : reader_(std::move(options)) {}
  template <class Any>
  InferenceBatches(const Batches<Any>& batches) : reader_(batches.options()) {}
  template <std::invocable<std::int64_t> Function>
  InferenceBatches(Function function) : function_(std::move(function)) {}

  bool empty() const { return !reader_ && !function_; }
  void setup(const SessionRunContext<B>& context) {
    if (reader_) nodes_ = find_nodes(context, reader_->names());
  }
  std::optional<Feeds<B>> batch(std::int64_t index) {
    if (!reader_) return function_(index);
    if (index == reader_->plan().per_pass()) return std::nullopt;
    return detail::feeds_of<B>(nodes_, reader_->read(index));
  }

 private:
  std::optional<BatchReader> reader_;
  std::vector<NodeOf<B>> nodes_;
  std::function<std::optional<Feeds<B>>(std::int64_t)> function_;
};

}  // namespace detail

/// One pass over `Batches`, or a function from 0, 1, 2... to the feeds of that batch. The function ends an evaluation
/// by returning `std::nullopt` or throwing `OutOfRangeError`; a run that throws it does too.
template <class B = Graph>
class InferenceInput : public detail::InferenceBatches<B> {
 public:
  using detail::InferenceBatches<B>::InferenceBatches;
};

template <class B = Graph>
struct InferenceRunnerOptions {
  InferenceInput<B> input{};
  /// Each gives the mean over a batch, or one value for each example.
  std::vector<NodeName> names{};
  Every every{.epochs = 1};
  /// "accuracy" is published as "validation/accuracy".
  std::string prefix = "validation";
  /// Also evaluates when training ends, unless it has at that step.
  bool at_end = false;
};

/// Batches are weighted by their size, which is the first axis of the first feed that has one.
template <class B = Graph>
class InferenceRunner : public TriggeredCallback<B> {
 public:
  using Options = InferenceRunnerOptions<B>;
  explicit InferenceRunner(Options options)
      : TriggeredCallback<B>(options.every, "InferenceRunner"), options_(std::move(options)) {
    if (options_.input.empty()) throw ValueError("InferenceRunner: 'input' is empty; give it Batches or a function");
    detail::require_names("InferenceRunner", options_.names);
    for (const auto& name : options_.names) {
      tags_.emplace_back(
          fmt::format("{}{}{}", options_.prefix, options_.prefix.empty() ? "" : "/", detail::bare_name(name)));
    }
  }

  void declare(Declarations& declarations) override {
    for (const NodeName& tag : tags_) declarations.publishes(tag);
    declarations.nothing_else(*this);
  }
  std::string state_key() const override { return detail::key_with_names("InferenceRunner", tags_); }

  void setup_graph() override {
    TriggeredCallback<B>::setup_graph();
    nodes_ = this->get_tensors_maybe_in_tower(options_.names);
    options_.input.setup(this->context());
  }

  void end(SessionRunContext<B>& context) override {
    if (options_.at_end && this->cadence().last_step() != context.step()) this->trigger();
  }

 private:
  void tick(SessionRunContext<B>& context) override {
    std::vector<double> sums(nodes_.size());
    const double examples = accumulate(context, sums);
    if (examples == 0) return context.log().warn("{}: the input gave no example, so nothing is published", state_key());
    for (std::size_t i = 0; i < sums.size(); ++i) context.metrics().scalar(tags_[i], sums[i] / examples);
  }

  /// Returns the number of examples.
  double accumulate(SessionRunContext<B>& context, std::vector<double>& sums) {
    const auto scope = context.evaluation_scope();
    double examples = 0;
    try {
      for (std::int64_t index = 0;; ++index) {
        context.check_preemption();
        auto feeds = options_.input.batch(index);
        if (!feeds) break;
        const double size = size_of(*feeds);
        if (size == 0) continue;
        const auto results = context.session().run(nodes_, std::move(*feeds));
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += size * mean_of(results.tensor(i), i);
        examples += size;
      }
    } catch (const OutOfRangeError&) {  // ends the evaluation, not the training
    }
    return examples;
  }

  static double size_of(const Feeds<B>& feeds) {
    for (const auto& feed : feeds) {
      const Shape shape = B::to_host(feed.value).shape();
      if (shape.rank() > 0) return static_cast<double>(shape[0]);
    }
    return 1;
  }

  double mean_of(const Tensor& value, std::size_t index) const {
    if (value.size() == 0) throw ValueError("'{}' has no value to average", options_.names[index].str());
    double sum = 0;
    for (std::int64_t i = 0; i < value.size(); ++i) sum += value.at(i);
    return sum / static_cast<double>(value.size());
  }

  Options options_;
  std::vector<NodeName> tags_;
  std::vector<detail::NodeOf<B>> nodes_;
};

}  // namespace tenter
