// Time as tenter sees it. Every piece reads an injected clock, so that tests need not wait.
#pragma once

#include <atomic>
#include <chrono>
#include <string_view>
#include <thread>

#include "tenter/core/errors.hpp"

namespace tenter {

/// Any std::chrono duration converts to this.
using Seconds = std::chrono::duration<double>;

/// The real clock, and the base of all others.
class Clock {
 public:
  virtual ~Clock() = default;
  /// Never goes back; the origin is arbitrary.
  virtual Seconds now() const { return std::chrono::steady_clock::now().time_since_epoch(); }
  /// Since 1970, for time stamps in files.
  virtual Seconds wall_time() const { return std::chrono::system_clock::now().time_since_epoch(); }
  virtual void sleep_for(Seconds time) { std::this_thread::sleep_for(time); }
};

/// Moves only when told to, or slept on.
class ManualClock : public Clock {
 public:
  Seconds now() const override { return Seconds(now_.load()); }
  Seconds wall_time() const override { return now(); }
  void sleep_for(Seconds time) override { advance(time); }
  void advance(Seconds time) {
    // libc++ before 18 has no += for an atomic double.
    double before = now_;
    while (!now_.compare_exchange_weak(before, before + time.count())) continue;
  }

 private:
  std::atomic<double> now_ = 0;
};

/// When a run must be over. Code that may block or take long waits through it, or calls `check`.
class Deadline {
 public:
  /// Never expires.
  Deadline() = default;
  /// Expires `timeout` from now; zero means never.
  Deadline(const Clock& clock, Seconds timeout)
      : clock_(timeout > Seconds(0) ? &clock : nullptr),
        timeout_(timeout),
        end_(clock_ ? clock.now() + timeout : Seconds(0)) {}

  bool is_set() const { return clock_ != nullptr; }
  Seconds remaining() const { return clock_ ? end_ - clock_->now() : Seconds::max(); }

  /// Throws `DeadlineExceededError` if the time is up. `activity` completes "while ...".
  void check(std::string_view activity) const {
    if (clock_ && remaining() <= Seconds(0)) expire(activity);
  }

  /// Waits on a condition variable until `ready()`, or throws when the time is up.
  template <class Condition, class Lock, class Ready>
  void wait(Condition& condition, Lock& lock, Ready ready, std::string_view activity) const {
    if (!clock_) return condition.wait(lock, ready);
    constexpr Seconds longest{1e9};  // much more would overflow the clock's count of nanoseconds
    if (!condition.wait_for(lock, remaining() < longest ? remaining() : longest, ready)) expire(activity);
  }

  [[noreturn]] void expire(std::string_view activity) const {
    throw DeadlineExceededError("the run passed its deadline of {:g} ms while {}", timeout_.count() * 1e3, activity);
  }

 private:
  const Clock* clock_ = nullptr;
  Seconds timeout_{};
  Seconds end_{};
};

}  // namespace tenter
