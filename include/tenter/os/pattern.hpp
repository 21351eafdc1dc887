// Chooses names by shell patterns.
#pragma once

#include <fnmatch.h>

#include <string>

namespace tenter::detail {

/// `*` is any text, slashes included; `?` is one character, and `[abc]` one of those.
inline bool matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace tenter::detail
