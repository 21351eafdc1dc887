// Makes `torch::Tensor` a value type of `Loop`.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>

#include <memory>
#include <utility>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/loop/loop.hpp"
#include "tenter/torch/detail/generator_tracker.hpp"
#include "tenter/torch/detail/tensors.hpp"

namespace tenter {

/// Both conversions copy. Half precision becomes float32 on the host, and signed integers become int64.
template <>
struct ValueTraits<torch::Tensor> {
  static Tensor to_host(const torch::Tensor& value) {
    return value.defined() ? detail::host_view(value).owned() : Tensor();
  }
  static torch::Tensor from_host(const Tensor& tensor) {
    return tensor.has_value() ? detail::torch_view(tensor).clone() : torch::Tensor();
  }
  /// The copy stays on the value's device, and keeps no autograd graph alive.
  static torch::Tensor detach(const torch::Tensor& value) {
    return value.defined() ? detail::detached_copy(value) : value;
  }

  static bool is_on_device(const torch::Tensor& value) { return value.defined() && !value.is_cpu(); }
  static std::pair<DType, Shape> layout(const torch::Tensor& value) {
    return {detail::host_dtype(value), detail::host_shape(value)};
  }
  static torch::Tensor max_abs(const torch::Tensor& a, const torch::Tensor& b) {
    torch::Tensor largest = detail::magnitude(a);
    return a.is_same(b) ? largest : torch::maximum(largest, detail::magnitude(b).to(largest.device()));
  }
  static torch::Tensor lerp(const torch::Tensor& from, const torch::Tensor& to, double share) {
    const torch::Tensor end = to.detach().to(to.scalar_type() == torch::kFloat64 ? torch::kFloat64 : torch::kFloat32);
    const torch::Tensor start = from.detach().to(end.options());
    return torch::where(start == end, end, torch::lerp(start, end, share));  // a mask's infinities stay
  }

  /// Loaders shuffle and dropout draws from the CPU's global generator. Evaluations record no gradients.
  static void track_defaults(Loop<torch::Tensor>& loop);
};

#ifdef TENTER_TORCH_BODIES

TENTER_TORCH_BODY void ValueTraits<torch::Tensor>::track_defaults(Loop<torch::Tensor>& loop) {
  Tracker tracker = detail::generator_tracker("torch/generator", at::detail::getDefaultCPUGenerator());
  // Autocast keeps its casts of the weights, which an evaluation makes without gradients, and maybe of other weights.
  struct Scope {
    Scope() { at::autocast::clear_cache(); }
    Scope(const Scope&) = delete;
    ~Scope() { at::autocast::clear_cache(); }
    torch::NoGradGuard no_grad;
  };
  tracker.evaluation_scope = [] { return std::make_shared<Scope>(); };
  tracker.load = [load = tracker.load](const StateDict& state) {
    load(state);
    at::autocast::clear_cache();
  };
  loop.track("torch/generator", std::move(tracker));
}

#endif

}  // namespace tenter
