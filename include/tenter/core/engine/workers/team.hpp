// The coordinator of several workers: they vote on stops, failures and saves, and share metrics and snapshots.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/engine/model.hpp"
#include "tenter/core/engine/parts.hpp"
#include "tenter/core/engine/workers/wire.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/core/session_options.hpp"

namespace tenter::detail {

/// Every exchange starts with a vote of one shape. So a worker that has failed needs just one more vote to tell the
/// others, wherever they are, and no user code runs between a vote and the broadcasts that it calls for.
class Team final : public Coordinator {
 public:
  Team(const SessionOptions& options, Parts& parts)
      : Coordinator(parts.requests, *options.clock),
        options_(options),
        workers_(*options.workers),
        metrics_(parts.metrics),
        position_(parts.position),
        model_(*parts.model) {}

  Seconds now() const override { return chief_time_ ? *chief_time_ : clock().now(); }
  bool acts_alone() const override { return false; }
  bool stopping() const override { return agreed_stop_.has_value(); }
  void poll() override {}
  void start_over() override { agreed_stop_.reset(); }

  void compare_pieces(std::span<HookSlot> slots) override {
    workers_.weight_ = 1;
    workers_.has_exchanged_ = false;
    trains_ = position_.has_plan() || model_.counts_steps();
    if (options_.threads > 1) check_threads("the session");
    StateDict own;
    for (const HookSlot& slot : slots) own[slot.key] = true;
    for (const StateDict& theirs : gather(own)) {
      for (HookSlot& slot : slots) slot.on_all_workers = slot.on_all_workers && theirs.contains(slot.key);
    }
    for (const HookSlot& slot : slots) {
      if (slot.on_all_workers) common_pieces_.emplace(slot.key);
    }
  }

  void check_threads(std::string_view who) override {
    if (workers_.allows_threads() || !is_chief() || std::exchange(warned_of_threads_, true)) return;
    options_.log->warn(
        "{} starts threads, but MPI was started for a process that has none; call MPI_Init_thread with "
        "MPI_THREAD_FUNNELED, or let MpiWorkers start it",
        who);
  }

  std::vector<StateDict> gather(const StateDict& own) override {
    vote(Point::gather, {});
    std::vector<StateDict> all(static_cast<std::size_t>(workers_.size()));
    all[static_cast<std::size_t>(workers_.rank())] = own;
    for (int from = 0; from < workers_.size(); ++from) broadcast(workers_, all[static_cast<std::size_t>(from)], from);
    return all;
  }

  std::vector<StateDict> gather_on_chief(const StateDict& own) override {
    vote(Point::gather, {});
    return send_to_chief(own);
  }

  void agree(Point point) override {
    vote_on_requests(point, true);
    if (point == Point::close) start_weighing(1);
  }
  bool agree_to_save(bool allow) override { return vote_on_requests(Point::act, allow); }

  void weigh_share(double weight) override {
    if (next_weight_.value_or(weight) != weight) {
      throw ValueError(
          "two inputs split their batches differently among the workers, so no one weight is right for their "
          "gradients; give both 'drop_last', and sizes that the number of workers divides");
    }
    next_weight_ = weight;
  }

  bool all_have_input() override {
    const double weight = std::exchange(next_weight_, std::nullopt).value_or(1);
    if (vote(Point::run, {})[veto] != 0) return false;
    start_weighing(weight);
    step_metrics_are_due_ = true;
    return true;
  }
  void leave_step(bool before_run) override {
    next_weight_.reset();
    if (!before_run) set_exit_code(requests().stop().value_or(Outcome()));
    vote(Point::run, {{veto, 1}}, before_run ? std::nullopt : std::optional(options_.worker_patience));
  }
  void share_metrics() override { share_metrics(vote(Point::decide, {})); }

  /// If the others are stuck waiting for this worker elsewhere, the job is ended.
  void report_failure(const Outcome& failure) override {
    set_exit_code(failure);
    Ballot ballot{};
    try {
      if (!std::exchange(failed_, true)) {
        // Said here too, since the job may be ended before the chief can hear of it.
        options_.log->warn("worker {} {}", workers_.rank(), to_string(failure));
        ballot[fail] = claim(1);
        workers_.vote(ballot, options_.worker_patience);
        outcome_of(claimant(ballot[fail]), failure);
      }
      // A launcher kills all workers once one has exited with an error, and the chief may still be writing.
      workers_.vote(ballot, options_.worker_patience);
    } catch (const Error& error) {  // the transport itself has failed, and a destructor may be the caller
      options_.log->warn("worker {} cannot reach the others: {}", workers_.rank(), error.what());
    }
  }

