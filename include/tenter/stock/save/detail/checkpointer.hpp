// Keeps a log directory's checkpoints: the one implementation under `CheckpointSaverHook` and `ModelSaver`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/io/detail/graph_json.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/stock/detail/finite_check.hpp"

namespace tenter::detail {

class Checkpointer {
 public:
  Checkpointer(std::string_view owner, std::filesystem::path logdir, std::int64_t keep)
      : logdir_(std::move(logdir)), keep_(keep) {
    if (logdir_.empty()) throw ValueError("{}: 'logdir' is empty; give it a folder", owner);
    if (keep_ < 0) throw ValueError("{}: 'keep' is negative ({}); 0 keeps every checkpoint", owner, keep_);
  }

  template <class B>
  void open(const SessionRunContext<B>& context) {
    lock_ = lock_directory(context, logdir_);
    graph_written_ = false;
    warned_ = false;
    if (!lock_) return;
    create_folder(checkpoint_folder(logdir_));
    AtomicFile::remove_leftovers(logdir_);
    AtomicFile::remove_leftovers(checkpoint_folder(logdir_));
  }

  /// Once the state is initialized or restored.
  template <class B>
  void start(const SessionRunContext<B>& context) {
    if (lock_) finite_.start(context.backend());
    idle_at_ = context.restored() ? std::optional(place_of(context)) : std::nullopt;
  }

  void note_records() { idle_at_.reset(); }

  /// At the end, or on preemption. A relaunch that did nothing must not even ask, since that has the sinks write.
  template <class B>
  void request_last_save(const SessionRunContext<B>& context) const {
    if (idle_at_ != place_of(context)) context.request_save();
  }

  void close() { lock_.reset(); }

  /// The newest sound checkpoint. Damaged ones are set aside only once that is found, so that a run which has nothing
  /// to resume from fails every time, and never starts afresh.
  std::optional<StateDict> restore(Log& log) const {
    const std::vector<CheckpointFile> files = list_checkpoints(logdir_);
    for (auto file = files.rbegin(); file != files.rend(); ++file) {
      StateDict snapshot;
      try {
        snapshot = read_checkpoint(file->path);
      } catch (const DataLossError& error) {
        log.warn("{}", error.what());
        continue;
      }
      for (auto damaged = files.rbegin(); lock_ && damaged != file; ++damaged) set_aside(damaged->path, log);
      log.info("resuming from '{}'", file->path.string());
      return snapshot;
    }
    if (files.empty()) return std::nullopt;
    throw DataLossError("every checkpoint in '{}' is damaged; to start afresh, remove them or choose another logdir",
                        checkpoint_folder(logdir_).string());
  }

  std::filesystem::path path(std::int64_t step) const { return checkpoint_path(logdir_, step); }

  /// False on a worker that is not the chief, and for state that is not finite.
  template <class B>
  bool may_save(const SessionRunContext<B>& context, const StateDict& snapshot) {
    if (!lock_) return false;
    const auto fault = finite_.fault_in(snapshot);
    if (fault && !warned_) context.log().warn("not saving from step {} on: '{}' is not finite", context.step(), *fault);
    warned_ = fault.has_value();
    return !fault;
  }

  /// Whether this step's file holds the same position and hook state, which means that nothing has happened since.
  bool is_saved(std::int64_t step, const StateDict& snapshot) const {
    if (std::error_code ignored; !std::filesystem::exists(path(step), ignored)) return false;
    try {
      const SafetensorsReader file(path(step), {.max_header_bytes = largest_header});
      for (const auto& [name, tensor] : snapshot) {
        if (name.starts_with(loop_prefix) && (!file.contains(name) || file.read(name) != tensor)) return false;
      }
      return true;
    } catch (const DataLossError&) {
      return false;
    }
  }

  template <class B>
  void save(const SessionRunContext<B>& context, const StateDict& snapshot) {
    if (!graph_written_) write_atomically(logdir_ / "graph.json", graph_as_json(context.backend().describe()));
    graph_written_ = true;
    save(context.step(), snapshot, context.log());
  }

  void save(std::int64_t step, const StateDict& snapshot, Log& log, const FileFaults& faults = {}) const {
    write_checkpoint(path(step), snapshot, faults);
    if (keep_ == 0) return;
    std::vector<CheckpointFile> files = list_checkpoints(logdir_);
    std::erase_if(files, [&](const CheckpointFile& file) { return file.step > step; });
    for (std::size_t i = 0; i + static_cast<std::size_t>(keep_) < files.size(); ++i) {
      std::error_code error;
      std::filesystem::remove(files[i].path, error);
      if (error) log.warn("cannot remove the old checkpoint '{}': {}", files[i].path.string(), error.message());
    }
  }

 private:
  using Place = std::array<std::int64_t, 4>;

  template <class B>
  static Place place_of(const SessionRunContext<B>& context) {
    return {context.step(), context.local_step(), context.epoch_num(), context.finished_epochs()};
  }

  static void set_aside(const std::filesystem::path& damaged, Log& log) {
    const std::string new_name = damaged.string() + ".damaged";
    rename_file(damaged, new_name);
    log.warn("the damaged checkpoint is set aside as '{}'", new_name);
  }

  std::filesystem::path logdir_;
  std::int64_t keep_;
  std::shared_ptr<DirectoryLock> lock_;
  FiniteCheck finite_;
  /// Where the run resumed, until it has published anything.
  std::optional<Place> idle_at_;
  bool graph_written_ = false;
  bool warned_ = false;
};

}  // namespace tenter::detail
