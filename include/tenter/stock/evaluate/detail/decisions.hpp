// A classifier's decisions on a whole set, as the counts that precision, recall, F1 and the confusion matrix need.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tenter/stock/evaluate/detail/class_rows.hpp"
#include "tenter/stock/evaluate/detail/count_table.hpp"

namespace tenter::detail {

/// What a score of decisions keeps of each batch.
enum KeptOfBatch : std::size_t {
  /// A `CountTable` by label and prediction.
  kept_pairs,
  /// A `CountTable` for multi-label data. For `Average::samples` it counts the examples by their `ClassCounts`, and
  /// otherwise the decisions by their column, label and prediction.
  kept_groups,
  /// The number of scores in a row.
  kept_width,
  kept_columns,
};

/// In a pair, for a label or a prediction that is counted alone.
inline constexpr std::int64_t no_class = -2;

/// Without `keeps_mistakes`, a wrong pair counts as its two halves, so that there are at most three keys to a class.
inline CountTable count_pairs(std::span<const std::int64_t> labels, std::span<const std::int64_t> predictions,
                              bool keeps_mistakes) {
  CountTable pairs;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const bool is_whole = keeps_mistakes || labels[i] == predictions[i];
    ++pairs.counts[{labels[i], is_whole ? predictions[i] : no_class, 0}];
    if (!is_whole) ++pairs.counts[{no_class, predictions[i], 0}];
  }
  return pairs;
}

inline void require_labels(const Tensor& kept) {
  if (kept.size() == 0) throw InvalidArgumentError("there is nothing to score: every label is the one to 'ignore'");
}

/// What `score_of_decisions` kept, for the whole set.
struct Decisions {
  explicit Decisions(std::span<const Tensor> whole) : pairs(whole[kept_pairs]), groups(whole[kept_groups]) {
    require_labels(whole[kept_pairs]);
    for (const auto& [pair, count] : pairs.counts) {
      classes = std::max({classes, pair[0] + 1, pair[1] + 1});
      has_nan = has_nan || pair[1] == ClassRows::undecided;
    }
    const std::int64_t width = whole[kept_width].values<std::int64_t>()[0];
    classes = std::max(classes, width);
    are_yes_or_no = width == 1 && classes == 2;
  }

  CountTable pairs;
  CountTable groups;
  std::int64_t classes = 2;
  bool has_nan = false;
  /// Each score is a decision of its own, between 0 and 1.
  bool are_yes_or_no = false;
};

}  // namespace tenter::detail
