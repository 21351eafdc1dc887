// The bodies of os/terminal.hpp on Windows.
#pragma once

#include "tenter/os/terminal.hpp"

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)

#include <io.h>

#include <string>

#include "tenter/os/process.hpp"
#include "tenter/os/windows/api.hpp"

namespace tenter::detail {
namespace win32 {

/// Null for a file, a pipe or NUL, the last of which `_isatty` takes for a terminal.
inline Handle console_of(std::FILE* stream) {
  const int descriptor = ::_fileno(stream);
  if (descriptor < 0) return nullptr;  // a program with no console
  const auto handle = reinterpret_cast<Handle>(::_get_osfhandle(descriptor));
  Dword mode = 0;
  return kernel32().get_console_mode(handle, &mode) != 0 ? handle : nullptr;
}

}  // namespace win32

TENTER_BODY bool is_terminal(std::FILE* stream) { return win32::console_of(stream) != nullptr; }

/// A console heeds escape sequences only once it is asked to, and one older than Windows 10 refuses.
TENTER_BODY bool can_redraw(std::FILE* stream) {
  using namespace win32;
  const Handle console = console_of(stream);
  Dword mode = 0;
  if (console == nullptr || environment_variable("TERM") == "dumb") return false;
  return kernel32().get_console_mode(console, &mode) != 0 &&
         kernel32().set_console_mode(console, mode | enable_processed_output | enable_virtual_terminal_processing) != 0;
}

TENTER_BODY int terminal_columns(std::FILE* stream) {
  win32::ConsoleScreenBufferInfo screen{};
  if (win32::kernel32().get_console_screen_buffer_info(win32::console_of(stream), &screen) == 0) return 80;
  return screen.right - screen.left + 1;
}

TENTER_BODY bool owns_keyboard() { return is_terminal(stdin); }

/// A console gets UTF-16, which it shows rightly whatever its code page.
TENTER_COLD_BODY void write_to_console(std::FILE* stream, std::string_view text) {
  using namespace win32;
  const Handle console = console_of(stream);
  if (console == nullptr) std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
  if (console == nullptr) return;
  const std::wstring wide = to_utf16(text);
  for (std::wstring_view rest = wide; !rest.empty();) {
    Dword count = 0;
    kernel32().write_console(console, rest.data(), static_cast<Dword>(rest.size()), &count, nullptr);
    rest.remove_prefix(count > 0 ? count : rest.size());
  }
}

}  // namespace tenter::detail

#endif
