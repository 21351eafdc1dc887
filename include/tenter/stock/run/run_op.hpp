// Runs extra updates: with each training run, or now and then between two steps.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/detail/side_update.hpp"
#include "tenter/stock/periodic.hpp"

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
class RunOp : public TriggeredCallback<B> {
 public:
  using Options = RunOpOptions;
  explicit RunOp(Options options)
      : TriggeredCallback<B>(options.each_run || (options.before_train && options.every.empty())
                                 ? Cadence()
                                 : Cadence(options.every, "RunOp")),
        options_(std::move(options)) {
    detail::require_names("RunOp", options_.names);
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  /// It changes variables, which every worker must do alike.
  bool chief_only() const override { return false; }
  std::string state_key() const override { return detail::key_with_names("RunOp", options_.names); }
  void state(State& state) override {
    TriggeredCallback<B>::state(state);
    state.setting("each_run", options_.each_run);
  }

  void setup_graph() override {
    TriggeredCallback<B>::setup_graph();
    updates_ = this->get_tensors_maybe_in_tower(options_.names);
  }

  void before_train() override {
    TriggeredCallback<B>::before_train();
    if (options_.before_train && !this->cadence().last_step()) this->trigger();
  }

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
