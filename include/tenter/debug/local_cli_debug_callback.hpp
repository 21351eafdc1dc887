// The interactive debugger as a callback, on the chief alone.
#pragma once

#include <string>
#include <utility>

#include "tenter/core/adapters/hook_to_callback.hpp"
#include "tenter/debug/local_cli_debug_hook.hpp"

namespace tenter {

/// `LocalCLIDebugHook`, on the chief only.
template <class B = Graph>
class LocalCLIDebugCallback : public HookToCallback<B> {
 public:
  using Options = LocalCLIDebugHookOptions;
  explicit LocalCLIDebugCallback(Options options = {}) : HookToCallback<B>(LocalCLIDebugHook<B>(options)) {}

  void add_tensor_filter(const std::string& name, TensorFilter filter) {
    static_cast<LocalCLIDebugHook<B>&>(this->inner()).add_tensor_filter(name, std::move(filter));
  }

  std::string name() const override { return "LocalCLIDebugCallback"; }
  bool chief_only() const override { return true; }
};

}  // namespace tenter
