// The executor of a graph, as a session sees it. The work is done in runner.hpp.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "tenter/graph/node.hpp"

namespace tenter::detail {

template <class G>
class Runner;

/// A template, like the passes, so that a file which opens no session does not compile it.
template <class G>
class GraphExecutor {
 public:
  static constexpr std::size_t max_plans = 64;

  GraphExecutor(G& graph, const SessionOptions& options);
  ~GraphExecutor();

  void run(const RunRequest<Node, Tensor>& request, std::span<Tensor> results, RunMetadata& metadata);
  std::size_t cached_plans() const;

 private:
  std::unique_ptr<Runner<G>> runner_;
};

}  // namespace tenter::detail
