// Precision, recall, F1, the area under the ROC curve and the confusion matrix, as scikit-learn defines them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/stock/evaluate/score.hpp"

#ifdef TENTER_CORE_BODIES
#include "tenter/stock/evaluate/detail/class_rows.hpp"
#include "tenter/stock/evaluate/detail/roc_curve.hpp"
#endif

namespace tenter {

/// How the classes' own scores become the result.
enum class Average {
  automatic,  ///< `binary` for two classes, and `macro` for more
  binary,     ///< that of class 1
  macro,      ///< their mean
  weighted,   ///< their mean, each counting as often as it is the label
  micro,      ///< one score of all classes' decisions together
  none,       ///< a vector, with one for each class
};

/// The results equal scikit-learn's with `zero_division=0`: an absent class has 0, and is left out of the mean if it is
/// neither a label nor a prediction. A NaN among the scores makes the result NaN. `RocAuc` keeps all scores in memory,
/// and the others two integers a label.
struct ClassScoreOptions {
  /// Logits or probabilities, with the classes on the last axis; one number for each label, for two classes; or the
  /// predicted classes as integers.
  NodeName scores{};
  /// Class numbers, or one-hot rows.
  /// An example may have several, as for tokens.
  NodeName labels{};
  Average average = Average::automatic;
  /// Where there is one number for each label: over this, it means class 1. `RocAuc` takes none.
  /// It is needed there: 0 for logits, and 0.5 for probabilities.
  std::optional<double> threshold{};
  /// If empty: "precision", "recall", "f1", "auc" or "confusion".
  std::string name{};
};

namespace detail {

/// How often a class was the label, the prediction, and both.
struct ClassCounts {
  double labelled = 0;
  double predicted = 0;
  double right = 0;
};

/// A score of the counts; where it would divide by zero it is 0.
ScoreOptions ratio_score(const ClassScoreOptions& options, const char* name, double (*ratio)(const ClassCounts&));
ScoreOptions auc_score(const ClassScoreOptions& options);
ScoreOptions confusion_score(const ClassScoreOptions& options);

}  // namespace detail

// A class that is neither a label nor a prediction has a precision, recall and F1 of 0, and is left out of their means.

/// The share of the predictions of a class that are right.
struct Precision : Score {
  explicit Precision(const ClassScoreOptions& options)
      : Score(detail::ratio_score(options, "precision", [](const auto& n) { return n.right / n.predicted; })) {}
};

/// The share of the labels of a class that are found.
struct Recall : Score {
  explicit Recall(const ClassScoreOptions& options)
      : Score(detail::ratio_score(options, "recall", [](const auto& n) { return n.right / n.labelled; })) {}
};

/// The harmonic mean of precision and recall.
struct F1 : Score {
  explicit F1(const ClassScoreOptions& options)
      : Score(detail::ratio_score(options, "f1",
                                  [](const auto& n) { return 2 * n.right / (n.labelled + n.predicted); })) {}
};

/// Each class against the rest, by its probability: rows that are not probabilities go through a softmax. Ties count
/// half. A class that is never the label, or always, has NaN.
struct RocAuc : Score {
  explicit RocAuc(const ClassScoreOptions& options) : Score(detail::auc_score(options)) {}
};

/// A row for each label, and a column for each prediction.
///
/// It is published as a table, for TensorBoard's text tab.
struct ConfusionMatrix : Score {
  explicit ConfusionMatrix(const ClassScoreOptions& options) : Score(detail::confusion_score(options)) {}
};

#ifdef TENTER_CORE_BODIES

namespace detail {

inline ScoreOptions class_score(const ClassScoreOptions& options, const char* name) {
  if (options.scores.empty() || options.labels.empty()) {
    throw ValueError("the score '{}' needs both 'scores' and 'labels'", name);
  }
  constexpr const char* averages[] = {"automatic", "binary", "macro", "weighted", "micro", "none"};
  return {.name = options.name.empty() ? name : options.name,
          .inputs = {options.scores, options.labels},
          .several_values = options.average == Average::none,
          .settings = fmt::format("{{.average = {}{}}}", averages[static_cast<int>(options.average)],
                                  options.threshold ? fmt::format(", .threshold = {}", *options.threshold) : "")};
}

/// Keeps the labels, the predicted classes, and the number of scores in a row.
inline ScoreOptions score_of_decisions(const ClassScoreOptions& options, const char* name) {
  ScoreOptions score = class_score(options, name);
  score.condense = [threshold = options.threshold](std::span<const Tensor> batch) {
    const ClassRows rows(batch[0], batch[1], threshold || !is_floating(batch[0].dtype()));
    return std::vector<Tensor>{rows.labels(), rows.decisions(threshold), Tensor(rows.width())};
  };
  return score;
}

/// What `score_of_decisions` kept, for the whole set.
struct Decisions {
  explicit Decisions(std::span<const Tensor> whole)
      : labels(whole[0].values<std::int64_t>()), predictions(whole[1].values<std::int64_t>()) {
    for (const Tensor& numbers : whole.first(2)) {
      for (const std::int64_t number : numbers.values<std::int64_t>()) {
        classes = std::max(classes, number + 1);
        has_nan = has_nan || number == ClassRows::undecided;
      }
    }
    classes = std::max(classes, whole[2].values<std::int64_t>()[0]);
  }

