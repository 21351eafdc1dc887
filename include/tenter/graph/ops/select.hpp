// Ops that pick elements: by index, or by a condition.
#pragma once

#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/detail/operand.hpp"

namespace tenter {

/// The entries of `x` at `indices` along `axis`, whose place the indices' axes take.
Node gather(Node x, Node indices, int axis = 0);

/// One element of `x` for each index, which says where along `axis` it lies. The indices have the shape of `x`, with
/// any size along that axis, or without that axis: `take_along(q, actions)` gives one value a row.
Node take_along(Node x, Node indices, int axis = -1);

/// Adds a last axis of size `classes`, which holds a one at each index and zeros elsewhere.
Node one_hot(Node indices, std::int64_t classes, DType dtype = DType::float32);

/// `a` where the bool `condition` holds, and `b` elsewhere. The three are broadcast, as in arithmetic.
Node where(Node condition, const detail::Operand& a, const detail::Operand& b);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <cstring>
#include <vector>

#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/detail/blocks.hpp"
#include "tenter/graph/ops/detail/broadcasting.hpp"
#include "tenter/graph/ops/detail/indices.hpp"
#include "tenter/graph/ops/detail/scatter.hpp"

namespace tenter {
namespace detail {

/// Picks whole slices of input 0 along an axis, by input 1.
class Gather final : public Picker {
 public:
  explicit Gather(std::size_t axis) : Picker("gather"), axis_(axis) {}

  DType dtype(std::span<const DType> in) const override {
    require(is_index(in[1]), "the indices must be int64 or uint8");
    return in[0];
  }

  Shape shape(std::span<const Shape> in) const override {
    Shape picked;
    for (std::size_t axis = 0; axis < in[0].rank(); ++axis) {
      if (axis != axis_) picked.push_back(in[0][axis]);
      for (std::size_t i = 0; axis == axis_ && i < in[1].rank(); ++i) picked.push_back(in[1][i]);
    }
    return picked;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const auto width = static_cast<std::int64_t>(element_size(out.dtype()));
    std::byte* result = out.mutable_bytes().data();
    for_each_pick(in, [&](std::int64_t place, std::int64_t pick, std::int64_t size) {
      std::memcpy(result + pick * width, in[0].bytes().data() + place * width, size * width);
    });
  }

  void put_back(const Inputs& in, const Tensor& picked, Tensor& whole) const override {
    dispatch_floating(whole.dtype(), [&]<class T>(T) {
      T* sums = whole.mutable_values<T>().data();
      for_each_pick(in, [&](std::int64_t place, std::int64_t pick, std::int64_t size) {
        kernels::add_row(runtime(in).kernels, sums + place, picked.values<T>().data() + pick, size);
      });
    });
  }

  bool picks_rows() const override { return axis_ == 0; }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add("Gather", {in[0], onnx.cast(in[1], DType::int64)}, {{"axis", axis_}});
  }

 private:
  /// Calls `visit(offset in the whole, offset in the result, elements)`.
  template <class Visit>
  void for_each_pick(const Inputs& in, Visit visit) const {
    const Shape& shape = in[0].shape();
    const Indices indices(in[1], shape[axis_], "index");
    const std::int64_t inner = count_between(shape, axis_ + 1, shape.rank());
    for (std::int64_t outer = 0, pick = 0; inner > 0 && outer < count_between(shape, 0, axis_); ++outer) {
      for (std::int64_t i = 0; i < in[1].size(); ++i)
        visit((outer * shape[axis_] + indices[i]) * inner, pick++ * inner, inner);
    }
  }

  std::size_t axis_;
};

/// `take_along` for indices without the axis.
TENTER_COLD inline OnnxValue onnx_take_one(OnnxBuilder& onnx, OnnxValue x, Node indices, std::int64_t axis) {
  const OnnxValue axes = onnx.integers({axis});
  const OnnxValue places = onnx.add("Unsqueeze", {onnx.cast(indices, DType::int64), axes});
  return onnx.add("Squeeze", {onnx.add("GatherElements", {x, places}, {{"axis", axis}}), axes});
}

/// Picks one element of input 0 for each index in input 1.
class TakeAlong final : public Picker {
 public:
  explicit TakeAlong(std::size_t axis) : Picker("take_along"), axis_(axis) {}

  DType dtype(std::span<const DType> in) const override {
    require(is_index(in[1]), "the indices must be int64 or uint8");
    return in[0];
  }

  Shape shape(std::span<const Shape> in) const override {
    Shape expected;
    for (std::size_t axis = 0; axis < in[0].rank(); ++axis) {
      if (axis != axis_ || in[1].rank() == in[0].rank()) expected.push_back(axis == axis_ ? -1 : in[0][axis]);
    }
    require(compatible(expected, in[1]),
            "the indices must have the other's shape, but for the axis that they pick along");
    return in[1];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    dispatch(out.dtype(), [&]<class T>(T) {
      const auto whole = in[0].values<T>();
      const auto result = out.mutable_values<T>();
      for_each_pick(in, [&](std::int64_t place, std::int64_t pick) { result[pick] = whole[place]; });
    });
  }

  void put_back(const Inputs& in, const Tensor& picked, Tensor& whole) const override {
    dispatch_floating(whole.dtype(), [&]<class T>(T) {
      const auto values = picked.values<T>();
      const auto sums = whole.mutable_values<T>();
      for_each_pick(in, [&](std::int64_t place, std::int64_t pick) { sums[place] += values[pick]; });
    });
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    if (in[1].shape().rank() < in[0].shape().rank())
      return onnx_take_one(onnx, in[0], in[1], static_cast<std::int64_t>(axis_));
    return onnx.add("GatherElements", {in[0], onnx.cast(in[1], DType::int64)}, {{"axis", axis_}});
  }

