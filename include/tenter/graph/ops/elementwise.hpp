// An element-wise op of your own, which is broadcast, fused and threaded as the built-in ones are.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/graph/kernels/arguments.hpp"
#include "tenter/graph/ops/arithmetic.hpp"

namespace tenter {
namespace detail {

/// Gives the gradient for each input, in the shape of the result.
using ElementwiseGradient = std::function<std::vector<Node>(std::span<const Node> in, Node out, Node upstream)>;
using ElementwiseOnnx = std::function<OnnxValue(OnnxBuilder& onnx, std::span<const Node> in, Node out)>;

template <class T, class Function, int Arity>
void user_row(const Row& row) {
  const auto& function = *static_cast<const Function*>(row.closure);
  const auto result = [&](T a, [[maybe_unused]] T b) {
    if constexpr (Arity == 1) return static_cast<T>(function(a));
    if constexpr (Arity == 2) return static_cast<T>(function(a, b));
  };
  const auto* a = static_cast<const T*>(row.a);
  const auto* b = static_cast<const T*>(row.b);
  // Blocks of a fixed size, by way of the stack, are what compilers turn into vector code at -O2.
  constexpr std::int64_t block = 16;
  std::int64_t done = 0;
  for (; row.a_step == 1 && row.b_step == 1 && done + block <= row.size; done += block) {
    T results[block];
    for (std::int64_t i = 0; i < block; ++i) results[i] = result(a[done + i], b[done + i]);
    std::memcpy(static_cast<T*>(row.out) + done, results, sizeof(results));
  }
  for (; done < row.size; ++done) static_cast<T*>(row.out)[done] = result(a[done * row.a_step], b[done * row.b_step]);
}

Node add_user_elementwise(const std::string& type, const std::vector<Node>& in, RowFunction on_floats,
                          RowFunction on_doubles, std::shared_ptr<const void> closure,
                          const ElementwiseGradient& gradient, const ElementwiseOnnx& onnx);

}  // namespace detail

/// `function(number)` for each element of `x`. It is called with float or double and on several threads, and its
/// result must depend on its argument alone. `gradient(inputs, out, upstream)` and `onnx(builder, inputs, out)` are as
/// those of an `Op`.
template <class Function>
Node elementwise(const std::string& type, Node x, Function function, const detail::ElementwiseGradient& gradient = {},
                 const detail::ElementwiseOnnx& onnx = {}) {
  return detail::add_user_elementwise(type, {x}, detail::user_row<float, Function, 1>,
                                      detail::user_row<double, Function, 1>,
                                      std::make_shared<Function>(std::move(function)), gradient, onnx);
}

/// The same for `function(number, number)`. Give gradients in the result's shape; broadcast axes are summed for you.
template <class Function>
Node elementwise(const std::string& type, Node a, Node b, Function function,
                 const detail::ElementwiseGradient& gradient = {}, const detail::ElementwiseOnnx& onnx = {}) {
  return detail::add_user_elementwise(type, {a, b}, detail::user_row<float, Function, 2>,
                                      detail::user_row<double, Function, 2>,
                                      std::make_shared<Function>(std::move(function)), gradient, onnx);
}

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include "tenter/graph/ops/detail/elementwise.hpp"

namespace tenter {

TENTER_BODY Node detail::add_user_elementwise(const std::string& type, const std::vector<Node>& in,
                                              RowFunction on_floats, RowFunction on_doubles,
                                              std::shared_ptr<const void> closure, const ElementwiseGradient& gradient,
                                              const ElementwiseOnnx& onnx) {
  refuse_column_with_vector(type.c_str(), in);
  const DType dtype = in[0].dtype();
  const RowFunction row = dtype == DType::float32 ? on_floats : dtype == DType::float64 ? on_doubles : nullptr;
  auto user = std::make_shared<UserFormula>(UserFormula{std::move(closure), gradient, onnx});
  return in[0].graph().add(Elementwise(type, in, row, nullptr, {}, dtype, Elementwise::Role::other, std::move(user)),
                           in);
}

}  // namespace tenter

#endif
