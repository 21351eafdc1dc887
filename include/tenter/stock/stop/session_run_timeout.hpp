// Puts a deadline on every hooked run.
#pragma once

#include "tenter/core/callback.hpp"

namespace tenter {

struct SessionRunTimeoutOptions {
  /// Counted from before the run's first `before_run`, so it covers waiting for input.
  Seconds timeout{};
  /// False gives every worker the deadline.
  bool chief_only = true;
};

/// A run that passes it throws `DeadlineExceededError`: between two nodes, or within code that waits through the
/// deadline. Nothing else is interrupted.
template <class B = Graph>
class SessionRunTimeout : public Callback<B> {
 public:
  using Options = SessionRunTimeoutOptions;
  explicit SessionRunTimeout(const Options& options) : options_(options) {
    if (!(options.timeout > Seconds(0))) {
      throw ValueError("SessionRunTimeout: the timeout must be positive, not {} s", options.timeout.count());
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  bool chief_only() const override { return options_.chief_only; }
  void state(State& state) override { state.setting("timeout", options_.timeout); }
  void setup_graph() override { this->context().limit_run_time(options_.timeout); }

 private:
  Options options_;
};

}  // namespace tenter
