// Tensors as the debugger shows them: a line of statistics, or the elements in columns.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tenter/core/detail/format.hpp"
#include "tenter/core/tensor.hpp"
#include "tenter/io/histogram.hpp"
#include "tenter/io/text_formats.hpp"

namespace tenter::detail {

/// As in "float32 [2, 3]".
inline std::string type_text(const Tensor& tensor) {
  return fmt::format("{} {}", to_string(tensor.dtype()), to_string(tensor.shape()));
}

inline std::string element_text(const Tensor& tensor, std::int64_t index) {
  if (tensor.dtype() == DType::int64) return std::to_string(tensor.values<std::int64_t>()[index]);
  const double value = tensor.at(index);
  if (tensor.dtype() == DType::boolean) return value != 0 ? "true" : "false";
  return non_finite_name(value) == "NaN" ? "nan" : fmt::format("{:.6g}", value);
}

/// As in ", 3 -inf (first at [0, 2])", for each kind of non-finite element that there is.
inline std::string non_finite_text(const Tensor& tensor) {
  std::string text;
  for (const std::string_view kind : {"NaN", "Infinity", "-Infinity"}) {
    std::int64_t count = 0;
    std::int64_t first = 0;
    for_each_element(tensor, [&](double x) {
      count += non_finite_name(x) == kind ? 1 : 0;
      first += count == 0 ? 1 : 0;
    });
    if (count == 0) continue;
    text += fmt::format(", {} {}", count, element_text(tensor, first));
    Shape place = tensor.shape();
    for (std::size_t axis = place.rank(); axis-- > 0; first /= tensor.shape()[axis]) place[axis] = first % place[axis];
    text += fmt::format(" ({}at {})", count > 1 ? "first " : "", to_string(place));
  }
  return text;
}

/// As in "float32 [4]: min 0, max 3, mean 1, std 1.41, 2 zero, 1 nan (at [3])". A single element is simply shown.
inline std::string summary_text(const Tensor& tensor) {
  if (!tensor.has_value()) return "no value";
  if (tensor.size() <= 1) return type_text(tensor) + ": " + (tensor.size() == 1 ? element_text(tensor, 0) : "empty");
  const Histogram finite(tensor, 1);
  if (finite.count == 0) return type_text(tensor) + ": nothing finite" + non_finite_text(tensor);

  const double mean = finite.sum / static_cast<double>(finite.count);
  double squares = 0;
  std::int64_t zeros = 0;
  for_each_element(tensor, [&](double x) {
    if (!non_finite_name(x).empty()) return;
    squares += (x - mean) * (x - mean);
    zeros += x == 0 ? 1 : 0;
  });
  return fmt::format("{}: min {:.4g}, max {:.4g}, mean {:.4g}, std {:.4g}{}{}", type_text(tensor), finite.min,
                     finite.max, mean, std::sqrt(squares / static_cast<double>(finite.count)),
                     zeros > 0 ? fmt::format(", {} zero", zeros) : "",
                     finite.count < tensor.size() ? non_finite_text(tensor) : "");
}

/// Lays the elements out as NumPy does. Of a large tensor it shows only the ends of each axis, unless `whole`.
class TensorLayout {
 public:
  TensorLayout(const Tensor& tensor, bool whole) : tensor_(tensor), whole_(whole || tensor.size() <= 200) {
    if (tensor.size() == 0) return;
    append(0, 0);  // to learn the width of the columns
    text_.clear();
    append(0, 0);
  }

  const std::string& text() const { return text_; }

 private:
  static constexpr std::int64_t edge = 3;
  static constexpr std::size_t line_width = 100;

  void append(std::size_t axis, std::int64_t offset) {
    const Shape& shape = tensor_.shape();
    if (axis == shape.rank()) {
      const std::string element = element_text(tensor_, offset);
      width_ = std::max(width_, element.size());
      text_.append(width_ - element.size(), ' ').append(element);
      return;
    }
    text_ += '[';
    for (std::int64_t i = 0; i < shape[axis]; ++i) {
      if (i > 0) separate(axis);
      if (!whole_ && i == edge && shape[axis] > 2 * edge) {
        text_ += "...";
        i = shape[axis] - edge - 1;
      } else {
        append(axis + 1, offset * shape[axis] + i);
      }
    }
    text_ += ']';
  }

  void separate(std::size_t axis) {
    const std::size_t inner_axes = tensor_.shape().rank() - axis - 1;
    const std::size_t column = text_.size() - (text_.rfind('\n') + 1);
    if (inner_axes == 0 && column + width_ < line_width) {
      text_ += ' ';
    } else {
      text_.append(inner_axes > 1 ? 2 : 1, '\n').append(axis + 1, ' ');
    }
  }

  const Tensor& tensor_;
  bool whole_;
  std::size_t width_ = 0;
  std::string text_ = "[]";
};

}  // namespace tenter::detail
