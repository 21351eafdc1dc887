// Arithmetic and comparisons with broadcasting, and casts. One operand may be a number, which takes the other's dtype.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/detail/operand.hpp"

namespace tenter {

/// Like `-` and `*`, it takes floats, and int64, which wraps around.
Node operator+(const detail::Operand& a, const detail::Operand& b);
Node operator-(const detail::Operand& a, const detail::Operand& b);
Node operator-(Node x);
Node operator*(const detail::Operand& a, const detail::Operand& b);
/// Takes floats only.
Node operator/(const detail::Operand& a, const detail::Operand& b);

/// From and to any dtype. A cast from a float to an integer truncates and saturates, and turns NaN into zero.
Node cast(Node x, DType dtype);

template <Element T>
Node cast(Node x) {
  return cast(x, dtype_of<T>);
}

/// The comparisons take any dtype, and give bool.
Node equal(const detail::Operand& a, const detail::Operand& b);
Node not_equal(const detail::Operand& a, const detail::Operand& b);
Node less(const detail::Operand& a, const detail::Operand& b);
Node less_equal(const detail::Operand& a, const detail::Operand& b);
Node greater(const detail::Operand& a, const detail::Operand& b);
Node greater_equal(const detail::Operand& a, const detail::Operand& b);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/graph/ops/detail/elementwise.hpp"

namespace tenter {
namespace detail {

/// Predictions [?, 1] against targets [?] would broadcast to every pair, and train on nonsense without an error.
TENTER_NOINLINE inline void refuse_column_with_vector(const char* type, const std::vector<Node>& in) {
  for (const auto& [column, vector] : {std::pair(in.front(), in.back()), std::pair(in.back(), in.front())}) {
    if (column.shape() != Shape{-1, 1} || vector.shape() != Shape{-1}) continue;
    throw ValueError(
        "{0}: '{1}' is [?, 1] but '{2}' is [?], which would pair every row with every other; reshape '{1}' to {{-1}} "
        "to go row by row, or '{2}' to {{1, -1}} for all pairs",
        type, column.name(), vector.name());
  }
}

/// An op on floats and, wrapping around, on int64.
template <Formula F, class OnIntegers>
Node arithmetic(const char* type, OnnxForm form, const Operand& a, const Operand& b, GradientRule rule,
                Elementwise::Role role = Elementwise::Role::other) {
  const std::vector<Node> in = operands(type, a, b);
  refuse_column_with_vector(type, in);
  const DType dtype = in[0].dtype();
  const RowFunctions on_integers = row_of_scalars<std::uint64_t, std::uint64_t, OnIntegers>;
  return add_elementwise(type, in, dtype == DType::int64 ? on_integers : floating_rows<F>(dtype), rule, form, role);
}

/// `a * b`, but zero where `a` is, even if `b` is infinite.
inline Node multiply_unless_zero(Node a, Node b) {
  const OnnxForm form = [](OnnxBuilder& onnx, Nodes in, Node out) {
    const OnnxValue zero = onnx.number(0, out.dtype());
    return onnx.add("Where", {onnx.add("Equal", {in[0], zero}), zero, onnx.add("Mul", {in[0], in[1]})});
  };
  return map<Formula::multiply_unless_zero>("mul", form, {a, b}, [](Nodes in, Node, Node upstream) {
    return Gradients{multiply_unless_zero(upstream, in[1]), multiply_unless_zero(in[0], upstream)};
  });
}

/// A comparison with a NaN is false, but for `not_equal`.
template <class Compare>
struct Comparison {
  template <class T>
  bool operator()(T a, T b) const {
    return is_nan(a) || is_nan(b) ? std::is_same_v<Compare, std::not_equal_to<>> : Compare{}(a, b);
  }
};

template <class Compare>
Node comparison(const char* type, OnnxForm form, const Operand& a, const Operand& b) {
  const std::vector<Node> in = operands(type, a, b);
  refuse_column_with_vector(type, in);
  const RowFunction row =
      dispatch(in[0].dtype(), []<class T>(T) -> RowFunction { return row_of_scalars<T, bool, Comparison<Compare>>; });
  return in[0].graph().add(Elementwise(type, in, row, nullptr, form, DType::boolean), in);
}

/// A float that an integer type cannot hold gives the nearest limit, and NaN gives zero.
template <class To>
struct Convert {
  template <class From>
  To operator()(From value, From) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      using Limits = std::numeric_limits<To>;
      if (is_nan(value)) return 0;
      if (value <= static_cast<From>(Limits::min())) return Limits::min();
      if (value >= static_cast<From>(Limits::max())) return Limits::max();
    }
    return static_cast<To>(value);
  }
};

/// ONNX leaves undefined what a float becomes that an integer type cannot hold.
TENTER_COLD inline OnnxValue onnx_cast(OnnxBuilder& onnx, Nodes in, Node out) {
  const DType from = in[0].dtype();
  if (!is_floating(from) || is_floating(out.dtype()) || out.dtype() == DType::boolean)
    return onnx.cast(in[0], out.dtype());
  const bool is_byte = out.dtype() == DType::uint8;
  const double below_limit = from == DType::float32 ? 0x1p63 - 0x1p39 : 0x1p63 - 0x1p10;
  const OnnxValue known = onnx.add("Where", {onnx.add("IsNaN", {in[0]}), onnx.number(0, from), in[0]});
  return onnx.cast(onnx.add("Clip", {known, onnx.number(is_byte ? 0 : -0x1p63, from),
                                     onnx.number(is_byte ? 255 : below_limit, from)}),
                   out.dtype());
}

}  // namespace detail

