// The first values of a layer's weights.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"

namespace tenter {

/// Initial weights depend only on the graph's seed and their own name.
enum class Initializer {
  glorot_uniform,  ///< variance 2 / (fan in + fan out)
  he_normal,       ///< variance 2 / fan in
  zeros,
  lecun_normal,  ///< variance 1 / fan in
  small_normal,  ///< standard deviation 0.02, as GPT-2 has it
};

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cmath>
#include <cstdint>
#include <string>

#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/ops/detail/random_stream.hpp"

namespace tenter {
namespace detail {

/// Weights of shape [..., in, out]. They depend on the graph's seed and their own full name, and on no other node.
TENTER_NOINLINE inline Node add_weights(Graph& graph, const std::string& name, DType dtype, const Shape& shape,
                                        Initializer kind) {
  Tensor values(dtype, shape);
  const auto fan_in = static_cast<double>(values.size()) / static_cast<double>(shape[shape.rank() - 1]);
  const auto fan_out = static_cast<double>(values.size()) / static_cast<double>(shape[shape.rank() - 2]);
  const double limit = std::sqrt(6 / (fan_in + fan_out));
  const double stddev =
      kind == Initializer::small_normal ? 0.02 : std::sqrt((kind == Initializer::he_normal ? 2 : 1) / fan_in);
  const Node variable = graph.variable(name, values);
  const RandomStream stream(graph.seed(), variable.name());
  dispatch_floating(dtype, [&]<class T>(T) {
    T* weights = values.mutable_values<T>().data();
    for (std::int64_t i = 0; kind != Initializer::zeros && i < values.size(); ++i) {
      const bool normal = kind != Initializer::glorot_uniform;
      weights[i] = static_cast<T>(normal ? stddev * stream.normal(i) : limit * (2 * stream.uniform(i) - 1));
    }
  });
  data(variable).value = data(variable).initial = data(variable).built = values;
  return variable;
}

/// The size of the last axis of a layer's input, which decides the shape of its variables.
inline std::int64_t input_width(const char* layer, const std::string& name, Node x) {
  const Shape& shape = x.shape();
  if (name.empty()) throw ValueError("{}: the layer needs a name for its variables", layer);
  if (!is_floating(x.dtype()) || shape.rank() < 2 || shape[shape.rank() - 1] < 1) {
    throw ValueError("{} '{}': '{}' is {}; it takes a batch of floats whose last size is known", layer, name, x.name(),
                     type_of(x));
  }
  return shape[shape.rank() - 1];
}

}  // namespace detail

}  // namespace tenter

#endif
