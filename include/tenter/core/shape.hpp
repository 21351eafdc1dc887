// The sizes of a tensor along its axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/errors.hpp"

namespace tenter {

/// Up to `max_rank` sizes; none means a scalar. In a graph, -1 is a size known only when it runs.
class Shape {
 public:
  static constexpr std::size_t max_rank = 6;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes) {
    for (const auto size : sizes) push_back(size);
  }

  void push_back(std::int64_t size) {
    if (rank_ == max_rank) throw ValueError("a shape has at most {} axes", max_rank);
    sizes_[rank_++] = size;
  }

  std::size_t rank() const { return rank_; }
  std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }

  /// The number of elements, or -1 if a size is unknown.
  std::int64_t count() const {
    std::int64_t product = 1;
    for (const auto size : *this) {
      if (size < 0) return -1;
      if (!detail::multiply_within_range(product, size)) throw ValueError("a shape has too many elements to count");
    }
    return product;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (std::size_t axis = 0; axis < a.rank_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  std::array<std::int64_t, max_rank> sizes_{};
  std::size_t rank_ = 0;
};

/// As in "[?, 256]".
inline std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const auto size : shape) text.append(text.size() > 1 ? ", " : "").append(size < 0 ? "?" : std::to_string(size));
  return text + "]";
}

}  // namespace tenter
