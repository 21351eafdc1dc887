// Collects the ONNX forms of the nodes that some outputs need, and names their values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/finite_check.hpp"
#include "tenter/detail/onnx_encoder.hpp"
#include "tenter/graph/detail/kernel.hpp"

namespace tenter::detail {

class OnnxExporter final : private OnnxBuilder {
 public:
  /// The bytes of the file.
  static std::string encode(const std::vector<Node>& inputs, const std::vector<Node>& outputs) {
    OnnxExporter exporter;
    for (const Node input : inputs) exporter.forms_[data(input).id] = {.node = input, .is_input = true};
    exporter.collect(outputs);
    exporter.check_values();
    for (const Node output : outputs) exporter.forms_.at(data(output).id).is_output = true;

    OnnxEncoder encoder;
    for (const Node input : inputs) encoder.add_input(input);
    for (const Node output : outputs) encoder.add_output(output);
    for (auto& [id, form] : exporter.forms_) exporter.write(form, encoder);
    std::string bytes = encoder.model();
    check_size(bytes.size());
    return bytes;
  }

 private:
  /// A constant, or else an operator.
  struct Part {
    Tensor constant{};
    std::string type{};
    std::vector<OnnxValue> inputs{};
    std::vector<std::string> attributes{};
  };

  /// What one node becomes.
  struct Form {
    Node node{};
    bool is_input = false;
    bool is_output = false;
    std::vector<Part> parts{};
    OnnxValue result{};
    /// That of its value in the file: its own, or that of the node whose value it passes on.
    std::string name{};
  };

  /// Without recursion, since a graph may be very deep.
  void collect(const std::vector<Node>& outputs) {
    for (pending_ = outputs; !pending_.empty();) {
      const Node node = pending_.back();
      pending_.pop_back();
      if (forms_.contains(data(node).id)) continue;
      current_ = &(forms_[data(node).id] = {.node = node});
      current_->result = form_of(node);
    }
  }

  OnnxValue form_of(Node node) {
    const NodeData& source = data(node);
    if (source.kind == NodeKind::placeholder) {
      throw ValueError("the outputs need the placeholder '{}'; list it under 'inputs'", node.name());
    }
    if (source.kind == NodeKind::training_flag) return constant(false);
    if (!source.op) return constant(source.value);
    try {
      const OnnxValue result = call(*source.op, &Op::onnx, static_cast<OnnxBuilder&>(*this), inputs_of(node), node);
      if (result.node || result.number > 0) return use(result);
    } catch (const ValueError& error) {
      throw ValueError("'{}' ({}): {}", node.name(), op_type(source), error.what());
    }
    const char* remedy = source.is_random ? "use it only in where(graph.training(), ...)" : "give its op one";
    throw ValueError("'{}' ({}) has no ONNX form; {}, or list it under 'inputs'", node.name(), op_type(source), remedy);
  }

  /// Notes that the current form reads `value`.
  OnnxValue use(OnnxValue value) {
    if (value.number > current_->parts.size())
      throw ValueError("its ONNX form uses a value that was made for another node");
    if (!value.node) return value;
    const bool is_older =
        &value.node.graph() == &current_->node.graph() && data(value.node).id < data(current_->node).id;
    if (!is_older || !value.node.has_value())
      throw ValueError("its ONNX form uses '{}', which is none of its inputs", value.node.name());
    pending_.push_back(value.node);
    return value;
  }

  OnnxValue append(Part part) {
    current_->parts.push_back(std::move(part));
    OnnxValue value;
    value.number = current_->parts.size();
    return value;
  }

  using OnnxBuilder::add;
  OnnxValue add(std::string_view type, std::span<const OnnxValue> inputs,
                std::initializer_list<OnnxAttribute> attributes) override {
    Part part{.type = std::string(type)};
    for (const OnnxValue input : inputs) part.inputs.push_back(use(input));
    for (const OnnxAttribute& attribute : attributes) part.attributes.push_back(encode_onnx_attribute(attribute));
    return append(std::move(part));
  }

  OnnxValue constant(const Tensor& value) override {
    require(value.has_value(), "a constant of its ONNX form is empty");
    return append({.constant = value.owned()});
  }

  OnnxValue number(double value, DType dtype) override {
    return constant(dispatch(dtype, [&]<class T>(T) { return Tensor(static_cast<T>(value)); }));
  }

  OnnxValue integers(const Shape& values) override {
    return constant(Tensor::of({static_cast<std::int64_t>(values.rank())}, std::span(values.begin(), values.end())));
  }

  OnnxValue cast(OnnxValue value, DType dtype) override {
    return value.node && value.node.dtype() == dtype ? value : add("Cast", {value}, {{"to", onnx_type(dtype)}});
  }

  /// Refuses weights that have diverged, and a model that is too large, before any is copied.
  void check_values() const {
    StateDict as_built;
    StateDict weights;
    std::size_t size = 0;
    for (const auto& [id, form] : forms_) {
      for (const Part& part : form.parts) size += part.constant.bytes().size();
      if (form.is_input || !data(form.node).is_weight) continue;
      as_built[form.node.name()] = data(form.node).built;
      weights[form.node.name()] = data(form.node).value;
    }
    check_size(size);
    FiniteCheck check;
    check.start(as_built);
    if (const auto name = check.fault_in(weights))
      throw ValueError("'{}' is not finite, so training has diverged", *name);
  }

  static void check_size(std::size_t bytes) {
    if (bytes < INT32_MAX) return;
    throw ValueError(
        "the model takes {} bytes, but an ONNX file holds under 2 GB; export it in parts, or use save_weights", bytes);
  }

  void write(Form& form, OnnxEncoder& encoder) const {
    form.name = form.node.name();
    if (form.is_input) return;
    const auto name_of_part = [&](std::size_t number) {
      // No node's name ends in ":0".
      return number == form.result.number ? form.node.name() : fmt::format("{}/{}:0", form.node.name(), number);
    };
    const auto name_of = [&](const OnnxValue& value) {
      return value.node ? forms_.at(data(value.node).id).name : value.number > 0 ? name_of_part(value.number) : "";
    };
    for (std::size_t i = 0; i < form.parts.size(); ++i) {
      const Part& part = form.parts[i];
      std::vector<std::string> inputs(part.inputs.size());
      for (std::size_t j = 0; j < inputs.size(); ++j) inputs[j] = name_of(part.inputs[j]);
      if (part.constant.has_value()) {
        encoder.add_tensor(name_of_part(i + 1), part.constant);
      } else {
        encoder.add_operator(part.type, inputs, name_of_part(i + 1), part.attributes);
      }
    }
    if (!form.result.node) return;
    if (form.is_output) return encoder.add_operator("Identity", {name_of(form.result)}, form.name, {});
    form.name = name_of(form.result);
  }

  /// By the nodes' ids, which is an order in which each comes after those that it reads.
  std::map<std::size_t, Form> forms_;
  Form* current_ = nullptr;
  std::vector<Node> pending_;
};

}  // namespace tenter::detail
