// Publishes the speed of training as "global_step/sec".
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tenter/core/cadence.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

struct StepCounterHookOptions {
  /// Under `from_first` the first run only starts the clock.
  Every every{.steps = 100};
  /// Warns, once, when a step leaves the global step where it was. Turn it off where gradients are accumulated.
  bool warn_if_stuck = true;
};

template <class B = Graph>
class StepCounterHook : public SessionRunHook<B> {
 public:
  using Options = StepCounterHookOptions;
  explicit StepCounterHook(const Options& options = {})
      : cadence_(options.every, "StepCounterHook"), warn_if_stuck_(options.warn_if_stuck) {}

  bool needs_steps() const override { return true; }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }
  void state(State& state) override { state("cadence", cadence_); }

  void begin(SessionRunContext<B>&) override {
    cadence_.reset();
    watching_ = warn_if_stuck_;
  }

  void after_create_session(SessionRunContext<B>& context) override {
    cadence_.start(context);
    start_window(context);
    step_start_ = context.step();
    previous_start_.reset();
  }

  void after_step(SessionRunContext<B>& context) override {
    if (watching_ && previous_start_ == step_start_) {
      context.log().warn(
          "StepCounterHook: the global step stayed at {} through a run; unless gradients are being "
          "accumulated, fetch the train op",
          step_start_);
      watching_ = false;
    }
    previous_start_ = std::exchange(step_start_, context.step());
    if (cadence_.due(context)) report(context);
  }

  void after_epoch(SessionRunContext<B>& context) override {
    if (cadence_.due_epoch(context)) report(context);
  }

 private:
  void report(SessionRunContext<B>& context) {
    const bool only_starts = cadence_.every().from_first && !cadence_.last_step();
    const Seconds elapsed = context.clock().now() - window_time_;
    if (!only_starts && elapsed > Seconds(0) && context.step() > window_step_) {
      context.metrics().scalar("global_step/sec", static_cast<double>(context.step() - window_step_) / elapsed.count());
    }
    cadence_.mark(context);
    start_window(context);
  }

  void start_window(const SessionRunContext<B>& context) {
    window_step_ = context.step();
    window_time_ = context.clock().now();
  }

  Cadence cadence_;
  std::int64_t window_step_ = 0;
  Seconds window_time_{};

  bool warn_if_stuck_;
  bool watching_ = false;
  /// The global step before the step under way, and before the one before it.
  std::int64_t step_start_ = 0;
  std::optional<std::int64_t> previous_start_;
};

}  // namespace tenter
