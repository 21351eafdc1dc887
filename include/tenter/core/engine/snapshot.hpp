// The layout of a snapshot: the model's state under its own names, and the loop's under "tenter/".
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/engine/hook_list.hpp"
#include "tenter/core/engine/run_state.hpp"
#include "tenter/core/log.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

/// Visits all that is not the model's. `visitor(prefix)` makes a `State` that saves or restores.
template <class B, class Visitor>
void visit_loop(RunState& run, HookList<B>& hooks, Visitor visitor) {
  State state = visitor(std::string(loop_prefix));
  state("position", run.position);
  state("metrics", run.metrics);
  hooks.each("state", [&](auto& slot) {
    State fields = visitor(std::string(hooks_prefix).append(slot.key).append(field_separator));
    slot.hook->state(fields);
  });
}

template <class B>
StateDict save_loop(RunState& run, HookList<B>& hooks) {
  StateDict snapshot;
  visit_loop(run, hooks, [&](std::string prefix) { return State::saving_to(snapshot, std::move(prefix)); });
  return snapshot;
}

template <class B>
void restore_loop(const StateDict& snapshot, RunState& run, HookList<B>& hooks) {
  visit_loop(run, hooks, [&](std::string prefix) { return State::restoring_from(snapshot, std::move(prefix)); });
}

template <class B>
StateDict take_snapshot(const B& backend, RunState& run, HookList<B>& hooks) {
  StateDict snapshot;
  backend.save(snapshot, StateScope::all);
  if (const auto first = snapshot.lower_bound(loop_prefix);
      first != snapshot.end() && first->first.starts_with(loop_prefix)) {
    throw ValueError("cannot save '{}': names that start with '{}' are reserved", first->first, loop_prefix);
  }
  snapshot.merge(save_loop(run, hooks));
  snapshot.emplace(step_key, backend.step());
  return snapshot;
}

inline void check_epoch_length(std::optional<std::int64_t> saved, std::optional<std::int64_t> now) {
  if (!saved || !now || saved == now) return;
  throw ValueError(
      "the checkpoint has {} steps an epoch, but this run has {}; go back to that, or start afresh in "
      "another directory",
      *saved, *now);
}

template <class B>
void warn_of_orphans(const StateDict& snapshot, HookList<B>& hooks, Log& log) {
  std::set<std::string> owners;
  for (const auto& [key, tensor] : snapshot) {
    if (!key.starts_with(hooks_prefix)) continue;
    owners.insert(key.substr(hooks_prefix.size(), key.rfind(field_separator) - hooks_prefix.size()));
  }
  for (const auto& slot : hooks.slots()) owners.erase(slot.key);
  for (const auto& owner : owners) log.warn("the checkpoint holds state for {}, which is not part of this run", owner);
}

template <class B>
void restore_snapshot(const StateDict& snapshot, B& backend, RunState& run, HookList<B>& hooks) {
  const auto step = snapshot.find(step_key);
  if (step == snapshot.end()) throw ValueError("cannot resume from weights alone: there is no '{}'", step_key);
  const auto steps_per_epoch = run.position.steps_per_epoch;
  Position saved;
  State::restoring_from(snapshot, std::string(loop_prefix))("position", saved);
  check_epoch_length(saved.steps_per_epoch, steps_per_epoch);

  backend.load(snapshot, StateScope::all);
  backend.set_step(step->second.reshaped({}).values<std::int64_t>()[0]);
  restore_loop(snapshot, run, hooks);
  if (steps_per_epoch) run.position.steps_per_epoch = steps_per_epoch;
}

}  // namespace tenter::detail
