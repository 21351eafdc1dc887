// The libtorch trainings that commit db04b37 began and stored. As in later_runs.hpp, what they train must not change.
#pragma once

#include <torch/torch.h>

#include <functional>
#include <tenter/torch.hpp>

#include "stored/later_runs.hpp"

namespace stored {

/// Its parts are a linear layer, a batch norm, a dropout and another linear layer.
inline torch::nn::Sequential four_part_model() {
  namespace nn = torch::nn;
  torch::manual_seed(1);
  nn::Sequential model(nn::Linear(nn::LinearOptions(2, 2).bias(false)), nn::BatchNorm1d(2), nn::Dropout(0.25),
                       nn::Linear(2, 1));
  model->to(torch::kFloat64);
  return model;
}

/// Trains under a cosine schedule, and calls `at_top_of` before each epoch's inner loop.
inline tenter::Outcome train_module(torch::nn::Sequential& model, torch::optim::Optimizer& optimizer,
                                    const std::function<void(std::int64_t epoch)>& at_top_of, const Launch& launch,
                                    const Choices& choices) {
  const tenter::BatchesOptions data = examples(20);
  const torch::Tensor x = tenter::ValueTraits<torch::Tensor>::from_host(data.data[0].second);
  const torch::Tensor y = tenter::ValueTraits<torch::Tensor>::from_host(data.data[1].second);

  tenter::Loop<torch::Tensor> loop;
  track(loop, "model", *model);
  track(loop, "optimizer", optimizer);
  tenter::Trainer trainer(loop, five_epochs(launch, choices));
  trainer.add<tenter::HyperParamSetterWithFunc>({.factor = tenter::cosine_decay(25, 0.25)});
  add_common_pieces(trainer, launch, choices);

  for (const std::int64_t epoch : trainer.epochs()) {
    at_top_of(epoch);
    const std::vector<torch::Tensor> batches = torch::randperm(20).split(4);
    for (const torch::Tensor& rows : trainer.steps(batches)) {
      model->zero_grad();
      const torch::Tensor loss = torch::mse_loss(model->forward(x.index_select(0, rows)), y.index_select(0, rows));
      loss.backward();
      optimizer.step();
      trainer.publish("loss", loss);
    }
  }
  return trainer.close();
}

/// Epoch 2 switches the batch norm to train mode and the dropout to eval mode. A resume in epoch 3 does neither again.
inline tenter::Outcome train_with_switched_modes(const Launch& launch, const Choices& choices) {
  torch::nn::Sequential model = four_part_model();
  model[1]->eval();
  torch::optim::SGD optimizer(model->parameters(), 0.05);
  const auto switch_modes = [&](std::int64_t epoch) {
    if (epoch != 2) return;
    model[1]->train();
    model[2]->eval();
  };
  return train_module(model, optimizer, switch_modes, launch, choices);
}

/// Only the last layer trains at first. Epoch 2 freezes its bias, and thaws the batch norm in a group of its own.
/// Epoch 3 thaws the first layer in a third group, which a resume in that epoch does again.
inline tenter::Outcome train_with_thawed_groups(const Launch& launch, const Choices& choices) {
  using torch::optim::AdamOptions;
  torch::nn::Sequential model = four_part_model();
  const auto set_trainable = [](const std::vector<torch::Tensor>& parameters, bool trainable) {
    for (const torch::Tensor& parameter : parameters) parameter.set_requires_grad(trainable);
  };
  set_trainable(model[0]->parameters(), false);
  set_trainable(model[1]->parameters(), false);
  torch::optim::Adam optimizer(model[3]->parameters(), 0.05);
  const auto thaw = [&](const std::vector<torch::Tensor>& parameters, const AdamOptions& options) {
    set_trainable(parameters, true);
    optimizer.add_param_group({parameters, std::make_unique<AdamOptions>(options)});
  };
  const auto change_what_trains = [&](std::int64_t epoch) {
    if (epoch == 2) {
      set_trainable({model[3]->named_parameters()["bias"]}, false);
      thaw(model[1]->parameters(), AdamOptions(0.02));
    }
    if (epoch == 3) thaw(model[0]->parameters(), AdamOptions(0.01).weight_decay(0.5));
  };
  return train_module(model, optimizer, change_what_trains, launch, choices);
}

}  // namespace stored
