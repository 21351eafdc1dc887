// A file system in memory that knows what has been synced, and so what a power cut may take.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "tenter/os/file.hpp"

namespace support {

/// What becomes of the changes that were not synced.
enum class PowerCut {
  loses_nothing,  ///< as after a kill
  loses_all,
  loses_data,   ///< but keeps new names
  loses_names,  ///< but keeps data
  scrambles,    ///< each change is kept, lost or torn by chance, so that later ones may outlive earlier ones
};

struct DiskContents {
  /// A write, or without bytes a truncation.
  struct DataChange {
    std::size_t offset = 0;
    std::string bytes{};

    void apply_to(std::string& data) const {
      data.resize(bytes.empty() ? offset : std::max(data.size(), offset + bytes.size()));
      data.replace(offset, bytes.size(), bytes);
    }
  };
  struct Inode {
    bool is_folder = false;
    std::string data{};
    std::string synced{};
    std::vector<DataChange> unsynced{};
  };
  using Names = std::map<std::string, std::size_t>;
  /// A creation has no `from`, and a removal no `to`.
  struct NameChange {
    std::string from{};
    std::string to{};
    std::size_t inode = 0;

    void apply_to(Names& names) const {
      names.erase(from);
      if (!to.empty()) names[to] = inode;
    }
  };

  DiskContents after(PowerCut cut, unsigned seed = 0) const {
    std::minstd_rand random(seed + 1);
    const auto keeps = [&](PowerCut also) {
      return cut == PowerCut::loses_nothing || cut == also || (cut == PowerCut::scrambles && random() % 2 == 0);
    };
    Names kept = synced_names;
    for (const NameChange& change : unsynced_names) {
      if (keeps(PowerCut::loses_data)) change.apply_to(kept);
    }
    DiskContents result;
    for (const auto& [path, number] : kept) {
      if (!result.names.contains(tenter::detail::folder_of(path)) || path == "/") continue;
      std::string data = inodes[number].synced;
      for (DataChange change : inodes[number].unsynced) {
        const bool torn = cut == PowerCut::scrambles && change.bytes.size() > 1 && random() % 2 == 0;
        if (torn) change.bytes.resize(1 + random() % (change.bytes.size() - 1));
        if (keeps(PowerCut::loses_names)) change.apply_to(data);
      }
      result.names[path] = result.inodes.size();
      result.inodes.push_back({inodes[number].is_folder, data, data});
    }
    result.synced_names = result.names;
    return result;
  }

  std::vector<Inode> inodes{{.is_folder = true}};
  Names names{{"/", 0}};
  Names synced_names = names;
  std::vector<NameChange> unsynced_names{};
  /// Grows with each change and each sync.
  int version = 0;
};

/// Paths must be absolute and plain.
class MemoryDisk : public tenter::detail::FileSystem {
 public:
  explicit MemoryDisk(DiskContents contents = {}) : disk_(std::move(contents)) {}

  DiskContents contents() const {
    const std::lock_guard lock(mutex_);
    return disk_;
  }
  int version() const {
    const std::lock_guard lock(mutex_);
    return disk_.version;
  }

  /// As Linux does when a sync fails: the data can still be read, but no later sync will write it. Of a folder,
  /// the new names are lost.
  void forget_unsynced(int file) {
    const std::lock_guard lock(mutex_);
    inode(file).unsynced.clear();
    std::erase_if(disk_.unsynced_names,
                  [&](const auto& change) { return !change.to.empty() && touches(change, opened(file).path); });
  }

  /// A sync of a path for which this is true does nothing.
  std::function<bool(const std::string& path)> skips_sync = [](const std::string&) { return false; };

