// Shell patterns for a system that has no `fnmatch`. It lacks only that function's classes, such as [[:digit:]].
#pragma once

#include <cstddef>
#include <string_view>

namespace tenter::detail {

/// The length of the first element of `pattern`, which is not '*', if that element fits `letter`. Otherwise 0.
inline std::size_t fitting_element(std::string_view pattern, char letter) {
  if (pattern[0] == '?') return 1;
  if (pattern[0] == '\\') return pattern.size() > 1 && pattern[1] == letter ? 2 : 0;
  const bool is_negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const std::size_t first = is_negated ? 2 : 1;
  const std::size_t end = pattern.find(']', first + 1);  // a ']' that comes first is a member
  if (pattern[0] != '[' || end == std::string_view::npos) return pattern[0] == letter ? 1 : 0;
  bool is_member = false;
  for (std::size_t i = first; i < end; ++i) {
    const char lowest = pattern[i];
    if (i + 2 < end && pattern[i + 1] == '-') i += 2;
    is_member = is_member || (lowest <= letter && letter <= pattern[i]);
  }
  return is_member != is_negated ? end + 1 : 0;
}

inline bool matches_without_fnmatch(std::string_view pattern, std::string_view name) {
  // After a mismatch, only the last '*' need take one more character.
  bool has_star = false;
  std::string_view after_star;
  std::string_view not_taken;
  while (!name.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      has_star = true;
      after_star = pattern;
      not_taken = name;
    } else if (const std::size_t length = pattern.empty() ? 0 : fitting_element(pattern, name[0]); length > 0) {
      pattern.remove_prefix(length);
      name.remove_prefix(1);
    } else if (has_star) {
      not_taken.remove_prefix(1);
      pattern = after_star;
      name = not_taken;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace tenter::detail
