// The training whose checkpoints are in data/. It must stay as it is, and computes alike on any processor.
#pragma once

#include <torch/torch.h>

#include <cstdint>
#include <filesystem>
#include <tenter/tenter.hpp>
#include <tenter/torch.hpp>
#include <vector>

namespace torch_test {

/// Six steps, each of two passes. "wide" is what the first release stored after five passes, and "narrow" what the
/// first one that keeps types did. Gives the weights.
inline torch::Tensor train_bf16(const std::filesystem::path& logdir, const tenter::SessionOptions& options,
                                int preempt_after = 0) {
  torch::nn::Module model;
  torch::Tensor weight = model.register_parameter("weight", torch::tensor({1.0, -2.0, 0.3}).to(torch::kBFloat16));
  const torch::Tensor passes = model.register_buffer("passes", torch::zeros({}, torch::kInt32));
  torch::optim::SGD optimizer(model.parameters(), torch::optim::SGDOptions(0.125).momentum(0.5));
  tenter::Loop<torch::Tensor> loop;
  track(loop, "model", model);
  track(loop, "optimizer", optimizer);
  tenter::Trainer trainer(loop, {.max_epoch = 1, .session = options});
  trainer.add<tenter::CheckpointSaverHook>({.logdir = logdir, .every = {.steps = 100}, .keep = 1});
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int batch : trainer.steps(std::vector<int>(12))) {
      (weight * weight).sum().backward();
      const int done = passes.add_(1).item<int>();
      if (done == preempt_after) trainer.stop_handle().preempt();
      if (done % 2 == 1) {
        trainer.hold_step();
        continue;
      }
      optimizer.step();
      optimizer.zero_grad();
    }
  }
  trainer.close();
  return weight;
}

}  // namespace torch_test
