// Makes one more run when training is over, and keeps its results.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

template <class B = Graph>
struct FinalOpsHookOptions {
  std::vector<NodeName> names{};
  Feeds<B> feeds{};
};

template <class B = Graph>
class FinalOpsHook : public SessionRunHook<B> {
 public:
  using Options = FinalOpsHookOptions<B>;
  explicit FinalOpsHook(Options options) : options_(std::move(options)) {
    detail::require_names("FinalOpsHook", options_.names);
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  /// Empty until training is over, and after an error or a preemption.
  const std::optional<RunResults<B>>& values() const { return values_; }

  /// The names are looked up now, so that a misspelt one does not wait for the end.
  void begin(SessionRunContext<B>& context) override {
    values_.reset();
    detail::find_nodes(context, options_.names);
    for (const auto& feed : options_.feeds) {
      if (feed.by_name()) context.node(feed.name());
    }
  }

  void end(SessionRunContext<B>& context) override { values_ = context.session().run(options_.names, options_.feeds); }

 private:
  Options options_;
  std::optional<RunResults<B>> values_;
};

}  // namespace tenter
