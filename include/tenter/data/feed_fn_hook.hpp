// Feeds each run with what a function returns.
#pragma once

#include <functional>
#include <utility>

#include "tenter/core/hook.hpp"

namespace tenter {

template <class B = Graph>
struct FeedFnHookOptions {
  /// Called once before each hooked run. It ends the input by throwing `OutOfRangeError`.
  std::function<Feeds<B>()> function{};
};

template <class B = Graph>
class FeedFnHook : public SessionRunHook<B> {
 public:
  using Options = FeedFnHookOptions<B>;
  explicit FeedFnHook(Options options) : function_(std::move(options.function)) {
    if (!function_) throw ValueError("FeedFnHook: 'function' is empty");
  }

  Stage stage() const override { return Stage::input; }
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {.feeds = function_()}; }

 private:
  std::function<Feeds<B>()> function_;
};

}  // namespace tenter
