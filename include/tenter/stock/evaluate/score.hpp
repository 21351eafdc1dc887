// A score of a whole data set, which no mean over batches gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/detail/non_finite.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/stock/evaluate/predict.hpp"

namespace tenter {

struct ScoreOptions {
  /// `InferenceRunner` publishes it under its prefix and this.
  std::string name{};
  /// The nodes that it is computed from.
  std::vector<NodeName> inputs{};
  /// Gets each input's values for the whole set, joined along the first axis. A scalar result is published as it is, a
  /// vector as `name`/0, `name`/1..., and a matrix as a table in text. One of over 10,000 cells, most of which are 0,
  /// becomes a list of the others.
  std::function<Tensor(std::span<const Tensor>)> function{};
  /// Optional, to save memory: turns one batch's values into those that are kept, and that `function` then gets.
  std::function<std::vector<Tensor>(std::span<const Tensor>)> condense{};
  /// Set it unless the result is a scalar. Then a misspelt metric is not ruled out before step one.
  bool several_values = false;
  /// Optional: the choices that `function` was made with, as text. A relaunch in which it differs says so.
  std::string settings{};
  /// A higher result is the better one, so a watcher of it needs no `mode`.
  bool rises = false;
  /// Optional, so that memory need not grow with the set: gets what has been kept so far, joined, whenever that has
  /// doubled. It returns as many tensors to keep instead, such as the sum of rows of counts.
  std::function<std::vector<Tensor>(std::span<const Tensor>)> merge{};
};

namespace detail {

/// One evaluation of a score.
class ScoreTally {
 public:
  explicit ScoreTally(const ScoreOptions& options) : options_(&options) {}
  std::size_t input_count() const { return options_->inputs.size(); }
  void add(std::span<const Tensor> batch) { keep(condense(batch)); }
  /// The halves of `add`. The first may give views of `batch`.
  std::vector<Tensor> condense(std::span<const Tensor> batch) const;
  void keep(std::span<const Tensor> condensed);
  /// It may be lazy.
  Tensor result();

 private:
  void append(std::span<const Tensor> rows);
  std::vector<Tensor> take_all();
  std::size_t byte_count() const;
  [[noreturn]] void rethrow_with_name() const;

  const ScoreOptions* options_;
  std::vector<GatheredRows> columns_;
  std::size_t bytes_after_merge_ = 0;
};

void publish_score(Metrics& metrics, const std::string& tag, const Tensor& result);

}  // namespace detail

/// For `InferenceRunner`'s `scores`. The stock ones are in classification_scores.hpp.
class Score {
 public:
  explicit Score(ScoreOptions options);
  const ScoreOptions& options() const { return options_; }

  /// The score of every example of `input`, outside any `InferenceRunner`.
  template <class B>
  Tensor over(Session<B>& session, const std::type_identity_t<InferenceInput<B>>& input) const {
    detail::ScoreTally tally(options_);
    detail::run_over<B>(session, input, options_.inputs, [&](std::span<const Tensor> batch) { tally.add(batch); });
    return tally.result().owned();
  }

