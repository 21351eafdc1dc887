// Ends training as `diverged` when a value is NaN or infinite.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/stock/guard/detail/non_finite_feed.hpp"

namespace tenter {

struct NanTensorHookOptions {
  /// They join each run. NaN or infinity in one ends training as `diverged`.
  std::vector<NodeName> names{"loss"};
  /// Throws `NanLossError`; otherwise the step finishes and `end` is sent.
  bool fail_on_nan_loss = true;
};

/// The update of the run that gave the value has been applied. No saver saves that state.
template <class B = Graph>
class NanTensorHook : public SessionRunHook<B> {
 public:
  using Options = NanTensorHookOptions;
  explicit NanTensorHook(Options options = {}) : options_(std::move(options)) {
    detail::require_names("NanTensorHook", options_.names);
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override {
    state.setting("names", detail::key_with_names("", options_.names));
    state.setting("fail_on_nan_loss", options_.fail_on_nan_loss);
  }
  void begin(SessionRunContext<B>& context) override { nodes_ = detail::find_nodes(context, options_.names); }
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {nodes_}; }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Tensor value = values.tensor(i);
      if (all_finite(value)) continue;
      const std::string why = fmt::format("'{}' is not finite: {}{}", nodes_[i].name(), to_string(value, 8),
                                          detail::non_finite_feed(context));
      context.request_stop(why, Reason::diverged);
      if (options_.fail_on_nan_loss) throw NanLossError(why);
    }
  }

 private:
  Options options_;
  std::vector<detail::NodeOf<B>> nodes_;
};

}  // namespace tenter
