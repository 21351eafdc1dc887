// A session whose every run also serves its hooks.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "tenter/core/hook_host.hpp"
#include "tenter/core/step_context.hpp"

namespace tenter {

/// Add hooks, then run: the session opens on first use. End with `close`, `run_loop` or `run_scope`; the destructor
/// only cleans up. `add`, `session`, `stop_handle` and the like are in core/hook_host.hpp.
template <class B = Graph>
class MonitoredSession : public HookHost<B> {
  using HookHost<B>::binding_, HookHost<B>::engine;

 public:
  explicit MonitoredSession(B& backend, SessionOptions options = {}) : HookHost<B>(backend, std::move(options)) {}
  explicit MonitoredSession(B&& backend, const SessionOptions& = {}) : MonitoredSession(backend) {
    static_assert(sizeof(B) == 0, "a session does not own its model: keep the graph or loop in a variable");
  }

  /// One step of one run, which merges these arguments with every hook's.
  RunResults<B> run(Fetches<B> fetches, Feeds<B> feeds = {}, const RunOptions& options = {}) {
    SessionRunArgs<B> args{std::move(fetches), std::move(feeds), options};
    RunResults<B> results;
    engine().run_step([&] { binding_.run(args, results); });
    return results;
  }

  /// One step of as many runs as `function(StepContext&)` makes. A recovery starts the function again.
  template <class Function>
  auto run_step_fn(Function&& function) {
    StepContext<B> context(binding_);
    using Result = decltype(function(context));
    if constexpr (std::is_void_v<Result>) {
      engine().run_step([&] { function(context); });
    } else {
      std::optional<std::decay_t<Result>> result;
      engine().run_step([&] { result.emplace(function(context)); });
      return *std::move(result);
    }
  }

  bool should_stop() { return engine().should_stop(); }

  /// Calls `body` until `should_stop()`, as `run_scope` does once.
  template <class Body>
  Outcome run_loop(Body&& body) {
    return run_scope([&] {
      while (!should_stop()) body();
    });
  }

  /// TensorFlow's `with` block: opens, calls `body`, and closes. The end of the input and `StopTraining` close it
  /// normally; any other exception skips `end`, reaches `cleanup`, and is thrown on.
  template <class Body>
  Outcome run_scope(Body&& body) {
    return engine().run_then_close([&] { body(); });
  }

  /// Sends `end` and `cleanup`, and throws the first error of either. A second call only returns the outcome.
  Outcome close() { return engine().close(); }
};

}  // namespace tenter
