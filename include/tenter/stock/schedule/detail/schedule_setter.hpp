// The base of setters whose value is a function of the finished steps or epochs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "tenter/core/callback.hpp"
#include "tenter/stock/schedule/hyper_param.hpp"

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
    value_->visit_base(state);
    if (as_factor_) value_->visit_factor(state, factor_);
  }

  void setup_graph() override {
    value_ = TunedValue::of(this->context(), param_);
    if (as_factor_) factor_ = value_->add_factor();
    if (!as_factor_) value_->expect_base();
    position_.reset();
    last_.reset();
    compared_ = false;
  }

  void before_train() override {
    value_->start();
    value_->look_at_fellow_rates(this->context());
    const std::int64_t now = step_based_ ? this->global_step() : this->context().finished_epochs();
    if (!position_ && !catches_up_at(now)) last_ = value_at(now);
    if (!std::exchange(compared_, true)) say_if_changed();
    move_to(std::max(now, position_.value_or(now)));
  }

  void trigger_step() override {
    if (step_based_) trigger();
  }
  void trigger() override {
    const bool changed = move_to(step_based_ ? this->global_step() : this->epoch_num());
    if (changed && is_piecewise()) value_->announce(this->global_step(), "by its schedule");
  }

  void cleanup(const Outcome&) override { value_.reset(); }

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
  /// A function cannot be stored as a setting, but its value at the checkpoint can be compared.
  void say_if_changed() const {
    if (!this->context().restored() || !this->context().is_chief() || is_list() || !position_ || !last_) return;
    const std::optional<double> now = value_at(*position_);
    if (!now || now == last_) return;
    this->context().log().info(
        "{}: its value at {} is {:g} in the program and {:g} in the checkpoint; the program's value wins", state_key(),
        *position_, *now, *last_);
  }

  bool move_to(std::int64_t position) {
    position_ = position;
    const std::optional<double> next = value_at(position);
    if (!next && last_) {  // a relaunch has moved the schedule's start to later
      as_factor_ ? value_->set_factor(factor_, 1) : value_->take_back_base(*last_);
      last_.reset();
    }
    if (!next || next == last_) return false;
    if (!all_finite(*next)) throw ValueError("the schedule of '{}' gives {} at {}", param_.name(), *next, position);
    last_ = next;
    as_factor_ ? value_->set_factor(factor_, *next) : value_->set_base(*next);
    return true;
  }

  HyperParam param_;
  bool step_based_;
  bool as_factor_;
  std::shared_ptr<TunedValue> value_;
  std::size_t factor_ = 0;
  std::optional<std::int64_t> position_;
  std::optional<double> last_;
  bool compared_ = false;
};

}  // namespace tenter::detail
