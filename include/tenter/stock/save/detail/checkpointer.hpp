// Keeps a log directory's checkpoints: the one implementation under `CheckpointSaverHook` and `ModelSaver`.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/graph_json.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/stock/detail/finite_check.hpp"
#include "tenter/stock/save/detail/save_slot.hpp"

namespace tenter::detail {

class Checkpointer {
 public:
  Checkpointer(std::string_view owner, const std::filesystem::path& logdir, std::int64_t keep, bool background);

  template <class B>
  void open(const SessionRunContext<B>& context) {
    if (slot_.background()) context.will_use_threads();
    open(lock_directory(context, logdir_), context.template shared<SessionFiles>(""), context.log());
    if (lock_) finite_.start(numbers_of(context.backend()));
  }

  /// Once the state is initialized or restored, and after `join`.
  template <class B>
  void start(const SessionRunContext<B>& context) {
    if (lock_) finite_.start(numbers_of(context.backend()), context.restored());
    if (context.restored()) slot_.session().awaits_first_checkpoint = false;
    idle_at_ = context.restored() ? std::optional(place_of(context)) : std::nullopt;
  }

  void mark_settings(State& state) const { state.setting("keep", keep_); }

  void note_records() { idle_at_.reset(); }

  /// At the end, or on preemption. A relaunch that did nothing must not even ask, since that has the sinks write.
  template <class B>
  void request_last_save(const SessionRunContext<B>& context) const {
    if (idle_at_ != place_of(context)) context.request_save();
  }

  /// Returns what `join` does.
  std::optional<std::int64_t> close();

  /// The newest sound checkpoint. Damaged ones are set aside only once that is found, so that a run which has nothing
  /// to resume from fails every time, and never starts afresh.
  std::optional<StateDict> restore();

  std::string path(std::int64_t step) const { return checkpoint_path(logdir_, step); }

  /// After `join`. False on a worker that is not the chief, and for state that is not finite; but a background save
  /// finds that out later.
  template <class B>
  bool may_save(const SessionRunContext<B>& context, const StateDict& snapshot) {
    return may_save(context.step(), snapshot, defers(context));
  }

  /// Whether this step's file holds the same position and hook state, which means that nothing has happened since.
  bool is_saved(std::int64_t step, const StateDict& snapshot) const;

  /// Returns what `join` does, or nothing if the save goes on in the background.
  template <class B>
  std::optional<std::int64_t> save(const SessionRunContext<B>& context, const StateDict& snapshot) {
    const bool defer = defers(context);
    save(context.step(), snapshot, needs_graph() ? graph_as_json(context.backend().describe()) : "", defer);
    return defer ? std::nullopt : join();
  }

  /// Waits for the save under way. Returns its step, once, if its file is on the disk.
  std::optional<std::int64_t> join();

 private:
  using Place = std::array<std::int64_t, 4>;

  /// A last save has no training to make way for.
  template <class B>
  bool defers(const SessionRunContext<B>& context) const {
    return slot_.background() && !context.stop_requested();
  }

  template <class B>
  static Place place_of(const SessionRunContext<B>& context) {
    return {context.step(), context.local_step(), context.epoch_num(), context.finished_epochs()};
  }

  void open(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session, Log& log);
  bool needs_graph() const;
  bool may_save(std::int64_t step, const StateDict& snapshot, bool defer);
  void save(std::int64_t step, const StateDict& snapshot, std::string graph, bool defer);
  void write(std::int64_t step, const StateDict& snapshot, const std::string& graph);
  bool is_sound(std::int64_t step, const StateDict& snapshot);
  void say_warnings();
  void prune(std::int64_t step);

