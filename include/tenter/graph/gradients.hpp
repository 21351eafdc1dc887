// Reverse-mode differentiation: the gradients of a node, as more nodes.
#pragma once

#include <vector>

#include "tenter/graph/ops/arithmetic.hpp"

namespace tenter {

/// The gradient of the single number `y` for each of `xs`, as nodes that can be differentiated again. Where `y` does
/// not depend on one, its gradient is an empty node, and using that is an error that names it.
std::vector<Node> gradients(Node y, const std::vector<Node>& xs);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include "tenter/graph/detail/backpropagate.hpp"

namespace tenter {

TENTER_ENTRY_BODY std::vector<Node> gradients(Node y, const std::vector<Node>& xs) {
  detail::runs_seldom();
  if (!detail::carries_gradient(detail::data(y)) || y.shape().count() != 1) {
    throw ValueError("gradients: '{}' is {}, not a single floating-point number (see mean)", y.name(),
                     detail::type_of(y));
  }
  for (const Node x : xs) {
    if (&x.graph() != &y.graph()) throw ValueError("gradients: '{}' belongs to another graph", x.name());
    if (!detail::carries_gradient(detail::data(x))) throw ValueError("gradients: '{}' is not floating-point", x.name());
  }
  const NameScope scope = y.graph().name_scope("gradients");
  const Node one = y.graph().constant(detail::filled(y.dtype(), y.shape(), 1));
  std::vector<Node> results = detail::backpropagate(y, one, xs);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    // A user's op may give an older node as its gradient.
    if (!results[i] || detail::data(results[i]).id < detail::data(one).id) continue;
    detail::data(results[i]).is_from_gradient = true;
    detail::as_written(results[i], "gradient", {y, xs[i]});
  }
  return results;
}

}  // namespace tenter

#endif
