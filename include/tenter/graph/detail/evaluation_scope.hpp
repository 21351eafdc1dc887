// The evaluation scopes that are open. Each thread has its own, so that several can predict with one graph.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tenter/graph/node.hpp"

namespace tenter::detail {

struct EvaluationScope {
  /// This thread's scope of `graph`, or null.
  static std::shared_ptr<EvaluationScope> find(const Graph& graph) {
    for (const auto& each : of_this_thread()) {
      if (auto scope = each.lock(); scope && scope->graph == &graph) return scope;
    }
    return nullptr;
  }

  /// A scope within another is that same scope.
  static std::shared_ptr<EvaluationScope> open(const Graph& graph) {
    if (auto outer = find(graph)) return outer;
    auto scope = std::make_shared<EvaluationScope>(EvaluationScope{&graph});
    std::erase_if(of_this_thread(), [](const auto& each) { return each.expired(); });
    of_this_thread().emplace_back(scope);
    return scope;
  }

  const Graph* graph = nullptr;
  std::int64_t runs = 0;

 private:
  static std::vector<std::weak_ptr<EvaluationScope>>& of_this_thread() {
    thread_local std::vector<std::weak_ptr<EvaluationScope>> scopes;
    return scopes;
  }
};

}  // namespace tenter::detail
