// A periodic hook with the manners of TensorFlow's: its `from_first` timing, and one more tick at the end.
#pragma once

#include <cstdint>
#include <optional>

#include "tenter/stock/periodic.hpp"

namespace tenter::detail {

/// It never ticks twice at one step.
template <class B>
class InterruptingHook : public PeriodicHook<B> {
 public:
  void state(State& state) override {
    this->kept_state(state);
    state.setting("at_end", at_end_);
    state("armed", armed_);
    state("handled_step", handled_step_);
  }

  void begin(SessionRunContext<B>& context) override {
    PeriodicHook<B>::begin(context);
    armed_ = false;
    handled_step_.reset();
  }

  /// Under `from_first` the period is measured before the run.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (this->cadence().every().from_first && this->cadence().due(context)) {
      this->cadence().mark(context);
      armed_ = true;
    }
    return {};
  }

  void after_step(SessionRunContext<B>& context) override {
    if (this->cadence().every().from_first ? armed_ : this->cadence().due(context)) handle(context);
  }
  void trigger_epoch(SessionRunContext<B>& context) override {
    if (this->cadence().due_epoch(context)) handle(context);
  }
  void end(SessionRunContext<B>& context) override {
    if (at_end_) handle(context);
  }

 protected:
  InterruptingHook(const Every& every, const char* owner, bool at_end)
      : PeriodicHook<B>(every, owner), at_end_(at_end) {}

  /// Within `tick`: whether it is the one that `from_first` adds.
  bool at_first_run() const { return armed_ && !handled_step_; }

 private:
  void handle(SessionRunContext<B>& context) {
    if (handled_step_ != context.step()) this->tick(context);
    handled_step_ = context.step();
    // The time that an armed tick took is not part of the next period.
    armed_ ? this->cadence().start(context) : this->cadence().mark(context);
    armed_ = false;
  }

  bool at_end_;
  bool armed_ = false;
  std::optional<std::int64_t> handled_step_;
};

}  // namespace tenter::detail
