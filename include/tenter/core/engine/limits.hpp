// How far a training may go, and how long one run may take.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "tenter/core/clock.hpp"

namespace tenter::detail {

inline constexpr std::int64_t no_step_limit = std::numeric_limits<std::int64_t>::max();

class Limits {
 public:
  void limit_steps(std::int64_t last_step) { last_step_ = std::min(last_step_, last_step); }
  /// Hooks set it again each time that the session starts over.
  void forget_step_limit() { last_step_ = no_step_limit; }
  std::int64_t steps_remaining(std::int64_t step) const {
    return last_step_ == no_step_limit ? no_step_limit : std::max<std::int64_t>(0, last_step_ - step);
  }

  void limit_run_time(Seconds timeout) {
    if (run_timeout_ == Seconds(0) || timeout < run_timeout_) run_timeout_ = timeout;
  }
  /// Zero for none.
  Seconds run_timeout() const { return run_timeout_; }

  /// That of the run under way.
  const Deadline& deadline() const { return deadline_; }
  /// Brings it forward to `timeout` from now, unless that is zero or later.
  void tighten_deadline(const Clock& clock, Seconds timeout) {
    if (timeout.count() > 0 && timeout < deadline_.remaining()) deadline_ = Deadline(clock, timeout);
  }
  void lift_deadline() { deadline_ = {}; }

 private:
  std::int64_t last_step_ = no_step_limit;
  Seconds run_timeout_{};
  Deadline deadline_;
};

}  // namespace tenter::detail
