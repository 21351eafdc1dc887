// Stops training once a value no longer changes.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tenter/stock/metric_watcher.hpp"

namespace tenter {

/// Give `relative`, `absolute` or both: a change within either is small.
struct StopOnConvergenceOptions {
  /// A node or a published scalar.
  std::string metric{};
  /// As a share of the reading before.
  std::optional<double> relative{};
  std::optional<double> absolute{};
  /// How many small changes in a row it takes.
  std::int64_t patience = 1;
  /// When to look. If empty, a node joins each run, and every published reading counts.
  Every every{};
};

/// A change from or to a value that is not finite is never small. The verdict survives a restart.
template <class B = Graph>
class StopOnConvergence : public MetricWatcher<B> {
  using Base = MetricWatcher<B>;

 public:
  using Options = StopOnConvergenceOptions;
  explicit StopOnConvergence(Options options)
      : Base(options.metric, options.every, "StopOnConvergence"), options_(std::move(options)) {
    if (!options_.relative && !options_.absolute) throw ValueError("StopOnConvergence: give 'relative' or 'absolute'");
    if (!(options_.relative.value_or(0) >= 0 && options_.absolute.value_or(0) >= 0)) {
      throw ValueError("StopOnConvergence: a tolerance is negative or NaN");
    }
    if (options_.patience < 1) {
      throw ValueError("StopOnConvergence: patience must be at least 1, not {}", options_.patience);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  /// A node's value may differ between workers, and the chief's decides.
  bool chief_only() const override { return true; }
  std::string state_key() const override { return "StopOnConvergence(" + options_.metric + ")"; }
  void state(State& state) override {
    Base::state(state);
    state.setting("relative", options_.relative);
    state.setting("absolute", options_.absolute);
    state.setting("patience", options_.patience);
    state("previous", previous_);
    state("small_changes", small_changes_);
  }

  void setup_graph() override {
    Base::setup_graph();
    node_ = options_.every.empty() ? this->context().find(options_.metric) : std::nullopt;
    previous_.reset();
    small_changes_ = 0;
  }

  void before_train() override {
    if (this->context().session().options().lift_stop && small_changes_ >= options_.patience) small_changes_ = 0;
    if (!node_) Base::before_train();
    stop_if_converged();
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (node_) return {*node_};
    return Base::before_run(context);
  }
  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (node_) return values.tensor().has_value() ? on_reading(values.scalar(), context.step()) : void();
    // In the user's own loop a node exists only once it has been published, unless another piece has asked for it.
    if (options_.every.empty() && !context.metrics().latest(options_.metric)) node_ = context.find(options_.metric);
    if (node_) return on_reading(context.session().run(*node_).scalar(), context.step());
    Base::after_run(context, values);
  }
  void trigger_step() override {
    if (!node_) Base::trigger_step();
  }
  void trigger() override {
    if (!node_) Base::trigger();
  }
  void end(SessionRunContext<B>& context) override {
    if (!node_) Base::end(context);
  }

 private:
  void on_reading(double value, std::int64_t) override {
    small_changes_ = previous_ && is_small(*previous_, value) ? small_changes_ + 1 : 0;
    previous_ = value;
    stop_if_converged();
  }

  bool is_small(double before, double after) const {
    const double change = std::abs(after - before);
    return all_finite(change) && ((options_.absolute && change <= *options_.absolute) ||
                                  (options_.relative && change <= *options_.relative * std::abs(before)));
  }

  void stop_if_converged() const {
    if (small_changes_ < options_.patience) return;
    this->context().request_stop(fmt::format("'{}' has converged at {:.6g}", options_.metric, *previous_));
  }

  Options options_;
  /// Set if the readings come with the runs.
  std::optional<detail::NodeOf<B>> node_;
  std::optional<double> previous_;
  std::int64_t small_changes_ = 0;
};

}  // namespace tenter
