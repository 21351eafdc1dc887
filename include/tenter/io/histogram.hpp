// Sums a tensor up, and sorts it into buckets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

template <class Visit>
void for_each_element(const Tensor& tensor, Visit visit) {
  dispatch(tensor.dtype(), [&](auto zero) {
    for (const auto element : tensor.values<decltype(zero)>()) visit(static_cast<double>(element));
  });
}

/// Of a tensor's finite elements; the others are left out.
struct Histogram {
  /// Buckets are of equal width, from the smallest element to the largest.
  Histogram(const Tensor& samples, std::size_t buckets);

  std::int64_t count = 0;
  double min = 0;
  double max = 0;
  double sum = 0;
  double sum_of_squares = 0;
  /// The right edge of each bucket. Only the last bucket includes it.
  std::vector<double> limits;
  std::vector<double> counts;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>

#include "tenter/io/text_formats.hpp"

namespace tenter::detail {

TENTER_BODY Histogram::Histogram(const Tensor& samples, std::size_t buckets) {
  const auto for_each_finite = [&](auto visit) {
    for_each_element(samples, [&](double x) {
      if (non_finite_name(x).empty()) visit(x);
    });
  };
  for_each_finite([&](double x) {
    min = count == 0 ? x : std::min(min, x);
    max = count == 0 ? x : std::max(max, x);
    ++count;
    sum += x;
    sum_of_squares += x * x;
  });
  if (count == 0) return;

  // Dividing first keeps the widest range finite.
  const double width = max / static_cast<double>(buckets) - min / static_cast<double>(buckets);
  for (std::size_t i = 1; i < buckets && width > 0; ++i) {
    limits.push_back(std::min(max, (limits.empty() ? min : limits.back()) + width));
  }
  limits.push_back(max);
  counts.resize(limits.size());
  const auto last = static_cast<double>(counts.size() - 1);
  for_each_finite([&](double x) {
    ++counts[static_cast<std::size_t>(width > 0 ? std::min(last, (x / 2 - min / 2) / width * 2) : 0)];
  });
}

}  // namespace tenter::detail

#endif
