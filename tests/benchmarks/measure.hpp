// The command line, the timing loop and the output line that the benchmarks share with their peers.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// `[--threads N] [workload...]`
struct Arguments {
  Arguments(int argc, char** argv) {
    for (int i = 1; i < argc; ++i) {
      if (std::string_view(argv[i]) == "--threads" && i + 1 < argc) {
        threads = std::atoi(argv[++i]);
      } else {
        workloads.emplace_back(argv[i]);
      }
    }
    if (workloads.empty()) workloads = {"hooks0", "hooks10", "tiny", "mlp", "cnn", "transformer"};
  }

  int threads = 1;
  std::vector<std::string> workloads;
};

/// The median over five windows of 0.3 s. Reading the clock costs a tenth of the fastest steps, so those go in bursts.
template <class Step>
double microseconds_per(Step step) {
  using Clock = std::chrono::steady_clock;
  using Microseconds = std::chrono::duration<double, std::micro>;
  for (int i = 0; i < 10; ++i) step();
  std::array<double, 5> windows{};
  for (double& window : windows) {
    const auto start = Clock::now();
    Microseconds elapsed{};
    long steps = 0;
    while (elapsed.count() < 3e5) {
      for (const long end = steps + 1 + steps / 64; steps < end; ++steps) step();
      elapsed = Clock::now() - start;
    }
    window = elapsed.count() / static_cast<double>(steps);
  }
  std::sort(windows.begin(), windows.end());
  return windows[2];
}

template <class Session, class Step>
double time_and_close(Session& session, Step step) {
  const double microseconds = microseconds_per(step);
  session.close();
  return microseconds;
}

inline void report(std::string_view peer, std::string_view workload, int threads, double microseconds) {
  fmt::print(R"({{"peer": "{}", "workload": "{}", "threads": {}, "us_per_step": {:.3f}}})"
             "\n",
             peer, workload, threads, microseconds);
  std::fflush(stdout);
}

}  // namespace bench
