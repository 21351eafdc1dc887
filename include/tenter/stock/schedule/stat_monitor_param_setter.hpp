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
#include "tenter/stock/schedule/hyper_param.hpp"

namespace tenter {

struct StatMonitorParamSetterOptions {
  HyperParam param = "learning_rate";
  std::string metric{};
  Mode mode = Mode::min;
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
    Base::state(state);
    state.setting("mode", options_.mode == Mode::min ? "min" : "max");
    state.setting("multiply_by", options_.multiply_by);
    state.setting("min_delta", options_.min_delta);
    state.setting("last_k", options_.last_k);
    state.setting("min_factor", options_.min_factor);
    state("window", window_);
    value_->visit_base(state);
    value_->visit_factor(state, factor_);
  }

  void setup_graph() override {
    Base::setup_graph();
    value_ = detail::TunedValue::of(this->context(), options_.param);
    factor_ = value_->add_factor();
    window_.clear();
  }

  void before_train() override {
    value_->start();
    value_->look_at_fellow_rates(this->context());
    Base::before_train();
  }

  void cleanup(const Outcome&) override { value_.reset(); }

 private:
  void on_reading(double value, std::int64_t) override {
    window_.push_back(value);
    if (std::ssize(window_) < options_.last_k) return;
    window_.erase(window_.begin(), window_.end() - options_.last_k);
    const auto gains = [&](double later) {
      return detail::beats(options_.mode, later, window_[0], options_.min_delta);
    };
    if (std::any_of(window_.begin(), window_.end(), gains)) return;
    window_.clear();
    const double factor = std::max(value_->factor(factor_) * options_.multiply_by, options_.min_factor);
    if (factor == value_->factor(factor_)) return;
    value_->set_factor(factor_, factor);
    value_->announce(this->global_step(), "'" + options_.metric + "' has reached a plateau");
  }

  Options options_;
  std::shared_ptr<detail::TunedValue> value_;
  std::size_t factor_ = 0;
  std::vector<double> window_;
};

}  // namespace tenter
