// Which numbers a random op draws in a run.
//
// Each op has a counter, which advances with the updates that the op feeds. A run that only samples leaves that alone,
// and takes a number from a count that the graph's ops share. So no sampling changes the noise that training gets.
#pragma once

#include <cstdint>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/rules.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/detail/random_stream.hpp"

namespace tenter::detail {

/// It starts at zero also in a run that was saved without it.
inline Node add_random_counter(Graph& graph, const char* name) {
  const Node counter = graph.variable(name, 0, {.is_weight = false});
  data(counter).role = VariableRole::random_counter;
  data(counter).if_not_saved = 0;
  return counter;
}

class RandomDraw {
 public:
  /// Adds the op's counter, so call it inside a scope of the op's own.
  explicit RandomDraw(Graph& graph)
      : counter_(add_random_counter(graph, "counter")),
        stream_(graph.seed(), counter_.name()),
        is_alike_on_workers_(notes(graph).transforming != nullptr) {
    save_rules_version(graph);
    NodeData*& sampling_runs = notes(graph).sampling_runs;
    if (!sampling_runs) sampling_runs = &data(add_random_counter(graph, "/graph/sampling_runs"));
  }

  /// It must be the op's first input.
  Node counter() const { return counter_; }

  RandomStream stream_for_run(const Inputs& in) const {
    Runtime& run = runtime(in);
    RandomStream stream = stream_.fork(in[0].values<std::int64_t>()[0]);
    if (run.evaluating) return run.evaluation_run == 0 ? stream : stream.fork(-run.evaluation_run - 1);
    if (run.rank > 0 && !run.old_rules && !is_alike_on_workers_) stream = stream.fork(for_workers).fork(run.rank);
    if (!run.sampling || !run.sampling_runs) return stream;
    if (run.sampling_run == 0) {
      // Atomic, since sessions on several threads may sample one graph.
      run.sampling_run = increment_atomically(run.sampling_runs->mutable_values<std::int64_t>()[0]);
    }
    return stream.fork(for_sampling).fork(run.sampling_run);
  }

 private:
  /// Forks that no evaluation reaches.
  static constexpr std::int64_t for_workers = INT64_MIN;
  static constexpr std::int64_t for_sampling = INT64_MIN + 1;

  Node counter_;
  RandomStream stream_;
  /// Noise that a transform adds to averaged gradients must be the same everywhere, or the weights would drift apart.
  bool is_alike_on_workers_;
};

}  // namespace tenter::detail
