// Saves and restores which parameters an optimizer has, for a training that adds some as it goes.
#pragma once

#include <torch/optim/optimizer.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/torch/detail/state_entry.hpp"

namespace tenter::detail {

/// A relaunch has the groups that the program starts with, and does not run the code of earlier epochs again. So groups
/// that differ from those are saved by the names that their parameters have among the weights, and built anew.
class ParameterGroups {
 public:
  using Groups = std::vector<std::vector<torch::Tensor>>;

  ParameterGroups(const Loop<torch::Tensor>& loop, std::string name, torch::optim::Optimizer& optimizer)
      : loop_(loop), name_(std::move(name)), prefix_(name_ + "/parameters/"), optimizer_(optimizer) {}

  /// When a session opens. True for the first.
  bool note_start() {
    if (first_) return false;
    first_ = present();
    first_names_ = names_of(*first_);
    // A tensor that has a name is found by it, so that the program may replace it.
    for (std::size_t group = 0; group < first_->size(); ++group) {
      for (std::size_t i = 0; i < (*first_)[group].size(); ++i) {
        if (!first_names_[group][i].empty()) (*first_)[group][i] = torch::Tensor();
      }
    }
    return true;
  }

  /// The shape that `state` has for each of the weights.
  std::map<const void*, Shape> saved_shapes(const StateDict& state) const {
    std::map<const void*, Shape> shapes;
    for (const auto& [name, weight] : weights()) {
      if (state.contains(name)) shapes[weight.unsafeGetTensorImpl()] = state.at(name).shape();
    }
    return shapes;
  }

  void save(StateDict& state) const {
    const Groups groups = present();
    if (!first_ || identities(groups) == identities(first_groups())) return;
    std::string list;
    for (const auto& group : names_of(groups)) {
      for (const std::string& name : group) list.append(name) += '\n';
    }

    state[prefix_ + "names"] = encode_field(list);
    state[prefix_ + "sizes"] = encode_field(sizes(groups));
    state[prefix_ + "first_sizes"] = encode_field(sizes(*first_));
  }

  /// The groups that `load` will leave. A program that starts with others than the saved one did keeps its own.
  Groups planned(const StateDict& state) const {
    if (!first_) return present();
    if (!state.contains(prefix_ + "names")) return first_groups();
    if (saved_entry(state, prefix_ + "first_sizes") != encode_field(sizes(*first_))) return present();

    const auto by_name = weights();
    const Groups now = present();
    const std::string names = saved_text(state, prefix_ + "names");
    std::size_t at = 0;
    Groups groups;
    for (const std::int64_t size : saved_entry(state, prefix_ + "sizes").values<std::int64_t>()) {
      const std::size_t index = groups.size();
      for (auto& group = groups.emplace_back(); std::ssize(group) < size;) {
        const std::string name = names.substr(at, names.find('\n', at) - at);
        at += name.size() + 1;
        if (const auto found = by_name.find(name); found != by_name.end()) {
          group.push_back(found->second);
        } else if (name.empty() && index < now.size() && group.size() < now[index].size()) {
          group.push_back(now[index][group.size()]);
        } else {
          throw ValueError(
              "parameter {} of group {} was added during training, and {} no tracked weight; build it and track it "
              "before the session opens, and add only its group later",
              group.size(), index, name.empty() ? "is" : "'" + name + "' is");
        }
      }
    }
    return groups;
  }

  void check(const StateDict& state) const {
    const Groups groups = planned(state);
    if (!loop_.replaying() || !state.contains(name_)) return;
    if (dropped_by(groups).empty()) return;
    throw ValueError(
        "the code above the inner loop has added parameters that this epoch did not have when it was saved; add them "
        "from the next epoch on");
  }

  /// A new group has the optimizer's default options, until its own are restored.
  void load(const StateDict& state) const {
    Groups wanted = planned(state);
    for (void* parameter : dropped_by(wanted)) optimizer_.state().erase(parameter);
    auto& groups = optimizer_.param_groups();
    while (groups.size() > wanted.size()) groups.pop_back();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (i == groups.size()) groups.emplace_back(std::vector<torch::Tensor>(), optimizer_.defaults().clone());
      groups[i].params() = std::move(wanted[i]);
    }
  }

  Groups present() const {
    Groups groups;
    for (const auto& group : optimizer_.param_groups()) groups.push_back(group.params());
    return groups;
  }

 private:
  using Names = std::vector<std::vector<std::string>>;

  /// Empty for a parameter that is no tracked weight.
  Names names_of(const Groups& groups) const {
    std::map<const void*, std::string> known;
    for (const auto& [name, weight] : weights()) known.emplace(weight.unsafeGetTensorImpl(), name);
    Names names;
    for (const auto& group : groups) {
      auto& of_group = names.emplace_back();
      for (const torch::Tensor& parameter : group) of_group.push_back(known[parameter.unsafeGetTensorImpl()]);
    }
    return names;
  }

  /// Those that the program started with, made of today's weights.
  Groups first_groups() const {
    auto by_name = weights();
    Groups groups = *first_;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      for (std::size_t i = 0; i < groups[group].size(); ++i) {
        if (!first_names_[group][i].empty()) groups[group][i] = by_name[first_names_[group][i]];
      }
    }
    return groups;
  }

  static std::vector<std::int64_t> sizes(const Groups& groups) {
    std::vector<std::int64_t> sizes;
    sizes.reserve(groups.size());
    for (const auto& group : groups) sizes.push_back(std::ssize(group));
    return sizes;
  }

  /// The keys of the optimizer's state, with a null after each group.
  static std::vector<void*> identities(const Groups& groups) {
    std::vector<void*> keys;
    for (const auto& group : groups) {
      for (const torch::Tensor& parameter : group) keys.push_back(parameter.unsafeGetTensorImpl());
      keys.push_back(nullptr);
    }
    return keys;
  }

  std::set<void*> dropped_by(const Groups& groups) const {
    const std::vector<void*> keys = identities(present());
    std::set<void*> dropped(keys.begin(), keys.end());
    for (void* key : identities(groups)) dropped.erase(key);
    return dropped;
  }

  std::map<std::string, torch::Tensor> weights() const {
    std::map<std::string, torch::Tensor> weights;
    for (const auto& [name, entry] : state_of(loop_, StateScope::weights)) {
      if (const torch::Tensor* weight = TorchElements::value_in(entry)) weights.emplace(name, *weight);
    }
    return weights;
  }

  const Loop<torch::Tensor>& loop_;
  std::string name_;
  std::string prefix_;
  torch::optim::Optimizer& optimizer_;
  std::optional<Groups> first_;
  Names first_names_;
};

}  // namespace tenter::detail
