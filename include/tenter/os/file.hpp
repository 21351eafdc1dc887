// Files and folders. A call that fails is made again a few times, and then is an `IoError` with the path and the
// reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/function_ref.hpp"
#include "tenter/core/errors.hpp"
#include "tenter/os/file_system.hpp"
#include "tenter/os/path.hpp"

namespace tenter::detail {

/// What was written may be gone: a sync or a close has failed, or the folder has vanished. The system may have dropped
/// the data, so that a second sync would succeed with nothing on the disk. Only writing it again helps.
struct LostWriteError : IoError {
  LostWriteError(const std::string& message, bool disk_is_full) : IoError(message), disk_is_full(disk_is_full) {}
  bool disk_is_full;
};

/// The disk or the user's quota has no room, which may pass.
struct DiskFullError : IoError {
  using IoError::IoError;
};

/// Another program holds the file open, which on Windows may keep it from being written, replaced or removed.
/// That may pass too, so whatever waits for room on the disk also waits for this.
struct InUseError : DiskFullError {
  using DiskFullError::DiskFullError;
  /// How the message ends.
  static constexpr std::string_view reason = "another program has it open";
};

/// The file system is read-only, or the user lacks the permission.
struct NotAllowedError : IoError {
  using IoError::IoError;
};

/// While one that is `active` lives, a call on this thread that finds the disk full is not made again. It is for a
/// caller that tries again later itself, and must not hold training up meanwhile.
class NoPauseForRoom {
 public:
  explicit NoPauseForRoom(bool active = true) : before_(std::exchange(flag(), active)) {}
  NoPauseForRoom(const NoPauseForRoom&) = delete;
  NoPauseForRoom& operator=(const NoPauseForRoom&) = delete;
  ~NoPauseForRoom() { flag() = before_; }

  static bool is_active() { return flag(); }

 private:
  static bool& flag() {
    static thread_local bool active = false;
    return active;
  }

  bool before_;
};

/// Calls `write`, which must start from scratch, until it ends without a `LostWriteError`.
void rewrite_if_lost(FunctionRef write);

/// Unbuffered, and without a position of its own, so that two threads can use it.
class File {
 public:
  using Mode = OpenMode;

