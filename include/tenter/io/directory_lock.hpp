// Keeps a second run out of a log directory, and a run's own pieces out of each other's files.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/io/detail/earlier_run.hpp"
#include "tenter/os/file.hpp"
#include "tenter/os/scratch_files.hpp"

namespace tenter::detail {

class DirectoryLock;
/// Those of one session.
using DirectoryLocks = std::vector<std::weak_ptr<DirectoryLock>>;

/// Locks the folder's file ".lock". The system lets go when the process dies, so no lock is ever stale. No other file
/// is locked, since on some mounts that would keep readers out.
class DirectoryLock {
 public:
  /// The one among `locks` for `folder`, however that is spelt, or else a new one.
  static std::shared_ptr<DirectoryLock> find_or_add(const std::shared_ptr<DirectoryLocks>& locks,
                                                    const std::string& folder);

  /// Changes nothing on the disk, since the launch may yet be refused. So it locks only a ".lock" that exists.
  DirectoryLock(std::string folder, std::shared_ptr<DirectoryLocks> siblings);

  const std::string& folder() const { return folder_; }
  Archive& archive() { return archive_; }

  /// In `after_create_session`: makes the folder and the lock, and clears away what killed writers left. A `restored`
  /// run may have nothing left to write, so it goes on without the lock in a folder that it can only read.
  void start(bool restored);
  /// Nothing may be written without it.
  bool is_held() const { return file_.is_open(); }
  /// Before a write. Makes the folder and the lock where they are missing, as when somebody has removed them.
  void renew();

  /// Reserves a file's name for `owner`; a '*' stands for any text. Returns who had reserved the same before, or an
  /// empty string.
  std::string claim(std::string_view name, std::string_view owner);
  bool is_claimed(std::string_view name) const;

 private:
  struct Claim {
    std::string name;
    std::string owner;
  };

  std::string lock_path() const { return path_in(folder_, ".lock"); }
  void renew_if_allowed();

  std::string folder_;
  /// Kept alive for the pieces that begin later.
  std::shared_ptr<DirectoryLocks> siblings_;
  File file_;
  Archive archive_;
  std::vector<Claim> claims_;
  bool started_ = false;
};

/// The session's one lock on `folder`. Get it in `begin`, `start` it in `after_create_session`, and drop it in
/// `cleanup`. Null where nothing is to be written: on a worker that is not the chief, and in `Trainer::evaluate`.
template <class B>
[[nodiscard]] std::shared_ptr<DirectoryLock> lock_directory(const SessionRunContext<B>& context,
                                                            const std::string& folder) {
  hide_in_rehearsal(folder);
  if (!context.is_chief() || context.only_evaluates()) return nullptr;
  return DirectoryLock::find_or_add(context.template shared<DirectoryLocks>(""), folder);
}

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <utility>

#include "tenter/io/atomic_file.hpp"
#include "tenter/io/detail/name_pattern.hpp"

namespace tenter::detail {

/// The same however the path is spelt. A folder that is missing is told by the nearest one above it.
TENTER_COLD inline std::string identity_of_folder(const std::string& folder) {
  if (const auto found = file_status(folder.empty() ? "." : folder)) {
    return fmt::format("{}:{}", found->device, found->inode);
  }
  std::string plain = normal_path(folder);
  if (plain.ends_with('/') && folder_of(plain) != plain) plain.pop_back();
  if (plain != folder) return identity_of_folder(plain);
  if (folder_of(folder) == folder) return folder;
  return path_in(identity_of_folder(folder_of(folder)), name_of(folder));
}

TENTER_COLD_BODY std::shared_ptr<DirectoryLock> DirectoryLock::find_or_add(const std::shared_ptr<DirectoryLocks>& locks,
                                                                           const std::string& folder) {
  for (const auto& each : *locks) {
    auto lock = each.lock();
    if (lock && (lock->folder_ == folder || identity_of_folder(lock->folder_) == identity_of_folder(folder))) {
      return lock;
    }
  }
  auto lock = std::make_shared<DirectoryLock>(folder, locks);
  locks->push_back(lock);
  return lock;
}

TENTER_COLD_BODY DirectoryLock::DirectoryLock(std::string folder, std::shared_ptr<DirectoryLocks> siblings)
    : folder_(std::move(folder)), siblings_(std::move(siblings)), archive_(folder_) {
  if (file_exists(lock_path())) renew_if_allowed();
}

TENTER_COLD_BODY void DirectoryLock::start(bool restored) {
  if (std::exchange(started_, true)) return;
  restored ? renew_if_allowed() : renew();
  if (is_held()) remove_leftovers(folder_);
}

TENTER_COLD_BODY void DirectoryLock::renew() {
  const std::string path = lock_path();
  if (const auto found = file_status(path); found && is_held() && found->is_same_file(file_.status())) return;
  create_folder(folder_);
  file_ = File();
  File file(path, OpenMode::update);
  if (!file.try_lock()) {
    throw IoError("'{}' is in use by another run; wait for that to end, or choose another logdir", folder_);
  }
  file_ = std::move(file);
}

TENTER_COLD_BODY void DirectoryLock::renew_if_allowed() {
  try {
    renew();
  } catch (const NotAllowedError&) {
    // The `renew` before the first write throws it again.
  }
}

TENTER_COLD_BODY std::string DirectoryLock::claim(std::string_view name, std::string_view owner) {
  for (const Claim& earlier : claims_) {
    if (is_same_name(earlier.name, name)) return earlier.owner;
  }
  claims_.push_back({std::string(name), std::string(owner)});
  return {};
}

TENTER_COLD_BODY bool DirectoryLock::is_claimed(std::string_view name) const {
  for (const Claim& claim : claims_) {
    if (match_name(claim.name, name)) return true;
  }
  return false;
}

}  // namespace tenter::detail

#endif
