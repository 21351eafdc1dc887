// What tenter's own backends tell a session beyond the `Backend` concept, so that it can name a likely mistake.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tenter::detail {

/// A number that the program chose for its model or optimizer, as it was before any checkpoint was restored.
struct ModelSetting {
  std::string name{};
  double value = 0;
  /// The model keeps it as state, which a checkpoint overwrites and `set_parameter(name, ...)` can set.
  bool is_parameter = false;
};

/// A parameter as a session's setters have left it, and the base that their factors multiplied.
struct LeftParameter {
  double value = 0;
  double base = 0;
};
using LeftParameters = std::map<std::string, LeftParameter>;

/// Whether a parameter of that name is taken for a learning rate.
constexpr bool is_rate(std::string_view name) {
  name = name.substr(name.rfind('/') + 1);
  return name == "learning_rate" || name == "lr";
}

template <class B>
struct NoModelFacts {
  static std::vector<ModelSetting> settings(const B& /*backend*/) { return {}; }
  /// The names of the parameters that are learning rates.
  static std::vector<std::string> rates(const B& /*backend*/) { return {}; }
  /// Where it keeps those from one session to the next, if it does.
  static LeftParameters* left_parameters(B& /*backend*/) { return nullptr; }
  /// Whether an optimizer changes the parameter of that name.
  static bool is_trained(const B& /*backend*/, std::string_view /*name*/) { return false; }
  /// The rates of the other optimizers that minimize the same loss as the one whose rate has that name.
  static std::vector<std::string> fellow_rates(const B& /*backend*/, std::string_view /*name*/) { return {}; }
  /// The instruction set that it computes with, for a checkpoint to keep; or nothing.
  static std::string kernels(const B& /*backend*/) { return {}; }
  /// Switches to a checkpoint's set where it can. Gives a line for the log, or nothing.
  static std::string resume_kernels(B& /*backend*/, std::string_view /*saved*/) { return {}; }
  /// A line for the log when a session starts without a checkpoint, or nothing.
  static std::string remark_on_fresh_start(const B& /*backend*/) { return {}; }
  /// A warning for when training has finished, or nothing.
  static std::string warning_at_end(const B& /*backend*/) { return {}; }
};

/// `Graph` and `Loop` specialize this.
template <class B>
struct ModelFacts : NoModelFacts<B> {};

}  // namespace tenter::detail
