// What is the same on every system. The rest is in system_posix.cpp and system_windows.cpp.
#include "system.hpp"

#include <cerrno>
#include <tenter/core/clock.hpp>
#include <tenter/os/file.hpp>

namespace tool {

double current_time() { return tenter::Clock().wall_time().count(); }

bool remove_with_contents(const std::string& path) {
  // Not `file_system()`, which would take this process for a rehearsal once `run_program` has set the variables.
  tenter::detail::FileSystem disk;
  // A link goes at once, so none is followed.
  const int result = disk.remove(path);
  if (result != -ENOTEMPTY && result != -EEXIST) return result == 0 || result == -ENOENT;
  std::vector<std::string> names;
  disk.list(path, names);
  for (const std::string& name : names) remove_with_contents(tenter::detail::path_in(path, name));
  return disk.remove(path) == 0;
}

ScratchFolder::~ScratchFolder() { remove_with_contents(path_); }

}  // namespace tool
