// Turns a name into a backend's node.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter::detail {

/// Until the first step of the user's own loop is over, any name may yet be published. `Loop` specializes this.
template <class B>
struct LateNames {
  /// Under a `trainer`, a hooked run gives no value for a name that is known, but has not been published yet.
  static void allow(B& /*backend*/, bool /*own_loop*/, bool /*trainer*/) {}
  /// A node for a name whose value is still to come, if that is allowed.
  static std::optional<NodeOf<B>> expect(B& /*backend*/, std::string_view /*name*/) { return std::nullopt; }
  static bool is_published(const NodeOf<B>& /*node*/) { return false; }
  /// Throws if one never came, and allows no more.
  static void check(B& /*backend*/) {}
};

/// Looks in the whole model first, then in its first training tower.
template <class B>
std::optional<NodeOf<B>> find_node(const B& backend, std::string_view name) {
  name = bare_name(name);
  if (auto node = backend.find(name)) return node;
  if constexpr (requires { backend.first_training_tower(); }) {
    const std::string tower(backend.first_training_tower());
    if (!tower.empty()) return backend.find(tower + "/" + std::string(name));
  }
  return std::nullopt;
}

template <class B>
NodeOf<B> require_node(B& backend, std::string_view name) {
  if (auto node = find_node(backend, name)) return *node;
  if (auto node = LateNames<B>::expect(backend, bare_name(name))) return *node;
  std::vector<std::string> names;
  for (auto& info : backend.describe()) names.push_back(std::move(info.name));
  throw NotFoundError("no node '{}'; {}", name, suggest(bare_name(name), names));
}

}  // namespace tenter::detail
