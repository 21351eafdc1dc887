// Chooses names by shell patterns.
#pragma once

#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// `*` is any text, slashes included; `?` is one character, `[abc]` or `[a-c]` one of those, and `[!abc]` any other.
/// After a backslash, a character stands for itself.
bool matches(const std::string& pattern, const std::string& name);

}  // namespace tenter::detail

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)

#include "tenter/os/windows/pattern.hpp"

TENTER_BODY bool tenter::detail::matches(const std::string& pattern, const std::string& name) {
  return matches_without_fnmatch(pattern, name);
}

#elif defined(TENTER_CORE_BODIES)

#include <fnmatch.h>

TENTER_BODY bool tenter::detail::matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

#endif
