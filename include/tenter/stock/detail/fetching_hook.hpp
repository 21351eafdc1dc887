// A periodic hook that adds fetches to the training run that is due, and ticks with their values.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/optional_members.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter::detail {

/// A run that reaches the period unforeseen has fetched nothing, so the tick comes from the run after it.
template <class B>
class FetchingHook : public PeriodicHook<B> {
 public:
  void state(State& state) override {
    this->kept_state(state);
    if (!this->cadence().needs_epochs()) return;
    read_devices();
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
    on_device_.clear();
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
    on_device_.clear();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (is_on_device<B>(results[i])) {
        on_device_.emplace_back(i, results[i]);
      } else {
        values_[i] = results.tensor(i).owned();
      }
    }
    holding_ = true;
  }

  void read_devices() {
    for (const auto& [i, value] : on_device_) values_[i] = Tensor(B::to_host(value)).owned();
    on_device_.clear();
  }

  void tick_with_held(SessionRunContext<B>& context) {
    read_devices();
    this->tick_and_mark(context);
    for (Tensor& value : values_) value = Tensor();
    holding_ = false;
  }

  std::vector<NodeOf<B>> nodes_;
  std::vector<Tensor> values_;
  /// Those of `values_` that are read only if the tick comes.
  std::vector<std::pair<std::size_t, ValueOf<B>>> on_device_;
  bool holding_ = false;
};

}  // namespace tenter::detail
