// Keeps a log directory's checkpoints for `CheckpointSaverHook`.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/cadence.hpp"
#include "tenter/core/context.hpp"
#include "tenter/core/detail/finite_check.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/graph_json.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/stock/save/detail/branch_origin.hpp"
#include "tenter/stock/save/detail/mean_loss.hpp"
#include "tenter/stock/save/detail/pruner.hpp"
#include "tenter/stock/save/detail/save_slot.hpp"

namespace tenter::detail {

/// How many of the newest checkpoints stay where `keep` is not given.
struct DefaultKeep {
  std::int64_t count = 0;
};

class Checkpointer {
 public:
  Checkpointer(std::string_view owner, const std::filesystem::path& logdir, std::optional<std::int64_t> keep,
               DefaultKeep default_keep, const Every& keep_every, bool background,
               const std::filesystem::path& start_from);

  /// In `begin`. Like `restore` it changes nothing on the disk, since the launch may yet be refused.
  template <class B>
  void open(const SessionRunContext<B>& context) {
    if (slot_.background()) context.will_use_threads();
    lock_ = lock_directory(context, logdir_);
    pruner_ = lock_ ? context.template shared<Pruner>(lock_->folder(), logdir_) : nullptr;
    open(context.template shared<SessionFiles>(""), context.clock(), context.log());
    if (lock_) finite_.start(context.trained_state());
  }

  /// Once the state is initialized or restored, and after `join`.
  template <class B>
  void start(const SessionRunContext<B>& context) {
    const bool resumes = context.restored() && !context.branched();
    start(context.step(), resumes);
    if (lock_) finite_.start(context.trained_state(), context.restored());
    milestones_.start(context);
    loop_ended_at_.reset();
    idle_at_ = resumes ? std::optional(place_of(context)) : std::nullopt;
  }

  bool needs_epochs() const { return milestones_.every().epochs > 0; }

  void state(State& state) {
    origin_.state(state);
    state.setting("keep", keep_.newest);
    if (milestones_.every().empty()) return;
    state.setting("keep_every", to_string(milestones_.every()));
    state("keep_every", milestones_);
  }

  /// Asks for a save at a milestone, and has a save that a full disk holds up tried again.
  template <class B>
  void after_step(const SessionRunContext<B>& context) {
    if (lock_ && !lock_->is_held()) lock_->renew();  // a run that trains must be able to save
    slot_.session().queue.retry_if_due();
    if (milestones_.due(context)) request_milestone(context);
  }
  template <class B>
  void after_epoch(const SessionRunContext<B>& context) {
    if (milestones_.due_epoch(context)) request_milestone(context);
    if (context.needs_epoch_checkpoints()) context.request_save();
  }

  void note_records(std::span<const MetricRecord> records) {
    idle_at_.reset();
    loss_.add(records);
  }

  /// At the end, or on preemption. A relaunch that did nothing must not even ask, since that has the sinks write.
  template <class B>
  void request_last_save(const SessionRunContext<B>& context) const {
    if (idle_at_ != place_of(context)) context.request_save();
  }

  /// The user's loop has ended. Unless another follows, this save is the last.
  template <class B>
  void end_loop(const SessionRunContext<B>& context) {
    request_last_save(context);
    loop_ended_at_ = place_of(context);
  }
  template <class B>
  bool is_below_loop(const SessionRunContext<B>& context) const {
    return loop_ended_at_ == place_of(context);
  }

  /// Returns what `join` does.
  std::optional<std::int64_t> close();

  /// The newest sound checkpoint. Damaged ones are set aside by `start`, only once that is found, so that a run which
  /// has nothing to resume from fails every time, and never starts afresh.
  std::optional<StateDict> restore();

  std::string path(std::int64_t step) const { return checkpoint_path(logdir_, step); }

  /// After `join`. False on a worker that is not the chief, and for state that is not finite; but a background save
  /// finds that out later.
  template <class B>
  bool may_save(const SessionRunContext<B>& context, const StateDict& snapshot) {
    checked_names_.clear();
    for (const auto& entry : lock_ ? context.trained_state() : StateDict()) checked_names_.push_back(entry.first);
    return may_save(context.step(), snapshot, slot_.defers(context.stop_requested()));
  }

