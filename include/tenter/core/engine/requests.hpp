// What hooks, the caller, other threads and signals have asked for: a stop, a save, a roll-back.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/core/stop_handle.hpp"

namespace tenter::detail {

/// It only holds them. `Engine::act_on_requests` acts, once the coordinator has made them the same on all workers.
class Requests {
 public:
  /// The first request stands, except that divergence outranks the others.
  void request_stop(Reason reason, std::string_view who, std::string_view why);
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
  void take_in_pending();

  std::optional<Outcome> stop_;
  bool save_ = false;
  bool rollback_ = false;
  StopHandle handle_;
  const std::atomic<int>* signal_ = nullptr;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void Requests::request_stop(Reason reason, std::string_view who, std::string_view why) {
  if (stop_ && (reason != Reason::diverged || stop_->reason == Reason::diverged)) return;
  stop_ = Outcome{reason, 0, std::string(who), std::string(why)};
}

TENTER_BODY void Requests::take_in_pending() {
  if (handle_.shared_->stop.load()) return request_stop(Reason::requested, "a stop handle", handle_.shared_->why);
  const int number = signal_ ? signal_->load() : 0;
  request_stop(Reason::preempted, number != 0 ? fmt::format("signal {}", number) : "a stop handle", "");
}

#endif

}  // namespace tenter::detail
