// Takes snapshots and restores them. Hooks find and store them, so nothing here knows a file format.
#pragma once

#include <optional>

#include "tenter/core/engine/relaunch.hpp"
#include "tenter/core/session_options.hpp"

#ifdef TENTER_CORE_BODIES
#include <string>
#include <utility>

#include "tenter/core/engine/handover.hpp"
#endif

namespace tenter::detail {

class Snapshots {
 public:
  Snapshots(Model& model, Parts& parts, HookList& hooks, const SessionOptions& options)
      : model_(model), parts_(parts), hooks_(hooks), options_(options), relaunch_(model, parts, hooks, options) {}

  /// Keeps the loop's state as `begin` has left it.
  void remember_start();
  /// Puts the model and the loop back to that.
  void return_to_start();

  /// Asks the hooks for one. Every worker gets all of it.
  std::optional<StateDict> find();
  /// Restores this worker's part of it. Without one, every worker takes over the chief's weights.
  void start_from(std::optional<StateDict>&& snapshot);

  /// Asks every hook whether it may, has the sinks sync, and hands a snapshot to the hooks that wanted one.
  void save();

 private:
  /// Saves to `target` or restores from `source` all that is not the model's.
  void visit_loop(StateDict* target, const StateDict* source);
  StateDict own_part(StateDict&& job);
  bool state_may_be_saved();
  StateDict take();
  bool is_first_worker() const { return !options_.workers || options_.workers->rank() == 0; }
  void forget_who_asked();

