// The seam between tenter and the disk: every call on a file or a folder, in a class that a test can replace.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

enum class OpenMode {
  read,    ///< A file or a folder.
  write,   ///< Creates the file, or empties it.
  update,  ///< Reads and writes, and creates the file if it is missing.
  create,  ///< Reads and writes; fails if the file exists.
};

struct FileStatus {
  std::uint64_t size = 0;
  /// Together they identify a file, whatever it is called.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  bool is_folder = false;

  bool is_same_file(const FileStatus& other) const { return device == other.device && inode == other.inode; }
};

/// macOS refuses a transfer of 2 GB or more, and Windows counts it in 32 bits.
inline std::size_t transfer_size(std::size_t wanted) { return wanted < (1U << 30U) ? wanted : 1U << 30U; }

/// An error of Windows that has no `errno` value is given as its own number plus this.
inline constexpr int first_system_error = 0x10000;

/// The real file system. Each member makes one attempt, and returns a failure as `-errno`. Any thread may call them.
/// `ETXTBSY` says that another program holds the file open, and `EILSEQ` that the system forbids its name.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  /// Returns a descriptor. A pipe gives `ESPIPE`, since opening it would wait for its other end.
  virtual int open(const std::string& path, OpenMode mode);
  virtual int close(int file);
  /// Both return the bytes moved, which may be fewer than were asked for.
  virtual int read(int file, std::uint64_t offset, std::span<std::byte> bytes);
  virtual int write(int file, std::uint64_t offset, std::span<const std::byte> bytes);
  virtual int sync(int file);
  virtual int truncate(int file, std::uint64_t size);
  /// Excludes other openings of the file until it is closed, and does not wait. A forked child does not hold it.
  virtual int lock(int file);
  virtual int inspect(int file, FileStatus& status);
  virtual int inspect_path(const std::string& path, FileStatus& status);
  virtual int list(const std::string& folder, std::vector<std::string>& names);
  virtual int make_folder(const std::string& path);
  virtual int rename(const std::string& from, const std::string& to);
  /// A file, or an empty folder.
  virtual int remove(const std::string& path);
  /// The wait before a failed call is made again.
  virtual void pause(int milliseconds);

  /// Null, except in a test.
  static inline std::atomic<FileSystem*> replacement = nullptr;
};

FileSystem& file_system();
/// The real one, except in a rehearsal. In os/scratch_files.hpp.
FileSystem* new_file_system();

}  // namespace tenter::detail

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)
#include "tenter/os/windows/file_system.hpp"
#elif defined(TENTER_CORE_BODIES)

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <mutex>

namespace tenter::detail {

inline int result_or_errno(std::int64_t result) { return result < 0 ? -errno : static_cast<int>(result); }

inline int fill_status(int result, const struct stat& found, FileStatus& status) {
  status = {static_cast<std::uint64_t>(found.st_size), static_cast<std::uint64_t>(found.st_dev),
            static_cast<std::uint64_t>(found.st_ino), S_ISDIR(found.st_mode)};
  return result_or_errno(result);
}

/// A forked child shares its parent's locks, and would hold them after the parent's death. So it drops its share.
struct LockedFiles {
  /// Never destroyed, since a session in a static variable may outlast it.
  static std::vector<int>& descriptors() {
    static auto* const list = new std::vector<int>();
    return *list;
  }

  /// The descriptors stay in use, for the objects that will close them.
  static void drop_in_child() {
    const int nothing = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (const int file : descriptors()) {
      if (::dup2(nothing, file) >= 0) ::fcntl(file, F_SETFD, FD_CLOEXEC);
    }
    ::close(nothing);
    mutex.unlock();
  }

