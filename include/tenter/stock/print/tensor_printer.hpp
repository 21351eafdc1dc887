// Prints nodes after each run, for debugging.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tenter/core/callback.hpp"
#include "tenter/core/detail/node_list.hpp"

namespace tenter {

struct TensorPrinterOptions {
  std::vector<NodeName> names{};
  /// Larger tensors are cut short after this many elements.
  std::int64_t max_elements = 32;
};

/// One line a node, as in "step 3: w = [0.5, 1]". To print less often, wrap it in a `PeriodicCallback`.
template <class B = Graph>
class TensorPrinter : public Callback<B> {
 public:
  using Options = TensorPrinterOptions;
  explicit TensorPrinter(Options options) : options_(std::move(options)) {
    detail::require_names("TensorPrinter", options_.names);
    if (options_.max_elements < 1) {
      throw ValueError("TensorPrinter: max_elements must be at least 1, not {}", options_.max_elements);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void setup_graph() override { nodes_ = this->get_tensors_maybe_in_tower(options_.names); }
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {nodes_}; }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    for (std::size_t i = 0; i < values.size(); ++i) {
      context.log().info("step {}: {} = {}", context.step(), nodes_[i].name(),
                         to_string(values.tensor(i), options_.max_elements));
    }
  }

 private:
  Options options_;
  std::vector<detail::NodeOf<B>> nodes_;
};

}  // namespace tenter
