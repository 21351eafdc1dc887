// A handle to one node of a graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/compiler.hpp"

namespace tenter {

class Node;
class Op;

namespace detail {

enum class NodeKind { placeholder, constant, variable, training_flag, op, update };

/// What a variable is for.
enum class VariableRole {
  weight,            ///< what prediction needs: parameters, running statistics and fixed tables
  optimizer_state,   ///< a slot, such as Adam's moments
  waiting_gradient,  ///< a sum over the runs since the last update
  tally,             ///< the sums of a streaming metric
  random_counter,
  other,  ///< rates, counts, and the user's variables that are no weights
};

struct WrittenCall;

struct NodeData {
  Graph* graph = nullptr;
  /// The position in creation order, which is a topological order.
  std::size_t id = 0;
  std::string name{};
  /// A generated name gives way to one that the user asks for.
  bool name_is_generated = false;
  NodeKind kind = NodeKind::op;
  DType dtype = DType::float32;
  Shape shape{};
  std::vector<NodeData*> inputs{};
  std::shared_ptr<const Op> op{};
  /// The call that made it, where the op's type and inputs do not tell that.
  std::shared_ptr<const WrittenCall> written{};
  /// Whether it depends on a placeholder or another source of data, and whether on a result of `gradients`.
  bool is_from_batch = false;
  bool is_from_gradient = false;
  bool is_random = false;
  /// Updates that join every run in which this node feeds a change to the model.
  std::vector<NodeData*> followers{};
  /// They also join every run in which the caller needs it.
  bool is_always_followed = false;
  /// Of a follower: it stays out of a training run whose optimizers change none of these variables, if there are any.
  std::vector<NodeData*> only_with{};
  /// Of a constant or a variable.
  Tensor value{};
  /// What the program built the variable with; what `initialize` gives it; and, if the program has set it since,
  /// what the next session starts from.
  Tensor built{};
  Tensor initial{};
  Tensor preset{};
  /// What `load` gives it where the saved state lacks it. If empty, that is an error.
  Tensor if_not_saved{};
  VariableRole role = VariableRole::other;
  bool trainable = false;
  bool is_weight = false;
  /// Whether any update changes it, and whether an optimizer's does.
  bool is_written = false;
  bool is_trained = false;
  /// Any optimizer may leave alone the rows that a step does not look up.
  bool has_sparse_updates = false;
  std::string summary_tag{};
  MetricKind summary_kind = MetricKind::scalar;
};

NodeData& data(Node node);
Node missing_gradient(Node x);

}  // namespace detail

/// Valid as long as its graph. `==` compares handles; `equal` compares elements.
class Node {
 public:
  /// No node.
  Node() = default;
  explicit Node(detail::NodeData& data) : address_(reinterpret_cast<char*>(&data)) {}

  const std::string& name() const { return detail::data(*this).name; }
  /// A size of -1 is known only in a run.
  const Shape& shape() const { return detail::data(*this).shape; }
  DType dtype() const { return detail::data(*this).dtype; }
  Graph& graph() const { return *detail::data(*this).graph; }
  /// False for an update or a group.
  bool has_value() const { return detail::data(*this).kind != detail::NodeKind::update; }

  explicit operator bool() const { return address_ != nullptr && reinterpret_cast<std::uintptr_t>(address_) % 2 == 0; }
  friend bool operator==(const Node& a, const Node& b) { return a.address_ == b.address_ || (!a && !b); }

 private:
  friend detail::NodeData& detail::data(Node node);
  friend Node detail::missing_gradient(Node x);

  [[noreturn]] TENTER_NOINLINE void refuse() const {
    if (!address_) {
      throw ValueError(
          "this Node is empty: no graph has made it (a layer makes its variables in its first call, and an optimizer "
          "its rate in minimize)");
    }
    throw ValueError("this Node is empty: it stands for the gradient for '" +
                     reinterpret_cast<detail::NodeData*>(address_ - 1)->name +
                     "', on which the differentiated node does not depend; test for that with `if (gradient)`");
  }

  /// Of the node's data. A missing gradient is empty too, and holds the odd address after that of the node it is for.
  char* address_ = nullptr;
};

inline detail::NodeData& detail::data(Node node) {
  if (!node) node.refuse();
  return *reinterpret_cast<NodeData*>(node.address_);
}

inline Node detail::missing_gradient(Node x) {
  ++x.address_;
  return x;
}

}  // namespace tenter
