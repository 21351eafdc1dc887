// Turns a signal into an orderly end: the step finishes, savers save, and the outcome is `preempted`.
#pragma once

#include <csignal>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/os/signals.hpp"

namespace tenter {

struct SignalHookOptions {
  /// Add SIGHUP to save when the terminal is closed. Under nohup it stays ignored.
  /// On Windows, SIGINT is Ctrl-C. SIGTERM is Ctrl-Break and the closing of the console, which leaves 5 s to save.
  std::vector<int> signals{SIGTERM, SIGINT};
};

/// Ctrl-C, after any of the signals has come, ends the process at once. Earlier handlers are not called while the
/// session is open, and are put back when it closes. A signal that comes too late to preempt this session preempts
/// the next.
///
/// The step finishes, the savers save, and the outcome is `preempted`. An evaluation under way is redone on resume,
/// before any update. A forked child gets the earlier handlers. Meanwhile a closed pipe raises no SIGPIPE, unless the
/// program has a handler for it.
template <class B = Graph>
class SignalHook : public SessionRunHook<B> {
 public:
  using Options = SignalHookOptions;
  explicit SignalHook(Options options = {}) : signals_(std::move(options.signals)) {
    if (signals_.empty()) throw ValueError("SignalHook: 'signals' is empty");
  }

  /// Cleans up after the sinks, so that a signal cannot cut their last writes short.
  Stage stage() const override { return Stage::decide; }

  void state(State& state) override {
    std::string numbers;
    for (const int number : signals_) numbers += fmt::format("{}{}", numbers.empty() ? "" : ", ", number);
    state.setting("signals", numbers);
  }

  void begin(SessionRunContext<B>& context) override {
    catcher_ = std::make_shared<detail::SignalCatcher>(signals_);
    context.preempt_on(detail::SignalCatcher::caught);
  }
  void cleanup(const Outcome& outcome) override {
    if (!outcome.ok()) detail::SignalCatcher::acknowledge();
    catcher_.reset();
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::signal_handler);
    declarations.nothing_else(*this);
  }

 private:
  std::vector<int> signals_;
  std::shared_ptr<detail::SignalCatcher> catcher_;
};

/// For a program that runs several trainers in turn. While it lives the signals are caught between them too, and one
/// that comes preempts every later session with a `SignalHook` before its first step.
class SignalScope {
 public:
  explicit SignalScope(const SignalHookOptions& options = {}) : catcher_(options.signals) {}
  SignalScope(const SignalScope&) = delete;
  SignalScope& operator=(const SignalScope&) = delete;
  ~SignalScope() { detail::SignalCatcher::acknowledge(); }

  /// The first signal that has come, or 0.
  int caught() const { return detail::SignalCatcher::caught; }

 private:
  detail::SignalCatcher catcher_;
};

}  // namespace tenter
