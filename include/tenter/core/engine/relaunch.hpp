// Compares a checkpoint with the program that resumes it: its settings, its stops for good, and its pieces.
// Hyperparameters are compared in core/hyperparameters.hpp.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/engine/hook_list.hpp"
#include "tenter/core/engine/identity.hpp"
#include "tenter/core/session_options.hpp"

namespace tenter::detail {

/// `program` holds the entries as `begin` left them, and `saved` those of the checkpoint.
class Relaunch {
 public:
  Relaunch(HookList& hooks, Parts& parts, const SessionOptions& options)
      : hooks_(hooks), parts_(parts), options_(options) {}

  /// Throws `ValueError` if the checkpoint is of another run. A branch only lists what differs, and gets whether
  /// anything does.
  bool check_identity(const Entries& program, const Entries& saved);
  /// Names each setting that differs. Returns the keys of the hooks that have one.
  std::set<std::string> compare_settings(const Entries& program, const Entries& saved);
  /// Repeats each stop for good, unless its hook is gone or among the `edited`, or the options lift it.
  void settle_verdicts(const Entries& saved, const std::set<std::string>& edited);
  /// Refuses a checkpoint in which a hook might get another's state.
  void compare_hooks(const Entries& program, const Entries& saved);
  /// Keeps a line for the log until `conclude`.
  void say(Log::Level level, std::string line) { lines_.emplace_back(level, std::move(line)); }
  /// Once all is restored. A run with no step left would pass its old model off as this program's, so it is refused if
  /// the program would have trained it otherwise.
  void conclude();

 private:
  bool has_hook(std::string_view key) const;
  bool checks_its_own_state(std::string_view key) const;

