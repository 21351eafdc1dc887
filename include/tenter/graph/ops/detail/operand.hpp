// An argument that is either a node or a plain number.
#pragma once

#include <type_traits>
#include <vector>

#include "tenter/graph/graph.hpp"

namespace tenter {
namespace detail {

struct Operand {
  Operand(Node node) : node(node) { data(node); }
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number(number) {}

  /// The node, or a constant in the graph and dtype of `partner`.
  Node beside(Node partner, const char* op) const;

  Node node;
  Tensor number;
};

std::vector<Node> operands(const char* op, const Operand& a, const Operand& b);

}  // namespace detail
}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

namespace tenter {

TENTER_BODY Node detail::Operand::beside(Node partner, const char* op) const {
  if (node) return node;
  if (const auto converted = convert_scalar(number, partner.dtype())) return partner.graph().constant(*converted);
  throw ValueError("{}: '{}' is {}, which cannot hold {}", op, partner.name(), to_string(partner.dtype()),
                   to_string(number));
}

TENTER_BODY std::vector<Node> detail::operands(const char* op, const Operand& a, const Operand& b) {
  if (!a.node && !b.node) throw ValueError("{}: at least one operand must be a node", op);
  return {a.beside(b.node, op), b.beside(a.node, op)};
}

}  // namespace tenter

#endif
