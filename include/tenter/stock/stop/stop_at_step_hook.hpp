// Stops training at a global step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "tenter/core/hook.hpp"

namespace tenter {

/// Give exactly one.
struct StopAtStepHookOptions {
  /// Counted from the step at which this hook first ran. A resume goes on with the same budget.
  std::optional<std::int64_t> num_steps{};
  /// A global step. If it is reached already, no step runs.
  std::optional<std::int64_t> last_step{};
};

/// A run that makes several updates hits the limit exactly if it trims their number to `steps_remaining()`.
template <class B = Graph>
class StopAtStepHook : public SessionRunHook<B> {
 public:
  using Options = StopAtStepHookOptions;
  explicit StopAtStepHook(const Options& options) : options_(options) {
    if (options.num_steps.has_value() == options.last_step.has_value()) {
      throw ValueError("StopAtStepHook: give exactly one of num_steps and last_step");
    }
    if (const std::int64_t given = options.num_steps ? *options.num_steps : *options.last_step; given < 0) {
      throw ValueError("StopAtStepHook: the limit is negative ({})", given);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  bool needs_steps() const override { return true; }
  std::string state_key() const override {
    return options_.num_steps ? fmt::format("StopAtStepHook(num_steps={})", *options_.num_steps) : "StopAtStepHook";
  }
  void state(State& state) override {
    if (options_.num_steps) state("last_step", last_step_);
    if (options_.last_step) state.setting("last_step", options_.last_step);
  }

  void begin(SessionRunContext<B>&) override { last_step_ = options_.last_step; }

  void after_create_session(SessionRunContext<B>& context) override {
    const std::int64_t room = std::numeric_limits<std::int64_t>::max() - context.step();
    if (!last_step_) last_step_ = context.step() + std::min(*options_.num_steps, room);
    context.limit_steps(*last_step_);
    stop_if_reached(context);
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override { stop_if_reached(context); }

 private:
  void stop_if_reached(SessionRunContext<B>& context) const {
    if (context.step() >= *last_step_) context.request_stop(fmt::format("the last step is {}", *last_step_));
  }

  Options options_;
  std::optional<std::int64_t> last_step_;
};

}  // namespace tenter
