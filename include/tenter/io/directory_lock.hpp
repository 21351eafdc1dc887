// Keeps a second run out of a log directory, and a run's own pieces out of each other's files.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// Locks the folder's file ".lock", and clears away what killed writers left. The system lets go when the process
/// dies, so no lock is ever stale. No other file is locked, since on some mounts that would keep readers out.
class DirectoryLock {
 public:
  explicit DirectoryLock(std::string folder);

  /// Creates the folder, and returns a key that is the same however the path is spelt.
  static std::string identify(const std::string& folder);

  /// Makes the folder and the lock again, if somebody has removed them.
  void renew();

  /// Reserves a file's name for `owner`. Returns who had reserved it before, or an empty string.
  std::string claim(std::string_view name, std::string_view owner);

 private:
  std::string folder_;
  File file_;
  /// A name, a NUL and its owner.
  std::vector<std::string> claims_;
};

/// The session's one lock on `folder`. Take it in `begin`, before writing anything, and drop it in `cleanup`.
/// Null on a worker that is not the chief.
template <class B>
[[nodiscard]] std::shared_ptr<DirectoryLock> lock_directory(const SessionRunContext<B>& context,
                                                            const std::string& folder) {
  if (!context.is_chief()) return nullptr;
  return context.template shared<DirectoryLock>(DirectoryLock::identify(folder), folder);
}

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/io/atomic_file.hpp"

namespace tenter::detail {

TENTER_COLD_BODY DirectoryLock::DirectoryLock(std::string folder) : folder_(std::move(folder)) {
  renew();
  remove_leftovers(folder_);
}

TENTER_COLD_BODY std::string DirectoryLock::identify(const std::string& folder) {
  create_folder(folder);
  const FileStatus status = File(folder.empty() ? "." : folder, OpenMode::read).status();
  return fmt::format("{}:{}", status.device, status.inode);
}

TENTER_COLD_BODY void DirectoryLock::renew() {
  const std::string path = path_in(folder_, ".lock");
  if (const auto found = file_status(path); found && file_.is_open() && found->is_same_file(file_.status())) return;
  create_folder(folder_);
  file_ = File();
  File file(path, OpenMode::update);
  if (!file.try_lock()) {
    throw IoError("'{}' is in use by another run; wait for that to end, or choose another logdir", folder_);
  }
  file_ = std::move(file);
}

TENTER_COLD_BODY std::string DirectoryLock::claim(std::string_view name, std::string_view owner) {
  std::string entry = std::string(name) + '\0';
  for (const std::string& earlier : claims_) {
    if (earlier.starts_with(entry)) return earlier.substr(entry.size());
  }
  claims_.push_back(std::move(entry.append(owner)));
  return {};
}

}  // namespace tenter::detail

#endif
