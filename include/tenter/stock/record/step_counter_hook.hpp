// Publishes the speed of training as "global_step/sec".
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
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
  explicit StepCounterHook(const Options& options = {}) : options_(options) {
    detail::require_period(options.every, "StepCounterHook");
  }

  Timing timing() const override { return {.every = options_.every, .moment = Moment::after_run}; }

  void declare(Declarations& declarations) override {
    declarations.publishes(tag);
    declarations.nothing_else(*this);
  }
  bool needs_steps() const override { return true; }

  void after_create_session(SessionRunContext<B>& context) override {
    start_window(context);
    step_start_ = context.step();
    previous_start_.reset();
    ran_ = false;
  }

  void after_run(SessionRunContext<B>&, const SessionRunValues<B>&) override { ran_ = true; }

  void after_step(SessionRunContext<B>& context) override {
    if (options_.warn_if_stuck && previous_start_ == step_start_) {
      context.warn_once(
          "StepCounterHook: the global step stayed at {} through a run; unless gradients are being "
          "accumulated, fetch the train op",
          step_start_);
    }
    // A resume may send this event again before any run.
    if (ran_) previous_start_ = std::exchange(step_start_, context.step());
  }

 private:
  static constexpr const char* tag = "global_step/sec";

  void tick(SessionRunContext<B>& context) override {
    const bool only_starts = options_.every.from_first && !context.last_tick();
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

  Options options_;
  std::int64_t window_step_ = 0;
  Seconds window_time_{};

  bool ran_ = false;
  /// The global step before the step under way, and before the one before it.
  std::int64_t step_start_ = 0;
  std::optional<std::int64_t> previous_start_;
};

}  // namespace tenter
