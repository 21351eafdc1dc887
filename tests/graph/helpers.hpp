// Tensors and ops that the graph's tests share.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "tenter/core/session.hpp"
#include "tenter/graph.hpp"
#include "tenter/graph/detail/kernel.hpp"

namespace graph_helpers {

using namespace tenter;

inline Tensor floats(const Shape& shape, std::initializer_list<float> values) { return Tensor::of(shape, values); }
inline Tensor doubles(const Shape& shape, std::initializer_list<double> values) { return Tensor::of(shape, values); }
inline Tensor ints(const Shape& shape, std::initializer_list<std::int64_t> values) { return Tensor::of(shape, values); }

/// Uniform in (-1, 1).
inline Tensor noise(DType dtype, const Shape& shape, std::uint32_t seed) {
  std::mt19937 random(seed);
  Tensor tensor(dtype, shape);
  detail::dispatch_floating(dtype, [&]<class T>(T) {
    for (T& value : tensor.mutable_values<T>()) value = static_cast<T>(static_cast<double>(random()) * 0x1p-31 - 1);
  });
  return tensor;
}

inline std::vector<detail::KernelSet> usable_kernel_sets() {
  std::vector<detail::KernelSet> sets;
  for (const auto set : detail::kernel_sets) {
    if (detail::machine_has(set)) sets.push_back(set);
  }
  return sets;
}

inline Tensor evaluate(Node node, Feeds<> feeds = {}) { return Session(node.graph()).run(node, std::move(feeds))[0]; }

inline StateDict state_of(const Graph& graph, StateScope scope = StateScope::all) {
  StateDict state;
  graph.save(state, scope);
  return state;
}

/// Infinite if the shapes differ or either holds a NaN.
inline double largest_difference(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || !all_finite(a) || !all_finite(b)) return HUGE_VAL;
  double largest = 0;
  for (std::int64_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a.at(i) - b.at(i)));
  return largest;
}

/// A user's op of a given shape, computed by a function.
struct Custom : Op {
  using Function = std::function<void(const Inputs&, Tensor&)>;
  explicit Custom(Function function, const Shape& result = {}) : function(std::move(function)), result(result) {}
  std::string type() const override { return "custom"; }
  Shape shape(std::span<const Shape>) const override { return result; }
  void compute(const Inputs& in, Tensor& out) const override { function(in, out); }

  Function function;
  Shape result;
};

/// The scalar `x`, counting how often it is computed.
inline Node counted(Node x, int& count) {
  return x.graph().add(Custom([&count](const Inputs& in, Tensor& out) {
                         ++count;
                         out = in[0];
                       }),
                       {x});
}

}  // namespace graph_helpers
