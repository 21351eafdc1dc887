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

  /// Notes the model's entries that a resume has read from a file, until `release_files`.
  void note_restored(const Entries& saved);
  /// A copy of the model's state. What is still as in those entries, or in `saved_state`, stays in the file.
  StateDict keep_state_of(const Model& model) const;
  /// Before the first step after a resume, and at the close.
  void release_files() {
    if (!restored_.empty()) restored_.clear();
  }

 private:
  StateDict state_;
  StateDict restored_;
  std::optional<std::int64_t> step_;
  bool is_large_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/stored_elements.hpp"

namespace tenter::detail {

inline bool is_too_large_to_hold(const StateDict& state) {
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : state) bytes += stored_size(tensor);
  return bytes > (std::size_t{16} << 20U);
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
  UnreadEntries unread{state_};
  if (state.restoring() || !step) state("state", unread);
  if (!state.restoring()) return;
  const bool may_stay_in_file = is_too_large_to_hold(state_);
  for (auto& [name, tensor] : state_) {
    if (!may_stay_in_file || !is_in_file(tensor)) tensor = tensor.owned();
  }
}

TENTER_COLD_BODY void EpochOpening::note_restored(const Entries& saved) {
  restored_.clear();
  for (const auto& [key, entry] : saved) {
    if (entry.is_of_model() && is_in_file(entry.value)) restored_[key] = entry.value;
  }
}

TENTER_COLD_BODY StateDict EpochOpening::keep_state_of(const Model& model) const {
  StateDict kept = state_of(model);
  for (auto& [name, tensor] : kept) {
    for (const StateDict* entries : {&restored_, &state_}) {
      const auto found = entries->find(name);
      if (is_in_file(tensor) || found == entries->end() || !is_in_file(found->second)) continue;
      if (stored_type_of(found->second).name == stored_type_of(tensor).name && digest(found->second) == digest(tensor))
        tensor = found->second;
    }
    if (!is_in_file(tensor)) tensor = tensor.owned();
  }
  return kept;
}

}  // namespace tenter::detail

#endif
