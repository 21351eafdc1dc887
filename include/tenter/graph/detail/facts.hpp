// What a graph tells a session about its settings, its start, its end and its kernels.
#pragma once

#include "tenter/graph/graph.hpp"

#ifdef TENTER_GRAPH_BODIES

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/graph/detail/contents.hpp"

namespace tenter::detail {

template <class G>
std::vector<ModelSetting> GraphFacts<G>::settings(const G& graph) {
  std::vector<ModelSetting> settings;
  const auto list = [&](const ModelSetting& setting) { settings.push_back(setting); };
  list({"seed", static_cast<double>(graph.seed())});
  for (const Minimization& each : graph.notes_.minimizations) {
    for (const ModelSetting& setting : each.settings) list(setting);
  }
  for (NodeData* variable : graph.contents_->variables) {
    if (variable->shape.rank() > 0 || !is_floating(variable->dtype)) continue;
    bool is_chosen = !variable->trainable && !variable->is_written;
    for (const Minimization& each : graph.notes_.minimizations) is_chosen |= each.rate == Node(*variable);
    if (is_chosen) list({variable->name, start_of(*variable).scalar(), true});
  }
  return settings;
}

template <class G>
std::vector<std::string> GraphFacts<G>::rates(const G& graph) {
  std::vector<std::string> names;
  for (const NodeData* variable : graph.contents_->variables) {
    bool is_used = false;
    for (const Minimization& each : graph.notes_.minimizations) is_used |= &data(each.rate) == variable;
    if (is_used) names.push_back(variable->name);
  }
  return names;
}

template <class G>
bool GraphFacts<G>::is_trained(const G& graph, std::string_view name) {
  const auto node = graph.find(name);
  return node && data(*node).is_trained;
}

template <class G>
std::vector<std::string> GraphFacts<G>::fellow_rates(const G& graph, std::string_view name) {
  std::vector<std::string> names;
  for (const Minimization& own : graph.notes_.minimizations) {
    for (const Minimization& other : graph.notes_.minimizations) {
      if (own.rate.name() != name || other.loss != own.loss || other.rate == own.rate) continue;
      if (!data(other.rate).is_written) names.push_back(other.rate.name());
    }
  }
  return names;
}

template <class G>
std::string GraphFacts<G>::remark_on_fresh_start(const G& graph) {
  if (const NodeData* weight = graph.contents_->discarded) {
    return fmt::format(
        "runs before this session changed '{}', and it starts over from the initial values; to keep such changes, "
        "use set_value, or open it with .initialize = false",
        weight->name);
  }
  for (const NodeData* variable : graph.contents_->variables) {
    if (!variable->is_weight || start_of(*variable) == variable->built || variable->value != start_of(*variable))
      continue;
    return fmt::format(
        "starting from weights that were loaded or set, such as '{}'; Graph::reset() returns to those that the graph "
        "was built with",
        variable->name);
  }
  return {};
}

template <class G>
std::string GraphFacts<G>::warning_at_end(const G& graph) {
  for (const Minimization& each : graph.notes_.minimizations) {
    const double waiting = each.accumulated_runs ? data(each.accumulated_runs).value.scalar() : 0;
    if (waiting == 0) continue;
    return fmt::format(
        "the last {} batch(es) changed no weight: their gradients wait in '{}' for a group of {}; train on a number "
        "of batches that `accumulate` divides",
        static_cast<std::int64_t>(waiting), each.accumulated_runs.name(), each.accumulate);
  }
  return {};
}

template <class G>
std::string GraphFacts<G>::kernels(const G& graph) {
  return std::string(name_of(graph.notes_.kernels));
}

template <class G>
std::string GraphFacts<G>::resume_kernels(G& graph, std::string_view saved) {
  const auto usable = usable_kernel_set(saved);
  const std::string_view own = name_of(graph.notes_.kernels);
  if (saved == own) return {};
  if (usable && forced_kernel_set().empty()) {
    graph.notes_.kernels = *usable;
    return fmt::format(
        "keeping the checkpoint's {} kernels, so that the run goes on bit for bit; TENTER_KERNELS={} would switch",
        saved, own);
  }
  return fmt::format(
      "the checkpoint was computed with the {} kernels, {}; with {}, the last bits will differ from an unbroken run's",
      saved, usable ? "but TENTER_KERNELS is set" : "which this machine lacks", own);
}

#ifdef TENTER_COMPILED
template struct GraphFacts<Graph>;
#endif

}  // namespace tenter::detail

#endif
