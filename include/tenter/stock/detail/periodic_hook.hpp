// The base of hooks that now and then do some work between two steps, and perhaps once more at the end.
#pragma once

#include <cstdint>
#include <optional>

#include "tenter/core/cadence.hpp"
#include "tenter/core/hook.hpp"

namespace tenter::detail {

/// The work is never done twice at one step. It counts as done only once it returns, so that a resume repeats what
/// preemption cut short.
template <class B>
class PeriodicHook : public SessionRunHook<B> {
 public:
  bool needs_steps() const override { return cadence_.needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }

  void state(State& state) override {
    state("cadence", cadence_);
    state("armed", armed_);
    state("handled_step", handled_step_);
  }

  void begin(SessionRunContext<B>&) override {
    cadence_.reset();
    armed_ = false;
    handled_step_.reset();
  }

  void after_create_session(SessionRunContext<B>& context) override { cadence_.start(context); }

  /// Under `from_first` the period is measured before the run, as by the TensorFlow hooks of these names.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (cadence_.every().from_first && cadence_.due(context)) {
      cadence_.mark(context);
      armed_ = true;
    }
    return {};
  }

  void after_step(SessionRunContext<B>& context) override {
    if (cadence_.every().from_first ? armed_ : cadence_.due(context)) handle(context);
  }
  void trigger_epoch(SessionRunContext<B>& context) override {
    if (cadence_.due_epoch(context)) handle(context);
  }
  void end(SessionRunContext<B>& context) override {
    if (at_end_) handle(context);
  }

 protected:
  PeriodicHook(const Cadence& cadence, bool at_end) : cadence_(cadence), at_end_(at_end) {}

  virtual void work(SessionRunContext<B>& context) = 0;
  /// Within `work`: whether it is the one that `from_first` adds.
  bool at_first_run() const { return armed_ && !handled_step_; }

 private:
  void handle(SessionRunContext<B>& context) {
    if (handled_step_ != context.step()) work(context);
    handled_step_ = context.step();
    if (armed_) {
      cadence_.start(context);  // the time that the work took is not part of the next period
    } else {
      cadence_.mark(context);
    }
    armed_ = false;
  }

  Cadence cadence_;
  bool at_end_;
  bool armed_ = false;
  std::optional<std::int64_t> handled_step_;
};

}  // namespace tenter::detail
