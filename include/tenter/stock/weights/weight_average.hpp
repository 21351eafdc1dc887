// Keeps an average of the weights, which evaluators and best savers see in place of the newest.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/stock/weights/detail/weight_follower.hpp"

namespace tenter {

struct WeightAverageOptions {
  /// The share of the average that stays at each sample.
  double decay = 0.999;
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
    if (!(options.decay >= 0 && options.decay < 1)) {
      throw ValueError("WeightAverage: decay must be at least 0 and below 1, not {}", options.decay);
    }
  }

  /// Empty before the first sample.
  const StateDict& weights() const { return average_; }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override {
    state.setting("decay", options_.decay);
    state.setting("equal_weight", options_.equal_weight);
    state.setting("from_step", options_.from_step);
    state("samples", samples_);
    state.per_worker("average", average_, ShareOut::chief);
  }

  void begin(SessionRunContext<B>& context) override {
    average_.clear();
    samples_ = 0;
    detail::weights_of(context.backend());
    context.score_instead([this, &context](bool amid_update) { return scored(context, amid_update); });
  }

  /// A relaunch may have moved `from_step` past the samples so far.
  void after_create_session(SessionRunContext<B>& context) override {
    if (context.step() >= options_.from_step) return;
    average_.clear();
    samples_ = 0;
  }

  void after_last_save(SessionRunContext<B>& context) override {
    if (!options_.at_end || average_.empty() || context.stop_reason() == Reason::diverged) return;
    context.backend().load(scored(context, false), StateScope::weights);
  }

 private:
  StateDict scored(const SessionRunContext<B>& context, bool amid_update) const {
    StateDict average = average_;
    if (sample_is_coming(context, amid_update)) add_sample(average, context);
    if (average.empty()) return average;
    const StateDict weights = detail::weights_of(context.backend());
    for (const auto& [name, weight] : weights) {
      const detail::StoredElements* elements = detail::stored_elements(weight);
      if (elements && average.contains(name)) average[name] = elements->as_loaded(average[name]);
    }
    for (const detail::ModelSetting& setting : detail::ModelFacts<B>::settings(context.backend())) {
      if (setting.is_parameter && weights.contains(setting.name)) average[setting.name] = weights.at(setting.name);
    }
    return average;
  }

  /// Whether the model's weights will be sampled before a saver keeps what is scored now.
  bool sample_is_coming(const SessionRunContext<B>& context, bool amid_update) const {
    if ((amid_update ? context.next_step() : context.step()) < options_.from_step) return false;
    const bool ends_epoch =
        context.steps_per_epoch() == context.local_step() + 1 && context.finished_epochs() < context.epoch_num();
    if (ends_epoch && this->cadence().due_epoch(context)) return true;
    return amid_update && options_.every.steps > 0 && this->cadence().due_next(context);
  }

  void tick(SessionRunContext<B>& context) override {
    if (context.step() < options_.from_step) return;
    add_sample(average_, context);
    ++samples_;
  }

  void add_sample(StateDict& average, const SessionRunContext<B>& context) const {
    const double share = options_.equal_weight ? 1 / static_cast<double>(samples_ + 1) : 1 - options_.decay;
    for (const auto& [name, weight] : detail::weights_of(context.backend())) {
      Tensor& mean = average[name];
      const bool fits = mean.has_value() && mean.dtype() == weight.dtype() && mean.shape() == weight.shape();
      if (mean.has_value() && !fits) {
        throw ValueError("'{}' has changed its shape from {} to {}, so it cannot be averaged", name,
                         to_string(mean.shape()), to_string(weight.shape()));
      }
      if (fits) this->warn_of_bytes(context, name, mean, weight);
      detail::move_toward(mean, weight, fits ? share : 1);
    }
  }

  Options options_;
  StateDict average_;
  std::int64_t samples_ = 0;
};

}  // namespace tenter
