// `track` for libtorch's modules, optimizers, tensors and generators. Each must outlive the loop's sessions.
#pragma once

#include <torch/nn/module.h>
#include <torch/optim.h>

#include <string>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/torch/detail/script_module_tracker.hpp"
#include "tenter/torch/value_traits.hpp"

namespace tenter {

struct TrackModuleOptions {
  /// Put before PyTorch's names, as in "critic.". Two modules whose names clash need one.
  std::string prefix{};
  /// Checkpoints also hold the gradients, where there are any. Only a loop that accumulates them needs that.
  bool gradients = true;
};

/// Parameters and buffers are weights, under PyTorch's names: "fc1.weight". Evaluations put the module in eval mode.
void track(Loop<torch::Tensor>& loop, const std::string& name, torch::nn::Module& module,
           const TrackModuleOptions& options = {});

/// The same for a holder, such as `torch::nn::Linear`, and for a TorchScript module.
template <class Module>
void track(Loop<torch::Tensor>& loop, const std::string& name, const torch::nn::ModuleHolder<Module>& holder,
           const TrackModuleOptions& options = {}) {
  if (holder.is_empty()) throw ValueError("cannot track '{}': the holder has no module yet", name);
  track(loop, name, static_cast<torch::nn::Module&>(*holder.ptr()), options);
}
template <detail::ScriptModule Module>
void track(Loop<torch::Tensor>& loop, const std::string& name, const Module& module,
           const TrackModuleOptions& options = {}) {
  detail::track_script_module(loop, name, module, options.prefix, options.gradients);
}

/// Also makes its rate a parameter for schedules: "<name>/learning_rate", and "learning_rate" if that is free.
/// Setting it scales every parameter group's own base rate. The other options are parameters too, as in
/// "<name>/groups/0/weight_decay". Groups that are added during training are restored, and so are
/// parameters that nothing else tracks.
void track(Loop<torch::Tensor>& loop, const std::string& name, torch::optim::Optimizer& optimizer);

/// A tensor outside any module, with its gradient. The program may assign another to the variable, of any shape, and
/// the variable may be undefined at first.
void track(Loop<torch::Tensor>& loop, const std::string& name, torch::Tensor& tensor,
           StateScope scope = StateScope::weights);

/// The same for a tensor that is no variable of the program's.
void track(Loop<torch::Tensor>& loop, const std::string& name, const torch::Tensor& tensor,
           StateScope scope = StateScope::weights);

/// The count of `StepLR`, or of a scheduler of your own on the same base. Track its optimizer too, which has the rates.
void track(Loop<torch::Tensor>& loop, const std::string& name, torch::optim::LRScheduler& scheduler);
void track(Loop<torch::Tensor>& loop, const std::string& name, torch::optim::ReduceLROnPlateauScheduler& scheduler);

/// A generator other than the CPU's global one, which every such loop tracks.
void track(Loop<torch::Tensor>& loop, const std::string& name, const at::Generator& generator);

}  // namespace tenter

#ifdef TENTER_TORCH_BODIES

#include <cstddef>
#include <memory>
#include <utility>

#include "tenter/torch/detail/generator_tracker.hpp"
#include "tenter/torch/detail/group_rates.hpp"
#include "tenter/torch/detail/module_tracker.hpp"
#include "tenter/torch/detail/optimizer_tracker.hpp"
#include "tenter/torch/detail/scheduler_state.hpp"
#include "tenter/torch/detail/tensor_tracker.hpp"

namespace tenter {

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name, torch::nn::Module& module,
                             const TrackModuleOptions& options) {
  loop.track(name, detail::module_tracker(name, module, options.prefix));
  const auto parameters = [&module] { return module.named_parameters().pairs(); };
  if (options.gradients) loop.track(name + "/gradients", detail::gradient_tracker(name + "/gradients", parameters));
  loop.track(name + "/training", detail::training_tracker(loop, name, module));
  loop.track(name + "/modes", detail::modes_tracker(loop, name + "/modes", module));
  loop.track(name + "/generators", detail::device_generators_tracker(
                                       name + "/generators", [&module] { return detail::named_weights(module, ""); }));
}

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name, torch::optim::Optimizer& optimizer) {
  const auto groups = std::make_shared<detail::ParameterGroups>(loop, name, optimizer);
  Tracker tracker = detail::optimizer_tracker(name, optimizer, groups);
  // In this scope, a resumed epoch's code finds the groups that it found the first time.
  loop.track(name + "/parameters", {.save = [groups](StateDict& state) { groups->save(state); },
                                    .load = [groups](const StateDict& state) { groups->load(state); },
                                    .scope = StateScope::random,
                                    .check = [groups](const StateDict& state) { groups->check(state); },
                                    .opaque = true});
  detail::add_option_parameters(loop, name, optimizer);

  const auto rates = std::make_shared<detail::GroupRates>(optimizer);
  const bool has_rates = rates->available();
  tracker.open = [&loop, &optimizer, name, groups, rates, has_rates] {
    if (!groups->note_start()) return;
    detail::add_option_parameters(loop, name, optimizer);
    for (std::size_t i = 0; has_rates && i < optimizer.param_groups().size(); ++i) {
      if (!rates->has_ratio(i)) continue;
      loop.add_parameter(
          detail::group_name(name, i) + "/lr_ratio", [rates, i] { return rates->ratio(i); },
          [rates, i](double ratio) { rates->set_ratio(i, ratio); });
    }
  };
  loop.track(name, std::move(tracker));
  const auto others = std::make_shared<detail::NamedTensors>();
  loop.track(name + "/other_parameters",
             detail::other_parameters_tracker(loop, name + "/other_parameters", optimizer, others));
  loop.track(name + "/gradients", detail::gradient_tracker(name + "/gradients", [others] { return *others; }));
  if (!has_rates) return;
  const std::string own_name = name + "/learning_rate";
  const bool is_first = !loop.has_parameter("learning_rate");
  loop.add_parameter(
      is_first ? "learning_rate" : own_name, [rates] { return rates->get(); },
      [rates](double rate) { rates->set(rate); }, {.alias = is_first ? own_name : ""});

  track(loop, name + "/rates", *rates, StateScope::all);  // the parameter keeps it alive
}

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name, torch::Tensor& tensor,
                             StateScope scope) {
  detail::track_variable(loop, name, detail::TensorVariable::follow(&loop, tensor), scope);
}

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name, const torch::Tensor& tensor,
                             StateScope scope) {
  if (!tensor.defined()) throw ValueError("cannot track '{}': the tensor is undefined", name);
  detail::track_variable(loop, name, detail::TensorVariable::hold(tensor), scope);
}

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name, torch::optim::LRScheduler& scheduler) {
  loop.track(name, detail::visiting_tracker(
                       name, [&scheduler](State& state) { detail::SchedulerCount::visit(scheduler, state); }));
}

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name,
                             torch::optim::ReduceLROnPlateauScheduler& scheduler) {
  loop.track(name,
             detail::visiting_tracker(name, [&scheduler](State& state) { detail::visit_plateau(scheduler, state); }));
}

TENTER_TORCH_BODY void track(Loop<torch::Tensor>& loop, const std::string& name, const at::Generator& generator) {
  if (!generator.defined()) throw ValueError("cannot track '{}': the generator is undefined", name);
  loop.track(name, detail::generator_tracker(name, generator));
}

}  // namespace tenter

#endif
