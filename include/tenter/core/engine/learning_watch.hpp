// Says so, once, when a run cannot learn: every rate is zero, one is negative, or no update is ever made.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tenter/core/engine/model.hpp"
#include "tenter/core/session_options.hpp"

namespace tenter::detail {

class LearningWatch {
 public:
  LearningWatch(Model& model, const SessionOptions& options) : model_(model), options_(options) {}

  /// When the session opens.
  void find_rates();
  /// Before a trainer's step.
  void look() {
    if (options_.is_chief) look_now();
  }
  /// When training has finished.
  void sum_up();

 private:
  struct Rate {
    std::string name;
    std::function<double()> read;
  };

  void look_now();
  void warn_of_no_update();

  Model& model_;
  const SessionOptions& options_;
  /// Empty once it has warned.
  std::vector<Rate> rates_;
  /// The step since which every rate has been zero, or -1.
  std::int64_t zero_since_ = -1;
  std::int64_t first_step_ = 0;
  /// How many steps this launch has begun at `first_step_`, or -1 once that is settled.
  std::int64_t passes_without_update_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void LearningWatch::find_rates() {
  for (const ModelSetting& setting : model_.settings()) {
    if (setting.is_parameter && is_rate(setting.name)) rates_.push_back({setting.name, model_.reader_of(setting.name)});
  }
}

TENTER_BODY void LearningWatch::look_now() {
  constexpr std::int64_t more_than_anyone_accumulates = 10'000;
  const std::int64_t step = model_.step();
  if (passes_without_update_ == 0) first_step_ = step;
  if (step != first_step_) passes_without_update_ = -1;
  if (passes_without_update_ >= 0 && ++passes_without_update_ > more_than_anyone_accumulates) warn_of_no_update();

  bool all_zero = !rates_.empty();
  for (const Rate& rate : rates_) {
    const double value = rate.read();
    all_zero = all_zero && value == 0;
    if (!(value < 0)) continue;
    options_.log->warn("{} is {} at step {}, so the loss will rise; check its schedule", rate.name, value, step);
    return rates_.clear();
  }
  if (!all_zero || zero_since_ < 0) zero_since_ = all_zero ? step : -1;
  // A warm-up may well make its first update at zero.
  if (!all_zero || step <= zero_since_) return;
  options_.log->warn(
      "{} has been 0 since step {}, so nothing is being learned; lengthen its schedule, or give it a value",
      rates_[0].name, zero_since_);
  rates_.clear();
}

TENTER_COLD_BODY void LearningWatch::warn_of_no_update() {
  options_.log->warn(
      "{} steps have made no update: the global step is still {}; run the optimizer's op, or do not hold every step",
      passes_without_update_, first_step_);
  passes_without_update_ = -1;
}

TENTER_COLD_BODY void LearningWatch::sum_up() {
  if (!options_.is_chief) return;
  if (const std::string warning = model_.warning_at_end(); !warning.empty()) return options_.log->warn("{}", warning);
  if (passes_without_update_ > 0 && model_.step() == 0) warn_of_no_update();
}

#endif

}  // namespace tenter::detail
