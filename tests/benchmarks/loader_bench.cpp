// How near a `Loader` keeps a step of 32 to the ideal when each example waits 1 ms, as for a disk; and what it costs
// itself. The wait is timed too, since a sleep always lasts somewhat longer than was asked.
#include <chrono>
#include <tenter/tenter.hpp>
#include <thread>

#include "measure.hpp"

using namespace tenter;

namespace {

constexpr std::int64_t batch_size = 32;
const Tensor image(DType::float32, {28, 28});

void wait_for_disk() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

struct Records : ExampleStream {
  std::optional<Example> next(ExampleRequest) override { return Example{{"x", offset++}}; }
  void state(State& state) override { state("offset", offset); }
  std::int64_t offset = 0;
};

double milliseconds_a_step(LoaderOptions options, int threads) {
  Graph graph;
  const Node total = sum(graph.placeholder<float>("x", {-1, 28, 28}));
  MonitoredSession session(graph);
  options.size = batch_size;
  options.threads = threads;
  session.add(Loader(options));
  return bench::time_and_close(session, [&] { session.run(total); }) / 1000;
}

}  // namespace

int main() {
  const auto at_once = [](auto&&...) { return Example{{"x", image}}; };
  const auto slowly = [&](auto&&...) { return wait_for_disk(), at_once(); };
  fmt::print("A wait of 1 ms takes {:.2f} ms.\n\n", bench::microseconds_per(wait_for_disk) / 1000);
  fmt::print("| Input | Threads | ms a step | Times the ideal |\n|---|---|---|---|\n");
  const auto report = [](const char* input, const LoaderOptions& options, int threads) {
    const double time = milliseconds_a_step(options, threads);
    fmt::print("| {} | {} | {:.2f} | {:.2f} |\n", input, threads, time, time * threads / batch_size);
  };
  for (const int threads : {1, 4}) report("A function", {.example = slowly, .examples = 100'000}, threads);
  report("A stream, waiting in `transform`", {.stream = std::make_shared<Records>(), .transform = slowly}, 4);
  fmt::print("\nWithout the wait or threads, a step takes {:.1f} µs.\n",
             1000 * milliseconds_a_step({.example = at_once, .examples = 100'000}, 0));
}
