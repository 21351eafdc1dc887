// What an optimizer says about itself, and what its rule is given.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/graph/kernels/kernel_set.hpp"
#include "tenter/graph/node.hpp"

namespace tenter {

struct OptimizerOptions {
  /// Names the optimizer in errors, and its variables unless `name` does.
  std::string type = "optimizer";
  double learning_rate = 0.01;
  std::string name{};
  /// The state that it keeps for each weight, and that checkpoints hold: a name and an initial value each; at most
  /// eight.
  std::vector<std::pair<std::string, double>> slots{};
  /// Its other options, so that a relaunch can say which of them have changed.
  std::vector<std::pair<std::string, double>> settings{};
  /// Whether the rule treats each weight alone, so that it can be given parts of a variable, on several threads. A rule
  /// that takes norms needs false.
  bool elementwise = true;
  /// Which variables the rule is told to decay; all if empty.
  std::function<bool(Node)> decays{};
};

/// What an optimizer's rule changes in one call: some weights of one variable, with their slots. `T` is their type.
template <class T>
struct WeightUpdate {
  std::span<T> weights{};
  std::span<const T> gradient{};
  /// `slots[s][i]` belongs to `weights[i]`.
  std::span<T* const> slots{};
  double rate = 0;
  /// The number of this update: 1, 2, ...
  std::int64_t count = 0;
  /// What `OptimizerOptions::decays` says about this variable.
  bool decays = true;
};

namespace detail {

/// A rule for both dtypes. It is told the kernel set.
struct UpdateRule {
  std::shared_ptr<const void> closure{};
  void (*on_floats)(const void* closure, const WeightUpdate<float>&, KernelSet) = nullptr;
  void (*on_doubles)(const void* closure, const WeightUpdate<double>&, KernelSet) = nullptr;
  /// A gradient of zero changes nothing, so rows that have none can be skipped.
  bool ignores_zeros = false;
};

template <class Rule, class T>
void call_rule(const void* closure, const WeightUpdate<T>& update, KernelSet set) {
  const Rule& rule = *static_cast<const Rule*>(closure);
  if constexpr (requires { typename Rule::UsesKernels; }) {
    rule(update, set);
  } else {
    rule(update);
  }
}

template <class Rule>
UpdateRule erase_rule(Rule rule) {
  constexpr bool ignores_zeros = requires { typename Rule::IgnoresZeros; };
  return {std::make_shared<Rule>(std::move(rule)), call_rule<Rule, float>, call_rule<Rule, double>, ignores_zeros};
}

}  // namespace detail
}  // namespace tenter