 private:
  ScoreOptions options_;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY Score::Score(ScoreOptions options) : options_(std::move(options)) {
  if (options_.name.empty() || options_.inputs.empty() || !options_.function) {
    throw ValueError("Score: give it a 'name', its 'inputs' and a 'function'");
  }
}

TENTER_BODY std::vector<Tensor> detail::ScoreTally::condense(std::span<const Tensor> batch) const {
  try {
    return options_->condense ? options_->condense(batch) : std::vector(batch.begin(), batch.end());
  } catch (...) {
    rethrow_with_name();
  }
}

TENTER_BODY void detail::ScoreTally::append(std::span<const Tensor> rows) {
  if (columns_.empty()) columns_.resize(rows.size());
  if (columns_.size() != rows.size())
    throw ValueError("'condense' must give as many tensors for every batch{}",
                     options_->merge ? ", and so must 'merge'" : "");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    columns_[i].add(rows[i], options_->condense ? options_->name : options_->inputs[i].str());
  }
}

TENTER_BODY std::vector<Tensor> detail::ScoreTally::take_all() {
  std::vector<Tensor> joined(columns_.size());
  for (std::size_t i = 0; i < joined.size(); ++i) joined[i] = columns_[i].take();
  return joined;
}

TENTER_BODY std::size_t detail::ScoreTally::byte_count() const {
  std::size_t bytes = 0;
  for (const GatheredRows& column : columns_) bytes += column.byte_count();
  return bytes;
}

TENTER_BODY void detail::ScoreTally::keep(std::span<const Tensor> condensed) {
  try {
    append(condensed);
    if (!options_->merge || byte_count() <= 2 * bytes_after_merge_) return;
    const std::vector<Tensor> joined = take_all();
    append(options_->merge(joined));
    bytes_after_merge_ = byte_count();
  } catch (...) {
    rethrow_with_name();
  }
}

TENTER_BODY void detail::ScoreTally::rethrow_with_name() const {
  try {
    throw;
  } catch (const OutOfRangeError& error) {  // which would pass for the end of the input
    throw InvalidArgumentError("the score '{}': {}", options_->name, error.what());
  } catch (Error& error) {
    error.locate(fmt::format("the score '{}'", options_->name));
    throw;
  }
}

TENTER_BODY Tensor detail::ScoreTally::result() {
  const std::vector<Tensor> whole = take_all();
  const Tensor result = options_->function(whole);
  if (!result.has_value() || result.shape().rank() > 2) {
    throw ValueError("the score '{}' must give a number, a vector or a matrix", options_->name);
  }
  if (options_->several_values) return result.borrows() ? result.clone() : result;
  if (result.size() == 1) return result.scalar();
  throw ValueError("the score '{}' gives {} values; set its 'several_values'", options_->name, result.size());
}

namespace detail {

/// Markdown for the cells of a matrix that are not 0, or where it starts with NaN, not that. Empty if over a fifth are.
inline std::string list_of_cells(const Tensor& matrix) {
  const std::int64_t width = matrix.shape()[1];
  std::string list = "| row | column | value |\n|---|---|---|";
  std::int64_t place = 0;
  std::int64_t room = matrix.size() / 5;
  bool starts_with_nan = false;
  dispatch(matrix.dtype(), [&]<class T>(T) {
    for_each_run<T>(matrix, [&](std::span<const T> cells) {
      for (const T cell : cells) {
        const auto value = static_cast<double>(cell);
        if (place == 0) starts_with_nan = is_nan(value);
        const bool is_listed = is_nan(value) ? !starts_with_nan : starts_with_nan || value != 0;
        if (is_listed) --room;
        if (is_listed && room >= 0) list += fmt::format("\n| {} | {} | {} |", place / width, place % width, value);
        ++place;
      }
    });
  });
  return room < 0 ? "" : fmt::format("{}\n| all others | | {} |", list, starts_with_nan ? "nan" : "0");
}

}  // namespace detail

TENTER_BODY void detail::publish_score(Metrics& metrics, const std::string& tag, const Tensor& result) {
  const Shape& shape = result.shape();
  if (shape.rank() == 0) return metrics.scalar(tag, result.scalar());
  if (shape.rank() == 1) {
    for (std::int64_t i = 0; i < shape[0]; ++i) metrics.scalar(fmt::format("{}/{}", tag, i), result.at(i));
    return;
  }
  constexpr std::int64_t most_cells_to_draw = 10'000;
  std::string list = result.size() > most_cells_to_draw ? list_of_cells(result) : "";
  if (!list.empty()) return metrics.text(tag, std::move(list));
  // Markdown, which TensorBoard draws as a table.
  std::string table = "| |";
  std::string rule = "\n|---|";
  for (std::int64_t column = 0; column < shape[1]; ++column) {
    table += fmt::format(" {} |", column);
    rule += "---|";
  }
  table += rule;
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    table += fmt::format("\n| {} |", row);
    for (std::int64_t i = row * shape[1]; i < (row + 1) * shape[1]; ++i) table += fmt::format(" {} |", result.at(i));
  }
  metrics.text(tag, std::move(table));
}

#endif

}  // namespace tenter
