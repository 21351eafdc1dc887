// Says at the end, in one line, where the time of this launch has gone. `TimingReportHook` goes into every hook.
#pragma once

#include <array>
#include <cstddef>

#include "tenter/core/hook.hpp"

namespace tenter {

/// As in "12.4 s: 3% input, 88% steps, 7% evaluation, 2% saving". A launch of under a second gets no line.
///
/// Input is the hooks of `Stage::input` and the range of the user's own loop. Evaluation starts with an
/// `evaluation_scope()`. Saving is the time that training waits for it. Steps are all the rest, hooks included.
template <class B = Graph>
class TimeShares : public SessionRunHook<B>, private ActivityMonitor {
 public:
  struct Options {};
  explicit TimeShares(Options = {}) {}

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  bool chief_only() const override { return true; }

  void begin(SessionRunContext<B>& context) override {
    context_ = &context;
    times_ = {};
    task_ = opening;
    context.add_monitor(*this);
  }

  void cleanup(const Outcome&) override {
    if (task_ == opening) return;
    times_[task_] += context_->clock().now() - since_;
    const Seconds total = times_[input] + times_[steps] + times_[evaluation] + times_[saving];
    if (total < Seconds(1)) return;
    const auto percent = [&](Task task) { return 100 * (times_[task] / total); };
    context_->log().info("{:.1f} s: {:.0f}% input, {:.0f}% steps, {:.0f}% evaluation, {:.0f}% saving", total.count(),
                         percent(input), percent(steps), percent(evaluation), percent(saving));
  }

 private:
  enum Task : std::size_t { input, steps, evaluation, saving, opening };

  void enter(const Activity& activity) override {
    const bool begins_step = activity.phase == "before_run" || activity.phase == "next";
    if (task_ == opening && !begins_step && activity.kind != Activity::Kind::compute) return;
    const bool saves = activity.phase == "may_save" || activity.phase == "sync" || activity.phase == "save";
    turn_to(saves ? saving : begins_step && activity.kind == Activity::Kind::input ? input : steps);
  }
  void leave(const Activity&) override {
    if (task_ != opening) turn_to(steps);
  }
  void evaluate() override {
    if (task_ != opening) turn_to(evaluation);
  }
  bool follows_hooks() const override { return false; }

  /// The clock is read only when the task changes.
  void turn_to(Task task) {
    if (task == task_) return;
    const Seconds now = context_->clock().now();
    times_[task_] += now - since_;
    since_ = now;
    task_ = task;
  }

  SessionRunContext<B>* context_ = nullptr;
  std::array<Seconds, opening + 1> times_{};
  Task task_ = opening;
  Seconds since_{};
};

}  // namespace tenter
