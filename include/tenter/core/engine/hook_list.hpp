// A session's hooks in calling order, and the one place that calls them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <new>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/first_error.hpp"
#include "tenter/core/engine/run_state.hpp"
#include "tenter/core/hook.hpp"

namespace tenter::detail {

/// Deals with the exception that is leaving `hook`: `StopTraining` becomes a request, and all else travels on.
inline void handle_hook_error(RunState& state, const HookRecord& hook, std::string_view phase) {
  state.hook = nullptr;
  try {
    throw;
  } catch (const StopTraining& stop) {
    return state.request_stop(Reason::requested, hook.name, stop.what());
  } catch (const Interrupted&) {
    state.position.pending_hook = hook.key;
    throw;
  } catch (Error& error) {
    error.locate(fmt::format("{} ({}, step {})", hook.name, phase, state.step()));
  } catch (...) {  // the user's own type: it travels on unchanged, and the outcome names the hook
  }
  state.blame = {std::current_exception(), hook.name, phase};
  throw;
}

template <class B>
class HookList {
 public:
  struct Slot : HookRecord {
    std::shared_ptr<SessionRunHook<B>> hook;
    /// Its request for the run under way, and where its results start.
    SessionRunArgs<B> args{};
    std::size_t offset = 0;

    /// Has the hook build its request in place: moving it would cost as much as the rest of its step.
    void ask(SessionRunContext<B>& context) {
      std::destroy_at(&args);
      try {
        ::new (static_cast<void*>(&args)) SessionRunArgs<B>(hook->before_run(context));
      } catch (...) {
        ::new (static_cast<void*>(&args)) SessionRunArgs<B>{};
        throw;
      }
    }
  };
  using Event = void (SessionRunHook<B>::*)(SessionRunContext<B>&);

  explicit HookList(RunState& state) : state_(state) {}

  /// `identity` is the piece itself, under any adapter.
  void add(std::shared_ptr<SessionRunHook<B>> hook, const void* identity) {
    if (!identities_.insert(identity).second) throw ValueError("this {} was added already", hook->name());
    added_.push_back(std::move(hook));
  }

  bool has(std::string_view name) const {
    return std::any_of(added_.begin(), added_.end(), [&](const auto& hook) { return hook->name() == name; });
  }

  /// Fixes the order, and gives each hook a key of its own.
  void arrange(bool is_chief) {
    std::map<std::string, int> uses;
    slots_.reserve(added_.size());
    for (const Stage stage : {Stage::input, Stage::observe, Stage::decide}) {
      if (stage == Stage::decide) first_decider_ = slots_.size();
      for (const auto& hook : added_) {
        if (hook->stage() != stage) continue;
        std::string key = hook->state_key();
        if (const int use = ++uses[key]; use > 1) key += "#" + std::to_string(use);
        if (!is_chief && hook->chief_only()) continue;
        const auto kind = stage == Stage::input ? Activity::Kind::input : Activity::Kind::hook;
        slots_.push_back({{hook->name(), std::move(key), kind}, hook});
      }
    }
  }

  std::vector<Slot>& slots() { return slots_; }

  template <class Function>
  void call(Slot& slot, std::string_view phase, Function&& function) {
    const ActivityScope activity(state_, slot.kind, slot.name, phase);
    state_.hook = &slot;
    try {
      function(slot);
    } catch (...) {
      handle_hook_error(state_, slot, phase);
    }
    state_.hook = nullptr;
  }

  /// An error cuts off the later hooks.
  template <class Function>
  void each(std::string_view phase, Function&& function) {
    for (Slot& slot : slots_) call(slot, phase, function);
  }

  /// Every hook is called; the first error is thrown afterwards.
  template <class Function>
  void each_regardless(std::string_view phase, Function&& function) {
    FirstError errors;
    for (Slot& slot : slots_) errors.attempt([&] { call(slot, phase, function); });
    errors.rethrow();
  }

  void send(std::string_view phase, Event event, SessionRunContext<B>& context) {
    each(phase, [&](Slot& slot) { (*slot.hook.*event)(context); });
  }

  /// Starts at the hook whose key is `from`, if there is one. `before_deciders()` is called once, between the stages.
  template <class Function>
  void send(std::string_view phase, Event event, SessionRunContext<B>& context, std::string_view from,
            Function before_deciders) {
    const auto named = [&](const Slot& slot) { return slot.key == from; };
    const auto found = from.empty() ? slots_.end() : std::find_if(slots_.begin(), slots_.end(), named);
    std::size_t next = found == slots_.end() ? 0 : static_cast<std::size_t>(found - slots_.begin());
    const auto send_up_to = [&](std::size_t end) {
      for (; next < end; ++next) call(slots_[next], phase, [&](Slot& slot) { (*slot.hook.*event)(context); });
    };
    send_up_to(first_decider_);
    before_deciders();
    send_up_to(slots_.size());
  }

 private:
  RunState& state_;
  std::vector<std::shared_ptr<SessionRunHook<B>>> added_;
  std::set<const void*> identities_;
  std::vector<Slot> slots_;
  std::size_t first_decider_ = 0;
};

}  // namespace tenter::detail
