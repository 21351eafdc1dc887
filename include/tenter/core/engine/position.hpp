// Where a training stands within its epochs. A checkpoint stores all of it; nothing is derived from the step.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tenter/core/state.hpp"

namespace tenter::detail {

/// What a trainer tells the engine. A bare session has none.
struct TrainingPlan {
  std::int64_t starting_epoch = 1;
  std::optional<std::int64_t> max_epoch{};
  std::optional<std::int64_t> steps_per_epoch{};
  std::optional<std::int64_t> max_steps{};
  /// The user's own range decides where an epoch ends.
  bool own_loop = false;
};

/// The events between two steps, in order. Checkpoints store these numbers.
enum class Boundary { none = 0, after_step = 1, after_epoch = 2, trigger_epoch = 3 };

class Position {
 public:
  enum class Next { open_epoch, step, close_epoch };

  // The plan

  /// Throws if it makes no sense.
  void follow(const TrainingPlan& plan);
  /// The first length stands.
  void offer_epoch_length(std::int64_t steps) {
    if (plan_ && !plan_->steps_per_epoch && !lacks_epochs()) plan_->steps_per_epoch = steps;
  }
  /// Where the options leave it open, the input or the user's loop decides. Throws if it goes against what is settled.
  void settle_epochs(bool present);
  bool has_plan() const { return plan_.has_value(); }
  /// Until that is settled, a trainer is taken to have epochs unless it has `max_steps`.
  bool has_epochs() const { return has_epochs_.value_or(plan_ && !plan_->max_steps); }
  /// For certain.
  bool lacks_epochs() const { return has_epochs_ == false; }
  bool own_loop() const { return plan_ && plan_->own_loop; }
  std::optional<std::int64_t> max_epoch() const { return plan_ ? plan_->max_epoch : std::nullopt; }
  std::optional<std::int64_t> max_steps() const { return plan_ ? plan_->max_steps : std::nullopt; }
  /// The length that the trainer or an input has asked for, as opposed to one found by running through a range.
  std::optional<std::int64_t> planned_epoch_length() const { return plan_ ? plan_->steps_per_epoch : std::nullopt; }

  // Where it stands

  std::int64_t epoch() const { return epoch_; }
  std::int64_t finished_epochs() const { return epoch_ - (epoch_open_ ? 1 : 0); }
  std::int64_t local_step() const { return local_step_; }
  std::int64_t steps_done() const { return local_step_ + 1; }
  std::optional<std::int64_t> steps_per_epoch() const { return lacks_epochs() ? std::nullopt : steps_per_epoch_; }
  bool epoch_open() const { return epoch_open_; }
  bool closes_epoch() const { return closes_epoch_; }
  /// How far the last run that moved the global step moved it.
  std::int64_t stride() const { return stride_; }
  /// The event that is under way or that preemption cut short, and the key of the hook at which it goes on.
  Boundary pending() const { return pending_; }
  const std::string& pending_hook() const { return pending_hook_; }
  /// That hook has had the event, and only its tick is left.
  bool pending_tick() const { return pending_tick_; }
  /// The backend's generators at the start of the epoch, from which a user's own loader is replayed.
  const StateDict& epoch_random() const { return epoch_random_; }

  /// By which a resume knows the elements of the user's own range again, as `Fingerprint` says.
  std::optional<std::int64_t> element_size() const { return element_size_; }
  std::optional<std::uint64_t> indices() const { return indices_; }
  /// Of the last element, or zero unless it is a tensor.
  std::int64_t examples() const { return examples_; }
  bool has_redone_epoch() const { return redone_epoch_ == epoch_; }

  bool done() const { return max_epoch() && !epoch_open_ && epoch_ >= *max_epoch(); }
  bool is_last(std::int64_t step) const { return max_steps() && step >= *max_steps(); }
  /// For a relaunch that has nothing left to do: why, and what to change. Otherwise empty.
  std::string why_done(std::int64_t step) const;
  Next next() const {
    if (lacks_epochs()) return Next::step;
    if (!epoch_open_) return Next::open_epoch;
    return steps_done() < *steps_per_epoch_ ? Next::step : Next::close_epoch;
  }
  /// False between `before_epoch` and the first step, where nothing is written or saved.
  bool at_rest() const { return !epoch_open_ || local_step_ >= 0; }

  // Moving it

  void start() {
    if (plan_) epoch_ = plan_->starting_epoch - 1;
    steps_per_epoch_ = planned_epoch_length();
  }
  void open_epoch() {
    ++epoch_;
    local_step_ = -1;
    epoch_open_ = true;
  }
  void keep_epoch_random(StateDict&& generators) { epoch_random_ = std::move(generators); }
  void set_epoch_length(std::int64_t steps) { steps_per_epoch_ = steps; }
  /// For a branch, until its first step: an open epoch of another length starts again, and is not refused.
  void allow_other_length() { may_change_length_ = true; }
  /// Throws if the open epoch has steps behind it, and had another length.
  void resume_with_length(std::int64_t steps) {
    if (steps_done() > 0) compare_lengths(steps_per_epoch_, steps);
    steps_per_epoch_ = steps;
  }
  void note_element(std::optional<std::int64_t> size, std::int64_t examples, std::optional<std::uint64_t> indices) {
    element_size_ = size;
    examples_ = examples;
    indices_ = indices;
  }
  /// The open epoch starts again, with its first step.
  void redo_epoch() {
    local_step_ = -1;
    redone_epoch_ = epoch_;
  }
  void begin_step() {
    ++local_step_;
    may_change_length_ = false;
  }
  void take_back_step() { --local_step_; }
  void note_stride(std::int64_t stride) { stride_ = stride; }
  /// In the user's own loop the epoch's closing events wait for the code below the inner loop.
  void end_step() {
    closes_epoch_ = plan_ && !plan_->own_loop && steps_per_epoch() == steps_done();
    pending_ = Boundary::after_step;
  }
  void close_epoch() {
    epoch_random_.clear();
    closes_epoch_ = closes_epoch_ || own_loop();
    if (pending_ == Boundary::none) pending_ = Boundary::after_epoch;
  }

