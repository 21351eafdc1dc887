// What the program has set for this launch, and what of that differs from the checkpoint's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tenter/core/snapshot.hpp"

namespace tenter {

struct LaunchFacts {
  /// Each `State::setting` and `State::identity` as text, under names such as "EarlyStopping: patience".
  std::map<std::string, std::string> settings{};
  /// As the log has said them. Empty for a fresh start, and for a relaunch of the same program.
  std::vector<std::string> changes{};
};

namespace detail {

std::map<std::string, std::string> settings_among(const Entries& entries);

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::map<std::string, std::string> settings_among(const Entries& entries) {
  std::map<std::string, std::string> settings;
  for (const auto& [key, entry] : entries) {
    const bool is_marked = entry.kind == EntryKind::setting || entry.kind == EntryKind::identity;
    if (!is_marked || !entry.value.has_value()) continue;
    if (entry.value.dtype() != DType::uint8) continue;  // the digest of a data set is no text
    settings[entry.piece + (entry.piece.empty() ? "" : ": ") + entry.field] = decoded<std::string>(entry.value);
  }
  return settings;
}

#endif

}  // namespace detail
}  // namespace tenter
