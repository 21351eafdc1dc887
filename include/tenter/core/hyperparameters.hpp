// Where a learning rate, or any other number that setters drive, gets its value: a base times every factor.
//
// The base is the first of these that exists: a pinned value, the value that a schedule gave last, and the value that
// the run started with. Code that sets the parameter by hand has its way: the base is scaled to match. On a relaunch,
// a value that the program has changed becomes the new start, and all else is restored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter {

namespace detail {
class Engine;
class Relaunch;
class Snapshots;
}  // namespace detail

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

/// The session's table: a row for each of the backend's `parameters()`, and for whatever else a hook drives.
class Hyperparameters {
 public:
  /// Complete from `after_create_session` on.
  const std::map<std::string, Hyperparameter, std::less<>>& rows() const { return rows_; }
  /// Those of the kind `ParameterKind::rate`.
  const std::vector<const Hyperparameter*>& rates() const { return rates_; }

 private:
  template <class>
  friend class SessionRunContext;
  friend class detail::Engine;
  friend class detail::Relaunch;
  friend class detail::Snapshots;

  /// How to read and write a parameter of the backend. Both are empty if it has none.
  struct Access {
    std::function<double(const std::string&)> get;
    std::function<void(const std::string&, double)> set;
  };
  using Say = std::function<void(Log::Level, const std::string&)>;

  /// Before any hook's `begin`.
  void note_aliases(const std::vector<ParameterInfo>& parameters);
  Hyperparameter& drive(const HyperParam& param, const std::string& hook_name, const std::string& hook_key);
  /// After every hook's `begin`.
  void complete(const std::vector<ParameterInfo>& parameters, const Access& access);
  void connect(Hyperparameter& row, const Access& access);
  void refuse_undriven_rates(const Hyperparameter& driven) const;

  bool has_schedule_of(std::string_view hook_key) const;
  /// Of the changes to how the model is updated that a relaunch has met, it keeps the first.
  void note_edit(const std::string& edit) {
    if (edit_.empty()) edit_ = edit;
  }
  std::string take_edit() { return std::exchange(edit_, {}); }

  /// Once the model is initialized.
  void start_afresh();
  /// Once the model is restored.
  void resume(const StateDict& saved, std::optional<bool> apply_settings, const Say& say);
  void resume_row(Hyperparameter& row, State saved, std::optional<bool> apply_settings, const Say& say);
  void announce_edit(const Hyperparameter& row, const std::string& difference, const Say& say);
  static void start_row(Hyperparameter& row);
  void save(detail::Recording& recording);
  void visit_factors(const std::function<State(const std::string& hook_key)>& visitor_of);

  std::map<std::string, Hyperparameter, std::less<>> rows_;
  std::vector<const Hyperparameter*> rates_;
  std::map<std::string, std::string> names_by_alias_;
  std::string edit_;
};

#ifdef TENTER_CORE_BODIES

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

// Opening

TENTER_COLD_BODY Hyperparameter::Factor Hyperparameter::add_factor() {
  factors_.push_back({newest_hook_key_});
  schedule_keys_.insert(newest_hook_key_);
  return {this, factors_.size() - 1};
}

TENTER_COLD_BODY void Hyperparameters::note_aliases(const std::vector<ParameterInfo>& parameters) {
  for (const ParameterInfo& info : parameters) {
    if (!info.alias.empty()) names_by_alias_[info.alias] = info.name;
  }
}

TENTER_COLD_BODY Hyperparameter& Hyperparameters::drive(const HyperParam& param, const std::string& hook_name,
                                                        const std::string& hook_key) {
  const auto alias = names_by_alias_.find(param.name());
  const std::string& name = alias != names_by_alias_.end() ? alias->second : param.name();
  Hyperparameter& row = rows_[name];
  row.info_.name = name;
  if (row.driver_.empty()) row.driver_ = hook_name;
  row.newest_hook_key_ = hook_key;
  row.is_default_target_ = row.is_default_target_ || param.is_default_;
  if (param.set_) {
    row.set_ = param.set_;
    row.info_.declared = param.initial_;
  }
  return row;
}

TENTER_COLD_BODY void Hyperparameters::complete(const std::vector<ParameterInfo>& parameters, const Access& access) {
  for (const ParameterInfo& info : parameters) {
    const auto driven = rows_.find(info.name);
    if (driven == rows_.end() && info.kind == ParameterKind::trained) continue;
    if (driven == rows_.end() || !driven->second.set_) rows_[info.name].info_ = info;
  }
  for (auto& [name, row] : rows_) {
    try {
      if (!row.set_) connect(row, access);
      if (row.is_default_target_) refuse_undriven_rates(row);
    } catch (Error& error) {
      error.locate(row.driver_);
      throw;
    }
    if (row.kind() == ParameterKind::rate) rates_.push_back(&row);
  }
}

TENTER_COLD_BODY void Hyperparameters::connect(Hyperparameter& row, const Access& access) {
  const std::string& name = row.name();
  if (!access.get) throw ValueError("this backend has no parameters; give the HyperParam '{}' a setter", name);
  if (row.kind() == ParameterKind::trained) {
    throw ValueError("'{}' is set here, but an optimizer trains it too; make it with {{.trainable = false}}", name);
  }
  row.get_ = [get = access.get, &name] { return get(name); };
  row.set_ = [set = access.set, &name](double value) { set(name, value); };
  row.get_();  // throws if the backend has no such name
}

