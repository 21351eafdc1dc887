// The bodies of os/signals.hpp on Windows, where the console's events stand in for signals.
#pragma once

#include "tenter/os/signals.hpp"

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)

#include <csignal>
#include <mutex>

#include "tenter/core/errors.hpp"
#include "tenter/os/windows/api.hpp"

namespace tenter::detail {

struct InstalledHandlers {
  /// The C library calls it for `std::raise`, after putting the default handler back.
  static void on_signal(int number) {
    std::signal(number, on_signal);
    note(number);
  }

  static void note(int number) {
    int none = 0;
    const bool is_first = SignalCatcher::caught.compare_exchange_strong(none, number);
    if (is_first || number != SIGINT) return;
    win32::kernel32().terminate_process(win32::kernel32().get_current_process(), win32::status_control_c_exit);
  }

  /// Windows calls it on a new thread. A result of 0 passes the event on to the earlier handlers.
  static win32::Bool __stdcall on_console_event(win32::Dword event) {
    using namespace win32;
    if (event == ctrl_logoff_event) return 0;  // only a service gets it, and that outlives the user's session
    int number = event == ctrl_c_event ? SIGINT : SIGTERM;
    if (event == ctrl_break_event && users[SIGBREAK] > 0) number = SIGBREAK;
    if (users[number] == 0) return 0;
    note(number);
    // After any other event, Windows ends the process once this returns, or at its own time limit. So this thread waits
    // for the program to save and exit.
    while (event != ctrl_c_event && event != ctrl_break_event) kernel32().sleep(1000);
    return 1;
  }

  static inline std::mutex mutex;
  static inline void (*earlier[NSIG])(int) = {};
  static inline std::atomic<int> users[NSIG] = {};
  static inline int catchers = 0;
  static inline bool acknowledged = false;
};

TENTER_ENTRY_BODY SignalCatcher::SignalCatcher(const std::vector<int>& numbers) {
  using Handlers = InstalledHandlers;
  for (const int number : numbers) {
    if (number == SIGINT || number == SIGTERM || number == SIGBREAK) continue;
    throw ValueError("signal {} cannot be caught; Windows has SIGINT, SIGTERM and SIGBREAK", number);
  }
  numbers_ = numbers;
  const std::lock_guard lock(Handlers::mutex);
  ++Handlers::catchers;
  for (const int number : numbers_) {
    if (Handlers::users[number]++ == 0) Handlers::earlier[number] = std::signal(number, Handlers::on_signal);
  }
  // It is never removed: that call would block for as long as the handler waits, and with it the exit.
  [[maybe_unused]] static const win32::Bool is_registered =
      win32::kernel32().set_console_ctrl_handler(Handlers::on_console_event, 1);
}

TENTER_COLD_BODY void SignalCatcher::release() {
  using Handlers = InstalledHandlers;
  for (const int number : numbers_) {
    if (--Handlers::users[number] == 0) std::signal(number, Handlers::earlier[number]);
  }
  if (--Handlers::catchers > 0) return;
  if (Handlers::acknowledged) caught = 0;
  Handlers::acknowledged = false;
}

}  // namespace tenter::detail

#endif
