// How long training waits for a background save of 1 GiB, against a memcpy of as many bytes.
//   bench_background_save_bench [FOLDER]
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "tenter/core.hpp"
#include "tenter/stock/guard/non_finite_guard.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"

using namespace tenter;

namespace {

void compare(std::vector<Tensor>& weights, const std::filesystem::path& folder, bool guarded) {
  Loop loop;
  for (std::size_t i = 0; i < weights.size(); ++i) track(loop, fmt::format("layer{}", i), weights[i]);
  loop.update("train", [] {});
  MonitoredSession session(loop);
  session.add<JsonLinesSink>({.logdir = folder});
  session.add<CheckpointSaverHook>({.logdir = folder, .every = {.steps = 1}, .keep = 1, .background = true});
  if (guarded) session.add<NonFiniteGuard>();
  session.should_stop();  // the first save, which also allocates

  Clock clock;
  std::vector<Tensor> copies;
  copies.reserve(weights.size());
  for (const Tensor& weight : weights) copies.push_back(weight.clone());
  std::vector<Seconds> copied;
  std::vector<Seconds> waited;
  for (int round = 0; round < 3; ++round) {
    // In place of training: a save would otherwise wait for the one before it.
    for (auto files = list_checkpoints(folder); files.size() != 1 || files[0].step != round;
         files = list_checkpoints(folder)) {
      clock.sleep_for(Seconds(0.05));
    }
    clock.sleep_for(Seconds(1));
    const Seconds start = clock.now();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      std::memcpy(copies[i].mutable_bytes().data(), weights[i].bytes().data(), weights[i].bytes().size());
    }
    copied.push_back(clock.now() - start);
    session.metrics().scalar("loss", 1);
    session.run("train");
    waited.push_back(clock.now() - start - copied.back());
  }
  session.close();
  std::filesystem::remove_all(folder);
  std::sort(copied.begin(), copied.end());
  std::sort(waited.begin(), waited.end());
  fmt::print("{:<20} memcpy {:.3f} s, training waits {:.3f} s ({:.2f} times)\n",
             guarded ? "with NonFiniteGuard" : "saver and sink", copied[1].count(), waited[1].count(),
             waited[1] / copied[1]);
}

}  // namespace

int main(int argc, char** argv) {
  const auto folder = std::filesystem::path(argc > 1 ? argv[1] : ".") / fmt::format("background-bench-{}", ::getpid());
  std::vector<Tensor> weights(64);
  for (Tensor& weight : weights) {
    weight = Tensor(DType::float32, {2048, 2048});
    const auto values = weight.mutable_values<float>();
    std::iota(values.begin(), values.end(), 0.0F);
  }
  compare(weights, folder, false);
  compare(weights, folder, true);
}
