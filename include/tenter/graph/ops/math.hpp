// Element-wise functions of floats, activations included.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/ops/arithmetic.hpp"

namespace tenter {

struct GeluOptions {
  /// Uses the tanh formula instead of the normal distribution.
  bool approximate = false;
};

/// The gradient at zero is zero.
Node relu(Node x);
Node sigmoid(Node x);
Node tanh(Node x);
/// `log(1 + exp(x))`, without overflow.
Node softplus(Node x);
Node exp(Node x);
Node log(Node x);
Node sqrt(Node x);
/// The gradient at zero is zero.
Node abs(Node x);
Node square(Node x);
/// `x` times the normal distribution function of `x`.
Node gelu(Node x, const GeluOptions& options = {});
Node sin(Node x);
Node cos(Node x);

/// As `std::pow`. The gradient for the base is zero where the exponent is, and the other way round.
Node pow(const detail::Operand& base, const detail::Operand& exponent);

/// Where the two are equal, `b` takes the gradient. A NaN in either gives NaN.
Node maximum(const detail::Operand& a, const detail::Operand& b);
Node minimum(const detail::Operand& a, const detail::Operand& b);

/// `x`, held within [low, high]. On a bound, `x` takes the gradient.
Node clip(Node x, const detail::Operand& low, const detail::Operand& high);

/// One loss an element: half the squared error up to an error of `delta`, and a straight line from there on.
Node huber(Node predictions, const detail::Operand& targets, double delta = 1);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cmath>
#include <numbers>
#include <vector>

#include "tenter/graph/ops/detail/elementwise.hpp"

namespace tenter {
namespace detail {

/// `upstream` where `result` is positive, and zero elsewhere.
inline Node relu_gradient(Node upstream, Node result) {
  const GradientRule rule = [](Nodes in, Node, Node g) { return Gradients{relu_gradient(g, in[1])}; };
  return map<Formula::relu_gradient>("relu_gradient", {}, {upstream, result}, rule, Elementwise::Role::relu_gradient);
}

inline Node gelu_gradient(Node upstream, Node x) {
  return map<Formula::gelu_gradient>("gelu_gradient", {}, {upstream, x}, [](Nodes in, Node, Node g) {
    const Node squared = square(in[1]);
    const Node curvature = multiply_unless_zero(exp(squared * -0.5) * normal_density_at_zero, 2 - squared);
    return Gradients{gelu_gradient(g, in[1]), g * in[0] * curvature};
  });
}

inline Node tanh_gelu_gradient(Node upstream, Node x) {
  return map<Formula::tanh_gelu_gradient>("gelu_gradient", {}, {upstream, x}, [](Nodes in, Node, Node g) {
    const Node squared = square(in[1]);
    const Node s = sigmoid(in[1] * (squared * gelu_cubic + gelu_linear));
    const Node slope = squared * (3 * gelu_cubic) + gelu_linear;
    const Node bend = slope * 2 + squared * (6 * gelu_cubic) + in[1] * square(slope) * (1 - s * 2);
    return Gradients{tanh_gelu_gradient(g, in[1]), g * in[0] * multiply_unless_zero(s * (1 - s), bend)};
  });
}

TENTER_COLD inline OnnxValue onnx_gelu(OnnxBuilder& onnx, Nodes in, Node out) {
  const OnnxValue erf = onnx.add("Erf", {onnx.add("Div", {in[0], onnx.number(std::numbers::sqrt2, out.dtype())})});
  const OnnxValue twice = onnx.add("Mul", {in[0], onnx.add("Add", {erf, onnx.number(1, out.dtype())})});
  return onnx.add("Mul", {twice, onnx.number(0.5, out.dtype())});
}

TENTER_COLD inline OnnxValue onnx_tanh_gelu(OnnxBuilder& onnx, Nodes in, Node out) {
  const OnnxValue curve = onnx.add("Mul", {onnx.add("Mul", {in[0], in[0]}), onnx.number(gelu_cubic, out.dtype())});
  const OnnxValue slope = onnx.add("Add", {curve, onnx.number(gelu_linear, out.dtype())});
  return onnx.add("Mul", {in[0], onnx.add("Sigmoid", {onnx.add("Mul", {in[0], slope})})});
}

/// Inputs: the error and delta. With `held = min(|error|, delta)`, it is `held * (|error| - held / 2)`.
TENTER_COLD inline OnnxValue onnx_huber(OnnxBuilder& onnx, Nodes in, Node out) {
  const OnnxValue size = onnx.add("Abs", {in[0]});
  const OnnxValue held = onnx.add("Min", {size, in[1]});
  return onnx.add("Mul", {held, onnx.add("Sub", {size, onnx.add("Mul", {held, onnx.number(0.5, out.dtype())})})});
}

}  // namespace detail

TENTER_BODY Node relu(Node x) {
  using namespace detail;
  const GradientRule rule = [](Nodes, Node out, Node upstream) { return Gradients{relu_gradient(upstream, out)}; };
  return map<Formula::relu>("relu", "Relu", {x}, rule, Elementwise::Role::relu);
}

TENTER_BODY Node sigmoid(Node x) {
  using namespace detail;
  return map<Formula::sigmoid>("sigmoid", "Sigmoid", {x},
                               [](Nodes, Node out, Node upstream) { return Gradients{(1 - out) * out * upstream}; });
}

TENTER_BODY Node tanh(Node x) {
  using namespace detail;
  return map<Formula::tanh>("tanh", "Tanh", {x},
                            [](Nodes, Node out, Node upstream) { return Gradients{(1 - out * out) * upstream}; });
}

TENTER_BODY Node softplus(Node x) {
  using namespace detail;
  return map<Formula::softplus>("softplus", "Softplus", {x},
                                [](Nodes in, Node, Node upstream) { return Gradients{sigmoid(in[0]) * upstream}; });
}

TENTER_BODY Node exp(Node x) {
  using namespace detail;
  return map<Formula::exp>("exp", "Exp", {x}, [](Nodes, Node out, Node upstream) { return Gradients{upstream * out}; });
}

TENTER_BODY Node log(Node x) {
  using namespace detail;
  return map<Formula::log>("log", "Log", {x},
                           [](Nodes in, Node, Node upstream) { return Gradients{upstream / in[0]}; });
}

TENTER_BODY Node sqrt(Node x) {
  using namespace detail;
  return map<Formula::sqrt>("sqrt", "Sqrt", {x},
                            [](Nodes, Node out, Node upstream) { return Gradients{upstream / (out * 2)}; });
}

TENTER_BODY Node abs(Node x) {
  using namespace detail;
  return map<Formula::abs>("abs", "Abs", {x}, [](Nodes in, Node, Node upstream) {
    return Gradients{relu_gradient(upstream, in[0]) - relu_gradient(upstream, -in[0])};
  });
}

TENTER_BODY Node square(Node x) {
  using namespace detail;
  const OnnxForm form = [](OnnxBuilder& onnx, Nodes in, Node) { return onnx.add("Mul", {in[0], in[0]}); };
  // With one input, both operands of the product are that input.
  return map<Formula::multiply>("square", form, {x},
                                [](Nodes in, Node, Node upstream) { return Gradients{in[0] * 2 * upstream}; });
}

TENTER_BODY Node gelu(Node x, const GeluOptions& options) {
  using namespace detail;
  const GradientRule exact = [](Nodes in, Node, Node upstream) { return Gradients{gelu_gradient(upstream, in[0])}; };
  const GradientRule rough = [](Nodes in, Node, Node g) { return Gradients{tanh_gelu_gradient(g, in[0])}; };
  const Node y = options.approximate ? map<Formula::tanh_gelu>("gelu", onnx_tanh_gelu, {x}, rough)
                                     : map<Formula::gelu>("gelu", onnx_gelu, {x}, exact);
  return as_written(y, "gelu", {x}, options.approximate);
}

TENTER_BODY Node sin(Node x) {
  using namespace detail;
  const GradientRule rule = [](Nodes in, Node, Node upstream) { return Gradients{cos(in[0]) * upstream}; };
  return map_scalars(
      "sin", "Sin", {x}, [](auto v, auto) { return std::sin(v); }, rule);
}

TENTER_BODY Node cos(Node x) {
  using namespace detail;
  const GradientRule rule = [](Nodes in, Node, Node upstream) { return Gradients{-sin(in[0]) * upstream}; };
  return map_scalars(
      "cos", "Cos", {x}, [](auto v, auto) { return std::cos(v); }, rule);
}

TENTER_BODY Node pow(const detail::Operand& base, const detail::Operand& exponent) {
  using namespace detail;
  const GradientRule rule = [](Nodes in, Node out, Node upstream) {
    const Node unless_zero = in[0] + cast(equal(in[0], 0), out.dtype());
    return Gradients{multiply_unless_zero(in[1], pow(in[0], in[1] - 1)) * upstream,
                     multiply_unless_zero(log(unless_zero), out) * upstream};
  };
  const std::vector<Node> in = operands("pow", base, exponent);
  refuse_column_with_vector("pow", in);
  return map_scalars(
      "pow", "Pow", in, [](auto x, auto y) { return std::pow(x, y); }, rule);
}

TENTER_BODY Node maximum(const detail::Operand& a, const detail::Operand& b) {
  using namespace detail;
  return map<Formula::maximum>("maximum", "Max", operands("maximum", a, b), [](Nodes in, Node, Node upstream) {
    const Node first = relu_gradient(upstream, in[0] - in[1]);
    return Gradients{first, upstream - first};
  });
}

TENTER_BODY Node minimum(const detail::Operand& a, const detail::Operand& b) {
  const std::vector<Node> in = detail::operands("minimum", a, b);
  const Node negated = -in[0];
  return detail::as_written(-maximum(negated, -in[1]), "minimum", {in[0], in[1]});
}

TENTER_BODY Node clip(Node x, const detail::Operand& low, const detail::Operand& high) {
  if (!low.node && !high.node && !(low.number.scalar() <= high.number.scalar())) {
    throw ValueError("clip: the low bound, {}, must not lie above the high one, {}", low.number.scalar(),
                     high.number.scalar());
  }
  const Node floor = low.beside(x, "clip");
  const Node raised = maximum(floor, x);
  const Node ceiling = high.beside(x, "clip");
  return detail::as_written(minimum(ceiling, raised), "clip", {x, floor, ceiling});
}

TENTER_BODY Node huber(Node predictions, const detail::Operand& targets, double delta) {
  using namespace detail;
  if (is_nan(delta) || delta <= 0) throw ValueError("huber: delta must be positive, not {}", delta);
  const std::vector<Node> in = operands("huber", predictions, targets);
  refuse_column_with_vector("huber", in);
  const Node y =
      map<Formula::huber>("huber", onnx_huber, operands("huber", in[0] - in[1], delta),
                          [](Nodes x, Node, Node upstream) { return Gradients{clip(x[0], -x[1], x[1]) * upstream}; });
  return as_written(y, "huber", {in[0], in[1]}, delta);
}

}  // namespace tenter

#endif
