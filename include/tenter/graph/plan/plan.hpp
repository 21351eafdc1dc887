// A request compiled into a list of steps: only the nodes that it needs, in creation order.
// Compiling a plan is rare, so its code is marked cold, which takes the C++ compiler less time.
// Its functions are templates so that a file which opens no session does not instantiate them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/kernel.hpp"

namespace tenter::detail {

struct Step {
  enum class Kind { kernel, view, custom, update };

  Kind kind = Kind::kernel;
  NodeData* node = nullptr;
  const Op* op = nullptr;
  /// Inputs and output are slots: positions in `Plan::values`.
  std::vector<std::size_t> inputs{};
  std::size_t output = 0;
  Tensor* out = nullptr;
  /// For the sizes that were last fed.
  Shape shape{};
  /// What an update writes.
  std::vector<Tensor*> variables{};
  /// Owns `op` once that stands for several nodes.
  std::shared_ptr<const Op> fused{};
  /// A random op that the caller needs, and that feeds no update.
  bool is_sampled = false;
};

struct Plan {
  /// Feed i is in slot i.
  struct Feed {
    /// The last that was found to fit.
    Shape shape{-1};
    Tensor converted{};
  };

  std::vector<Node> fetch_nodes{};
  std::vector<Node> feed_nodes{};
  bool watched = false;
  std::size_t hook_fetches = 0;
  bool old_rules = false;

  std::vector<Step> steps{};
  std::vector<std::size_t> fetches{};
  std::vector<Feed> feeds{};
  /// By slot: where the value is, and whose it is.
  std::vector<const Tensor*> values{};
  std::vector<NodeData*> nodes{};
  /// By slot: the results that are not in shared buffers.
  std::vector<Tensor> storage{};
  /// The steps that give a value, and those that change variables.
  std::vector<Step*> computations{};
  std::vector<Step*> updates{};
  /// The variables that are changed and may share their memory, and one of them that is trainable.
  std::vector<Tensor*> large_targets{};
  const NodeData* changed_weight = nullptr;
  bool trains = false;
  /// The value of the training flag.
  Tensor training = false;
  /// Nobody watches it, and the feeds decide all of its shapes.
  bool is_static = false;
  bool shapes_are_current = false;

  template <class = void>
  TENTER_NOINLINE std::size_t add_slot(NodeData* node, const Tensor* value = nullptr) {
    nodes.push_back(node);
    values.push_back(value);
    return values.size() - 1;
  }