  void distribute(std::optional<Snapshot>& snapshot) override {
    const std::int64_t saved_workers =
        vote(Point::open, {{save, snapshot ? std::ssize(snapshot->others) + 1 : 0}})[save];
    if (saved_workers == 0) return;
    const bool shares_out = saved_workers != workers_.size();
    StateDict common;
    if (snapshot) common = shares_out ? snapshot->to_tensors() : Snapshot{snapshot->chief}.to_tensors();
    broadcast(workers_, common, 0);
    if (!snapshot) snapshot = Snapshot::from_tensors(common);
    if (shares_out) return;
    std::vector<Entries>& others = snapshot->others;
    others.resize(static_cast<std::size_t>(saved_workers - 1));
    for (int to = 1; to < workers_.size(); ++to) {
      Entries& theirs = others[static_cast<std::size_t>(to - 1)];
      StateDict tensors = is_chief() ? Snapshot{theirs}.to_tensors() : StateDict();
      send_state(workers_, tensors, 0, to);
      if (workers_.rank() == to) theirs = Snapshot::from_tensors(tensors).chief;
    }
  }

  bool read_chiefs(StateDict& state, const std::function<void(StateDict&)>& read) override {
    read(state);
    vote(Point::open, {});
    broadcast(workers_, state, 0);
    return !is_chief();
  }

  void collect(Snapshot& snapshot) override {
    vote(Point::save, {});
    const StateDict digests = digests_of(values_of(snapshot.chief));
    StateDict chiefs = digests;
    broadcast(workers_, chiefs, 0);
    Snapshot own;
    for (const auto& [key, digest] : digests) {
      if (!chiefs.contains(key) || chiefs.at(key) != digest) own.chief[key] = snapshot.chief.at(key);
    }
    StateDict own_lacking;
    for (const auto& [key, digest] : chiefs) {
      if (!digests.contains(key)) own_lacking[key] = true;
    }
    const std::vector<StateDict> differences = send_to_chief(own.to_tensors());
    const std::vector<StateDict> lacking = send_to_chief(own_lacking);
    for (std::size_t from = 1; from < differences.size(); ++from) {
      Entries& theirs = snapshot.others.emplace_back(Snapshot::from_tensors(differences[from]).chief);
      for (const auto& [key, ignored] : lacking[from]) {
        Entry entry = snapshot.chief.at(key);
        entry.value = Tensor();
        if (every_worker_could_have(entry)) put_entry(theirs, std::move(entry));
      }
    }
  }

  void wait_for_save() override { vote(Point::save, {}); }

  void check_agreement(const std::function<std::uint64_t()>& digest_of_weights) override {
    if (vote(Point::close, {{veto, workers_.has_exchanged_ || !trains_}})[veto] != 0) return;
    const std::vector<StateDict> all = gather({{"weights", static_cast<std::int64_t>(digest_of_weights())}});
    for (const StateDict& theirs : all) {
      if (theirs == all[0]) continue;
      throw ValueError(
          "the workers have never exchanged gradients, so each has trained a model of its own on a part of the data; "
          "use average_gradients or weighted_average");
    }
  }

  void state(State& state) override {
    bool has_exchanged = workers_.has_exchanged_ || state.restoring();  // where a checkpoint does not tell
    state("has_exchanged", has_exchanged);
    workers_.has_exchanged_ = has_exchanged;
  }

 private:
  enum Field : std::size_t { fail, point_max, point_min, time, metrics, veto, stop, rollback, save, field_count };
  using Ballot = std::array<std::int64_t, field_count>;

  bool is_chief() const { return workers_.rank() == 0; }

  std::vector<StateDict> send_to_chief(const StateDict& own) {
    std::vector<StateDict> all;
    for (int from = 0; from < workers_.size(); ++from) {
      StateDict theirs = from == workers_.rank() ? own : StateDict();
      if (from > 0) send_state(workers_, theirs, from, 0);
      if (is_chief()) all.push_back(std::move(theirs));
    }
    return all;
  }

