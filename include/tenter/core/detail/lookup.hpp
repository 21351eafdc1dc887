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
  if constexpr (requires { backend.expect(name); }) {
    if (auto node = backend.expect(bare_name(name))) return *node;
  }
  std::vector<std::string> names;
  for (auto& info : backend.describe()) names.push_back(std::move(info.name));
  throw NotFoundError("no node '{}'; {}", name, suggest(bare_name(name), names));
}

}  // namespace tenter::detail
