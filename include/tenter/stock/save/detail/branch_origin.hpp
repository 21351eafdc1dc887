// The checkpoint that a run has branched from, as `start_from` names it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tenter/core/log.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

/// What `tenter fork` leaves in a log directory: the path of a checkpoint, and a copy in case that is pruned.
inline constexpr const char* fork_note_name = "fork.txt";
inline constexpr const char* fork_copy_name = "fork.safetensors";

class BranchOrigin {
 public:
  /// A checkpoint's file, a run's folder, or nothing.
  explicit BranchOrigin(std::string start_from) : wanted_(std::move(start_from)) {}

  /// A folder that `tenter fork` has made starts from its checkpoint, whatever `start_from` says.
  void follow_fork(const std::string& logdir);
  /// For a run that has no checkpoint of its own. Empty if there is no `start_from`.
  std::optional<StateDict> read(Log& log);
  /// After `read`: the log directory that holds the source's curves.
  const std::string& source_logdir() const { return source_logdir_; }
  /// Once the branch's state has been restored.
  void note_start() { is_branching_ = false; }

  /// Refuses a run of the log directory's own that has started elsewhere.
  void state(State& state);

 private:
  struct Origin {
    std::string start_from{};
    std::int64_t step = 0;
    std::uint64_t checksum = 0;
  };

  bool is_still(const Origin& saved) const;

  std::string wanted_;
  std::string fork_copy_;
  std::string source_logdir_;
  Origin origin_;
  bool is_branching_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/core/detail/digest.hpp"
#include "tenter/io/checkpoint.hpp"

namespace tenter::detail {

inline std::uint64_t checksum_of_checkpoint(const std::string& path) {
  return digest(open_tensors(path).read(checksum_key));
}
inline bool is_folder(const std::string& path) { return file_exists(path_in(path, ".")); }

TENTER_COLD_BODY void BranchOrigin::follow_fork(const std::string& logdir) {
  if (!file_exists(path_in(logdir, fork_note_name))) return;
  const File note(path_in(logdir, fork_note_name), OpenMode::read);
  wanted_.resize(note.size());
  wanted_.resize(note.read(0, std::as_writable_bytes(std::span(wanted_))));
  if (wanted_.ends_with('\n')) wanted_.pop_back();
  if (file_exists(path_in(logdir, fork_copy_name))) fork_copy_ = path_in(logdir, fork_copy_name);
}

TENTER_COLD_BODY std::optional<StateDict> BranchOrigin::read(Log& log) {
  if (wanted_.empty()) return std::nullopt;
  std::string path = file_exists(wanted_) || fork_copy_.empty() ? wanted_ : fork_copy_;
  if (!file_exists(path)) throw NotFoundError("start_from: '{}' does not exist", wanted_);
  source_logdir_ = normal_path(path_in(folder_of(wanted_), ".."));
  if (is_folder(wanted_)) {
    const std::vector<std::int64_t> steps = checkpoint_steps(wanted_);
    if (steps.empty()) throw NotFoundError("start_from: '{}' has no checkpoints/step-N.safetensors", wanted_);
    path = checkpoint_path(wanted_, steps.back());
    source_logdir_ = wanted_;
  }
  if (!is_checkpoint(open_tensors(path))) {
    throw ValueError("start_from: '{}' holds weights alone; start from those with load_weights", path);
  }
  StateDict snapshot = as_branch(join_epoch_opening(open_checkpoint(path), source_logdir_));
  origin_ = {wanted_, Snapshot::from_tensors(snapshot).step(), checksum_of_checkpoint(path)};
  is_branching_ = true;
  log.info("branching from '{}'", path);
  return snapshot;
}

TENTER_COLD_BODY bool BranchOrigin::is_still(const Origin& saved) const {
  if (saved.start_from.empty()) return false;
  // The source may have moved on, or away, so what counts is a file that is there and differs.
  const std::string path = is_folder(wanted_) ? checkpoint_path(wanted_, saved.step) : wanted_;
  if (saved.start_from == wanted_) return true;
  return file_exists(path) ? checksum_of_checkpoint(path) == saved.checksum : !file_exists(saved.start_from);
}

TENTER_COLD_BODY void BranchOrigin::state(State& state) {
  if (state.restoring() ? is_branching_ : origin_.start_from.empty()) return;
  State fields = state.of_run("origin");
  fields("start_from", origin_.start_from);
  fields("step", origin_.step);
  fields("checksum", origin_.checksum);
  if (!state.restoring() || wanted_.empty() || is_still(origin_)) return;
  throw ValueError("this folder holds a run that started from {}, not from '{}'; give the branch a new logdir",
                   origin_.start_from.empty() ? "scratch" : "'" + origin_.start_from + "'", wanted_);
}

}  // namespace tenter::detail

#endif
