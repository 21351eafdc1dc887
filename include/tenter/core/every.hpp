// "When", as a value: the one way in which every periodic piece is told its period.
#pragma once

#include <cstdint>
#include <string>

#include "tenter/core/clock.hpp"

namespace tenter {

/// As in `{.steps = 100}`, `{.epochs = 2}` or `{.time = 10min}`. With several, whichever comes first; zero is unset.
///
/// Pieces with one period in steps fire together, once, also where a run advances the step by 7 or not at all. A period
/// in time counts the time spent in launches, so it goes on after a resume.
struct Every {
  /// Due when the global step reaches or passes a multiple.
  std::int64_t steps = 0;
  /// Due when an epoch whose number is a multiple closes.
  std::int64_t epochs = 0;
  /// Due at the first step boundary after this much time since the last.
  Seconds time{};
  /// TensorFlow's cadence: due at the first run, and then `steps` or `time` after the last, wherever that fell.
  bool from_first = false;

  /// True if no period is given.
  bool empty() const { return steps == 0 && epochs == 0 && time == Seconds(0); }
  /// True if it can fall due between two steps of an epoch.
  bool counts_steps() const { return steps > 0 || time > Seconds(0); }
};

/// As a program would write it: "{.steps = 100}".
std::string to_string(const Every& every);

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::string to_string(const Every& every) {
  std::string period;
  if (every.steps > 0) period += fmt::format(", .steps = {}", every.steps);
  if (every.epochs > 0) period += fmt::format(", .epochs = {}", every.epochs);
  if (every.time > Seconds(0)) period += fmt::format(", .time = {}s", every.time.count());
  if (every.from_first) period += ", .from_first = true";
  return "{" + period.erase(0, 2) + "}";
}

#endif

namespace detail {

/// True when a multiple of `period` lies in (before, after].
constexpr bool crossed(std::int64_t period, std::int64_t before, std::int64_t after) {
  return after / period > before / period;
}

}  // namespace detail
}  // namespace tenter
