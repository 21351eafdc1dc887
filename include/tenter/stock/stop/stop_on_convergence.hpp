// Stops training once a value no longer changes.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tenter/stock/metric_watcher.hpp"

namespace tenter {

/// Give `relative`, `absolute` or both: a change within either is small.
struct StopOnConvergenceOptions {
  /// A node or a published scalar.
  std::string metric{};
  /// As a share of the reading before.
  std::optional<double> relative{};
  std::optional<double> absolute{};
  /// How many small changes in a row it takes.
  std::int64_t patience = 1;
  /// When to look. If empty, a node joins each run, and every published reading counts.
  Every every{};
};

/// A change from or to a value that is not finite is never small. It stops for good, so a relaunch makes no update
/// until a setting changes.
template <class B = Graph>
class StopOnConvergence : public MetricWatcher<B> {
  using Base = MetricWatcher<B>;

 public:
  using Options = StopOnConvergenceOptions;
  explicit StopOnConvergence(Options options)
      : Base(options.metric, options.every, "StopOnConvergence", Base::NodeValues::each_run),
        options_(std::move(options)) {
    if (!options_.relative && !options_.absolute) throw ValueError("StopOnConvergence: give 'relative' or 'absolute'");
    if (!(options_.relative.value_or(0) >= 0 && options_.absolute.value_or(0) >= 0)) {
      throw ValueError("StopOnConvergence: a tolerance is negative or NaN");
    }
    if (options_.patience < 1) {
      throw ValueError("StopOnConvergence: patience must be at least 1, not {}", options_.patience);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  /// A node's value may differ between workers, and the chief's decides.
  bool chief_only() const override { return true; }
  std::string state_key() const override { return "StopOnConvergence(" + options_.metric + ")"; }
  void state(State& state) override {
    state.setting("relative", options_.relative);
    state.setting("absolute", options_.absolute);
    state.setting("patience", options_.patience);
    state("previous", previous_);
    state("small_changes", small_changes_);
  }

  void setup_graph() override {
    previous_.reset();
    small_changes_ = 0;
  }

  void before_train() override {
    if (this->context().stop_is_lifted() && small_changes_ >= options_.patience) small_changes_ = 0;
    stop_if_converged();
  }

 private:
  void on_reading(double value, std::int64_t) override {
    if (this->context().is_ending()) return;
    small_changes_ = previous_ && is_small(*previous_, value) ? small_changes_ + 1 : 0;
    previous_ = value;
    stop_if_converged();
  }

  bool is_small(double before, double after) const {
    const double change = std::abs(after - before);
    return all_finite(change) && ((options_.absolute && change <= *options_.absolute) ||
                                  (options_.relative && change <= *options_.relative * std::abs(before)));
  }

  void stop_if_converged() const {
    if (small_changes_ < options_.patience) return;
    this->context().request_stop_for_good(fmt::format("'{}' has converged at {:.6g}", options_.metric, *previous_));
  }

  Options options_;
  std::optional<double> previous_;
  std::int64_t small_changes_ = 0;
};

}  // namespace tenter
