// The bodies of os/machine.hpp on Windows.
#pragma once

#include "tenter/os/machine.hpp"

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)

#include <cstddef>

#include "tenter/os/windows/api.hpp"

namespace tenter::detail {

TENTER_COLD_BODY std::string host_name() {
  wchar_t name[256] = {};
  win32::Dword room = 256;
  return win32::kernel32().get_computer_name(name, &room) != 0 ? win32::to_utf8(name) : "";
}

TENTER_COLD_BODY std::optional<std::uint64_t> resident_memory() {
  using namespace win32;
  ProcessMemoryCounters counters{};
  if (kernel32().get_process_memory_info(kernel32().get_current_process(), &counters, sizeof counters) == 0) return {};
  return counters.working_set;
}

TENTER_COLD_BODY std::optional<std::uint64_t> device_memory() {
  // It returns an error, and does nothing, on a thread that has no context.
  const win32::Function<int, std::size_t*, std::size_t*> get_info("cuMemGetInfo_v2", L"nvcuda.dll");
  std::size_t unused = 0;
  std::size_t total = 0;
  if (!get_info.exists() || get_info(&unused, &total) != 0) return std::nullopt;
  return total - unused;
}

}  // namespace tenter::detail

#endif
