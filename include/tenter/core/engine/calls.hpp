// Who is being called at the moment, and the monitors that are told of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/activity.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/phase.hpp"
#include "tenter/core/timing.hpp"

namespace tenter::detail {

inline constexpr std::string_view the_caller = "the caller";
inline constexpr std::string_view the_run = "the run";
inline constexpr const char* nesting_refusal =
    "a hooked run cannot start within another, in a hook, or from a second thread; context.session() makes side runs";

class AnyHook;

/// The events of every step. A hook that is known to override neither of a kind is not called for it.
struct StepEvents {
  bool runs = true;
  bool after_step = true;
};

/// A hook in an open session.
struct HookSlot {
  std::shared_ptr<AnyHook> hook{};
  StepEvents wants{};
  std::string name{};
  /// What a checkpoint files its state under.
  std::string key{};
  Activity::Kind kind = Activity::Kind::hook;
  bool wants_save = false;
  bool on_all_workers = true;
  AnyHook* base_part = nullptr;
  Ticker ticker{};
  bool tick_is_requested = false;
  /// Whether the tick under way will count for the period.
  bool tick_counts = false;
};

class Calls {
 public:
  explicit Calls(std::function<std::int64_t()> step) : step_(std::move(step)) {}

  /// The hook being called, or null.
  HookSlot* hook() const { return hook_; }
  std::string_view who() const { return hook_ ? std::string_view(hook_->name) : the_caller; }
  /// Empty for the caller.
  std::string_view key() const { return hook_ ? std::string_view(hook_->key) : std::string_view(); }

  /// Whether it is in one of the events that follow a step, which a resume can send again.
  bool in_repeatable_event() const { return hook_ && event() >= Phase::after_step && event() <= Phase::trigger_epoch; }
  /// Whether it is in an event of a step, and has evaluated nothing there.
  bool observes_training() const {
    return event() >= Phase::before_run && event() <= Phase::after_step && !has_evaluated_;
  }
  /// Whether it is in `after_loop` or `end`.
  bool in_last_event() const { return hook_ && (event() == Phase::after_loop || event() == Phase::end); }
  /// True once for each hook and topic.
  bool is_new_topic(std::string_view topic) {
    return topics_.insert(std::string(key()).append("\n").append(topic)).second;
  }

  void set_hook(HookSlot& hook, Phase phase) {
    hook_ = &hook;
    phase_ = phase;
    has_evaluated_ = false;
  }
  void set_event_of_tick(Phase event) { event_of_tick_ = event; }
  void note_evaluation() {
    has_evaluated_ = true;
    for (ActivityMonitor* monitor : monitors_) monitor->evaluate();
    if (hook_ && told_ == 0 && !follows_hooks_) told_ = monitors_.size();
  }

  void clear_hook() { hook_ = nullptr; }

  void add_monitor(ActivityMonitor& monitor) {
    monitors_.push_back(&monitor);
    follows_hooks_ = follows_hooks_ || monitor.follows_hooks();
  }
  void drop_monitors() {
    monitors_.clear();
    follows_hooks_ = false;
  }
  /// Whether a monitor is to hear of every call of every hook.
  bool follows_hooks() const { return follows_hooks_; }
  bool monitored() const { return !monitors_.empty(); }

  /// Activities do not nest. A monitor that is added during one hears nothing of its end.
  void enter(Activity::Kind kind, std::string_view who, Phase phase) {
    const bool saves = phase >= Phase::may_save && phase <= Phase::save;
    if (monitored() && (follows_hooks_ || kind != Activity::Kind::hook || saves)) [[unlikely]]
      tell_of_entry(kind, who, phase);
  }
  void leave() {
    if (told_ > 0) [[unlikely]]
      tell_of_exit();
  }

 private:
  /// A tick belongs to the event that it goes with.
  Phase event() const { return phase_ == Phase::tick ? event_of_tick_ : phase_; }

  TENTER_NOINLINE void tell_of_entry(Activity::Kind kind, std::string_view who, Phase phase) {
    activity_ = {kind, who, name_of(phase), step_()};
    told_ = monitors_.size();
    for (ActivityMonitor* monitor : monitors_) monitor->enter(activity_);
  }
  TENTER_NOINLINE void tell_of_exit() {
    const std::size_t told = std::exchange(told_, 0);
    for (std::size_t i = 0; i < told; ++i) monitors_[i]->leave(activity_);
  }

  HookSlot* hook_ = nullptr;
  Phase phase_ = Phase::begin;
  bool has_evaluated_ = false;
  Phase event_of_tick_ = Phase::begin;
  std::size_t told_ = 0;
  bool follows_hooks_ = false;
  std::vector<ActivityMonitor*> monitors_;
  Activity activity_;
  std::set<std::string> topics_;
  std::function<std::int64_t()> step_;
};

}  // namespace tenter::detail