  std::string logdir_;
  std::int64_t keep_;
  std::shared_ptr<DirectoryLock> lock_;
  SaveSlot slot_;
  Log* log_ = nullptr;
  FiniteCheck finite_;
  /// Those on the disk, in rising order. Listing them for each save would take time in proportion to `keep_`.
  std::vector<std::int64_t> steps_;
  /// Where the run resumed, until it has published anything.
  std::optional<Place> idle_at_;
  bool graph_written_ = false;
  bool warned_ = false;
  /// What a save leaves for `join`: its step if it was written, and the warnings.
  std::optional<std::int64_t> written_;
  std::vector<std::string> warnings_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <utility>

#include "tenter/core/detail/snapshot_keys.hpp"
#include "tenter/io/atomic_file.hpp"

namespace tenter::detail {

TENTER_ENTRY_BODY Checkpointer::Checkpointer(std::string_view owner, const std::filesystem::path& logdir,
                                             std::int64_t keep, bool background)
    : logdir_(logdir), keep_(keep), slot_(background) {
  if (logdir_.empty()) throw ValueError("{}: 'logdir' is empty; give it a folder", owner);
  if (keep_ < 0) throw ValueError("{}: 'keep' is negative ({}); 0 keeps every checkpoint", owner, keep_);
}

TENTER_COLD_BODY void Checkpointer::open(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session,
                                         Log& log) {
  lock_ = std::move(lock);
  session->has_checkpoints = true;
  slot_.open(std::move(session));
  log_ = &log;
  graph_written_ = false;
  warned_ = false;
  if (!lock_) return;
  if (const std::int64_t other = slot_.session().keeps.emplace(lock_.get(), keep_).first->second; other != keep_) {
    log.warn(
        "two checkpoint savers write to '{}', with 'keep' {} and {}, so one removes files that the other would keep; "
        "add yours before add_defaults, or give it another logdir",
        logdir_, other, keep_);
  }
  create_folder(checkpoint_folder(logdir_));
  remove_leftovers(checkpoint_folder(logdir_));
  steps_ = checkpoint_steps(logdir_);
}

TENTER_COLD_BODY std::optional<std::int64_t> Checkpointer::close() {
  const auto held_until_written = std::move(lock_);
  const std::optional<std::int64_t> step = join();
  slot_.close();
  return step;
}

TENTER_COLD_BODY std::optional<StateDict> Checkpointer::restore() {
  join();
  steps_ = checkpoint_steps(logdir_);
  slot_.session().awaits_first_checkpoint = steps_.empty();
  if (steps_.empty()) return std::nullopt;
  for (std::size_t sound = steps_.size(); sound > 0; --sound) {
    const std::string newest = path(steps_[sound - 1]);
    StateDict snapshot;
    try {
      snapshot = read_checkpoint(newest);
    } catch (const DataLossError& error) {
      log_->warn("{}", error.what());
      continue;
    }
    for (; lock_ && steps_.size() > sound; steps_.pop_back()) {
      const std::string new_name = path(steps_.back()) + ".damaged";
      rename_file(path(steps_.back()), new_name);
      log_->warn("the damaged checkpoint is set aside as '{}'", new_name);
    }
    log_->info("resuming from '{}'", newest);
    return snapshot;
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
  const auto fault = finite_.fault_in(snapshot);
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
    const SafetensorsReader file = open_tensors(path(step));
    for (const auto& [name, tensor] : snapshot) {
      if (name.starts_with(loop_prefix) && (!file.contains(name) || file.read(name) != tensor)) return false;
    }
    return true;
  } catch (const DataLossError&) {
    return false;
  }
}

TENTER_COLD_BODY bool Checkpointer::needs_graph() const {
  return !graph_written_ || !file_exists(path_in(logdir_, "graph.json"));
}

TENTER_COLD_BODY void Checkpointer::save(std::int64_t step, const StateDict& snapshot, std::string graph, bool defer) {
  lock_->renew();
  written_.reset();
  const auto& watcher = slot_.session().checkpoint_watcher;
  const SaveQueue::Job landed = watcher ? watcher() : nullptr;
  slot_.start(snapshot, defer, [this, step, defer, landed, graph = std::move(graph)](const StateDict& tensors) {
    if (!defer || is_sound(step, tensors)) write(step, tensors, graph);
    if (written_ && landed) landed();
  });
}

TENTER_COLD_BODY void Checkpointer::write(std::int64_t step, const StateDict& snapshot, const std::string& graph) {
  if (!graph.empty()) write_atomically(path_in(logdir_, "graph.json"), graph);
  graph_written_ = true;
  write_checkpoint(path(step), snapshot);
  written_ = step;
  slot_.session().awaits_first_checkpoint = false;
  // Here and not in `join`, since removing a large file takes as long as copying it.
  if (keep_ > 0) prune(step);
}

TENTER_COLD_BODY std::optional<std::int64_t> Checkpointer::join() {
  if (!slot_.join()) return std::nullopt;
  say_warnings();
  return written_;
}

TENTER_COLD_BODY void Checkpointer::prune(std::int64_t step) {
  // Any of a later step are left alone.
  steps_.erase(std::lower_bound(steps_.begin(), steps_.end(), step), steps_.end());
  steps_.push_back(step);
  for (; std::ssize(steps_) > keep_; steps_.erase(steps_.begin())) {
    try {
      remove_file(path(steps_.front()));
    } catch (const IoError& error) {
      warnings_.push_back(fmt::format("an old checkpoint stays: {}", error.what()));
    }
  }
}

}  // namespace tenter::detail

#endif
