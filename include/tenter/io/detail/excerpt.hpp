// Makes text from a file fit to appear in a message.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

/// Cut short, and on one line. `Error` and `Log` escape the other control characters.
TENTER_COLD TENTER_NOINLINE inline std::string excerpt(std::string_view text, std::size_t limit = 120) {
  std::string shown;
  for (const char& letter : text.substr(0, limit)) {
    shown += letter == '\n' ? std::string_view("\\n") : std::string_view(&letter, 1);
  }
  return text.size() > limit ? shown + "..." : shown;
}

}  // namespace tenter::detail
