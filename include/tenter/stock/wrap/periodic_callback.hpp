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
  using Gate = typename detail::GatedCallback<B>::Gate;

 public:
  using Options = PeriodicCallbackOptions;

  /// Takes a callback or a hook, as an rvalue or a shared_ptr.
  template <detail::Piece Given>
  PeriodicCallback(Given&& piece, const Options& options)
      : detail::GatedCallback<B>(std::in_place, std::forward<Given>(piece)),
        cadence_(options.every, "PeriodicCallback") {}

  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }
  bool helps_chief() const override { return typeid(*this) == typeid(PeriodicCallback) && this->inner().helps_chief(); }
  bool needs_steps() const override { return cadence_.every().counts_steps() || this->inner().needs_steps(); }
  bool needs_epochs() const override { return cadence_.every().epochs > 0 || this->inner().needs_epochs(); }
  void state(State& state) override {
    State own = state.child("periodic_callback");
    own.setting("every", to_string(cadence_.every()));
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
    detail::GatedCallback<B>::before_train();
  }
  void trigger_step() override {
    const bool reached = reached_period();
    detail::GatedCallback<B>::trigger_step();
    if (reached) cadence_.mark(this->context());
    in_step_ = false;
  }

 private:
  bool enabled(Gate gate) override {
    const SessionRunContext<B>& context = this->context();
    if (gate == Gate::run) in_step_ = in_step_ || cadence_.due_next(context);
    if (epoch_is_enabled()) return true;
    if (gate == Gate::epoch_start) return cadence_.due_next(context);
    if (gate == Gate::run) return in_step_;
    return gate == Gate::step_end ? reached_period() : cadence_.last_step() == context.step();
  }

  /// A step that reaches the period unforeseen leaves it to the next, whose runs the piece can still join.
  bool reached_period() const { return in_step_ && cadence_.due(this->context()); }

  bool epoch_is_enabled() const {
    const SessionRunContext<B>& context = this->context();
    if (cadence_.every().epochs == 0) return false;
    return cadence_.includes_epoch(context.epoch_num()) ||
           (context.max_epoch() == context.epoch_num() && context.ends_epoch());
  }

  Cadence cadence_;
  /// The step under way is expected to reach the period.
  bool in_step_ = false;
};

template <detail::Piece Given>
PeriodicCallback(Given&&, const PeriodicCallbackOptions&) -> PeriodicCallback<detail::BackendOf<Given>>;

}  // namespace tenter
