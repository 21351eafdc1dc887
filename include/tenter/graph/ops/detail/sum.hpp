// Summing along axes and spreading along them: each is the other's gradient.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/kernels/parallel.hpp"
#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/ops/detail/axes.hpp"

namespace tenter::detail {

struct Reduction {
  Axes reduced{};
  /// The reduced axes that do not stay as a size of 1.
  Axes dropped{};
  /// Divides by the number of elements that each result stands for.
  bool averages = false;

  Shape shape(const Shape& in) const {
    Shape result;
    for (std::size_t axis = 0; axis < in.rank(); ++axis) {
      if (!dropped[axis]) result.push_back(reduced[axis] ? 1 : in[axis]);
    }
    return result;
  }

  /// The unreduced tensor's rows; operand `a` is the reduced one.
  Rows rows(const Shape& in) const { return {in, strides_of(in, reduced), {}}; }

  std::int64_t divisor(const Shape& in) const {
    std::int64_t count = 1;
    for (std::size_t axis = 0; averages && axis < in.rank(); ++axis) count *= reduced[axis] ? in[axis] : 1;
    return count;
  }

  /// As the ONNX operator `type`.
  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, const char* type, OnnxValue x) const {
    Shape axes;
    for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
      if (reduced[axis]) axes.push_back(static_cast<std::int64_t>(axis));
    }
    return reduced.none() ? x : onnx.add(type, {x, onnx.integers(axes)}, {{"keepdims", dropped.none()}});
  }
};

class Sum final : public Kernel {
 public:
  Sum(std::string type, const Reduction& reduction) : Kernel(std::move(type)), reduction_(reduction) {}

  DType dtype(std::span<const DType> in) const override {
    return in[0] == DType::int64 && !reduction_.averages ? in[0] : same_floating_dtype(in);
  }
  Shape shape(std::span<const Shape> in) const override { return reduction_.shape(in[0]); }

  void compute(const Inputs& in, Tensor& out) const override {
    if (out.size() == 0) return;
    if (out.dtype() == DType::int64) return sum_integers(in[0], out);
    dispatch_floating(out.dtype(), [&]<class T>(T) { run<T>(runtime(in), in[0], out); });
  }

