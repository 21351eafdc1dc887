// Saves and restores a libtorch optimizer's options and per-parameter state.
#pragma once

#include <torch/optim.h>
#include <torch/serialize/archive.h>
#include <map>

#include <cstddef>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <typeinfo>
#include <utility>

#include "tenter/torch/detail/optimizer_options.hpp"
#include "tenter/torch/detail/parameter_groups.hpp"

namespace tenter::detail {

/// Files a parameter's state under its position among all groups, as PyTorch does. libtorch's own archive would use
/// its address, copy everything, and hide non-finite values from the saver.
template <class Slots>
class StockOptimizerState {
  using Groups = ParameterGroups::Groups;

 public:
  StockOptimizerState(std::string name, std::string kind, torch::optim::Optimizer& optimizer,
                      std::shared_ptr<const ParameterGroups> groups)
      : name_(std::move(name)), kind_(std::move(kind)), optimizer_(optimizer), groups_(std::move(groups)) {}

  void save(StateDict& state) const {
    const Groups groups = groups_->present();
    state[name_] = encode_field(layout(groups));
    visit_all_options(name_, optimizer_, State::saving_to(state));
    each_parameter(groups, [&](const std::string& prefix, const torch::Tensor& parameter) {
      const auto found = optimizer_.state().find(parameter.unsafeGetTensorImpl());
      if (found == optimizer_.state().end()) return;
      visit_fields(static_cast<Slots&>(*found->second), [&]<class T>(const char* field, const T& value) {
        if constexpr (std::is_arithmetic_v<T>) {
          state[prefix + field] = value;
        } else if (value.defined()) {
          state[prefix + field] = state_entry(value.is_sparse() ? value.to_dense() : value);
        }
      });
    });
  }

  void check(const StateDict& state) const {
    const Groups groups = groups_->planned(state);
    if (const std::string saved = saved_text(state, name_); saved != layout(groups)) {
      throw ValueError("it is {}, but was saved as {}", layout(groups), saved);
    }
    const std::map<const void*, Shape> saved_weights = groups_->saved_shapes(state);
    each_parameter(groups, [&](const std::string& prefix, const torch::Tensor& parameter) {
      Slots any;
      visit_fields(any, [&]<class T>(const char* field, const T&) {
        if (std::is_arithmetic_v<T> || !state.contains(prefix + field)) return;
        // The parameter may yet take its saved shape.
        const Tensor& saved = state.at(prefix + field);
        const auto weight = saved_weights.find(parameter.unsafeGetTensorImpl());
        const Shape shape = weight != saved_weights.end() ? weight->second : host_shape(parameter);
        if (saved.dtype() == host_dtype(parameter) && saved.shape() == shape) return;
        throw ValueError("'{}{}' is {} {}, but was saved as {} {}", prefix, field, to_string(host_dtype(parameter)),
                         to_string(shape), to_string(saved.dtype()), to_string(saved.shape()));
      });
    });
  }

  void load(const StateDict& state) const {
    visit_all_options(name_, optimizer_, State::restoring_from(state));
    optimizer_.state().clear();
    each_parameter(groups_->present(), [&](const std::string& prefix, const torch::Tensor& parameter) {
      auto slots = std::make_unique<Slots>();
      bool any = false;
      visit_fields(*slots, [&]<class T>(const char* field, T& value) {
        const auto saved = state.find(prefix + field);
        if (saved == state.end()) return;
        any = true;
        if constexpr (std::is_arithmetic_v<T>) {
          State::restoring_from(state)(saved->first, value);
        } else {
          value = restored_like(saved->second, parameter);
        }
      });
      if (any) optimizer_.state()[parameter.unsafeGetTensorImpl()] = std::move(slots);
    });
  }

 private:
  /// As in "Adam over 4+2 parameters".
  std::string layout(const Groups& groups) const {
    std::string sizes;
    for (const auto& group : groups) sizes.append(sizes.empty() ? "" : "+").append(std::to_string(group.size()));
    return fmt::format("{} over {} parameters", kind_, sizes);
  }

