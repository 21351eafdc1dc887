// The model's state as an epoch of the user's own loop opened. A resume runs the code above the inner loop on it again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tenter/core/engine/model.hpp"
#include "tenter/core/snapshot.hpp"

namespace tenter::detail {

/// A small state is held in memory, and is part of each checkpoint within the epoch. A large one is the checkpoint from
/// before the epoch, which a saver writes, keeps, and hands back through `with_epoch_opening`.
class EpochOpening {
 public:
  /// Once a model has been large, it counts as such.
  bool is_large() const { return is_large_; }
  void measure(const Model& model);
  void open(const Model& model);
  void close() {
    state_.clear();
    step_.reset();
  }

  /// Empty if it is not at hand.
  const StateDict& saved_state() const { return state_; }
  /// For a large state, within an epoch: the step of that checkpoint.
  std::optional<std::int64_t> step_of_checkpoint() const { return is_large_ ? step_ : std::nullopt; }
  /// After a resume.
  void release_if_large() {
    if (is_large_) state_.clear();
  }

  void state(State& state);

 private:
  StateDict state_;
  std::optional<std::int64_t> step_;
  bool is_large_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/stored_elements.hpp"

namespace tenter::detail {

inline bool is_too_large_to_hold(const StateDict& state) {
  constexpr std::uint64_t most_bits = std::uint64_t{16} << 23U;  // 16 MiB
  std::uint64_t bits = 0;
  for (const auto& [name, tensor] : state)
    bits += static_cast<std::uint64_t>(tensor.size()) * stored_type_of(tensor).bits;
  return bits > most_bits;
}

TENTER_COLD_BODY void EpochOpening::measure(const Model& model) {
  is_large_ = is_large_ || is_too_large_to_hold(state_of(model));
}

TENTER_COLD_BODY void EpochOpening::open(const Model& model) {
  step_ = model.step();
  state_ = is_large_ ? StateDict() : state_of(model);
  // One that has only now grown large has no checkpoint from before this epoch.
  if (is_too_large_to_hold(state_)) step_.reset();
  is_large_ = is_large_ || !step_;
  for (auto& [name, tensor] : state_) {
    const StoredElements* elements = stored_elements(tensor);
    tensor = elements && elements->is_on_device() ? elements->device_copy() : tensor.owned();
  }
}

TENTER_COLD_BODY void EpochOpening::state(State& state) {
  std::optional<std::int64_t> step = step_of_checkpoint();
  state("step", step);
  if (state.restoring()) step_ = step;
  if (state.restoring() && step) is_large_ = true;
  if (state.restoring() || !step) state("state", state_);
}

}  // namespace tenter::detail

#endif
