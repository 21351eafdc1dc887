// Who is being called at the moment, and the monitors that are told of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/activity.hpp"
#include "tenter/core/engine/phase.hpp"

namespace tenter::detail {

inline constexpr std::string_view the_caller = "the caller";
inline constexpr std::string_view the_run = "the run";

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
};

class Calls {
 public:
  explicit Calls(std::function<std::int64_t()> step) : step_(std::move(step)) {}

  /// The hook being called, or null.
  HookSlot* hook() const { return hook_; }
  std::string_view who() const { return hook_ ? std::string_view(hook_->name) : the_caller; }
  /// Whether it is in one of the events that follow a step, which a resume can send again.
  bool in_repeatable_event() const { return hook_ && phase_ >= Phase::after_step && phase_ <= Phase::trigger_epoch; }
  void set_hook(HookSlot& hook, Phase phase) {
    hook_ = &hook;
    phase_ = phase;
  }
  void clear_hook() { hook_ = nullptr; }

  void add_monitor(ActivityMonitor& monitor) { monitors_.push_back(&monitor); }
  void drop_monitors() { monitors_.clear(); }
  bool monitored() const { return !monitors_.empty(); }

  /// Activities do not nest. A monitor that is added during one hears nothing of its end.
  void enter(Activity::Kind kind, std::string_view who, Phase phase) {
    if (monitored()) [[unlikely]]
      tell_of_entry(kind, who, phase);
  }
  void leave() {
    if (told_ > 0) [[unlikely]]
      tell_of_exit();
  }

 private:
  [[gnu::noinline]] void tell_of_entry(Activity::Kind kind, std::string_view who, Phase phase) {
    activity_ = {kind, who, name_of(phase), step_()};
    told_ = monitors_.size();
    for (ActivityMonitor* monitor : monitors_) monitor->enter(activity_);
  }
  [[gnu::noinline]] void tell_of_exit() {
    const std::size_t told = std::exchange(told_, 0);
    for (std::size_t i = 0; i < told; ++i) monitors_[i]->leave(activity_);
  }

  HookSlot* hook_ = nullptr;
  Phase phase_ = Phase::begin;
  std::size_t told_ = 0;
  std::vector<ActivityMonitor*> monitors_;
  Activity activity_;
  std::function<std::int64_t()> step_;
};

}  // namespace tenter::detail