TENTER_COLD_BODY void Hyperparameters::refuse_undriven_rates(const Hyperparameter& driven) const {
  for (const auto& [name, other] : rows_) {
    if (other.kind() != ParameterKind::rate || other.is_driven() || other.info_.loss != driven.info_.loss) continue;
    throw ValueError(
        "it would drive '{0}' but not '{1}', the rate of another optimizer; add a setter with .param = \"{1}\", or "
        "write .param = \"{0}\" if that one is to stay",
        driven.name(), name);
  }
}

TENTER_COLD_BODY bool Hyperparameters::has_schedule_of(std::string_view hook_key) const {
  for (const auto& [name, row] : rows_) {
    if (row.schedule_keys_.contains(hook_key)) return true;
  }
  return false;
}

// Starting and resuming

TENTER_COLD_BODY void Hyperparameters::start_row(Hyperparameter& row) {
  if (!row.is_driven()) return;
  if (!row.start_ && row.get_) row.start_ = row.get_();
  if (!row.factors_.empty() && !row.has_schedule_ && !row.has_pins_ && row.base().value_or(0) == 0) {
    throw ValueError("{}: '{}' has {} for a factor to multiply; give {} an initial one", row.driver_, row.name(),
                     row.base() ? "only the value 0" : "no value", row.get_ ? "it" : "its HyperParam");
  }
  row.apply();
}

TENTER_COLD_BODY void Hyperparameters::start_afresh() {
  for (auto& [name, row] : rows_) {
    row.adopted_ = row.declared();
    row.start_ = row.is_driven() ? row.declared() : std::nullopt;
    row.scheduled_ = row.pinned_ = row.left_at_ = std::nullopt;
    for (Hyperparameter::OwnedFactor& factor : row.factors_) factor.value = 1;
    start_row(row);
  }
}

TENTER_COLD_BODY void Hyperparameters::resume(const StateDict& saved, std::optional<bool> apply_settings,
                                              const Say& say) {
  for (auto& [name, row] : rows_) {
    row.adopted_ = row.start_ = row.scheduled_ = row.pinned_ = row.left_at_ = std::nullopt;
    for (Hyperparameter::OwnedFactor& factor : row.factors_) factor.value = 1;
  }
  visit_factors([&](const std::string& hook_key) { return detail::restoring_from(saved, Owner::piece, hook_key); });
  for (auto& [name, row] : rows_) {
    resume_row(row, detail::restoring_from(saved, Owner::hyperparameter, name), apply_settings, say);
  }
}

TENTER_COLD_BODY void Hyperparameters::resume_row(Hyperparameter& row, State saved, std::optional<bool> apply_settings,
                                                  const Say& say) {
  std::optional<double> computed;
  std::optional<double> value;
  saved("program", row.adopted_);
  saved("start", row.start_);
  saved("base", row.scheduled_);
  saved("computed", computed);
  saved("value", value);

  const std::optional<std::string> difference = row.difference_from_checkpoint();
  if (row.program_wins(apply_settings)) {
    if (difference) announce_edit(row, *difference, say);
    row.follow_program(difference.has_value());
  } else if (difference) {
    say(Log::Level::warning,
        *difference + "; the checkpoint's value wins, unless the session's options have '.apply_settings = true'");
  } else {
    row.adopted_ = row.declared();
  }
  if (!row.start_ && !row.get_) row.start_ = row.declared();
  start_row(row);
  // A value that was set by hand is not quite its base times the factors.
  if (row.is_driven() && value && computed == row.computed() && value != row.value()) row.write(*value);
}

TENTER_COLD_BODY void Hyperparameters::announce_edit(const Hyperparameter& row, const std::string& difference,
                                                     const Say& say) {
  const bool is_scheduled = row.has_schedule_ && row.scheduled_;
  std::string line =
      difference + (is_scheduled ? "; the schedule's value wins wherever it gives one" : "; the program's value wins");
  if (!is_scheduled && row.was_set_by_hand())
    line += fmt::format(", also over the {} that training had set", *row.base_or_value());
  say(Log::Level::info, line);
  if (!row.has_lost_setters()) note_edit(difference);
}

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

TENTER_COLD_BODY void Hyperparameters::save(detail::Recording& recording) {
  for (auto& [name, row] : rows_) {
    if (row.is_driven()) row.follow_edit_by_hand();
    State state = detail::saving_to(recording, Owner::hyperparameter, name);
    std::optional<double> computed = row.computed();
    std::optional<double> value = row.is_driven() ? row.value() : std::nullopt;
    state("program", row.adopted_);
    state("start", row.start_);
    state("base", row.scheduled_);
    state("computed", computed);
    state("value", value);
    std::string schedules;
    for (const std::string& key : row.schedule_keys_) schedules.append(schedules.empty() ? "" : " and ").append(key);
    state.setting("its schedule", schedules.empty() ? "none" : schedules);
  }
  visit_factors([&](const std::string& hook_key) { return detail::saving_to(recording, Owner::piece, hook_key); });
}

TENTER_COLD_BODY void Hyperparameters::visit_factors(const std::function<State(const std::string&)>& visitor_of) {
  std::map<std::string, std::int64_t> counts;
  for (auto& [name, row] : rows_) {
    for (Hyperparameter::OwnedFactor& factor : row.factors_) {
      const std::int64_t number = ++counts[factor.hook_key];
      visitor_of(factor.hook_key)(number == 1 ? "factor" : fmt::format("factor#{}", number), factor.value);
    }
  }
}

#endif

}  // namespace tenter
