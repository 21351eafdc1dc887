// Precision, recall, F1, the area under the ROC curve and the confusion matrix, as scikit-learn defines them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/stock/evaluate/score.hpp"

#ifdef TENTER_CORE_BODIES
#include "tenter/stock/evaluate/detail/class_rows.hpp"
#include "tenter/stock/evaluate/detail/decisions.hpp"
#include "tenter/stock/evaluate/detail/label_columns.hpp"
#include "tenter/stock/evaluate/detail/roc_curve.hpp"
#endif

namespace tenter {

/// How the classes' own scores become the result. In multi-label data each label is a class.
enum class Average {
  automatic,  ///< `binary` for two classes, and `macro` for more; for multi-label data `micro`, but `macro` in `RocAuc`
  binary,     ///< that of class 1; for multi-label data that is `micro`
  macro,      ///< their mean
  weighted,   ///< their mean, each counting as often as it is the label
  micro,      ///< one score of all classes' decisions together
  none,       ///< a vector, with one for each class
  samples,    ///< the mean of the examples' own scores, for multi-label data only
};

/// The results equal scikit-learn's with `zero_division=0`: an absent class has 0, and is left out of the mean if it is
/// neither a label nor a prediction. A NaN among the scores makes the result NaN. `RocAuc` keeps all scores in memory,
/// and the others only counts.
///
/// **Multi-label data.** As in scikit-learn, scores and labels that are both [examples, labels], with labels of 0 and
/// 1, have a column for each label, and a label that is absent counts in the mean. Unless there is a `threshold`,
/// labels with exactly one 1 in every row of the set are one-hot classes.
///
///     F1({.scores = logits, .labels = tags, .average = Average::macro, .threshold = 0})
struct ClassScoreOptions {
  /// Logits or probabilities, with the classes on the last axis; one number for each label, for two classes; or the
  /// predicted classes as integers.
  NodeName scores{};
  /// Class numbers, one-hot rows, or a 0 or 1 for each label.
  /// An example may have several, as for tokens.
  NodeName labels{};
  Average average = Average::automatic;
  /// Where there is one number for each label: over this, it means class 1. `RocAuc` takes none.
  /// It is needed there: 0 for logits, and 0.5 for probabilities.
  std::optional<double> threshold{};
  /// If empty: "precision", "recall", "f1", "auc" or "confusion".
  std::string name{};
  /// Whether the last axis has a column for each label. Set it to false for [examples, tokens] of two classes. With
  /// over two axes, an average that depends on it is refused until it is set.
  std::optional<bool> multi_label{};
  /// A label that marks the examples or tokens which do not count, such as padding. It is for class numbers, and not
  /// for one-hot rows or multi-label data.
  std::optional<std::int64_t> ignore{};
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
/// half. A class that is never the label, or always, has NaN. Multi-label scores are ranked as they are.
struct RocAuc : Score {
  explicit RocAuc(const ClassScoreOptions& options) : Score(detail::auc_score(options)) {}
};

/// A row for each label, and a column for each prediction.
///
/// It is published as a table, for TensorBoard's text tab; with over 100 classes, as a list of the cells that are not
/// 0.
struct ConfusionMatrix : Score {
  explicit ConfusionMatrix(const ClassScoreOptions& options) : Score(detail::confusion_score(options)) {}
};

#ifdef TENTER_CORE_BODIES

namespace detail {

inline ScoreOptions class_score(const ClassScoreOptions& options, const char* name) {
  if (options.scores.empty() || options.labels.empty()) {
    throw ValueError("the score '{}' needs both 'scores' and 'labels'", name);
  }
  if (options.ignore && options.multi_label == true) {
    throw ValueError("the score '{}': 'ignore' is for one class to a label, not for 'multi_label'", name);
  }
  constexpr const char* averages[] = {"automatic", "binary", "macro", "weighted", "micro", "none", "samples"};
  return {.name = options.name.empty() ? name : options.name,
          .inputs = {options.scores, options.labels},
          .several_values = options.average == Average::none,
          .settings = fmt::format("{{.average = {}{}{}{}}}", averages[static_cast<int>(options.average)],
                                  options.threshold ? fmt::format(", .threshold = {}", *options.threshold) : "",
                                  options.multi_label ? fmt::format(", .multi_label = {}", *options.multi_label) : "",
                                  options.ignore ? fmt::format(", .ignore = {}", *options.ignore) : ""),
          .rises = true};
}

/// `LabelColumns::of_batch`, and a check that the batch can be what `multi_label` and `ignore` say.
inline Tensor columns_of_batch(const Tensor& scores, const Tensor& labels, const ClassScoreOptions& options) {
  Tensor columns = LabelColumns::of_batch(scores, labels);
  if (options.ignore) {
    if (options.multi_label.has_value() || !is_floating(scores.dtype()) || columns.at(0) < 2)
      return {columns.dtype(), columns.shape()};
    throw ValueError(
        "its scores and labels are both {}, but 'ignore' is not for one-hot or multi-label data; for tokens or pixels "
        "of two classes, set 'multi_label' to false",
        to_string(scores.shape()));
  }
  if (options.multi_label == true && columns.at(0) == 0) {
    throw ValueError("with 'multi_label', scores and labels must both be [examples, labels], but they are {} and {}",
                     to_string(scores.shape()), to_string(labels.shape()));
  }
  return columns;
}

/// The number of labels of an example, or 0 unless the set is multi-label data. `can_be` says whether its values allow
/// that. `Average::binary` pools all decisions, which needs no columns.
inline std::size_t label_count(const Tensor& batches, bool can_be, std::optional<bool> multi_label, Average average) {
  const LabelColumns columns(batches);
  if (multi_label == true && columns.count == 0) throw ValueError("the number of labels differs between batches");
  if (multi_label == true && !can_be)
    throw InvalidArgumentError("with 'multi_label', labels and predictions are 0 or 1");
  return can_be && average != Average::binary && columns.are_labels(multi_label)
             ? static_cast<std::size_t>(columns.count)
             : 0;
}

inline CountTable count_groups(std::span<const std::int64_t> labels, std::span<const std::int64_t> predictions,
                               std::int64_t columns, Average average) {
  CountTable groups;
  for (std::int64_t first = 0; first < std::ssize(labels); first += columns) {
    CountTable::Key example{};
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t labelled = labels[first + column] == 1 ? 1 : 0;
      const std::int64_t predicted = predictions[first + column] == 1 ? 1 : 0;
      example = {example[0] + labelled, example[1] + predicted, example[2] + labelled * predicted};
      if (average != Average::samples && labelled + predicted > 0)
        ++groups.counts[{average == Average::micro ? 0 : column, labelled, predicted}];
    }
    if (average == Average::samples) ++groups.counts[example];
  }
  return groups;
}

inline ScoreOptions score_of_decisions(const ClassScoreOptions& options, const char* name, bool keeps_mistakes) {
  ScoreOptions score = class_score(options, name);
  score.condense = [options, keeps_mistakes](std::span<const Tensor> batch) {
    const Tensor columns = columns_of_batch(batch[0], batch[1], options);
    const bool one_score_a_row = options.threshold || !is_floating(batch[0].dtype()) || options.multi_label == true;
    const ClassRows rows(batch[0], batch[1], one_score_a_row, options.ignore);
    const Tensor decisions = rows.decisions(options.threshold);
    const auto labels = rows.labels().values<std::int64_t>();
    const auto predictions = decisions.values<std::int64_t>();
    const std::int64_t column_count = rows.width() == 1 ? LabelColumns(columns).count : 0;
    const bool is_pooled = options.average == Average::automatic || options.average == Average::binary;
    const CountTable groups = column_count > 0 && !is_pooled
                                  ? count_groups(labels, predictions, column_count, options.average)
                                  : CountTable();
    return std::vector<Tensor>{count_pairs(labels, predictions, keeps_mistakes).rows(), groups.rows(),
                               Tensor(rows.width()), columns};
  };
  score.merge = [](std::span<const Tensor> kept) {
    return std::vector<Tensor>{CountTable(kept[kept_pairs]).rows(), CountTable(kept[kept_groups]).rows(),
                               kept[kept_width], kept[kept_columns]};
  };
  return score;
}

/// For data with one class to a row.
inline Average resolved(Average average, std::int64_t classes) {
  if (average == Average::samples) {
    throw ValueError(
        "Average::samples is for multi-label data, but this has one class for each label; choose another 'average'");
  }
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

/// Multi-label data is scored in groups of its elements: one group, one for each example, or one for each label.
struct LabelGroups {
  std::size_t count() const {
    return average == Average::micro ? 1 : average == Average::samples ? size / labels : labels;
  }
  std::size_t of(std::size_t element) const {
    return average == Average::micro ? 0 : average == Average::samples ? element / labels : element % labels;
  }

  Average average;
  std::size_t size;
  std::size_t labels;
};

using Ratio = double (*)(const ClassCounts&);

inline Tensor ratio_of_classes(const Decisions& decisions, Average average, Ratio ratio) {
  std::vector<ClassCounts> counts(static_cast<std::size_t>(decisions.classes));
  const auto counts_of = [&](std::int64_t number) -> ClassCounts& {
    return counts[average == Average::micro ? 0 : number];
  };
  for (const auto& [pair, times] : decisions.pairs.counts) {
    if (decisions.has_nan) break;
    const auto count = static_cast<double>(times);
    if (pair[0] != no_class) counts_of(pair[0]).labelled += count;
    if (pair[1] != no_class) counts_of(pair[1]).predicted += count;
    if (pair[0] == pair[1]) counts_of(pair[0]).right += count;
  }
  std::vector<double> scores;
  std::vector<double> weights;
  for (const ClassCounts& n : counts) {
    scores.push_back(decisions.has_nan ? not_a_number : n.right > 0 ? ratio(n) : 0);
    const bool counts_once = decisions.has_nan || (average != Average::weighted && n.labelled + n.predicted > 0);
    weights.push_back(counts_once ? 1 : n.labelled);
  }
  return averaged(average, scores, weights);
}

inline Tensor ratio_of_labels(const Decisions& decisions, Average average, std::size_t labels, Ratio ratio) {
  std::vector<ClassCounts> counts(average == Average::samples ? 0 : average == Average::micro ? 1 : labels);
  std::vector<double> weights(counts.size(), 1);
  bool has_labels = false;
  for (const auto& [key, times] : decisions.groups.counts) {
    const auto count = static_cast<double>(times);
    if (average == Average::samples) {
      counts.push_back({static_cast<double>(key[0]), static_cast<double>(key[1]), static_cast<double>(key[2])});
      weights.push_back(count);
      continue;
    }
    const auto [column, labelled, predicted] = key;
    if (labelled == 1) counts[column].labelled += count;
    if (predicted == 1) counts[column].predicted += count;
    if (labelled == 1 && predicted == 1) counts[column].right += count;
    has_labels = has_labels || labelled == 1;
  }
  std::vector<double> scores(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    scores[i] = decisions.has_nan ? not_a_number : counts[i].right > 0 ? ratio(counts[i]) : 0;
    if (average == Average::weighted && has_labels) weights[i] = counts[i].labelled;
  }
  return averaged(average, scores, weights);
}

TENTER_BODY ScoreOptions ratio_score(const ClassScoreOptions& options, const char* name, Ratio ratio) {
  ScoreOptions score = score_of_decisions(options, name, false);
  score.function = [ratio, wanted = options.average, multi_label = options.multi_label](std::span<const Tensor> whole) {
    const Decisions decisions(whole);
    // Pooled, the decisions have the same score whether they are those of labels, of tokens or of pixels.
    const Average average = wanted == Average::automatic && decisions.are_yes_or_no ? Average::binary : wanted;
    const std::size_t labels = label_count(whole[kept_columns], decisions.are_yes_or_no, multi_label, average);
    return labels > 0 ? ratio_of_labels(decisions, average, labels, ratio)
                      : ratio_of_classes(decisions, resolved(average, decisions.classes), ratio);
  };
  return score;
}

TENTER_BODY ScoreOptions confusion_score(const ClassScoreOptions& options) {
  if (options.average != Average::automatic && options.average != Average::none) {
    throw ValueError("ConfusionMatrix: it has no average; leave 'average' out");
  }
  if (options.multi_label == true) {
    throw ValueError(
        "ConfusionMatrix: it is for one class to a label; for each of several labels, use Precision and Recall with "
        "Average::none");
  }
  ScoreOptions score = score_of_decisions(options, "confusion", true);
  score.several_values = true;
  score.function = [](std::span<const Tensor> whole) {
    Decisions decisions(whole);
    if (decisions.has_nan) decisions.pairs.counts.clear();
    return lazy_tensor(std::make_unique<SparseMatrix>(decisions.classes, std::move(decisions.pairs),
                                                      decisions.has_nan ? not_a_number : 0));
  };
  return score;
}

/// `scores` is [rows, width], and `labels` has each row's class.
inline Tensor auc_of_classes(const Tensor& scores, std::span<const std::int64_t> labels, Average wanted) {
  const ClassRanking ranking(scores);
  const std::int64_t classes = std::max<std::int64_t>(2, scores.shape()[1]);
  Average average = resolved(wanted, classes);
  // For two classes scikit-learn has the one curve of class 1, whatever the average.
  if (classes == 2 && average != Average::none) average = Average::binary;
  std::vector<std::pair<double, bool>> rows;
  std::vector<double> areas;
  std::vector<double> weights;
  for (std::int64_t each = 0; each < classes; ++each) {
    for (std::int64_t row = 0; row < std::ssize(labels); ++row)
      rows.emplace_back(ranking(row, each), labels[row] == each);
    if (average == Average::micro) continue;
    areas.push_back(area_under_curve(rows));
    weights.push_back(average == Average::weighted ? static_cast<double>(std::count(labels.begin(), labels.end(), each))
                                                   : 1);
    rows.clear();
  }
  return average == Average::micro ? area_under_curve(rows) : averaged(average, areas, weights);
}

inline Tensor auc_of_labels(const Tensor& scores, std::span<const std::int64_t> labels, const LabelGroups& groups) {
  std::vector<std::vector<std::pair<double, bool>>> rows(groups.count());
  std::vector<double> positives(groups.count());
  bool has_nan = false;
  for (std::size_t i = 0; i < groups.size; ++i) {
    const double score = scores.at(static_cast<std::int64_t>(i));
    rows[groups.of(i)].emplace_back(score, labels[i] == 1);
    if (labels[i] == 1) ++positives[groups.of(i)];
    has_nan = has_nan || is_nan(score);
  }
  std::vector<double> areas(rows.size(), not_a_number);
  if (!has_nan) std::transform(rows.begin(), rows.end(), areas.begin(), area_under_curve);
  return averaged(groups.average, areas,
                  groups.average == Average::weighted ? positives : std::vector<double>(rows.size(), 1));
}

/// The place of the 1 in each row of `width` labels. Empty unless every row has exactly one.
inline std::vector<std::int64_t> one_hot_classes(std::span<const std::int64_t> labels, std::int64_t width) {
  std::vector<std::int64_t> classes;
  for (auto row = labels.begin(); width > 1 && row != labels.end(); row += width) {
    if (std::count(row, row + width, 1) != 1) return {};
    classes.push_back(std::find(row, row + width, 1) - row);
  }
  return classes;
}

TENTER_BODY ScoreOptions auc_score(const ClassScoreOptions& options) {
  if (options.threshold) throw ValueError("RocAuc: it tries every threshold; leave 'threshold' out");
  ScoreOptions score = class_score(options, "auc");
  // Labels of the scores' shape are kept one by one: only the whole set shows whether they are one-hot.
  score.condense = [options](std::span<const Tensor> batch) {
    if (!is_floating(batch[0].dtype())) throw ValueError("it needs logits or probabilities, not predicted classes");
    const Tensor columns = columns_of_batch(batch[0], batch[1], options);
    const ClassRows rows(batch[0], batch[1], true, options.ignore);
    return std::vector<Tensor>{rows.labels(), rows.scores(), columns};
  };
  score.function = [wanted = options.average, multi_label = options.multi_label](std::span<const Tensor> whole) {
    require_labels(whole[0]);
    const auto labels = whole[0].values<std::int64_t>();
    const Tensor& scores = whole[1];
    const std::int64_t width = multi_label == true ? 0 : LabelColumns(whole[2]).count;
    if (const std::vector<std::int64_t> classes = one_hot_classes(labels, width); !classes.empty()) {
      return auc_of_classes(scores.reshaped({std::ssize(classes), width}), classes, wanted);
    }
    // With one score for each label, `micro` is the one curve of them all.
    const bool one_score_each = scores.shape()[1] == 1;
    const Average average = wanted == Average::micro && one_score_each ? Average::binary : wanted;
    const std::size_t count = label_count(whole[2], one_score_each, multi_label, average);
    if (count == 0) return auc_of_classes(scores, labels, average);
    return auc_of_labels(scores, labels,
                         {average == Average::automatic ? Average::macro : average, labels.size(), count});
  };
  return score;
}

}  // namespace detail

#endif

}  // namespace tenter
