// Publishes the speed of training as "global_step/sec".
#pragma once

#include "tenter/stock/periodic.hpp"

#include <cstdint>
#include <optional>
#include <utility>

namespace tenter {

struct StepCounterHookOptions {
  /// Under `from_first` the first run only starts the clock.
  Every every{.steps = 100};
  /// Warns, once, when a step leaves the global step where it was. Turn it off where gradients are accumulated.
  bool warn_if_stuck = true;
};

template <class B = Graph>
class StepCounterHook : public PeriodicHook<B> {
 public:
  using Options = StepCounterHookOptions;
  explicit StepCounterHook(const Options& options = {})
      : PeriodicHook<B>(options.every, "StepCounterHook"), warn_if_stuck_(options.warn_if_stuck) {}

  void declare(Declarations& declarations) override {
    declarations.publishes(tag);
    declarations.nothing_else(*this);
  }
  bool needs_steps() const override { return true; }

  void begin(SessionRunContext<B>&) override {
    this->cadence().reset();
    watching_ = warn_if_stuck_;
  }

  void after_create_session(SessionRunContext<B>& context) override {
    this->cadence().start(context);
    start_window(context);
    step_start_ = context.step();
    previous_start_.reset();
    ran_ = false;
  }

  void after_run(SessionRunContext<B>&, const SessionRunValues<B>&) override { ran_ = true; }

  void after_step(SessionRunContext<B>& context) override {
    if (watching_ && previous_start_ == step_start_) {
      context.log().warn(
          "StepCounterHook: the global step stayed at {} through a run; unless gradients are being "
          "accumulated, fetch the train op",
          step_start_);
      watching_ = false;
    }
    // A resume may send this event again before any run.
    if (ran_) previous_start_ = std::exchange(step_start_, context.step());
    PeriodicHook<B>::after_step(context);
  }

  void after_epoch(SessionRunContext<B>& context) override { PeriodicHook<B>::trigger_epoch(context); }
  void trigger_epoch(SessionRunContext<B>&) override {}

 private:
  static constexpr const char* tag = "global_step/sec";

  void tick(SessionRunContext<B>& context) override {
    const bool only_starts = this->cadence().every().from_first && !this->cadence().last_step();
    const Seconds elapsed = context.clock().now() - window_time_;
    if (!only_starts && elapsed > Seconds(0) && context.step() > window_step_) {
      context.metrics().scalar(tag, static_cast<double>(context.step() - window_step_) / elapsed.count());
    }
    start_window(context);
  }

  void start_window(const SessionRunContext<B>& context) {
    window_step_ = context.step();
    window_time_ = context.clock().now();
  }

  std::int64_t window_step_ = 0;
  Seconds window_time_{};

  bool warn_if_stuck_;
  bool watching_ = false;
  bool ran_ = false;
  /// The global step before the step under way, and before the one before it.
  std::int64_t step_start_ = 0;
  std::optional<std::int64_t> previous_start_;
};

}  // namespace tenter
