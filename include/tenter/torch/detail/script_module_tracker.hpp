// Saves and restores a TorchScript module. It is a template so that only those who use one compile <torch/script.h>.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenter/torch/detail/module_tracker.hpp"

namespace tenter::detail {

template <class T>
concept ScriptModule = requires(T& module) {
  module._ivalue();
  module.named_parameters();
  module.is_training();
};

/// A module is a handle, so the trackers hold copies of it.
template <ScriptModule Module>
void track_script_module(Loop<torch::Tensor>& loop, const std::string& name, const Module& module,
                         const std::string& prefix, bool with_gradients) {
  const ListTensors parameters = [module] {
    NamedTensors found;
    for (const auto& each : module.named_parameters()) found.emplace_back(each.name, each.value);
    return found;
  };
  const ListTensors weights = [module, parameters, prefix] {
    NamedTensors found = parameters();
    for (const auto& each : module.named_buffers()) found.emplace_back(each.name, each.value);
    for (auto& [path, weight] : found) path.insert(0, prefix);
    return found;
  };
  // Each part has a flag of its own, which a traced or frozen module may lack.
  const auto save_modes = [name, module](StateDict& state) {
    for (const auto& part : module.named_modules()) {
      if (part.value.hasattr("training")) state[name + "/modes/" + part.name] = part.value.is_training();
    }
  };
  const auto load_modes = [name, module](const StateDict& state) {
    for (auto part : module.named_modules()) {
      const auto saved = state.find(name + "/modes/" + part.name);
      if (saved != state.end() && part.value.hasattr("training"))
        part.value.setattr("training", saved->second.scalar() != 0);
    }
  };

  Tracker tracker = weights_tracker(weights);
  tracker.evaluation_scope = [save_modes, load_modes] {
    StateDict modes;
    save_modes(modes);
    StateDict evaluating = modes;
    for (auto& [path, is_training] : evaluating) is_training = false;
    load_modes(evaluating);
    return std::shared_ptr<void>(nullptr, [modes, load_modes](void*) { load_modes(modes); });
  };
  loop.track(name, std::move(tracker));
  if (with_gradients) loop.track(name + "/gradients", gradient_tracker(name + "/gradients", parameters));
  loop.track(name + "/modes", {.save = save_modes, .load = load_modes, .opaque = true});
  loop.track(name + "/generators", device_generators_tracker(name + "/generators", weights));
}

}  // namespace tenter::detail
