// The session's table of hyperparameters: how its rows are connected to the backend, saved and resumed.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/hyperparameter.hpp"

namespace tenter {

namespace detail {
class Engine;
class Relaunch;
class Snapshots;
}  // namespace detail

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

// Opening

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
