// Ops that rearrange elements of any dtype: reshape, expand_dims, squeeze, transpose, slice, concat and pad.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"

namespace tenter {

/// One size may be -1, to be inferred.
Node reshape(Node x, const Shape& shape);

/// Joins all axes but the first.
Node flatten(Node x);

/// Inserts an axis of size 1, which is `axis` of the result: -1 appends it. Unlike `reshape`, it keeps open sizes.
Node expand_dims(Node x, int axis);
/// Removes an axis of size 1. If that size is open, each run checks it.
Node squeeze(Node x, int axis);

/// Axis i of the result is axis `order[i]` of `x`. No order reverses the axes.
Node transpose(Node x, const std::vector<int>& order = {});

/// A negative `begin` counts from the end. A size of -1 means "to the end", -2 stops one short of it, and so on. So
/// Python's `x[:, -1:]` is `slice(x, {0, -1}, {-1, 1})`, and `x[:, :-1]` is `slice(x, {0, 0}, {-1, -2})`.
Node slice(Node x, const Shape& begin, const Shape& size);
/// Joins `parts` along `axis`; their other sizes must agree.
Node concat(const std::vector<Node>& parts, int axis = 0);

/// Adds cells that hold `value`. `widths` has a pair {before, after} for each axis.
Node pad(Node x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths, double value = 0);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>
#include <string>

#include "tenter/graph/ops/detail/blocks.hpp"
#include "tenter/graph/ops/detail/scatter.hpp"

namespace tenter {
namespace detail {

/// To the shape of input 1 if there is one.
class Reshape final : public Identity {
 public:
  explicit Reshape(const Shape& target = {}) : Identity("reshape"), target_(target) {}

