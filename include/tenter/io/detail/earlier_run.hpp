// Where the files of an earlier run go when another starts afresh in its folder.
#pragma once

#include <string>
#include <string_view>

#include "tenter/core/log.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// The subfolder "earlier-N" that one launch fills. It is created with its first file.
class Archive {
 public:
  explicit Archive(std::string folder);

  /// Moves the folder's file `name` here, and says so.
  void take(const std::string& name, Log& log);
  /// The same for a file that another program holds open: it copies the file, and leaves it empty.
  void take_copy(const std::string& name, Log& log);
  bool is_empty() const { return number_ == 0; }

 private:
  std::string path() const;
  std::string free_place_for(const std::string& name);

  std::string folder_;
  int number_ = 0;
};

/// The path of a file which says that the files called `name` are those of a launch that has yet to save a checkpoint
/// or to end. If that is killed, the next launch does the same steps again, so there is nothing to set aside.
std::string unsaved_marker(const std::string& folder, std::string_view name);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <utility>

#include "tenter/io/crc32c.hpp"
#include "tenter/io/detail/record_file.hpp"

namespace tenter::detail {

TENTER_COLD_BODY Archive::Archive(std::string folder) : folder_(std::move(folder)) {}

TENTER_COLD_BODY std::string Archive::path() const { return path_in(folder_, fmt::format("earlier-{}", number_)); }

TENTER_COLD_BODY std::string Archive::free_place_for(const std::string& name) {
  if (is_empty() || file_exists(path_in(path(), name))) {
    ++number_;
    while (file_exists(path())) ++number_;
  }
  create_folder(path());
  return path_in(path(), name);
}

TENTER_COLD_BODY void Archive::take(const std::string& name, Log& log) {
  move_file(path_in(folder_, name), free_place_for(name));
  log.info("moved an earlier run's {} to '{}'", name, path());
}

TENTER_COLD_BODY void Archive::take_copy(const std::string& name, Log& log) {
  const File file(path_in(folder_, name), OpenMode::update);
  copy_start(file, file.size(), free_place_for(name));
  cut_file(file, 0);
  log.info("moved an earlier run's {} to '{}'", name, path());
}

TENTER_COLD_BODY std::string unsaved_marker(const std::string& folder, std::string_view name) {
  return path_in(folder, fmt::format(".unsaved-{:08x}", crc32c(name)));
}

}  // namespace tenter::detail

#endif
