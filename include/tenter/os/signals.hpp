// Catches signals for as long as somebody wants them, and then gives them back to the program.
#pragma once

#include <atomic>
#include <vector>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// Catches some signals while it lives. Several may do so at once: the last to leave puts the earlier handler back.
/// Meanwhile a broken pipe does not end the process, unless the program has made its own choice for SIGPIPE.
/// A SIGHUP that is ignored, as under nohup, stays so.
/// In a forked child, a signal does what it would have done without the catcher.
/// On Windows, Ctrl-C is SIGINT, and Ctrl-Break and the closing of the console are SIGTERM.
class SignalCatcher {
 public:
  /// The first signal that was caught, or 0.
  static inline std::atomic<int> caught = 0;

  explicit SignalCatcher(const std::vector<int>& numbers);
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher();

  /// Says that the caught signal has been acted on. Only then is it forgotten, once the last catcher has left.
  static void acknowledge();

 private:
  void release();

  std::vector<int> numbers_;
};

}  // namespace tenter::detail

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)
#include "tenter/os/windows/signals.hpp"
#elif defined(TENTER_CORE_BODIES)

#include <signal.h>  // NOLINT(modernize-deprecated-headers): sigaction is not in <csignal>
#include <unistd.h>

#include <mutex>

#include "tenter/core/errors.hpp"

namespace tenter::detail {

struct InstalledHandlers {
  static_assert(std::atomic<int>::is_always_lock_free);

  static void on_signal(int number) {
    if (::getpid() != process) {
      ::sigaction(number, &earlier[number], nullptr);
      ::raise(number);
    } else if (int none = 0; !SignalCatcher::caught.compare_exchange_strong(none, number) && number == SIGINT) {
      ::signal(SIGINT, SIG_DFL);
      ::raise(SIGINT);
    }
  }

  /// A handler, and not SIG_IGN, which the programs that this one starts would inherit.
  static void on_broken_pipe(int number) {
    if (::getpid() != process) on_signal(number);
  }

  static bool install(int number, void (*handler)(int), struct sigaction* replaced) {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigemptyset(&action.sa_mask);
    return ::sigaction(number, &action, replaced) == 0;
  }

  static bool goes_to(int number, void (*handler)(int)) {
    struct sigaction action {};
    return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == handler;
  }

  static inline std::mutex mutex;
  static inline std::atomic<int> process = 0;
  static inline struct sigaction earlier[NSIG] = {};
  static inline int users[NSIG] = {};
  static inline int catchers = 0;
  static inline bool acknowledged = false;
};

TENTER_ENTRY_BODY SignalCatcher::SignalCatcher(const std::vector<int>& numbers) {
  using Handlers = InstalledHandlers;
  const std::lock_guard lock(Handlers::mutex);
  if (Handlers::process.exchange(::getpid()) != ::getpid()) caught = 0;
  if (Handlers::catchers++ == 0 && Handlers::goes_to(SIGPIPE, SIG_DFL)) {
    Handlers::install(SIGPIPE, Handlers::on_broken_pipe, nullptr);
  }
  for (const int number : numbers) {
    // Only nohup says what the user wants. A shell ignores SIGINT for every job with '&', and a script that ignores a
    // scheduler's warning does so for itself.
    if (number == SIGHUP && Handlers::goes_to(SIGHUP, SIG_IGN)) continue;
    if (number <= 0 || number >= NSIG ||
        (Handlers::users[number] == 0 && !Handlers::install(number, Handlers::on_signal, &Handlers::earlier[number]))) {
      release();
      throw ValueError("signal {} cannot be caught", number);
    }
    ++Handlers::users[number];
    numbers_.push_back(number);
  }
}

TENTER_COLD_BODY void SignalCatcher::release() {
  using Handlers = InstalledHandlers;
  for (const int number : numbers_) {
    if (--Handlers::users[number] == 0) ::sigaction(number, &Handlers::earlier[number], nullptr);
  }
  if (--Handlers::catchers > 0) return;
  if (Handlers::goes_to(SIGPIPE, Handlers::on_broken_pipe)) ::signal(SIGPIPE, SIG_DFL);
  if (Handlers::acknowledged) caught = 0;
  Handlers::acknowledged = false;
}

}  // namespace tenter::detail

#endif

#ifdef TENTER_CORE_BODIES

namespace tenter::detail {

TENTER_ENTRY_BODY SignalCatcher::~SignalCatcher() {
  const std::lock_guard lock(InstalledHandlers::mutex);
  release();
}

TENTER_ENTRY_BODY void SignalCatcher::acknowledge() {
  const std::lock_guard lock(InstalledHandlers::mutex);
  if (caught != 0) InstalledHandlers::acknowledged = true;
}

}  // namespace tenter::detail

#endif
