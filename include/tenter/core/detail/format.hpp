// Declares `fmt::format` through the lightest header that does: from fmt 12.2 on, fmt/core.h no longer does.
#pragma once

// libtorch's include folder has an fmt of its own, which may hide that of the library that is linked.
#if __has_include(<c10/macros/Macros.h>) && !defined(FMT_VERSION) && !defined(FMT_HEADER_ONLY)
#define FMT_HEADER_ONLY 1
#endif

#include <fmt/core.h>

#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

#include <string>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

/// The text of a checked `fmt::format_string`. Newer releases deprecate the conversion that older ones need.
template <class Format>
TENTER_ALWAYS_INLINE inline fmt::string_view text_of_format(const Format& format) {
#if FMT_VERSION >= 100000
  return format.get();
#else
  return format;
#endif
}

/// `fmt::vformat`, as a template that a library can compile for the files that have the same fmt.
template <int version = FMT_VERSION>
std::string formatted(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

}  // namespace tenter::detail
