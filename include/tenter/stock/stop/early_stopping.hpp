// Stops training once a metric has ceased to get better.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/finite_check.hpp"
#include "tenter/core/detail/model_state.hpp"
#include "tenter/stock/metric_watcher.hpp"
#include "tenter/stock/mode.hpp"

namespace tenter {

struct EarlyStoppingOptions {
  std::string metric{};
  /// If empty, a name that contains "loss" or "error" is minimized, and one that contains "accuracy" or is a stock
  /// score is maximized. Any other needs it.
  std::optional<Mode> mode{};
  /// This many readings in a row without a gain stop the run.
  std::int64_t patience = 3;
  /// A gain must be larger than this.
  double min_delta = 0;
  /// Puts the best reading's weights back when training is over, in memory only.
  /// It keeps a copy of them in each checkpoint, and acts after the last save: also after a divergence, but never on
  /// preemption. So `end` sees the last weights, and `after_train` the best. A reading is then no gain if the weights
  /// are not finite.
  bool restore_best = false;
  /// When to look. If empty, every reading counts.
  Every every{};
};

/// It stops for good, so a relaunch makes no update. One that changes a setting, or has `lift_stop`, trains on: with
/// the rest of a longer patience, and otherwise with the full patience again.
template <class B = Graph>
class EarlyStopping : public MetricWatcher<B> {
  using Base = MetricWatcher<B>;

 public:
  using Options = EarlyStoppingOptions;
  explicit EarlyStopping(Options options)
      : Base(options.metric, options.every, "EarlyStopping"), options_(std::move(options)) {
    if (options_.patience < 1)
      throw ValueError("EarlyStopping: patience must be at least 1, not {}", options_.patience);
    if (!(options_.min_delta >= 0)) {
      throw ValueError("EarlyStopping: min_delta must be 0 or more, not {}", options_.min_delta);
    }
  }

  /// The best reading so far, and its step.
  std::optional<double> best() const { return best_; }
  std::int64_t best_step() const { return best_step_; }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string state_key() const override {
    return fmt::format("EarlyStopping({},{})", options_.metric, mode() == Mode::min ? "min" : "max");
  }

  void state(State& state) override {
    state.setting("patience", options_.patience);
    state.setting("min_delta", options_.min_delta);
    state.setting("restore_best", options_.restore_best);
    state("best", best_);
    state("best_step", best_step_);
    state("waited", waited_);
    state.per_worker("best_weights", best_weights_, ShareOut::chief);
  }

  void setup_graph() override {
    forget_readings();
    if (options_.restore_best) detail::weights_of(this->context().backend());
  }

  void before_train() override {
    if (options_.restore_best) finite_.start(detail::all_weights_of(this->context().backend()));
    if (this->context().branched()) forget_readings();
    SessionRunContext<B>& context = this->context();
    detail::require_direction(options_.mode, options_.metric, context.declarations());
    if (options_.restore_best && best_ && best_weights_.empty()) {
      context.warn_once(
          "EarlyStopping: the best weights so far, of step {}, were not kept, so restore_best acts only after a gain",
          best_step_);
    }
    if (context.stop_is_lifted() && waited_ >= options_.patience) waited_ = 0;
  }

  void after_last_save(SessionRunContext<B>& context) override {
    const StateDict weights = std::exchange(best_weights_, {});
    if (!options_.restore_best || weights.empty()) return;
    context.backend().load(weights, StateScope::weights);
    if (context.is_chief()) context.log().info("the model has the weights of step {} again", best_step_);
  }

 private:
  void forget_readings() {
    best_.reset();
    best_step_ = waited_ = 0;
    best_weights_.clear();
  }
  Mode mode() const { return detail::mode_of(options_.mode, options_.metric); }

  bool is_gain(double value) const {
    return best_ ? detail::beats(mode(), value, *best_, options_.min_delta) : all_finite(value);
  }

  bool wants_weights(std::optional<double> value) const override {
    return options_.restore_best && (!value || is_gain(*value));
  }

  void on_reading(double value, std::int64_t step) override {
    if (this->context().has_stopped_for_good()) return;
    if (is_gain(value) && keep_weights()) {
      best_ = value;
      best_step_ = step;
      waited_ = 0;
      return;
    }
    if (this->context().is_ending()) return;
    ++waited_;
    if (waited_ >= options_.patience) {
      const std::string since = best_ ? fmt::format(" since {:.6g} at step {}", *best_, best_step_) : "";
      this->context().request_stop_for_good(
          fmt::format("no gain in '{}' for {} reading{}{}", options_.metric, waited_, waited_ == 1 ? "" : "s", since));
    }
  }

  /// False if they are not finite: a loss from before an update can be the best of all, though that update has ruined
  /// them.
  bool keep_weights() {
    if (!options_.restore_best) {
      best_weights_.clear();
      return true;
    }
    StateDict weights = this->take_kept_weights();
    if (weights.empty()) weights = this->context().scored_weights();
    if (finite_.fault_in(weights)) return false;
    best_weights_ = owned(std::move(weights));
    return true;
  }

  Options options_;
  std::optional<double> best_;
  std::int64_t best_step_ = 0;
  std::int64_t waited_ = 0;
  StateDict best_weights_;
  detail::FiniteCheck finite_;
};

}  // namespace tenter
