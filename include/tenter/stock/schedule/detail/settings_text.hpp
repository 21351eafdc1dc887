// Reads lines of "name: value" as people type them, and as their editors save them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/io/detail/parse_number.hpp"

namespace tenter::detail {

/// A line that is neither blank nor a comment.
struct SettingLine {
  /// From 1.
  std::size_t number = 0;
  std::string text{};
  std::string name{};
  /// Empty where `fault` says why.
  std::optional<double> value{};
  std::string fault{};
};

/// Replaces what editors and other keyboards give for line ends, spaces, minus signs, quotes and colons.
inline std::string with_plain_punctuation(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> plain[] = {
      {"\r\n", "\n"},  {"\r", "\n"},     {"\t", " "},      {"\x1A", ""},    {"\uFEFF", ""},  {"\u200B", ""},
      {"\u00A0", " "}, {"\u202F", " "},  {"\u3000", " "},  {"\u2212", "-"}, {"\u2013", "-"}, {"\u2018", "'"},
      {"\u2019", "'"}, {"\u201C", "\""}, {"\u201D", "\""}, {"\uFF1A", ":"},
  };
  std::string result;
  while (!text.empty()) {
    const auto* rule =
        std::find_if(std::begin(plain), std::end(plain), [&](auto& each) { return text.starts_with(each.first); });
    result += rule != std::end(plain) ? rule->second : text.substr(0, 1);
    text.remove_prefix(rule != std::end(plain) ? rule->first.size() : 1);
  }
  return result;
}

inline std::string_view without_any_of(std::string_view edges, std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(edges)));
  return text.substr(0, text.find_last_not_of(edges) + 1);
}

/// A name in the form in which "Learning Rate" and "learning_rate" are the same.
inline std::string folded_name(std::string_view name) {
  std::string folded(name);
  for (char& letter : folded) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == ' ' || letter == '-') letter = '_';
  }
  return folded;
}

/// A comma is a decimal comma, unless it could as well separate thousands.
inline void read_value(std::string text, SettingLine& line) {
  const std::size_t comma = text.find(',');
  if (comma != std::string::npos) text[comma] = '.';
  line.value = parse_number(text);
  if (!line.value) {
    line.fault = "the value is not a finite number";
  } else if (comma != std::string::npos && text.size() - comma == 4 && text.find_first_of("123456789") < comma &&
             text.find_first_of("eE") == std::string::npos) {
    line.value.reset();
    line.fault = "the comma may mark decimals or thousands; use a point, or nothing";
  }
}

/// A line may hold several entries, as JSON does: a comma or semicolon ends one if another "name:" follows it.
inline std::size_t first_entry_length(std::string_view line) {
  const std::size_t colon = line.find_first_of(":=");
  if (colon == std::string_view::npos) return line.size();
  const std::size_t next_colon = line.find_first_of(":=", colon + 1);
  const std::size_t comma = line.substr(0, next_colon).find_last_of(",;");
  return next_colon == std::string_view::npos || comma == std::string_view::npos || comma < colon ? line.size()
                                                                                                  : comma + 1;
}

inline SettingLine parse_entry(std::string_view text, std::size_t number) {
  SettingLine line{.number = number, .text = std::string(text)};
  const std::size_t split = std::min(text.find_first_of(":="), text.size());
  line.name = without_any_of(" \"'", text.substr(0, split));
  if (split == text.size()) {
    line.fault = "it is not of the form 'name: value'";
  } else {
    read_value(std::string(without_any_of(" \"'", text.substr(split + 1, text.find_last_not_of(",;") - split))), line);
  }
  return line;
}

/// '=' does for ':', and '#' or "//" starts a comment. What frames YAML, JSON or Markdown is passed over.
inline std::vector<SettingLine> parse_settings(std::string_view utf8) {
  const std::string plain = with_plain_punctuation(utf8);
  std::vector<SettingLine> lines;
  std::string_view rest = plain;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view whole = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), whole.size() + 1));
    const std::string_view text = without_any_of(" {}", whole.substr(0, std::min(whole.find('#'), whole.find("//"))));
    if (text.empty() || text == "---" || text.starts_with("```")) continue;
    for (std::string_view left = text; !left.empty();) {
      const std::size_t length = first_entry_length(left);
      lines.push_back(parse_entry(without_any_of(" {}", left.substr(0, length)), number));
      left.remove_prefix(length);
    }
  }
  return lines;
}

}  // namespace tenter::detail
