// Chooses names by shell patterns.
#pragma once

#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// `*` is any text, slashes included; `?` is one character, and `[abc]` one of those.
bool matches(const std::string& pattern, const std::string& name);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <fnmatch.h>

TENTER_BODY bool tenter::detail::matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

#endif
