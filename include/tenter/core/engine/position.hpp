// Where a training stands within its epochs. A checkpoint stores all of it; nothing is derived from the step.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tenter/core/state.hpp"

namespace tenter::detail {

/// The events between two steps, in order. Checkpoints store these numbers.
enum class Boundary { none = 0, after_step = 1, after_epoch = 2, trigger_epoch = 3 };

struct Position {
  std::int64_t epoch = 0;
  std::int64_t local_step = -1;
  std::optional<std::int64_t> steps_per_epoch{};
  bool epoch_open = false;
  /// How far the last run that moved the global step moved it.
  std::int64_t stride = 1;

  /// The event that preemption cut short, and the hook at which it goes on.
  Boundary pending = Boundary::none;
  std::string pending_hook{};
  bool closes_epoch = false;

  /// The backend's generators at the start of the epoch, from which a user's own loader is replayed.
  StateDict epoch_random{};

  void state(State& state) {
    state("epoch", epoch);
    state("local_step", local_step);
    state("steps_per_epoch", steps_per_epoch);
    state("epoch_open", epoch_open);
    state("stride", stride);
    state("pending", pending);
    state("pending_hook", pending_hook);
    state("closes_epoch", closes_epoch);
    state("epoch_random", epoch_random);
  }
};

/// What a trainer tells the engine about its epochs.
struct EpochPlan {
  std::int64_t starting_epoch = 1;
  std::optional<std::int64_t> max_epoch{};
  std::optional<std::int64_t> steps_per_epoch{};
  /// The user's own range decides where an epoch ends.
  bool own_loop = false;
};

}  // namespace tenter::detail