  /// A step that copies a slot to a new one.
  template <class = void>
  Step copy_of(std::size_t slot) {
    static const Identity copy("copy");
    return {.node = nodes[slot], .op = &copy, .inputs = {slot}, .output = add_slot(nodes[slot])};
  }
};

/// What scheduling knows about a node.
struct Mark {
  NodeData* needed = nullptr;
  bool feeds_change = false;
  bool is_trained = false;
  /// The caller needs it, whether or not a hook does.
  bool is_callers = false;
  std::optional<std::size_t> slot{};
};

/// Indexed by the nodes' ids.
struct Marks : std::vector<Mark> {
  template <class = void>
  TENTER_NOINLINE Mark& of(const NodeData* node) {
    if (node->id >= size()) resize(node->id + 1);
    return (*this)[node->id];
  }
};

inline Update::Purpose purpose_of(const NodeData& node) {
  return node.kind == NodeKind::update ? static_cast<const Update&>(*node.op).purpose : Update::Purpose::none;
}

/// Whether it assigns a trainable variable something that is made from a gradient.
inline bool trains_by_hand(const NodeData& node) {
  return purpose_of(node) == Update::Purpose::assignment && node.is_from_gradient && node.inputs[0]->trainable;
}

template <class = void>
TENTER_COLD void mark_callers_nodes(const Plan& plan, Marks& marks) {
  std::vector<const NodeData*> pending;
  for (const Node fetch : std::span(plan.fetch_nodes).subspan(plan.hook_fetches))
    pending.push_back(&data(fetch));  // NOLINT(performance-inefficient-vector-operation)
  while (!pending.empty()) {
    const NodeData* node = pending.back();
    pending.pop_back();
    Mark& mark = marks.of(node);
    if (mark.is_callers || mark.slot) continue;
    mark.is_callers = true;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
}

/// Marks the nodes that the fetches need. The search stops at those that have a slot already: the fed ones.
/// Returns whether one of them is an optimizer's.
template <class = void>
TENTER_COLD bool prune(const Plan& plan, Marks& marks) {
  std::vector<NodeData*> pending;
  // A node is visited at most twice: once it is needed, and once it turns out to feed a change to the model.
  const auto need = [&](NodeData* node, bool feeds_change) {
    Mark& mark = marks.of(node);
    feeds_change = feeds_change || purpose_of(*node) >= Update::Purpose::assignment;
    if (mark.needed && (mark.feeds_change || !feeds_change)) return;
    mark.needed = node;
    mark.feeds_change = feeds_change;
    if (!mark.slot) pending.push_back(node);
  };
  for (const Node fetch : plan.fetch_nodes) need(&data(fetch), false);
  // Followers wait until all that the fetches need is known, and with it what the run trains.
  std::vector<NodeData*> followers;
  bool trains = false;
  while (!pending.empty() || !followers.empty()) {
    std::vector<NodeData*>& list = pending.empty() ? followers : pending;
    NodeData* node = list.back();
    list.pop_back();
    if (&list == &followers) {
      bool joins = !trains || node->only_with.empty();
      for (const NodeData* variable : node->only_with) joins |= marks.of(variable).is_trained;
      if (joins) need(node, true);
      continue;
    }
    const bool feeds_change = marks.of(node).feeds_change;
    const bool is_training = purpose_of(*node) == Update::Purpose::training;
    trains |= is_training;
    for (NodeData* input : node->inputs) need(input, feeds_change);
    for (std::size_t i = 0; is_training && i < static_cast<const Update&>(*node->op).targets; ++i) {
      marks.of(node->inputs[i]).is_trained = true;
    }
    const bool is_followed = node->is_always_followed && (marks.of(node).is_callers || plan.old_rules);
    if (!feeds_change && !is_followed) continue;
    for (NodeData* follower : node->followers) followers.push_back(follower);
  }
  return trains;
}

template <class = void>
TENTER_COLD Step step_for(NodeData& node, const Marks& marks, std::size_t output) {
  Step step{.node = &node, .op = node.op.get(), .output = output};
  for (const NodeData* input : node.inputs) step.inputs.push_back(*marks[input->id].slot);
  if (node.kind == NodeKind::update) {
    step.kind = Step::Kind::update;
    const std::size_t targets = static_cast<const Update&>(*node.op).targets;
    for (std::size_t i = 0; i < targets; ++i) step.variables.push_back(&node.inputs[i]->value);
  } else if (!dynamic_cast<const Kernel*>(step.op)) {
    step.kind = Step::Kind::custom;
  }
  return step;
}

/// Fills in one step for each op that the plan's fetches need. A watched plan has one for every node.
template <class = void>
TENTER_COLD void schedule(Plan& plan) {
  Marks marks;
  for (const Node fed : plan.feed_nodes) {
    if (!fed.has_value()) throw ValueError("'{}' is an update, which has no value to feed", fed.name());
    marks.of(&data(fed)).slot = plan.add_slot(&data(fed));
  }
  plan.feeds = std::vector<Plan::Feed>(plan.feed_nodes.size());
  mark_callers_nodes(plan, marks);
  plan.trains = prune(plan, marks);
  for (auto& [node, feeds_change, is_trained, is_callers, slot] : marks) {
    if (!node) continue;
    if (!slot) {
      if (node->kind == NodeKind::placeholder) {
        throw InvalidArgumentError("the placeholder '{}' ({}) is needed but was not fed", node->name,
                                   type_of(node->dtype, node->shape));
      }
      slot = plan.add_slot(node, node->kind == NodeKind::training_flag ? &plan.training : &node->value);
      if (node->op) {
        plan.steps.push_back(step_for(*node, marks, *slot));
        plan.steps.back().is_sampled = node->is_random && is_callers && !feeds_change && !node->is_always_followed;
        plan.trains |= trains_by_hand(*node) && !plan.old_rules;
        continue;
      }
    }
    if (plan.watched) slot = plan.steps.emplace_back(plan.copy_of(*slot)).output;
  }
  plan.training = plan.trains;
  for (const Node fetch : plan.fetch_nodes) plan.fetches.push_back(*marks[data(fetch).id].slot);
}

}  // namespace tenter::detail
