// Saves and restores a libtorch module: its weights, the gradients that are waiting for an update, and what is frozen.
#pragma once

#include <ATen/Context.h>
#include <torch/nn/module.h>
#include <functional>
#include <string_view>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/torch/detail/state_entry.hpp"

namespace tenter::detail {

using NamedTensors = std::vector<std::pair<std::string, torch::Tensor>>;
/// Tensors are looked up at each use, since `Module::to` and the user may replace them.
using ListTensors = std::function<NamedTensors()>;

/// A weight takes its saved shape, as a table does that has grown.
Tracker weights_tracker(const ListTensors& weights);
/// A leaf with no saved gradient is left with none.
Tracker gradient_tracker(const std::string& name, const ListTensors& parameters);
/// The global generators of the devices that the tensors are on. One that a checkpoint lacks stays as it is.
Tracker device_generators_tracker(const std::string& name, const ListTensors& tensors);

#ifdef TENTER_TORCH_BODIES

inline NamedTensors named_weights(const torch::nn::Module& module, const std::string& prefix) {
  NamedTensors weights;
  for (const auto& kind : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : kind) {
      if (item.value().defined()) weights.emplace_back(prefix + item.key(), item.value());
    }
  }
  return weights;
}

/// Puts a module into eval mode, and afterwards each of its parts back into the mode that it had.
class EvalMode {
 public:
  explicit EvalMode(torch::nn::Module& module) : modes_{{&module, module.is_training()}} {
    for (const auto& part : module.modules(false)) modes_.emplace_back(part.get(), part->is_training());
    module.eval();
  }
  EvalMode(const EvalMode&) = delete;
  EvalMode& operator=(const EvalMode&) = delete;
  ~EvalMode() {
    for (const auto& [part, training] : modes_) part->train(training);
  }

 private:
  /// Parents come first, because `train` passes its argument down.
  std::vector<std::pair<torch::nn::Module*, bool>> modes_;
};

/// The path of each part, with its type if that is one of libtorch's. The user's own classes may be renamed.
inline std::string module_tree(const torch::nn::Module& module) {
  constexpr std::string_view stock = "torch::nn::";
  std::string tree;
  for (const auto& part : module.named_modules("", false)) {
    const std::string& type = part.value()->name();
    const std::size_t start = type.find(stock);
    const std::string kind = start == std::string::npos ? "" : type.substr(start + stock.size());
    tree += fmt::format("{}'{}' {}", tree.empty() ? "" : "; ", part.key(), kind.substr(0, kind.find("Impl")));
  }
  return tree;
}

TENTER_TORCH_BODY Tracker weights_tracker(const ListTensors& weights) {
  Tracker tracker{.scope = StateScope::weights, .is_model = true};
  tracker.save = [weights](StateDict& state) {
    for (const auto& [name, weight] : weights()) state[name] = state_entry(weight);
  };
  tracker.check = [weights](const StateDict& state) {
    for (const auto& [name, weight] : weights()) {
      const Tensor& saved = saved_entry(state, name);
      if (saved.dtype() != host_dtype(weight) || std::cmp_not_equal(saved.shape().rank(), weight.dim()))
        check_entry(state, name, weight);
    }
  };
  tracker.load = [weights](const StateDict& state) {
    for (auto& [name, weight] : weights()) decode_field(saved_entry(state, name), weight);
  };
  for (const auto& [name, weight] : weights()) {
    host_dtype(weight);
    tracker.entries.push_back(name);
  }
  return tracker;
}

inline Tracker module_tracker(const std::string& name, torch::nn::Module& module, const std::string& prefix) {
  Tracker tracker = weights_tracker([&module, prefix] { return named_weights(module, prefix); });
  const auto first_tree = std::make_shared<std::optional<std::string>>();
  tracker.open = [first_tree, &module] {
    if (!*first_tree) *first_tree = module_tree(module);
  };
  tracker.mark = [first_tree, name](State& state) {
    state.identity(fmt::format("the tree of '{}'", name), *first_tree);
  };
  tracker.evaluation_scope = [&module] { return std::make_shared<EvalMode>(module); };
  return tracker;
}

