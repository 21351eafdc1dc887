// An open file that records are appended to, and that outlasts failed syncs and other people's meddling.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/log.hpp"
#include "tenter/io/detail/save_queue.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// The start of a file: its length, and a checksum that tells this run's records from another's.
struct Extent {
  std::uint64_t size = 0;
  std::uint32_t crc = 0;

  bool operator==(const Extent&) const = default;
};

/// Of the first `size` bytes, or of all if the file has fewer.
Extent extent_of(const File& file, std::uint64_t size);
/// Writes the first `size` bytes of `source` as the file `path`.
void copy_start(const File& source, std::uint64_t size, const std::string& path);
/// Truncates, and waits for the disk.
void cut_file(const File& file, std::uint64_t size);

/// What has not been synced stays in memory, since a failed sync may lose it. Records that find the disk full
/// wait in the queue.
class RecordFile {
 public:
  /// Goes on after `kept`, which is on the disk, and cuts off whatever follows it.
  RecordFile(const std::string& path, Extent kept, SaveQueue& queue, Log& log);

  /// Append whole records to it.
  std::string& buffer() { return unsynced_; }
  /// The bytes that wait for `flush`.
  std::size_t waiting() const { return unsynced_.size() - flushed_; }
  /// What has been flushed.
  const Extent& extent() const { return extent_; }
  /// The same, less the records that a full disk holds up.
  const Extent& visible() const { return has_held_records() ? before_hold_ : extent_; }

  void flush();
  /// Flushes, and queues the wait for the disk.
  void sync();
  /// Waits for the syncs that were queued.
  void wait(Patience patience = Patience::training) { queue_.wait(last_job_, patience); }

 private:
  struct SharedFile : File {
    using File::File;
    /// For the queue's jobs. A failed sync may also drop records of later jobs, so from then on each writes its own
    /// again.
    bool sync_has_failed = false;
  };

  bool has_held_records() const { return last_held_ != 0 && !queue_.has_succeeded(last_held_); }
  std::string_view waiting_records() const { return std::string_view(unsynced_).substr(flushed_); }
  void write_waiting();
  bool write_now();
  void hold_waiting();
  void queue_sync();
  void follow_changes();

  std::shared_ptr<SharedFile> file_;
  SaveQueue& queue_;
  Log& log_;
  Extent extent_;
  std::string unsynced_;
  /// How much of `unsynced_` has been written.
  std::size_t flushed_ = 0;
  SaveQueue::Ticket last_job_ = 0;
  SaveQueue::Ticket last_held_ = 0;
  Extent before_hold_;
  bool warned_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <utility>

#include "tenter/io/atomic_file.hpp"
#include "tenter/io/crc32c.hpp"

namespace tenter::detail {

/// Reads a block of the file that starts at `offset` and ends by `end`. Empty at the end.
TENTER_COLD inline std::string_view read_block(const File& file, std::uint64_t offset, std::uint64_t end,
                                               std::string& block) {
  block.resize(std::min<std::uint64_t>(end - offset, std::uint64_t{256} << 10U));
  block.resize(file.read(offset, std::as_writable_bytes(std::span(block))));
  return block;
}

TENTER_COLD_BODY Extent extent_of(const File& file, std::uint64_t size) {
  Extent extent;
  for (std::string block; !read_block(file, extent.size, size, block).empty(); extent.size += block.size()) {
    extent.crc = crc32c(block, extent.crc);
  }
  return extent;
}

TENTER_COLD_BODY void copy_start(const File& source, std::uint64_t size, const std::string& path) {
  rewrite_if_lost([&] {
    AtomicFile copy(path);
    std::string block;
    for (std::uint64_t done = 0; !read_block(source, done, size, block).empty(); done += block.size()) {
      copy.write(block);
    }
    copy.commit();
  });
}

TENTER_COLD_BODY void cut_file(const File& file, std::uint64_t size) {
  if (file.size() == size) return;
  rewrite_if_lost([&] {
    file.truncate(size);
    file.sync();
  });
}

TENTER_COLD_BODY RecordFile::RecordFile(const std::string& path, Extent kept, SaveQueue& queue, Log& log)
    : file_(std::make_shared<SharedFile>(path, OpenMode::update)), queue_(queue), log_(log), extent_(kept) {
  unsynced_.reserve(std::size_t{1} << 20U);
  cut_file(*file_, kept.size);
}

TENTER_BODY void RecordFile::flush() {
  write_waiting();
  if (unsynced_.size() > (std::size_t{900} << 10U)) queue_sync();
}

TENTER_COLD_BODY void RecordFile::sync() {
  write_waiting();
  if (!unsynced_.empty()) queue_sync();
}

/// Readers give up at half a record, so a write that fails leaves nothing.
inline void write_whole_records(const File& file, std::uint64_t end, std::string_view records) {
  try {
    file.write(end, records);
  } catch (const IoError&) {
    file.truncate(end);
    throw;
  }
}

TENTER_NOINLINE TENTER_BODY void RecordFile::write_waiting() {
  if (!has_held_records()) last_held_ = 0;
  const bool is_written = last_held_ == 0 && write_now();
  if (!is_written && waiting() > 0) hold_waiting();
  extent_ = {extent_.size + waiting(), crc32c(waiting_records(), extent_.crc)};
  flushed_ = unsynced_.size();
}

/// False if the disk is full.
TENTER_BODY bool RecordFile::write_now() {
  const std::optional<FileStatus> found = file_status(file_->path());
  const FileStatus ours = file_->status();
  if (!found || !found->is_same_file(ours) || ours.size != extent_.size) follow_changes();
  try {
    const NoPauseForRoom no_pause;
    write_whole_records(*file_, extent_.size, waiting_records());
    return true;
  } catch (const DiskFullError&) {
    return false;
  }
}

TENTER_COLD_BODY void RecordFile::hold_waiting() {
  if (last_held_ == 0) before_hold_ = extent_;
  auto write = [file = file_, end = extent_.size, records = std::string(waiting_records())] {
    write_whole_records(*file, end, records);
  };
  last_job_ = last_held_ = queue_.push(std::move(write), waiting());
}

TENTER_COLD_BODY void RecordFile::queue_sync() {
  auto sync = [file = file_, offset = extent_.size - flushed_, bytes = unsynced_] {
    rewrite_if_lost([&] {
      const bool had_failed = std::exchange(file->sync_has_failed, true);
      if (had_failed) file->write(offset, bytes);
      file->sync();
      file->sync_has_failed = had_failed;
    });
  };
  last_job_ = queue_.push(std::move(sync), unsynced_.size());
  unsynced_.clear();
  flushed_ = 0;
}

/// A file that is gone is written again from the open one. One that was edited or replaced is taken as it is.
TENTER_COLD_BODY void RecordFile::follow_changes() {
  wait();
  const std::string path = file_->path();
  const std::optional<FileStatus> found = file_status(path);
  if (!found) queue_.write_when_there_is_room([&] { copy_start(*file_, extent_.size, path); });
  auto file = std::make_shared<SharedFile>(path, OpenMode::update);
  const Extent extent = extent_of(*file, UINT64_MAX);
  // Not where the file system merely numbers its files anew, or what was written is merely slow to show.
  const bool changed = !found || extent != extent_;
  if (changed && !std::exchange(warned_, true)) {
    log_.warn("'{}' was {}", path,
              found ? "changed by another program; records go on at its end" : "removed, and has been written again");
  }
  if (changed) unsynced_.erase(0, std::exchange(flushed_, 0));
  file_ = std::move(file);
  extent_ = extent;
}

}  // namespace tenter::detail

#endif
