// Reads a number from text, whatever the locale.
#pragma once

#include <optional>
#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// Nothing unless all of `text` is one finite number.
std::optional<double> parse_number(const std::string& text);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <locale>
#include <sstream>

namespace tenter::detail {

TENTER_COLD_BODY std::optional<double> parse_number(const std::string& text) {
  if (text.find_first_not_of("0123456789+-.eE") != std::string::npos) return std::nullopt;
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

}  // namespace tenter::detail

#endif
