// Facts about the machine that a run's records give: its name, and the memory that is in use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

std::string host_name();
/// In bytes: what this process has in RAM. On macOS and the BSDs, the most that it has had.
std::optional<std::uint64_t> resident_memory();
/// In bytes: what all processes use of the CUDA device that this thread works on. It never loads or starts the driver,
/// so it is empty for a program that has used no such device; and also before glibc 2.34, where it would need libdl.
std::optional<std::uint64_t> device_memory();

}  // namespace tenter::detail

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)
#include "tenter/os/windows/machine.hpp"
#elif defined(TENTER_CORE_BODIES)

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>

namespace tenter::detail {

TENTER_COLD_BODY std::string host_name() {
  char name[256] = {};
  return ::gethostname(name, sizeof(name) - 1) == 0 ? name : "";
}

TENTER_COLD_BODY std::optional<std::uint64_t> resident_memory() {
#ifdef __linux__
  const int file = ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  char text[128] = {};
  const bool has_text = ::read(file, text, sizeof(text) - 1) > 0;
  ::close(file);
  unsigned long long pages = 0;
  if (!has_text || std::sscanf(text, "%*u %llu", &pages) != 1) return std::nullopt;
  return pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
#else
  struct rusage usage {};
  if (::getrusage(RUSAGE_SELF, &usage) != 0) return std::nullopt;
#ifndef __APPLE__
  usage.ru_maxrss *= 1024;  // only macOS counts it in bytes
#endif
  return static_cast<std::uint64_t>(usage.ru_maxrss);
#endif
}

TENTER_COLD_BODY std::optional<std::uint64_t> device_memory() {
  std::optional<std::uint64_t> used;
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
  void* const driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return used;
  // It returns an error, and does nothing, on a thread that has no context.
  const auto get_info = reinterpret_cast<int (*)(std::size_t*, std::size_t*)>(::dlsym(driver, "cuMemGetInfo_v2"));
  std::size_t unused = 0;
  std::size_t total = 0;
  if (get_info != nullptr && get_info(&unused, &total) == 0) used = total - unused;
  ::dlclose(driver);
#endif
  return used;
}

}  // namespace tenter::detail

#endif