  /// Whether this step's file holds the same position and hook state, which means that nothing has happened since,
  /// and would stay for as long as this save is to.
  bool is_saved(std::int64_t step, const StateDict& snapshot) const;

  /// Returns what `join` does, or nothing if the save goes on in the background or waits for room on the disk.
  template <class B>
  std::optional<std::int64_t> save(const SessionRunContext<B>& context, const StateDict& snapshot) {
    const std::string graph = needs_graph() ? graph_as_json(context.backend().describe()) : "";
    return save({context.step(), context.snapshot_number()}, snapshot, graph, context.stop_requested());
  }

  /// Tells the hooks of a checkpoint that has reached the disk since the last call. It does not wait for one.
  template <class B>
  void announce_landed(const SessionRunContext<B>& context) {
    if (landed_->is_news.exchange(false)) context.announce_save(landed_->checkpoint);
  }

  /// Waits for the save under way. Returns its step, once, if its file is on the disk. It waits for room on the disk
  /// only for a milestone: any other save gives way to the next.
  std::optional<std::int64_t> join();

 private:
  using Place = std::array<std::int64_t, 4>;

  /// Written by whichever thread saves.
  struct Landed {
    SavedCheckpoint checkpoint{};
    std::atomic<bool> is_news = false;
  };

  template <class B>
  void request_milestone(const SessionRunContext<B>& context) {
    milestone_step_ = context.step();
    milestones_.mark(context);
    context.request_save();
  }

  template <class B>
  static Place place_of(const SessionRunContext<B>& context) {
    return {context.step(), context.local_step(), context.epoch_num(), context.finished_epochs()};
  }

  void open(std::shared_ptr<SessionFiles> session, Clock& clock, Log& log);
  void start(std::int64_t step, bool restored);
  void set_earlier_run_aside();
  void set_unclaimed_files_aside();
  bool needs_graph() const;
  CheckpointLabel label_for(std::int64_t step) const;
  bool may_save(std::int64_t step, const StateDict& snapshot, bool defer);
  std::optional<std::int64_t> save(SavedCheckpoint checkpoint, const StateDict& snapshot, const std::string& graph,
                                   bool is_last);
  void write(std::int64_t step, const StateDict& snapshot, const std::string& graph, CheckpointLabel label);
  std::optional<std::int64_t> wait_for_save(Patience patience);
  bool is_sound(std::int64_t step, const StateDict& snapshot);
  void say_warnings();

