#include "tenter/os/process.hpp"

#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace process_test {
using namespace support;

#ifdef __linux__
TEST_CASE("the memory limit is the lowest of the process's own control group and those above it") {
  const TempDir dir;
  const auto set = [&](const std::filesystem::path& file, const char* limit) {
    std::filesystem::create_directories((dir / file).parent_path());
    write_file(dir / file, limit);
  };
  const auto limit_in = [&](const char* groups) {
    write_file(dir / "membership", groups);
    return tenter::detail::cgroup_memory_limit(dir / "membership", dir.path());
  };
  CHECK(limit_in("0::/\n") == UINT64_MAX);

  set("slurm/job_1/memory.max", "500\n");
  set("slurm/job_1/step_0/memory.max", "max\n");
  set("slurm/job_2/memory.max", "100\n");
  set("memory/slurm/job_3/memory.limit_in_bytes", "300\n");
  CHECK(limit_in("0::/slurm/job_1/step_0\n") == 500);
  CHECK(limit_in("5:cpu:/memory\n4:memory:/slurm/job_3/task_0\n0::/\n") == 300);

  // A container sees its own group as the root, whatever the path says.
  set("memory.max", "900\n");
  CHECK(limit_in("0::/docker/abc\n") == 900);
  CHECK(limit_in("") == 900);
}
#endif

}  // namespace process_test
