// Tells a Git LFS pointer from the file that it stands for.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// A `ValueError` and not a `DataLossError`: the pointer is sound, so no saver may replace it as damaged.
TENTER_COLD inline void refuse_lfs_pointer(const File& file) {
  constexpr std::string_view first_line = "version https://git-lfs.github.com/spec/";
  std::string start(first_line.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start != first_line) return;
  throw ValueError("'{}' is a Git LFS pointer, and not the file itself; install Git LFS, and run 'git lfs pull'",
                   file.path());
}

}  // namespace tenter::detail
