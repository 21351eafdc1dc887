// A periodic hook that adds fetches to the training run that is due, and ticks with their values.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/stock/periodic.hpp"

namespace tenter::detail {

/// A run that reaches the period unforeseen has fetched nothing, so the tick comes from the run after it.
template <class B>
class FetchingHook : public PeriodicHook<B> {
 public:
  void state(State& state) override {
    this->kept_state(state);
    if (!this->cadence().needs_epochs()) return;
    state("holding", holding_);
    for (std::size_t i = 0; i < values_.size(); ++i)
      state.per_worker(fmt::format("held/{}", i), values_[i], ShareOut::chief);
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    const Cadence& cadence = this->cadence();
    // Any step may be the last of an epoch whose length is not known.
    const bool may_close =
        cadence.needs_epochs() && !context.steps_per_epoch() && context.epoch_num() % cadence.every().epochs == 0;
    if (may_close || cadence.due_next(context)) return {nodes_};
    return {};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (values.empty()) return;
    const bool due = this->cadence().due(context);
    if (due || this->cadence().due_epoch(context)) hold(values);
    if (due) tick_with_held(context);
  }

  void after_step(SessionRunContext<B>&) override {}
  void after_epoch(SessionRunContext<B>& context) override {
    if (holding_ && this->cadence().due_epoch(context)) tick_with_held(context);
  }
  void trigger_epoch(SessionRunContext<B>&) override {}

 protected:
  using PeriodicHook<B>::PeriodicHook;

  /// In `begin`.
  void fetch(SessionRunContext<B>& context, std::vector<NodeOf<B>> nodes) {
    PeriodicHook<B>::begin(context);
    nodes_ = std::move(nodes);
    values_ = std::vector<Tensor>(nodes_.size());
    holding_ = false;
  }
  const std::vector<NodeOf<B>>& nodes() const { return nodes_; }
  /// In `tick`: one for each node.
  std::span<const Tensor> values() const { return values_; }

  void tick_by_side_run(SessionRunContext<B>& context) {
    hold(context.session().run(nodes_));
    tick_with_held(context);
  }

 private:
  template <class Results>
  void hold(const Results& results) {
    for (std::size_t i = 0; i < values_.size(); ++i) values_[i] = results.tensor(i).owned();
    holding_ = true;
  }

  void tick_with_held(SessionRunContext<B>& context) {
    this->tick_and_mark(context);
    for (Tensor& value : values_) value = Tensor();
    holding_ = false;
  }

  std::vector<NodeOf<B>> nodes_;
  std::vector<Tensor> values_;
  bool holding_ = false;
};

}  // namespace tenter::detail
