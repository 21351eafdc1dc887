// A periodic hook that adds fetches to the training run that is due, and ticks with their values.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/core/optional_members.hpp"

namespace tenter::detail {

/// A run that reaches the period unforeseen has fetched nothing, so the tick comes from the run after it.
template <class B>
class FetchingHook : public SessionRunHook<B> {
 public:
  Timing timing() const override { return {.every = every_, .moment = Moment::after_run}; }

  /// Values are held past their run only for a tick at the end of an epoch.
  void state(State& state) override {
    if (state.restoring()) holding_ = false;
    if (!holding_ && !state.restoring()) return;
    read_devices();
    state("holding", holding_);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      state.per_worker(fmt::format("held/{}", i), values_[i], ShareOut::chief);
    }
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (context.tick_is_coming()) return {nodes_};
    return {};
  }

  void after_run(SessionRunContext<B>&, const SessionRunValues<B>& values) override {
    if (!values.empty()) hold(values);
  }

  void tick(SessionRunContext<B>& context) final {
    if (!holding_) return context.postpone_tick();
    use_held(context);
  }

 protected:
  explicit FetchingHook(const Every& every) : every_(every) {}

  /// One value for each node.
  virtual void use(SessionRunContext<B>& context, std::span<const Tensor> values) = 0;

  /// In `begin`.
  void fetch(std::vector<NodeOf<B>> nodes) {
    nodes_ = std::move(nodes);
    values_ = std::vector<Tensor>(nodes_.size());
    on_device_.clear();
    holding_ = false;
  }

  const std::vector<NodeOf<B>>& nodes() const { return nodes_; }
  void use_side_run(SessionRunContext<B>& context) {
    hold(context.session().run(nodes_));
    use_held(context);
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

  void use_held(SessionRunContext<B>& context) {
    read_devices();
    use(context, values_);
    for (Tensor& value : values_) value = Tensor();
    holding_ = false;
  }

  Every every_;
  std::vector<NodeOf<B>> nodes_;
  std::vector<Tensor> values_;
  /// Those of `values_` that are read only if the tick comes.
  std::vector<std::pair<std::size_t, ValueOf<B>>> on_device_;
  bool holding_ = false;
};

}  // namespace tenter::detail
