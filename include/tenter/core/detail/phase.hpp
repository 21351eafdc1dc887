// The events that a hook can be in, and the other things that a session does.
#pragma once

#include <string_view>

namespace tenter::detail {

enum class Phase {
  begin,
  state,
  restore,
  after_create_session,
  before_epoch,
  before_run,
  run,
  after_run,
  after_step,
  after_epoch,
  trigger_epoch,
  tick,
  write,
  may_save,
  sync,
  save,
  after_save,
  after_loop,
  end,
  suspend,
  after_last_save,
  cleanup,
  next,  ///< fetching the next element of the user's own range
};

/// As errors and `Activity::phase` spell it.
constexpr std::string_view name_of(Phase phase) {
  constexpr const char* names[] = {
      "begin",     "state",      "restore",     "after_create_session", "before_epoch", "before_run", "run",
      "after_run", "after_step", "after_epoch", "trigger_epoch",        "tick",         "write",      "may_save",
      "sync",      "save",       "after_save",  "after_loop",           "end",          "suspend",    "after_last_save",
      "cleanup",   "next"};
  return names[static_cast<int>(phase)];
}

}  // namespace tenter::detail