  int open(const std::string& path, tenter::detail::OpenMode mode) override {
    using Mode = tenter::detail::OpenMode;
    const std::lock_guard lock(mutex_);
    const bool exists = disk_.names.contains(path);
    if (exists && mode == Mode::create) return -EEXIST;
    if (!exists && (mode == Mode::read || !create(path, false))) return -ENOENT;
    open_.push_back({path, disk_.names[path]});
    const int file = static_cast<int>(open_.size()) - 1;
    return mode == Mode::write ? change(file, {}), file : file;
  }
  int close(int) override { return 0; }
  int read(int file, std::uint64_t offset, std::span<std::byte> bytes) override {
    const std::lock_guard lock(mutex_);
    const std::string& data = inode(file).data;
    return static_cast<int>(
        data.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), std::min<std::size_t>(offset, data.size())));
  }
  int write(int file, std::uint64_t offset, std::span<const std::byte> bytes) override {
    const std::lock_guard lock(mutex_);
    change(file, {offset, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
    return static_cast<int>(bytes.size());
  }
  int truncate(int file, std::uint64_t size) override {
    const std::lock_guard lock(mutex_);
    return change(file, {size}), 0;
  }
  int sync(int file) override {
    const std::lock_guard lock(mutex_);
    const std::string& path = opened(file).path;
    if (skips_sync(path)) return 0;
    for (const auto& each : std::exchange(inode(file).unsynced, {})) each.apply_to(inode(file).synced);
    for (const auto& each : std::exchange(disk_.unsynced_names, {})) {
      touches(each, path) ? each.apply_to(disk_.synced_names) : disk_.unsynced_names.push_back(each);
    }
    return ++disk_.version, 0;
  }
  int lock(int) override { return 0; }
  int inspect(int file, tenter::detail::FileStatus& status) override {
    const std::lock_guard lock(mutex_);
    return describe(opened(file).inode, status);
  }
  int inspect_path(const std::string& path, tenter::detail::FileStatus& status) override {
    const std::lock_guard lock(mutex_);
    return disk_.names.contains(path) ? describe(disk_.names[path], status) : -ENOENT;
  }
  int list(const std::string& folder, std::vector<std::string>& names) override {
    const std::lock_guard lock(mutex_);
    names.clear();
    for (const auto& [path, number] : disk_.names) {
      if (path != "/" && tenter::detail::folder_of(path) == folder) names.emplace_back(tenter::detail::name_of(path));
    }
    return disk_.names.contains(folder) ? 0 : -ENOENT;
  }
  int make_folder(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    return disk_.names.contains(path) ? -EEXIST : create(path, true) ? 0 : -ENOENT;
  }
  int rename(const std::string& from, const std::string& to) override {
    const std::lock_guard lock(mutex_);
    return disk_.names.contains(from) ? change({from, to, disk_.names[from]}), 0 : -ENOENT;
  }
  int remove(const std::string& path) override { return rename(path, ""); }

 private:
  struct Opened {
    std::string path;
    std::size_t inode;
  };

  static bool touches(const DiskContents::NameChange& change, const std::string& folder) {
    return tenter::detail::folder_of(change.from) == folder || tenter::detail::folder_of(change.to) == folder;
  }

  const Opened& opened(int file) const { return open_.at(static_cast<std::size_t>(file)); }
  DiskContents::Inode& inode(int file) { return disk_.inodes[opened(file).inode]; }

  int describe(std::size_t number, tenter::detail::FileStatus& status) const {
    status = {.size = disk_.inodes[number].data.size(), .inode = number, .is_folder = disk_.inodes[number].is_folder};
    return 0;
  }

  bool create(const std::string& path, bool is_folder) {
    if (!disk_.names.contains(tenter::detail::folder_of(path))) return false;
    change({"", path, disk_.inodes.size()});
    disk_.inodes.push_back({.is_folder = is_folder});
    return true;
  }

  void change(int file, const DiskContents::DataChange& change) {
    change.apply_to(inode(file).data);
    inode(file).unsynced.push_back(change);
    ++disk_.version;
  }
  void change(const DiskContents::NameChange& change) {
    change.apply_to(disk_.names);
    disk_.unsynced_names.push_back(change);
    ++disk_.version;
  }

  mutable std::mutex mutex_;
  DiskContents disk_;
  std::vector<Opened> open_;
};

}  // namespace support
