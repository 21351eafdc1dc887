// Stops training when the model says so.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

struct StopOnFlagOptions {
  /// Fetched with each run. A flag is set when any of its elements is not zero.
  std::vector<NodeName> names{};
};

template <class B = Graph>
class StopOnFlag : public SessionRunHook<B> {
 public:
  using Options = StopOnFlagOptions;
  explicit StopOnFlag(Options options) : names_(std::move(options.names)) {
    detail::require_names("StopOnFlag", names_);
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Stage stage() const override { return Stage::decide; }
  void state(State& state) override { state.setting("names", detail::key_with_names("", names_)); }
  void begin(SessionRunContext<B>& context) override { nodes_ = detail::find_nodes(context, names_); }
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {nodes_}; }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    for (std::size_t k = 0; k < names_.size(); ++k) {
      const Tensor flag = values.tensor(k);
      if (!flag.has_value() && !context.publication(nodes_[k]))
        throw ValueError("'{}' is an update, which has no value", names_[k].str());
      for (std::int64_t i = 0; i < flag.size(); ++i) {
        if (flag.at(i) != 0) return context.request_stop(fmt::format("'{}' is set", names_[k].str()));
      }
    }
  }

 private:
  std::vector<NodeName> names_;
  std::vector<detail::NodeOf<B>> nodes_;
};

}  // namespace tenter