  bool every_worker_could_have(const Entry& entry) const {
    return entry.owner == Owner::model || (entry.owner == Owner::piece && common_pieces_.contains(entry.piece));
  }

  static std::int64_t urgency(Reason reason) {
    return reason == Reason::diverged ? 4 : reason == Reason::preempted ? 2 : reason == Reason::finished ? 1 : 3;
  }

  /// The greatest claim is the most urgent one, of the lowest rank.
  std::int64_t claim(std::int64_t urgency) const { return (urgency + 1) * workers_.size() - 1 - workers_.rank(); }
  int claimant(std::int64_t claim) const { return workers_.size() - 1 - static_cast<int>(claim % workers_.size()); }

  /// A job that is cut off has made no last save, so it never passes for one that ended well.
  void set_exit_code(const Outcome& outcome) { workers_.exit_code_ = outcome.ok() ? 1 : outcome.exit_code(); }

  /// Also judges the run before: its weight must have gone into its own gradients, and into no earlier run's.
  void start_weighing(double weight) {
    using Weighing = Workers::Weighing;
    const Weighing last = std::exchange(workers_.weighing_, Weighing::none);
    const bool went_unweighed = last == Weighing::none || (last == Weighing::averaged && run_went_unweighed_);
    if (workers_.weight_ != 1 && went_unweighed && trains_) {
      throw ValueError(
          "the workers' shares of a batch differed in size, and were not weighed; average gradients with "
          "weighted_average, and where they accumulate over runs, multiply each loss by take_weight()");
    }
    run_went_unweighed_ = std::exchange(has_run_, true) && last == Weighing::none;
    workers_.weight_ = weight;
  }

  Ballot vote(Point point, std::initializer_list<std::pair<Field, std::int64_t>> wishes,
              std::optional<Seconds> patience = {}) {
    if (failed_) throw StateError("the job cannot go on, since a worker has failed");
    Ballot ballot{};
    for (const auto& [field, value] : wishes) ballot[field] = value;
    ballot[point_max] = static_cast<std::int64_t>(point);
    ballot[point_min] = -ballot[point_max];
    ballot[time] = is_chief() ? static_cast<std::int64_t>(clock().now().count() * 1e9) : INT64_MIN;
    ballot[metrics] = is_chief() && metrics_.pending_.size() > metrics_.shared_ ? 1 : 0;
    workers_.vote(ballot, patience);
    if (ballot[fail] != 0) {
      failed_ = true;
      const Outcome failure = outcome_of(claimant(ballot[fail]), {});
      if (failure.reason == Reason::diverged) throw NanLossError("{}: {}", failure.who, failure.why);
      throw Error("{} failed: {}", failure.who, failure.why);
    }
    if (ballot[point_max] != -ballot[point_min]) {
      failed_ = true;
      throw StateError("the workers have fallen out of step; each must make the same runs, and stop by request_stop");
    }
    chief_time_ = Seconds(static_cast<double>(ballot[time]) * 1e-9);
    return ballot;
  }

  /// The chief alone decides on saves. Returns whether all `allow` one.
  bool vote_on_requests(Point point, bool allow) {
    requests().poll();
    const std::optional<Outcome>& own_stop = requests().stop();
    const bool is_news = own_stop && own_stop->reason != agreed_stop_;
    const Ballot result = vote(point, {{stop, is_news ? claim(urgency(own_stop->reason)) : 0},
                                       {rollback, requests().rollback()},
                                       {save, is_chief() && requests().save()},
                                       {veto, !allow}});
    share_metrics(result);
    // The deciders have seen the chief's records, and only the chief writes them.
    if (!is_chief() && std::exchange(metrics_.shared_, 0) > 0) metrics_.pending_.clear();
    requests().set_rollback(result[rollback] != 0);
    requests().set_save(result[save] != 0);
    if (result[stop] != 0) {
      requests().replace_stop(outcome_of(claimant(result[stop]), own_stop.value_or(Outcome())));
      agreed_stop_ = own_stop->reason;
    }
    return result[veto] == 0;
  }

  /// The outcome that worker `from` has.
  Outcome outcome_of(int from, Outcome outcome) {
    share(workers_, from, [&](State& state) {
      state("reason", outcome.reason);
      state("who", outcome.who);
      state("why", outcome.why);
    });
    if (from != 0 && !outcome.who.empty()) outcome.who += fmt::format(" on worker {}", from);
    return outcome;
  }

