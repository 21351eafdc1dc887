// Publishes a histogram of each of the model's weights, every so often.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/suggest.hpp"
#include "tenter/os/pattern.hpp"
#include "tenter/stock/periodic.hpp"

namespace tenter {

struct WeightHistogramHookOptions {
  Every every{};
  /// Which weights, as a shell pattern such as "fc1/*".
  /// It must match at least one.
  std::string pattern = "*";
};

/// The tag is "weights/" and the weight's name. It reads the variables, so it needs no node and no run.
template <class B = Graph>
class WeightHistogramHook : public PeriodicHook<B> {
 public:
  using Options = WeightHistogramHookOptions;
  explicit WeightHistogramHook(Options options)
      : PeriodicHook<B>(options.every, "WeightHistogramHook"), pattern_(std::move(options.pattern)) {}

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string state_key() const override { return fmt::format("{}({})", this->name(), pattern_); }
  bool chief_only() const override { return true; }

  void after_create_session(SessionRunContext<B>& context) override { chosen_weights(context); }

 private:
  StateDict chosen_weights(SessionRunContext<B>& context) const {
    StateDict weights;
    context.backend().save(weights, StateScope::weights);
    std::vector<std::string> names;
    for (const auto& [name, weight] : weights) names.push_back(name);
    std::erase_if(weights, [&](const auto& entry) { return !detail::matches(pattern_, entry.first); });
    if (!weights.empty()) return weights;
    throw NotFoundError("no weight matches '{}'; {}", pattern_, detail::suggest(pattern_, names));
  }

  void tick(SessionRunContext<B>& context) override {
    for (const auto& [name, weight] : chosen_weights(context)) context.metrics().histogram("weights/" + name, weight);
  }

  std::string pattern_;
};

}  // namespace tenter
