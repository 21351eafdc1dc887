// Compares a checkpoint with the program that resumes it, and says for each difference which of the two wins.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/engine/hook_list.hpp"
#include "tenter/core/session_options.hpp"

#ifdef TENTER_CORE_BODIES
#include <map>
#include <optional>
#include <set>

#include "tenter/core/detail/digest.hpp"
#endif

namespace tenter::detail {

/// Under "tenter/run/NAME/" a hyperparameter has the value that the `program` gave it, the `start` value that its
/// setters multiply, and the `base` that a schedule has put in place of that.
class Relaunch {
 public:
  Relaunch(Model& model, Parts& parts, HookList& hooks, const SessionOptions& options)
      : model_(model), parts_(parts), hooks_(hooks), options_(options) {}

  /// Before the model is initialized: adds the settings of the model, the trainer and the session to `program`, which
  /// holds the hooks' state as `begin` left it.
  void note_settings(StateDict& program);

  /// Before anything is restored. May drop a stop from `saved`.
  void compare_settings(const StateDict& program, StateDict& saved);
  /// Has the model compute as it did before, where the machine can.
  void compare_kernels(const StateDict& saved);
  /// Before the model is restored, since a container then takes the length that it was saved with.
  std::vector<std::string> resized_objects(const StateDict& program, const StateDict& saved) const;
  /// Once the model is restored. Puts the program's values into it and into `saved`, where they win.
  void compare_parameters(const StateDict& program, StateDict& saved);
  void compare_hooks(const StateDict& program, const StateDict& saved);
  /// A recovery or a roll-back meets the same differences again.
  void stop_speaking() { speaks_ = false; }
  void say(Log::Level level, const std::string& line) const;

 private:
  void compare_parameter(const std::string& name, double wanted, const StateDict& program, StateDict& saved);
  void move_bases_to_the_run(StateDict& saved) const;

