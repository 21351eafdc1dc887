// Keeps several workers' sessions in step: they vote on stops, failures and saves, and share metrics and snapshots.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/engine/run_state.hpp"
#include "tenter/core/engine/wire.hpp"
#include "tenter/core/workers.hpp"

namespace tenter::detail {

inline void check_worker_count(const StateDict& snapshot, int now) {
  const auto entry = snapshot.find(worker_count_key);
  const int saved = entry == snapshot.end() ? 1 : static_cast<int>(entry->second.scalar());
  if (saved == now) return;
  throw ValueError(
      "the checkpoint was written by {} workers, but this run has {}; go back to that number, or load "
      "its weights into a new run",
      saved, now);
}

/// Every exchange starts with a vote of one shape. So a worker that has failed needs just one more vote to tell the
/// others, wherever they are, and no user code runs between a vote and the broadcasts that it calls for.
class Team {
 public:
  /// Where in the loop a vote is held. Workers that disagree on this have fallen out of step.
  enum class Point { open, run, decide, settle, save, close };

  Team(Workers& workers, RunState& state, const Clock& clock) : workers_(workers), state_(state), clock_(clock) {}

  Workers& workers() const { return workers_; }
  /// A worker's own wish to stop counts only once all have heard of it.
  bool stopping() const { return stopping_; }
  /// True once all have heard of a failure.
  bool failed() const { return failed_; }
  void start_over() { stopping_ = false; }

  /// The others have fetched their input too. False if the input of any has ended, which stops them all.
  bool ready_to_run(bool ready, std::optional<Seconds> patience = {}) {
    const Ballot result = vote(Point::run, {{quit, !ready}}, patience);
    return result[quit] == 0;
  }

  /// Averages the scalars that the chief has newly published over the workers that have too, and gives everyone the
  /// chief's readings.
  void share_metrics() { share_metrics(vote(Point::decide, {})); }

  /// Makes the stop, roll-back and save requests the same everywhere. The chief alone decides on saves.
  void agree(Point point) {
    state_.poll();
    const bool wants_stop = state_.stop && (!stopping_ || state_.stop->reason != agreed_reason_);
    const Ballot result = vote(point, {{stop, wants_stop ? claim(urgency(state_.stop->reason)) : 0},
                                       {rollback, state_.rollback_requested},
                                       {save, is_chief() && state_.save_requested}});
    share_metrics(result);
    state_.rollback_requested = result[rollback] != 0;
    state_.save_requested = result[save] != 0;
    if (result[stop] == 0) return;
    state_.stop = hear(claimant(result[stop]), state_.stop.value_or(Outcome()));
    agreed_reason_ = state_.stop->reason;
    stopping_ = true;
  }

  /// Tells the others. If they are stuck waiting for this worker elsewhere, the job is ended.
  void report(const Outcome& failure) {
    failed_ = true;
    Ballot ballot{};
    ballot[fail] = claim(1);
    workers_.vote(ballot, grace);
    hear(claimant(ballot[fail]), failure);
  }

  /// The chief's snapshot, as this worker had it.
  std::optional<StateDict> distribute(std::optional<StateDict> snapshot) {
    if (vote(Point::open, {{save, snapshot.has_value()}})[save] == 0) return std::nullopt;
    StateDict all = std::move(snapshot).value_or(StateDict());
    broadcast(workers_, all, 0);
    StateDict own;
    State::restoring_from(all, std::string(workers_prefix))(std::to_string(workers_.rank()), own);
    own.merge(all);
    return own;
  }

  void share_weights(StateDict& weights) {
    vote(Point::open, {});
    broadcast(workers_, weights, 0);
  }

  /// Adds to the chief's snapshot whatever differs in the others'.
  void collect(StateDict& snapshot) {
    vote(Point::save, {});
    StateDict digests;
    for (const auto& [name, tensor] : snapshot) digests[name] = digest(tensor);
    StateDict chiefs = digests;
    broadcast(workers_, chiefs, 0);
    for (int from = 1; from < workers_.size(); ++from) {
      StateDict differences;
      for (const auto& [name, own] : digests) {
        if (from == workers_.rank() && chiefs[name] != own) differences[name] = snapshot[name];
      }
      broadcast(workers_, differences, from);
      State::saving_to(snapshot, std::string(workers_prefix))(std::to_string(from), differences);
    }
    snapshot.emplace(worker_count_key, workers_.size());
  }

