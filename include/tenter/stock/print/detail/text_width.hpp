// Measures and cuts UTF-8 text in terminal columns, whatever the locale.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace tenter::detail {

/// Errs on the wide side, since a status line that is too short does no harm and one that wraps cannot be redrawn.
constexpr int columns_of(char32_t letter) {
  constexpr std::pair<char32_t, char32_t> combining[] = {{0x300, 0x36F}, {0x200B, 0x200F}, {0x20D0, 0x20FF}};
  constexpr std::pair<char32_t, char32_t> wide[] = {
      {0x1100, 0x115F}, {0x2300, 0x23FF}, {0x25FD, 0x27BF}, {0x2B00, 0x2B5F}, {0x2E80, 0xA4CF}, {0xA960, 0xA97F},
      {0xAC00, 0xD7A3}, {0xF900, 0xFAFF}, {0xFE10, 0xFE6F}, {0xFF00, 0xFF60}, {0xFFE0, 0xFFE6}, {0x16FE0, 0x3FFFD}};
  for (const auto& [first, last] : combining) {
    if (letter >= first && letter <= last) return 0;
  }
  for (const auto& [first, last] : wide) {
    if (letter >= first && letter <= last) return 2;
  }
  return 1;
}

/// Takes the first character off `text`. A byte that starts none counts as one.
constexpr char32_t pop_letter(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 1;
  char32_t letter = length == 1 ? lead : lead & (0x7FU >> length);
  std::size_t used = 1;
  for (; used < std::min(length, text.size()) && (static_cast<unsigned char>(text[used]) & 0xC0U) == 0x80; ++used) {
    letter = (letter << 6U) | (static_cast<unsigned char>(text[used]) & 0x3FU);
  }
  text.remove_prefix(used);
  return used == length ? letter : U'?';
}

constexpr int text_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) width += columns_of(pop_letter(text));
  return width;
}

/// The longest start of `text` that fits, in whole characters.
constexpr std::string_view cut_to_width(std::string_view text, int width) {
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t kept = text.size() - rest.size();
    width -= columns_of(pop_letter(rest));
    if (width < 0) return text.substr(0, kept);
  }
  return text;
}

/// With '?' for the control characters, which would move the cursor.
inline std::string printable(std::string_view text) {
  std::string result(text);
  std::replace_if(
      result.begin(), result.end(), [](unsigned char letter) { return letter < 0x20 || letter == 0x7F; }, '?');
  return result;
}

}  // namespace tenter::detail
