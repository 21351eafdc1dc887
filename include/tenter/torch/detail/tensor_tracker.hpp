// Saves and restores a tensor outside any module, which the program may replace, resize or make late.
#pragma once

#include <torch/optim/optimizer.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tenter/torch/detail/module_tracker.hpp"

namespace tenter::detail {

/// The program's variable, so that a tensor which is assigned to it is followed.
class TensorVariable {
 public:
  /// A variable that is tracked twice with different tensors is a loop's own, and will not last: then each of those
  /// tensors is held instead.
  static std::shared_ptr<TensorVariable> follow(const void* loop, torch::Tensor& variable) {
    thread_local std::vector<std::weak_ptr<TensorVariable>> earlier;
    std::erase_if(earlier, [](const auto& each) { return each.expired(); });
    auto made = hold(variable);
    made->loop_ = loop;
    made->address_ = made->variable_ = &variable;
    for (const auto& each : earlier) {
      const auto other = each.lock();
      if (!other || other->loop_ != loop || other->address_ != &variable || other->held_.is_same(variable)) continue;
      other->variable_ = made->variable_ = nullptr;
    }
    earlier.push_back(made);
    return made;
  }

  static std::shared_ptr<TensorVariable> hold(const torch::Tensor& tensor) {
    auto made = std::make_shared<TensorVariable>();
    made->held_ = tensor;
    return made;
  }

  torch::Tensor& get() { return variable_ ? *variable_ : held_; }
  /// Once nothing more is tracked, the first tensor of a variable need not stay in memory.
  void settle() {
    if (variable_) held_ = torch::Tensor();
    loop_ = nullptr;
  }

 private:
  const void* loop_ = nullptr;
  const void* address_ = nullptr;
  torch::Tensor* variable_ = nullptr;
  torch::Tensor held_;
};

inline Tracker variable_tracker(const std::string& name, const std::shared_ptr<TensorVariable>& variable,
                                StateScope scope) {
  const auto check = [variable](const Tensor& saved) {
    if (variable->get().defined() && !is_absent(saved))
      require_layout(saved, host_dtype(variable->get()), saved.shape());
  };
  Tracker tracker = entry_tracker(
      name, scope, [variable] { return encode_field(variable->get()); }, check,
      [variable](const Tensor& saved) { decode_field(saved, variable->get()); });
  tracker.entries = {name};
  tracker.open = [variable] { variable->settle(); };
  return tracker;
}

/// What a tensor that the program makes late has beside its elements: its kind of device, and `requires_grad`.
inline Tracker late_tensor_tracker(const std::string& name, const std::shared_ptr<TensorVariable>& variable) {
  Tracker tracker{.opaque = true};
  tracker.save = [name, variable](StateDict& state) {
    const torch::Tensor& tensor = variable->get();
    if (tensor.defined())
      state[name] =
          Tensor::of<std::int64_t>({2}, {static_cast<std::int64_t>(tensor.device().type()), tensor.requires_grad()});
  };
  tracker.load = [name, variable](const StateDict& state) {
    torch::Tensor& tensor = variable->get();
    if (!tensor.defined() || !state.contains(name)) return;
    const auto type = static_cast<torch::DeviceType>(state.at(name).at(0));
    if (tensor.device().type() != type) tensor = tensor.detach().to(torch::Device(type));
    if (tensor.is_leaf()) tensor.set_requires_grad(state.at(name).at(1) != 0);
  };
  return tracker;
}

inline void track_variable(Loop<torch::Tensor>& loop, const std::string& name,
                           const std::shared_ptr<TensorVariable>& variable, StateScope scope) {
  const bool comes_late = !variable->get().defined();
  const ListTensors list = [variable]() -> NamedTensors {
    if (!variable->get().defined()) return {};
    return {{"value", variable->get()}};
  };
  loop.track(name, variable_tracker(name, variable, scope));
  if (comes_late) loop.track(name + "/form", late_tensor_tracker(name + "/form", variable));
  loop.track(name + "/gradients", gradient_tracker(name + "/gradients", list));
  loop.track(name + "/generators", device_generators_tracker(name + "/generators", list));
}

/// The parameters that an optimizer starts with, and that nothing else tracks.
inline Tracker other_parameters_tracker(Loop<torch::Tensor>& loop, const std::string& name,
                                        torch::optim::Optimizer& optimizer,
                                        const std::shared_ptr<NamedTensors>& others) {
  Tracker tracker{.opaque = true, .is_trained = true};
  tracker.open = [&loop, &optimizer, others, is_first = std::make_shared<bool>(true)] {
    if (!std::exchange(*is_first, false)) return;
    std::vector<MemoryRange> ranges;
    std::set<const void*> tracked;
    for (const auto& [entry, value] : state_of(loop)) {
      if (const torch::Tensor* tensor = TorchElements::value_in(value)) tracked.insert(tensor->unsafeGetTensorImpl());
      if (stored_elements(value)) ranges.push_back(stored_elements(value)->range());
    }
    std::size_t index = 0;
    for (const auto& group : optimizer.param_groups()) {
      for (const torch::Tensor& parameter : group.params()) {
        const std::string number = std::to_string(index++);
        if (tracked.contains(parameter.unsafeGetTensorImpl())) continue;
        const MemoryRange own = TorchElements(parameter).range();
        if (std::none_of(ranges.begin(), ranges.end(), [&](const MemoryRange& range) { return range.covers(own); }))
          others->emplace_back(number, parameter);
      }
    }
  };
  tracker.save = [name, others](StateDict& state) {
    for (const auto& [number, parameter] : *others) state[fmt::format("{}/{}", name, number)] = state_entry(parameter);
  };
  // A checkpoint of format 1 has none of them.
  tracker.check = [name, others](const StateDict& state) {
    for (const auto& [number, parameter] : *others) {
      if (const auto entry = fmt::format("{}/{}", name, number); state.contains(entry))
        check_entry(state, entry, parameter);
    }
  };
  tracker.load = [name, others](const StateDict& state) {
    for (const auto& [number, parameter] : *others) {
      if (const auto saved = state.find(fmt::format("{}/{}", name, number)); saved != state.end())
        restore(saved->second, parameter);
    }
  };
  return tracker;
}

}  // namespace tenter::detail
