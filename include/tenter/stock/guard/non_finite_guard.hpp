// Ends a run whose loss or state has gone non-finite, or takes it back to the last checkpoint.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/finite_check.hpp"
#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/guard/detail/device_watch.hpp"
#include "tenter/stock/guard/detail/non_finite_feed.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter {

struct NonFiniteGuardOptions {
  /// Fetched and checked in every run. For a value on a GPU, the host hears the verdict when the state is checked.
  std::vector<NodeName> names{};
  /// When the weights and the optimizer's state are checked, besides after each epoch, before each save and at the end.
  Every every{.steps = 100};
  /// How often one launch may go back to the last checkpoint before it gives up.
  int rollbacks = 0;
  /// Called with 1, 2... on every worker, once the checkpoint is restored. A resume is exact, so unless the fault was a
  /// passing one, this must change something.
  std::function<void(int)> after_rollback{};
};

/// It throws nothing: the outcome is `diverged`, and that state is not saved.
///
/// Unlike `NanTensorHook`, it notices a finite loss with an infinite gradient.
template <class B = Graph>
class NonFiniteGuard : public PeriodicHook<B> {
 public:
  using Options = NonFiniteGuardOptions;
  explicit NonFiniteGuard(Options options = {})
      : PeriodicHook<B>(options.every, "NonFiniteGuard"), options_(std::move(options)) {
    if (options_.rollbacks < 0) throw ValueError("NonFiniteGuard: rollbacks is negative ({})", options_.rollbacks);
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::guard);
    declarations.nothing_else(*this);
  }
  Stage stage() const override { return Stage::decide; }
  void state(State& state) override {
    state.setting("names", detail::key_with_names("", options_.names));
    state.setting("rollbacks", options_.rollbacks);
  }

  void begin(SessionRunContext<B>& context) override {
    nodes_ = detail::find_nodes(context, options_.names);
    finite_.start(context.trained_state());
    rollbacks_ = 0;
    tripped_ = closing_ = false;
  }

  void after_create_session(SessionRunContext<B>& context) override {
    finite_.start(context.trained_state(), context.restored());
    watches_.assign(nodes_.size(), {});
    checked_ = false;
    if (options_.rollbacks > 0 && context.worker_count() > 1 && context.on_all_workers()) agree_with_workers(context);
    if (std::exchange(tripped_, false) && options_.after_rollback) options_.after_rollback(rollbacks_);
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {nodes_}; }
  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    checked_ = closing_ = false;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (watches_[i].add(values[i], context.step())) continue;
      if (!all_finite(values.tensor(i))) trip(context, nodes_[i].name(), detail::non_finite_feed(context));
    }
    if (context.steps_remaining() == 0) check_devices(context);  // at the end it would be too late to roll back
  }

  void trigger_epoch(SessionRunContext<B>& context) override { check_state(context); }
  bool may_save(SessionRunContext<B>& context) override {
    check_state(context);
    return !tripped_;
  }
  void after_loop(SessionRunContext<B>& context) override { end(context); }
  void suspend(SessionRunContext<B>& context) override { end(context); }
  void end(SessionRunContext<B>& context) override {
    closing_ = true;
    check_state(context);
  }

 private:
  void tick(SessionRunContext<B>& context) override { check_state(context); }

  /// The fault may have shown in one worker's share alone, but all must make the same change.
  void agree_with_workers(SessionRunContext<B>& context) {
    for (const StateDict& theirs : context.gather({{"tripped", tripped_}, {"rollbacks", rollbacks_}})) {
      tripped_ = tripped_ || theirs.at("tripped").scalar() != 0;
      rollbacks_ = std::max(rollbacks_, static_cast<int>(theirs.at("rollbacks").scalar()));
    }
  }

  void check_devices(SessionRunContext<B>& context) {
    for (std::size_t i = 0; i < watches_.size(); ++i) {
      const std::optional<std::int64_t> since = watches_[i].take_fault();
      if (!since) continue;
      const std::string cause = fmt::format(" (it went so in step {} or later)", *since);
      // A preempted run need only not save: its relaunch is the roll-back that it would have had by now.
      if (context.stop_reason() != Reason::preempted || rollbacks_ == options_.rollbacks) {
        trip(context, nodes_[i].name(), cause);
      } else if (!std::exchange(tripped_, true)) {
        context.log().warn("'{}' is not finite{}; a relaunch goes back to the last checkpoint", nodes_[i].name(),
                           cause);
      }
    }
  }

  void check_state(SessionRunContext<B>& context) {
    if (tripped_ || std::exchange(checked_, true)) return;
    check_devices(context);
    if (tripped_) return;
    if (const auto fault = finite_.fault_in(context.trained_state())) trip(context, *fault);
  }

  void trip(SessionRunContext<B>& context, const std::string& name, const std::string& cause = "") {
    if (std::exchange(tripped_, true)) return;
    if (rollbacks_ < options_.rollbacks && !closing_) {
      context.log().warn("'{}' is not finite at step {}{}; rolling back ({} of {})", name, context.step(), cause,
                         ++rollbacks_, options_.rollbacks);
      return context.request_rollback();
    }
    const std::string tries = fmt::format(", after {} roll-back{}", rollbacks_, rollbacks_ == 1 ? "" : "s");
    context.request_stop(fmt::format("'{}' is not finite{}{}", name, cause, rollbacks_ > 0 ? tries : ""),
                         Reason::diverged);
  }

  Options options_;
  std::vector<detail::NodeOf<B>> nodes_;
  std::vector<detail::DeviceWatch<B>> watches_;
  detail::FiniteCheck finite_;
  /// Not saved: a roll-back would restore it.
  int rollbacks_ = 0;
  bool tripped_ = false;
  /// The state has been checked since the last run.
  bool checked_ = false;
  bool closing_ = false;
};

}  // namespace tenter
