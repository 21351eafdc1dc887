// A text as the numbers of its characters, and windows of it to learn from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tenter/core/tensor.hpp>
#include <vector>

inline std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw tenter::IoError("cannot read '{}'; give --text a text file", path.string());
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

/// The licences in Debian's and Ubuntu's package base-files, which every such system has.
inline std::string default_text() {
  const std::filesystem::path folder = "/usr/share/common-licenses";
  if (!std::filesystem::is_directory(folder))
    throw tenter::IoError("there is no {}; give --text a file", folder.string());
  std::string text;
  for (const auto& path : std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
    if (!std::filesystem::is_symlink(path)) text += read_text(path);
  }
  return text;
}

struct Text {
  /// Takes UTF-8. Control characters but for the line break become spaces, so a sample is safe to print.
  explicit Text(const std::string& bytes) {
    std::map<std::string, std::int64_t> numbers;
    for (std::size_t at = 0, size = 1; at < bytes.size(); at += size) {
      for (size = 1; size < 4 && at + size < bytes.size() && (bytes[at + size] & 0xC0) == 0x80;) ++size;
      std::string character = bytes.substr(at, size);
      const bool is_control = character < " " || (character >= "\x7F" && character < "\xC2\xA0");
      if (is_control && character != "\n") character = " ";
      const auto [entry, is_new] = numbers.try_emplace(character, std::ssize(characters));
      if (is_new) characters.push_back(character);
      tokens.push_back(entry->second);
    }
  }

  std::span<const std::int64_t> first_nine_tenths() const { return std::span(tokens).first(tokens.size() * 9 / 10); }
  std::span<const std::int64_t> last_tenth() const { return std::span(tokens).subspan(tokens.size() * 9 / 10); }

  std::vector<std::string> characters;
  std::vector<std::int64_t> tokens;
};

/// As many rows of `length` tokens as fit. With a `shift` of 1, each is the token after that of a shift of 0.
inline tenter::Tensor windows(std::span<const std::int64_t> tokens, std::int64_t length, std::size_t shift) {
  const std::int64_t rows = (std::ssize(tokens) - 1) / length;
  return tenter::Tensor::of({rows, length}, tokens.subspan(shift, rows * length));
}
