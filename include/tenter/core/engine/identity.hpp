// Whether a checkpoint is of this program's run. Backends and hooks say what makes a run with `State::identity`.
#pragma once

#include <string>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/snapshot.hpp"

namespace tenter::detail {

enum class IdentityPart {
  all,
  model,  ///< all that an evaluation depends on
  data,   ///< all that is compared on a worker other than the chief, whose seeds may come from anywhere
};

/// A line for each identity that both have, and that differs.
std::vector<std::string> identity_differences(const Entries& program, const Entries& saved, IdentityPart part);
/// Whether both have an identity, in which nothing of the model or the backend differs.
bool starts_with_same_shapes(const Entries& program, const Entries& saved);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <set>
#include <string_view>

#include "tenter/core/codec/field_codec.hpp"
#include "tenter/core/data_digest.hpp"

namespace tenter::detail {

/// An identity's text may be a list, with "; " between its items.
TENTER_COLD inline std::set<std::string_view> items_of(std::string_view text) {
  std::set<std::string_view> items;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 2) {
    end = std::min(text.find("; ", start), text.size());
    items.insert(text.substr(start, end - start));
  }
  return items;
}

TENTER_COLD inline std::string items_only_in(std::string_view text, std::string_view other) {
  constexpr std::size_t most = 5;
  const std::set<std::string_view> others = items_of(other);
  std::string list;
  std::size_t count = 0;
  for (const std::string_view item : items_of(text)) {
    if (others.contains(item)) continue;
    ++count;
    if (count <= most) list.append(list.empty() ? "" : ", ").append(item);
  }
  return count > most ? fmt::format("{} and {} more", list, count - most) : list;
}

TENTER_COLD inline std::string describe_difference(const Entry& now, const Entry& before) {
  const std::string what = now.owner == Owner::piece ? fmt::format("{} of {}", now.field, now.piece) : now.field;
  if (now.value.dtype() != DType::uint8 || before.value.dtype() != DType::uint8) return what + " differs";
  const auto text = decoded<std::string>(now.value);
  const auto saved = decoded<std::string>(before.value);
  if (items_of(text).size() == 1 && items_of(saved).size() == 1) {
    return fmt::format("{} is {} in the program and {} in the checkpoint", what, text, saved);
  }
  const std::string added = items_only_in(text, saved);
  const std::string removed = items_only_in(saved, text);
  if (added.empty() && removed.empty()) return what + " differs";
  if (removed.empty()) return fmt::format("{} has {} only in the program", what, added);
  if (added.empty()) return fmt::format("{} has {} only in the checkpoint", what, removed);
  return fmt::format("{} has {} only in the program, and {} only in the checkpoint", what, added, removed);
}

TENTER_COLD_BODY std::vector<std::string> identity_differences(const Entries& program, const Entries& saved,
                                                               IdentityPart part) {
  std::vector<std::string> lines;
  for (const auto& [key, before] : saved) {
    const auto now = program.find(key);
    if (before.kind != EntryKind::identity || now == program.end()) continue;
    const bool is_data = before.value.dtype() == DType::float64;
    if ((part == IdentityPart::model && before.owner != Owner::model) || (part == IdentityPart::data && !is_data))
      continue;
    const bool agrees =
        is_data ? DataDigest::agree(now->second.value, before.value) : now->second.value == before.value;
    if (!agrees) lines.push_back(describe_difference(now->second, before));
  }
  return lines;
}

TENTER_COLD_BODY bool starts_with_same_shapes(const Entries& program, const Entries& saved) {
  bool has_identity = false;
  for (const auto& [key, now] : program) {
    const auto before = saved.find(key);
    if (now.kind != EntryKind::identity || before == saved.end()) continue;
    has_identity = true;
    if ((now.owner == Owner::model || now.owner == Owner::backend) && now.value != before->second.value) return false;
  }
  return has_identity;
}

}  // namespace tenter::detail

#endif