  Model& model_;
  Parts& parts_;
  HookList& hooks_;
  const SessionOptions& options_;
  Relaunch relaunch_;
  StateDict at_start_;
  /// The fields of the run as the last launch left them, for those that no piece of this launch visits.
  StateDict of_run_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void Snapshots::visit_loop(StateDict* target, const StateDict* source) {
  const auto visitor = [&](std::string_view prefix) {
    return target ? State::saving_to(*target, std::string(prefix))
                  : State::restoring_from(*source, std::string(prefix));
  };
  State loop = visitor(loop_prefix);
  loop("position", parts_.position);
  loop("metrics", parts_.metrics);
  State verdict = visitor(verdict_prefix);
  parts_.requests.state(verdict);
  for (HookSlot& slot : hooks_.slots()) {
    State fields = visitor(fmt::format("{}{}{}", hooks_prefix, slot.key, field_separator));
    hooks_.call(slot, Phase::state, [&] {
      slot.hook->kept_state(fields);
      slot.hook->state(fields);
    });
  }
}

TENTER_COLD_BODY void Snapshots::remember_start() {
  visit_loop(&at_start_, nullptr);
  for (auto& [name, tensor] : at_start_) tensor = tensor.owned();
  relaunch_.note_settings(at_start_);
}

TENTER_COLD_BODY void Snapshots::return_to_start() {
  model_.initialize();
  visit_loop(nullptr, &at_start_);
  forget_who_asked();
}

TENTER_COLD_BODY void Snapshots::forget_who_asked() {
  for (HookSlot& slot : hooks_.slots()) slot.wants_save = false;
}

TENTER_COLD_BODY std::optional<StateDict> Snapshots::find() {
  Model::Payload found;
  for (HookSlot& slot : hooks_.slots()) {
    if (!found.snapshot && is_first_worker()) hooks_.send(slot, Phase::restore, found);
  }
  parts_.coordinator->distribute(found.snapshot);
  return std::move(found.snapshot);
}

TENTER_COLD_BODY void Snapshots::start_from(std::optional<StateDict>&& snapshot) {
  parts_.life.set_restored(snapshot.has_value());
  of_run_.clear();
  const auto keep_run_fields = [&](const StateDict& from) {
    for (auto it = from.lower_bound(run_prefix); it != from.end() && it->first.starts_with(run_prefix); ++it) {
      if (!it->first.ends_with(setting_suffix) || &from == &at_start_) of_run_[it->first] = it->second.owned();
    }
  };
  keep_run_fields(at_start_);
  if (!snapshot) {
    relaunch_.stop_speaking();
    StateDict weights;
    const auto read = [&](StateDict& own) { model_.save(own, StateScope::weights); };
    if (parts_.coordinator->read_chiefs(weights, read)) model_.load(weights, StateScope::weights);
    return;
  }
  StateDict saved = own_part(*std::move(snapshot));
  const auto step = saved.find(step_key);
  if (step == saved.end()) throw ValueError("cannot resume from weights alone: there is no '{}'", step_key);
  // On a copy, so that a checkpoint with epochs of another length is refused before the model is touched.
  Position trial = parts_.position;
  State::restoring_from(saved, std::string(loop_prefix))("position", trial);

  relaunch_.compare_settings(at_start_, saved);
  relaunch_.compare_kernels(saved);
  const std::vector<std::string> resized = relaunch_.resized_objects(at_start_, saved);
  model_.load(saved, StateScope::all);
  model_.set_step(stored_number<std::int64_t>(step->second));
  relaunch_.compare_parameters(at_start_, saved);
  visit_loop(nullptr, &saved);
  keep_run_fields(saved);
  for (const std::string& line : resized) relaunch_.say(Log::Level::info, line);
  relaunch_.compare_hooks(at_start_, saved);
  relaunch_.stop_speaking();
}

TENTER_COLD_BODY StateDict Snapshots::own_part(StateDict&& job) {
  const int rank = options_.workers ? options_.workers->rank() : 0;
  const int workers = options_.workers ? options_.workers->size() : 1;
  Handover handover(std::move(job));
  parts_.life.set_saved_workers(handover.saved_workers());
  if (handover.saved_workers() == workers) return handover.own_part(rank);

  Handover::Program program{.state = at_start_};
  model_.save(program.state, StateScope::all);
  model_.save(program.weights, StateScope::weights);
  model_.save(program.generators, StateScope::random);
  program.chiefs_generators = program.generators;
  parts_.coordinator->read_chiefs(program.chiefs_generators, [](StateDict&) {});
  for (const HookSlot& slot : hooks_.slots()) program.hooks.insert(slot.key);
  StateDict own = handover.shared_out(rank, workers, program);
  relaunch_.say(Log::Level::info, handover.remark(workers));
  return own;
}

TENTER_COLD_BODY bool Snapshots::state_may_be_saved() {
  Coordinator& coordinator = *parts_.coordinator;
  const auto diverged = [&] { return coordinator.stopping() && parts_.requests.stops_as(Reason::diverged); };
  if (diverged()) return false;
  Model::Payload answer{.may_save = !model_.tainted()};
  if (!answer.may_save) options_.log->warn("not saving: an error left the state half updated");
  for (HookSlot& slot : hooks_.slots()) {
    if (answer.may_save) hooks_.send(slot, Phase::may_save, answer);
  }
  if (answer.may_save) hooks_.send(Phase::sync);
  return coordinator.agree_to_save(answer.may_save) && !diverged() && !parts_.requests.rollback();
}

TENTER_COLD_BODY StateDict Snapshots::take() {
  StateDict snapshot;
  model_.save(snapshot, StateScope::all);
  const auto first = snapshot.lower_bound(loop_prefix);
  if (first != snapshot.end() && first->first.starts_with(loop_prefix)) {
    throw ValueError("cannot save '{}': names that start with '{}' are reserved", first->first, loop_prefix);
  }
  for (const auto& [key, tensor] : of_run_) snapshot[key] = tensor;
  visit_loop(&snapshot, nullptr);
  snapshot[std::string(step_key)] = model_.step();
  if (std::string kernels = model_.kernels(); !kernels.empty()) State::saving_to(snapshot)(kernels_key, kernels);
  parts_.coordinator->collect(snapshot);
  return snapshot;
}

TENTER_COLD_BODY void Snapshots::save() {
  parts_.requests.set_save(false);
  if (!state_may_be_saved()) return forget_who_asked();
  Model::Payload payload{.snapshot = take()};
  if (!is_first_worker()) forget_who_asked();
  hooks_.send_regardless(Phase::save, std::move(payload));
  parts_.coordinator->wait_for_save();
}

#endif

}  // namespace tenter::detail
