// The peak memory of a process that publishes a scalar to all three sinks at each of ten million steps.
// Usage: bench_sink_memory [STEPS]. It writes about 1.2 GB to a temporary folder, and removes it.
#include <fmt/core.h>
#include <sys/resource.h>

#include <cstdint>
#include <string>

#include "support/temp_dir.hpp"
#include "tenter/core.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"

int main(int argc, char** argv) {
  using namespace tenter;
  const std::int64_t steps = argc > 1 ? std::stoll(argv[1]) : 10'000'000;
  const support::TempDir dir;
  Loop<> loop;
  const auto train = loop.update("train", [] {});
  MonitoredSession session(loop);
  session.add<TensorBoardSink>({.logdir = dir.path()});
  session.add<JsonLinesSink>({.logdir = dir.path()});
  session.add<CsvSink>({.logdir = dir.path()});

  for (std::int64_t step = 1, milestone = 10'000; step <= steps; ++step) {
    session.metrics().scalar("loss", 1 / static_cast<double>(step));
    session.run(train);
    if (step != milestone && step != steps) continue;
    milestone *= 10;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const double seconds = static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                           1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
    fmt::print("{:>10} steps: peak memory {} kB, {:.2f} s of processor time\n", step, usage.ru_maxrss, seconds);
  }
  return session.close().exit_code();
}
