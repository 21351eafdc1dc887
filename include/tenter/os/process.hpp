// Facts about this process and others: their numbers, and the memory that this one can have.
#pragma once

#include <cstdint>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

int process_id();
/// Of this machine's processes.
bool process_is_alive(int id);
/// In bytes: the machine's memory or its container's limit, whichever is less, plus swap space.
std::uint64_t memory_size();

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <signal.h>  // NOLINT(modernize-deprecated-headers): kill is not in <csignal>
#include <unistd.h>
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace tenter::detail {

TENTER_BODY int process_id() { return ::getpid(); }

TENTER_BODY bool process_is_alive(int id) {
  if (id <= 0 || (::kill(id, 0) != 0 && errno != EPERM)) return false;
#ifdef __linux__
  // A worker that was killed with its launcher stays a zombie until some other process collects it.
  char path[32];
  std::snprintf(path, sizeof(path), "/proc/%d/stat", id);
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return true;
  char line[128] = {};
  const char* end_of_name = std::fgets(line, sizeof(line), file) ? std::strrchr(line, ')') : nullptr;
  std::fclose(file);
  return end_of_name == nullptr || std::strncmp(end_of_name, ") Z", 3) != 0;
#else
  return true;
#endif
}

[[gnu::cold]] inline std::uint64_t measure_memory() {
  std::uint64_t bytes =
      static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
#ifdef __linux__
  constexpr const char* limits[] = {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
  for (const char* path : limits) {
    std::FILE* file = std::fopen(path, "re");
    if (file == nullptr) continue;
    if (unsigned long long limit = 0; std::fscanf(file, "%llu", &limit) == 1 && limit < bytes) bytes = limit;
    std::fclose(file);
  }
  if (struct sysinfo machine{}; ::sysinfo(&machine) == 0) bytes += std::uint64_t{machine.totalswap} * machine.mem_unit;
#endif
  return bytes;
}

TENTER_ENTRY_BODY std::uint64_t memory_size() {
  static const std::uint64_t bytes = measure_memory();
  return bytes;
}

}  // namespace tenter::detail

#endif
