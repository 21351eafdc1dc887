// Limits how long a launch takes, and how long the whole run does.
#pragma once

#include <optional>
#include <string>

#include "tenter/core/hook.hpp"

namespace tenter {

/// Give one or both. Each takes effect at the first step boundary after it, so leave room for a step and a save.
/// `launch` also cuts an evaluation short, which the next launch makes again.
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
    has_trained_ = false;
    earlier_launches_.reset();
  }

  /// A roll-back gives no time back.
  void after_create_session(SessionRunContext<B>& context) override {
    if (!earlier_launches_) earlier_launches_ = used_;
    stop_if_used_up(context);
  }
  /// Only once this launch has trained, so that an evaluation which outlasts the limit cannot hold the run up for ever.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (options_.launch && !has_trained_)
      context.preempt_long_work_at(*launched_at_ + *options_.launch, why_launch_ends());
    has_trained_ = true;
    return {};
  }
  void after_step(SessionRunContext<B>& context) override { check_limits(context); }
  void trigger_epoch(SessionRunContext<B>& context) override { check_limits(context); }

 private:
  void check_limits(SessionRunContext<B>& context) {
    const Seconds now = context.clock().now();
    used_ = *earlier_launches_ + now - opened_at_;
    const bool ends_anyway =
        context.steps_remaining() == 0 || (context.max_epoch() == context.epoch_num() && context.ends_epoch());
    if (ends_anyway) return;
    stop_if_used_up(context);
    if (!options_.launch || now - *launched_at_ < *options_.launch) return;
    context.request_stop(why_launch_ends(), Reason::preempted);
  }

  std::string why_launch_ends() const {
    return fmt::format("this launch has had its {:g} s", options_.launch->count());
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
  bool has_trained_ = false;
  std::optional<Seconds> earlier_launches_;
};

}  // namespace tenter
