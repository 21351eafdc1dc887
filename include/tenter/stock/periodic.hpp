// The base of a piece that does its work now and then, in either style. The engine keeps its period for it.
#pragma once

#include <string_view>

#include "tenter/core/cadence.hpp"
#include "tenter/core/callback.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {
namespace detail {

template <class Style>
class WithCadence : public Style {
 public:
  bool needs_steps() const override { return cadence_.needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }
  Cadence* kept_cadence() override { return &cadence_; }
  void kept_state(State& state) override { state("cadence", cadence_); }
  /// Like `begin` and `after_create_session` below, it repeats the engine's work for the sake of a wrapper that passes
  /// on only the documented events. So an override need not call it.
  void state(State& state) override { this->kept_state(state); }

 protected:
  explicit WithCadence(const Cadence& cadence) : cadence_(cadence) {}
  explicit WithCadence(const Every& every, std::string_view owner = "a periodic piece") : cadence_(every, owner) {}
  Cadence& cadence() { return cadence_; }
  const Cadence& cadence() const { return cadence_; }

 private:
  Cadence cadence_;
};

}  // namespace detail

/// Construct it from an `Every`, and override `tick`. That comes from `after_step` or `trigger_epoch`, so an override
/// of those two calls this class's. A tick counts only once it returns: a resume repeats what preemption cut short.
///
/// The period is started, saved and marked for it. An override of `state` need not call this class's.
template <class B = Graph>
class PeriodicHook : public detail::WithCadence<SessionRunHook<B>> {
 public:
  void begin(SessionRunContext<B>&) override { this->cadence().reset(); }
  void after_create_session(SessionRunContext<B>& context) override { this->cadence().start(context); }
  void after_step(SessionRunContext<B>& context) override {
    if (this->cadence().due(context)) tick_and_mark(context);
  }
  void trigger_epoch(SessionRunContext<B>& context) override {
    if (this->cadence().due_epoch(context)) tick_and_mark(context);
  }

  virtual void tick(SessionRunContext<B>& context) = 0;

 protected:
  using detail::WithCadence<SessionRunHook<B>>::WithCadence;

  void tick_and_mark(SessionRunContext<B>& context) {
    tick(context);
    this->cadence().mark(context);
  }
};

/// The same as a callback. `trigger` ticks too, so a `PeriodicTrigger` can drive it.
template <class B = Graph>
class TriggeredCallback : public detail::WithCadence<Callback<B>> {
 public:
  void setup_graph() override { this->cadence().reset(); }
  void before_train() override { this->cadence().start(this->context()); }
  void trigger_step() override {
    if (this->cadence().due(this->context())) trigger();
  }
  void trigger_epoch() override {
    if (this->cadence().due_epoch(this->context())) trigger();
  }
  void trigger() override {
    tick(this->context());
    this->cadence().mark(this->context());
  }

  virtual void tick(SessionRunContext<B>& context) = 0;

 protected:
  using detail::WithCadence<Callback<B>>::WithCadence;
};

}  // namespace tenter