  Shape shape(std::span<const Shape> in) const override {
    if (in.size() == 2) {
      require(compatible(in[0].count(), in[1].count()), "the numbers of elements must agree");
      return in[1];
    }
    Shape result = target_;
    const std::int64_t count = in[0].count();
    const auto open = static_cast<std::size_t>(std::find(result.begin(), result.end(), -1) - result.begin());
    if (open < result.rank() && count >= 0) {
      result[open] = 1;
      result[open] = count / std::max<std::int64_t>(result.count(), 1);
    }
    if (!compatible(count, result.count())) throw ValueError("it does not fill the shape {}", to_string(target_));
    return result;
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override {
    return {upstream.graph().add(Reshape(), {upstream, in[0]})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    const OnnxValue sizes = in.size() == 2 ? onnx.add("Shape", {in[1]}) : onnx.integers(target_);
    return onnx.add("Reshape", {in[0], sizes}, {{"allowzero", target_.count() == 0}});
  }

 private:
  Shape target_;
};

/// Inserts an axis of size 1; or, if it `removes`, takes one away.
class UnitAxis final : public Identity {
 public:
  UnitAxis(std::size_t axis, bool removes)
      : Identity(removes ? "squeeze" : "expand_dims"), axis_(axis), removes_(removes) {}

  Shape shape(std::span<const Shape> in) const override {
    if (removes_ && !compatible(in[0][axis_], 1)) throw ValueError("the size of axis {} must be 1", axis_);
    Shape result;
    for (std::size_t axis = 0; axis <= in[0].rank(); ++axis) {
      if (axis == axis_ && !removes_) result.push_back(1);
      if (axis < in[0].rank() && !(axis == axis_ && removes_)) result.push_back(in[0][axis]);
    }
    return result;
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override {
    return {upstream.graph().add(Reshape(), {upstream, in[0]})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add(removes_ ? "Squeeze" : "Unsqueeze", {in[0], onnx.integers({static_cast<std::int64_t>(axis_)})});
  }

 private:
  std::size_t axis_;
  bool removes_;
};

class Transpose final : public Kernel {
 public:
  explicit Transpose(std::vector<std::size_t> order) : Kernel("transpose"), order_(std::move(order)) {}

  Shape shape(std::span<const Shape> in) const override {
    Shape result;
    for (const std::size_t axis : order_) result.push_back(in[0][axis]);
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const Strides strides = strides_of(in[0].shape());
    Strides permuted{};
    for (std::size_t i = 0; i < order_.size(); ++i) permuted[i] = strides[order_[i]];
    copy_block(out.shape(), in[0], 0, permuted, out, 0, strides_of(out.shape()));
  }

  std::vector<Node> gradient(std::span<const Node>, Node, Node upstream) const override {
    std::vector<std::size_t> inverse(order_.size());
    for (std::size_t i = 0; i < order_.size(); ++i) inverse[order_[i]] = i;
    return {upstream.graph().add(Transpose(inverse), {upstream})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    const std::vector<std::int64_t> order(order_.begin(), order_.end());
    return order.size() < 2 ? in[0] : onnx.add("Transpose", {in[0]}, {{"perm", order}});
  }

 private:
  std::vector<std::size_t> order_;
};

class Slice final : public Picker {
 public:
  Slice(const Shape& begin, const Shape& size) : Picker("slice"), begin_(begin), size_(size) {}

  Shape shape(std::span<const Shape> in) const override {
    require(begin_.rank() == in[0].rank() && size_.rank() == in[0].rank(),
            "begin and size need an entry for each axis");
    Shape block = size_;
    for (std::size_t axis = 0; axis < block.rank(); ++axis) {
      const std::int64_t whole = in[0][axis];
      if (whole < 0) {
        block[axis] = std::max<std::int64_t>(block[axis], -1);
        continue;
      }
      const std::int64_t begin = start(axis, whole);
      const bool starts_inside = begin >= 0 && begin <= whole;
      if (starts_inside && block[axis] < 0) block[axis] += whole - begin + 1;
      if (!starts_inside || block[axis] < 0 || block[axis] > whole - begin) {
        throw ValueError("a block of {{{}}} at {{{}}} does not lie inside it", listed(size_), listed(begin_));
      }
    }
    return block;
  }

  void compute(const Inputs& in, Tensor& out) const override { cut_block(in[0], offset(in[0].shape()), out); }
  void put_back(const Inputs& in, const Tensor& picked, Tensor& whole) const override {
    add_block(runtime(in).kernels, picked, whole, offset(whole.shape()));
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    Shape ends = size_;
    for (std::size_t axis = 0; axis < ends.rank(); ++axis) {
      const bool is_from_end = size_[axis] < 0 || begin_[axis] < 0;
      ends[axis] += size_[axis] < 0 ? 1 : begin_[axis];
      if (is_from_end && ends[axis] == 0) ends[axis] = INT64_MAX;  // ONNX has no minus zero
    }
    return ends.rank() == 0 ? in[0] : onnx.add("Slice", {in[0], onnx.integers(begin_), onnx.integers(ends)});
  }

 private:
  /// `to_string` would show negative numbers as open sizes.
  static std::string listed(const Shape& numbers) {
    std::string text;
    for (const std::int64_t number : numbers) text.append(text.empty() ? "" : ", ").append(std::to_string(number));
    return text;
  }

  std::int64_t start(std::size_t axis, std::int64_t whole) const {
    return begin_[axis] + (begin_[axis] < 0 ? whole : 0);
  }

  std::int64_t offset(const Shape& whole) const {
    const Strides strides = strides_of(whole);
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < begin_.rank(); ++axis) offset += start(axis, whole[axis]) * strides[axis];
    return offset;
  }

  Shape begin_;
  Shape size_;
};

inline Shape concat_shape(std::span<const Shape> in, std::size_t joined) {
  Shape result = in[0];
  for (const Shape& part : in.subspan(1)) {
    require(part.rank() == result.rank(), "the ranks must agree");
    for (std::size_t axis = 0; axis < result.rank(); ++axis) {
      require(axis == joined || compatible(result[axis], part[axis]), "the sizes along the other axes must agree");
      const bool open = result[axis] < 0 || part[axis] < 0;
      result[axis] = axis != joined ? std::max(result[axis], part[axis]) : open ? -1 : result[axis] + part[axis];
    }
  }
  return result;
}

/// Where along the axis each input of a concat starts, and where the last ends.
class ConcatBounds final : public Kernel {
 public:
  explicit ConcatBounds(std::size_t axis) : Kernel("concat_bounds"), axis_(axis) {}

  DType dtype(std::span<const DType>) const override { return DType::int64; }
  Shape shape(std::span<const Shape> in) const override { return {std::ssize(in) + 1}; }
  void compute(const Inputs& in, Tensor& out) const override {
    const auto bounds = out.mutable_values<std::int64_t>();
    bounds[0] = 0;
    for (std::size_t i = 0; i < in.size(); ++i) bounds[i + 1] = bounds[i] + in[i].shape()[axis_];
  }

 private:
  std::size_t axis_;
};

/// Undoes a concat for one of its inputs. Inputs: something of the result's shape, the bounds, and that input.
class ConcatPart final : public Picker {
 public:
  ConcatPart(std::size_t axis, std::size_t part) : Picker("concat_part"), axis_(axis), part_(part) {}

  Shape shape(std::span<const Shape> in) const override {
    const Shape both[] = {in[0], in[2]};
    concat_shape(both, axis_);
    return in[2];
  }

  void compute(const Inputs& in, Tensor& out) const override { cut_block(in[0], offset(in), out); }
  void put_back(const Inputs& in, const Tensor& picked, Tensor& whole) const override {
    add_block(runtime(in).kernels, picked, whole, offset(in));
  }

 private:
  std::int64_t offset(const Inputs& in) const {
    const auto bounds = in[1].values<std::int64_t>();
    const std::int64_t whole = in[0].shape()[axis_];
    if (bounds.back() != whole || bounds[part_] < 0 || bounds[part_] > whole - in[2].shape()[axis_]) {
      throw InvalidArgumentError("the parts must add up to the whole");
    }
    return bounds[part_] * strides_of(in[0].shape())[axis_];
  }

  std::size_t axis_;
  std::size_t part_;
};

/// Cuts `whole` into pieces of the shapes of `parts`.
inline std::vector<Node> split_like(Node whole, std::vector<Node> parts, std::size_t axis) {
  const Node bounds = whole.graph().add(ConcatBounds(axis), parts);
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts[i] = whole.graph().add(ConcatPart(axis, i), {whole, bounds, parts[i]});
  return parts;
}

/// Adds cells before and after each axis; or, if it `crops`, takes them away.
class Pad final : public Kernel {
 public:
  Pad(const Shape& before, const Shape& after, Tensor value, bool crops)
      : Kernel(crops ? "crop" : "pad"), before_(before), after_(after), value_(std::move(value)), crops_(crops) {}

  Shape shape(std::span<const Shape> in) const override {
    Shape result = in[0];
    for (std::size_t axis = 0; axis < result.rank(); ++axis) {
      if (result[axis] < 0) continue;
      result[axis] += (crops_ ? -1 : 1) * (before_[axis] + after_[axis]);
      require(result[axis] >= 0, "it is smaller than its padding");
    }
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    const Strides strides = strides_of(crops_ ? in[0].shape() : out.shape());
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < before_.rank(); ++axis) offset += before_[axis] * strides[axis];
    if (crops_) return cut_block(in[0], offset, out);
    dispatch(out.dtype(),
             [&]<class T>(T) { std::fill_n(out.mutable_values<T>().data(), out.size(), value_.values<T>()[0]); });
    copy_block(in[0].shape(), in[0], 0, strides_of(in[0].shape()), out, offset, strides);
  }

  std::vector<Node> gradient(std::span<const Node>, Node out, Node upstream) const override {
    return {out.graph().add(Pad(before_, after_, Tensor(out.dtype(), {}), !crops_), {upstream})};
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    if (crops_) return {};
    if (before_.rank() == 0) return in[0];
    const OnnxValue widths = onnx.add("Concat", {onnx.integers(before_), onnx.integers(after_)}, {{"axis", 0}});
    return onnx.add("Pad", {in[0], widths, onnx.constant(value_)});
  }

 private:
  Shape before_;
  Shape after_;
  Tensor value_;
  bool crops_;
};

class Concat final : public Kernel {
 public:
  explicit Concat(std::size_t axis) : Kernel("concat"), axis_(axis) {}

  DType dtype(std::span<const DType> in) const override { return same_dtype(in); }
  Shape shape(std::span<const Shape> in) const override { return concat_shape(in, axis_); }

  void compute(const Inputs& in, Tensor& out) const override {
    const Strides strides = strides_of(out.shape());
    std::int64_t begin = 0;
    for (std::size_t i = 0; i < in.size(); ++i) {
      copy_block(in[i].shape(), in[i], 0, strides_of(in[i].shape()), out, begin * strides[axis_], strides);
      begin += in[i].shape()[axis_];
    }
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override {
    return split_like(upstream, {in.begin(), in.end()}, axis_);
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    return onnx.add("Concat", std::vector<OnnxValue>(in.begin(), in.end()), {{"axis", axis_}});
  }

 private:
  std::size_t axis_;
};

}  // namespace detail

TENTER_BODY Node reshape(Node x, const Shape& shape) {
  int open = 0;
  for (const std::int64_t size : shape) open += size < -1 ? 2 : size == -1 ? 1 : 0;
  if (open > 1) throw ValueError("reshape: only one size may be negative, and only -1; not {}", to_string(shape));
  return detail::as_written(x.graph().add(detail::Reshape(shape), {x}), "reshape", {x}, shape);
}

TENTER_BODY Node flatten(Node x) {
  const Shape& shape = x.shape();
  const std::int64_t width = shape.rank() == 0 ? -1 : Shape(std::span(shape.begin() + 1, shape.end())).count();
  if (width < 0)
    throw ValueError("flatten: '{}' is {}; it needs a batch axis, then known sizes", x.name(), to_string(shape));
  return detail::as_written(reshape(x, {shape[0], width}), "flatten", {x});
}

TENTER_BODY Node expand_dims(Node x, int axis) {
  const int rank = static_cast<int>(x.shape().rank()) + 1;
  if (axis < -rank || axis >= rank) {
    throw ValueError("expand_dims: '{}' is {}, so the new axis must be {} to {}, not {}", x.name(),
                     to_string(x.shape()), -rank, rank - 1, axis);
  }
  const std::size_t added = axis < 0 ? axis + rank : axis;
  return detail::as_written(x.graph().add(detail::UnitAxis(added, false), {x}), "expand_dims", {x}, added);
}

TENTER_BODY Node squeeze(Node x, int axis) {
  const std::size_t removed = detail::resolve_axis("squeeze", x, axis);
  return detail::as_written(x.graph().add(detail::UnitAxis(removed, true), {x}), "squeeze", {x}, removed);
}

TENTER_BODY Node transpose(Node x, const std::vector<int>& order) {
  const std::size_t rank = x.shape().rank();
  std::vector<std::size_t> axes;
  detail::Axes seen;
  for (std::size_t i = 0; i < (order.empty() ? rank : order.size()); ++i) {
    seen.set(axes.emplace_back(order.empty() ? rank - 1 - i : detail::resolve_axis("transpose", x, order[i])));
  }
  if (axes.size() != rank || seen.count() != rank) {
    throw ValueError("transpose: '{}' is {}; the order must list each axis once", x.name(), to_string(x.shape()));
  }
  return detail::as_written(x.graph().add(detail::Transpose(axes), {x}), "transpose", {x}, axes);
}

TENTER_BODY Node slice(Node x, const Shape& begin, const Shape& size) {
  return detail::as_written(x.graph().add(detail::Slice(begin, size), {x}), "slice", {x}, begin, size);
}

TENTER_BODY Node concat(const std::vector<Node>& parts, int axis) {
  if (parts.empty()) throw ValueError("concat: the list of nodes is empty");
  const std::size_t along = detail::resolve_axis("concat", parts[0], axis);
  return detail::note_call(parts[0].graph().add(detail::Concat(along), parts),
                           {"concat", parts, {static_cast<double>(along)}});
}

TENTER_BODY Node pad(Node x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths, double value) {
  if (widths.size() != x.shape().rank()) {
    throw ValueError("pad: '{}' is {}, which needs one pair {{before, after}} for each axis, not {}", x.name(),
                     to_string(x.shape()), widths.size());
  }
  Shape before;
  Shape after;
  for (const auto& pair : widths) {
    for (const std::int64_t width : {pair.first, pair.second}) {
      if (width < 0 || width > INT32_MAX)
        throw ValueError("pad: a width must lie in [0, 2^31), not {}; slice takes cells away", width);
    }
    before.push_back(pair.first);
    after.push_back(pair.second);
  }
  const bool is_truth = x.dtype() == DType::boolean && (value == 0 || value == 1);
  const auto filler = is_truth ? Tensor(value == 1) : detail::convert_scalar(value, x.dtype());
  if (!filler) throw ValueError("pad: '{}' is {}, which cannot hold {}", x.name(), to_string(x.dtype()), value);
  return detail::as_written(x.graph().add(detail::Pad(before, after, *filler, false), {x}), "pad", {x}, before, after,
                            value);
}

}  // namespace tenter

#endif
