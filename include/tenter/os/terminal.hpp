// The console: what kind it is, and writing to one that may have gone away.
#pragma once

#include <cstdio>
#include <string_view>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

bool is_terminal(std::FILE* stream);
/// True for a terminal that can move its cursor.
bool can_redraw(std::FILE* stream);
/// 80 if the terminal does not say.
int terminal_columns(std::FILE* stream);
/// True if standard input is a terminal, and this process is its foreground job.
bool owns_keyboard();
/// Writes and flushes, and ignores failure. A pipe with no reader raises no SIGPIPE, and no handler is changed.
void write_to_console(std::FILE* stream, std::string_view text);

}  // namespace tenter::detail

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)
#include "tenter/os/windows/terminal.hpp"
#elif defined(TENTER_CORE_BODIES)

#include <fcntl.h>
#include <signal.h>  // NOLINT(modernize-deprecated-headers): masks are not in <csignal>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

namespace tenter::detail {

TENTER_BODY bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

TENTER_BODY bool can_redraw(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return is_terminal(stream) && (kind == nullptr || std::string_view(kind) != "dumb");
}

TENTER_BODY int terminal_columns(std::FILE* stream) {
  winsize size{};
  return ::ioctl(::fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

TENTER_BODY bool owns_keyboard() { return ::tcgetpgrp(STDIN_FILENO) == ::getpgrp(); }

TENTER_COLD_BODY void write_to_console(std::FILE* stream, std::string_view text) {
#ifdef F_SETNOSIGPIPE
  // macOS sends SIGPIPE to any thread of the process, so blocking it in this one would not do.
  ::flockfile(stream);
  const int usual = ::fcntl(::fileno(stream), F_GETNOSIGPIPE);
  ::fcntl(::fileno(stream), F_SETNOSIGPIPE, 1);
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
  if (usual == 0) ::fcntl(::fileno(stream), F_SETNOSIGPIPE, 0);
  ::funlockfile(stream);
#else
  const auto is_pending = [] {
    sigset_t pending;
    return ::sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
  };
  sigset_t pipe_only;
  sigset_t usual;
  sigemptyset(&pipe_only);
  sigaddset(&pipe_only, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &pipe_only, &usual);
  const bool was_pending = is_pending();
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
  if (int taken = 0; !was_pending && is_pending()) ::sigwait(&pipe_only, &taken);
  ::pthread_sigmask(SIG_SETMASK, &usual, nullptr);
#endif
}

}  // namespace tenter::detail

#endif
