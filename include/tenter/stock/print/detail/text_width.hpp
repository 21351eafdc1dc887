// Measures and cuts UTF-8 text in terminal columns, whatever the locale.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "tenter/core/detail/format.hpp"
#include "tenter/core/detail/utf8.hpp"

namespace tenter::detail {

/// fmt pads by display width, so the width is what its padding leaves of a field that is wide enough.
inline int text_width(std::string_view text) {
  const std::size_t field = 2 * text.size();
  const std::size_t padding = fmt::format("{:{}}", text, field).size() - text.size();
  return static_cast<int>(field - padding);
}

/// The longest start of `text` that fits, in whole characters.
inline std::string_view cut_to_width(std::string_view text, int width) {
  if (text_width(text) <= width) return text;
  std::size_t kept = 0;
  while (kept < text.size()) {
    const std::string_view character = text.substr(kept, std::max<std::size_t>(1, utf8_length(text.substr(kept))));
    width -= text_width(character);
    if (width < 0) break;
    kept += character.size();
  }
  return text.substr(0, kept);
}

/// With '?' for the control characters, which would move the cursor.
inline std::string printable(std::string_view text) {
  std::string result(text);
  std::replace_if(
      result.begin(), result.end(), [](unsigned char letter) { return letter < 0x20 || letter == 0x7F; }, '?');
  return result;
}

}  // namespace tenter::detail
