// Trains a small transformer in libtorch by steps, with accumulation, bf16 weights and an average of the weights.
#include <torch/torch.h>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <tenter/tenter.hpp>
#include <tenter/torch.hpp>
#include <vector>

#include "flags.hpp"
#include "transformer.hpp"

namespace {

torch::Tensor read_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) throw std::runtime_error("cannot read '" + path + "'; see --text");
  const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  if (std::ssize(bytes) < 20 * context_length) throw std::runtime_error("'" + path + "' is too short to learn from");
  return torch::tensor(bytes, torch::kUInt8);
}

int train(const Flags& flags) {
  const std::filesystem::path& logdir = flags.logdir;
  const std::int64_t steps = flags.steps;
  const tenter::Every every{.steps = flags.every};
  const torch::Tensor text = read_bytes(flags.text);
  const torch::Tensor training = text.slice(0, 0, text.size(0) * 9 / 10);
  const torch::Tensor held_out =
      text.slice(0, training.size(0)).unfold(0, context_length + 1, context_length).slice(0, 0, 256);

  torch::manual_seed(0);
  torch::set_num_threads(1);
  Transformer model;
  model.to(torch::Device(flags.device));
  auto optimizer = make_optimizer(model);

  tenter::Loop<torch::Tensor> loop;
  track(loop, "model", model);
  track(loop, "optimizer", optimizer);
  tenter::Trainer trainer(loop, {.max_steps = steps});
  trainer.add<tenter::HyperParamSetterWithFunc>({.factor = tenter::cosine_decay(steps, 0.1)});
  trainer.add<tenter::WeightAverage>({.decay = 0.95});  // what is validated, and what the best file holds
  const auto validate = [&] { trainer.metrics().scalar("validation/loss", model.loss(held_out).item<double>()); };
  trainer.add<tenter::PeriodicEvalHook>({.function = validate, .every = every});
  trainer.add<tenter::MinSaver>({.logdir = logdir, .metric = "validation/loss"});
  add_defaults(
      trainer,
      {.logdir = logdir, .names = {{"loss"}}, .summary_every = every, .checkpoint_every = every, .background = true});

  for ([[maybe_unused]] const auto step : trainer.steps()) trainer.publish("loss", update(model, optimizer, training));
  if (const auto outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();

  save_weights(loop, logdir / "final.safetensors");  // the model has the average now
  model.eval();
  std::printf("validation loss: %.4f\n", model.loss(held_out).item<double>());
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto flags = parse_flags(argc, argv);
  return flags ? train(*flags) : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
