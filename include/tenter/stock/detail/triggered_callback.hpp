// The base of callbacks whose work is triggered by a period of their own, or by a `PeriodicTrigger`.
#pragma once

#include "tenter/core/cadence.hpp"
#include "tenter/core/callback.hpp"

namespace tenter::detail {

template <class B>
class TriggeredCallback : public Callback<B> {
 public:
  bool needs_steps() const override { return cadence_.needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }
  void state(State& state) override { state("cadence", cadence_); }

  void setup_graph() override { cadence_.reset(); }
  void before_train() override { cadence_.start(this->context()); }
  void trigger_step() override {
    if (cadence_.due(this->context())) trigger();
  }
  void trigger_epoch() override {
    if (cadence_.due_epoch(this->context())) trigger();
  }
  /// Marks the work as done only afterwards, so that what preemption cuts short is still due on resume.
  void trigger() override {
    work(this->context());
    cadence_.mark(this->context());
  }

 protected:
  explicit TriggeredCallback(const Cadence& cadence) : cadence_(cadence) {}

  virtual void work(SessionRunContext<B>& context) = 0;
  const Cadence& cadence() const { return cadence_; }

 private:
  Cadence cadence_;
};

}  // namespace tenter::detail
