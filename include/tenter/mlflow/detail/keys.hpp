// Fits names and values to what MLflow takes. One bad key would make it refuse a whole batch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/utf8.hpp"
#include "tenter/io/crc32c.hpp"
#include "tenter/mlflow/detail/server.hpp"

namespace tenter::detail::mlflow {

/// The first `count` characters, as UTF-8.
inline std::string first_characters(std::string_view text, std::size_t count) {
  std::string start;
  for_each_character(text, [&](std::string_view character) {
    if (count > 0) start += character, --count;
  });
  return start;
}

/// MLflow takes every letter of Unicode, which only a large table could list. These are the common scripts.
inline bool fits_in_key(std::string_view character) {
  if (character.size() == 1) {
    return is_ascii_letter_or_digit(character[0]) || std::string_view("_-./: ").find(character) != std::string::npos;
  }
  char32_t code = character[0] & (0x7FU >> character.size());
  for (const char next : character.substr(1)) code = code << 6U | (next & 0x3FU);
  constexpr std::pair<char32_t, char32_t> letters[] = {
      {0xC0, 0xD6},     {0xD8, 0xF6},     {0xF8, 0x24F},    {0x1E00, 0x1EFF},  // Latin
      {0x38E, 0x3A1},   {0x3A3, 0x3F5},   {0x400, 0x481},   {0x48A, 0x52F},    // Greek and Cyrillic
      {0x3041, 0x3096}, {0x30A1, 0x30FA}, {0x30FC, 0x30FF},                    // kana
      {0x4E00, 0x9FA5}, {0xAC00, 0xD7A3}};                                     // Han and Hangul
  return std::any_of(std::begin(letters), std::end(letters),
                     [&](const auto& range) { return code >= range.first && code <= range.second; });
}

/// `name` itself if MLflow takes it. Otherwise '_' stands for what it does not, and a checksum of `name` follows, so
/// that "a+" and "a*" stay two curves.
inline std::string key_for(std::string_view name) {
  constexpr std::size_t longest = 250;
  std::string letters;
  for_each_character(name, [&](std::string_view character) { letters += fits_in_key(character) ? character : "_"; });
  std::string key;
  for (std::size_t start = 0, end = 0; end < letters.size(); start = end + 1) {
    end = std::min(letters.find('/', start), letters.size());
    const std::string part = letters.substr(start, end - start);
    key.append(start > 0 ? "/" : "").append(part.empty() || part == "." || part == ".." ? "_" : part);
  }
  if (key.starts_with("..")) key[0] = '_';
  if (!key.empty() && first_characters(key, longest) == name) return key;
  return fmt::format("{}-{:04x}", first_characters(key, longest - 5), crc32c(name) & 0xFFFFU);
}

}  // namespace tenter::detail::mlflow
