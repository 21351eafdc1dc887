// Text for a terminal: tables, numbers and times. Whatever came from a user or a file goes through `plain`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tool {

/// On one line, and with no character that could steer a terminal.
std::string plain(std::string_view text);
/// Prints a line at once, with its control characters spelt out.
void say(std::string_view line);

using Row = std::vector<std::string>;
/// Aligns the columns. It makes each cell `plain`.
std::string format_table(std::vector<Row> rows);

std::string format_number(double value);
std::string format_bytes(std::uint64_t bytes);
/// As in "9 min".
std::string format_duration(double seconds);
/// As in "'a', 'b' and 3 more".
std::string format_names(const std::vector<std::string>& names, std::size_t most);

}  // namespace tool
