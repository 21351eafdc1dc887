// Stops training once a metric has ceased to get better.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/stock/detail/finite_check.hpp"
#include "tenter/stock/metric_watcher.hpp"
#include "tenter/stock/mode.hpp"

namespace tenter {

struct EarlyStoppingOptions {
  std::string metric{};
  Mode mode = Mode::min;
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
  /// Lifts the verdict of an earlier launch, and grants the full patience again. So does the session's `lift_stop`.
  bool reset = false;
};

/// The verdict is saved, so relaunching a run that was stopped makes no update.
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
    return fmt::format("EarlyStopping({},{})", options_.metric, options_.mode == Mode::min ? "min" : "max");
  }

  void state(State& state) override {
    Base::state(state);
    state.setting("patience", options_.patience);
    state.setting("min_delta", options_.min_delta);
    state.setting("restore_best", options_.restore_best);
    state("best", best_);
    state("best_step", best_step_);
    state("waited", waited_);
    state("stopped", stopped_);
    state.per_worker("best_weights", best_weights_, ShareOut::chief);
  }

  void setup_graph() override {
    Base::setup_graph();
    best_.reset();
    best_step_ = waited_ = 0;
    stopped_ = false;
    best_weights_.clear();
    if (options_.restore_best) detail::weights_of(this->context().backend());
  }

  void before_train() override {
    if (options_.restore_best) finite_.start(detail::numbers_of(this->context().backend()));
    SessionRunContext<B>& context = this->context();
    if (options_.restore_best && best_ && best_weights_.empty() && context.is_chief()) {
      context.log().warn(
          "EarlyStopping: the best weights so far, of step {}, were not kept, so restore_best acts only after a gain",
          best_step_);
    }
    if ((options_.reset || context.session().options().lift_stop) && std::exchange(stopped_, false)) waited_ = 0;
    if (stopped_) stop(", found in an earlier launch; '.reset = true' lifts that");
    Base::before_train();
  }

  void after_last_save(SessionRunContext<B>& context) override {
    const StateDict weights = std::exchange(best_weights_, {});
    if (!options_.restore_best || weights.empty()) return;
    context.backend().load(weights, StateScope::weights);
    if (context.is_chief()) context.log().info("the model has the weights of step {} again", best_step_);
  }

  /// For a wrapper that does not pass `after_last_save` on.
  void cleanup(const Outcome& outcome) override {
    if (outcome.ok() || outcome.reason == Reason::diverged) after_last_save(this->context());
    best_weights_.clear();
  }

 private:
  void on_reading(double value, std::int64_t step) override {
    if (stopped_) return;
    const bool gains = best_ ? detail::beats(options_.mode, value, *best_, options_.min_delta) : all_finite(value);
    if (gains && weights_are_sound()) {
      best_ = value;
      best_step_ = step;
      waited_ = 0;
      keep_weights();
    } else if (++waited_ >= options_.patience) {
      stopped_ = true;
      stop("");
    }
  }

  /// A loss from before an update can be the best of all, though that update has ruined the weights.
  bool weights_are_sound() const {
    return !options_.restore_best || !finite_.fault_in(this->context().scored_weights());
  }

  void keep_weights() {
    best_weights_.clear();
    if (!options_.restore_best) return;
    if (best_step_ != this->global_step()) {
      throw StateError(
          "'{}' was published at step {}, and the weights have changed since; for restore_best, leave 'every' "
          "empty, or give it the period at which that is published",
          options_.metric, best_step_);
    }
    best_weights_ = this->context().scored_weights();
    for (auto& [name, tensor] : best_weights_) tensor = tensor.owned();
  }

  void stop(std::string_view remark) {
    const std::string since = best_ ? fmt::format(" since {:.6g} at step {}", *best_, best_step_) : "";
    this->context().request_stop(fmt::format("no gain in '{}' for {} reading{}{}{}", options_.metric, waited_,
                                             waited_ == 1 ? "" : "s", since, remark));
  }

  Options options_;
  std::optional<double> best_;
  std::int64_t best_step_ = 0;
  std::int64_t waited_ = 0;
  bool stopped_ = false;
  StateDict best_weights_;
  detail::FiniteCheck finite_;
};

}  // namespace tenter
