// Sets of axes, and the walk over a shape that broadcasts, reductions and transposes share.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/node.hpp"

namespace tenter::detail {

using Axes = std::bitset<Shape::max_rank>;
using Strides = std::array<std::int64_t, Shape::max_rank>;

/// An axis of `x`, where a negative one counts from the end.
inline std::size_t resolve_axis(const char* op, Node x, int axis) {
  const auto rank = static_cast<int>(x.shape().rank());
  if (axis < -rank || axis >= rank) {
    throw ValueError("{}: '{}' is {}, which has no axis {}", op, x.name(), to_string(x.shape()), axis);
  }
  return axis < 0 ? axis + rank : axis;
}

/// The product of the sizes in [begin, end).
inline std::int64_t count_between(const Shape& shape, std::size_t begin, std::size_t end) {
  std::int64_t count = 1;
  for (std::size_t axis = begin; axis < end; ++axis) count *= shape[axis];
  return count;
}

inline std::int64_t last_size(const Shape& shape) { return shape[shape.rank() - 1]; }

inline Shape without_last(const Shape& shape) { return Shape(std::span(shape.begin(), shape.end() - 1)); }

/// The axes before the last `kept` ones.
inline Axes leading_axes(std::size_t rank, std::size_t kept) { return {(1U << (rank - kept)) - 1}; }

/// The row-major strides of a tensor that has `shape` without the `absent` axes; those get a stride of zero.
inline Strides strides_of(const Shape& shape, Axes absent = {}) {
  Strides strides{};
  std::int64_t stride = 1;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    if (absent[axis]) continue;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

/// Walks a shape in row-major order, in rows that are as long as two strided operands allow.
class Rows {
 public:
  TENTER_NOINLINE Rows(const Shape& shape, const Strides& a, const Strides& b) {
    for (std::size_t axis = shape.rank(); axis-- > 0;) {
      if (shape[axis] == 1) continue;
      count_ *= shape[axis];
      Level& last = levels_[depth_];
      if (last.size == 1) {
        last = {shape[axis], a[axis], b[axis]};
      } else if (a[axis] == last.a * last.size && b[axis] == last.b * last.size) {
        last.size *= shape[axis];
      } else {
        levels_[++depth_] = {shape[axis], a[axis], b[axis]};
      }
    }
  }

  std::int64_t count() const { return count_ == 0 ? 0 : count_ / length(); }
  std::int64_t length() const { return levels_[0].size; }
  /// The operands' strides along a row.
  std::int64_t a_step() const { return levels_[0].a; }
  std::int64_t b_step() const { return levels_[0].b; }

  /// Calls `visit(position, a_offset, b_offset)` with the start of each row.
  template <class Visit>
  void for_each(Visit visit) const {
    for_each(0, count(), visit);
  }

  /// The same for the rows in [begin, end).
  template <class Visit>
  void for_each(std::int64_t begin, std::int64_t end, Visit visit) const {
    Strides index{};
    std::int64_t a = 0;
    std::int64_t b = 0;
    for (std::int64_t i = 1, rest = begin; rest > 0; rest /= levels_[i++].size) {
      index[i] = rest % levels_[i].size;
      a += index[i] * levels_[i].a;
      b += index[i] * levels_[i].b;
    }
    for (std::int64_t position = begin * length(); position < end * length(); position += length()) {
      visit(position, a, b);
      for (std::size_t i = 1; i <= depth_; ++i) {
        a += levels_[i].a;
        b += levels_[i].b;
        if (++index[i] < levels_[i].size) break;
        index[i] = 0;
        a -= levels_[i].a * levels_[i].size;
        b -= levels_[i].b * levels_[i].size;
      }
    }
  }

 private:
  struct Level {
    std::int64_t size = 1;
    std::int64_t a = 0;
    std::int64_t b = 0;
  };

  /// Innermost first.
  std::array<Level, Shape::max_rank> levels_{};
  std::size_t depth_ = 0;
  std::int64_t count_ = 1;
};

}  // namespace tenter::detail
