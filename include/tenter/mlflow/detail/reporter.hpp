// The part of `MlflowSink` that is no template: which run this is, and which of its records may go out.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "tenter/io/atomic_file.hpp"
#include "tenter/io/journal.hpp"
#include "tenter/mlflow/detail/courier.hpp"

namespace tenter::detail::mlflow {

/// It lasts from `begin` to `cleanup`.
class Reporter {
 public:
  Reporter(Client client, RunDescription description, bool live, std::shared_ptr<SessionFiles> files,
           const Clock& clock, Log& log)
      : client_(std::move(client)),
        description_(std::move(description)),
        live_(live),
        files_(std::move(files)),
        clock_(clock),
        log_(log) {}

  /// The fields are the run's, so that they outlast a launch without the sink.
  void state(State& state, bool is_branch) {
    State fields = state.of_run("mlflow");
    std::string identity = description_.identity;
    fields("identity", identity);
    // A recovery that starts from scratch is still the same run, and a branch is another.
    if (!courier_ && !is_branch) description_.identity = identity;
    fields("timeline", timeline_);
  }

  /// A snapshot is being taken, and the sinks have noted their places for it.
  void note_snapshot(std::int64_t number) {
    constexpr std::size_t most_under_way = 16;
    if (!courier_) return;
    if (snapshots_.size() == most_under_way) snapshots_.erase(std::next(snapshots_.begin()));
    snapshots_[number] = {journal_->position(), timeline_};
  }

  /// A checkpoint is on the disk, so no kill or roll-back can take back the records that it covers.
  void after_save(std::int64_t number) {
    file_system().remove(identity_file());
    const auto saved = snapshots_.find(number);
    if (saved == snapshots_.end()) return;
    const auto& [records, timeline] = saved->second;
    if (!live_)
      courier_->change_goal([records = records, timeline = timeline](Goal& goal) {
        goal.records = records;
        goal.timeline = timeline;
      });
    snapshots_.erase(snapshots_.begin(), saved);
  }

  /// When the session opens, and after each roll-back or recovery.
  void start(std::int64_t step, bool restored) {
    if (timeline_.empty()) timeline_.note(step, clock_.wall_time());
    if (courier_) return release(journal_->position());
    find_journal();
    if (description_.identity.empty()) {
      choose_identity(restored);
    } else if (file_exists(identity_file())) {
      file_system().remove(identity_file());  // a kill has come between the checkpoint and its removal
    }
    released_ = journal_->position();
    courier_ = std::make_shared<Courier>(client_, description_, Goal{released_, timeline_});
  }

  void after_step() {
    if (!std::exchange(has_trained_, true)) courier_->change_goal([](Goal& goal) { goal.has_trained = true; });
    keep_up();
  }

  void after_records(std::int64_t step) {
    timeline_.note(step, clock_.wall_time());
    keep_up();
  }

  void close(const Outcome& outcome, Seconds timeout) {
    if (!courier_) return;
    try {
      // The cleanup of the sink and of the saver may be still to come.
      journal_->close();
      files_->queue.wait(files_->queue.push([] {}));
    } catch (const Error&) {
      // They report it themselves.
    }
    if (files_->saved_snapshot > 0) after_save(files_->saved_snapshot);
    keep_up();
    if (outcome.ok() && journal_->flushed() != released_) release(journal_->flushed());  // from below the user's loop
    if (is_fresh_) file_system().remove(identity_file());  // as for the journal, the next launch is another run
    courier_->close(outcome, milliseconds(clock_.wall_time()), timeout, files_->has_checkpoints);
    courier_->notes().pass_on(log_);
    if (waits_for_checkpoints() && journal_->flushed().size > courier_->goal().records.size) {
      log_.info("MLflow: the records since the last checkpoint are only in '{}'", description_.journal);
    }
  }

 private:
  bool waits_for_checkpoints() const { return !live_ && files_->has_checkpoints; }

  void find_journal() {
    for (const auto& each : files_->journals) {
      if (const auto journal = each.lock(); !journal_ && journal && journal->file_name() == "metrics.jsonl") {
        journal_ = journal;
      }
    }
    if (!journal_) throw StateError("MlflowSink sends what metrics.jsonl holds; add a JsonLinesSink, or the defaults");
    description_.journal = path_in(journal_->folder(), journal_->file_name());
    if (description_.run_name.empty()) description_.run_name = journal_->folder();
  }

  std::string identity_file() const { return path_in(journal_->folder(), ".mlflow-run"); }

  /// Until a checkpoint holds the identity a file does, for a launch that starts from the same place after a kill.
  void choose_identity(bool restored) {
    constexpr std::size_t digits = 32;
    const Extent& start = journal_->position();
    const std::string place = restored ? fmt::format(" from {} {:08x}\n", start.size, start.crc) : " from scratch\n";
    is_fresh_ = !restored;
    if (files_->has_checkpoints && file_exists(identity_file())) {
      std::string text(digits + place.size(), '\0');
      File(identity_file(), OpenMode::read).read(0, std::as_writable_bytes(std::span(text)));
      if (text.find_first_not_of("0123456789abcdef") == digits && text.ends_with(place)) {
        description_.identity = text.substr(0, digits);
        return;
      }
    }
    std::random_device random;
    while (description_.identity.size() < digits) description_.identity += fmt::format("{:04x}", random() & 0xFFFFU);
    if (files_->has_checkpoints) write_atomically(identity_file(), description_.identity + place);
  }

  void keep_up() {
    if (!waits_for_checkpoints() && journal_->flushed() != released_) release(journal_->flushed());
    courier_->notes().pass_on(log_);
  }

  void release(const Extent& records) {
    released_ = records;
    courier_->change_goal([&](Goal& goal) { goal.records = records, goal.timeline = timeline_; });
  }

  Client client_;
  RunDescription description_;
  bool live_;
  std::shared_ptr<SessionFiles> files_;
  const Clock& clock_;
  Log& log_;
  Timeline timeline_;

  /// From `start` on.
  std::shared_ptr<Journal> journal_;
  std::shared_ptr<Courier> courier_;
  Extent released_;
  /// What each snapshot that may yet reach the disk covers, by its number.
  std::map<std::int64_t, std::pair<Extent, Timeline>> snapshots_;
  bool is_fresh_ = false;
  bool has_trained_ = false;
};

}  // namespace tenter::detail::mlflow