  static constexpr Seconds grace{5};

 private:
  enum Field : std::size_t { fail, point_max, point_min, time, metrics, quit, stop, rollback, save, field_count };
  using Ballot = std::array<std::int64_t, field_count>;

  bool is_chief() const { return workers_.rank() == 0; }

  static std::int64_t urgency(Reason reason) {
    return reason == Reason::diverged ? 4 : reason == Reason::preempted ? 2 : reason == Reason::finished ? 1 : 3;
  }

  /// The greatest claim is the most urgent one, of the lowest rank.
  std::int64_t claim(std::int64_t urgency) const { return (urgency + 1) * workers_.size() - 1 - workers_.rank(); }
  int claimant(std::int64_t claim) const { return workers_.size() - 1 - static_cast<int>(claim % workers_.size()); }

  static Tensor digest(const Tensor& tensor) {
    const std::hash<std::string_view> hash;
    return hash(as_text(tensor)) ^ (hash(to_string(tensor.shape())) + static_cast<std::size_t>(tensor.dtype()));
  }

  Ballot vote(Point point, std::initializer_list<std::pair<Field, std::int64_t>> wishes,
              std::optional<Seconds> patience = {}) {
    if (failed_) throw StateError("the job cannot go on, since a worker has failed");
    Ballot ballot{};
    for (const auto& [field, value] : wishes) ballot[field] = value;
    ballot[point_max] = static_cast<std::int64_t>(point);
    ballot[point_min] = -ballot[point_max];
    ballot[time] = is_chief() ? static_cast<std::int64_t>(clock_.now().count() * 1e9) : INT64_MIN;
    ballot[metrics] = is_chief() && state_.metrics.pending().size() > state_.metrics.shared_ ? 1 : 0;
    workers_.vote(ballot, patience);
    if (ballot[fail] != 0) {
      failed_ = true;
      const Outcome failure = hear(claimant(ballot[fail]), {});
      if (failure.reason == Reason::diverged) throw NanLossError("{}: {}", failure.who, failure.why);
      throw Error("{} failed: {}", failure.who, failure.why);
    }
    if (ballot[point_max] != -ballot[point_min]) {
      failed_ = true;
      throw StateError("the workers have fallen out of step; each must make the same runs, and stop by request_stop");
    }
    state_.chief_time = Seconds(static_cast<double>(ballot[time]) * 1e-9);
    return ballot;
  }

  Outcome hear(int from, Outcome outcome) {
    share(workers_, from, [&](State& state) {
      state("reason", outcome.reason);
      state("who", outcome.who);
      state("why", outcome.why);
    });
    if (from != 0 && !outcome.who.empty()) outcome.who += fmt::format(" on worker {}", from);
    return outcome;
  }

  void share_metrics(const Ballot& result) {
    if (result[metrics] == 0) return;
    Metrics& own = state_.metrics;
    StateDict fresh;
    for (std::size_t i = own.shared_; i < own.pending_.size(); ++i) {
      if (own.pending_[i].kind == MetricKind::scalar) fresh[std::string(own.pending_[i].tag)] = i;
    }
    StateDict chiefs = fresh;
    broadcast(workers_, chiefs, 0);
    const auto record = [&](const std::string& tag) -> MetricRecord* {
      const auto found = fresh.find(tag);
      return found == fresh.end() ? nullptr : &own.pending_[static_cast<std::size_t>(found->second.scalar())];
    };

    std::vector<double> sums;
    for (const auto& [tag, ignored] : chiefs) {
      const MetricRecord* mine = record(tag);
      sums.insert(sums.end(), {mine ? mine->value : 0.0, mine ? 1.0 : 0.0});
    }
    workers_.average(sums);
    const double* next = sums.data();
    for (const auto& [tag, ignored] : chiefs) {
      const bool published_elsewhere = next[1] * workers_.size() > 1.5;
      if (is_chief() && published_elsewhere) own.entry(tag).second.value = record(tag)->value = next[0] / next[1];
      next += 2;
    }
    share(workers_, 0, [&](State& state) { own.state(state); });
    own.shared_ = own.pending_.size();
  }

  Workers& workers_;
  RunState& state_;
  const Clock& clock_;
  bool stopping_ = false;
  Reason agreed_reason_ = Reason::finished;
  bool failed_ = false;
};

}  // namespace tenter::detail