  // Declared inline, or every file would emit this class and all that it calls.
  inline std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override;

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node) const override {
    // Only a broadcast's gradient drops some of the reduced axes and keeps others.
    if (reduction_.dropped.any() && reduction_.dropped != reduction_.reduced) return {};
    return reduction_.onnx(onnx, reduction_.averages ? "ReduceMean" : "ReduceSum", in[0]);
  }

 private:
  /// Wraps around where signed arithmetic would overflow.
  void sum_integers(const Tensor& in, Tensor& out) const {
    const auto* x = reinterpret_cast<const std::uint64_t*>(in.bytes().data());
    auto* sums = reinterpret_cast<std::uint64_t*>(out.mutable_bytes().data());
    std::fill_n(sums, out.size(), 0);
    const Rows rows = reduction_.rows(in.shape());
    rows.for_each([&](std::int64_t position, std::int64_t target, std::int64_t) {
      for (std::int64_t i = 0; i < rows.length(); ++i) sums[target + i * rows.a_step()] += x[position + i];
    });
  }

  /// More rows than this are summed by halves, since a long running sum of floats loses its last digits.
  static constexpr std::int64_t most_rows = 2048;

  static std::int64_t halvings(std::int64_t height) {
    std::int64_t count = 0;
    for (; height > most_rows; height -= height / 2) ++count;
    return count;
  }

  /// `halves` has room for one row for each halving. If it is null, there is none.
  template <class T>
  static void sum_columns(KernelSet set, T* sums, const T* x, std::int64_t height, std::int64_t width, T* halves) {
    if (!halves || height <= most_rows) return kernels::sum_columns<T>[set](sums, x, height, width);
    const std::int64_t top = height / 2;
    sum_columns(set, sums, x, top, width, halves);
    sum_columns(set, halves, x + top * width, height - top, width, halves + whole_lines(width));
    kernels::add_row(set, sums, halves, width);
  }

  template <class T>
  void run(Runtime& runtime, const Tensor& in, Tensor& out) const {
    const KernelSet set = runtime.kernels;
    const T* x = in.values<T>().data();
    T* sums = out.mutable_values<T>().data();
    const std::int64_t size = out.size();
    const Rows rows = reduction_.rows(in.shape());
    if (size == 1) {
      *sums = kernels::sum_row<T>[set](x, in.size());
    } else if (rows.a_step() == 1 && rows.length() == size) {
      // Each thread sums its own rows; the sums are then added in a fixed order.
      const int parts = parts_for(runtime, rows.count(), in.size() / 4);
      T* others = parts == 1 ? nullptr : scratch<T>(runtime, 0, parts * whole_lines(size));
      const std::int64_t room = runtime.old_rules ? 0 : halvings(rows.count()) * whole_lines(size);
      T* halves = room == 0 ? nullptr : scratch<T>(runtime, 1, parts * room);
      parallel_for(runtime, parts, rows.count(), [&](std::int64_t begin, std::int64_t end, int part) {
        sum_columns(set, part == 0 ? sums : others + part * whole_lines(size), x + begin * size, end - begin, size,
                    halves ? halves + part * room : nullptr);
      });
      for (int part = 1; part < parts; ++part) kernels::add_row(set, sums, others + part * whole_lines(size), size);
    } else {
      std::fill_n(sums, size, T{});
      rows.for_each([&](std::int64_t position, std::int64_t target, std::int64_t) {
        if (rows.a_step() == 1) return kernels::add_row(set, sums + target, x + position, rows.length());
        sums[target] += kernels::sum_row<T>[set](x + position, rows.length());
      });
    }
    const auto divisor = static_cast<T>(reduction_.divisor(in.shape()));
    for (std::int64_t i = 0; reduction_.averages && i < size; ++i) sums[i] /= divisor;
  }

  Reduction reduction_;
};

/// Repeats a reduced tensor (input 0) up to the shape of the unreduced one (input 1).
class Spread final : public Kernel {
 public:
  explicit Spread(const Reduction& reduction) : Kernel("spread"), reduction_(reduction) {}

  Shape shape(std::span<const Shape> in) const override {
    require(compatible(in[0], reduction_.shape(in[1])), "the sizes that are not reduced must agree");
    return in[1];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      const T* x = in[0].values<T>().data();
      T* y = out.mutable_values<T>().data();
      const T share = 1 / static_cast<T>(std::max<std::int64_t>(reduction_.divisor(out.shape()), 1));
      const RowFunction scale = kernels::map_row<T, Formula::multiply>[runtime(in).kernels];
      const Rows rows = reduction_.rows(out.shape());
      rows.for_each([&](std::int64_t position, std::int64_t source, std::int64_t) {
        scale({x + source, rows.a_step(), &share, 0, y + position, rows.length()});
      });
    });
  }

  TENTER_COLD std::vector<Node> gradient(std::span<const Node>, Node out, Node upstream) const override {
    return {out.graph().add(Sum("sum", reduction_), {upstream})};
  }

 private:
  Reduction reduction_;
};

inline std::vector<Node> Sum::gradient(std::span<const Node> in, Node, Node upstream) const {
  return {upstream.graph().add(Spread(reduction_), {upstream, in[0]})};
}

/// Sums `x` over the axes before its last `kept` ones.
TENTER_NOINLINE inline Node sum_leading(Node x, std::size_t kept) {
  const Axes leading = leading_axes(x.shape().rank(), kept);
  return leading.none() ? x : x.graph().add(Sum("sum", {leading, leading}), {x});
}

}  // namespace tenter::detail
