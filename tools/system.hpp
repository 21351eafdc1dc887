// What the commands need of the operating system, beyond files.
#pragma once

#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace tool {

/// Without the program's name. On Windows they are UTF-8, which `argv` is not.
std::vector<std::string> command_line(int argc, char** argv);
/// Does for "runs/*" what the shell has done already on any system but Windows.
void expand_wildcards(std::vector<std::string>& paths);

/// Seconds since 1970.
double current_time();
std::optional<double> time_of_last_change(const std::string& path);
/// Whether a process holds the lock of this log directory. It writes nothing.
bool is_locked(const std::string& logdir);
/// The path of an existing file, from the root.
std::string whole_path(const std::string& path);
/// Gives a file a second name or, where the file system cannot, copies it.
std::error_code link_or_copy(const std::string& from, const std::string& to);
/// False if something is left.
bool remove_with_contents(const std::string& path);

/// A new folder among the temporary files, which goes with this object. While it lives, SIGINT, SIGTERM and SIGHUP end
/// `run_program` by an exception, so that the folder is removed then too.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

using Variables = std::vector<std::pair<std::string, std::string>>;

/// Runs it with no input, and with both of its streams in the file `output`. Returns how it ended, as in "exited with
/// 1".
std::string run_program(const std::vector<std::string>& command, const Variables& variables, const std::string& output);

}  // namespace tool
