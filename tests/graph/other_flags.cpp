// Built by `.ci/run flags` with -ffast-math and TENTER_EIGEN_PRODUCT: limits and NaNs keep their values on every kernel
// set, and products are right. Results are compared by their bits, since those flags make comparisons unreliable.
#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <initializer_list>

#include "tenter/core/session.hpp"
#include "tenter/graph.hpp"

using namespace tenter;

namespace {

int failures = 0;

Tensor floats(const Shape& shape, std::initializer_list<float> values) { return Tensor::of(shape, values); }

Tensor from_bits(const Shape& shape, std::initializer_list<std::uint32_t> bits) {
  Tensor tensor(DType::float32, shape);
  std::memcpy(tensor.mutable_bytes().data(), bits.begin(), tensor.bytes().size());
  return tensor;
}

void report(bool holds, Node node, const Tensor& got) {
  if (holds) return;
  ++failures;
  fmt::print("{} on {}: {}\n", node.name(), name_of(detail::notes(node.graph()).kernels), to_string(got));
}

void expect(Node node, const Tensor& wanted) {
  const Tensor got = Session(node.graph()).run(node).tensor();
  bool close = all_finite(got) && got.shape() == wanted.shape();
  for (std::int64_t i = 0; close && i < got.size(); ++i) close = std::abs(got.at(i) - wanted.at(i)) < 1e-5;
  report(close || got == wanted, node, got);
}

void check_limits(Graph& graph) {
  constexpr std::uint32_t infinity = 0x7F800000;
  constexpr std::uint32_t minus = 0x80000000;
  const Node far = graph.constant(floats({2}, {-100, 100}));
  const Node ends = graph.constant(from_bits({2}, {minus | infinity, infinity}));
  const Node zeros = graph.constant(floats({2}, {0, 0}));
  for (const Node x : {far, ends}) {
    expect(sigmoid(x), floats({2}, {0, 1}));
    expect(tanh(x), floats({2}, {-1, 1}));
    expect(exp(x), from_bits({2}, {0, infinity}));
    expect(sigmoid_cross_entropy(x, graph.constant(floats({2}, {0, 1}))), floats({2}, {0, 0}));
    expect(gradients(sum(gelu(x) + gelu(x, {.approximate = true}) + softplus(x)), {x})[0], floats({2}, {0, 3}));
  }
  expect(1 / abs(ends), floats({2}, {0, 0}));
  expect(1 / zeros, from_bits({2}, {infinity, infinity}));
  expect(sqrt(zeros), floats({2}, {0, 0}));
  expect(log(zeros), from_bits({2}, {minus | infinity, minus | infinity}));
  expect(max(-abs(ends)), from_bits({}, {minus | infinity}));
  const Node masked = graph.constant(from_bits({1, 3}, {minus | infinity, 0, 0}));
  expect(softmax_cross_entropy(masked, graph.constant(floats({1, 3}, {0, 1, 0}))), floats({1}, {0.693147F}));

  const Node w = graph.variable("w", floats({2}, {1, 1}));
  Session(graph).run(Adam().minimize(sum(w * zeros)));
  expect(w, floats({2}, {1, 1}));
}

void check_nans(Graph& graph) {
  const Node x = graph.constant(from_bits({1, 1, 2, 1}, {0x7FC00000, std::bit_cast<std::uint32_t>(1.0F)}));
  for (const Node y :
       {relu(x), sigmoid(x), tanh(x), gelu(x), exp(x), log(x), softplus(x), maximum(x, 0), maximum(0, x), clip(x, 0, 1),
        max(x), softmax(flatten(x)), max_pool(x, {.window = {1, 2}}), relu(dense(x, 1, "fc"))}) {
    const Tensor got = Session(graph).run(y).tensor();
    report(!all_finite(got), y, got);
  }
  expect(cast<float>(cast<std::int64_t>(flatten(x))), floats({1, 2}, {0, 1}));
  expect(cast<float>(equal(flatten(x), flatten(x))), floats({1, 2}, {0, 1}));
}

void check_products(Graph& graph) {
  const Node a = graph.constant(floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  const Node b = graph.constant(floats({3, 2}, {1, 0, 0, 1, 1, -1}));
  for (const bool ta : {false, true}) {
    for (const bool tb : {false, true}) {
      const Node product = matmul(ta ? transpose(a) : a, tb ? transpose(b) : b, {ta, tb});
      expect(relu(product + graph.constant(floats({2}, {1, 0}))), floats({2, 2}, {5, 0, 11, 0}));
    }
  }
  const Node batch = matmul(reshape(a, {2, 1, 3}), b);
  expect(batch, floats({2, 1, 2}, {4, -1, 10, -1}));
  expect(gradients(sum(batch), {b})[0], floats({3, 2}, {5, 5, 7, 7, 9, 9}));
}

}  // namespace

int main() {
  for (const auto set : detail::kernel_sets) {
    if (!detail::machine_has(set)) continue;
    Graph graph;
    detail::notes(graph).kernels = set;
    check_nans(graph);
    check_limits(graph);
    check_products(graph);
  }
  fmt::print("other flags: {} failures\n", failures);
  return failures == 0 ? 0 : 1;
}
