// Keeps text that came from a user or a file from steering the terminal that shows it.
#pragma once

#include <string>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// Spells control characters, other than new lines and tabs, as "\x1b" or "\u009b", and bytes that are not UTF-8 as
/// "\x9b". A second pass changes nothing.
std::string escape_controls(std::string_view text);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/core/detail/utf8.hpp"

namespace tenter::detail {

TENTER_NOINLINE TENTER_COLD_BODY std::string escape_controls(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, length > 0 ? length : 1);
    const auto last = static_cast<unsigned char>(character.back());
    const bool ascii_control = (last < 0x20 && last != '\n' && last != '\t') || last == 0x7F;
    const bool latin_control = length == 2 && character[0] == '\xC2' && last < 0xA0;
    if (length == 0 || ascii_control || latin_control) {
      constexpr std::string_view digits = "0123456789abcdef";
      escaped.append(latin_control ? "\\u00" : "\\x").append(1, digits[last / 16]).append(1, digits[last % 16]);
    } else {
      escaped += character;
    }
    text.remove_prefix(character.size());
  }
  return escaped;
}

}  // namespace tenter::detail

#endif