  std::string logdir_;
  BranchOrigin origin_;
  KeepRule keep_;
  Cadence milestones_;
  std::shared_ptr<DirectoryLock> lock_;
  /// Null where `lock_` is.
  std::shared_ptr<Pruner> pruner_;
  std::uint64_t saver_bit_ = 0;
  SaveSlot slot_;
  Log* log_ = nullptr;
  FiniteCheck finite_;
  /// The entries that must be finite.
  std::vector<std::string> checked_names_;
  std::shared_ptr<Landed> landed_;
  MeanLoss loss_;
  std::optional<std::int64_t> milestone_step_;
  bool is_saving_milestone_ = false;
  /// The steps that `restore` has passed over.
  std::vector<std::int64_t> damaged_;
  /// Where the run resumed, until it has published anything.
  std::optional<Place> idle_at_;
  std::optional<Place> loop_ended_at_;
  bool graph_written_ = false;
  bool warned_ = false;
  /// What a save leaves for `join`: its step if it was written, and the warnings.
  std::optional<std::int64_t> written_;
  std::vector<std::string> warnings_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <utility>

#include "tenter/io/atomic_file.hpp"
#include "tenter/stock/save/detail/stock_files.hpp"

namespace tenter::detail {

TENTER_ENTRY_BODY Checkpointer::Checkpointer(std::string_view owner, const std::filesystem::path& logdir,
                                             std::optional<std::int64_t> keep, DefaultKeep default_keep,
                                             const Every& keep_every, bool background,
                                             const std::filesystem::path& start_from)
    : logdir_(path_text(logdir)),
      origin_(path_text(start_from)),
      keep_{.newest = keep.value_or(default_keep.count), .lowest_loss = !keep},
      slot_(background) {
  if (logdir_.empty()) throw ValueError("{}: 'logdir' is empty; give it a folder", owner);
  if (keep_.newest < 0) throw ValueError("{}: 'keep' is negative ({}); 0 keeps every checkpoint", owner, keep_.newest);
  if (!keep_every.empty()) milestones_ = Cadence(keep_every, fmt::format("{}'s 'keep_every'", owner));
}

TENTER_COLD_BODY void Checkpointer::open(std::shared_ptr<SessionFiles> session, Clock& clock, Log& log) {
  session->has_checkpoints = true;
  slot_.open(std::move(session), clock, log);
  log_ = &log;
  graph_written_ = false;
  warned_ = false;
  milestones_.reset();
  damaged_.clear();
  landed_ = std::make_shared<Landed>();
  loss_ = {};
  if (!lock_) return;
  saver_bit_ = pruner_->add_saver(keep_);
  slot_.session().on_fresh_start.emplace_back([this] { set_unclaimed_files_aside(); });
}

TENTER_COLD_BODY void Checkpointer::start(std::int64_t step, bool restored) {
  slot_.session().note_start(restored);
  origin_.note_start();
  loss_.clear();
  milestone_step_.reset();
  if (!lock_) return;
  lock_->start(restored);
  if (!lock_->is_held()) return;
  slot_.session().queue.wait_for_all();  // another saver's job may be at work in this folder
  create_folder(checkpoint_folder(logdir_));
  remove_leftovers(checkpoint_folder(logdir_));
  for (const std::int64_t damaged : std::exchange(damaged_, {})) {
    if (!file_exists(path(damaged))) continue;
    const std::string new_name = path(damaged) + ".damaged";
    rename_file(path(damaged), new_name);
    log_->warn("the damaged checkpoint is set aside as '{}'", new_name);
  }
  pruner_->find_files();
  if (const auto label = restored ? pruner_->read_label(step) : std::nullopt) loss_.prefer(label->loss_tag);
}

/// The sinks have had their `sync` by now, and so have moved their own files.
TENTER_COLD_BODY void Checkpointer::set_earlier_run_aside() {
  slot_.session().set_earlier_run_aside();
  const bool is_first_to_look = lock_->claim("graph.json", "a checkpoint saver").empty();
  // Alone, it is no sign of an earlier run: a launch may be killed between this file and its first checkpoint.
  if (is_first_to_look && !lock_->archive().is_empty() && file_exists(path_in(logdir_, "graph.json"))) {
    lock_->archive().take("graph.json", *log_);
  }
}

/// What the earlier run's sinks and best savers wrote, where this program has none in their place.
TENTER_COLD_BODY void Checkpointer::set_unclaimed_files_aside() {
  for (const std::string& name : list_folder(logdir_)) {
    if (!lock_->is_claimed(name) && is_stock_file(logdir_, name)) lock_->archive().take(name, *log_);
  }
}

TENTER_COLD_BODY std::optional<std::int64_t> Checkpointer::close() {
  const auto held_until_written = std::move(lock_);
  const std::optional<std::int64_t> step = wait_for_save(Patience::closing);
  slot_.close();
  pruner_.reset();
  return step;
}

TENTER_COLD_BODY std::optional<StateDict> Checkpointer::restore() {
  slot_.session().queue.wait_for_all();
  origin_.follow_fork(logdir_);
  const std::vector<std::int64_t> steps = checkpoint_steps(logdir_);
  slot_.session().awaits_first_checkpoint = steps.empty();
  if (steps.empty()) {
    std::optional<StateDict> source = origin_.read(*log_);
    if (source) slot_.session().branched_from = origin_.source_logdir();
    return source;
  }
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const std::string newest = path(*step);
    StateDict snapshot;
    try {
      snapshot = open_checkpoint(newest);
    } catch (const DataLossError& error) {
      log_->warn("{}", error.what());
      continue;
    }
    damaged_.assign(steps.rbegin(), step);
    log_->info("resuming from '{}'", newest);
    return join_epoch_opening(std::move(snapshot), logdir_);
  }
  throw DataLossError("every checkpoint in '{}' is damaged; to start afresh, remove them or choose another logdir",
                      checkpoint_folder(logdir_));
}

TENTER_COLD_BODY bool Checkpointer::may_save(std::int64_t step, const StateDict& snapshot, bool defer) {
  const bool may = lock_ && (defer || is_sound(step, snapshot));
  say_warnings();
  return may;
}

TENTER_COLD_BODY bool Checkpointer::is_sound(std::int64_t step, const StateDict& snapshot) {
  StateDict trained;
  for (const std::string& name : checked_names_) {
    if (const auto found = snapshot.find(name); found != snapshot.end()) trained.insert(*found);
  }
  const auto fault = finite_.fault_in(trained);
  if (fault && !warned_)
    warnings_.push_back(fmt::format("not saving from step {} on: '{}' is not finite", step, *fault));
  warned_ = fault.has_value();
  return !fault;
}

TENTER_COLD_BODY void Checkpointer::say_warnings() {
  for (const std::string& warning : warnings_) log_->warn("{}", warning);
  warnings_.clear();
}

TENTER_COLD_BODY bool Checkpointer::is_saved(std::int64_t step, const StateDict& snapshot) const {
  if (!file_exists(path(step))) return false;
  try {
    const auto file = std::make_shared<const SafetensorsReader>(open_tensors(path(step)));
    const StateDict model = model_part(snapshot);
    for (const auto& [name, tensor] : snapshot) {
      if (!model.contains(name) && (!file->contains(name) || read_on_demand(file, name) != tensor)) return false;
    }
    return CheckpointLabel::of(*file).covers(label_for(step));
  } catch (const DataLossError&) {
    return false;
  }
}

TENTER_COLD_BODY bool Checkpointer::needs_graph() const {
  return !graph_written_ || !file_exists(path_in(logdir_, "graph.json"));
}

TENTER_COLD_BODY CheckpointLabel Checkpointer::label_for(std::int64_t step) const {
  const std::optional<double> mean = loss_.mean();
  return {.is_milestone = keep_.newest == 0 || milestone_step_ == step,
          .savers = saver_bit_,
          .loss_tag = loss_.tag(),
          .mean_loss = mean && all_finite(*mean) ? mean : std::nullopt};
}

TENTER_COLD_BODY std::optional<std::int64_t> Checkpointer::save(SavedCheckpoint checkpoint, const StateDict& snapshot,
                                                                const std::string& graph, bool is_last) {
  const std::int64_t step = checkpoint.step;
  SessionFiles& session = slot_.session();
  lock_->renew();
  if (session.awaits_first_checkpoint) set_earlier_run_aside();
  written_.reset();
  CheckpointLabel label = label_for(step);
  label.needs = step_of_epoch_opening(snapshot);
  loss_.clear();
  is_saving_milestone_ = label.is_milestone;
  const bool defer = slot_.defers(is_last);
  slot_.start(snapshot, is_last, [this, step, checkpoint, defer, graph, label](const StateDict& tensors) {
    if (!defer || is_sound(step, tensors)) write(step, tensors, graph, label);
    if (!written_) return;
    landed_->checkpoint = checkpoint;
    landed_->is_news = true;
    slot_.session().saved_snapshot = checkpoint.snapshot_number;
  });
  return defer || slot_.is_held() ? std::nullopt : join();
}

TENTER_COLD_BODY void Checkpointer::write(std::int64_t step, const StateDict& snapshot, const std::string& graph,
                                          CheckpointLabel label) {
  if (!graph.empty()) write_atomically(path_in(logdir_, "graph.json"), graph);
  graph_written_ = true;
  if (const std::optional<CheckpointLabel> earlier = pruner_->read_label(step)) label.inherit(*earlier);
  write_checkpoint(path(step), snapshot, label.metadata());
  written_ = step;
  slot_.session().awaits_first_checkpoint = false;
  // Here and not in `join`, since removing a large file takes as long as copying it.
  pruner_->prune(step, label, warnings_);
}

TENTER_COLD_BODY std::optional<std::int64_t> Checkpointer::join() {
  if (!is_saving_milestone_ && slot_.is_held()) return std::nullopt;
  return wait_for_save(Patience::training);
}

TENTER_COLD_BODY std::optional<std::int64_t> Checkpointer::wait_for_save(Patience patience) {
  if (!slot_.join(patience)) return std::nullopt;
  say_warnings();
  return written_;
}

}  // namespace tenter::detail

#endif
