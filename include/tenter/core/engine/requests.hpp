// What hooks, the caller, other threads and signals have asked for: a stop, a save, a roll-back.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/stop_handle.hpp"

namespace tenter::detail {

/// It only holds them. `Engine::act_on_requests` acts, once the coordinator has made them the same on all workers.
class Requests {
 public:
  /// The first request stands, except that divergence outranks the others.
  void request_stop(Reason reason, std::string_view who, std::string_view why);
  /// Also keeps it as state. `hook_key` is empty for the caller.
  void request_stop_for_good(std::string_view hook_key, std::string_view who, std::string_view why);
  /// Stops as an earlier launch has decided, if one has.
  void repeat_verdict();
  void state(State& state);
  /// Puts another in its place: the one that the workers have agreed on.
  void replace_stop(const Outcome& stop) { stop_ = stop; }
  const std::optional<Outcome>& stop() const { return stop_; }
  bool stops_as(Reason reason) const { return stop_ && stop_->reason == reason; }

  void set_save(bool wanted) { save_ = wanted; }
  bool save() const { return save_; }
  void set_rollback(bool wanted) { rollback_ = wanted; }
  bool rollback() const { return rollback_; }

  /// For a session that starts over. What came from outside is still pending.
  void forget() {
    stop_.reset();
    verdict_.reset();
    save_ = rollback_ = false;
  }

  // From other threads and signal handlers

  const StopHandle& handle() const { return handle_; }
  void watch_signal(const std::atomic<int>& number) { signal_ = &number; }
  bool preemption_pending() const { return handle_.shared_->preempt.load() || (signal_ && signal_->load() != 0); }
  bool stop_pending() const { return handle_.shared_->stop.load() || preemption_pending(); }
  /// Turns what is pending into a request.
  void poll() {
    if (!stop_ && stop_pending()) take_in_pending();
  }

 private:
  struct Verdict {
    std::string hook_key;
    std::string who;
    std::string why;
  };

  void take_in_pending();

  std::optional<Outcome> stop_;
  std::optional<Verdict> verdict_;
  bool save_ = false;
  bool rollback_ = false;
  StopHandle handle_;
  const std::atomic<int>* signal_ = nullptr;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void Requests::request_stop(Reason reason, std::string_view who, std::string_view why) {
  if (stop_ && (reason != Reason::diverged || stop_->reason == Reason::diverged)) return;
  stop_ = Outcome{reason, 0, std::string(who), std::string(why)};
}

TENTER_COLD_BODY void Requests::request_stop_for_good(std::string_view hook_key, std::string_view who,
                                                      std::string_view why) {
  if (!verdict_) verdict_ = {std::string(hook_key), std::string(who), std::string(why)};
  request_stop(Reason::requested, who, why);
}

TENTER_COLD_BODY void Requests::repeat_verdict() {
  if (!verdict_) return;
  request_stop(Reason::requested, verdict_->who,
               fmt::format("{}{}decided in an earlier launch; '.lift_stop = true' in the session's options trains on",
                           verdict_->why, verdict_->why.empty() ? "" : ", "));
}

TENTER_COLD_BODY void Requests::state(State& state) {
  if (!verdict_ && !state.restoring()) return;
  Verdict verdict = state.restoring() ? Verdict() : *verdict_;
  state("hook", verdict.hook_key);
  state("who", verdict.who);
  state("why", verdict.why);
  if (!verdict.who.empty()) verdict_ = std::move(verdict);
}

TENTER_COLD_BODY void Requests::take_in_pending() {
  if (handle_.shared_->stop.load()) return request_stop(Reason::requested, "a stop handle", handle_.shared_->why);
  const int number = signal_ ? signal_->load() : 0;
  request_stop(Reason::preempted, number != 0 ? fmt::format("signal {}", number) : "a stop handle", "");
}

#endif

}  // namespace tenter::detail
