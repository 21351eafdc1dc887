// What plans know about the built-in ops: pure kernels, which they may fuse, and updates, which they defer.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/non_finite.hpp"
#include "tenter/graph/detail/written_call.hpp"
#include "tenter/graph/op.hpp"

namespace tenter::detail {

/// An op whose result depends on its inputs alone.
class Kernel : public Op {
 public:
  explicit Kernel(std::string type) : type_(std::move(type)) {}
  std::string type() const override { return type_; }

  /// True if the result is the first input's memory under another shape.
  virtual bool is_view() const { return false; }

  /// True if `out` may be the very tensor that is the first input. `shape` is declared for both.
  virtual bool works_in_place(const Shape& /*shape*/) const { return false; }

  /// One kernel for this one and `next`, which reads it as input `position`; or null. Its inputs are this
  /// kernel's and then the others of `next`. It must give the same bits as the two would: a fetch can undo a fusion.
  virtual std::shared_ptr<const Op> absorb(const Kernel& /*next*/, std::size_t /*position*/) const { return nullptr; }

 protected:
  /// For `absorb`: a copy of `kernel` that is named after both. `owner` keeps it.
  template <class K>
  static K& joined(const K& kernel, const Kernel& next, std::shared_ptr<const Op>& owner) {
    auto* copy = new K(kernel);
    owner = std::shared_ptr<const Op>(static_cast<const Op*>(copy), DeleteOp{delete_op<K>});
    copy->type_.append("+").append(next.type_);
    return *copy;
  }

 private:
  std::string type_;
};

class Identity : public Kernel {
 public:
  using Kernel::Kernel;
  bool is_view() const override { return true; }
  Shape shape(std::span<const Shape> in) const override { return in[0]; }
  void compute(const Inputs& in, Tensor& out) const override {
    if (out.size() > 0) std::memcpy(out.mutable_bytes().data(), in[0].bytes().data(), in[0].bytes().size());
  }
  std::vector<Node> gradient(std::span<const Node>, Node, Node upstream) const override { return {upstream}; }
  OnnxValue onnx(OnnxBuilder&, std::span<const Node> in, Node) const override { return in[0]; }
};

/// A gradient that is zero but for some pieces, as that of a slice or a lookup is.
class SparseGradient : public Kernel {
 public:
  using Kernel::Kernel;

  /// One node for the sum of `parts`, whose ops are all of this class, at the cost of their pieces.
  virtual Node sum(const std::vector<Node>& parts) const = 0;

  struct Rows {
    /// Distinct and ascending, and filled up with -1.
    Node numbers{};
    Node values{};
  };
  /// The rows that are not zero in this op's node, if all pieces are whole rows; otherwise empty nodes.
  virtual Rows rows(Node node) const = 0;
};

/// Changes variables, which are its first `targets` inputs. Whatever can fail belongs in `shape`.
class Update : public Op {
 public:
  enum class Purpose {
    none,    ///< only groups other nodes
    metric,  ///< observes, so no random counter or running statistic follows it
    assignment,
    training,
  };

  Update(std::string type, std::size_t targets, Purpose purpose)
      : targets(targets), purpose(purpose), type_(std::move(type)) {}
  std::string type() const override { return type_; }
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs&, Tensor&) const final {}

  /// Called once the rest of the run has succeeded.
  virtual void apply(const Inputs& /*in*/, std::span<Tensor* const> /*variables*/) const {}

  std::size_t targets;
  Purpose purpose;

 private:
  std::string type_;
};

/// Calls a virtual member of an op. At a plain call GCC would optimize the overrides of all ops that the file has
/// seen, used or not, in the hope of guessing which it is.
template <class Base, class Member, class... Arguments>
TENTER_ALWAYS_INLINE inline decltype(auto) call(const Base& op, Member member, Arguments&&... arguments) {
  return (op.*member)(std::forward<Arguments>(arguments)...);
}

inline bool compatible(std::int64_t a, std::int64_t b) { return a < 0 || b < 0 || a == b; }

