// Saves a buffer of 65,536 samples that hold vectors, against the same numbers in one flat vector.
//   bench_containers_bench [FOLDER]
#include <algorithm>
#include <chrono>
#include <vector>

#include "tenter/tenter.hpp"

using namespace tenter;

namespace {

struct Sample {
  void state(State& state) {
    state("observation", observation);
    state("value", value);
  }
  std::vector<float> observation = std::vector<float>(63, 1);
  float value = 0;
};

template <class T>
double seconds_to_save(T& buffer, const std::filesystem::path& file) {
  Loop loop;
  track(loop, "buffer", buffer);
  double best = 1e9;
  for (int i = 0; i < 7; ++i) {
    const auto start = std::chrono::steady_clock::now();
    StateDict state;
    loop.save(state, StateScope::all);
    write_safetensors(file, state);
    best = std::min(best, Seconds(std::chrono::steady_clock::now() - start).count());
  }
  std::filesystem::remove(file);
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  const auto file = std::filesystem::path(argc > 1 ? argv[1] : ".") / "containers-bench.safetensors";
  std::vector<Sample> samples(65536);
  std::vector<float> flat(samples.size() * 64, 1);
  const double nested = seconds_to_save(samples, file);
  const double plain = seconds_to_save(flat, file);
  fmt::print("samples {:.1f} ms, flat {:.1f} ms, ratio {:.2f}\n", nested * 1e3, plain * 1e3, nested / plain);
}
