// The area under a ROC curve, and the order in which a classifier's scores put the rows for it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tenter/stock/evaluate/detail/class_rows.hpp"

namespace tenter::detail {

/// Pairs of a score and whether its row is of the class. The result is the share of the pairs of a row that is and one
/// that is not in which the first has the higher score.
inline double area_under_curve(std::vector<std::pair<double, bool>>& rows) {
  if (std::any_of(rows.begin(), rows.end(), [](const auto& row) { return is_nan(row.first); })) return not_a_number;
  std::sort(rows.begin(), rows.end());
  double wins = 0;
  double positives = 0;
  double negatives = 0;
  for (auto row = rows.begin(); row != rows.end();) {
    double tied_positives = 0;
    double tied_negatives = 0;
    for (const double score = row->first; row != rows.end() && row->first == score; ++row) {
      ++(row->second ? tied_positives : tied_negatives);
    }
    wins += tied_positives * (negatives + tied_negatives / 2);
    positives += tied_positives;
    negatives += tied_negatives;
  }
  return positives * negatives > 0 ? wins / (positives * negatives) : not_a_number;
}

/// For each row and class, a number that orders the rows as that class's probability does.
class ClassRanking {
 public:
  explicit ClassRanking(const Tensor& scores) : scores_(scores), width_(scores.shape()[1]) {
    if (width_ == 1 || are_probabilities()) return;
    for (std::int64_t first = 0; first < scores.size(); first += width_) {
      // Sorted, so that rows which differ only in their order have the same sum, and tie.
      std::vector<double> row(static_cast<std::size_t>(width_));
      for (std::int64_t i = 0; i < width_; ++i) row[i] = scores.at(first + i);
      if (std::none_of(row.begin(), row.end(), is_nan<double>)) std::sort(row.begin(), row.end());
      double others = 0;
      for (std::int64_t i = 0; i + 1 < width_; ++i) others += std::exp(row[i] - row.back());
      softmax_terms_.emplace_back(row.back(), std::log1p(others));
    }
  }

  double operator()(std::int64_t row, std::int64_t of_class) const {
    if (width_ == 1) return of_class == 1 ? scores_.at(row) : -scores_.at(row);
    const double score = scores_.at(row * width_ + of_class);
    return softmax_terms_.empty() ? score : score - softmax_terms_[row].first - softmax_terms_[row].second;
  }

 private:
  bool are_probabilities() const {
    constexpr double slack = 0.02;  // half precision rounds that much
    for (std::int64_t first = 0; first < scores_.size(); first += width_) {
      double sum = 0;
      for (std::int64_t i = first; i < first + width_; ++i) sum += scores_.at(i) >= 0 ? scores_.at(i) : 2;
      if (std::abs(sum - 1) > slack) return false;
    }
    return true;
  }

  const Tensor& scores_;
  std::int64_t width_;
  /// Each row's highest logit, and the logarithm of the softmax's denominator once that is taken off.
  std::vector<std::pair<double, double>> softmax_terms_;
};

}  // namespace tenter::detail
