// Applies the batches that are left over from accumulation when training ends.
#pragma once

#include "tenter/graph/graph.hpp"

namespace tenter::detail {

/// Makes one update from the gradients that wait, for each optimizer that has any. The step stays as it is. Where
/// gradients are averaged, all workers must call it. Returns false if some still wait, because a transform reads a
/// placeholder and there is no batch to feed it.
bool apply_waiting_gradients(Graph& graph, const SessionOptions& options);

}  // namespace tenter::detail

#ifdef TENTER_GRAPH_BODIES

#include <cstddef>
#include <set>
#include <vector>

#include "tenter/graph/plan/runner.hpp"

namespace tenter {
namespace detail {

inline bool needs_a_placeholder(Node fetch, const std::vector<Node>& fed) {
  std::set<const NodeData*> seen;
  for (const Node node : fed) seen.insert(&data(node));
  for (std::vector<const NodeData*> pending{&data(fetch)}; !pending.empty();) {
    const NodeData* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (node->kind == NodeKind::placeholder) return true;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return false;
}

}  // namespace detail

TENTER_COLD_BODY bool detail::apply_waiting_gradients(Graph& graph, const SessionOptions& options) {
  bool applied_all = true;
  for (const Minimization& each : notes(graph).minimizations) {
    if (!each.accumulated_runs || graph.value(each.accumulated_runs).scalar() == 0) continue;
    const std::size_t count = each.without_batch.size();
    std::vector<Node> nodes(count);
    std::vector<Tensor> copies(count);  // since the run clears the variables that they come from
    std::vector<const Tensor*> values(count);
    for (std::size_t i = 0; i < count; ++i) {
      nodes[i] = each.without_batch[i].first;
      copies[i] = data(each.without_batch[i].second).value;
      values[i] = &copies[i];
    }
    if (needs_a_placeholder(each.apply_waiting, nodes)) {
      applied_all = false;
      continue;
    }
    Tensor result;
    RunMetadata metadata;
    Graph::Executor(graph, options)
        .run({.fetches = {&each.apply_waiting, 1}, .feed_nodes = nodes, .feed_values = values}, {&result, 1}, metadata);
  }
  return applied_all;
}

}  // namespace tenter

#endif
