// Fails a trainer's run that cannot learn, as soon as that is known, so that it never passes for a finished one.
#pragma once

#include <cstdint>
#include <optional>

#include "tenter/core/engine/model.hpp"
#include "tenter/core/engine/parts.hpp"
#include "tenter/core/session_options.hpp"

namespace tenter::detail {

/// The chief judges. Each check throws `ValueError`.
class LearningWatch {
 public:
  LearningWatch(Model& model, const Parts& parts, const SessionOptions& options)
      : model_(model), parts_(parts), options_(options) {}

  /// A relaunch of a run that has failed must fail too.
  void state(State& state);
  /// Once the model has its first weights.
  void start_afresh();
  /// Before each step.
  void check_step();
  /// The user's own range has ended, after so many steps of this epoch.
  void check_epoch(std::int64_t steps);
  /// Whether the input seems to have run dry. Such epochs are not saved, so that a mended program can make them.
  bool is_starving() const { return empty_epochs_ > longest_gap_; }
  /// When training has run its course.
  void sum_up() const;

 private:
  bool is_judge() const { return options_.is_chief && parts_.position.has_plan(); }
  void check_rates(bool is_new_update);
  void check_zero_rates(std::int64_t of_steps) const;
  std::int64_t digest_of_weights() const;
  bool has_changed_weights() const {
    return model_.has_waiting_update() || (first_weights_ && first_weights_ != digest_of_weights());
  }
  [[noreturn]] void refuse_no_update() const;
  [[noreturn]] void refuse_empty_epochs() const;

  Model& model_;
  const Parts& parts_;
  const SessionOptions& options_;
  /// The steps begun, whether or not they have made an update.
  std::int64_t passes_ = 0;
  std::int64_t last_step_ = -1;
  std::int64_t first_step_ = 0;
  std::int64_t updates_at_zero_ = 0;
  std::int64_t passes_at_zero_ = 0;
  /// The epochs without a step since the last that had one, and the most of those that steps have followed.
  std::int64_t empty_epochs_ = 0;
  std::int64_t longest_gap_ = 0;
  /// Only for a model that has a learning rate.
  std::optional<std::int64_t> first_weights_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/detail/model_state.hpp"

namespace tenter::detail {

TENTER_COLD_BODY void LearningWatch::state(State& state) {
  if (!is_judge()) return;
  state("passes", passes_);
  state("last_step", last_step_);
  state("first_step", first_step_);
  state("updates_at_zero", updates_at_zero_);
  state("passes_at_zero", passes_at_zero_);
  state("empty_epochs", empty_epochs_);
  state("longest_gap", longest_gap_);
  state("first_weights", first_weights_);
}

TENTER_COLD_BODY std::int64_t LearningWatch::digest_of_weights() const {
  StateDict weights = state_of(model_, StateScope::weights);
  for (const auto& [name, row] : parts_.hyperparameters.rows()) {
    if (row.is_driven()) weights.erase(name);
  }
  return static_cast<std::int64_t>(digest_of_all(weights));
}

TENTER_COLD_BODY void LearningWatch::start_afresh() {
  first_step_ = model_.step();
  if (!is_judge() || parts_.hyperparameters.rates().empty()) return;
  // A digest of 0 is that of no weights: the user's own may be tracked in another scope.
  if (const std::int64_t digest = digest_of_weights(); digest != 0) first_weights_ = digest;
}

TENTER_BODY void LearningWatch::check_step() {
  constexpr std::int64_t more_than_anyone_accumulates = 100'000;
  if (!is_judge()) return;
  const bool is_new_update = model_.step() != last_step_;
  last_step_ = model_.step();
  ++passes_;
  if (passes_ % more_than_anyone_accumulates == 0 && last_step_ == first_step_ && !has_changed_weights()) {
    refuse_no_update();
  }
  longest_gap_ = std::max(longest_gap_, empty_epochs_);
  empty_epochs_ = 0;
  if (!parts_.hyperparameters.rates().empty()) check_rates(is_new_update);
}

TENTER_BODY void LearningWatch::check_rates(bool is_new_update) {
  bool all_zero = true;
  for (const Hyperparameter* rate : parts_.hyperparameters.rates()) {
    const double value = rate->value().value_or(0);
    if (value < 0) {
      throw ValueError("{} is {} at step {}, so the loss would rise; mend its schedule", rate->name(), value,
                       last_step_);
    }
    all_zero = all_zero && value == 0;
  }
  if (!all_zero) return;
  ++passes_at_zero_;
  if (is_new_update) ++updates_at_zero_;
  const Position& position = parts_.position;
  const double planned_passes = static_cast<double>(position.max_epoch().value_or(0)) *
                                static_cast<double>(position.steps_per_epoch().value_or(0));
  if (position.max_steps()) check_zero_rates(*position.max_steps());
  if (planned_passes > 0 && static_cast<double>(passes_at_zero_) > planned_passes / 10) check_zero_rates(0);
}

/// A warm-up may make its first update at zero, and a decay its last, however short the run is.
TENTER_COLD_BODY void LearningWatch::check_zero_rates(std::int64_t of_steps) const {
  if (updates_at_zero_ <= std::max<std::int64_t>(2, of_steps / 10)) return;
  throw ValueError(
      "{} has been 0 for {} steps by step {}, which is over a tenth of the run; lengthen its schedule, which counts "
      "steps unless it says otherwise, or give it a value",
      parts_.hyperparameters.rates()[0]->name(), updates_at_zero_, model_.step());
}

TENTER_COLD_BODY void LearningWatch::check_epoch(std::int64_t steps) {
  constexpr std::int64_t longer_than_any_warm_up = 100'000;
  if (!is_judge() || steps > 0) return;
  ++empty_epochs_;
  if (empty_epochs_ > longer_than_any_warm_up && !parts_.position.max_epoch()) refuse_empty_epochs();
}

TENTER_COLD_BODY void LearningWatch::sum_up() const {
  if (!is_judge()) return;
  if (is_starving()) refuse_empty_epochs();
  const bool has_stepped = model_.step() != first_step_;
  if (passes_ > 0 && !has_stepped && !has_changed_weights()) refuse_no_update();
  if (!has_stepped && parts_.requests.stops_as(Reason::end_of_input)) {
    throw ValueError("the input has ended before the first update; give it examples");
  }
  if (updates_at_zero_ > 0) check_zero_rates(model_.step());
  const bool had_a_rate = passes_at_zero_ < passes_;
  if (has_stepped && had_a_rate && first_weights_ && !has_changed_weights()) {
    throw ValueError(
        "{} updates have changed no weight; see that the optimizer steps, that it has this model's weights, and that "
        "the loss depends on them",
        model_.step() - first_step_);
  }
}

TENTER_COLD_BODY void LearningWatch::refuse_no_update() const {
  throw ValueError(
      "{} steps have made no update: the global step is still {}; run the optimizer's op, or do not hold every step",
      passes_, model_.step());
}

TENTER_COLD_BODY void LearningWatch::refuse_empty_epochs() const {
  throw ValueError(
      "the range has been empty for the last {} epoch{}; give it examples, and a fresh pass over them in each epoch",
      empty_epochs_, empty_epochs_ == 1 ? "" : "s");
}

}  // namespace tenter::detail

#endif
