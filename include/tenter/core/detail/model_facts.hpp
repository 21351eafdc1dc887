// What tenter's own backends tell a session beyond the `Backend` concept, so that it can name a likely mistake.
#pragma once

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

/// `Graph` and `Loop` specialize this.
template <class B>
struct ModelFacts {
  static std::vector<ModelSetting> settings(const B& /*backend*/) { return {}; }
  /// Whether an optimizer changes the parameter of that name.
  static bool is_trained(const B& /*backend*/, std::string_view /*name*/) { return false; }
  /// A line for the log when a session starts without a checkpoint, or nothing.
  static std::string remark_on_fresh_start(const B& /*backend*/) { return {}; }
  /// A warning for when training has finished, or nothing.
  static std::string warning_at_end(const B& /*backend*/) { return {}; }
};

}  // namespace tenter::detail