  /// The scalars that the others have not heard of, by tag, each as the reading that it gave.
  using Scalars = std::map<std::string, std::vector<MetricReading>>;

  Scalars unshared_scalars() const {
    Scalars scalars;
    for (const MetricRecord& record : metrics_.pending().subspan(metrics_.shared_)) {
      if (record.kind != MetricKind::scalar) continue;
      const std::int64_t count = metrics_.latest(record.tag)->count;
      scalars[std::string(record.tag)].push_back({record.value, record.step, count, record.origin});
    }
    return scalars;
  }

  Scalars chiefs_scalars(const Scalars& own) {
    StateDict encoded;
    for (const auto& [tag, readings] : own) encoded[tag] = encode_field(readings);
    broadcast(workers_, encoded, 0);
    Scalars chiefs;
    for (const auto& [tag, readings] : encoded) decode_field(readings, chiefs[tag]);
    return chiefs;
  }

  /// Everyone takes over the chief's new scalars, each averaged over the workers that have published it too. Those
  /// of a step, and a node's value whenever it is published, count by the workers' shares of the batch.
  void share_metrics(const Ballot& result) {
    const bool of_step = std::exchange(step_metrics_are_due_, false);
    if (result[metrics] == 0) return;
    Scalars own = unshared_scalars();
    const Scalars chiefs = chiefs_scalars(own);

    // Three numbers for each of the chief's records, which are then averaged over the workers.
    enum { weighted_sum, weights, publishers, tally_size };
    std::vector<double> tallies;
    for (const auto& [tag, readings] : chiefs) {
      const std::vector<MetricReading>& mine = own[tag];
      for (std::size_t i = 0; i < readings.size(); ++i) {
        const bool has_published = i < mine.size();
        const double share = of_step || readings[i].origin == MetricOrigin::training ? workers_.weight_ : 1;
        const double weight = has_published ? share : 0;
        tallies.insert(tallies.end(), {weight > 0 ? weight * mine[i].value : 0, weight, has_published ? 1.0 : 0.0});
      }
    }
    const bool had_exchanged = workers_.has_exchanged_;
    workers_.average(tallies);
    workers_.has_exchanged_ = had_exchanged;

    std::vector<MetricRecord>& pending = metrics_.pending_;
    if (!is_chief()) pending.resize(metrics_.shared_);
    const double* tally = tallies.data();
    for (const auto& [tag, readings] : chiefs) {
      auto& [name, latest] = metrics_.entry(tag);
      std::size_t place = metrics_.shared_;
      for (const MetricReading& reading : readings) {
        latest = reading;
        const bool published_elsewhere = std::lround(tally[publishers] * workers_.size()) > 1;
        if (published_elsewhere) latest.value = tally[weighted_sum] / tally[weights];
        tally += tally_size;
        if (!is_chief()) metrics_.append(MetricKind::scalar, name);
        while (pending[place].kind != MetricKind::scalar || pending[place].tag != name) ++place;
        MetricRecord& record = pending[place++];
        record.value = latest.value;
        record.step = latest.step;
        record.origin = latest.origin;
      }
    }
    metrics_.shared_ = pending.size();
  }

  const SessionOptions& options_;
  Workers& workers_;
  Metrics& metrics_;
  const Position& position_;
  const Model& model_;
  /// The keys of the pieces that every worker has.
  std::set<std::string, std::less<>> common_pieces_;
  std::optional<Seconds> chief_time_;
  /// A worker's own wish to stop counts only once all have heard of it.
  std::optional<Reason> agreed_stop_;
  bool failed_ = false;
  /// What the inputs have said of the coming run.
  std::optional<double> next_weight_;
  bool step_metrics_are_due_ = false;
  bool trains_ = false;
  bool has_run_ = false;
  bool run_went_unweighed_ = false;
  bool warned_of_threads_ = false;
};

inline std::unique_ptr<Coordinator> make_coordinator(const SessionOptions& options, Parts& parts) {
  if (options.workers && options.workers->size() > 1) return std::make_unique<Team>(options, parts);
  return std::make_unique<Coordinator>(parts.requests, *options.clock);
}

}  // namespace tenter::detail
