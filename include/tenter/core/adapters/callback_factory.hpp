// A callback made of functions, for what is too small to deserve a class.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include "tenter/core/callback.hpp"

namespace tenter {

/// A function for one event: it takes the context, or nothing.
template <class B = Graph>
class EventFunction {
 public:
  EventFunction() = default;
  template <class F>
  requires std::invocable<F&> || std::invocable < F&, SessionRunContext<B>
  & > EventFunction(F function) {
    if constexpr (std::invocable<F&>) {
      function_ = [function = std::move(function)](SessionRunContext<B>&) mutable { function(); };
    } else {
      function_ = std::move(function);
    }
  }

  explicit operator bool() const { return static_cast<bool>(function_); }
  /// Does nothing if empty.
  void operator()(SessionRunContext<B>& context) const {
    if (function_) function_(context);
  }

 private:
  std::function<void(SessionRunContext<B>&)> function_;
};

template <class B = Graph>
struct CallbackFactoryOptions {
  EventFunction<B> setup_graph{};
  EventFunction<B> before_train{};
  EventFunction<B> before_epoch{};
  EventFunction<B> trigger_step{};
  EventFunction<B> after_epoch{};
  EventFunction<B> trigger{};
  EventFunction<B> after_train{};
  bool chief_only = true;
  Stage stage = Stage::observe;
};

template <class B = Graph>
class CallbackFactory : public Callback<B> {
 public:
  using Options = CallbackFactoryOptions<B>;
  explicit CallbackFactory(Options options = {}) : options_(std::move(options)) {}

  bool chief_only() const override { return options_.chief_only; }
  Stage stage() const override { return options_.stage; }
  bool needs_epochs() const override { return options_.before_epoch || options_.after_epoch || options_.trigger; }

  void setup_graph() override { options_.setup_graph(this->context()); }
  void before_train() override { options_.before_train(this->context()); }
  void before_epoch() override { options_.before_epoch(this->context()); }
  void trigger_step() override { options_.trigger_step(this->context()); }
  void after_epoch() override { options_.after_epoch(this->context()); }
  void trigger() override { options_.trigger(this->context()); }
  void after_train() override { options_.after_train(this->context()); }

 private:
  Options options_;
};

}  // namespace tenter
