// The messages of an ONNX file. The numbers of the fields are those of onnx.proto.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/graph/onnx_builder.hpp"
#include "tenter/io/proto_writer.hpp"
#include "tenter/version.hpp"

namespace tenter::detail {

/// `TensorProto.DataType`
inline std::int64_t onnx_type(DType dtype) {
  constexpr std::int64_t float32 = 1, uint8 = 2, int64 = 7, boolean = 9, float64 = 11;
  constexpr std::int64_t by_dtype[] = {float32, float64, int64, uint8, boolean};
  return by_dtype[static_cast<int>(dtype)];
}

/// An `AttributeProto`.
inline std::string encode_onnx_attribute(const OnnxAttribute& attribute) {
  enum Field { name = 1, real = 2, integer = 3, text = 4, integers = 8, type = 20 };
  using Kind = OnnxAttribute::Kind;
  std::string bytes;
  ProtoWriter out(bytes);
  out.text(name, attribute.name);
  if (attribute.kind == Kind::real) out.float32(real, static_cast<float>(attribute.real));
  if (attribute.kind == Kind::integer) out.integer(integer, attribute.integer);
  if (attribute.kind == Kind::text) out.text(text, attribute.text);
  for (const std::int64_t each : attribute.integers) out.integer(integers, each);
  out.integer(type, static_cast<int>(attribute.kind));
  return bytes;
}

/// Gathers a `GraphProto`, and wraps it in a `ModelProto`. Operators must be added after those that they read.
class OnnxEncoder {
 public:
  void add_input(Node node) { add_value_info(graph_input, node); }
  void add_output(Node node) { add_value_info(graph_output, node); }

  void add_operator(std::string_view type, const std::vector<std::string>& inputs, std::string_view output,
                    const std::vector<std::string>& attributes) {
    enum Field { node_input = 1, node_output = 2, node_name = 3, op_type = 4, node_attribute = 5 };
    out_.message(graph_node, [&] {
      for (const std::string& input : inputs) out_.text(node_input, input);
      out_.text(node_output, output);
      out_.text(node_name, output);
      out_.text(op_type, type);
      for (const std::string& attribute : attributes) out_.bytes(node_attribute, attribute);
    });
  }

  void add_tensor(std::string_view name, const Tensor& tensor) {
    static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");
    enum Field { dims = 1, data_type = 2, tensor_name = 8, raw_data = 9 };
    out_.message(graph_initializer, [&] {
      for (const std::int64_t size : tensor.shape()) out_.integer(dims, size);
      out_.integer(data_type, onnx_type(tensor.dtype()));
      out_.text(tensor_name, name);
      out_.bytes(raw_data, {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
    });
  }

  /// The whole file.
  std::string model() {
    enum Field { ir_version = 1, producer_name = 2, producer_version = 3, model_graph = 7, opset_import = 8 };
    constexpr int opset_version = 2;
    constexpr int ir_of_operator_set = 8;
    out_.text(graph_name, "model");
    std::string bytes;
    ProtoWriter out(bytes);
    out.integer(ir_version, ir_of_operator_set);
    out.text(producer_name, "tenter");
    out.text(producer_version,
             fmt::format("{}.{}.{}", TENTER_VERSION_MAJOR, TENTER_VERSION_MINOR, TENTER_VERSION_PATCH));
    out.message(opset_import, [&] { out.integer(opset_version, OnnxBuilder::operator_set); });
    out.bytes(model_graph, graph_);
    return bytes;
  }

 private:
  enum GraphField { graph_node = 1, graph_name = 2, graph_initializer = 5, graph_input = 11, graph_output = 12 };

  /// Each open size gets a name of its own, such as "tokens_1": a shared name would promise that two are equal.
  void add_value_info(GraphField field, Node node) {
    constexpr int name = 1, type = 2;            // of ValueInfoProto
    constexpr int tensor_type = 1;               // of TypeProto
    constexpr int elem_type = 1, shape = 2;      // of TypeProto.Tensor
    constexpr int dim = 1;                       // of TensorShapeProto
    constexpr int dim_value = 1, dim_param = 2;  // of TensorShapeProto.Dimension
    const auto write_sizes = [&] {
      for (std::size_t axis = 0; axis < node.shape().rank(); ++axis) {
        out_.message(dim, [&] {
          if (node.shape()[axis] >= 0) return out_.integer(dim_value, node.shape()[axis]);
          out_.text(dim_param, fmt::format("{}_{}", node.name(), axis));
        });
      }
    };
    const auto write_tensor_type = [&] {
      out_.integer(elem_type, onnx_type(node.dtype()));
      out_.message(shape, write_sizes);
    };
    out_.message(field, [&] {
      out_.text(name, node.name());
      out_.message(type, [&] { out_.message(tensor_type, write_tensor_type); });
    });
  }

  std::string graph_;
  ProtoWriter out_{graph_};
};

}  // namespace tenter::detail
