// Interrupts training now and then to call a function.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/stock/detail/interrupting_hook.hpp"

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
class InterruptorHook : public detail::InterruptingHook<B> {
 public:
  using Options = InterruptorHookOptions<B>;
  explicit InterruptorHook(Options options)
      : detail::InterruptingHook<B>(options.every, "InterruptorHook", options.at_end), options_(std::move(options)) {
    if (!options_.function && options_.listeners.empty()) {
      throw ValueError("InterruptorHook: give it a 'function' or 'listeners'");
    }
    for (const auto& listener : options_.listeners) {
      if (!listener) throw ValueError("InterruptorHook: a listener is null");
    }
  }

  void begin(SessionRunContext<B>& context) override {
    detail::InterruptingHook<B>::begin(context);
    for (const auto& listener : options_.listeners) listener->begin(context);
  }

 private:
  void tick(SessionRunContext<B>& context) override {
    for (const auto& listener : options_.listeners) listener->before_interrupt(context);
    options_.function(context);
    for (const auto& listener : options_.listeners) listener->after_interrupt(context);
  }

  Options options_;
};

}  // namespace tenter
