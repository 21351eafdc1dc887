// Strings and numbers as JSON and CSV spell them, whatever the bytes and the locale.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/detail/non_finite.hpp"

namespace tenter::detail {

/// "NaN", "Infinity" or "-Infinity", and nothing for a finite value. It reads the bits, so -ffast-math cannot fool it.
inline std::string_view non_finite_name(double value) {
  if (is_finite(value)) return {};
  const bool is_negative = std::bit_cast<std::int64_t>(value) < 0;
  return is_nan(value) ? "NaN" : is_negative ? "-Infinity" : "Infinity";
}

void append_json_string(std::string& out, std::string_view text);

void append_integer(std::string& out, std::int64_t value);

/// The fewest digits that read back as `value`, or its `non_finite_name` between two `quote`s.
void append_number(std::string& out, double value, std::string_view quote);

/// A quoted field. One that a spreadsheet would take for a formula, a number or a date gets an apostrophe in front,
/// and so does one that starts with an apostrophe, so that a reader can undo it.
void append_csv_string(std::string& out, std::string_view text);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <charconv>

#include "tenter/core/detail/format.hpp"
#include "tenter/core/detail/utf8.hpp"

namespace tenter::detail {

TENTER_NOINLINE TENTER_BODY void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  for_each_character(text, [&](std::string_view character) {
    const auto first = static_cast<unsigned char>(character[0]);
    if (first == '"' || first == '\\') out += '\\';
    if (first >= 0x20) {
      out += character;
    } else {
      out += fmt::format("\\u{:04x}", first);
    }
  });
  out += '"';
}

TENTER_NOINLINE TENTER_BODY void append_integer(std::string& out, std::int64_t value) {
  char digits[24];
  out.append(digits, static_cast<std::size_t>(std::to_chars(digits, digits + sizeof(digits), value).ptr - digits));
}

TENTER_NOINLINE TENTER_BODY void append_number(std::string& out, double value, std::string_view quote) {
  if (const std::string_view name = non_finite_name(value); !name.empty()) {
    out.append(quote).append(name).append(quote);
  } else {
    char digits[32];
    const char* end = std::to_chars(digits, digits + sizeof(digits), value, std::chars_format::general).ptr;
    out.append(digits, static_cast<std::size_t>(end - digits));
  }
}

TENTER_NOINLINE TENTER_BODY void append_csv_string(std::string& out, std::string_view text) {
  const bool formula = text.find_first_of("=+-@' \t\r\n") == 0;
  const bool number = text.find_first_of("0123456789") != std::string_view::npos &&
                      text.find_first_not_of("0123456789.,/:%$()+-eE ") == std::string_view::npos;
  out += formula || number ? "\"'" : "\"";
  for_each_character(text, [&](std::string_view character) { out += character == "\"" ? "\"\"" : character; });
  out += '"';
}

}  // namespace tenter::detail

#endif
