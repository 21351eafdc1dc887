// TensorFlow's timer, for hooks ported from there. New hooks may prefer `Cadence`.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "tenter/core/clock.hpp"
#include "tenter/core/state.hpp"

namespace tenter {

/// Give exactly one interval. Zero fires at every new step.
struct SecondOrStepTimerOptions {
  std::optional<Seconds> every_secs{};
  std::optional<std::int64_t> every_steps{};
  /// The real clock if empty.
  std::shared_ptr<const Clock> clock{};
};

class SecondOrStepTimer {
 public:
  using Options = SecondOrStepTimerOptions;
  struct Elapsed {
    Seconds time{};
    std::int64_t steps = 0;
  };

  explicit SecondOrStepTimer(Options options) : options_(std::move(options)) {
    if (options_.every_secs.has_value() == options_.every_steps.has_value()) {
      throw ValueError("SecondOrStepTimer: give exactly one of every_secs and every_steps");
    }
    if (options_.every_steps.value_or(0) < 0 || !(options_.every_secs.value_or(Seconds(0)) >= Seconds(0))) {
      throw ValueError("SecondOrStepTimer: the interval is negative");
    }
    if (!options_.clock) options_.clock = std::make_shared<Clock>();
  }

  /// True until the first update, and then once the interval has passed, but never at the step of the last update.
  bool should_trigger_for_step(std::int64_t step) const {
    if (!last_step_) return true;
    if (step == *last_step_) return false;
    if (options_.every_steps) return step - *last_step_ >= *options_.every_steps;
    return options_.clock->now() - last_time_ >= *options_.every_secs;
  }

  /// Returns what has passed since the last update, if there was one.
  std::optional<Elapsed> update_last_triggered_step(std::int64_t step) {
    const Seconds now = options_.clock->now();
    const auto elapsed = last_step_ ? std::optional(Elapsed{now - last_time_, step - *last_step_}) : std::nullopt;
    last_step_ = step;
    last_time_ = now;
    return elapsed;
  }

  std::optional<std::int64_t> last_triggered_step() const { return last_step_; }
  void reset() { last_step_.reset(); }

  /// After a restart, time counts on from where it was at the save.
  void state(State& state) {
    state("last_step", last_step_);
    Seconds waited = state.restoring() || !last_step_ ? Seconds(0) : options_.clock->now() - last_time_;
    if (options_.every_secs) state("seconds_waited", waited);
    if (state.restoring()) last_time_ = options_.clock->now() - waited;
  }

 private:
  Options options_;
  std::optional<std::int64_t> last_step_;
  Seconds last_time_{};
};

}  // namespace tenter
