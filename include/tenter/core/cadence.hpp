// Tracks an `Every` through a run: the arithmetic under every tick. core/timing.hpp says when it is asked.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tenter/core/every.hpp"
#include "tenter/core/state.hpp"

namespace tenter {

namespace detail {
/// Throws `ValueError` unless `every` is a period. `owner` names the piece in the error.
void require_period(const Every& every, std::string_view owner);
}  // namespace detail

/// The engine keeps one for each hook's `timing()`. For a second period, keep one yourself: call `reset` in `begin` and
/// `start` in `after_create_session`, and visit it in `state`. `Context` is a `SessionRunContext`.
///
/// It is never due twice at one step, even where a step period and an epoch period meet.
class Cadence {
 public:
  /// Never due.
  Cadence() = default;
  /// `owner` names the piece in errors.
  Cadence(const Every& every, std::string_view owner) : every_(every) { detail::require_period(every, owner); }

  const Every& every() const { return every_; }
  /// Goes on with another period.
  void set_every(const Every& every) { every_ = every; }
  /// The step of the last `mark`.
  std::optional<std::int64_t> last_step() const { return last_step_; }

  void reset() {
    base_step_ = last_step_ = std::nullopt;
    waited_ = waited_before_restart_ = {};
  }

  /// Counts from here, unless restored state says from where.
  template <class Context>
  void start(const Context& context) {
    if (!base_step_) base_step_ = context.step();
    base_time_ = context.now() - waited_before_restart_;
  }

  /// After a run or a step: has a period of steps or time passed?
  template <class Context>
  bool due(const Context& context) const {
    return every_.counts_steps() && due_at(context.step(), context);
  }

  /// In `before_run`: is the coming run expected to make it due? Fetch if so, and let `due` decide afterwards.
  template <class Context>
  bool due_next(const Context& context) const {
    if (every_.counts_steps() && due_at(context.next_step(), context)) return true;
    return includes_epoch(context.epoch_num()) && context.ends_epoch();
  }

  /// In an epoch's closing events: is this one of the epochs?
  template <class Context>
  bool due_epoch(const Context& context) const {
    return includes_epoch(context.epoch_num()) && (last_step_ != context.step() || last_epoch_ != context.epoch_num());
  }

  bool includes_epoch(std::int64_t epoch) const { return every_.epochs > 0 && epoch % every_.epochs == 0; }

  /// The work was done, now.
  template <class Context>
  void mark(const Context& context) {
    base_step_ = last_step_ = context.step();
    last_epoch_ = context.epoch_num();
    waited_ = waited_before_restart_ = {};
    if (has_time()) base_time_ = context.now();
  }

  /// A period in time goes on after a restart: it counts the time spent in launches, not that between them.
  void state(State& state);

 private:
  bool has_time() const { return every_.time > Seconds(0); }

  template <class Context>
  bool due_at(std::int64_t step, const Context& context) const {
    if (last_step_ == step) return false;
    if (has_time()) waited_ = context.now() - base_time_;
    if (every_.from_first && !last_step_) return true;
    const std::int64_t base = base_step_.value_or(0);
    const std::int64_t steps = every_.steps;
    if (steps > 0 && (every_.from_first ? step - base >= steps : detail::crossed(steps, base, step))) return true;
    return has_time() && waited_ >= every_.time;
  }

  Every every_;
  std::optional<std::int64_t> base_step_;
  std::optional<std::int64_t> last_step_;
  std::int64_t last_epoch_ = 0;
  Seconds base_time_{};
  /// As of the last look at the clock.
  mutable Seconds waited_{};
  Seconds waited_before_restart_{};
};

#ifdef TENTER_CORE_BODIES

TENTER_ENTRY_BODY void detail::require_period(const Every& every, std::string_view owner) {
  if (every.empty()) throw ValueError("{}: the period is zero; give 'every' some steps, epochs or time", owner);
  if (every.steps < 0 || every.epochs < 0 || !(every.time >= Seconds(0))) {
    throw ValueError("{}: the period is negative ({} steps, {} epochs, {} s)", owner, every.steps, every.epochs,
                     every.time.count());
  }
  if (every.from_first && every.steps > 0 && every.time > Seconds(0)) {
    throw ValueError("{}: 'from_first' takes a period in steps or in time, not both", owner);
  }
}

TENTER_COLD_BODY void Cadence::state(State& state) {
  state("base_step", base_step_);
  state("last_step", last_step_);
  state("last_epoch", last_epoch_);
  if (has_time()) state("seconds_waited", waited_);
  if (state.restoring()) waited_before_restart_ = waited_;
}

#endif

}  // namespace tenter
