// A wait in `before_run` that the run's deadline, a signal or a stop handle can end.
#pragma once

#include <algorithm>

#include "tenter/core/context.hpp"

namespace tenter::detail {

/// A signal handler cannot wake a condition variable, so a wait looks for a stop this often.
inline constexpr Seconds input_wait_slice{0.02};

/// `wait(time)` returns true once the input is there, or false after that time.
template <class B, class Wait>
void wait_for_input(const SessionRunContext<B>& context, Wait wait) {
  for (Seconds left = context.deadline().remaining(); !wait(std::min(left, input_wait_slice));) {
    context.check_stop();
    if ((left -= input_wait_slice) <= Seconds(0)) context.deadline().expire("waiting for input");
  }
}

}  // namespace tenter::detail
