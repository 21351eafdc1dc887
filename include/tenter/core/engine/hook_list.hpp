// A session's hooks in calling order, and the one place that calls them.
#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/any_hook.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/engine/ending.hpp"
#include "tenter/core/engine/model.hpp"
#include "tenter/core/engine/parts.hpp"
#include "tenter/os/rehearsal.hpp"

#ifdef TENTER_CORE_BODIES
#include <map>
#include <utility>

#include "tenter/core/detail/first_error.hpp"
#endif

namespace tenter::detail {

inline bool has_role(const HookSlot& slot, Role role) {
  Declarations own;
  own.include(*slot.hook);
  return own.has_any(role);
}

class HookList {
 public:
  HookList(Model& model, Parts& parts) : model_(model), parts_(parts) {}

  void add(std::shared_ptr<AnyHook> hook, StepEvents wants);
  bool has(std::string_view name) const;
  /// Of every hook that was added, so that all workers get the same.
  Declarations declarations() const;

  /// Fixes the order, and gives each hook a key of its own.
  void arrange(bool is_chief, bool may_help);
  std::span<HookSlot> slots() { return slots_; }

  /// Calls `function` as the hook's event. `StopTraining` becomes a request, and all else travels on.
  template <class Function>
  void call(HookSlot& slot, Phase phase, Function&& function) {
    struct Item {
      HookSlot* slot;
    } item{&slot};
    call_each(std::span(&item, 1), phase, [&](const Item&) { function(); });
  }

  /// The same for each item's `slot`, in a loop that is tight while no monitor listens.
  template <class Item, class Function>
  TENTER_ALWAYS_INLINE void call_each(std::span<Item> items, Phase phase, Function function) {
    Calls& calls = parts_.calls;
    const bool monitored = calls.monitored();
    for (Item& item : items) {
      if (monitored) [[unlikely]]
        calls.enter(item.slot->kind, item.slot->name, phase);
      calls.set_hook(*item.slot, phase);
      try {
        function(item);
      } catch (...) {
        take_exception(*item.slot, phase);
      }
      if (monitored) [[unlikely]]
        calls.leave();
      if constexpr (requires { item.may_tick; }) {
        if (item.may_tick || item.slot->tick_is_requested) [[unlikely]]
          tick_after_run_event(item, phase);
      }
    }
    calls.clear_hook();
  }

  /// With the tick that goes with it, if one is due.
  void send(HookSlot& slot, Phase event, Model::Payload& payload);
  /// To every hook. An error cuts off the later ones.
  void send(Phase event, Model::Payload&& payload = {});
  /// To every hook, or for `save` to those that asked. The first error is thrown afterwards.
  void send_regardless(Phase event, Model::Payload&& payload = {});
  /// The position's pending event, from the hook at which it goes on. Workers share their metrics before the deciders.
  void send_pending_event();
  /// Sends a tick that has been asked for, or that goes with `event`.
  void tick_if_due(HookSlot& slot, Phase event);

 private:
  template <class Item>
  void tick_after_run_event(Item& item, Phase phase) {
    if (!item.is_base_part) tick_if_due(*item.slot, phase);
  }
  void take_exception(const HookSlot& slot, Phase phase);

