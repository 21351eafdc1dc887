// Tracks an `Every` through a run, so that a periodic hook only asks "is it due?" and says "done".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tenter/core/context.hpp"
#include "tenter/core/every.hpp"
#include "tenter/core/state.hpp"

namespace tenter {

/// A `PeriodicHook` has one that is kept for it. For another, call `reset` in `begin` and `start` in
/// `after_create_session`, and visit it in `state`.
/// It is never due twice at one step, even where a step period and an epoch period meet.
class Cadence {
 public:
  /// Never due.
  Cadence() = default;
  /// `owner` names the piece in errors.
  Cadence(const Every& every, std::string_view owner);

  const Every& every() const { return every_; }
  bool needs_steps() const { return every_.steps > 0 || has_time() || steps_without_epochs_ > 0; }
  bool needs_epochs() const { return every_.epochs > 0 && steps_without_epochs_ == 0; }
  /// For a default period: a run that turns out to have no epochs is not refused, and gets this one.
  void fall_back_to_steps(std::int64_t steps) { steps_without_epochs_ = steps; }
  /// The step of the last `mark`.
  std::optional<std::int64_t> last_step() const { return last_step_; }

  void reset() {
    base_step_ = last_step_ = std::nullopt;
    waited_ = waited_before_restart_ = {};
  }

  /// Counts from here, unless restored state says from where.
  template <class B>
  void start(const SessionRunContext<B>& context) {
    if (!base_step_) base_step_ = context.step();
    base_time_ = context.now() - waited_before_restart_;
  }

  /// After a run or a step: has a period of steps or time passed?
  template <class B>
  bool due(const SessionRunContext<B>& context) const {
    return due_at(context.step(), context);
  }

  /// In `before_run`: is the coming run expected to make it due? Fetch if so, and let `due` decide afterwards.
  template <class B>
  bool due_next(const SessionRunContext<B>& context) const {
    if (due_at(context.next_step(), context)) return true;
    return epoch_matches(context.epoch_num()) && context.steps_per_epoch() == context.local_step() + 1;
  }

  /// In an epoch's closing events: is this one of the epochs?
  template <class B>
  bool due_epoch(const SessionRunContext<B>& context) const {
    return epoch_matches(context.epoch_num()) && (last_step_ != context.step() || last_epoch_ != context.epoch_num());
  }

  /// The work was done, now.
  template <class B>
  void mark(const SessionRunContext<B>& context) {
    base_step_ = last_step_ = context.step();
    last_epoch_ = context.epoch_num();
    waited_ = waited_before_restart_ = {};
    if (has_time()) base_time_ = context.now();
  }

  /// A period in time goes on after a restart: it counts the time spent in launches, not that between them.
  void state(State& state);
  /// The part of `state` that marks the period as a setting.
  void note_setting(State& state) const;

 private:
  bool has_time() const { return every_.time > Seconds(0); }
  bool epoch_matches(std::int64_t epoch) const { return every_.epochs > 0 && epoch % every_.epochs == 0; }

  template <class B>
  bool due_at(std::int64_t step, const SessionRunContext<B>& context) const {
    if (last_step_ == step || !needs_steps()) return false;
    if (has_time()) waited_ = context.now() - base_time_;
    if (every_.from_first && !last_step_) return true;
    const std::int64_t base = base_step_.value_or(0);
    const std::int64_t steps =
        steps_without_epochs_ > 0 && !context.has_epochs() ? steps_without_epochs_ : every_.steps;
    if (steps > 0 && (every_.from_first ? step - base >= steps : detail::crossed(steps, base, step))) return true;
    return has_time() && waited_ >= every_.time;
  }

  Every every_;
  std::int64_t steps_without_epochs_ = 0;
  std::optional<std::int64_t> base_step_;
  std::optional<std::int64_t> last_step_;
  std::int64_t last_epoch_ = 0;
  Seconds base_time_{};
  /// As of the last look at the clock.
  mutable Seconds waited_{};
  Seconds waited_before_restart_{};
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY Cadence::Cadence(const Every& every, std::string_view owner) : every_(every) {
  if (every.empty()) throw ValueError("{}: the period is zero; give 'every' some steps, epochs or time", owner);
  if (every.steps < 0 || every.epochs < 0 || !(every.time >= Seconds(0))) {
    throw ValueError("{}: the period is negative ({} steps, {} epochs, {} s)", owner, every.steps, every.epochs,
                     every.time.count());
  }
  if (every.from_first && every.steps > 0 && has_time()) {
    throw ValueError("{}: 'from_first' takes a period in steps or in time, not both", owner);
  }
}

TENTER_COLD_BODY void Cadence::note_setting(State& state) const {
  if (state.restoring()) return;
  std::string period;
  if (every_.steps > 0) period += fmt::format(", .steps = {}", every_.steps);
  if (every_.epochs > 0) period += fmt::format(", .epochs = {}", every_.epochs);
  if (has_time()) period += fmt::format(", .time = {}s", every_.time.count());
  if (every_.from_first) period += ", .from_first = true";
  state.setting("every", "{" + period.erase(0, 2) + "}");
}

TENTER_COLD_BODY void Cadence::state(State& state) {
  note_setting(state);
  state("base_step", base_step_);
  state("last_step", last_step_);
  state("last_epoch", last_epoch_);
  if (has_time()) state("seconds_waited", waited_);
  if (state.restoring()) waited_before_restart_ = waited_;
}

#endif

}  // namespace tenter
