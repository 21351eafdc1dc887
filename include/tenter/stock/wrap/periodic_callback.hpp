// Lets another piece see only every nth step, or every nth epoch.
#pragma once

#include <string>
#include <typeinfo>
#include <utility>

#include "tenter/core/cadence.hpp"
#include "tenter/stock/wrap/detail/gated_callback.hpp"

namespace tenter {

struct PeriodicCallbackOptions {
  /// In steps or time: all events of the step that reaches it. In epochs: all events of those epochs, and of the
  /// last step of the last epoch.
  Every every{};
};

/// Where gradients are accumulated, the piece sees every run of that step, and one `trigger_step`.
template <class B = Graph>
class PeriodicCallback : public detail::GatedCallback<B> {
  using Moment = typename detail::GatedCallback<B>::Moment;

 public:
  using Options = PeriodicCallbackOptions;

  /// Takes a callback or a hook, as an rvalue or a shared_ptr.
  template <detail::Piece Given>
  PeriodicCallback(Given&& piece, const Options& options)
      : detail::GatedCallback<B>(std::in_place, std::forward<Given>(piece)),
        cadence_(options.every, "PeriodicCallback") {}

  std::string display_name() const override { return "PeriodicCallback-" + this->inner().display_name(); }
  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }
  bool helps_chief() const override { return typeid(*this) == typeid(PeriodicCallback) && this->inner().helps_chief(); }
  bool needs_steps() const override { return cadence_.needs_steps() || this->inner().needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs() || this->inner().needs_epochs(); }
  void state(State& state) override {
    State own = state.child("periodic_callback");
    own("cadence", cadence_);
    own("in_step", in_step_);
    this->inner().state(state);
  }

  void setup_graph() override {
    cadence_.reset();
    in_step_ = false;
    ProxyCallback<B>::setup_graph();
  }
  void before_train() override {
    cadence_.start(this->context());
    this->inner().before_train();
  }
  void trigger_step() override {
    const bool reached = reached_period();
    detail::GatedCallback<B>::trigger_step();
    if (reached) cadence_.mark(this->context());
    in_step_ = false;
  }

 private:
  bool enabled(Moment moment) override {
    const SessionRunContext<B>& context = this->context();
    if (moment == Moment::run) in_step_ = in_step_ || cadence_.due_next(context);
    if (epoch_is_enabled()) return true;
    if (moment == Moment::epoch_start) return cadence_.due_next(context);
    if (moment == Moment::run) return in_step_;
    return moment == Moment::step_end ? reached_period() : cadence_.last_step() == context.step();
  }

  /// A step that reaches the period unforeseen leaves it to the next, whose runs the piece can still join.
  bool reached_period() const { return in_step_ && cadence_.due(this->context()); }

  bool epoch_is_enabled() const {
    const SessionRunContext<B>& context = this->context();
    if (!cadence_.needs_epochs()) return false;
    return context.epoch_num() % cadence_.every().epochs == 0 ||
           (context.max_epoch() == context.epoch_num() && context.steps_per_epoch() == context.local_step() + 1);
  }

  Cadence cadence_;
  /// The step under way is expected to reach the period.
  bool in_step_ = false;
};

template <detail::Piece Given>
PeriodicCallback(Given&&, const PeriodicCallbackOptions&) -> PeriodicCallback<detail::BackendOf<Given>>;

}  // namespace tenter
