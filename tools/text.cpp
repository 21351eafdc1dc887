#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <tenter/core/detail/terminal_text.hpp>
#include <tenter/stock/print/detail/text_width.hpp>

#include "commands.hpp"

namespace tool {

std::string plain(std::string_view text) {
  std::string result;
  for (const char letter : tenter::detail::escape_controls(text)) {
    result += letter == '\n' ? "\\n" : letter == '\t' ? "\\t" : std::string(1, letter);
  }
  return result;
}

void say(std::string_view line) {
  fmt::print("{}\n", plain(line));
  std::fflush(stdout);
}

void complain(const std::string& message) {
  std::fflush(stdout);
  fmt::print(stderr, "tenter: {}\n", plain(message));
}

std::string format_table(std::vector<Row> rows) {
  std::vector<int> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = plain(row[i]);
      widths[i] = std::max(widths[i], tenter::detail::text_width(row[i]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}", row[i], widths[i] + 2);
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string format_number(double value) {
  const bool is_large = std::abs(value) >= 1e3 && std::abs(value) < 1e9;
  return is_large ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::string format_bytes(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} B", bytes);
  if (size < 1e6) return fmt::format("{:.1f} kB", size / 1e3);
  return size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.1f} GB", size / 1e9);
}

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::max(seconds, 0.0));
  if (seconds < 100 * 60) return fmt::format("{:.0f} min", seconds / 60);
  return seconds < 48 * 3600 ? fmt::format("{:.0f} h", seconds / 3600) : fmt::format("{:.0f} days", seconds / 86400);
}

std::string format_names(const std::vector<std::string>& names, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(most, names.size()); ++i) {
    text += fmt::format("{}'{}'", i == 0 ? "" : i + 1 == names.size() ? " and " : ", ", names[i]);
  }
  return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
}

}  // namespace tool
