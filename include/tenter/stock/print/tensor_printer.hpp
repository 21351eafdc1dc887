// Prints nodes after each run, for debugging.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/run/process_tensors.hpp"

namespace tenter {

struct TensorPrinterOptions {
  std::vector<NodeName> names{};
  /// Larger tensors are cut short after this many elements.
  std::int64_t max_elements = 32;
};

/// One line a node, as in "step 3: w = [0.5, 1]". To print less often, wrap it in a `PeriodicCallback`.
template <class B = Graph>
class TensorPrinter : public ProcessTensors<B> {
 public:
  using Options = TensorPrinterOptions;

  explicit TensorPrinter(const Options& options) : ProcessTensors<B>(printing(options)) {}

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }

 private:
  static ProcessTensorsOptions<B> printing(const Options& options) {
    detail::require_names("TensorPrinter", options.names);
    if (options.max_elements < 1) {
      throw ValueError("TensorPrinter: max_elements must be at least 1, not {}", options.max_elements);
    }
    return {options.names, [options](SessionRunContext<B>& context, const SessionRunValues<B>& values) {
              for (std::size_t i = 0; i < values.size(); ++i) {
                context.log().info("step {}: {} = {}", context.step(), context.node(options.names[i]).name(),
                                   to_string(values.tensor(i), options.max_elements));
              }
            }};
  }
};

}  // namespace tenter