/// A gradient that the program has put somewhere, as in one flat buffer, stays there.
inline void restore_gradient(const StateDict& state, const std::string& key, const torch::Tensor& parameter) {
  torch::Tensor& gradient = parameter.mutable_grad();
  if (const auto values = state.find(key + "/values"); values != state.end()) {
    const torch::Tensor indices = restored_like(
        state.at(key + "/indices"), torch::empty({0}, parameter.options().dtype(torch::kInt64).requires_grad(false)));
    gradient = torch::sparse_coo_tensor(indices, restored_like(values->second, parameter), parameter.sizes());
  } else if (!state.contains(key)) {
    gradient = torch::Tensor();
  } else if (gradient.defined() && !gradient.is_sparse() && host_shape(gradient) == state.at(key).shape()) {
    restore(state.at(key), gradient);
  } else {
    gradient = restored_like(state.at(key), parameter);
  }
}

TENTER_TORCH_BODY Tracker gradient_tracker(const std::string& name, const ListTensors& parameters) {
  const auto each = [name, parameters](auto visit) {
    for (const auto& [key, parameter] : parameters()) {
      if (parameter.defined() && parameter.is_leaf()) visit(fmt::format("{}/{}", name, key), parameter);
    }
  };
  // Opaque, since a gradient that overflows under a loss scale is no divergence.
  Tracker tracker{.opaque = true};
  tracker.mark = [name](State& state) { state.mark_per_worker(name, ShareOut::mean); };
  tracker.save = [each](StateDict& state) {
    each([&](const std::string& key, const torch::Tensor& parameter) {
      const torch::Tensor& gradient = parameter.grad();
      if (!gradient.defined()) return;
      if (!gradient.is_sparse()) state[key] = state_entry(gradient);
      if (gradient.is_sparse()) state[key + "/indices"] = state_entry(gradient._indices());
      if (gradient.is_sparse()) state[key + "/values"] = state_entry(gradient._values());
    });
  };
  tracker.check = [each](const StateDict& state) {
    each([&](const std::string& key, const torch::Tensor& parameter) {
      if (state.contains(key) && state.at(key).dtype() != host_dtype(parameter)) check_entry(state, key, parameter);
    });
  };
  tracker.load = [each](const StateDict& state) {
    each([&](const std::string& key, const torch::Tensor& parameter) {
      // In a branch, the program may have given the parameter another shape.
      if (!state.contains(key) || state.at(key).shape() == host_shape(parameter))
        restore_gradient(state, key, parameter);
    });
  };
  return tracker;
}

/// Within a session: which parameters have been frozen or thawed since it opened, which a relaunch would not do again.
/// The others are as the program has them. Also the precision, as a setting.
inline Tracker training_tracker(Loop<torch::Tensor>& loop, const std::string& name, torch::nn::Module& module) {
  const auto at_start = std::make_shared<std::map<std::string, bool>>();
  const auto each = [name, &module](auto visit) {
    for (const auto& item : module.named_parameters()) {
      if (item.value().defined()) visit(name + "/requires_grad/" + item.key(), item.value());
    }
  };
  Tracker tracker{.opaque = true};
  tracker.open = [each, at_start] {
    each([&](const std::string& key, const torch::Tensor& parameter) { (*at_start)[key] = parameter.requires_grad(); });
  };
  tracker.mark = [name, each](State& state) {
    std::set<std::string> dtypes;
    each([&](const std::string&, const torch::Tensor& parameter) {
      dtypes.insert(c10::toString(parameter.scalar_type()));
    });
    state.setting(name + "/dtype", c10::Join(" and ", dtypes));
  };
  tracker.save = [&loop, each, at_start](StateDict& state) {
    if (!loop.finalized()) return;
    each([&](const std::string& key, const torch::Tensor& parameter) {
      const auto start = at_start->find(key);
      if (start != at_start->end() && start->second != parameter.requires_grad()) state[key] = !start->second;
    });
  };
  tracker.load = [&loop, each, at_start](const StateDict& state) {
    if (!loop.finalized()) return;
    each([&](const std::string& key, const torch::Tensor& parameter) {
      // The first format has no such entries, so what the epoch's own code has just set again must stay.
      const auto start = loop.replaying() ? at_start->end() : at_start->find(key);
      bool wanted = start != at_start->end() ? start->second : parameter.requires_grad();
      State::restoring_from(state)(key, wanted);
      if (wanted != parameter.requires_grad()) parameter.set_requires_grad(wanted);
    });
  };
  return tracker;
}

