// The "did you mean" part of an error about an unknown name.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

inline std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  for (std::size_t j = 0; j < row.size(); ++j) row[j] = j;
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// The part of a name after its last '/'.
inline std::string_view base_name(std::string_view name) { return name.substr(name.rfind('/') + 1); }

/// "did you mean 'x'?" when one of `names` is close to `wanted`, and otherwise the nearest few.
inline std::string suggest(std::string_view wanted, const std::vector<std::string>& names) {
  if (names.empty()) return "there is none yet";
  constexpr std::size_t most_shown = 8;
  constexpr std::size_t taken = SIZE_MAX;
  std::vector<std::size_t> distances(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    distances[i] = std::min(edit_distance(wanted, names[i]), edit_distance(base_name(wanted), base_name(names[i])) + 1);
  }
  std::string text = names.size() > most_shown ? "the nearest are " : "on offer: ";
  // Picking the few one by one compiles much faster than a sort.
  for (std::size_t shown = 0; shown < std::min(names.size(), most_shown); ++shown) {
    std::size_t best = 0;
    for (std::size_t i = 1; i < names.size(); ++i) {
      if (distances[i] < distances[best] || (distances[i] == distances[best] && names[i] < names[best])) best = i;
    }
    if (std::exchange(distances[best], taken) <= std::max<std::size_t>(2, wanted.size() / 3)) {
      return "did you mean '" + names[best] + "'?";
    }
    text.append(shown == 0 ? "'" : ", '").append(names[best]).append("'");
  }
  return text;
}

}  // namespace tenter::detail
