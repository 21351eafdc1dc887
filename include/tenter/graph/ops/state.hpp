// Ops that change variables, and ops that only name or group other nodes.
#pragma once

#include <string_view>
#include <vector>

#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/detail/operand.hpp"

namespace tenter {

/// An update, which has no value. Several on one variable in one run take effect in the order in which they were made.
Node assign(Node variable, const detail::Operand& value);
Node assign_add(Node variable, const detail::Operand& value);

/// A node without a value that makes a run include all of `nodes`.
Node group(const std::vector<Node>& nodes, std::string_view name = "");

/// The same value or update, under a name by which hooks can find it.
Node named(Node node, std::string_view name);

/// The same value, which gradients treat as a constant.
Node stop_gradient(Node x);

/// The same value, marked for summary hooks to publish under `tag`.
Node scalar_summary(std::string_view tag, Node x);
Node histogram_summary(std::string_view tag, Node x);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "tenter/graph/detail/kernel.hpp"

namespace tenter {
namespace detail {

class Assign final : public Update {
 public:
  Assign(bool adds, Purpose purpose) : Update(adds ? "assign_add" : "assign", 1, purpose), adds_(adds) {}

  DType dtype(std::span<const DType> in) const override {
    require(!adds_ || in[0] != DType::boolean, "it takes numbers");
    return same_dtype(in);
  }

  Shape shape(std::span<const Shape> in) const override {
    require(compatible(in[0], in[1]), "the shapes must agree");
    return {};
  }

  void apply(const Inputs& in, std::span<Tensor* const> variables) const override {
    const std::span<std::byte> target = variables[0]->mutable_bytes();
    const std::byte* source = in[1].bytes().data();
    if (!adds_) return static_cast<void>(std::memcpy(target.data(), source, target.size()));
    if (variables[0]->dtype() == DType::int64 && target.size() == 8) {  // a counter, as in every step
      *reinterpret_cast<std::uint64_t*>(target.data()) += *reinterpret_cast<const std::uint64_t*>(source);
      return;
    }
    dispatch(in[1].dtype(), [&]<class Stored>(Stored) {
      using T = std::conditional_t<std::is_same_v<Stored, std::int64_t>, std::uint64_t, Stored>;
      for (std::size_t i = 0; i < target.size() / sizeof(T); ++i) {
        reinterpret_cast<T*>(target.data())[i] += reinterpret_cast<const T*>(source)[i];
      }
    });
  }

 private:
  bool adds_;
};

inline Node assignment(Node variable, const Operand& value, bool adds) {
  const char* op = adds ? "assign_add" : "assign";
  if (data(variable).kind != NodeKind::variable) throw ValueError("{}: '{}' is not a variable", op, variable.name());
  return variable.graph().add(Assign(adds, Update::Purpose::assignment), {variable, value.beside(variable, op)});
}

struct StopGradient final : Identity {
  StopGradient() : Identity("stop_gradient") {}
  std::vector<Node> gradient(std::span<const Node>, Node, Node) const override { return {}; }
};

inline Node summary(const char* type, MetricKind kind, std::string_view tag, Node x) {
  if (tag.empty()) throw ValueError("{}: the tag is empty", type);
  const Node node = x.graph().add(Identity(type), {x});
  data(node).summary_tag = tag;
  data(node).summary_kind = kind;
  return node;
}

}  // namespace detail

TENTER_BODY Node assign(Node variable, const detail::Operand& value) {
  return detail::assignment(variable, value, false);
}

TENTER_BODY Node assign_add(Node variable, const detail::Operand& value) {
  return detail::assignment(variable, value, true);
}

TENTER_ENTRY_BODY Node group(const std::vector<Node>& nodes, std::string_view name) {
  detail::runs_seldom();
  if (nodes.empty()) throw ValueError("group: the list of nodes is empty");
  return nodes[0].graph().add(detail::Update("group", 0, detail::Update::Purpose::none), nodes, name);
}

TENTER_ENTRY_BODY Node named(Node node, std::string_view name) {
  detail::runs_seldom();
  if (name.empty()) throw ValueError("named: the name for '{}' is empty", node.name());
  return node.has_value() ? node.graph().add(detail::Identity("identity"), {node}, name) : group({node}, name);
}

TENTER_BODY Node stop_gradient(Node x) { return x.graph().add(detail::StopGradient(), {x}); }

TENTER_BODY Node scalar_summary(std::string_view tag, Node x) {
  if (x.shape().count() != 1) {
    throw ValueError("scalar_summary: '{}' is {}, not a single number", x.name(), to_string(x.shape()));
  }
  return detail::summary("scalar_summary", MetricKind::scalar, tag, x);
}

TENTER_BODY Node histogram_summary(std::string_view tag, Node x) {
  return detail::summary("histogram_summary", MetricKind::histogram, tag, x);
}

}  // namespace tenter

#endif
