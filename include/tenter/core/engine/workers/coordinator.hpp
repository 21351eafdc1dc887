// Every decision that the workers of a job must take together. This class serves one process; `Team` serves several.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/engine/calls.hpp"
#include "tenter/core/engine/requests.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail {

class Coordinator {
 public:
  /// Where in the loop a vote is held. Workers that disagree on this have fallen out of step.
  enum class Point { open, run, decide, act, save, close, gather };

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

  /// Before `begin`: notes in each slot whether every worker has it.
  virtual void compare_pieces(std::span<HookSlot> /*slots*/) {}
  virtual void check_threads(std::string_view /*who*/) {}
  virtual std::vector<StateDict> gather(const StateDict& own) { return {own}; }
  virtual std::vector<StateDict> gather_on_chief(const StateDict& own) { return {own}; }

  /// Makes the requests to stop, save and roll back the same everywhere.
  virtual void agree(Point /*point*/) { requests_.poll(); }
  /// The same, just before a snapshot. False if any worker does not `allow` it.
  virtual bool agree_to_save(bool allow) {
    requests_.poll();
    return allow;
  }
  /// Before a run: how much this worker's share of the batch counts.
  virtual void weigh_share(double /*weight*/) {}
  /// Before a run. False if the input of another worker has ended.
  virtual bool all_have_input() { return true; }
  /// In place of that, for a worker that gives up its step. `before_run` is false if the others may be mid-run.
  virtual void leave_step(bool /*before_run*/) {}
  /// Between the observers and the deciders of an event: gives everyone the same readings.
  virtual void share_metrics() {}

  /// Gives everyone the snapshot that the first worker has found, if any. If it is of as many workers, each gets only
  /// its own among the `others`.
  virtual void distribute(std::optional<Snapshot>& /*snapshot*/) {}
  /// True if `state` now holds what `read` gave on another worker, the first.
  virtual bool read_chiefs(StateDict& /*state*/, const std::function<void(StateDict&)>& /*read*/) { return false; }
  /// Adds to the first worker's snapshot whatever differs in the others'.
  virtual void collect(Snapshot& /*snapshot*/) {}
  /// Waits for the first worker's savers, so that no other can run out of patience amid a save.
  virtual void wait_for_save() {}

  /// At the end: throws if the workers have trained models of their own.
  virtual void check_agreement(const std::function<std::uint64_t()>& /*digest_of_weights*/) {}
  virtual void state(State& /*state*/) {}

  virtual void start_over() {}
  virtual void report_failure(const Outcome& /*failure*/) {}

 protected:
  Requests& requests() const { return requests_; }
  const Clock& clock() const { return clock_; }

 private:
  Requests& requests_;
  const Clock& clock_;
};

}  // namespace tenter::detail
