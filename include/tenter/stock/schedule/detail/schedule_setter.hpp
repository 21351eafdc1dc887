// The base of setters whose value is a function of the finished steps or epochs.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "tenter/core/callback.hpp"
#include "tenter/stock/schedule/detail/announce.hpp"

namespace tenter::detail {

/// It acts only when its value changes, so schedules for different stretches of a run can share a parameter.
template <class B>
class ScheduleSetter : public Callback<B> {
 public:
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return false; }
  bool needs_steps() const override { return step_based_; }
  bool needs_epochs() const override { return !step_based_; }

  std::string state_key() const override {
    return fmt::format("{}({},{},{})", this->name(), param_.name(), step_based_ ? "steps" : "epochs",
                       as_factor_ ? "factor" : "value");
  }

  void state(State& state) override {
    state("position", position_);
    state("last", last_);
    state("samples", samples_);
    if (state.restoring() && !is_list()) compare_with_checkpoint();
  }

  void setup_graph() override {
    value_ = &this->context().drive(param_);
    if (as_factor_) factor_ = value_->add_factor();
    if (!as_factor_) value_->expect_schedule();
    position_.reset();
    last_.reset();
    samples_ = {};
  }

  void before_train() override {
    const std::int64_t now = step_based_ ? this->global_step() : this->context().finished_epochs();
    if (!position_ && !catches_up_at(now)) last_ = value_at(now);
    move_to(std::max(now, position_.value_or(now)));
  }

  void trigger_step() override {
    if (step_based_) trigger();
  }
  void trigger() override {
    const bool changed = move_to(step_based_ ? this->global_step() : this->epoch_num());
    if (changed && is_piecewise()) announce(this->context(), *value_, "by its schedule");
  }

 protected:
  ScheduleSetter(HyperParam param, bool step_based, bool as_factor)
      : param_(std::move(param)), step_based_(step_based), as_factor_(as_factor) {}

  /// Nothing before the schedule starts.
  virtual std::optional<double> value_at(std::int64_t position) const = 0;
  /// Whether a run that starts at `position` takes the value in force there.
  virtual bool catches_up_at(std::int64_t /*position*/) const { return true; }
  /// Whether it marks the whole schedule as a setting.
  virtual bool is_list() const { return false; }
  /// Whether changes are rare enough to print.
  virtual bool is_piecewise() const { return false; }

 private:
  /// What the schedule gave at a position above 0.
  struct Sample {
    std::int64_t position = 0;
    double value = 0;
  };

  /// A function cannot be stored as a setting, but values that it has given can be compared.
  void compare_with_checkpoint() {
    constexpr double rounding = 1e-9;
    const Sample newest{last_ ? position_.value_or(0) : 0, last_.value_or(0)};
    for (const Sample& saved : {newest, samples_[0], samples_[1], samples_[2]}) {
      const std::optional<double> now = saved.position > 0 ? value_at(saved.position) : std::nullopt;
      if (!now || std::abs(*now - saved.value) <= rounding * std::max(std::abs(saved.value), rounding)) continue;
      this->context().note_edit(fmt::format("{}: its value at {} is {:g} in the program and {:g} in the checkpoint",
                                            state_key(), saved.position, *now, saved.value));
      samples_ = {};
      return;
    }
  }

  bool move_to(std::int64_t position) {
    position_ = position;
    const std::optional<double> next = value_at(position);
    if (next && position > 0 && position >= 2 * samples_[0].position)
      samples_ = {Sample{position, *next}, samples_[0], samples_[1]};
    if (!next && last_) {  // a relaunch has moved the schedule's start to later
      as_factor_ ? factor_.set(1) : value_->take_back_base(*last_);
      last_.reset();
    }
    if (!next || next == last_) return false;
    if (!all_finite(*next)) throw ValueError("the schedule of '{}' gives {} at {}", param_.name(), *next, position);
    last_ = next;
    as_factor_ ? factor_.set(*next) : value_->set_base(*next);
    return true;
  }

  HyperParam param_;
  bool step_based_;
  bool as_factor_;
  Hyperparameter* value_ = nullptr;
  Hyperparameter::Factor factor_;
  std::optional<std::int64_t> position_;
  std::optional<double> last_;
  /// The newer first. Their positions double, so they lie well within the run so far.
  std::array<Sample, 3> samples_{};
};

}  // namespace tenter::detail
