// Keeps an average of the weights, which evaluators and best savers see in place of the newest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/stock/weights/detail/weight_follower.hpp"

namespace tenter {

struct WeightAverageOptions {
  /// The share of the average that stays at each sample. If empty it is 0.999, but at most (1 + n) / (10 + n) after n
  /// samples, as in TensorFlow: so the untrained weights of the first steps do not linger in a short run.
  std::optional<double> decay{};
  /// All samples count alike, as in stochastic weight averaging, and `decay` is not used.
  bool equal_weight = false;
  /// When the weights are sampled.
  Every every{.steps = 1};
  /// No sample is taken before this step. Until the first, the model's own weights are scored.
  std::int64_t from_step = 0;
  /// Puts the average into the model when training is over, in memory only.
  bool at_end = true;
};

/// The first sample is the average, as in PyTorch's `AveragedModel`. Running statistics are averaged too, but not a
/// graph's hyperparameters. Half-precision weights are averaged in float32, and rounded only to be scored.
template <class B = Graph>
class WeightAverage : public detail::WeightFollower<B> {
 public:
  using Options = WeightAverageOptions;
  explicit WeightAverage(const Options& options = {})
      : detail::WeightFollower<B>(options.every, "WeightAverage"), options_(options) {
    if (!(decay() >= 0 && decay() < 1)) {
      throw ValueError("WeightAverage: decay must be at least 0 and below 1, not {}", decay());
    }
  }

  /// Empty before the first sample.
  const StateDict& weights() const { return average_; }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override {
    state.setting("decay", decay());
    state.setting("equal_weight", options_.equal_weight);
    state.setting("from_step", options_.from_step);
    state("samples", samples_);
    state("first_samples", first_samples_);
    state.scored_weights("average", average_);
  }

  void begin(SessionRunContext<B>& context) override {
    average_.clear();
    samples_ = 0;
    detail::weights_of(context.backend());
    context.score_instead(
        [this, &context](std::optional<std::int64_t> coming_tick) { return scored(context, coming_tick); });
  }

  /// A relaunch may have moved `from_step` past the samples so far.
  void after_create_session(SessionRunContext<B>& context) override {
    detail::all_weights_of(context.backend());
    if (context.step() >= options_.from_step) return;
    average_.clear();
    samples_ = 0;
  }

  void after_last_save(SessionRunContext<B>& context) override {
    if (!options_.at_end || average_.empty() || context.stop_reason() == Reason::diverged) return;
    context.backend().load(scored(context, std::nullopt), StateScope::weights);
  }

 private:
  using FirstSamples = std::map<std::string, std::int64_t>;

  double decay() const { return options_.decay.value_or(0.999); }
  StateDict scored(const SessionRunContext<B>& context, std::optional<std::int64_t> coming_tick) const {
    StateDict average = average_;
    // What is scored now must be what a saver keeps after that tick.
    FirstSamples first_samples = first_samples_;
    if (coming_tick && *coming_tick >= options_.from_step) add_sample(average, first_samples, context);
    if (average.empty()) return average;
    const StateDict weights = detail::weights_of(context.backend());
    std::erase_if(average, [&](const auto& each) { return !weights.contains(each.first); });
    for (const auto& [name, weight] : weights) {
      if (!average.contains(name) || average[name].shape() != weight.shape()) average[name] = weight.owned();
      const detail::StoredElements* elements = detail::stored_elements(weight);
      if (elements && average.contains(name)) average[name] = elements->as_loaded(average[name]);
    }
    for (const auto& [name, row] : context.hyperparameters().rows()) {
      const bool is_chosen = row.kind() != ParameterKind::state || row.is_driven();
      if (is_chosen && weights.contains(name)) average[name] = weights.at(name);
    }

    return average;
  }

  void tick(SessionRunContext<B>& context) override {
    if (context.step() < options_.from_step) return;
    add_sample(average_, first_samples_, context);
    ++samples_;
  }

  double share_after(std::int64_t samples) const {
    const auto count = static_cast<double>(samples);
    const double stays = options_.decay ? *options_.decay : std::min(decay(), (1 + count) / (10 + count));
    return options_.equal_weight ? 1 / (count + 1) : 1 - stays;
  }

  void add_sample(StateDict& average, FirstSamples& first_samples, const SessionRunContext<B>& context) const {
    for (const auto& [name, weight] : detail::weights_of(context.backend())) {
      Tensor& mean = average[name];
      const bool fits = mean.has_value() && mean.dtype() == weight.dtype() && mean.shape() == weight.shape();
      // A tensor whose shape has changed starts afresh, with a count of its own.
      std::int64_t& first = first_samples[name];
      if (!fits) first = samples_;
      detail::move_toward(mean, weight, fits ? share_after(samples_ - first) : 1);
    }
  }

  Options options_;
  StateDict average_;
  std::int64_t samples_ = 0;
  /// For each tensor, how many samples there had been when it got its present shape.
  FirstSamples first_samples_;
};

}  // namespace tenter
