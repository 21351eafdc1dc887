// The curves that `add_defaults` records of its `names`: each point is the mean since the one before.
#pragma once

#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/stock/detail/scalar_means.hpp"

namespace tenter::detail {

template <class B>
class MeanCurves : public SessionRunHook<B> {
 public:
  MeanCurves(std::vector<NodeName> names, const Every& every) : names_(std::move(names)), every_(every) {
    require_period(every, "add_defaults");
  }

  Timing timing() const override { return {.every = every_, .at_end = true, .moment = Moment::after_run}; }

  void declare(Declarations& declarations) override {
    for (const auto& scalar : means_.all()) {
      if (scalar.node) declarations.mirrors(scalar.name);
    }
    declarations.nothing_else(*this);
  }

  void state(State& state) override {
    for (auto& scalar : means_.all()) state(scalar.name, scalar.mean);
  }

  void begin(SessionRunContext<B>& context) override { means_.open(context, names_); }

  void after_create_session(SessionRunContext<B>& context) override {
    means_.pass_over(context);
    epoch_is_replayed_ = context.finished_epochs() < context.epoch_num();
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (std::exchange(epoch_is_replayed_, false)) means_.pass_over(context);
    return {means_.fetches()};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    means_.add(context, values);
  }

  /// For what the code below the user's inner loop has published, which a checkpoint must hold.
  void after_epoch(SessionRunContext<B>& context) override {
    if (std::exchange(epoch_is_replayed_, false)) means_.pass_over(context);
    for (auto& scalar : means_.all()) {
      const ValueOf<B>* value = scalar.node ? scalar.fresh.take(context, *scalar.node) : nullptr;
      if (value) scalar.mean.add(context, *value);
    }
  }

  void tick(SessionRunContext<B>& context) override {
    for (auto& scalar : means_.all()) {
      const std::optional<double> mean = scalar.mean.take_among_workers(context);
      if (mean) context.metrics().scalar(scalar.name, *mean, MetricOrigin::training);
    }
  }

 private:
  std::vector<NodeName> names_;
  Every every_;
  ScalarMeans<B> means_;
  bool epoch_is_replayed_ = false;
};

}  // namespace tenter::detail
