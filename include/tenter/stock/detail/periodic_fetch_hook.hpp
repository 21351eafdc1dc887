// The base of hooks that now and then add fetches to the training run, and report their values.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/cadence.hpp"
#include "tenter/core/hook.hpp"

namespace tenter::detail {

/// A run that reaches the period unforeseen has fetched nothing, so the report comes from the run after it.
template <class B>
class PeriodicFetchHook : public SessionRunHook<B> {
 public:
  bool needs_steps() const override { return cadence_.needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }

  void state(State& state) override {
    state("cadence", cadence_);
    if (!cadence_.needs_epochs()) return;
    state("holding", holding_);
    for (std::size_t i = 0; i < values_.size(); ++i) state("held/" + std::to_string(i), values_[i]);
  }

  void begin(SessionRunContext<B>& context) override {
    nodes_ = find_nodes(context);
    values_.assign(nodes_.size(), Tensor());
    holding_ = false;
    cadence_.reset();
  }

  void after_create_session(SessionRunContext<B>& context) override { cadence_.start(context); }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    // Any step may be the last of an epoch whose length is not known.
    const bool may_close =
        cadence_.needs_epochs() && !context.steps_per_epoch() && context.epoch_num() % cadence_.every().epochs == 0;
    if (may_close || cadence_.due_next(context)) return {nodes_};
    return {};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (values.empty()) return;
    const bool due = cadence_.due(context);
    if (due || cadence_.due_epoch(context)) hold(values);
    if (due) report_held(context);
  }

  void after_epoch(SessionRunContext<B>& context) override {
    if (holding_ && cadence_.due_epoch(context)) report_held(context);
  }

 protected:
  explicit PeriodicFetchHook(const Cadence& cadence) : cadence_(cadence) {}

  virtual std::vector<NodeOf<B>> find_nodes(SessionRunContext<B>& context) = 0;
  /// One value for each node.
  virtual void report(SessionRunContext<B>& context, std::span<const Tensor> values) = 0;

  void report_by_side_run(SessionRunContext<B>& context) {
    hold(context.session().run(nodes_));
    report_held(context);
  }

 private:
  template <class Results>
  void hold(const Results& results) {
    for (std::size_t i = 0; i < values_.size(); ++i) values_[i] = results.tensor(i).owned();
    holding_ = true;
  }

  void report_held(SessionRunContext<B>& context) {
    report(context, values_);
    for (Tensor& value : values_) value = Tensor();
    holding_ = false;
    cadence_.mark(context);
  }

  Cadence cadence_;
  std::vector<NodeOf<B>> nodes_;
  std::vector<Tensor> values_;
  bool holding_ = false;
};

}  // namespace tenter::detail
