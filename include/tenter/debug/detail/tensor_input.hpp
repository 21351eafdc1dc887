// Slices and values, as they are typed at the debugger's prompt.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenter/core/tensor.hpp"
#include "tenter/debug/detail/command.hpp"
#include "tenter/io/detail/parse_number.hpp"

namespace tenter::detail {

struct AxisSlice {
  std::int64_t start = 0;
  std::int64_t count = 1;
  std::int64_t stride = 1;
  bool keeps_axis = false;
};

/// An index, or start:stop:stride with any part left out. A negative position counts from the end.
inline AxisSlice parse_axis_slice(std::string_view text, std::int64_t size) {
  const std::vector<std::string_view> parts = split_at(text, ":");
  const auto position = [&](std::string_view word) {
    const std::int64_t index = require_integer(word);
    return index < 0 ? index + size : index;
  };
  if (parts.size() == 1) {
    const std::int64_t index = position(text);
    if (index < 0 || index >= size) throw ValueError("the index {} is outside an axis of size {}", text, size);
    return {.start = index};
  }
  if (parts.size() > 3) throw UsageError("'{}' has too many colons", text);
  const auto bound = [&](std::string_view word, std::int64_t otherwise) {
    return word.empty() ? otherwise : std::clamp<std::int64_t>(position(word), 0, size);
  };
  const std::int64_t start = bound(parts[0], 0);
  const std::int64_t stop = bound(parts[1], size);
  const std::int64_t stride = parts.size() == 3 && !parts[2].empty() ? parse_count(parts[2]) : 1;
  return {start, stop > start ? (stop - start - 1) / stride + 1 : 0, stride, true};
}

/// `indices` is what stands between NumPy's brackets, as in "0, 2:5".
inline Tensor slice_of(const Tensor& tensor, std::string indices) {
  std::erase(indices, ' ');
  const std::vector<std::string_view> parts = split_at(indices, ",");
  const Shape& shape = tensor.shape();
  if (parts.size() > shape.rank()) throw ValueError("too many indices for the shape {}", to_string(shape));

  Shape sliced;
  std::vector<std::int64_t> offsets = {0};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const AxisSlice slice = parse_axis_slice(axis < parts.size() ? parts[axis] : ":", shape[axis]);
    if (slice.keeps_axis) sliced.push_back(slice.count);
    std::vector<std::int64_t> deeper;
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < slice.count; ++i)
        deeper.push_back(offset * shape[axis] + slice.start + i * slice.stride);
    }
    offsets.swap(deeper);
  }
  Tensor result(tensor.dtype(), sliced);
  const std::size_t width = element_size(tensor.dtype());
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    std::memcpy(&result.mutable_bytes()[i * width], &tensor.bytes()[static_cast<std::size_t>(offsets[i]) * width],
                width);
  }
  return result;
}

inline double parse_element(std::string_view word) {
  using Limits = std::numeric_limits<double>;
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (word == "inf" || word == "-inf") return word == "inf" ? Limits::infinity() : -Limits::infinity();
  if (word == "nan") return Limits::quiet_NaN();
  if (const std::optional<double> number = parse_number(std::string(word))) return *number;
  throw UsageError("'{}' is not a number", word);
}

/// One number, or a list in brackets. Inner brackets only help the eye.
inline std::vector<double> parse_numbers(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view word : split_at(text, "[], \t")) {
    if (!word.empty()) numbers.push_back(parse_element(word));
  }
  if (numbers.empty()) throw UsageError("there is no number in '{}'", text);
  return numbers;
}

/// A tensor of the dtype and shape of `model`, from one number for all elements or one for each.
inline Tensor filled_like(const Tensor& model, const std::vector<double>& numbers) {
  if (!model.has_value()) throw ValueError("an update has no value to replace");
  if (numbers.size() != 1 && std::ssize(numbers) != model.size()) {
    throw ValueError("{} numbers do not fill the shape {}; give 1 or {}", numbers.size(), to_string(model.shape()),
                     model.size());
  }
  Tensor result(model.dtype(), model.shape());
  dispatch(model.dtype(), [&]<class T>(T) {
    std::size_t next = 0;
    for (T& element : result.mutable_values<T>()) {
      const double number = numbers[next++ % numbers.size()];
      using Limits = std::numeric_limits<T>;
      const bool in_range =
          number >= static_cast<double>(Limits::min()) && number < static_cast<double>(Limits::max()) + 1;
      if (std::is_integral_v<T> && !(in_range && number == std::trunc(number))) {
        throw ValueError("{} does not fit the type {}", number, to_string(model.dtype()));
      }
      element = static_cast<T>(number);
    }
  });
  return result;
}

}  // namespace tenter::detail
