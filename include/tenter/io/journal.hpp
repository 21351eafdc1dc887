// A sink's file: how it starts, and how it goes back to what it held at a checkpoint.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/log.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/core/state.hpp"
#include "tenter/io/detail/record_file.hpp"
#include "tenter/io/directory_lock.hpp"

namespace tenter::detail {

class Journal;

/// What a session's sinks and savers have in common.
struct SessionFiles {
  /// In each piece's `after_create_session`.
  void note_start(bool restored) {
    if (!restored) return;
    awaits_first_checkpoint = false;
    on_fresh_start.clear();
  }
  /// Before each piece's first write. Not sooner, so that a launch which trains nothing moves nothing.
  void set_earlier_run_aside();

  /// A saver has found no checkpoint, and has not written one yet: after a kill, the run starts over.
  std::atomic<bool> awaits_first_checkpoint = false;
  /// The number of the newest snapshot that is on the disk. A run that fails may end before `after_save` tells of it.
  std::atomic<std::int64_t> saved_snapshot = 0;
  bool has_checkpoints = false;
  /// The log directory of the run that this one is branching from, if it is.
  std::string branched_from;
  /// Savers add these in `begin`, to move an earlier run's files away. A journal moves its own as it starts.
  std::vector<std::function<void()>> on_fresh_start;
  std::vector<std::weak_ptr<Journal>> journals;
  SaveQueue queue;
};

/// Its state is a position: a file's name, and an `Extent` of that file.
///
/// With a '*' in the name, for a time stamp, the file never shrinks, because its readers never go back. To drop
/// records, those that stay are copied to a later name. An empty file is left in the old one's place until the next
/// time, since TensorBoard waits for ever on a file that vanishes under it. Where the disk has no room for the copy,
/// the file itself is cut and renamed.
class Journal {
 public:
  /// Appends one record to the text.
  using Encoder = std::function<void(const MetricRecord&, std::string&)>;

  /// Touches no file. `file_name` is claimed in `lock`.
  Journal(std::string folder, std::string_view file_name, std::shared_ptr<DirectoryLock> lock,
          std::shared_ptr<SessionFiles> session, Clock& clock, Log& log);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  bool is_open() const { return file_ != nullptr; }
  const std::string& folder() const { return folder_; }
  const std::string& file_name() const { return pattern_; }
  /// What the file held at the snapshot that was last taken or restored.
  const Extent& position() const { return saved_; }
  /// What a reader of the file can see.
  const Extent& flushed() const { return file_ ? file_->visible() : saved_; }

  /// In `after_create_session`.
  void note_start(bool restored);
  /// Drops all that lies past the position. If the file has no such position it moves to a subfolder, and a new one
  /// begins with the `header`, and with the scalars that metrics.jsonl has up to there.
  void open(const std::function<std::string()>& header, const Encoder& encode);

  /// Append whole records to it.
  std::string& buffer() { return file_->buffer(); }
  /// After each step, and after new records: flushes once a second, or when much is waiting.
  void flush_if_due(bool after_records) {
    if (marked_ || file_->waiting() > 0) tend(after_records);
    session_->queue.retry_if_due();
  }
  void sync();
  void close();

  /// After restoring, call `open` before anything else.
  void state(State& state);

 private:
  bool is_series() const { return prefix_.size() < pattern_.size(); }
  std::string path(std::string_view name) const { return path_in(folder_, name); }
  std::string marker() const { return unsaved_marker(folder_, pattern_); }
  std::vector<std::string> names() const { return names_in(folder_); }
  std::vector<std::string> names_in(const std::string& folder) const;
  bool copy_from_source();
  std::string next_name(const std::vector<std::string>& names) const;
  bool resume();
  bool append_history(const Encoder& encode, std::string& contents) const;
  void continue_under_later_name(const File& file, const std::string& name);
  /// `write` makes the file of that path, with `extent`.
  void start(Extent extent, const std::function<void(const std::string&)>& write);
  void open_file(const std::string& name, Extent kept);
  void drop(const std::vector<std::string>& names, std::string_view first);
  void set_aside(const std::vector<std::string>& names);
  void unmark();
  void tend(bool after_records);