  File() = default;
  File(std::string path, Mode mode);
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept {
    path_.swap(other.path_);
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  /// Closes without a report: a writer calls `sync` or `close` to learn whether its data arrived.
  ~File();

  bool is_open() const { return descriptor_ >= 0; }
  const std::string& path() const { return path_; }
  FileStatus status() const;
  std::uint64_t size() const { return status().size; }

  /// Fills `bytes` from `offset` on, and returns how many were read: fewer only at the end of the file.
  std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void write(std::uint64_t offset, std::string_view text) const {
    write(offset, std::as_bytes(std::span(text.data(), text.size())));
  }
  void truncate(std::uint64_t size) const;
  /// Returns once what was written is on the disk. Of a folder, that is its list of names.
  void sync() const;
  void close();

  /// False only if another holds the lock. Where locks do not work, nobody does.
  bool try_lock() const;

 private:
  std::string path_;
  int descriptor_ = -1;
};

/// "folder/name"; an empty folder is the current one.
std::string path_in(std::string_view folder, std::string_view name);
/// The parts of a path before and after its last separator.
std::string folder_of(std::string_view path);
inline std::string_view name_of(std::string_view path) { return path.substr(path.find_last_of(path_separators) + 1); }

/// Nothing only if the system says that there is no such file. Any other failure is an error.
std::optional<FileStatus> file_status(const std::string& path);
inline bool file_exists(const std::string& path) { return file_status(path).has_value(); }
/// Sorted; empty only if the folder is empty or missing.
std::vector<std::string> list_folder(const std::string& folder);

/// Creates `folder` and its parents, where they are missing, so that they outlive a power cut.
void create_folder(const std::string& folder);
/// Puts the folder's list of names on the disk, so that a new or renamed file outlives a power cut.
void sync_folder(const std::string& folder);
/// A file that is gone already is no error.
void remove_file(const std::string& path);
/// For a file that does no harm if it stays.
void remove_unless_in_use(const std::string& path);
/// Replaces `to`, if it exists, in one step. It does not wait for the disk.
void rename_file(const std::string& from, const std::string& to);
/// Renames to a name that is free, and waits for the disk.
void move_file(const std::string& from, const std::string& to);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace tenter::detail {

inline bool means_disk_is_full(int result) {
#ifdef EDQUOT
  if (result == -EDQUOT) return true;
#endif
  return result == -ENOSPC;
}

TENTER_COLD inline std::string reason_for(int result) {
  if (result == -ESPIPE) return "it is a pipe, and not a file";
  if (result == -ETXTBSY) return std::string(InUseError::reason);
  if (result == -EILSEQ && is_windows) {
    return R"(Windows allows no name with any of <>:"|?*, with a dot or a space at its end, or like NUL or COM1)";
  }
  if (-result >= first_system_error) return std::system_category().message(-result - first_system_error);
  return std::generic_category().message(-result);
}

/// Waits, longer each time. False once there have been `failures` enough to give up.
TENTER_COLD inline bool pause_before_retry(int failures, bool disk_is_full) {
  constexpr int milliseconds[] = {10, 100, 1000};
  if (failures > 3 || (disk_is_full && NoPauseForRoom::is_active())) return false;
  file_system().pause(milliseconds[failures - 1]);
  return true;
}

TENTER_NOINLINE TENTER_BODY void rewrite_if_lost(FunctionRef write) {
  for (int failures = 1;; ++failures) {
    try {
      return write();
    } catch (const LostWriteError& error) {
      if (pause_before_retry(failures, error.disk_is_full)) continue;
      if (error.disk_is_full) throw DiskFullError(error.what());
      throw;
    }
  }
}

/// False for a result, and for a failure that states a fact, which asking again would not change.
TENTER_NOINLINE inline bool is_worth_retrying(int result, int& failures) {
  if (result >= 0) return false;
  for (const int fact : {ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY, ENAMETOOLONG, ELOOP, EACCES, EPERM, EROFS, EINVAL,
                         EFBIG, ESPIPE, ENOSYS, EOPNOTSUPP, ENOTSUP, EILSEQ}) {
    if (result == -fact) return false;
  }
  return result == -EINTR || pause_before_retry(++failures, means_disk_is_full(result));
}

template <class... Parameters, class... Arguments>
int call_patiently(int (FileSystem::*call)(Parameters...), Arguments&&... arguments) {
  for (int failures = 0;;) {
    const int result = (file_system().*call)(arguments...);
    if (!is_worth_retrying(result, failures)) return result;
  }
}

[[noreturn]] TENTER_COLD TENTER_NOINLINE inline void throw_io_error(int result, const char* verb,
                                                                    const std::string& path,
                                                                    bool loses_writes = false) {
  const std::string message = fmt::format("cannot {} '{}': {}", verb, path, reason_for(result));
  if (loses_writes) throw LostWriteError(message, means_disk_is_full(result));
  if (means_disk_is_full(result)) throw DiskFullError(message);
  if (result == -ETXTBSY) throw InUseError(message);
  if (result == -EROFS || result == -EACCES || result == -EPERM) throw NotAllowedError(message);
  throw IoError(message);
}

TENTER_COLD_BODY File::File(std::string path, Mode mode)
    : path_(std::move(path)), descriptor_(call_patiently(&FileSystem::open, path_, mode)) {
  const bool raced = mode == Mode::create && (descriptor_ == -ENOENT || descriptor_ == -EEXIST);
  if (descriptor_ < 0) throw_io_error(descriptor_, "open", path_, raced);
}

TENTER_NOINLINE TENTER_BODY File::~File() {
  if (is_open()) file_system().close(descriptor_);
}

TENTER_BODY FileStatus File::status() const {
  FileStatus status;
  const int result = call_patiently(&FileSystem::inspect, descriptor_, status);
  if (result < 0) throw_io_error(result, "inspect", path_);
  return status;
}

TENTER_NOINLINE TENTER_BODY std::size_t File::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const int count = call_patiently(&FileSystem::read, descriptor_, offset + done, bytes.subspan(done));
    if (count < 0) throw_io_error(count, "read", path_);
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

TENTER_NOINLINE TENTER_BODY void File::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const int count = call_patiently(&FileSystem::write, descriptor_, offset + done, bytes.subspan(done));
    if (count <= 0) throw_io_error(count == 0 ? -ENOSPC : count, "write", path_);
    done += static_cast<std::size_t>(count);
  }
}

