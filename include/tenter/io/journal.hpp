// A sink's file: how it starts, and how it goes back to what it held at a checkpoint.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/log.hpp"
#include "tenter/core/state.hpp"
#include "tenter/io/detail/record_file.hpp"
#include "tenter/io/directory_lock.hpp"

namespace tenter::detail {

class Journal;

/// What a session's sinks and savers have in common.
struct SessionFiles {
  /// A saver has found no checkpoint, and has not written one yet: after a kill, the run starts over.
  std::atomic<bool> awaits_first_checkpoint = false;
  bool has_checkpoints = false;
  /// The `keep` of each folder's first checkpoint saver.
  std::map<const DirectoryLock*, std::int64_t> keeps;
  std::vector<std::weak_ptr<Journal>> journals;
  /// If set, it is called as a checkpoint's save starts. Its result is called, on any thread, once that is on the disk.
  std::function<SaveQueue::Job()> checkpoint_watcher;
  SaveQueue queue;
};

/// Its state is a position: a file's name, and an `Extent` of that file.
///
/// With a '*' in the name, for a time stamp, the file never shrinks, because its readers never go back. To drop
/// records, those that stay are copied to a later name. An empty file is left in the old one's place until the next
/// time, since TensorBoard waits for ever on a file that vanishes under it.
class Journal {
 public:
  /// Touches no file but to look. `file_name` is claimed in `lock`.
  Journal(std::string folder, std::string_view file_name, std::shared_ptr<DirectoryLock> lock,
          std::shared_ptr<SessionFiles> session, const Clock& clock, Log& log);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  bool is_open() const { return file_ != nullptr; }
  const std::string& folder() const { return folder_; }
  const std::string& file_name() const { return pattern_; }
  /// What the file held at the snapshot that was last taken or restored.
  const Extent& position() const { return saved_; }
  /// What a reader of the file can see.
  const Extent& flushed() const { return file_ ? file_->extent() : saved_; }

  /// Drops all that lies past the position. False if there is no such position, and then `start` must follow.
  bool resume();
  /// Begins a file with `header`. Files of another run move to a subfolder.
  void start(std::string_view header);

  /// Append whole records to it.
  std::string& buffer() { return file_->buffer(); }
  /// After each step, and after new records: flushes once a second, or when much is waiting.
  void flush_if_due(bool after_records) {
    if (marked_ || file_->waiting() > 0) tend(after_records);
  }
  void sync();
  void close();

  /// After restoring, call `resume` before anything else.
  void state(State& state);

 private:
  bool is_series() const { return prefix_.size() < pattern_.size(); }
  std::string path(std::string_view name) const { return path_in(folder_, name); }
  std::string archive() const;
  std::string marker() const;
  std::vector<std::string> names() const;
  std::string next_name(const std::vector<std::string>& names) const;
  void open(const std::string& name, Extent kept);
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
  int archive_number_ = 1;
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
#include <cstdlib>
#include <utility>

#include "tenter/io/atomic_file.hpp"
#include "tenter/io/crc32c.hpp"

namespace tenter::detail {

TENTER_COLD_BODY Journal::Journal(std::string folder, std::string_view file_name, std::shared_ptr<DirectoryLock> lock,
                                  std::shared_ptr<SessionFiles> session, const Clock& clock, Log& log)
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
  // Chosen now, so that all the journals of a session agree on it.
  while (file_exists(archive())) ++archive_number_;
}

TENTER_COLD_BODY Journal::~Journal() = default;

TENTER_COLD_BODY std::string Journal::archive() const { return path(fmt::format("earlier-{}", archive_number_)); }

/// While it exists, the records are those of a launch that has yet to save or to end. If that is killed, the next
/// launch does the same steps again, so there is nothing to set aside.
TENTER_COLD_BODY std::string Journal::marker() const { return path(fmt::format(".unsaved-{:08x}", crc32c(pattern_))); }

TENTER_COLD_BODY std::vector<std::string> Journal::names() const {
  std::vector<std::string> found;
  for (std::string& name : list_folder(folder_)) {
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
  auto stamp = static_cast<long long>(clock_.wall_time().count());
  for (const std::string& name : names) stamp = std::max(stamp, std::atoll(name.c_str() + prefix_.size()) + 1);
  return fmt::format("{}{:010}{}", prefix_, stamp, pattern_.c_str() + prefix_.size() + 1);
}

TENTER_COLD_BODY bool Journal::resume() {
  if (file_) file_->wait();
  file_.reset();
  if (name_.empty()) return false;
  const std::vector<std::string> found = names();
  // A launch since the checkpoint may have copied the records to a later name.
  for (auto name = found.rbegin(); name != found.rend() && *name >= name_; ++name) {
    const File file(path(*name), OpenMode::read);
    if (extent_of(file, saved_.size) != saved_) continue;
    const bool in_place = !is_series() || (name == found.rbegin() && file.size() == saved_.size);
    const std::string target = in_place ? *name : next_name(found);
    if (!in_place) copy_start(file, saved_.size, path(target));
    const std::string first = name_;
    open(target, saved_);
    drop(found, first);
    unmark();
    return true;
  }
  if (saved_.size > 0)
    log_.warn("'{}' is missing or has changed since the checkpoint; starting a new file", path(name_));
  wrote_everything_ = false;
  return false;
}

TENTER_COLD_BODY void Journal::start(std::string_view header) {
  const std::vector<std::string> found = names();
  const bool awaits_checkpoint = session_->awaits_first_checkpoint;
  if (!wrote_everything_ && !(awaits_checkpoint && file_exists(marker()))) set_aside(found);
  wrote_everything_ = true;
  marked_ = awaits_checkpoint;
  marked_ ? write_atomically(marker(), "") : unmark();
  const std::string name = next_name(found);
  write_atomically(path(name), header);
  open(name, {header.size(), crc32c(header)});
  drop(found, "");
}

TENTER_COLD_BODY void Journal::open(const std::string& name, Extent kept) {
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
    if (!is_latest && (is_empty || *name >= first)) remove_file(path(*name));
    is_latest = false;
  }
}

TENTER_COLD_BODY void Journal::set_aside(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (File(path(name), OpenMode::read).size() == 0) continue;
    while (file_exists(path_in(archive(), name))) ++archive_number_;
    create_folder(archive());
    move_file(path(name), path_in(archive(), name));
    log_.info("moved an earlier run's {} to '{}'", name, archive());
  }
}

TENTER_COLD_BODY void Journal::unmark() {
  remove_file(marker());
  marked_ = false;
}

[[gnu::noinline]] TENTER_BODY void Journal::tend(bool after_records) {
  if (marked_ && !session_->awaits_first_checkpoint) unmark();
  if (file_->waiting() == 0) return;
  const Seconds now = clock_.now();
  if (file_->waiting() < (std::size_t{1} << 16U) && now < next_flush_) return;
  file_->flush();
  // After a flush of older records alone, those of this step are still to come, and must not wait.
  if (after_records) next_flush_ = now + Seconds(1);
}

TENTER_COLD_BODY void Journal::sync() { file_->sync(); }

TENTER_COLD_BODY void Journal::close() {
  if (!file_) return;
  file_->sync();
  file_->wait();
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