  static inline std::mutex mutex;
};

TENTER_COLD_BODY int FileSystem::open(const std::string& path, OpenMode mode) {
  struct stat found {};
  if (::stat(path.c_str(), &found) == 0 && S_ISFIFO(found.st_mode)) return -ESPIPE;
  constexpr int flags[] = {O_RDONLY, O_WRONLY | O_CREAT | O_TRUNC, O_RDWR | O_CREAT, O_RDWR | O_CREAT | O_EXCL};
  const int file = result_or_errno(::open(path.c_str(), flags[static_cast<int>(mode)] | O_CLOEXEC, 0666));
  if (file < 0 || file > STDERR_FILENO) return file;
  // A standard stream is closed, and what the program prints must not end up in this file.
  const int moved = result_or_errno(::fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  ::close(file);
  return moved;
}

TENTER_COLD_BODY int FileSystem::close(int file) {
  {
    const std::lock_guard guard(LockedFiles::mutex);
    // Outright, since a child that is just being forked still has its share.
    if (std::erase(LockedFiles::descriptors(), file) > 0) ::flock(file, LOCK_UN);
  }
  return result_or_errno(::close(file));
}

TENTER_BODY int FileSystem::read(int file, std::uint64_t offset, std::span<std::byte> bytes) {
  return result_or_errno(::pread(file, bytes.data(), transfer_size(bytes.size()), static_cast<off_t>(offset)));
}

TENTER_BODY int FileSystem::write(int file, std::uint64_t offset, std::span<const std::byte> bytes) {
  return result_or_errno(::pwrite(file, bytes.data(), transfer_size(bytes.size()), static_cast<off_t>(offset)));
}

TENTER_BODY int FileSystem::sync(int file) {
#ifdef F_FULLFSYNC
  // On macOS, fsync leaves the data in the drive's cache. It stands in only where the file system lacks the full sync:
  // after a sync that failed, a second one could succeed with the data gone.
  const int result = result_or_errno(::fcntl(file, F_FULLFSYNC));
  if (result != -ENOTSUP && result != -ENOTTY && result != -EINVAL) return result;
#endif
  return result_or_errno(::fsync(file));
}

TENTER_BODY int FileSystem::truncate(int file, std::uint64_t size) {
  return result_or_errno(::ftruncate(file, static_cast<off_t>(size)));
}

TENTER_COLD_BODY int FileSystem::lock(int file) {
  [[maybe_unused]] static const int registered = ::pthread_atfork(
      [] { LockedFiles::mutex.lock(); }, [] { LockedFiles::mutex.unlock(); }, LockedFiles::drop_in_child);
  const std::lock_guard guard(LockedFiles::mutex);
  const int result = result_or_errno(::flock(file, LOCK_EX | LOCK_NB));
  if (result == 0) LockedFiles::descriptors().push_back(file);
  return result;
}

TENTER_BODY int FileSystem::inspect(int file, FileStatus& status) {
  struct stat found {};
  return fill_status(::fstat(file, &found), found, status);
}

TENTER_BODY int FileSystem::inspect_path(const std::string& path, FileStatus& status) {
  struct stat found {};
  return fill_status(::stat(path.c_str(), &found), found, status);
}

TENTER_COLD_BODY int FileSystem::list(const std::string& folder, std::vector<std::string>& names) {
  DIR* const listing = ::opendir(folder.c_str());
  if (listing == nullptr) return -errno;
  names.clear();
  // Only errno tells a failure from the end of the list.
  for (const dirent* entry = nullptr; errno = 0, (entry = ::readdir(listing)) != nullptr;) {
    std::string name = entry->d_name;
    if (name != "." && name != "..") names.push_back(std::move(name));
  }
  const int error = errno;
  ::closedir(listing);
  return -error;
}

TENTER_BODY int FileSystem::make_folder(const std::string& path) {
  return result_or_errno(::mkdir(path.c_str(), 0777));
}

TENTER_BODY int FileSystem::rename(const std::string& from, const std::string& to) {
  return result_or_errno(std::rename(from.c_str(), to.c_str()));
}

TENTER_BODY int FileSystem::remove(const std::string& path) { return result_or_errno(std::remove(path.c_str())); }

TENTER_BODY void FileSystem::pause(int milliseconds) { ::poll(nullptr, 0, milliseconds); }

}  // namespace tenter::detail

#endif

#ifdef TENTER_CORE_BODIES

namespace tenter::detail {

TENTER_NOINLINE TENTER_BODY FileSystem& file_system() {
  static auto* const real = new_file_system();  // never destroyed, for sessions in static variables
  FileSystem* const replacement = FileSystem::replacement;
  return replacement != nullptr ? *replacement : *real;
}

}  // namespace tenter::detail

#include "tenter/os/scratch_files.hpp"

#endif
