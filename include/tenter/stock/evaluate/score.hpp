// A score of a whole data set, which no mean over batches gives.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/metrics.hpp"
#include "tenter/stock/evaluate/predict.hpp"

namespace tenter {

struct ScoreOptions {
  /// `InferenceRunner` publishes it under its prefix and this.
  std::string name{};
  /// The nodes that it is computed from.
  std::vector<NodeName> inputs{};
  /// Gets each input's values for the whole set, joined along the first axis. A scalar result is published as it is, a
  /// vector as `name`/0, `name`/1..., and a matrix as a table in text.
  std::function<Tensor(std::span<const Tensor>)> function{};
  /// Optional, to save memory: turns one batch's values into those that are kept, and that `function` then gets.
  std::function<std::vector<Tensor>(std::span<const Tensor>)> condense{};
  /// Set it unless the result is a scalar. Then a misspelt metric is not ruled out before step one.
  bool several_values = false;
  /// Optional: the choices that `function` was made with, as text. A relaunch in which it differs says so.
  std::string settings{};
  /// A higher result is the better one, so a watcher of it needs no `mode`.
  bool rises = false;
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
  Tensor result();

 private:
  [[noreturn]] void rethrow_with_name() const;

  const ScoreOptions* options_;
  std::vector<GatheredRows> columns_;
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
    return tally.result();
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

TENTER_BODY void detail::ScoreTally::keep(std::span<const Tensor> condensed) {
  try {
    if (columns_.empty()) columns_.resize(condensed.size());
    if (columns_.size() != condensed.size()) throw ValueError("'condense' must give as many tensors for every batch");
    for (std::size_t i = 0; i < condensed.size(); ++i) {
      columns_[i].add(condensed[i], options_->condense ? options_->name : options_->inputs[i].str());
    }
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
  std::vector<Tensor> whole(columns_.size());
  for (std::size_t i = 0; i < whole.size(); ++i) whole[i] = columns_[i].take();
  const Tensor result = options_->function(whole);
  if (!result.has_value() || result.shape().rank() > 2) {
    throw ValueError("the score '{}' must give a number, a vector or a matrix", options_->name);
  }
  if (options_->several_values) return result.owned();
  if (result.size() == 1) return result.scalar();
  throw ValueError("the score '{}' gives {} values; set its 'several_values'", options_->name, result.size());
}

TENTER_BODY void detail::publish_score(Metrics& metrics, const std::string& tag, const Tensor& result) {
  const Shape& shape = result.shape();
  if (shape.rank() == 0) return metrics.scalar(tag, result.scalar());
  if (shape.rank() == 1) {
    for (std::int64_t i = 0; i < shape[0]; ++i) metrics.scalar(fmt::format("{}/{}", tag, i), result.at(i));
    return;
  }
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
