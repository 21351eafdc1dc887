// The libtorch training that commit 224da52 began and stored. As in runs.hpp, what it trains must not change.
#pragma once

#include <torch/torch.h>

#include <tenter/torch.hpp>

#include "stored/runs.hpp"

namespace stored {

/// Shuffles and drops out by libtorch's global generator.
inline tenter::Outcome train_libtorch(const Launch& launch) {
  namespace nn = torch::nn;
  torch::manual_seed(1);
  nn::Sequential model(nn::Linear(nn::LinearOptions(2, 2).bias(false)), nn::BatchNorm1d(2), nn::Dropout(0.25),
                       nn::Linear(2, 1));
  model->to(torch::kFloat64);
  torch::optim::Adam optimizer(model->parameters(), 0.05);
  const tenter::BatchesOptions data = examples(20);
  const torch::Tensor x = tenter::ValueTraits<torch::Tensor>::from_host(data.data[0].second);
  const torch::Tensor y = tenter::ValueTraits<torch::Tensor>::from_host(data.data[1].second);

  tenter::Loop<torch::Tensor> loop;
  track(loop, "model", *model);
  track(loop, "optimizer", optimizer);
  tenter::Trainer trainer(loop, {.max_epoch = 5, .session = launch.session()});
  const auto validate = [&] {
    trainer.metrics().scalar("validation/loss", torch::mse_loss(model->forward(x), y).item<double>());
  };
  trainer.add<tenter::PeriodicEvalHook>({.function = validate});
  trainer.add<tenter::HyperParamSetterWithFunc>({.factor = tenter::cosine_decay(25, 0.25)});
  trainer.add<tenter::MinSaver>({.logdir = launch.logdir, .metric = "validation/loss"});
  add_defaults(trainer,
               {.logdir = launch.logdir, .names = {"loss", "batch"}, .summary_every = {.steps = 1}, .keep = 1});
  trainer.add(Cutter<tenter::Loop<torch::Tensor>>(launch.cut));

  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    const std::vector<torch::Tensor> batches = torch::randperm(20).split(4);
    for (const torch::Tensor& rows : trainer.steps(batches)) {
      optimizer.zero_grad();
      const torch::Tensor loss = torch::mse_loss(model->forward(x.index_select(0, rows)), y.index_select(0, rows));
      loss.backward();
      optimizer.step();
      trainer.publish("loss", loss);
      trainer.publish("batch", signature({rows.data_ptr<std::int64_t>(), 4}));
    }
  }
  return trainer.close();
}

}  // namespace stored
