// The settings of a session, hooked or not.
#pragma once

#include <memory>
#include <optional>

#include "tenter/core/clock.hpp"
#include "tenter/core/log.hpp"
#include "tenter/core/workers.hpp"

namespace tenter {

struct SessionOptions {
  /// The threads that one run may use. Results repeat bit for bit at a given count.
  int threads = 1;
  /// Lets the backend fuse ops and reuse buffers.
  bool optimize = true;
  /// True starts a monitored session from the variables' initial values, and false goes on from their current ones. If
  /// empty it starts from the initial values too, but never discards trained weights: with those, and no checkpoint,
  /// the first update is refused.
  std::optional<bool> initialize{};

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
  /// Where the program gives a hyperparameter another value than it did in the last launch, the program's wins, unless
  /// this is false. True also lets it win where a checkpoint of 0.1.0 does not tell who changed the value.
  std::optional<bool> apply_settings{};

  /// Trains on after an earlier launch's `request_stop_for_good`, such as an early stop.
  bool lift_stop = false;
  /// How long a worker that has failed, or left its step, waits for the others to hear of it before it ends the job.
  Seconds worker_patience{30};
};

}  // namespace tenter
