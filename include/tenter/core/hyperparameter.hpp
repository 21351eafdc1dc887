// Where a learning rate, or any other number that setters drive, gets its value: a base times every factor.
//
// The base is the first of these that exists: a pinned value, the value that a schedule gave last, and the value that
// the run started with. Code that sets the parameter by hand has its way: the base is scaled to match. On a relaunch,
// a value that the program has changed becomes the new start, and all else is restored.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter {

/// Names the number that a setter drives.
class HyperParam {
 public:
  /// The model's one learning rate. It is refused if another optimizer for the same loss has a rate that nothing
  /// drives.
  HyperParam() : name_("learning_rate"), is_default_(true) {}

  /// A parameter of the backend: a graph's scalar variable, or what a `Loop` tracks or adds under that name.
  template <class Name>
  requires std::is_convertible_v<const Name&, NodeName> HyperParam(const Name& name) : name_(NodeName(name).str()) {}

  /// Anything else. `initial` is what factors multiply until a schedule gives a value.
  HyperParam(std::string name, std::function<void(double)> set, std::optional<double> initial = {})
      : name_(std::move(name)), set_(std::move(set)), initial_(initial) {
    if (!set_) throw ValueError("the setter of '{}' is empty", name_);
  }

  const std::string& name() const { return name_; }

 private:
  friend class Hyperparameters;

  std::string name_;
  std::function<void(double)> set_;
  std::optional<double> initial_;
  bool is_default_ = false;
};

/// One row of the table. A hook gets it from `context.drive` in `begin`, and it lasts as long as the session.
class Hyperparameter {
 public:
  /// One hook's multiplier. It starts at 1, and is saved and restored for that hook.
  class Factor {
   public:
    Factor() = default;
    double get() const { return row_->factors_[index_].value; }
    void set(double value) const { row_->change(row_->factors_[index_].value, value); }

   private:
    friend Hyperparameter;
    Factor(Hyperparameter* row, std::size_t index) : row_(row), index_(index) {}

    Hyperparameter* row_ = nullptr;
    std::size_t index_ = 0;
  };

  const std::string& name() const { return info_.name; }
  ParameterKind kind() const { return info_.kind; }
  /// What the program gave it.
  std::optional<double> declared() const { return info_.declared; }
  std::optional<double> base() const { return pinned_ ? pinned_ : scheduled_ ? scheduled_ : start_; }
  /// What the model has now. Empty for a number with a setter of the user's that has had no value yet.
  std::optional<double> value() const { return get_ ? get_() : computed(); }
  bool is_driven() const { return !driver_.empty(); }

  // In `begin`, a hook says what it will give.

  Factor add_factor();
  /// A schedule's base outlasts an edit of the program's value, and lasts as long as the run has a schedule.
  void expect_schedule() {
    has_schedule_ = true;
    schedule_keys_.insert(newest_hook_key_);
  }
  void expect_pins() { has_pins_ = true; }

  // Later

  void set_base(double base) {
    follow_edit_by_hand();
    change(scheduled_, std::optional(base));
  }
  /// For a schedule that no longer gives `base`.
  void take_back_base(double base) {
    if (scheduled_ == base) change(scheduled_, std::optional<double>());
  }
  /// A pinned value stands in for the base. It is not saved: pin it again after a resume.
  void pin(std::optional<double> value) { change(pinned_, value); }

 private:
  friend class Hyperparameters;

  struct OwnedFactor {
    std::string hook_key;
    double value = 1;
  };

  template <class T>
  void change(T& part, const T& value) {
    if (part == value) return;
    follow_edit_by_hand();
    part = value;
    apply();
  }

  double product() const;
  std::optional<double> computed() const;
  void follow_edit_by_hand();
  void apply();
  void write(double value);

  // On a resume, while the row holds what the checkpoint had.

