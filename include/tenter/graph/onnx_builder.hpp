// What an op states its ONNX form with. `export_onnx`, in tenter/onnx.hpp, calls the ops and writes the file.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/node.hpp"

namespace tenter {

/// A tensor of the exported model: the value of a node, or what an `OnnxBuilder` gave for the op at hand.
struct OnnxValue {
  /// No value: an optional input that is left out or, as an op's result, the lack of an ONNX form.
  OnnxValue() = default;
  OnnxValue(Node node) : node(node) {}

  Node node{};
  /// Without a node: counts the builder's results from 1.
  std::size_t number = 0;
};

/// `{"axis", 1}`, `{"alpha", 0.1}`, `{"mode", "linear"}` or `{"perm", {1, 0}}`. A view, so make it within the call.
struct OnnxAttribute {
  /// The numbers are those of ONNX's `AttributeType`.
  enum class Kind { real = 1, integer = 2, text = 3, integers = 7 };

  template <std::integral T>
  OnnxAttribute(const char* name, T value)
      : name(name), kind(Kind::integer), integer(static_cast<std::int64_t>(value)) {}
  OnnxAttribute(const char* name, double value) : name(name), kind(Kind::real), real(value) {}
  OnnxAttribute(const char* name, const char* value) : name(name), kind(Kind::text), text(value) {}
  OnnxAttribute(const char* name, std::span<const std::int64_t> values)
      : name(name), kind(Kind::integers), integers(values) {}
  OnnxAttribute(const char* name, std::initializer_list<std::int64_t> values)
      : OnnxAttribute(name, std::span(values.begin(), values.size())) {}

  const char* name;
  Kind kind;
  std::int64_t integer = 0;
  double real = 0;
  const char* text = "";
  std::span<const std::int64_t> integers{};
};

/// Adds operators of ONNX's default domain, as its operator set 18 defines them. Only the nodes that are given to it
/// are exported, so an op may leave out the inputs that only training needs.
class OnnxBuilder {
 public:
  static constexpr int operator_set = 18;

  /// An operator with one output: `add("LeakyRelu", {in[0]}, {{"alpha", 0.1}})`.
  OnnxValue add(std::string_view type, std::initializer_list<OnnxValue> inputs,
                std::initializer_list<OnnxAttribute> attributes = {}) {
    return add(type, std::span(inputs.begin(), inputs.size()), attributes);
  }
  /// The same for a number of inputs that varies.
  virtual OnnxValue add(std::string_view type, std::span<const OnnxValue> inputs,
                        std::initializer_list<OnnxAttribute> attributes) = 0;

  virtual OnnxValue constant(const Tensor& value) = 0;
  /// A constant scalar.
  virtual OnnxValue number(double value, DType dtype) = 0;
  /// A constant int64 vector, as ONNX takes axes and shapes: `integers({0, -1})`.
  virtual OnnxValue integers(const Shape& values) = 0;
  /// ONNX's `Cast`, or the value itself if it is a node of that dtype.
  virtual OnnxValue cast(OnnxValue value, DType dtype) = 0;

 protected:
  ~OnnxBuilder() = default;
};

namespace detail {

/// Many of ONNX's operators take no bool, and runtimes lack some for uint8.
TENTER_COLD inline OnnxValue onnx_widened(OnnxBuilder& onnx, Node x) {
  return onnx.cast(x, is_floating(x.dtype()) ? x.dtype() : DType::int64);
}

/// Undoes that for the result `out`.
TENTER_COLD inline OnnxValue onnx_narrowed(OnnxBuilder& onnx, OnnxValue value, Node out) {
  return element_size(out.dtype()) == 1 ? onnx.cast(value, out.dtype()) : value;
}

/// ONNX has the channels of images ahead of their rows.
TENTER_COLD inline OnnxValue onnx_channels_first(OnnxBuilder& onnx, OnnxValue images) {
  return onnx.add("Transpose", {images}, {{"perm", {0, 3, 1, 2}}});
}
TENTER_COLD inline OnnxValue onnx_channels_last(OnnxBuilder& onnx, OnnxValue images) {
  return onnx.add("Transpose", {images}, {{"perm", {0, 2, 3, 1}}});
}

}  // namespace detail
}  // namespace tenter
