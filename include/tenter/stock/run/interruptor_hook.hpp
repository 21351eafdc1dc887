// Interrupts training now and then to call a function.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

/// Told before and after each interrupt, in the order of the list.
template <class B = Graph>
class InterruptorListener {
 public:
  virtual ~InterruptorListener() = default;
  virtual void begin(SessionRunContext<B>& /*context*/) {}
  virtual void before_interrupt(SessionRunContext<B>& /*context*/) {}
  virtual void after_interrupt(SessionRunContext<B>& /*context*/) {}
};

template <class B = Graph>
struct InterruptorHookOptions {
  EventFunction<B> function{};
  Every every{};
  /// Also interrupts when training ends, unless it has at that step.
  bool at_end = true;
  std::vector<std::shared_ptr<InterruptorListener<B>>> listeners{};
};

template <class B = Graph>
class InterruptorHook : public SessionRunHook<B> {
 public:
  using Options = InterruptorHookOptions<B>;
  /// `owner` names the piece in errors.
  explicit InterruptorHook(Options options, std::string_view owner = "InterruptorHook") : options_(std::move(options)) {
    detail::require_period(options_.every, owner);
    if (!options_.function && options_.listeners.empty()) {
      throw ValueError("InterruptorHook: give it a 'function' or 'listeners'");
    }
    for (const auto& listener : options_.listeners) {
      if (!listener) throw ValueError("InterruptorHook: a listener is null");
    }
  }

  Timing timing() const override { return {.every = options_.every, .at_end = options_.at_end}; }
  void state(State& state) override { state.setting("at_end", options_.at_end); }

  void begin(SessionRunContext<B>& context) override {
    for (const auto& listener : options_.listeners) listener->begin(context);
  }

 protected:
  void tick(SessionRunContext<B>& context) override {
    for (const auto& listener : options_.listeners) listener->before_interrupt(context);
    options_.function(context);
    for (const auto& listener : options_.listeners) listener->after_interrupt(context);
  }

 private:
  Options options_;
};

}  // namespace tenter
