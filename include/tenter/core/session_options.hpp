// The settings of a session, hooked or not.
#pragma once

#include <memory>

#include "tenter/core/clock.hpp"
#include "tenter/core/log.hpp"
#include "tenter/core/workers.hpp"

namespace tenter {

struct SessionOptions {
  /// The threads that one run may use. Results repeat bit for bit at a given count.
  int threads = 1;
  /// Lets the backend fuse ops and reuse buffers.
  bool optimize = true;
  /// A monitored session starts from the variables' initial values; false goes on from their current ones.
  bool initialize = true;
  /// How often a monitored session recovers from `AbortedError` or `UnavailableError` without getting further.
  int max_recoveries = 3;
  /// False drops the hooks that are `chief_only`.
  bool is_chief = true;
  /// The real clock if empty.
  std::shared_ptr<Clock> clock{};
  /// Standard output if empty.
  std::shared_ptr<Log> log{};
  /// The processes that train together, such as `MpiWorkers`. All but the first have `is_chief` false.
  std::shared_ptr<Workers> workers{};
  /// Where the program gives a hyperparameter another value than the run was started with, the program's wins.
  bool apply_settings = false;
  /// Trains on after an earlier launch's `request_stop_for_good`, early stop or convergence.
  bool lift_stop = false;
  /// How long a worker that has failed, or left its step, waits for the others to hear of it before it ends the job.
  Seconds worker_patience{30};
};

}  // namespace tenter
