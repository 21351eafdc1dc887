// Takes a line of the debugger apart: words, flags and numbers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/errors.hpp"
#include "tenter/io/detail/parse_number.hpp"

namespace tenter::detail {

/// A command that was typed wrongly. The prompt answers with the command's usage.
struct UsageError : ValueError {
  using ValueError::ValueError;
};

inline std::int64_t require_integer(std::string_view word) {
  if (const std::optional<std::int64_t> number = parse_integer(word)) return *number;
  throw UsageError("'{}' is not a whole number", word);
}

inline std::int64_t parse_count(std::string_view word) {
  const std::int64_t count = require_integer(word);
  if (count < 1) throw UsageError("the count must be at least 1, not {}", count);
  return count;
}

/// The parts of `text` between any of `separators`, empty ones included.
inline std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find_first_of(separators);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

/// A command takes its flags, then its words in order, and then calls `finish`, all before it does anything.
class CommandLine {
 public:
  /// Blanks separate words, except within quotes or square brackets.
  explicit CommandLine(std::string_view line) {
    char quote = 0;
    int depth = 0;
    bool in_word = false;
    for (const char letter : line) {
      const bool separates = quote == 0 && depth == 0 && (letter == ' ' || letter == '\t' || letter == '\r');
      if (!std::exchange(in_word, !separates) && !separates) words_.emplace_back();
      if (separates) continue;
      if (quote != 0 ? letter == quote : letter == '"' || letter == '\'') {
        quote = quote != 0 ? '\0' : letter;
        continue;
      }
      if (quote == 0) depth += letter == '[' ? 1 : letter == ']' && depth > 0 ? -1 : 0;
      words_.back() += letter;
    }
    if (quote != 0 || depth != 0) throw UsageError("a closing {} is missing", quote != 0 ? quote : ']');
  }

  bool flag(std::string_view name) { return std::erase(words_, name) > 0; }

  /// The word after the flag `name`.
  std::optional<std::string> option(std::string_view name) {
    const auto found = std::find(words_.begin(), words_.end(), name);
    if (found == words_.end()) return std::nullopt;
    if (std::next(found) == words_.end()) throw UsageError("{} needs a value", name);
    std::string value = std::move(found[1]);
    words_.erase(found, found + 2);
    return value;
  }

  std::optional<std::string> optional_word() {
    if (words_.empty()) return std::nullopt;
    std::string word = std::move(words_.front());
    words_.erase(words_.begin());
    return word;
  }

  std::string word(std::string_view what) {
    if (words_.empty()) throw UsageError("{} is missing", what);
    return *optional_word();
  }

  void finish() const {
    if (!words_.empty()) throw UsageError("did not expect '{}'", words_.front());
  }

 private:
  std::vector<std::string> words_;
};

}  // namespace tenter::detail