  HookList& hooks_;
  Parts& parts_;
  const SessionOptions& options_;
  std::vector<std::pair<Log::Level, std::string>> lines_;
  /// A recovery or a roll-back meets the same differences again.
  bool is_first_start_ = true;
};

#ifdef TENTER_CORE_BODIES

inline constexpr const char* branch_remedy =
    "Choose another logdir. To go on from this checkpoint there, add .start_from with this folder to add_defaults";

TENTER_COLD_BODY void Relaunch::conclude() {
  const auto lines = std::exchange(lines_, {});
  const std::string edit = parts_.hyperparameters.take_edit();
  if (!is_first_start_) return;
  is_first_start_ = false;
  const bool has_no_step_left =
      parts_.position.done() || parts_.position.is_last(parts_.model->step()) || parts_.requests.stop();
  if (!edit.empty() && has_no_step_left && options_.is_chief && !parts_.lifecycle.only_evaluates()) {
    throw ValueError(
        "the run has ended, so this edit would change nothing: {}. Raise its limit to train on, or choose another "
        "logdir",
        edit);
  }
  for (const auto& [level, line] : lines) {
    if (options_.is_chief) options_.log->write(level, line);
    parts_.launch.changes.push_back(line);
  }
  if (lines.empty() && !edit.empty()) parts_.launch.changes.push_back(edit);
}

TENTER_COLD_BODY bool Relaunch::has_hook(std::string_view key) const {
  for (const HookSlot& slot : hooks_.slots()) {
    if (slot.key == key) return true;
  }
  return false;
}

/// A schedule computes its value anew, and a sink knows its file by a checksum. So another's state does them no harm.
TENTER_COLD_BODY bool Relaunch::checks_its_own_state(std::string_view key) const {
  for (const HookSlot& slot : hooks_.slots()) {
    if (slot.key == key && has_role(slot, Role::sink)) return true;
  }
  return parts_.hyperparameters.has_schedule_of(key);
}

TENTER_COLD_BODY bool Relaunch::check_identity(const Entries& program, const Entries& saved) {
  const IdentityPart part = parts_.lifecycle.only_evaluates() ? IdentityPart::model
                            : options_.is_chief               ? IdentityPart::all
                                                              : IdentityPart::data;
  std::string all;
  for (const std::string& line : identity_differences(program, saved, part)) {
    all.append(all.empty() ? "" : "; ").append(line);
    say(Log::Level::info, "in this branch, " + line);
  }
  if (all.empty()) return false;
  if (parts_.lifecycle.only_evaluates()) throw ValueError("the checkpoint is of another model: {}", all);
  if (!parts_.lifecycle.branched()) throw ValueError("this folder holds another run: {}. {}", all, branch_remedy);
  parts_.hyperparameters.note_edit(all);
  return true;
}

TENTER_COLD_BODY std::set<std::string> Relaunch::compare_settings(const Entries& program, const Entries& saved) {
  std::set<std::string> edited;
  for (const auto& [key, before] : saved) {
    const auto now = program.find(key);
    if (before.kind != EntryKind::setting || now == program.end() || now->second.value == before.value) continue;
    if (before.owner == Owner::piece || before.owner == Owner::period) edited.insert(before.piece);
    const std::string line = fmt::format("{}{}{} is {} in the program and {} in the checkpoint", before.piece,
                                         before.piece.empty() ? "" : ": ", before.field,
                                         decoded<std::string>(now->second.value), decoded<std::string>(before.value));
    say(Log::Level::info, line + "; the program's value wins");
    const bool decides_updates = before.owner == Owner::backend || before.owner == Owner::model ||
                                 before.owner == Owner::hyperparameter ||
                                 (before.owner == Owner::piece && parts_.hyperparameters.has_schedule_of(before.piece));
    if (decides_updates) parts_.hyperparameters.note_edit(line);
  }

  return edited;
}

TENTER_COLD_BODY void Relaunch::settle_verdicts(const Entries& saved, const std::set<std::string>& edited) {
  Requests& requests = parts_.requests;
  std::map<std::string, StateDict> verdicts;
  for (const auto& [key, entry] : saved) {
    if (entry.owner == Owner::verdict) verdicts[entry.piece][key] = entry.value;
  }
  for (const auto& [hook_key, fields] : verdicts) {
    const bool is_callers = hook_key.empty();
    const bool stands = !options_.lift_stop && !parts_.lifecycle.branched() &&
                        (is_callers || (has_hook(hook_key) && !edited.contains(hook_key)));
    if (stands) {
      requests.repeat_verdict(fields, hook_key);
    } else {
      requests.lift_verdict(hook_key);
      say(Log::Level::info, "an earlier launch stopped for good; that stop is lifted");
    }
  }
}

TENTER_COLD_BODY void Relaunch::compare_hooks(const Entries& program, const Entries& saved) {
  // For each `state_key()`, the hooks that hold state under it. `HookList` numbers the second as "KEY#2".
  const auto hooks_in = [](const Entries& entries) {
    std::map<std::string_view, std::set<std::string_view>> hooks;
    for (const auto& [key, entry] : entries) {
      if (entry.owner != Owner::piece || entry.kind != EntryKind::state) continue;
      const std::string_view hook = entry.piece;
      const std::size_t mark = hook.find_last_not_of("0123456789");
      hooks[hook.substr(0, mark != std::string::npos && hook[mark] == '#' ? mark : hook.size())].insert(hook);
    }
    return hooks;
  };
  auto now = hooks_in(program);
  for (const auto& [state_key, before] : hooks_in(saved)) {
    const std::size_t count = now[state_key].size();
    // An evaluation leaves the sinks out.
    if (count == 0 && !parts_.lifecycle.only_evaluates() && !has_hook(*before.begin())) {
      say(Log::Level::info, fmt::format("the checkpoint holds state for {}, which is not part of this run", state_key));
    }
    if (count == 0 || count == before.size() || parts_.lifecycle.branched()) continue;
    if (checks_its_own_state(*now[state_key].begin())) continue;
    throw ValueError(
        "the checkpoint holds state for {} of {}, and this program has {}, so one might get another's; give the one "
        "that is new, or that stays, a state_key() of its own, or branch with .start_from",
        before.size(), state_key, count);
  }
}

#endif

}  // namespace tenter::detail
