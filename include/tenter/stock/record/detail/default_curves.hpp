// The curves that `add_defaults` records unasked: each learning rate, the speed and the memory.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tenter/stock/periodic.hpp"
#include "tenter/stock/record/detail/cost_curves.hpp"

namespace tenter::detail {

/// A rate is the one that the step used. The speed is in examples, over all workers, where the size of a batch can be
/// told, and otherwise in steps. A tag that anything else publishes is left to that.
template <class B>
class DefaultCurves : public PeriodicHook<B> {
 public:
  explicit DefaultCurves(const Every& every) : PeriodicHook<B>(every, "add_defaults") {}

  void declare(Declarations& declarations) override {
    for (const Curve& curve : curves_) declarations.mirrors(curve.tag);
    CostCurves::declare(declarations);
    declarations.nothing_else(*this);
  }
  Timing timing() const override { return {.every = PeriodicHook<B>::timing().every, .at_end = true}; }
  /// After the observers, which may publish the same tags.
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return true; }
  void state(State& state) override {
    for (Curve& curve : curves_) state(curve.tag, curve.published);
    for (std::size_t i = first_rate; i < curves_.size(); ++i) state("used/" + curves_[i].tag, curves_[i].value);
  }

  void begin(SessionRunContext<B>& context) override {
    curves_ = {{"examples/sec"}, {"steps/sec"}};
    if constexpr (has_optional_member<B>("parameters")) {
      for (const ParameterInfo& info : context.backend().parameters()) {
        if (info.kind == ParameterKind::rate) curves_.push_back({info.name});
      }
    }
  }
  void after_create_session(SessionRunContext<B>& context) override {
    start_window(context);
    if (!context.restored()) read_rates(context);
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    examples_ += context.batch_size();
    // Now, since a schedule may have moved on by the time of the tick.
    read_rates(context);
  }

 private:
  struct Curve {
    std::string tag;
    double value = 0;
    std::int64_t published = 0;
  };
  enum { examples_a_second, steps_a_second, first_rate };

  void read_rates(const SessionRunContext<B>& context) {
    if constexpr (requires { context.backend().parameter(""); }) {
      for (std::size_t i = first_rate; i < curves_.size(); ++i) {
        curves_[i].value = context.backend().parameter(curves_[i].tag);
      }
    }
  }

  void tick(SessionRunContext<B>& context) override {
    if (context.step() == 0 || context.stop_reason() == Reason::diverged) return;
    for (std::size_t i = first_rate; i < curves_.size(); ++i) publish(context.metrics(), curves_[i]);
    const double seconds = (context.clock().now() - window_time_).count();
    costs_.publish(context.metrics(), context.clock(), seconds, context.worker_count());
    const std::int64_t done = examples_ > 0 ? examples_ * context.worker_count() : context.step() - window_step_;
    if (seconds > 0 && done > 0) {
      Curve& speed = curves_[examples_ > 0 ? examples_a_second : steps_a_second];
      speed.value = static_cast<double>(done) / seconds;
      publish(context.metrics(), speed);
    }
    start_window(context);
  }

  static void publish(Metrics& metrics, Curve& curve) {
    if (metrics.latest(curve.tag).value_or(MetricReading()).count != curve.published) return;
    metrics.scalar(curve.tag, curve.value, MetricOrigin::training);
    ++curve.published;
  }

  void start_window(const SessionRunContext<B>& context) {
    window_time_ = context.clock().now();
    window_step_ = context.step();
    examples_ = 0;
    costs_.start_window(context.metrics());
  }

  std::vector<Curve> curves_;
  CostCurves costs_;
  Seconds window_time_{};
  std::int64_t window_step_ = 0;
  std::int64_t examples_ = 0;
};

}  // namespace tenter::detail
