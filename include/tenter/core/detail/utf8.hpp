// Tells UTF-8 from other bytes, which JSON and protobuf cannot hold.
#pragma once

#include <bit>
#include <cstddef>
#include <string>
#include <string_view>

namespace tenter::detail {

/// The code point of one `character`, whose lead byte must agree with its length.
constexpr char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  if (character.size() == 1) return lead;
  char32_t code = lead & (0x7FU >> character.size());
  for (const char next : character.substr(1)) code = code << 6U | (next & 0x3FU);
  return code;
}

/// The length of the well-formed UTF-8 character that `text` starts with, or 0.
constexpr std::size_t utf8_length(std::string_view text) {
  const auto length = static_cast<std::size_t>(std::countl_one(static_cast<unsigned char>(text[0])));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
  }
  const char32_t code = code_point(text.substr(0, length));
  constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < smallest[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

/// Visits each character of `text`. A byte that is not UTF-8 becomes U+FFFD: one would make readers refuse the file.
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    visit(length > 0 ? text.substr(0, length) : "\xEF\xBF\xBD");
    text.remove_prefix(length > 0 ? length : 1);
  }
}

inline std::string mended_utf8(std::string_view text) {
  std::string mended;
  for_each_character(text, [&](std::string_view character) { mended += character; });
  return mended;
}

}  // namespace tenter::detail
