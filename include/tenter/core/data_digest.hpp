// `DataDigest`: a few numbers by which a checkpoint knows a data set again, also on a node that rounds otherwise.
#pragma once

#include <cstdint>
#include <vector>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter {

/// Give it to `State::identity`. Shapes and integers count exactly. Floating-point numbers are summed with fixed
/// pseudo-random weights, in 16 stretches of each tensor. Two sums agree if they differ by less than 2e-5 of their
/// stretch's Euclidean norm, or 1e-11 for doubles. So an edit that is smaller than that goes unnoticed.
class DataDigest {
 public:
  void add(const Tensor& values);

  /// As a checkpoint stores it.
  Tensor stored() const;
  static bool agree(const Tensor& stored, const Tensor& other);

 private:
  template <class T>
  void add_numbers(std::span<const T> values);

  std::uint64_t exact_ = 0;
  /// Each sum, and then its tolerance.
  std::vector<double> sums_;
};

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <type_traits>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/detail/non_finite.hpp"
#include "tenter/core/detail/split_mix.hpp"

namespace tenter {
namespace detail {

struct Projection {
  double sum = 0;
  double squares = 0;
};

inline constexpr std::size_t projected_at_once = 1024;

/// Between 0.5 and 1, of either sign.
inline float projection_weight(std::uint64_t position) {
  const std::uint64_t bits = SplitMix64::mix(position + 1);
  const float size = static_cast<float>((1U << 20U) + (bits >> 44U)) / (1U << 21U);
  return (bits & 1U) != 0 ? size : -size;
}

/// In lanes of a fixed number, which compilers vectorize at -O2.
template <class T>
Projection project_whole_chunk(const T* values, const T* weights) {
  constexpr std::size_t lanes = 16 / sizeof(T);
  T sums[2][lanes] = {};
  T squares[2][lanes] = {};
  const auto add = [&](std::size_t half, std::size_t first) {
    for (std::size_t k = 0; k < lanes; ++k) sums[half][k] += values[first + k] * weights[first + k];
    for (std::size_t k = 0; k < lanes; ++k) squares[half][k] += values[first + k] * values[first + k];
  };
  for (std::size_t i = 0; i < projected_at_once; i += 2 * lanes) {
    add(0, i);
    add(1, i + lanes);
  }
  Projection result;
  for (std::size_t k = 0; k < lanes; ++k) {
    result.sum += sums[0][k] + sums[1][k];
    result.squares += squares[0][k] + squares[1][k];
  }
  return result;
}

}  // namespace detail

template <class T>
void DataDigest::add_numbers(std::span<const T> values) {
  constexpr std::size_t chunk = detail::projected_at_once;
  constexpr std::size_t stretches = 16;
  constexpr double tolerance = std::is_same_v<T, float> ? 2e-5 : 1e-11;
  constexpr double too_large_to_square = 1e100;
  std::array<T, chunk> weights{};
  for (std::size_t i = 0; i < chunk; ++i) weights[i] = detail::projection_weight(i);

  const std::size_t stretch_size = (values.size() / (stretches * chunk) + 1) * chunk;
  for (std::size_t start = 0; start < values.size(); start += stretch_size) {
    detail::Projection whole;
    for (std::size_t first = start; first < std::min(start + stretch_size, values.size()); first += chunk) {
      const std::size_t count = std::min(chunk, values.size() - first);
      detail::Projection part;
      if (count == chunk) part = detail::project_whole_chunk(&values[first], weights.data());
      if (count < chunk || !all_finite(part.squares) || part.squares > too_large_to_square) {
        part = {};
        for (std::size_t i = 0; i < count; ++i) {
          const double value = values[first + i];
          if (all_finite(value) && std::abs(value) < too_large_to_square) {
            part = {part.sum + value * weights[i], part.squares + value * value};
          } else {
            exact_ = detail::SplitMix64::mix(exact_ + first + i + 1);  // only its place counts
          }
        }
      }
      whole = {whole.sum + part.sum * detail::projection_weight(chunk + first), whole.squares + part.squares};
    }
    sums_.insert(sums_.end(), {whole.sum, tolerance * std::sqrt(whole.squares)});
  }
}

TENTER_BODY void DataDigest::add(const Tensor& values) {
  exact_ =
      detail::is_floating(values.dtype()) ? detail::digest_of_layout(values, exact_) : detail::digest(values, exact_);
  if (values.dtype() == DType::float32) add_numbers(values.values<float>());
  if (values.dtype() == DType::float64) add_numbers(values.values<double>());
}

TENTER_COLD_BODY Tensor DataDigest::stored() const {
  // The exact part goes first: as a sum with no tolerance, in the 53 bits that a double holds.
  std::vector<double> numbers{static_cast<double>(exact_ >> 11U), 0};
  numbers.insert(numbers.end(), sums_.begin(), sums_.end());
  return Tensor::borrow({std::ssize(numbers) / 2, 2}, numbers.data()).owned();
}

TENTER_COLD_BODY bool DataDigest::agree(const Tensor& stored, const Tensor& other) {
  if (stored.shape() != other.shape()) return false;
  for (std::int64_t i = 0; i + 1 < stored.size(); i += 2) {
    if (std::abs(stored.at(i) - other.at(i)) > std::max(stored.at(i + 1), other.at(i + 1))) return false;
  }
  return true;
}

}  // namespace tenter

#endif
