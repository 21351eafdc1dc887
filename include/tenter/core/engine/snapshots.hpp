// Takes snapshots and restores them. Hooks find and store them, so nothing here knows a file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/engine/learning_watch.hpp"
#include "tenter/core/engine/relaunch.hpp"
#include "tenter/core/session_options.hpp"

#ifdef TENTER_CORE_BODIES
#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/engine/workers/handover.hpp"
#endif

namespace tenter::detail {

class Snapshots {
 public:
  Snapshots(Model& model, Parts& parts, HookList& hooks, LearningWatch& learning, const SessionOptions& options)
      : model_(model),
        parts_(parts),
        hooks_(hooks),
        learning_(learning),
        options_(options),
        relaunch_(hooks, parts, options) {}

  /// Keeps all but the model's state as `begin` has left it.
  void remember_start();
  /// Puts the model and the loop back to that.
  void return_to_start();

  /// Asks the hooks for one. Every worker gets what it needs of it.
  std::optional<Snapshot> find();
  /// Restores this worker's part of it. Without one, every worker takes over the chief's weights.
  void start_from(std::optional<Snapshot>&& snapshot);

  /// Asks every hook whether it may, has the sinks sync, and hands a snapshot to the hooks that wanted one.
  void save();

 private:
  /// Gives the `State` for the fields of one owner.
  using Visitors = std::function<State(Owner, std::string_view piece)>;

  void start_afresh();
  void resume(const Entries& saved);
  Entries own_part(Snapshot&& job);
  void visit_loop(const Visitors& visitor_of);
  void visit_hook(HookSlot& slot, const Visitors& visitor_of);
  void keep_what_fits(StateDict& values, bool keeps_shapes);
  void check_shapes_without_identity(const Entries& saved) const;
  void restore_loop(const StateDict& values);
  void record_loop(Recording& recording);
  void record_model(Entries& entries);
  bool state_may_be_saved();
  Snapshot take();
  bool is_first_worker() const { return !options_.workers || options_.workers->rank() == 0; }
  void forget_who_asked();

