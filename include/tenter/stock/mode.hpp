// Which way a watched metric gets better.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include "tenter/core/declarations.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter {

enum class Mode { min, max };

namespace detail {

/// In any letter case. `word` is in lower case.
inline bool contains_word(std::string_view name, std::string_view word) {
  std::string lower(name);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower.find(word) != std::string::npos;
}

/// A name that contains "loss" or "error" falls. Anything else is taken to rise, which `require_direction` checks.
inline Mode mode_of(std::optional<Mode> given, std::string_view metric) {
  return given.value_or(contains_word(metric, "loss") || contains_word(metric, "error") ? Mode::min : Mode::max);
}

/// Empty unless the name or its publisher leaves no doubt.
inline std::optional<Mode> known_direction(std::string_view metric, const Declarations& declarations) {
  const Mode mode = mode_of(std::nullopt, metric);
  const bool is_known = mode == Mode::min || contains_word(metric, "accuracy") || declarations.is_rising(metric);
  return is_known ? std::optional(mode) : std::nullopt;
}

/// In `before_train`: throws unless the mode was given, or the name or its publisher leaves no doubt.
inline void require_direction(std::optional<Mode> given, std::string_view metric, const Declarations& declarations) {
  if (given || known_direction(metric, declarations)) return;
  throw ValueError(
      "nothing tells whether '{}' is to fall or to rise; give it '.mode = Mode::min' or '.mode = Mode::max'", metric);
}

/// Whether `value` is better than `best` by more than `margin`. What is not finite is worse than all that is.
inline bool beats(Mode mode, double value, double best, double margin = 0) {
  if (!all_finite(value) || !all_finite(best)) return all_finite(value);
  return mode == Mode::min ? value < best - margin : value > best + margin;
}

}  // namespace detail
}  // namespace tenter
