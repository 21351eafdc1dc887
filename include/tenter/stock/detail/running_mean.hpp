// The mean of a value over the runs of a period, each counted by its examples.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "tenter/core/context.hpp"

namespace tenter::detail {

/// A value on a device is averaged there, and read only when the mean is asked for.
template <class B>
class RunningMean {
 public:
  bool empty() const { return weight_ == 0; }

  /// In `after_run`. Of several numbers their mean counts, and no value counts for nothing.
  void add(const SessionRunContext<B>& context, const ValueOf<B>& value) {
    const auto weight = static_cast<double>(std::max<std::int64_t>(1, context.batch_size()));
    if constexpr (has_optional_member<B>("lerp")) {
      if (is_on_device<B>(value)) {
        if (!on_device_ && !empty()) on_device_ = B::from_host(mean_);
        weight_ += weight;
        on_device_ = on_device_ ? B::lerp(*on_device_, value, weight / weight_) : value;
        return;
      }
    }
    const Tensor& numbers = B::to_host(value);
    if (numbers.size() == 0) return;
    mean_ = get().value_or(0);
    on_device_.reset();
    weight_ += weight;
    const double next = mean_of(numbers);
    if (next != mean_) mean_ = weight == weight_ ? next : mean_ + (next - mean_) * weight / weight_;
  }

  std::optional<double> get() const {
    if (empty()) return std::nullopt;
    return on_device_ ? mean_of(B::to_host(*on_device_)) : mean_;
  }

  /// The mean so far. The next starts afresh.
  std::optional<double> take() {
    const std::optional<double> mean = get();
    *this = {};
    return mean;
  }

  /// The same over all workers, each of which must call it in this event.
  std::optional<double> take_among_workers(const SessionRunContext<B>& context) {
    const double weight = weight_;
    const std::optional<double> own = take();
    if (context.worker_count() == 1 || !context.on_all_workers()) return own;
    double sum = 0;
    double total = 0;
    for (const StateDict& theirs : context.gather({{"mean", own.value_or(0)}, {"weight", weight}})) {
      sum += theirs.at("mean").scalar() * theirs.at("weight").scalar();
      total += theirs.at("weight").scalar();
    }
    return total > 0 ? std::optional(sum / total) : std::nullopt;
  }

  void state(State& state) {
    if (state.restoring()) *this = {};
    double mean = get().value_or(0);
    state.per_worker("mean", mean, ShareOut::mean);
    state.per_worker("weight", weight_, ShareOut::mean);
    if (state.restoring()) mean_ = mean;
  }

 private:
  static double mean_of(const Tensor& numbers) {
    double sum = 0;
    for (std::int64_t i = 0; i < numbers.size(); ++i) sum += numbers.at(i);
    return sum / static_cast<double>(numbers.size());
  }

  double mean_ = 0;
  double weight_ = 0;
  std::optional<ValueOf<B>> on_device_;
};

/// Tells a value that the user's code has just published from one that was there before.
template <class B>
class FreshValue {
 public:
  /// Null unless the node has been published since the last call.
  const ValueOf<B>* take(const SessionRunContext<B>& context, const NodeOf<B>& node) {
    const auto publication = context.publication(node);
    if (!publication || publication->count == seen_) return nullptr;
    seen_ = publication->count;
    return publication->value;
  }

 private:
  std::int64_t seen_ = 0;
};

}  // namespace tenter::detail