TENTER_BODY Node operator+(const detail::Operand& a, const detail::Operand& b) {
  using namespace detail;
  const GradientRule rule = [](Nodes, Node, Node upstream) { return Gradients{upstream, upstream}; };
  return arithmetic<Formula::add, std::plus<>>("add", "Add", a, b, rule, Elementwise::Role::add);
}

TENTER_BODY Node operator-(const detail::Operand& a, const detail::Operand& b) {
  using namespace detail;
  const GradientRule rule = [](Nodes, Node, Node upstream) { return Gradients{upstream, -upstream}; };
  return arithmetic<Formula::subtract, std::minus<>>("sub", "Sub", a, b, rule);
}

TENTER_BODY Node operator-(Node x) { return detail::as_written(x * -1, "negate", {x}); }

TENTER_BODY Node operator*(const detail::Operand& a, const detail::Operand& b) {
  using namespace detail;
  const GradientRule rule = [](Nodes in, Node, Node upstream) { return Gradients{upstream * in[1], upstream * in[0]}; };
  const OnnxForm form = [](OnnxBuilder& onnx, Nodes in, Node) {
    // Outside training, a dropout's mask is all ones.
    return op_type(data(in[1])) == "dropout_mask" ? in[0] : onnx.add("Mul", {in[0], in[1]});
  };
  return arithmetic<Formula::multiply, std::multiplies<>>("mul", form, a, b, rule);
}

TENTER_BODY Node operator/(const detail::Operand& a, const detail::Operand& b) {
  using namespace detail;
  return map<Formula::divide>("div", "Div", operands("div", a, b), [](Nodes in, Node out, Node upstream) {
    const Node scaled = upstream / in[1];
    return Gradients{scaled, -(scaled * out)};
  });
}

TENTER_BODY Node cast(Node x, DType dtype) {
  if (x.dtype() == dtype && x.has_value()) return x;
  const detail::RowFunction row = dispatch(x.dtype(), [&]<class From>(From) {
    return dispatch(dtype, []<class To>(To) -> detail::RowFunction {
      return detail::row_of_scalars<From, To, detail::Convert<To>>;
    });
  });
  const detail::GradientRule rule = [](detail::Nodes in, Node, Node upstream) {
    return detail::Gradients{cast(upstream, in[0].dtype())};
  };
  return x.graph().add(detail::Elementwise("cast", {&x, 1}, row, rule, detail::onnx_cast, dtype), {x});
}

TENTER_BODY Node equal(const detail::Operand& a, const detail::Operand& b) {
  return detail::comparison<std::equal_to<>>("equal", "Equal", a, b);
}

TENTER_BODY Node not_equal(const detail::Operand& a, const detail::Operand& b) {
  const detail::OnnxForm form = [](OnnxBuilder& onnx, detail::Nodes in, Node) {
    return onnx.add("Not", {onnx.add("Equal", {detail::onnx_widened(onnx, in[0]), detail::onnx_widened(onnx, in[1])})});
  };
  return detail::comparison<std::not_equal_to<>>("not_equal", form, a, b);
}

TENTER_BODY Node less(const detail::Operand& a, const detail::Operand& b) {
  return detail::comparison<std::less<>>("less", "Less", a, b);
}

TENTER_BODY Node less_equal(const detail::Operand& a, const detail::Operand& b) {
  return detail::comparison<std::less_equal<>>("less_equal", "LessOrEqual", a, b);
}

TENTER_BODY Node greater(const detail::Operand& a, const detail::Operand& b) {
  return detail::comparison<std::greater<>>("greater", "Greater", a, b);
}

TENTER_BODY Node greater_equal(const detail::Operand& a, const detail::Operand& b) {
  return detail::comparison<std::greater_equal<>>("greater_equal", "GreaterOrEqual", a, b);
}

}  // namespace tenter

#endif
