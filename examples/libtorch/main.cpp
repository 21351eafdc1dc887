// An ordinary libtorch loop on Fashion-MNIST. The lines that end in a plus sign were added or changed for tenter; they
// bring a progress bar, validation, TensorBoard, a schedule, checkpoints and exact resume.
#include <torch/torch.h>

#include <cstdint>
#include <cstdio>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <tenter/tenter.hpp>  // +
#include <tenter/torch.hpp>   // +

#include "dataset.hpp"
#include "flags.hpp"

namespace {

constexpr std::int64_t batch_size = 128;

struct Net : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor& images) {
    const auto hidden = dropout(torch::relu(norm(fc1(images.flatten(1) / 255))));
    return fc3(torch::relu(fc2(hidden)));
  }

  torch::nn::Linear fc1 = register_module("fc1", torch::nn::Linear(784, 256));
  torch::nn::BatchNorm1d norm = register_module("norm", torch::nn::BatchNorm1d(256));
  torch::nn::Dropout dropout = register_module("dropout", torch::nn::Dropout(0.2));
  torch::nn::Linear fc2 = register_module("fc2", torch::nn::Linear(256, 128));
  torch::nn::Linear fc3 = register_module("fc3", torch::nn::Linear(128, 10));
};

double accuracy(Net& model, const FashionMnist& set) {
  const torch::NoGradGuard no_grad;
  model.eval();
  return model.forward(set.images).argmax(1).eq(set.labels).to(torch::kFloat64).mean().item<double>();
}

int train(const Flags& flags) {
  torch::manual_seed(0);
  torch::set_num_threads(flags.threads);
  const auto all = FashionMnist::load(flags.data, "train").rows(0, flags.examples);
  const auto test = FashionMnist::load(flags.data, "t10k");
  const auto held_out = all.rows(0, all.count() / 12);
  auto training = all.rows(held_out.count(), all.count());
  const std::int64_t batches = training.count() / batch_size;
  if (batches == 0) throw std::invalid_argument("there are too few examples for one batch");
  const auto loader = torch::data::make_data_loader(training.map(torch::data::transforms::Stack<>()),
                                                    torch::data::DataLoaderOptions(batch_size).drop_last(true));
  Net model;
  torch::optim::Adam optimizer(model.parameters(), 2e-3);

  tenter::Loop<torch::Tensor> loop;                                                                              // +
  track(loop, "model", model);                                                                                   // +
  track(loop, "optimizer", optimizer);                                                                           // +
  tenter::Trainer trainer(loop, {.max_epoch = flags.epochs, .steps_per_epoch = batches});                        // +
  const auto validate = [&] { trainer.metrics().scalar("validation/accuracy", accuracy(model, held_out)); };     // +
  trainer.add<tenter::PeriodicEvalHook>({.function = validate});                                                 // +
  trainer.add<tenter::HyperParamSetterWithFunc>({.factor = tenter::cosine_decay(flags.epochs * batches)});       // +
  add_defaults(trainer, {.logdir = flags.logdir, .names = {{"loss"}}, .checkpoint_every = {flags.save_every}});  // +

  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {  // +
    model.train();
    for (auto& batch : trainer.steps(*loader)) {  // +
      optimizer.zero_grad();
      const auto loss = torch::nn::functional::cross_entropy(model.forward(batch.data), batch.target);
      loss.backward();
      optimizer.step();
      trainer.publish("loss", loss);  // +
    }
  }
  if (const auto outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();  // +
  save_weights(loop, flags.logdir / "final.safetensors");                               // +

  std::printf("test accuracy: %.4f\n", accuracy(model, test));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto flags = parse_flags(argc, argv);
  return flags ? train(*flags) : 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
