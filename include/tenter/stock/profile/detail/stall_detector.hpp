// Remembers what the training thread is doing and since when, so that another thread can tell if it is stuck.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "tenter/core/activity.hpp"
#include "tenter/core/clock.hpp"
#include "tenter/core/detail/format.hpp"

namespace tenter::detail {

class StallDetector : public ActivityMonitor {
 public:
  StallDetector(const Clock& clock, Seconds limit) : clock_(clock), limit_(limit) {}

  void enter(const Activity& activity) override { note(activity, true); }
  void leave(const Activity& activity) override { note(activity, false); }

  /// From any thread. Describes a stall once it passes the limit, and again each time that it has doubled.
  std::optional<std::string> check() {
    const std::lock_guard lock(mutex_);
    const Seconds stalled = clock_.now() - since_;
    if (!activity_ || stalled < next_report_) return std::nullopt;
    next_report_ = 2 * stalled;
    return fmt::format("no progress for {:.4g} s in {}{} ({}, step {})", stalled.count(),
                       inside_ ? "" : "the caller's code, after ", activity_->who, activity_->phase, activity_->step);
  }

 private:
  void note(const Activity& activity, bool inside) {
    const std::lock_guard lock(mutex_);
    activity_ = activity;
    inside_ = inside;
    since_ = clock_.now();
    next_report_ = limit_;
  }

  const Clock& clock_;
  const Seconds limit_;
  std::mutex mutex_;
  std::optional<Activity> activity_;
  bool inside_ = false;
  Seconds since_{};
  Seconds next_report_{};
};

}  // namespace tenter::detail