  bool was_driven() const { return start_ || scheduled_; }
  bool has_lost_setters() const { return was_driven() && !is_driven(); }
  /// False if the checkpoint does not tell what the program gave. Another value may then be an edit or training's work.
  bool has_known_history() const { return adopted_ || was_driven(); }
  std::optional<double> base_or_value() const { return was_driven() ? base() : value(); }
  /// By the user's code, as a libtorch scheduler does.
  bool was_set_by_hand() const { return adopted_ && !has_lost_setters() && base_or_value() != adopted_; }
  /// A sentence with both values, if the program gives another one than the run has gone by.
  std::optional<std::string> difference_from_checkpoint() const;
  bool program_wins(std::optional<bool> apply_settings) const;
  /// Goes by the program's value from here on, and forgets what setters that are gone have left.
  void follow_program(bool is_edited);

  ParameterInfo info_;
  /// Empty for a number with a setter of the user's.
  std::function<double()> get_;
  std::function<void(double)> set_;

  /// The name of the first hook that drives it, and the key of the newest.
  std::string driver_;
  std::string newest_hook_key_;
  /// Of the hooks that give it a base or a factor.
  std::set<std::string, std::less<>> schedule_keys_;
  bool is_default_target_ = false;
  bool has_schedule_ = false;
  bool has_pins_ = false;

  /// The program's value that the run goes by. It is `declared()`, unless `apply_settings` is false.
  std::optional<double> adopted_;
  std::optional<double> start_;
  std::optional<double> scheduled_;
  std::optional<double> pinned_;
  std::vector<OwnedFactor> factors_;
  /// What the parameter read after it was last set.
  std::optional<double> left_at_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY Hyperparameter::Factor Hyperparameter::add_factor() {
  factors_.push_back({newest_hook_key_});
  schedule_keys_.insert(newest_hook_key_);
  return {this, factors_.size() - 1};
}

// The value

TENTER_BODY double Hyperparameter::product() const {
  double product = 1;
  for (const OwnedFactor& factor : factors_) product *= factor.value;
  return product;
}

TENTER_BODY std::optional<double> Hyperparameter::computed() const {
  const std::optional<double> in_force = base();
  return in_force ? std::optional(*in_force * product()) : std::nullopt;
}

TENTER_BODY void Hyperparameter::follow_edit_by_hand() {
  if (!left_at_) return;
  const double now = get_();
  if (now == *left_at_) return;
  left_at_ = now;
  if (product() != 0) (scheduled_ ? scheduled_ : start_) = now / product();
}

TENTER_BODY void Hyperparameter::apply() {
  if (const std::optional<double> value = computed()) write(*value);
}

TENTER_BODY void Hyperparameter::write(double value) {
  set_(value);
  if (get_) left_at_ = get_();
}

// Resuming

TENTER_COLD_BODY std::optional<std::string> Hyperparameter::difference_from_checkpoint() const {
  const bool only_training_sets_it = kind() == ParameterKind::state && !is_driven() && !was_driven();
  if (only_training_sets_it) return std::nullopt;
  const std::optional<double> before = has_known_history() && !has_lost_setters() ? adopted_ : value();
  // As tensors, a NaN equals itself.
  if (!before || !declared() || Tensor(*before) == Tensor(*declared())) return std::nullopt;
  return fmt::format("{} is {} in the program and {} in the checkpoint", name(), *declared(), *before);
}

TENTER_COLD_BODY bool Hyperparameter::program_wins(std::optional<bool> apply_settings) const {
  const bool has_programs_value_anyway = !is_driven() && value() == declared();
  return has_programs_value_anyway || apply_settings.value_or(has_known_history());
}

TENTER_COLD_BODY void Hyperparameter::follow_program(bool is_edited) {
  adopted_ = declared();
  if (is_edited) start_ = declared();
  // Without a schedule, a saved base outlasts only a relaunch that has changed nothing and can pin a value.
  if (!has_schedule_ && (is_edited || !has_pins_)) scheduled_.reset();
  if (is_driven()) return;
  if (is_edited) apply();
  start_ = left_at_ = std::nullopt;
}

#endif

}  // namespace tenter
