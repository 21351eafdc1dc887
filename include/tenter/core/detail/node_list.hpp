// What every piece does with the names in its options: check them, look them up, and tell itself apart by them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter::detail {

inline void require_names(std::string_view owner, const std::vector<NodeName>& names) {
  if (names.empty()) throw ValueError("{}: 'names' is empty; give it at least one node", owner);
}

template <class B>
std::vector<NodeOf<B>> find_nodes(const SessionRunContext<B>& context, const std::vector<NodeName>& names) {
  std::vector<NodeOf<B>> nodes;
  nodes.reserve(names.size());
  for (const auto& name : names) nodes.push_back(context.node(name));
  return nodes;
}

/// As in "Batches(x,y)".
inline std::string key_with_names(std::string_view type, const std::vector<NodeName>& names) {
  std::string list;
  for (const auto& name : names) list.append(list.empty() ? "" : ",").append(bare_name(name));
  return fmt::format("{}({})", type, list);
}

}  // namespace tenter::detail