inline bool compatible(const Shape& a, const Shape& b) {
  bool agree = a.rank() == b.rank();
  for (std::size_t axis = 0; agree && axis < a.rank(); ++axis) agree = compatible(a[axis], b[axis]);
  return agree;
}

/// For shape and dtype rules.
[[noreturn]] TENTER_NOINLINE inline void refuse(const char* rule) { throw ValueError(rule); }
inline void require(bool holds, const char* rule) {
  if (!holds) refuse(rule);
}

inline DType same_dtype(std::span<const DType> in) {
  for (const DType dtype : in) require(dtype == in[0], "the dtypes must agree (see cast)");
  return in[0];
}

inline DType same_floating_dtype(std::span<const DType> in) {
  require(is_floating(same_dtype(in)), "it takes float32 or float64 (see cast)");
  return in[0];
}

/// Calls `function(T{})` with float or double.
template <class Function>
decltype(auto) dispatch_floating(DType dtype, Function&& function) {
  return dtype == DType::float32 ? function(float{}) : function(double{});
}

inline Tensor filled(DType dtype, const Shape& shape, double value) {
  Tensor tensor(dtype, shape);
  dispatch_floating(dtype,
                    [&]<class T>(T) { std::fill_n(tensor.mutable_values<T>().data(), tensor.size(), T(value)); });
  return tensor;
}

/// A scalar in another dtype, as a C++ literal is meant: empty if more than rounding would be lost.
TENTER_NOINLINE inline std::optional<Tensor> convert_scalar(const Tensor& scalar, DType dtype) {
  if (scalar.dtype() == dtype) return scalar;
  if (scalar.shape().rank() != 0 || scalar.dtype() == DType::boolean || dtype == DType::boolean) return {};
  const double value = scalar.scalar();
  const bool in_range = dtype == DType::uint8 ? value >= 0 && value <= 255 : std::abs(value) < 0x1p63;
  if (!is_floating(dtype) && (is_nan(value) || !in_range || value != std::trunc(value))) return {};
  return dispatch(dtype, [&](auto zero) { return Tensor(static_cast<decltype(zero)>(value)); });
}

/// As in "matmul: 'a' is [?, 2] but 'b' is [3, 1]; the inner sizes must agree".
TENTER_COLD inline std::string explain(const std::string& subject, const std::vector<NodeData*>& inputs,
                                       const std::vector<std::string>& facts, const char* rule) {
  std::string text = subject + ": ";
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    text += "'" + inputs[i]->name + "' is " + facts[i];
    text += i + 1 == inputs.size() ? "; " : inputs.size() == 2 ? " but " : ", ";
  }
  return text + rule;
}

/// As in "float32 [?, 2]".
TENTER_COLD TENTER_NOINLINE inline std::string type_of(DType dtype, const Shape& shape) {
  return std::string(to_string(dtype)) + " " + to_string(shape);
}
inline std::string type_of(Node node) { return type_of(node.dtype(), node.shape()); }
inline std::string type_of(const Tensor& tensor) { return type_of(tensor.dtype(), tensor.shape()); }

inline std::vector<Node> inputs_of(Node node) {
  std::vector<Node> inputs;
  for (NodeData* input : data(node).inputs)
    inputs.push_back(Node(*input));  // NOLINT(performance-inefficient-vector-operation)
  return inputs;
}

TENTER_NOINLINE inline std::string op_type(const NodeData& node) {
  constexpr const char* sources[] = {"placeholder", "constant", "variable", "training_flag"};
  return node.op ? node.op->type() : sources[static_cast<int>(node.kind)];
}

TENTER_COLD inline NodeInfo describe(const NodeData& node) {
  NodeInfo info{
      .name = node.name, .op = op_type(node), .summary_tag = node.summary_tag, .summary_kind = node.summary_kind};
  info.is_input = node.kind == NodeKind::placeholder;
  info.is_trained = node.is_trained;
  for (const NodeData* input : node.inputs) info.inputs.push_back(input->name);
  if (node.kind != NodeKind::update) {
    info.dtype = node.dtype;
    info.shape = node.shape;
  }
  return info;
}

}  // namespace tenter::detail