TENTER_COLD_BODY void File::truncate(std::uint64_t size) const {
  const int result = call_patiently(&FileSystem::truncate, descriptor_, size);
  if (result < 0) throw_io_error(result, "truncate", path_);
}

TENTER_COLD_BODY void File::sync() const {
  int result = -EINTR;
  while (result == -EINTR) result = file_system().sync(descriptor_);
  // EINVAL is how a file system says that it has no such thing, as some do for folders.
  if (result < 0 && result != -EINVAL) throw_io_error(result, "sync", path_, true);
}

TENTER_COLD_BODY void File::close() {
  // The descriptor is gone even when the call fails.
  const int result = file_system().close(std::exchange(descriptor_, -1));
  if (result < 0 && result != -EINTR) throw_io_error(result, "close", path_, true);
}

TENTER_COLD_BODY bool File::try_lock() const {
  // Asking again also gives a run that has just been killed the time to let go.
  return call_patiently(&FileSystem::lock, descriptor_) != -EWOULDBLOCK;
}

TENTER_COLD_BODY std::string path_in(std::string_view folder, std::string_view name) {
  return std::string(folder).append(folder.empty() || folder.ends_with('/') ? "" : "/").append(name);
}

TENTER_COLD_BODY std::string folder_of(std::string_view path) {
  const std::size_t slash = path.find_last_of(path_separators);
  if (slash == std::string_view::npos) return "";
  // A root keeps its slash: "C:" alone is the current folder of that drive.
  const bool is_root = slash == 0 || (is_windows && path[slash - 1] == ':');
  return std::string(path.substr(0, is_root ? slash + 1 : slash));
}

TENTER_BODY std::optional<FileStatus> file_status(const std::string& path) {
  FileStatus status;
  const int result = call_patiently(&FileSystem::inspect_path, path, status);
  if (result == -ENOENT || result == -ENOTDIR) return std::nullopt;
  if (result < 0) throw_io_error(result, "inspect", path);
  return status;
}

TENTER_COLD_BODY std::vector<std::string> list_folder(const std::string& folder) {
  std::vector<std::string> names;
  const int result = call_patiently(&FileSystem::list, folder.empty() ? "." : folder, names);
  if (result < 0 && result != -ENOENT) throw_io_error(result, "list", folder);
  std::sort(names.begin(), names.end());
  return names;
}

TENTER_COLD_BODY void create_folder(const std::string& folder) {
  if (folder.empty()) return;
  const std::optional<FileStatus> found = file_status(folder);
  if (found && found->is_folder) return;
  if (found) throw_io_error(-ENOTDIR, "create the folder", folder);
  const std::string parent = folder_of(folder);
  if (!parent.empty() && parent != folder && !file_exists(parent)) create_folder(parent);
  rewrite_if_lost([&] {
    const int result = call_patiently(&FileSystem::make_folder, folder);
    if (result == -EEXIST) return;
    if (result < 0) throw_io_error(result, "create the folder", folder);
    try {
      sync_folder(parent);
    } catch (const LostWriteError&) {
      remove_file(folder);
      throw;
    } catch (const IoError&) {
      // One may be allowed to make a folder in a place that one cannot read.
    }
  });
}

TENTER_COLD_BODY void sync_folder(const std::string& folder) {
  File(folder.empty() ? "." : folder, OpenMode::read).sync();
}

TENTER_COLD_BODY void remove_file(const std::string& path) {
  const int result = call_patiently(&FileSystem::remove, path);
  if (result < 0 && result != -ENOENT) throw_io_error(result, "remove", path);
}

TENTER_COLD_BODY void remove_unless_in_use(const std::string& path) {
  const int result = call_patiently(&FileSystem::remove, path);
  if (result < 0 && result != -ENOENT && result != -ETXTBSY) throw_io_error(result, "remove", path);
}

TENTER_COLD_BODY void rename_file(const std::string& from, const std::string& to) {
  const int result = call_patiently(&FileSystem::rename, from, to);
  if (result < 0) throw_io_error(result, "rename a file to", to, result == -ENOENT);
}

TENTER_COLD_BODY void move_file(const std::string& from, const std::string& to) {
  rewrite_if_lost([&] {
    rename_file(from, to);
    try {
      sync_folder(folder_of(to));
      if (folder_of(from) != folder_of(to)) sync_folder(folder_of(from));
    } catch (const LostWriteError&) {
      rename_file(to, from);
      throw;
    }
  });
}

}  // namespace tenter::detail

#endif
