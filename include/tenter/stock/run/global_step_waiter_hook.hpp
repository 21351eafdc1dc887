// Holds back the first run until something else has brought the global step far enough.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

template <class B = Graph>
struct GlobalStepWaiterHookOptions {
  std::int64_t wait_until_step = 0;
  Seconds poll_interval{0.5};
  /// Called after each sleep, on the training thread: the place to take over another process's progress.
  EventFunction<B> poll{};
};

/// The wait ends early at the run's deadline, on a signal or a stop handle's request, or when `poll` requests a stop.
template <class B = Graph>
class GlobalStepWaiterHook : public SessionRunHook<B> {
 public:
  using Options = GlobalStepWaiterHookOptions<B>;
  explicit GlobalStepWaiterHook(Options options) : options_(std::move(options)) {
    if (!(options_.poll_interval > Seconds(0))) {
      throw ValueError("GlobalStepWaiterHook: poll_interval must be positive, not {} s",
                       options_.poll_interval.count());
    }
  }

  bool needs_steps() const override { return true; }
  void state(State& state) override { state.setting("wait_until_step", options_.wait_until_step); }
  void begin(SessionRunContext<B>&) override { waited_ = false; }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    const auto too_early = [&] { return context.step() < options_.wait_until_step && !context.stop_requested(); };
    if (!waited_ && too_early()) {
      context.log().info("waiting at step {} for step {}", context.step(), options_.wait_until_step);
      do {
        context.check_stop();
        context.deadline().check("waiting for the global step");
        context.clock().sleep_for(std::min(options_.poll_interval, context.deadline().remaining()));
        options_.poll(context);
      } while (too_early());
    }
    waited_ = true;
    return {};
  }

 private:
  Options options_;
  bool waited_ = false;
};

}  // namespace tenter
