// The stock optimizers. Their formulas are TensorFlow's.
#pragma once

#include <functional>
#include <string>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/optimizers/optimizer.hpp"

namespace tenter {

struct SgdOptions {
  double learning_rate = 0.01;
  std::string name{};
};

struct MomentumOptions {
  double learning_rate = 0.01;
  double momentum = 0.9;
  bool nesterov = false;
  std::string name{};
};

struct RmsPropOptions {
  double learning_rate = 1e-3;
  double decay = 0.9;
  double momentum = 0;
  /// Inside the root.
  double epsilon = 1e-10;
  std::string name{};
};

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  /// Added to the root of the second moment, before that is corrected for its bias.
  double epsilon = 1e-8;
  std::string name{};
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Each update first shrinks the variables by `learning_rate * weight_decay` of their value.
  double weight_decay = 0.01;
  std::string name{};
  /// Which variables shrink; all if empty. `[](Node v) { return v.shape().rank() > 1; }` spares biases and norms.
  std::function<bool(Node)> decays{};
};

/// `w -= rate * g`. Of a variable that is only read through `gather` on axis 0, it touches only the rows that were.
struct Sgd : OptimizerBase {
  using Options = SgdOptions;
  explicit Sgd(const SgdOptions& options = {});
};

/// `v = momentum * v + g`, and `w -= rate * v`; with `nesterov`, `w -= rate * (g + momentum * v)`.
struct Momentum : OptimizerBase {
  using Options = MomentumOptions;
  explicit Momentum(const MomentumOptions& options = {});
};

/// As TensorFlow's, whose mean square starts at 1.
struct RmsProp : OptimizerBase {
  using Options = RmsPropOptions;
  explicit RmsProp(const RmsPropOptions& options = {});
};

/// As TensorFlow's.
struct Adam : OptimizerBase {
  using Options = AdamOptions;
  explicit Adam(const AdamOptions& options = {});
};

/// Adam, with a weight decay that is apart from the gradient.
struct AdamW : OptimizerBase {
  using Options = AdamWOptions;
  explicit AdamW(const AdamWOptions& options = {});
};

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <cmath>
#include <cstdint>

#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/optimizers/detail/minimize.hpp"

namespace tenter {
namespace detail {

inline double fraction(const char* type, const char* option, double value) {
  if (is_nan(value) || value < 0 || value >= 1)
    throw ValueError("{}: {} must lie in [0, 1), not {}", type, option, value);
  return value;
}

inline double positive(const char* type, const char* option, double value) {
  if (is_nan(value) || value <= 0) throw ValueError("{}: {} must be positive, not {}", type, option, value);
  return value;
}

using NamedNumbers = std::initializer_list<std::pair<const char*, double>>;

template <class Options>
TENTER_COLD OptimizerOptions stock_options(const char* type, const Options& options, NamedNumbers slots,
                                           NamedNumbers settings) {
  OptimizerOptions result{
      type, options.learning_rate, options.name, {slots.begin(), slots.end()}, {settings.begin(), settings.end()}};
  if constexpr (requires { options.decays; }) result.decays = options.decays;
  return result;
}

/// The rule of a stock optimizer: one kernel, with the constants of `DescentStep`.
template <Descent Rule>
struct StockRule {
  using UsesKernels = void;

  template <class T>
  void operator()(const WeightUpdate<T>& update, KernelSet set) const {
    double rate = update.rate;
    if constexpr (Rule == Descent::adam) {
      rate *= std::sqrt(1 - power(second_decay, update.count)) / (1 - power(first_decay, update.count));
    }
    kernels::descend<T, Rule>[set]({.size = std::ssize(update.weights),
                                    .weights = update.weights.data(),
                                    .gradient = update.gradient.data(),
                                    .first = update.slots.empty() ? nullptr : update.slots[0],
                                    .second = update.slots.size() < 2 ? nullptr : update.slots[1],
                                    .rate = rate,
                                    .first_decay = first_decay,
                                    .second_decay = second_decay,
                                    .epsilon = epsilon,
                                    .shrink = update.decays ? update.rate * weight_decay : 0});
  }

  /// Of a fraction, and only as far as it shows beside 1. `std::pow` would take longer than a small variable's update.
  static double power(double base, std::int64_t exponent) {
    if (static_cast<double>(exponent) * (1 - base) > 40) return 0;
    double result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) {
      if (exponent % 2 == 1) result *= base;
    }
    return result;
  }

  double first_decay = 0;
  double second_decay = 0;
  double epsilon = 0;
  double weight_decay = 0;
};

struct SgdRule : StockRule<Descent::sgd> {
  using IgnoresZeros = void;
};

struct MomentumRule {
  using UsesKernels = void;

  template <class T>
  void operator()(const WeightUpdate<T>& update, KernelSet set) const {
    nesterov ? StockRule<Descent::nesterov>{momentum}(update, set)
             : StockRule<Descent::momentum>{momentum}(update, set);
  }

  double momentum;
  bool nesterov;
};

template <class Options>
StockRule<Descent::adam> adam_rule(const char* type, const Options& options, double weight_decay) {
  check_not_negative(type, "weight_decay", weight_decay);
  return {fraction(type, "beta1", options.beta1), fraction(type, "beta2", options.beta2),
          positive(type, "epsilon", options.epsilon), weight_decay};
}

}  // namespace detail

TENTER_ENTRY_BODY Sgd::Sgd(const SgdOptions& options)
    : OptimizerBase(detail::stock_options("sgd", options, {}, {}), detail::SgdRule()) {}

TENTER_ENTRY_BODY Momentum::Momentum(const MomentumOptions& options)
    : OptimizerBase(
          detail::stock_options("momentum", options, {{"velocity", 0}},
                                {{"momentum", options.momentum}, {"nesterov", options.nesterov ? 1.0 : 0.0}}),
          detail::MomentumRule{detail::fraction("momentum", "momentum", options.momentum), options.nesterov}) {}

TENTER_ENTRY_BODY RmsProp::RmsProp(const RmsPropOptions& options)
    : OptimizerBase(
          detail::stock_options(
              "rmsprop", options, {{"velocity", 0}, {"mean_square", 1}},
              {{"decay", options.decay}, {"momentum", options.momentum}, {"epsilon", options.epsilon}}),
          detail::StockRule<detail::Descent::rmsprop>{detail::fraction("rmsprop", "momentum", options.momentum),
                                                      detail::fraction("rmsprop", "decay", options.decay),
                                                      detail::positive("rmsprop", "epsilon", options.epsilon)}) {}

TENTER_ENTRY_BODY Adam::Adam(const AdamOptions& options)
    : OptimizerBase(
          detail::stock_options("adam", options, {{"m", 0}, {"v", 0}},
                                {{"beta1", options.beta1}, {"beta2", options.beta2}, {"epsilon", options.epsilon}}),
          detail::adam_rule("adam", options, 0)) {}

TENTER_ENTRY_BODY AdamW::AdamW(const AdamWOptions& options)
    : OptimizerBase(detail::stock_options("adamw", options, {{"m", 0}, {"v", 0}},
                                          {{"beta1", options.beta1},
                                           {"beta2", options.beta2},
                                           {"epsilon", options.epsilon},
                                           {"weight_decay", options.weight_decay}}),
                    detail::adam_rule("adamw", options, options.weight_decay)) {}

}  // namespace tenter

#endif
