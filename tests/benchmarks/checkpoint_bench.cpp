// Saves 1 GiB of state through a session, against writing and syncing as many plain bytes.
//   bench_checkpoint_bench [FOLDER]    a folder on the disk to measure
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "tenter/core.hpp"
#include "tenter/stock/guard/non_finite_guard.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"

using namespace tenter;

namespace {

double peak_mebibytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return Seconds(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  const auto folder = std::filesystem::path(argc > 1 ? argv[1] : ".") / fmt::format("checkpoint-bench-{}", ::getpid());
  Loop loop;
  std::vector<Tensor> weights(64);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    weights[i] = Tensor(DType::float32, {2048, 2048});
    const auto values = weights[i].mutable_values<float>();
    std::iota(values.begin(), values.end(), static_cast<float>(i));
    track(loop, fmt::format("layer{}", i), weights[i]);
  }
  loop.update("train", [] {});
  const double before = peak_mebibytes();

  MonitoredSession session(loop);
  session.add<CheckpointSaverHook>({.logdir = folder, .every = {.steps = 1}, .keep = 0});
  session.add<NonFiniteGuard>();
  std::vector<double> plain;
  std::vector<double> saved;
  for (int round = 0; round < 5; ++round) {
    std::filesystem::remove(detail::checkpoint_path(folder, session.step()));
    plain.push_back(seconds_for([&] {
      detail::File file(folder / "plain", detail::File::Mode::write);
      for (const Tensor& tensor : weights) file.write(file.size(), tensor.bytes());
      file.sync();
    }));
    std::filesystem::remove(folder / "plain");
    saved.push_back(seconds_for([&] { session.run("train"); }));
  }
  session.close();
  std::filesystem::remove_all(folder);

  fmt::print("plain write and sync  {:.2f} s\n", median(plain));
  fmt::print("checkpoint            {:.2f} s ({:.2f} times)\n", median(saved), median(saved) / median(plain));
  fmt::print("peak memory           {:.0f} MiB, of which {:.0f} MiB before the session\n", peak_mebibytes(), before);
}
