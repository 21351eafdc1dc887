// Stands between tenter and a file system while it lives, and fails the calls that a test chooses.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/os/file_system.hpp"

namespace support {

enum class Call { open, close, read, write, sync, truncate, lock, inspect, list, make_folder, rename, remove };

class FaultyDisk : public tenter::detail::FileSystem {
 public:
  /// Asked before each call. It returns 0 to let the call happen, or an `errno` value to fail it with.
  using Faults = std::function<int(Call)>;

  explicit FaultyDisk(Faults faults, FileSystem& disk = tenter::detail::file_system())
      : faults_(std::move(faults)), disk_(disk), earlier_(replacement.exchange(this)) {}
  FaultyDisk(const FaultyDisk&) = delete;
  FaultyDisk& operator=(const FaultyDisk&) = delete;
  ~FaultyDisk() override { replacement = earlier_; }

  /// The time that was spent on waiting to try again.
  std::atomic<int> milliseconds_paused = 0;
  /// Told of each sync that is failed.
  std::function<void(int file)> on_failed_sync = [](int) {};

 private:
  using Status = tenter::detail::FileStatus;

  template <class Member, class... Arguments>
  int pass(Call call, Member member, Arguments&... arguments) {
    const int error = faults_(call);
    return error != 0 ? -error : (disk_.*member)(arguments...);
  }

  int open(const std::string& path, tenter::detail::OpenMode mode) override {
    return pass(Call::open, &FileSystem::open, path, mode);
  }
  int close(int file) override {
    const int error = faults_(Call::close);
    const int result = disk_.close(file);
    return error != 0 ? -error : result;
  }
  int read(int file, std::uint64_t offset, std::span<std::byte> bytes) override {
    return pass(Call::read, &FileSystem::read, file, offset, bytes);
  }
  int write(int file, std::uint64_t offset, std::span<const std::byte> bytes) override {
    return pass(Call::write, &FileSystem::write, file, offset, bytes);
  }
  int sync(int file) override {
    const int error = faults_(Call::sync);
    if (error != 0) on_failed_sync(file);
    return error != 0 ? -error : disk_.sync(file);
  }
  int truncate(int file, std::uint64_t size) override {
    return pass(Call::truncate, &FileSystem::truncate, file, size);
  }
  int lock(int file) override { return pass(Call::lock, &FileSystem::lock, file); }
  int inspect(int file, Status& status) override { return pass(Call::inspect, &FileSystem::inspect, file, status); }
  int inspect_path(const std::string& path, Status& status) override {
    return pass(Call::inspect, &FileSystem::inspect_path, path, status);
  }
  int list(const std::string& folder, std::vector<std::string>& names) override {
    return pass(Call::list, &FileSystem::list, folder, names);
  }
  int make_folder(const std::string& path) override { return pass(Call::make_folder, &FileSystem::make_folder, path); }
  int rename(const std::string& from, const std::string& to) override {
    return pass(Call::rename, &FileSystem::rename, from, to);
  }
  int remove(const std::string& path) override { return pass(Call::remove, &FileSystem::remove, path); }
  void pause(int milliseconds) override { milliseconds_paused += milliseconds; }

  Faults faults_;
  FileSystem& disk_;
  FileSystem* earlier_;
};

/// Fails every call of one kind.
inline FaultyDisk::Faults always(Call failing, int error) {
  return [=](Call call) { return call == failing ? error : 0; };
}

/// Fails the first call of one kind.
inline FaultyDisk::Faults once(Call failing, int error) {
  return [=, done = false](Call call) mutable { return call == failing && !std::exchange(done, true) ? error : 0; };
}

}  // namespace support