  Model& model_;
  Parts& parts_;
  HookList& hooks_;
  const SessionOptions& options_;
  bool speaks_ = true;
};

#ifdef TENTER_CORE_BODIES

inline std::string run_key(std::string_view name, std::string_view field) {
  return fmt::format("{}{}/{}", run_prefix, name, field);
}

inline std::optional<double> number_in(const StateDict& state, const std::string& key) {
  std::optional<double> number;
  State::restoring_from(state)(key, number);
  return number;
}

/// Whether `state` is that of a run in which a schedule replaces the parameter, as opposed to multiplying it.
inline bool has_value_schedule(const StateDict& state, std::string_view name) {
  const std::string opening = fmt::format("({},", name);
  for (const auto& [key, tensor] : state) {
    if (key.find(opening) != std::string::npos && key.find(",value)") != std::string::npos) return true;
  }
  return false;
}

TENTER_COLD_BODY void Relaunch::say(Log::Level level, const std::string& line) const {
  if (speaks_ && options_.is_chief) options_.log->write(level, line);
}

TENTER_COLD_BODY void Relaunch::note_settings(StateDict& program) {
  const State all = State::saving_to(program);
  State settings = all.of_run("settings");
  parts_.position.note_settings(settings);
  settings.setting("threads", options_.threads);
  for (ModelSetting& setting : model_.settings()) {
    setting.is_parameter ? all.of_run(setting.name)("program", setting.value)
                         : settings.setting(setting.name, setting.value);
  }
}

TENTER_COLD_BODY void Relaunch::compare_settings(const StateDict& program, StateDict& saved) {
  std::string stopper;
  State::restoring_from(saved, std::string(verdict_prefix))("hook", stopper);
  bool stopper_is_unchanged = stopper.empty();
  for (const HookSlot& slot : hooks_.slots()) stopper_is_unchanged = stopper_is_unchanged || slot.key == stopper;

  std::optional<StateDict> tracked;  // the settings of the user's own objects; read only if there are any
  for (const auto& [key, before] : saved) {
    if (!key.ends_with(setting_suffix)) continue;
    if (!key.starts_with(loop_prefix) && !tracked) model_.save(tracked.emplace(), StateScope::all);
    const StateDict& present = key.starts_with(loop_prefix) ? program : *tracked;
    const auto now = present.find(key);
    if (now == present.end() || now->second == before) continue;

    std::string_view name = std::string_view(key).substr(0, key.size() - setting_suffix.size());
    const std::string_view owner = owner_of(key);
    if (name.starts_with(run_prefix)) name.remove_prefix(name.find('/', run_prefix.size()) + 1);
    if (!owner.empty()) name.remove_prefix(hooks_prefix.size() + owner.size() + field_separator.size());
    if (name == "cadence/every") name = "every";
    if (owner == stopper && !owner.empty()) stopper_is_unchanged = false;
    say(Log::Level::info, fmt::format("{}{}{} is {} in the program and {} in the checkpoint; the program's value wins",
                                      owner, owner.empty() ? "" : ": ", name, as_text(now->second), as_text(before)));
  }

  if (stopper_is_unchanged && !options_.lift_stop) return;
  const auto verdict = saved.lower_bound(verdict_prefix);
  auto end = verdict;
  while (end != saved.end() && end->first.starts_with(verdict_prefix)) ++end;
  if (end != verdict) say(Log::Level::info, "an earlier launch stopped for good; that stop is lifted");
  saved.erase(verdict, end);
}

TENTER_COLD_BODY void Relaunch::compare_kernels(const StateDict& saved) {
  const auto kernels = saved.find(kernels_key);
  if (kernels == saved.end()) return;
  if (const std::string line = model_.resume_kernels(as_text(kernels->second)); !line.empty()) {
    say(Log::Level::info, line);
  }
}

TENTER_COLD_BODY std::vector<std::string> Relaunch::resized_objects(const StateDict& program,
                                                                    const StateDict& saved) const {
  if (!speaks_) return {};
  StateDict objects;
  if (model_.state_is_the_users()) model_.save(objects, StateScope::all);
  for (const auto& [key, tensor] : program) {
    if (owner_of(key).starts_with("track(")) objects[key] = tensor;
  }
  std::vector<std::string> lines;
  for (const auto& [key, now] : objects) {
    const auto before = saved.find(key);
    // Text, such as a generator's, has no length of its own; and what starts empty is meant to grow.
    const bool is_text = now.dtype() == DType::uint8 && now.shape().rank() == 1;
    if (is_text || now.size() == 0 || before == saved.end() || before->second.shape() == now.shape()) continue;
    constexpr std::string_view field = "::entries/";
    lines.push_back(fmt::format("'{}' has the shape {} in the program and {} in the checkpoint; the checkpoint's wins",
                                owner_of(key).empty() ? key : key.substr(key.find(field) + field.size()),
                                to_string(now.shape()), to_string(before->second.shape())));
  }
  return lines;
}

/// The first release kept the base with each of a parameter's setters, and nothing of what the program had given.
TENTER_COLD_BODY void Relaunch::move_bases_to_the_run(StateDict& saved) const {
  StateDict moved;
  for (const auto& [key, base] : saved) {
    const std::string_view owner = owner_of(key);
    if (owner.find("ParamSetter") == std::string::npos || !key.ends_with("base") || base.size() != 1) continue;
    const bool typed = owner.starts_with("Human");
    const std::size_t first = typed ? key.rfind(field_separator) + field_separator.size() : key.find('(') + 1;
    const std::string name = key.substr(first, (typed ? key.rfind('/') : key.find(',', first)) - first);
    if (saved.contains(run_key(name, "start"))) continue;
    moved[run_key(name, "start")] = base;
    moved[run_key(name, typed || has_value_schedule(saved, name) ? "base" : "program")] = base;
  }
  for (const auto& [key, value] : moved) saved[key] = value;
}

TENTER_COLD_BODY void Relaunch::compare_parameters(const StateDict& program, StateDict& saved) {
  move_bases_to_the_run(saved);
  constexpr std::string_view field = "/program";
  for (const auto& [key, wanted] : program) {
    if (!key.starts_with(run_prefix) || !key.ends_with(field) || wanted.size() != 1) continue;
    const std::string name = key.substr(run_prefix.size(), key.size() - run_prefix.size() - field.size());
    compare_parameter(name, wanted.scalar(), program, saved);
  }
}

TENTER_COLD_BODY void Relaunch::compare_parameter(const std::string& name, double wanted, const StateDict& program,
                                                  StateDict& saved) {
  const std::function<double()> read = model_.reader_of(name);
  const bool has_setter = program.contains(run_key(name, "start"));
  std::optional<double> before = number_in(saved, run_key(name, "program"));
  // The first format has no word of what the program gave, but a rate or a libtorch group's option seldom moves by
  // itself.
  const bool is_option = is_rate(name) || name.find("/groups/") != std::string::npos;
  if (!before && read && is_option && !saved.contains(run_key(name, "start"))) before = read();
  const bool setters_are_gone = !has_setter && read && saved.contains(run_key(name, "start"));
  if (setters_are_gone) before = read();
  if (before && Tensor(*before) != Tensor(wanted)) {
    const bool is_restored = has_setter || !read || read() != wanted;
    const bool program_wins = options_.apply_settings || !is_restored;
    say(program_wins ? Log::Level::info : Log::Level::warning,
        fmt::format("{} is {} in the program and {} in the checkpoint; {}", name, wanted, *before,
                    program_wins
                        ? "the program's value wins"
                        : "the checkpoint's value wins, unless the session's options have '.apply_settings = true'"));
    if (!program_wins) {
      if (!setters_are_gone) saved[run_key(name, "program")] = *before;
      return;
    }
    if (read) model_.set_parameter(name, wanted);
    saved[run_key(name, "start")] = wanted;
    if (!has_setter) saved.erase(run_key(name, "start"));
    if (!has_value_schedule(program, name)) saved[run_key(name, "base")] = absent_field();
  }
  saved[run_key(name, "program")] = wanted;
}

TENTER_COLD_BODY void Relaunch::compare_hooks(const StateDict& program, const StateDict& saved) {
  // For each key, without the number that tells equal ones apart: the hooks that hold state under it.
  const auto owners_in = [](const StateDict& state) {
    std::map<std::string_view, std::set<std::string_view>> owners;
    for (const auto& [key, tensor] : state) {
      const std::string_view owner = owner_of(key);
      if (owner.empty() || key.ends_with(setting_suffix)) continue;
      const std::size_t mark = owner.find_last_not_of("0123456789");
      owners[owner.substr(0, mark != std::string::npos && owner[mark] == '#' ? mark : owner.size())].insert(owner);
    }
    return owners;
  };
  auto now = owners_in(program);
  std::set<std::string_view> keys;
  for (const HookSlot& slot : hooks_.slots()) keys.insert(slot.key);
  for (const auto& [kind, before] : owners_in(saved)) {
    if (const std::size_t count = now[kind].size(); count > 0 && count != before.size()) {
      say(Log::Level::warning,
          fmt::format("the checkpoint holds state for {} of {}, and this run has {}; they get it in the order added, "
                      "which may not be whose it was. Override state_key() to tell them apart",
                      before.size(), kind, count));
      continue;
    }
    for (const std::string_view owner : before) {
      if (keys.contains(owner)) continue;
      say(Log::Level::warning, fmt::format("the checkpoint holds state for {}, which is not part of this run", owner));
    }
  }
}

#endif

}  // namespace tenter::detail
