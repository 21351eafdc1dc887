// Turns a signal into an orderly end: the step finishes, savers save, and the outcome is `preempted`.
#pragma once

#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is not in <csignal>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"

namespace tenter {
namespace detail {

/// Catches one signal while it lives. Several sessions may do so at once: the last to leave puts the earlier handler
/// back, and a signal that was caught is forgotten once nothing is caught any more.
class SignalCatcher {
 public:
  /// The first signal that was caught, or 0.
  static inline std::atomic<int> caught = 0;

  explicit SignalCatcher(int number) : number_(number) {
    const std::lock_guard lock(mutex_);
    if (!installed().contains(number)) {
      struct sigaction ours {};
      ours.sa_handler = handle;
      ours.sa_flags = SA_RESTART;
      sigemptyset(&ours.sa_mask);
      Installed entry;
      if (::sigaction(number, &ours, &entry.earlier) != 0) throw ValueError("signal {} cannot be caught", number);
      installed().emplace(number, entry);
    }
    ++installed()[number].users;
  }
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;

  ~SignalCatcher() {
    const std::lock_guard lock(mutex_);
    const auto entry = installed().find(number_);
    if (--entry->second.users > 0) return;
    ::sigaction(number_, &entry->second.earlier, nullptr);
    installed().erase(entry);
    if (installed().empty()) caught = 0;
  }

 private:
  static_assert(std::atomic<int>::is_always_lock_free);

  struct Installed {
    struct sigaction earlier {};
    int users = 0;
  };

  static void handle(int number) {
    int none = 0;
    if (caught.compare_exchange_strong(none, number) || number != SIGINT) return;
    ::signal(SIGINT, SIG_DFL);
    ::raise(SIGINT);
  }

  /// Never destroyed, since a session in a static variable may outlast it.
  static std::map<int, Installed>& installed() {
    static auto* const table = new std::map<int, Installed>();
    return *table;
  }

  static inline std::mutex mutex_;
  int number_;
};

}  // namespace detail

struct SignalHookOptions {
  std::vector<int> signals{SIGTERM, SIGINT};
};

/// Ctrl-C, after any of the signals has come, ends the process at once. Earlier handlers are not called while the
/// session is open, and are put back when it closes.
template <class B = Graph>
class SignalHook : public SessionRunHook<B> {
 public:
  using Options = SignalHookOptions;
  explicit SignalHook(Options options = {}) : signals_(std::move(options.signals)) {
    if (signals_.empty()) throw ValueError("SignalHook: 'signals' is empty");
  }

  /// Cleans up after the sinks, so that a signal cannot cut their last writes short.
  Stage stage() const override { return Stage::decide; }

  void begin(SessionRunContext<B>& context) override {
    for (const int number : signals_) catchers_.push_back(std::make_shared<detail::SignalCatcher>(number));
    context.preempt_on(detail::SignalCatcher::caught);
  }
  void cleanup(const Outcome&) override { catchers_.clear(); }

  void declare(Declarations& declarations) override {
    declarations.role(Role::signal_handler);
    declarations.nothing_else(*this);
  }

 private:
  std::vector<int> signals_;
  std::vector<std::shared_ptr<detail::SignalCatcher>> catchers_;
};

}  // namespace tenter
