// Ends a run at the first node whose value is NaN or infinite, and says what went into it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/debug/detail/run_record.hpp"
#include "tenter/os/pattern.hpp"

namespace tenter {

struct CheckNumericsOptions {
  /// Nodes to compute and check besides those that the run needs. A `Loop` computes only what is fetched.
  std::vector<NodeName> names{};
  /// Shell patterns for nodes that may be non-finite, such as a mask of -inf.
  std::vector<std::string> ignore{};
};

/// Throws `NanLossError` from within the run, so a graph's variables stay as they were and the outcome is `diverged`.
/// Nothing is fused in a checked run.
///
/// The message names the node, its op and the step, with statistics of its value and of each input.
template <class B = Graph>
class CheckNumerics : public SessionRunHook<B>, private NodeWatcher {
 public:
  using Options = CheckNumericsOptions;
  explicit CheckNumerics(Options options = {}) : options_(std::move(options)) {}

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  /// Late, so that a dump holds the node at which this ends the run.
  Stage stage() const override { return Stage::decide; }

  void begin(SessionRunContext<B>& context) override {
    fetches_.clear();
    for (const NodeName& name : options_.names) fetches_.add(context.node(name));
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    step_ = context.next_step();
    return {.fetches = fetches_, .options = {.watcher = this}};
  }

 private:
  void on_node(const NodeInfo& node, std::span<const Tensor> inputs, Tensor& value) override {
    const auto covers = [&](const std::string& pattern) { return detail::matches(pattern, node.name); };
    if (all_finite(value) || std::any_of(options_.ignore.begin(), options_.ignore.end(), covers)) return;
    throw NanLossError("CheckNumerics: {} is the first node that is not finite in step {}{}", detail::node_text(node),
                       step_, detail::evidence_text(node, inputs, value));
  }

  Options options_;
  Fetches<B> fetches_;
  std::int64_t step_ = 0;
};

}  // namespace tenter
