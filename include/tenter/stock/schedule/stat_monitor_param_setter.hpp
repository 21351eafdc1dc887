// Scales a hyperparameter each time that a metric reaches a plateau.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenter/stock/metric_watcher.hpp"
#include "tenter/stock/mode.hpp"
#include "tenter/stock/schedule/detail/announce.hpp"

namespace tenter {

struct StatMonitorParamSetterOptions {
  /// By default, the learning rate.
  HyperParam param{};
  std::string metric{};
  /// If empty, a name that contains "loss" or "error" is minimized, and one that contains "accuracy" or is a stock
  /// score is maximized. Any other needs it.
  std::optional<Mode> mode{};
  /// What each plateau does to this setter's factor.
  double multiply_by = 0.1;
  /// A gain must be larger than this.
  double min_delta = 0;
  /// The length of the window of readings.
  std::int64_t last_k = 3;
  /// The product of this setter's changes goes no lower.
  double min_factor = 0;
  /// When to look. If empty, every reading counts.
  Every every{};
};

/// A plateau is a full window in which no reading beats the oldest. After one, the window starts afresh.
template <class B = Graph>
class StatMonitorParamSetter : public MetricWatcher<B> {
  using Base = MetricWatcher<B>;

 public:
  using Options = StatMonitorParamSetterOptions;
  explicit StatMonitorParamSetter(Options options)
      : Base(options.metric, options.every, "StatMonitorParamSetter"), options_(std::move(options)) {
    if (options_.last_k < 2) {
      throw ValueError("StatMonitorParamSetter: last_k must be at least 2, not {}", options_.last_k);
    }
    for (const double number : {options_.multiply_by, options_.min_delta, options_.min_factor}) {
      if (number >= 0 && all_finite(number)) continue;
      throw ValueError("StatMonitorParamSetter: multiply_by, min_delta and min_factor are finite and 0 or more, not {}",
                       number);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string state_key() const override {
    return fmt::format("StatMonitorParamSetter({},{})", options_.param.name(), options_.metric);
  }

  void state(State& state) override {
    state.setting("mode", mode() == Mode::min ? "min" : "max");
    state.setting("multiply_by", options_.multiply_by);
    state.setting("min_delta", options_.min_delta);
    state.setting("last_k", options_.last_k);
    state.setting("min_factor", options_.min_factor);
    state("window", window_);
  }

  void setup_graph() override {
    value_ = &this->context().drive(options_.param);
    factor_ = value_->add_factor();
    window_.clear();
  }

  void before_train() override {
    detail::require_direction(options_.mode, options_.metric, this->context().declarations());
  }

 private:
  Mode mode() const { return detail::mode_of(options_.mode, options_.metric); }

  void on_reading(double value, std::int64_t) override {
    if (this->context().is_ending()) return;
    window_.push_back(value);
    if (std::ssize(window_) < options_.last_k) return;
    window_.erase(window_.begin(), window_.end() - options_.last_k);
    const auto gains = [&](double later) { return detail::beats(mode(), later, window_[0], options_.min_delta); };
    if (std::any_of(window_.begin(), window_.end(), gains)) return;
    window_.clear();
    const double factor = std::max(factor_.get() * options_.multiply_by, options_.min_factor);
    if (factor == factor_.get()) return;
    factor_.set(factor);
    detail::announce(this->context(), *value_, "'" + options_.metric + "' has reached a plateau");
  }

  Options options_;
  Hyperparameter* value_ = nullptr;
  Hyperparameter::Factor factor_;
  std::vector<double> window_;
};

}  // namespace tenter
