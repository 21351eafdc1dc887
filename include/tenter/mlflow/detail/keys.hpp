// Fits names and values to what MLflow takes. One bad key would make it refuse a whole batch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/split_mix.hpp"
#include "tenter/core/detail/utf8.hpp"
#include "tenter/io/crc32c.hpp"
#include "tenter/io/detail/excerpt.hpp"
#include "tenter/mlflow/detail/notes.hpp"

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
  if (std::string_view("_-./: ").find(character) != std::string_view::npos) return true;
  const char32_t code = code_point(character);
  constexpr std::pair<char32_t, char32_t> letters[] = {
      {'0', '9'},       {'A', 'Z'},       {'a', 'z'},                          // ASCII
      {0xC0, 0xD6},     {0xD8, 0xF6},     {0xF8, 0x24F},    {0x1E00, 0x1EFF},  // Latin
      {0x38E, 0x3A1},   {0x3A3, 0x3F5},   {0x400, 0x481},   {0x48A, 0x52F},    // Greek and Cyrillic
      {0x3041, 0x3096}, {0x30A1, 0x30FA}, {0x30FC, 0x30FF},                    // kana
      {0x4E00, 0x9FA5}, {0xAC00, 0xD7A3}};                                     // Han and Hangul
  return std::any_of(std::begin(letters), std::end(letters),
                     [&](const auto& range) { return code >= range.first && code <= range.second; });
}

inline constexpr std::size_t longest_key = 250;

/// With '_' for each character, and each part between slashes, that MLflow does not take.
inline std::string key_stem(std::string_view name) {
  std::string letters;
  for_each_character(name, [&](std::string_view character) { letters += fits_in_key(character) ? character : "_"; });
  std::string key;
  for (std::size_t start = 0, end = 0; end < letters.size(); start = end + 1) {
    end = std::min(letters.find('/', start), letters.size());
    const std::string part = letters.substr(start, end - start);
    key.append(start > 0 ? "/" : "").append(part.empty() || part == "." || part == ".." ? "_" : part);
  }
  if (key.starts_with("..")) key[0] = '_';
  return key;
}

/// `name` itself if MLflow takes it. Otherwise its stem and a checksum, so that "a+" and "a*" stay two curves. With 48
/// bits, two of 20,000 names that share a stem collide in fewer than one run in a million.
inline std::string key_for(std::string_view name) {
  const std::string stem = key_stem(name);
  if (!stem.empty() && first_characters(stem, longest_key) == name) return std::string(name);
  SplitMix64 checksum;
  for (const char byte : name) checksum = checksum.branch(static_cast<unsigned char>(byte));
  return fmt::format("{}-{:012x}", first_characters(stem, longest_key - 13), checksum.state >> 16U);
}

/// The keys under which one run gets its names.
class RunKeys {
 public:
  RunKeys() = default;
  /// `held` has the keys of the run's metrics, parameters and tags.
  explicit RunKeys(std::set<std::string> held) : held_(std::move(held)) {}

  /// `key_for`, unless the run has the name under the 16-bit checksum of tenter 0.2: then that curve goes on.
  std::string of(const std::string& name) const {
    std::string key = key_for(name);
    if (key == name) return key;
    const std::string short_key =
        fmt::format("{}-{:04x}", first_characters(key_stem(name), longest_key - 5), crc32c(name) & 0xFFFFU);
    return held_.contains(short_key) ? short_key : key;
  }

  /// The same, with a warning if the key is not the name.
  std::string checked(const std::string& name, Notes& notes) const {
    std::string key = of(name);
    if (key == name) return key;
    notes.warn("key",
               fmt::format("'{}' is sent as '{}', and other such names likewise; to keep a name, give it up to 250 "
                           "letters, digits, spaces and _ - . : with a / only between parts",
                           excerpt(name), excerpt(key)));
    return key;
  }

 private:
  std::set<std::string> held_;
};

}  // namespace tenter::detail::mlflow