/// The same for the parts that have been switched between train and eval mode.
inline Tracker modes_tracker(Loop<torch::Tensor>& loop, const std::string& name, torch::nn::Module& module) {
  const auto at_start = std::make_shared<std::map<std::string, bool>>();
  const auto parts = [name, &module] {  // parents first, because `train` passes its argument down
    std::vector<std::pair<std::string, torch::nn::Module*>> found{{name, &module}};
    for (const auto& part : module.named_modules(name, false)) found.emplace_back(part.key(), part.value().get());
    return found;
  };
  Tracker tracker{.opaque = true};
  tracker.open = [parts, at_start] {
    for (const auto& [key, part] : parts()) (*at_start)[key] = part->is_training();
  };
  tracker.save = [&loop, name, parts, at_start](StateDict& state) {
    if (!loop.finalized()) return;
    for (const auto& [key, part] : parts()) {
      const auto start = at_start->find(key);
      if (start != at_start->end() && start->second != part->is_training()) state[key] = part->is_training();
    }
    state[name + "/saved"] = true;
  };
  tracker.load = [&loop, name, parts, at_start](const StateDict& state) {
    if (!loop.finalized() || !state.contains(name + "/saved")) return;
    std::vector<std::pair<torch::nn::Module*, bool>> modes;
    for (const auto& [key, part] : parts()) {
      const auto start = loop.replaying() ? at_start->end() : at_start->find(key);
      modes.emplace_back(part, start != at_start->end() ? start->second : part->is_training());
      State::restoring_from(state)(key, modes.back().second);
    }
    for (const auto& [part, training] : modes) {
      if (part->is_training() != training) part->train(training);
    }
  };
  return tracker;
}

/// Not every kind of device has one.
inline std::optional<at::Generator> default_generator(const torch::Device& device) {
  try {
    return at::globalContext().defaultGenerator(device);
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

TENTER_TORCH_BODY Tracker device_generators_tracker(const std::string& name, const ListTensors& tensors) {
  const auto each = [name, tensors](auto visit) {
    std::set<std::string> seen;
    for (const auto& [key, weight] : tensors()) {
      const torch::Device device = weight.device();
      if (device.is_cpu() || device.is_meta() || !seen.insert(device.str()).second) continue;
      // Not by the device's index: the next launch may be given another GPU.
      const auto entry = fmt::format("{}/{}/{}", name, c10::DeviceTypeName(device.type(), true), seen.size() - 1);
      if (const auto generator = default_generator(device)) visit(entry, generator_tracker(entry, *generator));
    }
  };
  Tracker tracker{.scope = StateScope::random, .opaque = true};
  tracker.save = [each](StateDict& state) {
    each([&](const std::string&, const Tracker& generator) { generator.save(state); });
  };
  tracker.load = [each](const StateDict& state) {
    each([&](const std::string& entry, const Tracker& generator) {
      if (state.contains(entry)) generator.load(state);
    });
  };
  return tracker;
}

#endif

}  // namespace tenter::detail
