// Facts about this process and others: their numbers, and the memory and the variables of this one.
#pragma once

#include <cstdint>
#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

int process_id();
/// Of this machine's processes.
bool process_is_alive(int id);
/// In bytes: the machine's memory or the limit of this process's container or job, whichever is less, plus swap space.
std::uint64_t memory_size();
/// Empty if it is not set.
std::string environment_variable(const char* name);
#ifdef __linux__
/// The lowest memory limit of the control groups that the file `membership` lists, and of their ancestors, in the
/// hierarchies under the folder `mount`. The largest number if there is none.
std::uint64_t cgroup_memory_limit(const std::string& membership, const std::string& mount);
#endif

}  // namespace tenter::detail

#if defined(TENTER_CORE_BODIES) && defined(_WIN32)
#include "tenter/os/windows/process.hpp"
#elif defined(TENTER_CORE_BODIES)

#include <signal.h>  // NOLINT(modernize-deprecated-headers): kill is not in <csignal>
#include <unistd.h>
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tenter::detail {

TENTER_BODY int process_id() { return ::getpid(); }

TENTER_COLD_BODY std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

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

#ifdef __linux__
/// A group that is not there, as a container's own path is not inside it, has no limit; nor has one that says "max".
TENTER_COLD inline std::uint64_t lowest_limit_above(const std::string& mount, std::string group, const char* name) {
  std::uint64_t lowest = UINT64_MAX;
  for (;; group.resize(group.rfind('/'))) {
    if (std::FILE* file = std::fopen((mount + group).append(name).c_str(), "re")) {
      unsigned long long limit = 0;
      if (std::fscanf(file, "%llu", &limit) == 1) lowest = std::min<std::uint64_t>(lowest, limit);
      std::fclose(file);
    }
    if (!group.starts_with('/')) return lowest;
  }
}

TENTER_COLD_BODY std::uint64_t cgroup_memory_limit(const std::string& membership, const std::string& mount) {
  // A line is "0::/path" in version 2 of control groups, and "4:memory:/path" in version 1.
  std::string version_2;
  std::string version_1;
  if (std::FILE* file = std::fopen(membership.c_str(), "re")) {
    for (char text[4096]; std::fgets(text, sizeof(text), file) != nullptr;) {
      const std::string line(text, std::strcspn(text, "\n"));
      const std::size_t path = line.find(":/") + 1;
      if (line.starts_with("0::")) version_2 = line.substr(path);
      if (line.find("memory") < path) version_1 = line.substr(path);
    }
    std::fclose(file);
  }
  return std::min(lowest_limit_above(mount, version_2, "/memory.max"),
                  lowest_limit_above(mount + "/memory", version_1, "/memory.limit_in_bytes"));
}
#endif

TENTER_COLD inline std::uint64_t measure_memory() {
  std::uint64_t bytes =
      static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
#ifdef __linux__
  bytes = std::min(bytes, cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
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
