// Stops training for good once a metric has reached a goal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tenter/stock/metric_watcher.hpp"

namespace tenter {

/// Give exactly one of `at_least` and `at_most`.
struct StopAtTargetOptions {
  std::string metric{};
  std::optional<double> at_least{};
  std::optional<double> at_most{};
  /// When to look. If empty, every reading counts.
  Every every{};
};

/// A relaunch makes no update either, unless it has another goal. A reading that is not finite reaches none.
template <class B = Graph>
class StopAtTarget : public MetricWatcher<B> {
 public:
  using Options = StopAtTargetOptions;
  explicit StopAtTarget(const Options& options)
      : MetricWatcher<B>(options.metric, options.every, "StopAtTarget"),
        at_least_(options.at_least),
        at_most_(options.at_most) {
    if (at_least_.has_value() == at_most_.has_value() || !all_finite(goal())) {
      throw ValueError("StopAtTarget: give exactly one of 'at_least' and 'at_most', as a finite number");
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string state_key() const override { return "StopAtTarget(" + this->metric() + ")"; }
  void state(State& state) override {
    state.setting("at_least", at_least_);
    state.setting("at_most", at_most_);
  }

 private:
  double goal() const { return at_least_ ? *at_least_ : *at_most_; }

  void on_reading(double value, std::int64_t) override {
    if (!all_finite(value) || (at_least_ ? value < goal() : value > goal())) return;
    this->context().request_stop_for_good(
        fmt::format("'{}' is {:.6g}, which reaches the goal of {:g}", this->metric(), value, goal()));
  }

  std::optional<double> at_least_;
  std::optional<double> at_most_;
};

}  // namespace tenter
