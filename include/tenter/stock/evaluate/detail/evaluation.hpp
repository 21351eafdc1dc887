// The sums of one evaluation. What a batch gives can be computed on one worker and added on another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenter/core/state.hpp"
#include "tenter/stock/evaluate/detail/batch_mean.hpp"
#include "tenter/stock/evaluate/score.hpp"

namespace tenter::detail {

/// What is kept of one batch.
struct BatchResult {
  void state(State& state);

  std::int64_t examples = 0;
  std::vector<BatchMean::Term> means{};
  std::vector<std::vector<Tensor>> scores{};
};

struct Evaluation {
  /// `values` holds each mean's inputs, and then each score's.
  BatchResult condense(std::span<const Tensor> values, std::int64_t batch_examples) const;
  /// In the order of the batches, so that the bits do not depend on who computed them.
  void add(const BatchResult& batch);
  /// `by_worker[k % workers]` holds batch k under its number, unless it had no example.
  void add_all(std::vector<StateDict>& by_worker, std::int64_t batches);

  std::vector<BatchMean> means{};
  std::vector<ScoreTally> scores{};
  std::int64_t examples = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void BatchResult::state(State& state) {
  state("examples", examples);
  for (std::size_t i = 0; i < means.size(); ++i) state(fmt::format("mean {}", i), means[i]);
  for (std::size_t i = 0; i < scores.size(); ++i) {
    State score = state.child(fmt::format("score {}", i));
    std::size_t count = scores[i].size();
    score("count", count);
    scores[i].resize(count);
    for (std::size_t j = 0; j < count; ++j) score(fmt::format("{}", j), scores[i][j]);
  }
}

TENTER_BODY BatchResult Evaluation::condense(std::span<const Tensor> values, std::int64_t batch_examples) const {
  BatchResult batch{batch_examples};
  for (const BatchMean& mean : means) {
    mean.condense(values, batch.means);
    values = values.subspan(mean.inputs().size());
  }
  for (const ScoreTally& score : scores) {
    batch.scores.push_back(score.condense(values.first(score.input_count())));
    values = values.subspan(score.input_count());
  }
  return batch;
}

TENTER_BODY void Evaluation::add(const BatchResult& batch) {
  std::span<const BatchMean::Term> terms = batch.means;
  for (BatchMean& mean : means) {
    mean.add(terms, batch.examples);
    terms = terms.subspan(mean.inputs().size());
  }
  for (std::size_t i = 0; i < scores.size(); ++i) scores[i].keep(batch.scores[i]);
  examples += batch.examples;
}

TENTER_BODY void Evaluation::add_all(std::vector<StateDict>& by_worker, std::int64_t batches) {
  std::size_t terms = 0;
  for (const BatchMean& mean : means) terms += mean.inputs().size();
  for (std::int64_t number = 0; number < batches; ++number) {
    BatchResult batch;
    batch.means.resize(terms);
    batch.scores.resize(scores.size());
    const StateDict& source = by_worker[static_cast<std::size_t>(number) % by_worker.size()];
    State::restoring_from(source)(fmt::format("{}", number), batch);
    if (batch.examples > 0) add(batch);
  }
}

#endif

}  // namespace tenter::detail
