// Lets a run go on under the rules that it began with, so that an upgrade of tenter does not change its results.
//
// Version 1 is that of releases up to 0.2, whose checkpoints name no version. Under it:
// - accumulation counts every run the same, and workers count by their shares of the examples;
// - each optimizer of a run advances the step, and an update written by hand leaves the training flag false;
// - all workers draw the same random numbers, and only `random_categorical` moves on without an update;
// - the rows of a tall matrix are summed one after another.
#pragma once

#include "tenter/graph/node.hpp"

namespace tenter::detail {

// graph.hpp defines these, and its bodies need this header. So the functions below are templates.
struct GraphNotes;
GraphNotes& notes(Graph& graph);
const GraphNotes& notes(const Graph& graph);

/// Has checkpoints hold the version. Optimizers, random ops and the training flag call it.
template <class G>
void save_rules_version(G& graph) {
  NodeData*& version = notes(graph).rules_version;
  if (version) return;
  version = &data(graph.variable("/graph/rules_version", 2, {.is_weight = false}));
  version->if_not_saved = 1;
}

template <class G>
bool follows_old_rules(const G& graph) {
  const NodeData* version = notes(graph).rules_version;
  return version && version->value.values<std::int64_t>()[0] == 1;
}

}  // namespace tenter::detail
