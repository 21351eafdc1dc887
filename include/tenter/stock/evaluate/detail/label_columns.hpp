// Tells multi-label data, with a column for each label, from other scores and labels that have one shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// What the shapes of a set's batches say about columns of labels.
struct LabelColumns {
  /// What to keep of one batch: its last axis and its rank, or zeros unless scores and labels have one shape.
  static Tensor of_batch(const Tensor& scores, const Tensor& labels) {
    const Shape& shape = scores.shape();
    if (shape != labels.shape() || shape.rank() < 2) return Tensor::of<std::int64_t>({1, 2}, {0, 0});
    return Tensor::of<std::int64_t>({1, 2}, {shape[shape.rank() - 1], static_cast<std::int64_t>(shape.rank())});
  }

  /// `batches` joins what `of_batch` gave.
  explicit LabelColumns(const Tensor& batches) {
    const auto numbers = batches.values<std::int64_t>();
    count = numbers[0];
    is_matrix = numbers[1] == 2;
    for (std::size_t i = 0; i < numbers.size(); i += 2) {
      if (numbers[i] != count) count = 0;
    }
  }

  /// Whether each column is a label, for scores and labels that could be read so. `stated` is the user's word.
  bool are_labels(std::optional<bool> stated) const {
    if (stated) return *stated;
    if (count < 2) return false;
    if (is_matrix) return true;
    throw ValueError(
        "its scores and labels have over two axes, and the last may hold {} labels, or as many pixels or tokens of two "
        "classes; set 'multi_label' to true or false",
        count);
  }

  /// 0 if there are no columns, or if their number differs between batches, as that of padded tokens does.
  std::int64_t count = 0;
  bool is_matrix = false;
};

}  // namespace tenter::detail
