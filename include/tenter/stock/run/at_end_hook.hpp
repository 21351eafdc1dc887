// Calls a function once when training is over, while side runs still work.
#pragma once

#include <utility>

#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/core/hook.hpp"

namespace tenter {

template <class B = Graph>
struct AtEndHookOptions {
  /// Not called after an error or a preemption.
  EventFunction<B> function{};
};

template <class B = Graph>
class AtEndHook : public SessionRunHook<B> {
 public:
  using Options = AtEndHookOptions<B>;
  explicit AtEndHook(Options options) : function_(std::move(options.function)) {
    if (!function_) throw ValueError("AtEndHook: 'function' is empty");
  }

  void end(SessionRunContext<B>& context) override { function_(context); }

 private:
  EventFunction<B> function_;
};

}  // namespace tenter
