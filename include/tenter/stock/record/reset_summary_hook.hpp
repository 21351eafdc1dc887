// Publishes streaming metrics window by window: it reads them, and then runs their reset op.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/stock/detail/side_update.hpp"
#include "tenter/stock/record/detail/summaries.hpp"

namespace tenter {

struct ResetSummaryHookOptions {
  /// Read by a side run, so they can need no feed. They are published as by `SummarySaverHook`.
  std::vector<NodeName> names{};
  /// The update that starts a new window. It must not advance the step.
  /// It also runs before the first step.
  NodeName reset{};
  Every every{};
  /// Also publishes the window that is open when training ends.
  bool at_end = false;
};

/// Each sample falls in exactly one window, and a resume goes on with the open one.
template <class B = Graph>
class ResetSummaryHook : public SessionRunHook<B> {
 public:
  using Options = ResetSummaryHookOptions;
  explicit ResetSummaryHook(Options options) : options_(std::move(options)) {
    detail::require_period(options_.every, "ResetSummaryHook");
    detail::require_names("ResetSummaryHook", options_.names);
    if (options_.reset.empty()) throw ValueError("ResetSummaryHook: 'reset' is empty; name the update that resets");
  }

  Timing timing() const override { return {.every = options_.every, .at_end = options_.at_end}; }

  void declare(Declarations& declarations) override {
    for (const detail::Summary& summary : summaries_) declarations.publishes(summary.tag);
    declarations.nothing_else(*this);
  }
  std::string state_key() const override { return detail::key_with_names("ResetSummaryHook", options_.names); }
  void state(State& state) override {
    state.setting("at_end", options_.at_end);
    state.setting("reset", options_.reset);
    state("window_open", window_open_);
  }

  void begin(SessionRunContext<B>& context) override {
    nodes_ = detail::find_nodes(context, options_.names);
    ops_ = context.template shared<detail::SummaryOps>("");
    summaries_ = ops_->summaries_of(context, options_.names);
    reset_ = context.node(options_.reset);
    window_open_ = false;
  }

  void after_create_session(SessionRunContext<B>& context) override {
    if (!std::exchange(window_open_, true)) reset(context);
  }

 private:
  void tick(SessionRunContext<B>& context) override {
    if (options_.every.from_first && !context.last_tick()) return;  // the first run only starts the window
    const auto results = context.session().run(nodes_);
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      summaries_[i].publish(context.metrics(), results.tensor(i), MetricOrigin::evaluation);
    }
    reset(context);
  }

  void reset(SessionRunContext<B>& context) const { detail::run_without_step(context, Fetches<B>(reset_)); }

  Options options_;
  std::vector<detail::NodeOf<B>> nodes_;
  std::shared_ptr<detail::SummaryOps> ops_;
  std::vector<detail::Summary> summaries_;
  detail::NodeOf<B> reset_{};
  bool window_open_ = false;
};

}  // namespace tenter
