// Averages a libtorch module's gradients over the workers of a job, in one exchange.
#pragma once

#include <torch/nn/module.h>
#include <torch/types.h>
#include <torch/utils.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tenter/core/errors.hpp"
#include "tenter/core/workers.hpp"

namespace tenter {

/// Call it between `backward` and the optimizer's `step`. `average` gets one buffer, and replaces each number by its
/// mean over the workers. The buffer holds the gradients as float32, and then a 1 or 0 for each parameter that says
/// whether it has one: a missing gradient counts as zero, and stays missing if it is on every worker.
template <std::invocable<std::span<float>> Average>
void average_gradients(torch::nn::Module& module, Average average) {
  const torch::NoGradGuard no_grad;
  std::vector<torch::Tensor> parameters;
  std::int64_t total = 0;
  for (const auto& item : module.named_parameters()) {
    const torch::Tensor& parameter = item.value();
    if (!parameter.requires_grad()) continue;
    if (parameter.is_complex() || (parameter.grad().defined() && parameter.grad().is_sparse())) {
      throw ValueError("average_gradients: the gradient of '{}' is complex or sparse", item.key());
    }
    parameters.push_back(parameter);
    total += parameter.numel();
  }

  const torch::Tensor buffer = torch::empty({total + std::ssize(parameters)}, torch::kFloat32);
  const auto each = [&](auto visit) {
    float* present = buffer.data_ptr<float>() + total;
    std::int64_t offset = 0;
    for (const torch::Tensor& parameter : parameters) {
      visit(parameter, buffer.narrow(0, offset, parameter.numel()).view(parameter.sizes()), *present++);
      offset += parameter.numel();
    }
  };
  each([](const torch::Tensor& parameter, const torch::Tensor& part, float& present) {
    present = parameter.grad().defined() ? 1 : 0;
    parameter.grad().defined() ? part.copy_(parameter.grad()) : part.zero_();
  });
  average(std::span(buffer.data_ptr<float>(), static_cast<std::size_t>(buffer.numel())));
  each([](const torch::Tensor& parameter, const torch::Tensor& part, float present) {
    if (present == 0) return;
    if (!parameter.grad().defined()) parameter.mutable_grad() = torch::empty_like(parameter);
    parameter.grad().copy_(part);
  });
}

/// The same through `Workers::weighted_average`. A loop that accumulates calls it only in the pass that updates, and
/// where `Batches` or a `Loader` feeds it, multiplies each pass's loss by `workers.take_weight()`.
inline void average_gradients(torch::nn::Module& module, Workers& workers) {
  if (workers.size() > 1) average_gradients(module, [&](std::span<float> values) { workers.weighted_average(values); });
}

}  // namespace tenter
