// What a session is doing at the moment, for profilers and watchdogs.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenter {

struct Activity {
  enum class Kind { input, compute, hook };

  Kind kind = Kind::compute;
  /// A hook's name, or "the run". Both views last as long as the session.
  std::string_view who{};
  /// The event, as in "before_run".
  std::string_view phase{};
  /// The step when the activity began.
  std::int64_t step = 0;
};

constexpr std::string_view to_string(Activity::Kind kind) {
  return kind == Activity::Kind::input ? "input" : kind == Activity::Kind::compute ? "compute" : "hook";
}

/// Told of every hook call and every run, on the training thread. Activities do not nest: a side run belongs to
/// the hook that makes it. No method may throw.
class ActivityMonitor {
 public:
  virtual ~ActivityMonitor() = default;
  virtual void enter(const Activity& activity) = 0;
  virtual void leave(const Activity& activity) = 0;
  /// Someone has taken an `evaluation_scope()`, within an activity or between two.
  virtual void evaluate() {}
  /// False makes a step cheaper: of the calls of `Kind::hook`, it need then be told only of those that save, and of the
  /// end of one that evaluates.
  virtual bool follows_hooks() const { return true; }
};

}  // namespace tenter
