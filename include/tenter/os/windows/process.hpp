// The bodies of os/process.hpp on Windows.
#pragma once

#include "tenter/os/process.hpp"

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)

#include "tenter/os/windows/api.hpp"

namespace tenter::detail {

TENTER_BODY int process_id() { return static_cast<int>(win32::kernel32().get_current_process_id()); }

/// A process that has ended can still be opened while somebody has a handle to it.
TENTER_BODY bool process_is_alive(int id) {
  using namespace win32;
  const Handle process = kernel32().open_process(synchronize, 0, static_cast<Dword>(id));
  if (process == nullptr) return kernel32().last_error() == error_access_denied;
  const bool is_running = kernel32().wait_for_single_object(process, 0) == wait_timeout;
  kernel32().close_handle(process);
  return is_running;
}

TENTER_ENTRY_BODY std::uint64_t memory_size() {
  win32::MemoryStatus status;
  return win32::kernel32().global_memory_status(&status) != 0 ? status.commit_limit : UINT64_MAX;
}

/// `std::getenv` would give it in the code page, which lacks most characters.
TENTER_COLD_BODY std::string environment_variable(const char* name) {
  using namespace win32;
  const std::wstring key = to_utf16(name);
  return to_utf8(text_from(
      [&](wchar_t* buffer, Dword room) { return kernel32().get_environment_variable(key.c_str(), buffer, room); }));
}

}  // namespace tenter::detail

#endif