  std::string folder_;
  std::string pattern_;
  std::string prefix_;
  std::shared_ptr<DirectoryLock> lock_;
  std::shared_ptr<SessionFiles> session_;
  const Clock& clock_;
  Log& log_;
  /// The position, which the open file's extent runs ahead of.
  std::string name_;
  Extent saved_;
  std::unique_ptr<RecordFile> file_;
  Seconds next_flush_{};
  bool wrote_everything_ = false;
  bool marked_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <utility>

#include "tenter/io/atomic_file.hpp"
#include "tenter/io/crc32c.hpp"
#include "tenter/io/detail/parse_number.hpp"
#include "tenter/io/detail/recorded_scalars.hpp"

namespace tenter::detail {

TENTER_COLD_BODY void SessionFiles::set_earlier_run_aside() {
  for (const auto& set_aside : std::exchange(on_fresh_start, {})) {
    if (awaits_first_checkpoint) queue.write_when_there_is_room(set_aside);
  }
}

TENTER_COLD_BODY Journal::Journal(std::string folder, std::string_view file_name, std::shared_ptr<DirectoryLock> lock,
                                  std::shared_ptr<SessionFiles> session, Clock& clock, Log& log)
    : folder_(std::move(folder)),
      pattern_(file_name),
      prefix_(file_name.substr(0, file_name.find('*'))),
      lock_(std::move(lock)),
      session_(std::move(session)),
      clock_(clock),
      log_(log) {
  if (!lock_->claim(pattern_, "a sink").empty()) {
    throw StateError("another sink is writing '{}'; give each its own logdir", path(pattern_));
  }
  session_->queue.attach(clock, log);
}

TENTER_COLD_BODY Journal::~Journal() = default;

TENTER_COLD_BODY void Journal::note_start(bool restored) {
  lock_->start(restored);
  session_->note_start(restored);
}

TENTER_COLD_BODY std::vector<std::string> Journal::names_in(const std::string& folder) const {
  std::vector<std::string> found;
  for (std::string& name : list_folder(folder)) {
    const std::size_t stamp_end = name.find_first_not_of("0123456789", prefix_.size());
    if (is_series() ? stamp_end > prefix_.size() && name.starts_with(prefix_) &&
                          name.compare(std::min(stamp_end, name.size()), name.size(), pattern_, prefix_.size() + 1) == 0
                    : name == pattern_) {
      found.push_back(std::move(name));
    }
  }
  return found;
}

/// Readers take files in the order of their names, so the stamp must grow even if the clock has not.
TENTER_COLD_BODY std::string Journal::next_name(const std::vector<std::string>& names) const {
  if (!is_series()) return pattern_;
  auto stamp = static_cast<std::int64_t>(clock_.wall_time().count());
  for (const std::string& name : names) stamp = std::max(stamp, leading_integer(name.substr(prefix_.size())) + 1);
  return fmt::format("{}{:010}{}", prefix_, stamp, pattern_.c_str() + prefix_.size() + 1);
}

TENTER_COLD_BODY void Journal::open(const std::function<std::string()>& header, const Encoder& encode) {
  if (file_) file_->wait();
  file_.reset();
  if (!lock_->is_held()) lock_->renew();
  session_->set_earlier_run_aside();
  if (session_->awaits_first_checkpoint && !session_->branched_from.empty()) {
    const bool has_curves = copy_from_source();
    if (has_curves) return;
    if (saved_.size > 0)
      log_.info("'{}' has no '{}' as of that checkpoint, so these curves start here", session_->branched_from,
                pattern_);
    name_.clear();
  }
  bool resumed = false;
  session_->queue.write_when_there_is_room([&] { resumed = resume(); });
  if (resumed) return;
  std::string contents = header();
  if (!name_.empty() && saved_.size > 0) {
    const std::string fault = fmt::format("'{}' is missing or has changed since the checkpoint", path(name_));
    if (append_history(encode, contents)) {
      log_.info("{}; its scalars are written again from metrics.jsonl", fault);
    } else {
      log_.warn("{}; starting a new file", fault);
    }
  }
  session_->queue.write_when_there_is_room([&] {
    start({contents.size(), crc32c(contents)}, [&](const std::string& to) { write_atomically(to, contents); });
  });
}

/// Starts a branch's file with what the other run's held at the checkpoint. False if that is no longer there.
TENTER_COLD_BODY bool Journal::copy_from_source() {
  for (const std::string& name : saved_.size > 0 ? names_in(session_->branched_from) : std::vector<std::string>()) {
    const File file(path_in(session_->branched_from, name), OpenMode::read);
    if (extent_of(file, saved_.size) != saved_) continue;
    session_->queue.write_when_there_is_room(
        [&] { start(saved_, [&](const std::string& to) { copy_start(file, saved_.size, to); }); });
    return true;
  }
  return false;
}

/// False unless the session has a metrics.jsonl that is as the checkpoint knew it.
TENTER_COLD_BODY bool Journal::append_history(const Encoder& encode, std::string& contents) const {
  for (const auto& each : session_->journals) {
    const auto source = each.lock();
    if (!source || source.get() == this || source->name_ != "metrics.jsonl") continue;
    if (!file_exists(source->path(source->name_))) continue;
    const File file(source->path(source->name_), OpenMode::read);
    if (extent_of(file, source->saved_.size) != source->saved_) continue;
    for_each_recorded_scalar(file, source->saved_.size, [&](const MetricRecord& record) { encode(record, contents); });
    return true;
  }
  return false;
}

TENTER_COLD_BODY bool Journal::resume() {
  if (name_.empty()) return false;
  const std::vector<std::string> found = names();
  // A launch since the checkpoint may have copied the records to a later name.
  for (auto name = found.rbegin(); name != found.rend() && *name >= name_; ++name) {
    const File file(path(*name), OpenMode::read);
    if (extent_of(file, saved_.size) != saved_) continue;
    const bool in_place = !is_series() || (name == found.rbegin() && file.size() == saved_.size);
    const std::string target = in_place ? *name : next_name(found);
    if (!in_place) continue_under_later_name(file, target);
    const std::string first = name_;
    open_file(target, saved_);
    drop(found, first);
    unmark();
    return true;
  }
  wrote_everything_ = false;
  return false;
}

TENTER_COLD_BODY void Journal::continue_under_later_name(const File& file, const std::string& name) {
  try {
    const NoPauseForRoom no_pause;
    return copy_start(file, saved_.size, path(name));
  } catch (const DiskFullError&) {
    cut_file(File(file.path(), OpenMode::update), saved_.size);
  }
  move_file(file.path(), path(name));
  log_.info(
      "the disk has no room for a copy of '{}', so it is cut back and renamed; restart a TensorBoard that is showing "
      "it",
      file.path());
  const File empty_in_its_place(file.path(), OpenMode::update);
}

TENTER_COLD_BODY void Journal::start(Extent extent, const std::function<void(const std::string&)>& write) {
  const std::vector<std::string> found = names();
  const bool awaits_checkpoint = session_->awaits_first_checkpoint;
  if (!wrote_everything_ && !(awaits_checkpoint && file_exists(marker()))) set_aside(found);
  wrote_everything_ = true;
  marked_ = awaits_checkpoint;
  marked_ ? write_atomically(marker(), "") : unmark();
  const std::string name = next_name(found);
  write(path(name));
  open_file(name, extent);
  drop(found, "");
}

TENTER_COLD_BODY void Journal::open_file(const std::string& name, Extent kept) {
  file_ = std::make_unique<RecordFile>(path(name), kept, session_->queue, log_);
  name_ = name;
  next_flush_ = clock_.now();
}

/// Does away with the files from `first` on, and with empty ones, but for the open file.
TENTER_COLD_BODY void Journal::drop(const std::vector<std::string>& names, std::string_view first) {
  bool is_latest = true;
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    if (*name == name_) continue;
    const std::optional<FileStatus> status = file_status(path(*name));
    const bool is_empty = status && status->size == 0;
    // Emptied first, since a power cut may undo the removal.
    if (!is_empty && *name >= first) cut_file(File(path(*name), OpenMode::update), 0);
    if (!is_latest && (is_empty || *name >= first)) remove_unless_in_use(path(*name));
    is_latest = false;
  }
}

TENTER_COLD_BODY void Journal::set_aside(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (File(path(name), OpenMode::read).size() == 0) continue;
    try {
      lock_->archive().take(name, log_);
    } catch (const InUseError&) {
      // TensorBoard never lets go of its file. Only a series can leave it in place, since that goes on under a new
      // name.
      if (!is_series()) throw;
      lock_->archive().take_copy(name, log_);
    }
  }
}

TENTER_COLD_BODY void Journal::unmark() {
  remove_file(marker());
  marked_ = false;
}

TENTER_NOINLINE TENTER_BODY void Journal::tend(bool after_records) {
  if (marked_ && !session_->awaits_first_checkpoint) unmark();
  if (file_->waiting() == 0) return;
  const Seconds now = clock_.now();
  if (file_->waiting() < (std::size_t{1} << 16U) && now < next_flush_) return;
  file_->flush();
  // After a flush of older records alone, those of this step are still to come, and must not wait.
  if (after_records) next_flush_ = now + Seconds(1);
}

TENTER_COLD_BODY void Journal::sync() {
  file_->sync();
  // A saver of the user's own does not write through the queue, so its file would land ahead of held records.
  if (!session_->has_checkpoints && !session_->queue.uses_thread()) file_->wait();
}

TENTER_COLD_BODY void Journal::close() {
  if (!file_) return;
  file_->sync();
  file_->wait(Patience::closing);
  if (marked_) unmark();
}

TENTER_COLD_BODY void Journal::state(State& state) {
  if (file_ && !state.restoring()) saved_ = file_->extent();
  state("file", name_);
  state("size", saved_.size);
  state("crc", saved_.crc);
}

}  // namespace tenter::detail

#endif
