// What a graph holds: its nodes, their names and its variables.
#pragma once

#include <memory>
#include <vector>

#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/detail/names.hpp"

namespace tenter::detail {

struct GraphContents {
  std::vector<std::unique_ptr<NodeData>> nodes{};
  Names names{};
  /// All but the step.
  std::vector<NodeData*> variables{};
  NodeData step_without_node{.value = 0, .initial = 0};
};

/// What a variable holds when a session has opened.
inline const Tensor& start_of(const NodeData& variable) {
  return variable.preset.has_value() ? variable.preset : variable.initial;
}

inline bool covers(StateScope scope, const NodeData& variable) {
  return scope == StateScope::all || (scope == StateScope::weights && variable.is_weight);
}

inline void check_fit(const NodeData& variable, const Tensor& value, const char* what) {
  if (!value.has_value()) throw ValueError("{} of '{}' is empty", what, variable.name);
  if (value.dtype() == variable.dtype && value.shape() == variable.shape) return;
  throw ValueError("'{}' is {} but {} is {}", variable.name, type_of(variable.dtype, variable.shape), what,
                   type_of(value));
}

}  // namespace tenter::detail
