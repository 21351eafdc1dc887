// `tenter fork`: a new log directory, in which any program with a stock saver branches from a checkpoint.
#include <tenter/io/atomic_file.hpp>
#include <tenter/io/checkpoint.hpp>
#include <tenter/stock/save/detail/branch_origin.hpp>

#include "commands.hpp"
#include "run.hpp"
#include "system.hpp"
#include "text.hpp"

namespace tool {

int fork_run(const std::string& checkpoint, const std::string& folder) {
  using namespace tenter::detail;
  const std::string source = file_or_newest_checkpoint(checkpoint);
  verify_checkpoint(open_tensors(source), source);
  if (folder.empty()) throw tenter::ValueError("the name of the new folder is empty");
  if (const auto status = file_status(folder); status && (!status->is_folder || !list_folder(folder).empty())) {
    throw tenter::ValueError("'{}' exists and is not an empty folder; give the fork a new one", folder);
  }

  create_folder(folder);
  // tenter replaces a checkpoint and never changes one, so a second name is as good as a copy.
  const std::string copy = path_in(folder, fork_copy_name);
  if (const std::error_code error = link_or_copy(source, copy)) {
    remove_file(copy);
    throw tenter::IoError("cannot copy '{}' to '{}': {}", source, copy, error.message());
  }
  write_atomically(path_in(folder, fork_note_name), whole_path(source) + '\n');
  say(fmt::format("'{}' branches from '{}'; start your program with that folder as its logdir", folder, source));
  return 0;
}

}  // namespace tool