  template <class Visit>
  void each_parameter(const Groups& groups, Visit visit) const {
    std::size_t index = 0;
    for (const auto& group : groups) {
      for (const auto& parameter : group) visit(fmt::format("{}/state/{}/", name_, index++), parameter);
    }
  }

  std::string name_;
  std::string kind_;
  torch::optim::Optimizer& optimizer_;
  std::shared_ptr<const ParameterGroups> groups_;
};

/// Empty if the parameters are on several.
inline std::optional<torch::Device> device_of(const torch::optim::Optimizer& optimizer) {
  std::optional<torch::Device> device;
  for (const auto& group : optimizer.param_groups()) {
    for (const torch::Tensor& parameter : group.params()) {
      if (device && *device != parameter.device()) return std::nullopt;
      device = parameter.device();
    }
  }
  return device;
}

/// For LBFGS and the user's own optimizers: the bytes that their `save` writes.
inline Tracker archive_tracker(const std::string& name, torch::optim::Optimizer& optimizer) {
  const bool is_lbfgs = dynamic_cast<torch::optim::LBFGS*>(&optimizer) != nullptr;
  const auto save = [&optimizer, is_lbfgs] {
    // The archive cannot hold the unset tensors of this scratch list, which the next step makes anew.
    for (const auto& [key, slots] : optimizer.state()) {
      if (is_lbfgs) static_cast<torch::optim::LBFGSParamState&>(*slots).al().reset();
    }
    torch::serialize::OutputArchive archive;
    optimizer.save(archive);
    std::ostringstream bytes;
    archive.save_to(bytes);
    return bytes.str();
  };
  const auto open = [&optimizer](const std::string& bytes) {
    torch::serialize::InputArchive archive;
    archive.load_from(bytes.data(), bytes.size(), device_of(optimizer));
    return archive;
  };
  if (open(save()).keys().empty()) {
    throw ValueError("cannot track '{}': its save() writes nothing; override save and load", name);
  }
  Tracker tracker = text_tracker(name, save, [&optimizer, open](const std::string& bytes) {
    auto archive = open(bytes);
    // libtorch's own way to load, which leaves this mark, only adds to the state.
    if (c10::IValue mark; archive.try_read("pytorch_version", mark)) optimizer.state().clear();
    optimizer.load(archive);
  });
  tracker.save = [name, &optimizer, bytes = tracker.save](StateDict& state) {
    bytes(state);
    visit_all_options(name, optimizer, State::saving_to(state));
  };
  tracker.load = [name, &optimizer, bytes = tracker.load](const StateDict& state) {
    bytes(state);
    visit_all_options(name, optimizer, State::restoring_from(state));
  };
  return tracker;
}

/// A class derived from a stock optimizer may have more state, so only the exact types count as stock.
inline Tracker optimizer_tracker(const std::string& name, torch::optim::Optimizer& optimizer,
                                 const std::shared_ptr<const ParameterGroups>& groups) {
  namespace optim = torch::optim;
  const auto stock = [&]<class Slots>(const char* kind, const Slots&) {
    const StockOptimizerState<Slots> own(name, kind, optimizer, groups);
    return Tracker{.save = [own](StateDict& state) { own.save(state); },
                   .load = [own](const StateDict& state) { own.load(state); },
                   .check = [own](const StateDict& state) { own.check(state); }};
  };
  const std::type_info& type = typeid(optimizer);
  if (type == typeid(optim::SGD)) return stock("SGD", optim::SGDParamState());
  if (type == typeid(optim::Adam)) return stock("Adam", optim::AdamParamState());
  if (type == typeid(optim::AdamW)) return stock("AdamW", optim::AdamWParamState());
  if (type == typeid(optim::RMSprop)) return stock("RMSprop", optim::RMSpropParamState());
  if (type == typeid(optim::Adagrad)) return stock("Adagrad", optim::AdagradParamState());
  return archive_tracker(name, optimizer);
}

}  // namespace tenter::detail
