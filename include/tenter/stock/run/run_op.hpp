// Runs extra updates: with each training run, or now and then between two steps.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tenter/core/callback.hpp"
#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/detail/side_update.hpp"

namespace tenter {

struct RunOpOptions {
  /// Updates that do not advance the step.
  std::vector<NodeName> names{};
  /// When they run by a side run, which sees the step's update but has no feeds.
  Every every{.epochs = 1};
  /// In place of `every`: they join each hooked run, and share its feeds.
  bool each_run = false;
  /// They also run before the first step. A resume does not repeat that.
  bool before_train = false;
};

template <class B = Graph>
class RunOp : public Callback<B> {
 public:
  using Options = RunOpOptions;
  explicit RunOp(Options options) : options_(std::move(options)) {
    const bool needs_period = !options_.each_run && !options_.before_train;
    if (needs_period || !options_.every.empty()) detail::require_period(options_.every, "RunOp");
    detail::require_names("RunOp", options_.names);
  }

  Timing timing() const override {
    return {.every = options_.each_run ? Every() : options_.every, .at_start = options_.before_train};
  }
  /// Without a period it does not run after each epoch either.
  void trigger_epoch() override {}

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  /// It changes variables, which every worker must do alike.
  bool chief_only() const override { return false; }
  std::string state_key() const override { return detail::key_with_names("RunOp", options_.names); }
  void state(State& state) override { state.setting("each_run", options_.each_run); }

  void setup_graph() override { updates_ = this->get_tensors_maybe_in_tower(options_.names); }

  SessionRunArgs<B> before_run(SessionRunContext<B>&) override {
    if (options_.each_run) return {updates_};
    return {};
  }

 private:
  void tick(SessionRunContext<B>& context) override { detail::run_without_step(context, updates_); }

  Options options_;
  Fetches<B> updates_;
};

}  // namespace tenter
