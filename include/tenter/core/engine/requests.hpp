// What hooks, the caller, other threads and signals have asked for: a stop, a save, a roll-back.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/detail/bodies.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/stop_handle.hpp"

namespace tenter {

/// What `after_save` is told.
struct SavedCheckpoint {
  std::int64_t step = 0;
  /// As `context.snapshot_number()` gave it when the state was taken.
  std::int64_t snapshot_number = 0;
};

}  // namespace tenter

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

  // Verdicts: the stops for good, by the key of the hook. That is empty for the caller.

  void request_stop_for_good(std::string_view hook_key, std::string_view who, std::string_view why);
  bool has_verdict(std::string_view hook_key) const { return verdicts_.contains(hook_key); }
  bool was_lifted(std::string_view hook_key) const { return lifted_.contains(hook_key); }
  void save_verdicts(Recording& recording);
  /// Stops as an earlier launch has decided.
  void repeat_verdict(const StateDict& saved, const std::string& hook_key);
  void lift_verdict(const std::string& hook_key) { lifted_.insert(hook_key); }

  // Saves and roll-backs

  std::int64_t snapshot_number() const { return snapshot_number_; }
  void count_snapshot() { ++snapshot_number_; }
  void announce_save(SavedCheckpoint checkpoint) { announced_.push_back(checkpoint); }
  bool has_announcements() const { return !announced_.empty(); }
  std::vector<SavedCheckpoint> take_announcements() { return std::exchange(announced_, {}); }
  void set_save(bool wanted) { save_ = wanted; }
  bool save() const { return save_; }
  void set_rollback(bool wanted) { rollback_ = wanted; }
  bool rollback() const { return rollback_; }

  /// For a session that starts over. What came from outside is still pending.
  void forget() {
    stop_.reset();
    verdicts_.clear();
    lifted_.clear();
    save_ = rollback_ = false;
  }

  // The time at which long work between steps is cut short

  void limit_time(Seconds time, std::string_view who, std::string why) {
    time_limit_ = time;
    stop_at_time_limit_ = {Reason::preempted, 0, std::string(who), std::move(why)};
  }
  void check_time(const Clock& clock) {
    is_out_of_time_ = time_limit_ && clock.now() >= *time_limit_;
    if (is_out_of_time_ && !stop_) stop_ = stop_at_time_limit_;
  }
  bool is_out_of_time() const { return is_out_of_time_; }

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
    void state(State& state) {
      state("who", who);
      state("why", why);
    }

    std::string who;
    std::string why;
  };

  void take_in_pending();

  std::optional<Outcome> stop_;
  std::map<std::string, Verdict, std::less<>> verdicts_;
  std::set<std::string, std::less<>> lifted_;
  std::int64_t snapshot_number_ = 0;
  std::vector<SavedCheckpoint> announced_;
  bool save_ = false;
  bool rollback_ = false;
  std::optional<Seconds> time_limit_;
  Outcome stop_at_time_limit_;
  bool is_out_of_time_ = false;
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
  verdicts_.emplace(hook_key, Verdict{std::string(who), std::string(why)});
  request_stop(Reason::requested, who, why);
}

TENTER_COLD_BODY void Requests::save_verdicts(Recording& recording) {
  for (auto& [hook_key, verdict] : verdicts_) {
    State fields = saving_to(recording, Owner::verdict, hook_key);
    verdict.state(fields);
  }
}

TENTER_COLD_BODY void Requests::repeat_verdict(const StateDict& saved, const std::string& hook_key) {
  Verdict& verdict = verdicts_[hook_key];
  State fields = restoring_from(saved, Owner::verdict, hook_key);
  verdict.state(fields);
  request_stop(Reason::requested, verdict.who,
               fmt::format("{}{}decided in an earlier launch; '.lift_stop = true' in the session's options trains on",
                           verdict.why, verdict.why.empty() ? "" : ", "));
}

TENTER_COLD_BODY void Requests::take_in_pending() {
  if (handle_.shared_->stop.load()) return request_stop(Reason::requested, "a stop handle", handle_.shared_->why);
  const int number = signal_ ? signal_->load() : 0;
  request_stop(Reason::preempted, number != 0 ? fmt::format("signal {}", number) : "a stop handle", "");
}

#endif

}  // namespace tenter::detail
