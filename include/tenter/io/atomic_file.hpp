// Writes a file so that its path holds the whole old contents or the whole new, whenever the process or machine dies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// Writes go to a temporary file beside `path`, which `commit` renames and the destructor otherwise removes. The
/// folder is created if need be. Use it within `rewrite_if_lost`.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text.data(), text.size()))); }

  void commit();
  /// Does not wait for the disk: safe against a kill, but not against a power cut.
  void commit_unsynced();

 private:
  void flush();

  std::string path_;
  File file_;
  /// Small pieces wait here, to go out together.
  std::string buffer_;
  std::uint64_t size_ = 0;
  bool renamed_ = false;
};

void write_atomically(const std::string& path, std::string_view contents);
/// For a file that a power cut may take.
void write_atomically_unsynced(const std::string& path, std::string_view contents);

/// Removes the temporary files that killed writers left in `folder`: all, or those for names that start with `prefix`.
void remove_leftovers(const std::string& folder, std::string_view prefix = "");
/// The same for those of one file. It passes over a folder that cannot be listed.
void remove_leftovers_of(const std::string& path);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/io/detail/parse_number.hpp"
#include "tenter/os/process.hpp"

namespace tenter::detail {

inline constexpr std::string_view temporary_suffix = ".tenter-tmp";

/// Short enough to leave room for the rest, and never one that TensorBoard would start to read.
inline std::string_view temporary_stem(std::string_view name) {
  return name.substr(0, name.find("tfevents")).substr(0, 200);
}

TENTER_COLD_BODY AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  const std::string folder = folder_of(path_);
  create_folder(folder);
  for (int attempt = 0; !file_.is_open(); ++attempt) {
    const std::string candidate = path_in(
        folder, fmt::format("{}.{}-{}{}", temporary_stem(name_of(path_)), process_id(), attempt, temporary_suffix));
    if (!file_exists(candidate)) file_ = File(candidate, OpenMode::create);
  }
}

TENTER_COLD_BODY AtomicFile::~AtomicFile() {
  if (!renamed_) file_system().remove(file_.path());
}

TENTER_NOINLINE TENTER_BODY void AtomicFile::write(std::span<const std::byte> bytes) {
  constexpr std::size_t capacity = std::size_t{1} << 16U;
  if (buffer_.size() + bytes.size() > capacity) flush();
  if (bytes.size() <= capacity) {
    buffer_.append(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  } else {
    file_.write(size_, bytes);
    size_ += bytes.size();
  }
}

TENTER_BODY void AtomicFile::flush() {
  file_.write(size_, buffer_);
  size_ += buffer_.size();
  buffer_.clear();
}

TENTER_COLD_BODY void AtomicFile::commit() {
  flush();
  file_.sync();
  commit_unsynced();
  sync_folder(folder_of(path_));
}

TENTER_COLD_BODY void AtomicFile::commit_unsynced() {
  flush();
  file_.close();
  rename_file(file_.path(), path_);
  renamed_ = true;
}

TENTER_COLD_BODY void write_atomically(const std::string& path, std::string_view contents) {
  rewrite_if_lost([&] {
    AtomicFile file(path);
    file.write(contents);
    file.commit();
  });
}

TENTER_COLD_BODY void write_atomically_unsynced(const std::string& path, std::string_view contents) {
  rewrite_if_lost([&] {
    AtomicFile file(path);
    file.write(contents);
    file.commit_unsynced();
  });
}

TENTER_COLD_BODY void remove_leftovers(const std::string& folder, std::string_view prefix) {
  for (const std::string& name : list_folder(folder)) {
    if (!name.ends_with(temporary_suffix) || !name.starts_with(temporary_stem(prefix))) continue;
    const std::size_t dot = name.rfind('.', name.size() - temporary_suffix.size() - 1);
    const auto writer = static_cast<int>(leading_integer(name.substr(dot + 1)));
    // In a container, each launch has the number of the one before.
    if (writer == process_id() || !process_is_alive(writer)) file_system().remove(path_in(folder, name));
  }
}

TENTER_COLD_BODY void remove_leftovers_of(const std::string& path) {
  try {
    remove_leftovers(folder_of(path), std::string(name_of(path)) + '.');
  } catch (const IoError&) {
    // One may be allowed to write to a folder that one cannot list.
  }
}

}  // namespace tenter::detail

#endif