  /// Every hook has had the pending event.
  void finish_event() {
    if (!pending_hook_.empty()) pending_hook_.clear();
    pending_tick_ = false;
    if (pending_ == Boundary::trigger_epoch) epoch_open_ = closes_epoch_ = false;
    const bool closing_follows = pending_ == Boundary::after_step && closes_epoch_;
    pending_ = closing_follows                     ? Boundary::after_epoch
               : pending_ == Boundary::after_epoch ? Boundary::trigger_epoch
                                                   : Boundary::none;
  }
  void interrupt_at(const std::string& hook_key, bool in_tick) {
    pending_hook_ = hook_key;
    pending_tick_ = in_tick;
  }
  void drop_events() { pending_ = Boundary::none; }

  void state(State& state);

 private:
  void compare_lengths(std::optional<std::int64_t> saved, std::optional<std::int64_t> now);

  std::optional<TrainingPlan> plan_;
  std::optional<bool> has_epochs_ = false;
  std::int64_t epoch_ = 0;
  std::int64_t local_step_ = -1;
  std::optional<std::int64_t> steps_per_epoch_;
  bool epoch_open_ = false;
  std::int64_t stride_ = 1;
  Boundary pending_ = Boundary::none;
  std::string pending_hook_;
  bool pending_tick_ = false;
  bool closes_epoch_ = false;
  bool may_change_length_ = false;
  StateDict epoch_random_;
  std::optional<std::int64_t> element_size_;
  std::optional<std::uint64_t> indices_;
  std::int64_t examples_ = 0;
  std::int64_t redone_epoch_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void Position::follow(const TrainingPlan& plan) {
  if (plan.max_epoch.value_or(0) < 0 || plan.steps_per_epoch.value_or(0) < 0 || plan.starting_epoch < 1) {
    throw ValueError(
        "Trainer: max_epoch ({}) and steps_per_epoch ({}) cannot be negative, and starting_epoch ({}) counts from 1",
        plan.max_epoch.value_or(0), plan.steps_per_epoch.value_or(0), plan.starting_epoch);
  }
  if (plan.max_steps.value_or(0) < 0) throw ValueError("Trainer: max_steps ({}) cannot be negative", *plan.max_steps);
  plan_ = plan;
  has_epochs_ = plan.max_epoch || plan.steps_per_epoch ? std::optional(true) : std::nullopt;
}

TENTER_COLD_BODY void Position::settle_epochs(bool present) {
  if (has_epochs_ == !present) {
    throw StateError(
        "steps() without a range has no epochs, so it goes with neither epochs(), max_epoch nor steps_per_epoch; "
        "limit it with max_steps, or give it a range within a loop over epochs()");
  }
  has_epochs_ = present;
  if (!present) plan_->steps_per_epoch.reset();
}

TENTER_COLD_BODY void Position::compare_lengths(std::optional<std::int64_t> saved, std::optional<std::int64_t> now) {
  if (!saved || !now || saved == now) return;
  if (may_change_length_) {
    if (epoch_open_ && !closes_epoch_) local_step_ = -1;
    return;
  }
  throw ValueError(
      "the checkpoint has {} steps an epoch, but this run has {}; go back to that, or branch into a new logdir with "
      ".start_from",
      *saved, *now);
}

TENTER_COLD_BODY std::string Position::why_done(std::int64_t step) const {
  if (is_last(step)) {
    return fmt::format("there is nothing to do: the step is {} and max_steps is {}; raise max_steps to train on", step,
                       *max_steps());
  }
  if (!done()) return "";
  return fmt::format("there is nothing to do: epoch {} is finished and max_epoch is {}; raise max_epoch to train on",
                     epoch_, *max_epoch());
}

TENTER_COLD_BODY void Position::state(State& state) {
  std::optional<std::int64_t> length = steps_per_epoch_;
  state("steps_per_epoch", length);
  steps_per_epoch_ = planned_epoch_length() ? planned_epoch_length() : length;
  state("epoch", epoch_);
  state("local_step", local_step_);
  state("epoch_open", epoch_open_);
  state("stride", stride_);
  state("pending", pending_);
  state("pending_hook", pending_hook_);
  state("pending_tick", pending_tick_);
  state("closes_epoch", closes_epoch_);
  state("epoch_random", epoch_random_);
  if (own_loop()) {
    state("batch_size", element_size_);
    state("indices", indices_);
    state("redone_epoch", redone_epoch_);
  }
  bool was_allowed = may_change_length_;
  state("may_change_length", was_allowed);
  may_change_length_ = may_change_length_ || was_allowed;
  if (state.restoring()) compare_lengths(length, planned_epoch_length());
}

#endif

}  // namespace tenter::detail
