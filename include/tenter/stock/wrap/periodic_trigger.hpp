// Calls another piece's `trigger` on a period, in place of after each epoch or of its own period.
#pragma once

#include <string>
#include <typeinfo>
#include <utility>

#include "tenter/core/adapters/proxy_callback.hpp"

namespace tenter {

struct PeriodicTriggerOptions {
  /// May be empty if `before_train` is set.
  Every every{};
  /// Also triggers before the first step. A resume does not repeat that.
  bool before_train = false;
};

/// Every other event passes through. What is triggered on a hook is its `trigger_epoch`, and then its `tick`.
template <class B = Graph>
class PeriodicTrigger : public ProxyCallback<B> {
 public:
  using Options = PeriodicTriggerOptions;

  /// Takes a callback or a hook, as an rvalue or a shared_ptr.
  template <detail::Piece Given>
  PeriodicTrigger(Given&& piece, const Options& options)
      : ProxyCallback<B>(detail::own<B>(std::forward<Given>(piece))), options_(options) {
    if (!options.before_train || !options.every.empty()) detail::require_period(options.every, "PeriodicTrigger");
  }

  void declare(Declarations& declarations) override {
    declarations.include(this->inner());
    declarations.nothing_else(*this);
  }
  bool helps_chief() const override { return typeid(*this) == typeid(PeriodicTrigger) && this->inner().helps_chief(); }
  bool needs_steps() const override { return timing().needs_steps() || this->inner().needs_steps(); }
  bool needs_epochs() const override { return timing().needs_epochs(); }

  Timing timing() const override {
    Timing timing = this->inner().timing();
    timing.every = options_.every;
    timing.without_epochs = {};
    timing.at_start = timing.at_start || options_.before_train;
    return timing;
  }

  void trigger_epoch() override {}
  void tick(SessionRunContext<B>&) override { this->trigger(); }

 private:
  Options options_;
};

template <detail::Piece Given>
PeriodicTrigger(Given&&, const PeriodicTriggerOptions&) -> PeriodicTrigger<detail::BackendOf<Given>>;

}  // namespace tenter
