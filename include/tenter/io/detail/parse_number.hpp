// Reads numbers from text, whatever the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// Nothing unless all of `text` is one finite number.
std::optional<double> parse_number(const std::string& text);
/// Nothing unless all of `text` is one decimal integer that fits.
std::optional<std::int64_t> parse_integer(std::string_view text);
/// The integer that `text` starts with, as in "12.tmp", or 0.
std::int64_t leading_integer(std::string_view text);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <charconv>
#include <locale>
#include <sstream>
#include <system_error>

namespace tenter::detail {

TENTER_COLD_BODY std::optional<double> parse_number(const std::string& text) {
  if (text.find_first_not_of("0123456789+-.eE") != std::string::npos) return std::nullopt;
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

TENTER_COLD_BODY std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

TENTER_COLD_BODY std::int64_t leading_integer(std::string_view text) {
  const std::size_t first_digit = text.starts_with('-') ? 1 : 0;
  return parse_integer(text.substr(0, text.find_first_not_of("0123456789", first_digit))).value_or(0);
}

}  // namespace tenter::detail

#endif
