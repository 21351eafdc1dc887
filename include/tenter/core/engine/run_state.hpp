// The part of a monitored session that its context shows to hooks, and that does not depend on the backend.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/activity.hpp"
#include "tenter/core/clock.hpp"
#include "tenter/core/engine/position.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/core/stop_handle.hpp"

namespace tenter::detail {

inline constexpr std::string_view the_caller = "the caller";
inline constexpr std::string_view the_run = "the run";
inline constexpr std::int64_t no_step_limit = std::numeric_limits<std::int64_t>::max();

/// Unwinds a boundary event that preemption cuts short. Not a std::exception, so that hooks let it pass.
struct Interrupted {};

/// The text of the exception being handled.
inline std::string current_error_text() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

/// What the engine keeps on each hook, whatever its type.
struct HookRecord {
  std::string name{};
  std::string key{};
  Activity::Kind kind = Activity::Kind::hook;
  bool wants_save = false;
};

struct RunState {
  explicit RunState(const std::function<std::int64_t()>& read_step) : step(read_step), metrics(read_step) {}

  /// The first request stands, except that divergence outranks the others.
  void request_stop(Reason reason, std::string_view who, std::string why) {
    if (stop && (reason != Reason::diverged || stop->reason == Reason::diverged)) return;
    stop = Outcome{reason, 0, std::string(who), std::move(why)};
  }

  bool epochs_done() const {
    return epochs && epochs->max_epoch && !position.epoch_open && position.epoch >= *epochs->max_epoch;
  }

  bool preemption_pending() const { return handle.shared_->preempt.load() || (signal && signal->load() != 0); }
  bool stop_pending() const { return handle.shared_->stop.load() || preemption_pending(); }

  /// Takes in what other threads and signal handlers have asked for.
  void poll() {
    if (stop) return;
    if (handle.shared_->stop.load()) request_stop(Reason::requested, "a stop handle", handle.shared_->why);
    if (!preemption_pending()) return;
    const int number = signal ? signal->load() : 0;
    request_stop(Reason::preempted, number != 0 ? "signal " + std::to_string(number) : "a stop handle", "");
  }

  /// While an exception is handled: the outcome that it amounts to.
  Outcome outcome_of_error() const {
    const bool blamed = blame.error == std::current_exception();
    Outcome outcome{Reason::failed, step(), blamed ? blame.who : std::string(the_caller), current_error_text()};
    try {
      throw;
    } catch (const NanLossError&) {
      outcome.reason = Reason::diverged;
    } catch (...) {
    }
    return outcome;
  }

  std::function<std::int64_t()> step;
  Metrics metrics;
  Position position;
  std::optional<EpochPlan> epochs;

  std::optional<Outcome> stop;
  StopHandle handle;
  const std::atomic<int>* signal = nullptr;
  std::int64_t step_limit = no_step_limit;

  /// How often the session has started over from a checkpoint or from nothing.
  int restarts = 0;
  bool initialized = false;
  bool restored = false;
  bool count_runs = false;
  bool interruptible = false;
  bool save_requested = false;
  bool rollback_requested = false;

  std::optional<Seconds> chief_time;
  Seconds run_timeout{};
  Deadline deadline;

  /// The hook being called, or null.
  HookRecord* hook = nullptr;
  std::vector<ActivityMonitor*> monitors;
  std::map<std::string, std::weak_ptr<void>> shared;
  std::int64_t evaluations = 0;

  /// The last error that left a hook or a hooked run.
  struct Blame {
    std::exception_ptr error{};
    std::string who{};
    std::string_view phase{};
  } blame;

  /// Expires with the session, so that a callback that outlives it can tell.
  std::shared_ptr<void> lifetime = std::make_shared<char>();
};

/// Tells the monitors of one activity. Without monitors it costs a comparison.
class ActivityScope {
 public:
  ActivityScope(RunState& state, Activity::Kind kind, std::string_view who, std::string_view phase)
      : state_(state), told_(state.monitors.size()) {
    if (told_ > 0) [[unlikely]]
      enter(kind, who, phase);
  }
  ActivityScope(const ActivityScope&) = delete;
  ActivityScope& operator=(const ActivityScope&) = delete;
  ~ActivityScope() {
    if (told_ > 0) [[unlikely]]
      leave();
  }

 private:
  [[gnu::noinline]] void enter(Activity::Kind kind, std::string_view who, std::string_view phase) {
    activity_.emplace(Activity{kind, who, phase, state_.step()});
    for (std::size_t i = 0; i < told_; ++i) state_.monitors[i]->enter(*activity_);
  }
  [[gnu::noinline]] void leave() {
    for (std::size_t i = 0; i < told_; ++i) state_.monitors[i]->leave(*activity_);
  }

  RunState& state_;
  std::size_t told_;
  std::optional<Activity> activity_;
};

}  // namespace tenter::detail
