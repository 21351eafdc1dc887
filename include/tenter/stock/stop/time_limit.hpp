// Limits how long a launch takes, and how long the whole run does.
#pragma once

#include <optional>

#include "tenter/core/hook.hpp"

namespace tenter {

/// Give one or both. Each takes effect at the first step boundary after it, so leave room for a step and a save.
struct TimeLimitOptions {
  /// Counted from the opening of this piece's first session, so give the trainers of a sweep one `shared_ptr`. It
  /// preempts: the run is saved, and the exit code is 75.
  std::optional<Seconds> launch{};
  /// The sum over all launches, without the time between them. It ends the run, until a relaunch has a larger one.
  std::optional<Seconds> total{};
};

/// The chief's clock decides. Time that a kill takes back, with the steps since the last checkpoint, is not counted.
template <class B = Graph>
class TimeLimit : public SessionRunHook<B> {
 public:
  using Options = TimeLimitOptions;
  explicit TimeLimit(const Options& options) : options_(options) {
    if (!options.launch && !options.total) throw ValueError("TimeLimit: give 'launch', 'total' or both");
    for (const std::optional<Seconds>& limit : {options.launch, options.total}) {
      if (limit && !(*limit > Seconds(0))) {
        throw ValueError("TimeLimit: a limit must be positive, not {} s", limit->count());
      }
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return true; }
  void state(State& state) override {
    state.setting("total", options_.total);
    state("used", used_);
  }

  void begin(SessionRunContext<B>& context) override {
    opened_at_ = context.clock().now();
    if (!launched_at_) launched_at_ = opened_at_;
    used_ = {};
    earlier_launches_.reset();
  }

  /// A roll-back gives no time back.
  void after_create_session(SessionRunContext<B>& context) override {
    if (!earlier_launches_) earlier_launches_ = used_;
    stop_if_used_up(context);
  }
  void after_step(SessionRunContext<B>& context) override { look(context); }
  void trigger_epoch(SessionRunContext<B>& context) override { look(context); }

 private:
  void look(SessionRunContext<B>& context) {
    const Seconds now = context.clock().now();
    used_ = *earlier_launches_ + now - opened_at_;
    const bool ends_anyway = context.steps_remaining() == 0 || (context.max_epoch() == context.epoch_num() &&
                                                                context.steps_per_epoch() == context.local_step() + 1);
    if (ends_anyway) return;
    stop_if_used_up(context);
    if (!options_.launch || now - *launched_at_ < *options_.launch) return;
    context.request_stop(fmt::format("this launch has had its {:g} s", options_.launch->count()), Reason::preempted);
  }

  void stop_if_used_up(SessionRunContext<B>& context) const {
    if (!options_.total || used_ < *options_.total) return;
    context.request_stop(
        fmt::format("the run has had its {:g} s; a larger 'total' trains on", options_.total->count()));
  }

  Options options_;
  std::optional<Seconds> launched_at_;
  Seconds opened_at_{};
  Seconds used_{};
  std::optional<Seconds> earlier_launches_;
};

}  // namespace tenter
