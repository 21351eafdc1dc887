// Calls another piece's `trigger` on a period, in place of after each epoch.
#pragma once

#include <string>
#include <typeinfo>
#include <utility>

#include "tenter/core/adapters/proxy_callback.hpp"
#include "tenter/core/cadence.hpp"

namespace tenter {

struct PeriodicTriggerOptions {
  /// May be empty if `before_train` is set.
  Every every{};
  /// Also triggers before the first step. A resume does not repeat that.
  bool before_train = false;
};

/// Every other event passes through. What is triggered on a hook is its `trigger_epoch`.
template <class B = Graph>
class PeriodicTrigger : public ProxyCallback<B> {
 public:
  using Options = PeriodicTriggerOptions;

  /// Takes a callback or a hook, as an rvalue or a shared_ptr.
  template <detail::Piece Given>
  PeriodicTrigger(Given&& piece, const Options& options)
      : ProxyCallback<B>(detail::own<B>(std::forward<Given>(piece))),
        cadence_(options.before_train && options.every.empty() ? Cadence() : Cadence(options.every, "PeriodicTrigger")),
        before_train_(options.before_train) {}

  std::string display_name() const override { return "PeriodicTrigger-" + this->inner().display_name(); }
  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }
  bool helps_chief() const override { return typeid(*this) == typeid(PeriodicTrigger) && this->inner().helps_chief(); }
  bool needs_steps() const override { return cadence_.needs_steps() || this->inner().needs_steps(); }
  bool needs_epochs() const override { return cadence_.needs_epochs(); }
  void state(State& state) override {
    state("periodic_trigger", cadence_);
    this->inner().state(state);
  }

  void setup_graph() override {
    cadence_.reset();
    ProxyCallback<B>::setup_graph();
  }
  void before_train() override {
    cadence_.start(this->context());
    this->inner().before_train();
    if (before_train_ && !cadence_.last_step()) trigger();
  }
  void trigger_step() override {
    this->inner().trigger_step();
    if (cadence_.due(this->context())) trigger();
  }
  void trigger_epoch() override {
    if (cadence_.due_epoch(this->context())) trigger();
  }
  void trigger() override {
    this->inner().trigger();
    cadence_.mark(this->context());
  }

 private:
  Cadence cadence_;
  bool before_train_;
};

template <detail::Piece Given>
PeriodicTrigger(Given&&, const PeriodicTriggerOptions&) -> PeriodicTrigger<detail::BackendOf<Given>>;

}  // namespace tenter
