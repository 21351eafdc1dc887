// What tenter adds to a step of examples/libtorch: the time outside the user's code against the time inside it.
// Both are taken in the same run, so a slow or busy machine changes them alike.
#include <fmt/core.h>
#include <torch/torch.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "support/temp_dir.hpp"
#include "tenter/defaults.hpp"
#include "tenter/stock/schedule/hyper_param_setter_with_func.hpp"
#include "tenter/torch.hpp"

namespace {
using namespace tenter;
namespace nn = torch::nn;
using Stopwatch = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

/// Has the progress bar draw as on a terminal, and shows nothing.
struct HiddenTerminal : Log {
  void write(Level, std::string_view) override {}
  int columns() const override { return 100; }
};

}  // namespace

int main() {
  constexpr std::int64_t epochs = 3;
  constexpr std::int64_t batches = 429;
  torch::set_num_threads(1);
  nn::Sequential model(nn::Linear(784, 256), nn::BatchNorm1d(256), nn::ReLU(), nn::Dropout(0.2), nn::Linear(256, 128),
                       nn::ReLU(), nn::Linear(128, 10));
  torch::optim::Adam optimizer(model->parameters(), 2e-3);
  // Loading is left out of the step, which makes the share larger than in the example.
  std::vector<std::pair<torch::Tensor, torch::Tensor>> data;
  for (std::int64_t i = 0; i < batches; ++i) data.emplace_back(torch::rand({128, 784}), torch::randint(10, {128}));

  const support::TempDir folder;
  Loop<torch::Tensor> loop;
  track(loop, "model", *model);
  track(loop, "optimizer", optimizer);
  Trainer trainer(loop, {.max_epoch = epochs, .session = {.log = std::make_shared<HiddenTerminal>()}});
  trainer.add<HyperParamSetterWithFunc>({.factor = cosine_decay(epochs * batches)});
  add_defaults(trainer, {.logdir = folder.path(), .names = {{"loss"}}});
  trainer.session();  // opening is no part of a step

  Microseconds body{};
  Microseconds hooks{};
  Microseconds epoch_ends{};
  auto last = Stopwatch::now();
  const auto charge = [&](Microseconds& account) {
    const auto now = Stopwatch::now();
    account += now - std::exchange(last, now);
  };
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    charge(epoch_ends);
    for (const auto& [images, labels] : trainer.steps(data)) {
      charge(hooks);
      optimizer.zero_grad();
      auto loss = nn::functional::cross_entropy(model->forward(images), labels);
      loss.backward();
      optimizer.step();
      charge(body);
      trainer.publish("loss", loss);
      charge(hooks);
      loss.reset();  // frees the autograd graph
      charge(body);
    }
    charge(hooks);
  }
  charge(epoch_ends);
  const auto steps = static_cast<double>(trainer.close().step);

  fmt::print("step: {:.0f} us; hooks: {:.1f} us, {:.2f}%; with each epoch's checkpoint of {:.1f} ms, {:.2f}%\n",
             body.count() / steps, hooks.count() / steps, 100 * (hooks / body), epoch_ends.count() / epochs / 1e3,
             100 * ((hooks + epoch_ends) / body));
}