  Model& model_;
  Parts& parts_;
  std::vector<HookSlot> added_;
  std::set<const void*> identities_;
  std::vector<HookSlot> slots_;
  std::size_t first_decider_ = 0;
  bool any_wants_after_step_ = false;
  Model::Payload no_payload_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void HookList::add(std::shared_ptr<AnyHook> hook, StepEvents wants) {
  if (!identities_.insert(hook.get()).second) throw ValueError("this {} was added already", hook->name());
  added_.push_back({std::move(hook), wants});
}

TENTER_COLD_BODY bool HookList::has(std::string_view name) const {
  for (const HookSlot& slot : added_) {
    if (slot.hook->name() == name) return true;
  }
  return false;
}

TENTER_COLD_BODY Declarations HookList::declarations() const {
  Declarations all;
  for (const HookSlot& slot : added_) all.include(*slot.hook);
  return all;
}

TENTER_COLD_BODY void HookList::arrange(bool is_chief, bool may_help) {
  std::map<std::string, std::int64_t> uses;
  for (const Stage stage : {Stage::input, Stage::observe, Stage::decide}) {
    if (stage == Stage::decide) first_decider_ = slots_.size();
    for (const HookSlot& added : added_) {
      const AnyHook& hook = *added.hook;
      if (hook.stage() != stage) continue;
      std::string key = hook.state_key();
      if (const std::int64_t use = ++uses[key]; use > 1) key += fmt::format("#{}", use);
      if (!is_chief && hook.chief_only() && !(may_help && hook.helps_chief())) continue;
      if ((parts_.lifecycle.only_evaluates() || is_rehearsal()) && has_role(added, Role::sink)) continue;
      const auto kind = stage == Stage::input ? Activity::Kind::input : Activity::Kind::hook;
      slots_.push_back({added.hook, added.wants, hook.name(), std::move(key), kind});
      HookSlot& slot = slots_.back();
      slot.ticker = Ticker(hook.timing(), slot.name);
      slot.base_part = slot.hook->base_part();
      slot.wants.runs = slot.wants.runs || slot.base_part || slot.ticker.step_event() == Phase::after_run;
      slot.wants.after_step = slot.wants.after_step || slot.base_part || slot.ticker.step_event() == Phase::after_step;

      any_wants_after_step_ = any_wants_after_step_ || slot.wants.after_step;
    }
  }
}

TENTER_BODY void HookList::send(HookSlot& slot, Phase event, Model::Payload& payload) {
  call(slot, event, [&] { model_.send(slot, event, payload); });
  tick_if_due(slot, event);
}

TENTER_NOINLINE TENTER_BODY void HookList::tick_if_due(HookSlot& slot, Phase event) {
  const bool is_due = !slot.ticker.is_idle() && !parts_.lifecycle.only_evaluates() && model_.tick_is_due(slot, event);
  if (!is_due && !slot.tick_is_requested) return;
  slot.tick_is_requested = false;
  slot.tick_counts = is_due;
  parts_.calls.set_event_of_tick(event);
  call(slot, Phase::tick, [&] { model_.send(slot, Phase::tick, no_payload_); });
}

TENTER_BODY void HookList::send(Phase event, Model::Payload&& payload) {
  for (HookSlot& slot : slots_) send(slot, event, payload);
}

TENTER_COLD_BODY void HookList::send_regardless(Phase event, Model::Payload&& payload) {
  FirstError errors;
  for (HookSlot& slot : slots_) {
    if (event == Phase::save && !slot.wants_save) continue;
    if (event == Phase::save) slot.wants_save = false;
    errors.attempt([&] { send(slot, event, payload); });
  }
  errors.rethrow();
}

TENTER_BODY void HookList::send_pending_event() {
  const Position& position = parts_.position;
  const Phase event = position.pending() == Boundary::after_step    ? Phase::after_step
                      : position.pending() == Boundary::after_epoch ? Phase::after_epoch
                                                                    : Phase::trigger_epoch;
  const bool to_all = event != Phase::after_step || parts_.calls.follows_hooks();
  if (!to_all && !any_wants_after_step_) return parts_.coordinator->share_metrics();
  std::size_t next = 0;
  const HookSlot* has_had_event = nullptr;
  for (std::size_t i = 0; !position.pending_hook().empty() && i < slots_.size(); ++i) {
    if (slots_[i].key != position.pending_hook()) continue;
    next = i;
    if (position.pending_tick()) has_had_event = &slots_[i];
  }
  const auto send_up_to = [&](std::size_t end) {
    for (; next < end; ++next) {
      HookSlot& slot = slots_[next];
      if (&slot == has_had_event) {
        tick_if_due(slot, event);
      } else if (to_all || slot.wants.after_step) {
        send(slot, event, no_payload_);
      }
    }
  };
  send_up_to(first_decider_);
  parts_.coordinator->share_metrics();
  send_up_to(slots_.size());
}

TENTER_COLD_BODY void HookList::take_exception(const HookSlot& slot, Phase phase) {
  parts_.calls.clear_hook();
  parts_.calls.leave();
  Ending ending = parts_.endings.of(std::current_exception());
  if (ending.kind == Ending::Kind::stop) {
    parts_.requests.request_stop(Reason::requested, slot.name, ending.why);
    if (phase != Phase::before_run || slot.kind != Activity::Kind::input) return;
    ending = parts_.endings.of(std::make_exception_ptr(OutOfRangeError(ending.why)));  // the run lacks its feeds
  }
  // An exception of the user's own type travels on unchanged, and the outcome names the hook.
  if (ending.error) ending.error->locate(fmt::format("{} ({}, step {})", slot.name, name_of(phase), model_.step()));
  parts_.endings.blame(ending.exception, slot.name, &slot, phase);
  ending.rethrow();
}

#endif

}  // namespace tenter::detail
