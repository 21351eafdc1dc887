// What tenter adds to a step of the two libtorch examples: the time outside the user's code against the time inside it.
// Both are taken in the same run, so a slow or busy machine changes them alike.
#include <fmt/core.h>
#include <torch/torch.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "../examples/libtorch_transformer/transformer.hpp"
#include "support/temp_dir.hpp"
#include "tenter/defaults.hpp"
#include "tenter/stock/schedule/hyper_param_setter_with_func.hpp"
#include "tenter/stock/weights/weight_average.hpp"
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

/// Charges the time since the last call to one account.
struct Accounts {
  void charge(Microseconds& account) {
    const auto now = Stopwatch::now();
    account += now - std::exchange(last, now);
  }

  void print(const char* model, double steps, double save_count) const {
    fmt::print(
        "{}: step {:.0f} us; hooks {:.1f} us, {:.2f}%; with a checkpoint of {:.1f} ms every {:.0f} steps, {:.2f}%\n",
        model, body.count() / steps, hooks.count() / steps, 100 * (hooks / body), saves.count() / save_count / 1e3,
        steps / save_count, 100 * ((hooks + saves) / body));
  }

  Microseconds body{};
  Microseconds hooks{};
  Microseconds saves{};
  Stopwatch::time_point last = Stopwatch::now();
};

/// The example's hooks, but for its validation.
void transformer() {
  constexpr std::int64_t steps = 200;
  constexpr Every every{.steps = 50};
  Transformer model;
  auto optimizer = make_optimizer(model);
  const torch::Tensor text = torch::randint(vocabulary, {100'000}, torch::kUInt8);

  const support::TempDir folder;
  Loop<torch::Tensor> loop;
  track(loop, "model", model);
  track(loop, "optimizer", optimizer);
  Trainer trainer(loop, {.session = {.log = std::make_shared<HiddenTerminal>()}, .max_steps = steps + 2});
  trainer.add<HyperParamSetterWithFunc>({.factor = cosine_decay(steps, 0.1)});
  trainer.add<WeightAverage>({.decay = 0.95});
  add_defaults(trainer, {.logdir = folder.path(),
                         .names = {{"loss"}},
                         .summary_every = every,
                         .checkpoint_every = every,
                         .background = true});

  Accounts time;
  for (const auto step : trainer.steps()) {
    if (step == 2) time = {};  // opening, and libtorch's first calls, are no part of a step
    time.charge(step % every.steps == 1 ? time.saves : time.hooks);
    if (step == steps + 2) break;
    const torch::Tensor loss = update(model, optimizer, text);
    time.charge(time.body);
    trainer.publish("loss", loss);
  }
  trainer.close();
  time.print("transformer", steps, static_cast<double>(steps) / every.steps);
}

void classifier(bool background) {
  constexpr std::int64_t epochs = 3;
  constexpr std::int64_t batches = 429;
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
  add_defaults(trainer, {.logdir = folder.path(), .names = {{"loss"}}, .background = background});
  trainer.session();  // opening is no part of a step

  Accounts time;
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    time.charge(time.saves);
    for (const auto& [images, labels] : trainer.steps(data)) {
      time.charge(time.hooks);
      optimizer.zero_grad();
      auto loss = nn::functional::cross_entropy(model->forward(images), labels);
      loss.backward();
      optimizer.step();
      time.charge(time.body);
      trainer.publish("loss", loss);
      time.charge(time.hooks);
      loss.reset();  // frees the autograd graph
      time.charge(time.body);
    }
    time.charge(time.hooks);
  }
  time.charge(time.saves);
  time.print(background ? "classifier, in the background" : "classifier", static_cast<double>(trainer.close().step),
             epochs);
}

}  // namespace

/// `[classifier|transformer]`
int main(int argc, char** argv) {
  const std::string_view only = argc > 1 ? argv[1] : "";
  torch::set_num_threads(1);
  if (only != "transformer") {
    classifier(false);
    classifier(true);
  }
  if (only != "classifier") transformer();
}
