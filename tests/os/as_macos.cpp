// Runs the macOS branches of os/ on Linux, with stand-ins for the two calls that differ. See other_systems_test.py.
#include <fcntl.h>
#include <unistd.h>

#include <cassert>
#include <cerrno>
#include <cstdarg>
#include <string>

#include "tenter/os/file_system.hpp"
#include "tenter/os/process.hpp"
#include "tenter/os/terminal.hpp"

namespace {

std::string calls;
int full_sync_error = 0;
int suppresses_sigpipe = 0;

std::string calls_of_sync(int error, int expected_result) {
  calls.clear();
  full_sync_error = error;
  assert(tenter::detail::file_system().sync(STDOUT_FILENO) == expected_result);
  return calls;
}

std::string calls_of_console_write(int suppressed_before) {
  calls.clear();
  suppresses_sigpipe = suppressed_before;
  const auto note = [](void*, const char* text, std::size_t size) {
    calls.append(text, size).append(suppresses_sigpipe != 0 ? " without SIGPIPE" : " with SIGPIPE");
    return static_cast<ssize_t>(size);
  };
  std::FILE* const console = fopencookie(nullptr, "w", {nullptr, note, nullptr, nullptr});
  tenter::detail::write_to_console(console, "text");
  std::fclose(console);
  assert(suppresses_sigpipe == suppressed_before);
  return calls;
}

}  // namespace

extern "C" int fsync(int) {
  calls += " fsync";
  return 0;
}

extern "C" int fcntl(int, int command, ...) {
  if (command == F_GETNOSIGPIPE) return suppresses_sigpipe;
  if (command == F_SETNOSIGPIPE) {
    std::va_list rest;
    va_start(rest, command);
    suppresses_sigpipe = va_arg(rest, int);
    va_end(rest);
    return 0;
  }
  assert(command == F_FULLFSYNC);
  calls += "full";
  errno = full_sync_error;
  return full_sync_error == 0 ? 0 : -1;
}

int main() {
  assert(calls_of_sync(0, 0) == "full");
  assert(calls_of_sync(ENOTSUP, 0) == "full fsync");
  assert(calls_of_sync(EIO, -EIO) == "full");

  assert(calls_of_console_write(0) == "text without SIGPIPE");
  assert(calls_of_console_write(1) == "text without SIGPIPE");

  assert(tenter::detail::memory_size() == static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
}
