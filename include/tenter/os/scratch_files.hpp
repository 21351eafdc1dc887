// The file system of a rehearsal: every write goes to a scratch folder, and every log directory starts empty.
#pragma once

#include <string>

#include "tenter/os/file_system.hpp"

namespace tenter::detail {

/// In a rehearsal, hides what `folder` and its subfolder of checkpoints really hold. Otherwise it does nothing.
void hide_in_rehearsal(const std::string& folder);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "tenter/os/path.hpp"
#include "tenter/os/rehearsal.hpp"

namespace tenter::detail {

/// "/a/b" is written as "ROOT/a/b". It is read from there if it has been written or is hidden, and otherwise from its
/// own place. So no call changes a real file.
class ScratchFiles final : public FileSystem {
 public:
  explicit ScratchFiles(std::string root) : root_(std::move(root)) {}

  void hide(const std::string& folder) {
    const std::lock_guard lock(mutex_);
    hidden_.insert(whole(folder));
    hidden_.insert(whole(folder) + "/checkpoints");
  }

  int open(const std::string& path, OpenMode mode) override {
    return FileSystem::open(mode == OpenMode::read ? for_reading(path) : for_writing(path), mode);
  }
  int inspect_path(const std::string& path, FileStatus& status) override {
    return FileSystem::inspect_path(for_reading(path), status);
  }
  int make_folder(const std::string& path) override { return FileSystem::make_folder(for_writing(path)); }
  int rename(const std::string& from, const std::string& to) override {
    return FileSystem::rename(root_ + whole(from), for_writing(to));
  }
  int remove(const std::string& path) override { return FileSystem::remove(root_ + whole(path)); }

  int list(const std::string& folder, std::vector<std::string>& names) override {
    names.clear();
    const int result = FileSystem::list(root_ + whole(folder), names);
    std::vector<std::string> real;
    if (is_hidden(whole(folder)) || FileSystem::list(folder, real) < 0) return result;
    for (std::string& name : real) {
      if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(std::move(name));
    }
    return 0;
  }

 private:
  /// From the root, and with no "..", which could lead out of the scratch folder.
  static std::string whole(const std::string& path) {
    std::string plain = path_text(std::filesystem::absolute(path_from(path.empty() ? "." : path)).lexically_normal());
    // "C:/a" becomes "/C/a".
    if (const std::size_t colon = plain.find(':'); is_windows && colon > 0 && colon <= 5) {
      plain = std::string{'/', plain[colon - 1]} + plain.substr(colon + 1);
    }
    if (plain.ends_with('/')) plain.pop_back();
    return plain;
  }

  bool is_hidden(const std::string& path) {
    const std::lock_guard lock(mutex_);
    return hidden_.contains(path) || hidden_.contains(path.substr(0, path.rfind('/')));
  }

  std::string for_reading(const std::string& path) {
    const std::string copy = root_ + whole(path);
    FileStatus status;
    return is_hidden(whole(path)) || FileSystem::inspect_path(copy, status) == 0 ? copy : path;
  }

  /// Makes the folders above it. If that fails, so does the write.
  std::string for_writing(const std::string& path) {
    std::string copy = root_ + whole(path);
    for (std::size_t end = root_.size(); end != std::string::npos; end = copy.find('/', end + 1)) {
      FileSystem::make_folder(copy.substr(0, end));
    }
    return copy;
  }

  std::string root_;
  std::mutex mutex_;
  std::set<std::string> hidden_;
};

TENTER_COLD_BODY FileSystem* new_file_system() {
  if (!is_rehearsal()) return new FileSystem();
  return new ScratchFiles(rehearsal_plan()->folder + "/" + RehearsalPlan::files_name);
}

TENTER_COLD_BODY void hide_in_rehearsal(const std::string& folder) {
  if (auto* files = dynamic_cast<ScratchFiles*>(&file_system())) files->hide(folder);
}

}  // namespace tenter::detail

#endif