 private:
  template <class Visit>
  void for_each_pick(const Inputs& in, Visit visit) const {
    const Shape& shape = in[0].shape();
    const Indices indices(in[1], shape[axis_], "index");
    const std::int64_t inner = count_between(shape, axis_ + 1, shape.rank());
    const std::int64_t taken = in[1].shape().rank() == shape.rank() ? in[1].shape()[axis_] : 1;
    for (std::int64_t i = 0; i < in[1].size(); ++i)
      visit((i / (taken * inner) * shape[axis_] + indices[i]) * inner + i % inner, i);
  }

  std::size_t axis_;
};

class OneHot final : public Kernel {
 public:
  OneHot(std::int64_t classes, DType result) : Kernel("one_hot"), classes_(classes), result_(result) {}

  DType dtype(std::span<const DType> in) const override {
    require(is_index(in[0]), "the indices must be int64 or uint8");
    return result_;
  }

  Shape shape(std::span<const Shape> in) const override {
    Shape result = in[0];
    result.push_back(classes_);
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const Indices indices(in[0], classes_, "index");
    dispatch(result_, [&]<class T>(T) {
      T* rows = out.mutable_values<T>().data();
      std::fill_n(rows, out.size(), T{});
      for (std::int64_t i = 0; i < in[0].size(); ++i) rows[i * classes_ + indices[i]] = static_cast<T>(1);
    });
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    const OnnxValue classes = onnx.add("Range", {onnx.constant(0), onnx.constant(classes_), onnx.constant(1)});
    const OnnxValue column = onnx.add("Unsqueeze", {onnx.cast(in[0], DType::int64), onnx.integers({-1})});
    return onnx.cast(onnx.add("Equal", {column, classes}), result_);
  }

 private:
  std::int64_t classes_;
  DType result_;
};

struct Where final : Broadcasting {
  explicit Where(std::span<const Node> in) : Broadcasting("where", in) {}

  DType dtype(std::span<const DType> in) const override {
    require(in[0] == DType::boolean, "the condition must be bool");
    return same_dtype(in.subspan(1));
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const auto strides = [&](std::size_t i) { return strides_of(out.shape(), stretched_[i]); };
    copy_block(out.shape(), in[2], 0, strides(2), out, 0, strides_of(out.shape()));
    const Rows rows(out.shape(), strides(0), strides(1));
    const bool* condition = in[0].values<bool>().data();
    dispatch(out.dtype(), [&]<class T>(T) {
      const T* chosen = in[1].values<T>().data();
      T* result = out.mutable_values<T>().data();
      rows.for_each([&](std::int64_t position, std::int64_t a, std::int64_t b) {
        for (std::int64_t i = 0; i < rows.length(); ++i) {
          if (condition[a + i * rows.a_step()]) result[position + i] = chosen[b + i * rows.b_step()];
        }
      });
    });
  }

  std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    const Node zero = out.graph().constant(Tensor(out.dtype(), {}));
    const auto share = [&](std::size_t branch, const std::vector<Node>& inputs) {
      return sum_to_input(out.graph().add(Where(inputs), inputs), in, branch);
    };
    return {Node(), share(1, {in[0], upstream, zero}), share(2, {in[0], zero, upstream})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node out) const override {
    // What only training needs is left out: a batch norm's own moments, or noise.
    const bool is_never_true = data(in[0]).kind == NodeKind::training_flag || op_type(data(in[0])) == "is_learning";
    if (is_never_true && is_whole(2) && in[2].shape().rank() == rank_) return in[2];
    if (is_never_true && out.shape().count() >= 0) return onnx.add("Expand", {in[2], onnx.integers(out.shape())});
    return onnx_narrowed(onnx, onnx.add("Where", {in[0], onnx_widened(onnx, in[1]), onnx_widened(onnx, in[2])}), out);
  }
};

}  // namespace detail

TENTER_BODY Node gather(Node x, Node indices, int axis) {
  const std::size_t along = detail::resolve_axis("gather", x, axis);
  return detail::as_written(x.graph().add(detail::Gather(along), {x, indices}), "gather", {x, indices}, along);
}

TENTER_BODY Node take_along(Node x, Node indices, int axis) {
  const std::size_t along = detail::resolve_axis("take_along", x, axis);
  return detail::as_written(x.graph().add(detail::TakeAlong(along), {x, indices}), "take_along", {x, indices}, along);
}

TENTER_BODY Node one_hot(Node indices, std::int64_t classes, DType dtype) {
  if (classes < 1) throw ValueError("one_hot: the number of classes must be 1 or more, not {}", classes);
  return detail::as_written(indices.graph().add(detail::OneHot(classes, dtype), {indices}), "one_hot", {indices},
                            classes);
}

TENTER_BODY Node where(Node condition, const detail::Operand& a, const detail::Operand& b) {
  const std::vector<Node> branches = detail::operands("where", a, b);
  const std::vector<Node> in{condition, branches[0], branches[1]};
  for (std::size_t i = 0; i < in.size(); ++i) detail::refuse_column_with_vector("where", {in[i], in[(i + 1) % 3]});
  return condition.graph().add(detail::Where(in), in);
}

}  // namespace tenter

#endif
