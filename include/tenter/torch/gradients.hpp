// Averages a libtorch module's gradients over the workers of a job, in one exchange for each precision.
#pragma once

#include <torch/nn/module.h>
#include <torch/types.h>
#include <torch/utils.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tenter/core/errors.hpp"
#include "tenter/core/workers.hpp"

namespace tenter {

namespace detail {

/// Exchanges the gradients of the parameters that `takes` accepts, as numbers of type `T`.
template <class T, class Takes, class Average>
void average_gradients_as(torch::nn::Module& module, const Takes& takes, Average&& average) {
  const torch::NoGradGuard no_grad;
  std::vector<torch::Tensor> parameters;
  std::int64_t total = 0;
  for (const auto& item : module.named_parameters()) {
    const torch::Tensor& parameter = item.value();
    if (!parameter.requires_grad() || !takes(parameter)) continue;
    if (parameter.is_complex() || (parameter.grad().defined() && parameter.grad().is_sparse())) {
      throw ValueError("average_gradients: the gradient of '{}' is complex or sparse", item.key());
    }
    parameters.push_back(parameter);
    total += parameter.numel();
  }
  if (parameters.empty()) return;

  const torch::Tensor buffer = torch::empty({total + std::ssize(parameters)}, c10::CppTypeToScalarType<T>::value);
  const auto each = [&](auto visit) {
    T* present = buffer.template data_ptr<T>() + total;
    std::int64_t offset = 0;
    for (const torch::Tensor& parameter : parameters) {
      visit(parameter, buffer.narrow(0, offset, parameter.numel()).view(parameter.sizes()), *present++);
      offset += parameter.numel();
    }
  };
  each([](const torch::Tensor& parameter, const torch::Tensor& part, T& present) {
    present = parameter.grad().defined() ? 1 : 0;
    parameter.grad().defined() ? part.copy_(parameter.grad()) : part.zero_();
  });
  average(std::span(buffer.template data_ptr<T>(), static_cast<std::size_t>(buffer.numel())));
  each([](const torch::Tensor& parameter, const torch::Tensor& part, T present) {
    if (present == 0) return;
    if (!parameter.grad().defined()) parameter.mutable_grad() = torch::empty_like(parameter);
    parameter.grad().copy_(part);
  });
}

}  // namespace detail

/// Call it between `backward` and the optimizer's `step`. `average` gets one buffer, and replaces each number by its
/// mean over the workers. The buffer holds the gradients as float32, and then a 1 or 0 for each parameter that says
/// whether it has one: a missing gradient counts as zero, and stays missing if it is on every worker.
template <std::invocable<std::span<float>> Average>
void average_gradients(torch::nn::Module& module, Average average) {
  detail::average_gradients_as<float>(
      module, [](const torch::Tensor&) { return true; }, average);
}

/// The same through `Workers::weighted_average`, but float64 gradients travel as they are, in a buffer of their own.
/// A loop that accumulates calls it only in the pass that updates, and where `Batches` or a `Loader` feeds it,
/// multiplies each pass's loss by `workers.take_weight()`.
inline void average_gradients(torch::nn::Module& module, Workers& workers) {
  if (workers.size() == 1) return;
  const auto is_double = [](const torch::Tensor& parameter) { return parameter.scalar_type() == torch::kFloat64; };
  const auto average = [&](auto values) { workers.weighted_average(values); };
  detail::average_gradients_as<float>(module, std::not_fn(is_double), average);
  detail::average_gradients_as<double>(module, is_double, average);
}

}  // namespace tenter
