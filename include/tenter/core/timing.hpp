// When a hook ticks. A hook states its `Timing`, and the engine calls its `tick` whatever else it overrides.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tenter/core/cadence.hpp"
#include "tenter/core/detail/phase.hpp"

namespace tenter {

/// Which of the hook's own events a tick follows.
enum class Moment {
  /// `after_step` for a period in steps or time, and `trigger_epoch` for one in epochs.
  after_step,
  /// `after_run` and `after_epoch`: ahead of whatever evaluates or saves that step. For averages and summaries.
  after_run,
};

/// A hook never ticks twice for one step's work. A tick counts once it has returned, unless it calls
/// `context.postpone_tick()`; so a resume repeats one that preemption cut short. `context.request_tick()` adds one
/// after the event under way, which leaves the period as it is.
struct Timing {
  /// If empty, the hook has no period.
  Every every{};
  /// If given, it takes the place of `every` in a run that has no epochs.
  Every without_epochs{};
  /// Also ticks after `after_create_session`, unless the run has had a tick.
  bool at_start = false;
  /// Also ticks after `after_loop` or `end`, unless it has at that step.
  bool at_end = false;
  Moment moment = Moment::after_step;
  /// An epoch that closes within a second of the last tick gets none: once the launch has had 20 ticks, or from its
  /// start if `max_epoch` is over 100.
  bool thins_out = false;

  bool empty() const { return every.empty() && !at_start && !at_end; }
  bool needs_steps() const { return every.counts_steps() || without_epochs.counts_steps(); }
  bool needs_epochs() const { return every.epochs > 0 && without_epochs.empty(); }
};

namespace detail {

/// One hook's timing as a run goes on. `Context` is a `SessionRunContext`.
class Ticker {
 public:
  Ticker() = default;
  /// `owner` names the hook in errors.
  Ticker(const Timing& timing, std::string_view owner);

  /// The event that a tick for a period in steps or time follows, if there is such a period.
  std::optional<Phase> step_event() const {
    if (!timing_.needs_steps()) return std::nullopt;
    return timing_.moment == Moment::after_run ? Phase::after_run : Phase::after_step;
  }
  const Every& period() const { return cadence_.every(); }
  bool is_idle() const { return timing_.empty(); }
  std::optional<std::int64_t> last_tick() const { return cadence_.last_step(); }

  /// The whole rule: whether a tick goes with `event`.
  template <class Context>
  bool is_due(Phase event, const Context& context) const {
    const bool is_early = timing_.moment == Moment::after_run;
    switch (event) {
      case Phase::after_create_session:
        return timing_.at_start && !last_tick();
      case Phase::after_run:
        return is_early && cadence_.due(context);
      case Phase::after_step:
        return !is_early && cadence_.due(context);
      case Phase::after_epoch:
        return is_early && is_due_for_epoch(context);
      case Phase::trigger_epoch:
        return !is_early && is_due_for_epoch(context);
      case Phase::after_loop:
      case Phase::end:
        return timing_.at_end && last_tick() != context.step();
      default:
        return false;
    }
  }

  /// In `before_run`. Any step may be the last of an epoch whose length is not known.
  template <class Context>
  bool may_follow_run(const Context& context) const {
    return cadence_.due_next(context) || (!context.steps_per_epoch() && cadence_.includes_epoch(context.epoch_num()));
  }

  /// Whether a tick for the weights as they are is still to come. `amid_update` is true in the body of the user's own
  /// loop, where the hooks have yet to hear of the update.
  template <class Context>
  bool is_outstanding(const Context& context, bool amid_update) const {
    const bool epoch_is_closing = context.ends_epoch() && context.finished_epochs() < context.epoch_num();
    if (epoch_is_closing && cadence_.due_epoch(context)) return true;
    return amid_update && cadence_.every().steps > 0 && cadence_.due_next(context);
  }

  /// Once it is known whether the run has epochs.
  void choose_period(bool has_epochs) {
    cadence_.set_every(has_epochs || timing_.without_epochs.empty() ? timing_.every : timing_.without_epochs);
  }

  template <class Context>
  void start(const Context& context) {
    cadence_.start(context);
  }
  template <class Context>
  void count_tick(const Context& context) {
    if (timing_.thins_out) {
      if (last_tick() != context.step()) ++ticks_;
      time_of_last_tick_ = context.now();
    }
    cadence_.mark(context);
  }

  void state(State& state);

 private:
  template <class Context>
  bool is_due_for_epoch(const Context& context) const {
    if (!cadence_.due_epoch(context)) return false;
    const std::int64_t ticks_before_thinning = context.max_epoch().value_or(0) > 100 ? 1 : 20;
    return ticks_ < ticks_before_thinning || context.now() - time_of_last_tick_ >= Seconds(1);
  }

  Timing timing_;
  Cadence cadence_;
  /// Of this launch, and only for a timing that thins out.
  std::int64_t ticks_ = 0;
  Seconds time_of_last_tick_{};
};

}  // namespace detail

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY detail::Ticker::Ticker(const Timing& timing, std::string_view owner) : timing_(timing) {
  if (!timing.without_epochs.empty()) detail::require_period(timing.without_epochs, owner);
  if (!timing.every.empty()) cadence_ = Cadence(timing.every, owner);
}

TENTER_COLD_BODY void detail::Ticker::state(State& state) {
  if (is_idle()) return;
  state.setting("every", to_string(timing_.every));
  cadence_.state(state);
}

#endif

}  // namespace tenter
