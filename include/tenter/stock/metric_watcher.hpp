// The base of callbacks that act on a metric: it hands them each reading once, and notices a name that is wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/callback.hpp"
#include "tenter/stock/detail/reading_collector.hpp"

namespace tenter {

/// Override `on_reading`, and `state` for your own fields. No override need call this class's.
///
/// The name is a tag if the caller, an evaluation or a piece that declares it publishes that. With no period every
/// reading of a tag counts, and with one the newest. A reading scores the weights as they were when it was published.
///
/// Otherwise the name is a node, and the period is an epoch unless one is given:
/// - One that depends on the batch, or a value that every update publishes, is judged by its mean over the period.
/// - A value that is published now and then is read once, at the end of its step.
/// - Any other is computed at the end of the period, by a side run.
///
/// A name that matches nothing is a `NotFoundError`: before step one where a trainer runs a graph's train op and every
/// piece has declared its tags, and otherwise at the end, after one warning.
template <class B = Graph>
class MetricWatcher : public Callback<B> {
 public:
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return false; }
  Timing timing() const override { return {.every = every_, .at_end = !every_.empty()}; }

  detail::AnyHook* base_part() final {
    collector_.serve(this->name(), [this](std::optional<double> value) { return wants_weights(value); });
    return &collector_;
  }

  void trigger_epoch() override {}

  void tick(SessionRunContext<B>& context) final {
    for (detail::Reading& reading : collector_.take(context)) {
      kept_weights_ = std::move(reading.weights);
      on_reading(reading.value, reading.step);
      kept_weights_.clear();
    }
  }

 protected:
  /// What a node gives where there is no period.
  enum class NodeValues { by_epoch, each_run };

  /// `owner` names the piece in errors.
  explicit MetricWatcher(std::string metric, const Every& every = {}, std::string_view owner = "a metric watcher",
                         NodeValues node_values = NodeValues::by_epoch)
      : every_(every), collector_(std::move(metric), node_values == NodeValues::each_run) {
    if (this->metric().empty()) throw ValueError("{}: 'metric' is empty; name the one to watch", owner);
    if (!every.empty()) detail::require_period(every, owner);
  }

  /// `step` is the one that the value was published at.
  virtual void on_reading(double value, std::int64_t step) = 0;

  /// Whether `on_reading` would keep the weights of such a reading. The value is empty where it is not known yet.
  virtual bool wants_weights(std::optional<double> /*value*/) const { return false; }
  /// In `on_reading`: a copy of the weights that the reading scores. If it is empty, they are still the context's
  /// `scored_weights()`, and stay so until the savers have acted.
  StateDict take_kept_weights() { return std::exchange(kept_weights_, {}); }

  const std::string& metric() const { return collector_.metric(); }

 private:
  Every every_;
  detail::ReadingCollector<B> collector_;
  StateDict kept_weights_;
};

}  // namespace tenter