  std::span<const std::int64_t> labels;
  std::span<const std::int64_t> predictions;
  std::int64_t classes = 2;
  bool has_nan = false;
};

inline Average resolved(Average average, std::int64_t classes) {
  if (average == Average::binary && classes > 2) {
    throw ValueError("Average::binary is for two classes, but there are {}; choose another 'average'", classes);
  }
  return average != Average::automatic ? average : classes > 2 ? Average::macro : Average::binary;
}

/// Any average but `micro`. A class whose weight is zero is left out.
inline Tensor averaged(Average average, const std::vector<double>& scores, const std::vector<double>& weights) {
  if (average == Average::none) return Tensor::of({std::ssize(scores)}, scores);
  if (average == Average::binary) return scores[1];
  double sum = 0;
  double total = 0;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (weights[i] > 0) sum += weights[i] * scores[i];
    total += weights[i];
  }
  return sum / total;
}

TENTER_BODY ScoreOptions ratio_score(const ClassScoreOptions& options, const char* name,
                                     double (*ratio)(const ClassCounts&)) {
  ScoreOptions score = score_of_decisions(options, name);
  score.function = [ratio, wanted = options.average](std::span<const Tensor> whole) -> Tensor {
    const Decisions decisions(whole);
    const Average average = resolved(wanted, decisions.classes);
    std::vector<ClassCounts> counts(static_cast<std::size_t>(decisions.classes));
    for (std::size_t row = 0; row < decisions.labels.size() && !decisions.has_nan; ++row) {
      const bool pooled = average == Average::micro;
      ++counts[pooled ? 0 : decisions.labels[row]].labelled;
      ++counts[pooled ? 0 : decisions.predictions[row]].predicted;
      if (decisions.labels[row] == decisions.predictions[row]) ++counts[pooled ? 0 : decisions.labels[row]].right;
    }
    std::vector<double> scores;
    std::vector<double> weights;
    for (const ClassCounts& n : counts) {
      scores.push_back(decisions.has_nan ? not_a_number : n.right > 0 ? ratio(n) : 0);
      const bool counts_once = decisions.has_nan || (average != Average::weighted && n.labelled + n.predicted > 0);
      weights.push_back(counts_once ? 1 : n.labelled);
    }
    return averaged(average, scores, weights);
  };
  return score;
}

TENTER_BODY ScoreOptions confusion_score(const ClassScoreOptions& options) {
  if (options.average != Average::automatic && options.average != Average::none) {
    throw ValueError("ConfusionMatrix: it has no average; leave 'average' out");
  }
  ScoreOptions score = score_of_decisions(options, "confusion");
  score.several_values = true;
  score.function = [](std::span<const Tensor> whole) {
    const Decisions decisions(whole);
    Tensor matrix(DType::float64, {decisions.classes, decisions.classes});
    const auto cells = matrix.mutable_values<double>();
    if (decisions.has_nan) std::fill(cells.begin(), cells.end(), not_a_number);
    for (std::size_t row = 0; row < decisions.labels.size() && !decisions.has_nan; ++row) {
      ++cells[decisions.labels[row] * decisions.classes + decisions.predictions[row]];
    }
    return matrix;
  };
  return score;
}

TENTER_BODY ScoreOptions auc_score(const ClassScoreOptions& options) {
  if (options.threshold) throw ValueError("RocAuc: it tries every threshold; leave 'threshold' out");
  ScoreOptions score = class_score(options, "auc");
  score.condense = [](std::span<const Tensor> batch) {
    if (!is_floating(batch[0].dtype())) throw ValueError("it needs logits or probabilities, not predicted classes");
    const ClassRows rows(batch[0], batch[1], false);
    return std::vector<Tensor>{rows.labels(), rows.scores()};
  };
  score.function = [wanted = options.average](std::span<const Tensor> whole) -> Tensor {
    const auto labels = whole[0].values<std::int64_t>();
    const ClassRanking ranking(whole[1]);
    const std::int64_t classes = std::max<std::int64_t>(2, whole[1].shape()[1]);
    // For two classes scikit-learn has the one curve of class 1, whatever the average.
    const Average average = classes == 2 && wanted != Average::none ? Average::binary : resolved(wanted, classes);
    std::vector<std::pair<double, bool>> rows;
    std::vector<double> scores;
    std::vector<double> weights;
    for (std::int64_t each = 0; each < classes; ++each) {
      for (std::int64_t row = 0; row < std::ssize(labels); ++row)
        rows.emplace_back(ranking(row, each), labels[row] == each);
      if (average == Average::micro) continue;
      scores.push_back(area_under_curve(rows));
      weights.push_back(
          average == Average::weighted ? static_cast<double>(std::count(labels.begin(), labels.end(), each)) : 1);
      rows.clear();
    }
    return average == Average::micro ? area_under_curve(rows) : averaged(average, scores, weights);
  };
  return score;
}

}  // namespace detail

#endif

}  // namespace tenter
