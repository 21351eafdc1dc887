// Reads a batch of a classifier's scores and labels, in each of the forms that they come in.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "tenter/core/detail/non_finite.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter::detail {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A row is whatever has one label: an example, or a token or pixel of one.
class ClassRows {
 public:
  /// A row whose scores hold a NaN has this in place of a class.
  static constexpr std::int64_t undecided = -1;

  /// With `one_score_a_row`, labels of the scores' own shape are one for each element, and not one-hot rows.
  /// The rows whose label is `ignore` are left out, which may leave none.
  ClassRows(const Tensor& scores, const Tensor& labels, bool one_score_a_row, std::optional<std::int64_t> ignore);

  /// How many scores a row has.
  std::int64_t width() const { return width_; }
  /// int64 [rows]
  const Tensor& labels() const { return labels_; }
  /// [rows, width]
  Tensor scores() const { return scores_.reshaped({labels_.size(), width_}); }
  /// int64 [rows]: the class of the first highest score, or whether the only score is over `threshold`. Integer scores
  /// are the classes already.
  Tensor decisions(std::optional<double> threshold) const;

 private:
  static std::int64_t class_number(double value, const char* what);
  void read_one_hot(const Tensor& labels);
  /// Takes those rows out of `scores_`, and returns the labels of the others.
  Tensor drop_rows(const Tensor& labels, std::int64_t ignore);

  Tensor scores_;
  Tensor labels_;
  std::int64_t width_ = 1;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY ClassRows::ClassRows(const Tensor& scores, const Tensor& labels, bool one_score_a_row,
                                 std::optional<std::int64_t> ignore)
    : scores_(scores) {
  // Padded to its longest, a batch of empty texts has no row.
  const bool has_no_row = ignore && scores.has_value() && labels.has_value() && labels.size() == 0;
  if (!has_no_row && (scores.size() == 0 || labels.size() == 0))
    throw ValueError("its scores or its labels have no value");
  const Shape& shape = scores.shape();
  const std::int64_t last_axis = shape.rank() > 0 ? shape[shape.rank() - 1] : 1;
  if (shape == labels.shape() && shape.rank() > 1 && last_axis > 1 && !one_score_a_row) {
    width_ = last_axis;
    read_one_hot(labels);
    return;
  }
  if (has_no_row ? shape != labels.shape() : scores.size() != labels.size()) width_ = last_axis;
  if (scores.size() != labels.size() * width_) {
    throw ValueError("scores of shape {} do not go with labels of shape {}; the classes must be on the last axis",
                     to_string(shape), to_string(labels.shape()));
  }
  const Tensor counted = ignore ? drop_rows(labels, *ignore) : labels;
  labels_.reset(DType::int64, {counted.size()});
  const auto numbers = labels_.mutable_values<std::int64_t>();
  for (std::int64_t row = 0; row < counted.size(); ++row) {
    numbers[row] = class_number(counted.at(row), "label");
    if (width_ > 1 && numbers[row] >= width_) {
      throw InvalidArgumentError("a label is {}, but there are scores for {} classes", numbers[row], width_);
    }
    if (width_ == 1 && numbers[row] > 1 && is_floating(scores.dtype())) {
      throw InvalidArgumentError("a label is {}, but one score for each label tells only 0 from 1", numbers[row]);
    }
  }
}

TENTER_BODY Tensor ClassRows::drop_rows(const Tensor& labels, std::int64_t ignore) {
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < labels.size(); ++row) {
    if (is_nan(labels.at(row)) || labels.at(row) != static_cast<double>(ignore)) rows.push_back(row);
  }
  const auto pick = [&](const Tensor& all, std::int64_t width) {
    Tensor picked(all.dtype(), {std::ssize(rows), width});
    const std::size_t size = width * element_size(all.dtype());
    for (std::size_t i = 0; i < rows.size(); ++i)
      std::memcpy(picked.mutable_bytes().data() + i * size, all.bytes().data() + rows[i] * size, size);
    return picked;
  };
  scores_ = pick(scores_, width_);
  return pick(labels, 1);
}

TENTER_BODY void ClassRows::read_one_hot(const Tensor& labels) {
  labels_.reset(DType::int64, {labels.size() / width_});
  const auto numbers = labels_.mutable_values<std::int64_t>();
  for (std::int64_t row = 0; row < labels_.size(); ++row) {
    std::int64_t zeros = 0;
    numbers[row] = undecided;
    for (std::int64_t i = 0; i < width_; ++i) {
      zeros += labels.at(row * width_ + i) == 0 ? 1 : 0;
      if (labels.at(row * width_ + i) == 1) numbers[row] = i;
    }
    if (zeros == width_ - 1 && numbers[row] != undecided) continue;
    throw InvalidArgumentError(
        "its labels have the scores' shape {}, but are not one-hot; give class numbers or, if each score is a "
        "decision of its own, as for several labels an example, a 'threshold': 0 for logits, 0.5 for probabilities",
        to_string(labels.shape()));
  }
}

TENTER_BODY std::int64_t ClassRows::class_number(double value, const char* what) {
  constexpr double most_classes = 1 << 24;
  if (is_finite(value) && value >= 0 && value < most_classes && value == std::floor(value)) {
    return static_cast<std::int64_t>(value);
  }
  throw InvalidArgumentError("a {} is {}; classes are numbered 0, 1, 2...", what, value);
}

TENTER_BODY Tensor ClassRows::decisions(std::optional<double> threshold) const {
  if (threshold && width_ > 1) {
    throw ValueError("it has a 'threshold', but {} scores for each label, of which the highest decides", width_);
  }
  if (!threshold && width_ == 1 && is_floating(scores_.dtype())) {
    throw ValueError("it has one score for each label, so give it a 'threshold': 0 for logits, 0.5 for probabilities");
  }
  Tensor decisions(DType::int64, {labels_.size()});
  const auto classes = decisions.mutable_values<std::int64_t>();
  for (std::int64_t row = 0; row < decisions.size(); ++row) {
    const auto score = [&](std::int64_t i) { return scores_.at(row * width_ + i); };
    if (width_ == 1) classes[row] = threshold ? (score(0) > *threshold ? 1 : 0) : class_number(score(0), "prediction");
    for (std::int64_t i = 0; i < width_ && classes[row] != undecided; ++i) {
      if (width_ > 1 && score(i) > score(classes[row])) classes[row] = i;
      if (is_nan(score(i))) classes[row] = undecided;
    }
  }
  return decisions;
}

#endif

}  // namespace tenter::detail