  Model& model_;
  Parts& parts_;
  HookList& hooks_;
  LearningWatch& learning_;
  const SessionOptions& options_;
  Relaunch relaunch_;
  Recording program_;
  /// What the last launch left of the run's fields and its hyperparameters, for those that this one does not visit.
  Entries carried_over_;
  /// Of the model's entries, by name. Finding one out takes a save of the weights.
  std::map<std::string, EntryKind> kinds_;
};

#ifdef TENTER_CORE_BODIES

// What the engine, the backend and the hooks hold

TENTER_COLD_BODY void Snapshots::visit_loop(const Visitors& visitor_of) {
  State engine = visitor_of(Owner::engine, "");
  engine("position", parts_.position);
  if (parts_.position.own_loop()) engine("opening", parts_.opening);
  engine("metrics", parts_.metrics);
  engine("learning", learning_);
  engine("workers", *parts_.coordinator);
  if (parts_.stand_in.owner()) engine("stand_in", parts_.stand_in);
  engine.setting("threads", options_.threads);
  if (parts_.position.has_plan()) {
    engine.setting("max_epoch", parts_.position.max_epoch());
    engine.setting("max_steps", parts_.position.max_steps());
  }
  State backend = visitor_of(Owner::backend, "");
  model_.state(backend);
  for (HookSlot& slot : hooks_.slots()) visit_hook(slot, visitor_of);
}

TENTER_COLD_BODY void Snapshots::visit_hook(HookSlot& slot, const Visitors& visitor_of) {
  State period = visitor_of(Owner::period, slot.key);
  slot.ticker.state(period);
  State fields = visitor_of(Owner::piece, slot.key);
  hooks_.call(slot, Phase::state, [&] {
    if (slot.base_part) slot.base_part->state(fields);
    slot.hook->state(fields);
  });
}

TENTER_COLD_BODY void Snapshots::record_loop(Recording& recording) {
  visit_loop([&](Owner owner, std::string_view piece) { return saving_to(recording, owner, piece); });
  // The same entries as the position has written, but as what they are.
  for (const auto& [name, value] : parts_.position.epoch_random()) {
    put_entry(recording.entries, {Owner::engine, "position/epoch_random", name, EntryKind::generator, value});
  }
  parts_.hyperparameters.save(recording);
  parts_.requests.save_verdicts(recording);
}

TENTER_COLD_BODY void Snapshots::restore_loop(const StateDict& values) {
  visit_loop([&](Owner owner, std::string_view piece) { return restoring_from(values, owner, piece); });
}

// Starting

TENTER_COLD_BODY void Snapshots::remember_start() {
  record_loop(program_);
  for (auto& [key, entry] : program_.entries) entry.value = entry.value.owned();
  parts_.launch.settings = settings_among(program_.entries);
}

TENTER_COLD_BODY void Snapshots::return_to_start() {
  model_.initialize();
  restore_loop(values_of(program_.entries));
  forget_who_asked();
}

TENTER_COLD_BODY std::optional<Snapshot> Snapshots::find() {
  // A checkpoint of the run's own goes before the one that it has branched from.
  const auto precedence = [](const StateDict& tensors) {
    const Snapshot snapshot = Snapshot::from_tensors(tensors);
    return std::pair(!snapshot.is_branch(), snapshot.step());
  };
  std::optional<StateDict> newest;
  for (HookSlot& slot : hooks_.slots()) {
    Model::Payload found;
    if (is_first_worker()) hooks_.send(slot, Phase::restore, found);
    if (!found.snapshot) continue;
    if (!newest || precedence(*found.snapshot) > precedence(*newest)) {
      newest = std::move(found.snapshot);
    }
  }
  std::optional<Snapshot> snapshot;
  if (newest) snapshot = Snapshot::from_tensors(*newest);
  parts_.coordinator->distribute(snapshot);
  return snapshot;
}

TENTER_COLD_BODY void Snapshots::start_from(std::optional<Snapshot>&& snapshot) {
  using Start = Lifecycle::Start;
  parts_.lifecycle.set_start(!snapshot ? Start::afresh : snapshot->is_branch() ? Start::branched : Start::resumed);
  carried_over_.clear();
  if (snapshot) {
    const std::int64_t step = snapshot->step();
    resume(own_part(*std::move(snapshot)));
    model_.set_step(step);
  } else {
    start_afresh();
  }
  relaunch_.conclude();
}

TENTER_COLD_BODY void Snapshots::start_afresh() {
  StateDict weights;
  const auto read = [&](StateDict& own) { model_.save(own, StateScope::weights); };
  if (parts_.coordinator->read_chiefs(weights, read)) model_.load(weights, StateScope::weights);
  parts_.hyperparameters.start_afresh();
  learning_.start_afresh();
}

TENTER_COLD_BODY void Snapshots::resume(const Entries& saved) {
  const bool is_branch = parts_.lifecycle.branched();
  StateDict values = values_of(saved);
  const bool is_another_program = relaunch_.check_identity(program_.entries, saved);
  if (!is_branch) check_shapes_without_identity(saved);
  relaunch_.compare_hooks(program_.entries, saved);
  if (is_branch || parts_.lifecycle.only_evaluates())
    keep_what_fits(values, starts_with_same_shapes(program_.entries, saved));
  // On a copy, so that a checkpoint with epochs of another length is refused before the model is touched.
  Position trial = parts_.position;
  restoring_from(values, Owner::engine, "")("position", trial);

  relaunch_.settle_verdicts(saved, relaunch_.compare_settings(program_.entries, saved));
  model_.load(values, StateScope::all);
  restore_loop(values);
  if (parts_.position.own_loop() && !parts_.position.lacks_epochs()) parts_.opening.note_restored(saved);
  const int workers = options_.workers ? options_.workers->size() : 1;
  if (is_another_program || parts_.lifecycle.saved_workers() != workers) parts_.opening.close();
  if (is_another_program && parts_.position.own_loop() && parts_.position.epoch_open() &&
      parts_.position.pending() == Boundary::none) {
    parts_.position.redo_epoch();
    parts_.position.keep_epoch_random({});
  }
  parts_.hyperparameters.resume(values, options_.apply_settings,
                                [&](Log::Level level, const std::string& line) { relaunch_.say(level, line); });
  for (const auto& [key, entry] : saved) {
    const bool is_the_runs = entry.owner == Owner::run || entry.owner == Owner::hyperparameter;
    if (!is_the_runs || entry.kind == EntryKind::setting || is_branch) continue;
    carried_over_[key] = entry;
    carried_over_[key].value = entry.value.owned();
  }
}

/// A tracked matrix takes its saved shape, and only the identity tells one that has grown from that of another model.
TENTER_COLD_BODY void Snapshots::check_shapes_without_identity(const Entries& saved) const {
  for (const auto& [key, entry] : saved) {
    if (entry.kind == EntryKind::identity) return;
  }
  for (const auto& [name, weight] : state_of(model_, StateScope::weights)) {
    const auto found = saved.find(name);
    if (found == saved.end() || weight.size() == 0 || weight.dtype() == DType::uint8 ||
        found->second.value.shape() == weight.shape())
      continue;
    throw ValueError("'{}' is {} in the program, but was saved as {}", name, to_string(weight.shape()),
                     to_string(found->second.value.shape()));
  }
}

/// Where a variable or a hook cannot take what was saved, `values` gets what the program has instead. With
/// `keeps_shapes`, a tensor of another shape has grown in training.
TENTER_COLD_BODY void Snapshots::keep_what_fits(StateDict& values, bool keeps_shapes) {
  parts_.position.allow_other_length();
  model_.notify(SessionNotice::Event::branching);
  const StateDict weights = state_of(model_, StateScope::weights);
  for (const auto& [name, own] : state_of(model_)) {
    Tensor& saved = values[name];
    if (saved.has_value() && keeps_shapes) continue;
    const bool takes_any_size = own.size() == 0 || own.dtype() == DType::uint8;
    if (saved.has_value() && saved.dtype() == own.dtype() && (saved.shape() == own.shape() || takes_any_size)) continue;
    if (weights.contains(name) && parts_.lifecycle.only_evaluates())
      throw ValueError("the checkpoint has no '{}' that fits the model", name);
    saved = own.owned();
    if (weights.contains(name))
      relaunch_.say(Log::Level::info, fmt::format("'{}' starts from the program's value", name));
  }
  const StateDict first_values = values_of(program_.entries);
  for (HookSlot& slot : hooks_.slots()) {
    try {
      visit_hook(slot, [&](Owner owner, std::string_view piece) { return restoring_from(values, owner, piece); });
    } catch (const ValueError&) {
      const std::string prefix = key_prefix(Owner::piece, slot.key);
      std::erase_if(values, [&](const auto& each) { return each.first.starts_with(prefix); });
      for (const auto& each : first_values) {
        if (each.first.starts_with(prefix)) values.insert(each);
      }
      if (parts_.lifecycle.branched()) relaunch_.say(Log::Level::info, fmt::format("{} starts anew", slot.key));
    }
  }
}

TENTER_COLD_BODY Entries Snapshots::own_part(Snapshot&& job) {
  const int rank = options_.workers ? options_.workers->rank() : 0;
  const int workers = options_.workers ? options_.workers->size() : 1;
  Handover handover(std::move(job));
  parts_.lifecycle.set_saved_workers(handover.saved_workers());
  if (handover.saved_workers() == workers) return handover.own_part(rank);

  Handover::Program program{program_, state_of(model_, StateScope::weights), state_of(model_, StateScope::random)};
  program.chiefs_generators = program.generators;
  parts_.coordinator->read_chiefs(program.chiefs_generators, [](StateDict&) {});
  for (const HookSlot& slot : hooks_.slots()) program.hooks.insert(slot.key);
  Entries own = handover.shared_out(rank, workers, program);
  relaunch_.say(Log::Level::info, handover.remark(workers));
  return own;
}

// Saving

TENTER_COLD_BODY void Snapshots::forget_who_asked() {
  for (HookSlot& slot : hooks_.slots()) slot.wants_save = false;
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
  const bool all_agree = coordinator.agree_to_save(answer.may_save);
  return all_agree && !diverged() && !parts_.requests.rollback();
}

TENTER_COLD_BODY void Snapshots::record_model(Entries& entries) {
  StateDict state = state_of(model_);
  bool has_new_names = false;
  for (const auto& [name, value] : state) {
    if (name.starts_with(reserved_prefix)) {
      throw ValueError("cannot save '{}': names that start with '{}' are reserved", name, reserved_prefix);
    }
    has_new_names = kinds_.emplace(name, EntryKind::state).second || has_new_names;
  }
  if (has_new_names) {
    for (const auto& each : state_of(model_, StateScope::random)) kinds_[each.first] = EntryKind::generator;
    for (const auto& each : state_of(model_, StateScope::weights)) kinds_[each.first] = EntryKind::weight;
  }
  for (auto& [name, value] : state) put_entry(entries, {Owner::model, "", name, kinds_[name], std::move(value)});
}

TENTER_COLD_BODY Snapshot Snapshots::take() {
  parts_.requests.count_snapshot();
  Recording recording{carried_over_};
  record_model(recording.entries);
  record_loop(recording);
  put_entry(recording.entries, {Owner::engine, "", "step", EntryKind::state, model_.step()});
  for (auto& [key, entry] : recording.entries) entry.per_worker = recording.mark_of(key);
  Snapshot snapshot{std::move(recording.entries)};
  parts_.coordinator->collect(snapshot);
  return snapshot;
}

TENTER_COLD_BODY void Snapshots::save() {
  parts_.requests.set_save(false);
  if (!state_may_be_saved()) return forget_who_asked();
  Model::Payload payload{.snapshot = take().to_tensors()};
  if (!is_first_worker()) forget_who_asked();
  hooks_.send_regardless(Phase::save, std::move(payload));
  parts_.coordinator->wait_for_save();
}

#endif

}  // namespace tenter::detail
