// Every decision that the workers of a job must take together. This class serves one process; `Team` serves several.
#pragma once

#include <functional>
#include <optional>

#include "tenter/core/clock.hpp"
#include "tenter/core/engine/requests.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

class Coordinator {
 public:
  /// Where in the loop a vote is held. Workers that disagree on this have fallen out of step.
  enum class Point { open, run, decide, act, save, close };

  Coordinator(Requests& requests, const Clock& clock) : requests_(requests), clock_(clock) {}
  virtual ~Coordinator() = default;

  /// The time to decide by.
  virtual Seconds now() const { return clock_.now(); }
  /// Whether this process may leave an event, or recover from a fault, without the others.
  virtual bool acts_alone() const { return true; }
  /// Whether all have heard of a stop.
  virtual bool stopping() const { return requests_.stop().has_value(); }
  /// Takes in what needs no vote: a stop from another thread or a signal.
  virtual void poll() { requests_.poll(); }

  /// Makes the requests to stop, save and roll back the same everywhere.
  virtual void agree(Point /*point*/) { requests_.poll(); }
  /// The same, just before a snapshot. False if any worker does not `allow` it.
  virtual bool agree_to_save(bool allow) { return requests_.poll(), allow; }
  /// Before a run. False if the input of another worker has ended.
  virtual bool all_have_input() { return true; }
  /// In place of that, for a worker that gives up its step. `before_run` is false if the others may be mid-run.
  virtual void leave_step(bool /*before_run*/) {}
  /// Between the observers and the deciders of an event: gives everyone the same readings.
  virtual void share_metrics() {}

  /// Turns the snapshot that the first worker has found, if any, into this worker's. Throws if it is of another job.
  virtual void distribute(std::optional<StateDict>& snapshot) { check_worker_count(snapshot, 1); }
  /// For a fresh start. True if `weights`, which `read` gives on the first worker, are to be loaded here.
  virtual bool share_weights(StateDict& /*weights*/, const std::function<void(StateDict&)>& /*read*/) { return false; }
  /// Adds to the first worker's snapshot whatever differs in the others'.
  virtual void collect(StateDict& /*snapshot*/) {}

  virtual void start_over() {}
  virtual void report_failure(const Outcome& /*failure*/) {}

 protected:
  static void check_worker_count(const std::optional<StateDict>& snapshot, int now);
  Requests& requests() const { return requests_; }
  const Clock& clock() const { return clock_; }

 private:
  Requests& requests_;
  const Clock& clock_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void Coordinator::check_worker_count(const std::optional<StateDict>& snapshot, int now) {
  if (!snapshot) return;
  const auto entry = snapshot->find(worker_count_key);
  const int saved = entry == snapshot->end() ? 1 : static_cast<int>(entry->second.scalar());
  if (saved == now) return;
  throw ValueError(
      "the checkpoint was written by {} workers, but this run has {}; go back to that number, or load "
      "its weights into a new run",
      saved, now);
}

#endif

}  // namespace tenter::detail
