// The names of a graph's nodes and scopes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>

#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/node.hpp"

namespace tenter::detail {

class Names {
 public:
  /// Empty, or ends in '/'.
  std::string prefix;

  /// A name under the current scope, or outside all scopes if it starts with '/'.
  TENTER_NOINLINE std::string qualify(std::string_view name) const {
    return name.starts_with('/') ? std::string(name.substr(1)) : prefix + std::string(name);
  }

  NodeData* find(const std::string& name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : found->second.node;
  }

  /// The full form of a name that the user chose, if it is free to take.
  TENTER_NOINLINE std::string check(std::string_view name) const {
    std::string full = qualify(name);
    if (full.empty() || full.ends_with('/') || full.ends_with(":0")) throw ValueError("'{}' is not a valid name", name);
    const NodeData* holder = find(full);
    if (holder && !holder->name_is_generated) throw ValueError("the graph already has a node named '{}'", full);
    return full;
  }

  /// Enters `node` under its name. Of two nodes that want one name, the generated one takes a suffix.
  void enter(NodeData& node) {
    NodeData*& holder = entries_[node.name].node;
    NodeData* loser = holder && node.name_is_generated ? &node : std::exchange(holder, &node);
    if (!loser) return;
    loser->name = with_suffix(loser->name, "");
    entries_[loser->name].node = loser;
  }

  /// Enters a new scope: "a", then "a_1". An empty name leaves the scope as it is.
  void open_scope(std::string_view name) {
    if (name.empty()) return;
    const std::string full = qualify(name);
    prefix = entries_.contains(full + "/") ? with_suffix(full, "/") : full + "/";
    entries_[prefix];
  }

 private:
  struct Entry {
    NodeData* node = nullptr;
    /// Counting on from the last suffix keeps a long chain of one op linear.
    std::size_t last_suffix = 0;
  };

  TENTER_COLD std::string with_suffix(const std::string& base, const char* ending) {
    std::size_t& suffix = entries_[base + ending].last_suffix;
    while (true) {
      std::string name = base + "_" + std::to_string(++suffix) + ending;
      if (!entries_.contains(name)) return name;
    }
  }

  /// A scope's name ends in '/'.
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace tenter::detail
