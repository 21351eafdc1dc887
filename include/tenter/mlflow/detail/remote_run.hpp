// Brings a run on the server up to date with metrics.jsonl, one batch at a time.
//
// It trusts no memory of what was sent. The cursor is a tag of the run, which the server stores after the batch's
// points, and after any failure the run is read again. So a kill, a lost reply and an outage are all the same case.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/outcome.hpp"
#include "tenter/mlflow/detail/find_run.hpp"
#include "tenter/mlflow/detail/held_points.hpp"
#include "tenter/mlflow/detail/timeline.hpp"

namespace tenter::detail::mlflow {

/// What the server is to show.
struct Goal {
  /// The part of metrics.jsonl that may be sent.
  Extent records{};
  Timeline timeline{};
  /// A launch that makes no step does not set a finished run going again.
  bool has_trained = false;
  std::optional<Outcome> outcome{};
  std::int64_t end_time = 0;
};

inline std::string status_for(const Outcome& outcome) {
  return outcome.ok() ? "FINISHED" : outcome.reason == Reason::preempted ? "KILLED" : "FAILED";
}

class RemoteRun {
 public:
  RemoteRun(const Client& client, RunDescription description, Notes& notes)
      : client_(client), wanted_(std::move(description)), notes_(notes) {}

  /// Returns true once the server shows `goal`. After an exception it can be called again.
  bool advance(const Goal& goal) {
    try {
      if (!connected_) connect(goal);
      if (goal.has_trained && !goal.outcome && status_ != "RUNNING") set_status("RUNNING", 0);
      if (has_backlog(goal)) return send_batch(goal), false;
      if (goal.outcome) finish(goal);
      return true;
    } catch (...) {
      connected_ = false;
      throw;
    }
  }

 private:
  static constexpr const char* outcome_tag = "tenter.outcome";
  /// A batch holds 1,000 entries, of which the cursor is one.
  static constexpr std::size_t batch_points = 999;
  static constexpr std::size_t batch_pairs = 100;
  static constexpr std::size_t longest_param = 6000;
  static constexpr std::size_t longest_tag = 8000;

  void connect(const Goal& goal) {
    const Json run = find_run(client_, wanted_, goal.timeline.time_of(0));
    const Json& info = run.at("info");
    id_ = info.at("run_id").get<std::string>();
    status_ = info.value("status", "");
    tags_ = pairs_in(run, "tags");
    held_ = HeldPoints(id_, list_in(run.value("data", Json::object()), "metrics"));
    const auto cursor = tags_.find(cursor_tag);
    cursor_ = Cursor(cursor == tags_.end() ? "" : cursor->second);
    // Before anything else, since it tells this run from an empty twin.
    if (cursor == tags_.end()) log("tags", Json::array({pair_of(cursor_tag, cursor_.to_string())}));
    checked_.reset();
    has_sent_ = false;
    const std::string page = fmt::format("/#/experiments/{}/runs/{}", info.value("experiment_id", "0"), id_);
    notes_.info("run", "the run is at " + client_.server().url + client_.server().without_secrets(excerpt(page)));
    if (!described_) describe(pairs_in(run, "params"));
    described_ = connected_ = true;
  }

  void log(const char* kind, const Json& entries) const {
    client_.post("runs/log-batch", {{"run_id", id_}, {kind, entries}});
  }

  // Parameters, tags and status

  std::string fitted(const HParam& pair, std::size_t longest) const {
    std::string value = first_characters(pair.text(), longest);
    if (value.size() < mended_utf8(pair.text()).size()) {
      notes_.warn("long", fmt::format("the value of '{}' is cut to {} characters", excerpt(pair.name()), longest));
    }
    return value;
  }

  void describe(const std::map<std::string, std::string>& held_params) {
    std::map<std::string, std::string> params;
    std::map<std::string, std::string> tags;
    for (const HParam& tag : wanted_.tags) tags[checked_key(tag.name(), notes_)] = fitted(tag, longest_tag);
    for (const HParam& param : wanted_.params) {
      const std::string key = checked_key(param.name(), notes_);
      const std::string value = fitted(param, longest_param);
      const std::string tag = key_for("tenter.changed." + key);
      const auto held = held_params.find(key);
      const bool changed = held != held_params.end() && held->second != value;
      if (held == held_params.end()) params[key] = value;
      if (changed || tags_.contains(tag)) tags[tag] = value;
      if (!changed) continue;
      notes_.info(tag, fmt::format("'{}' is {} in the program and {} on the server, where a parameter cannot change; "
                                   "the tag '{}' has the program's value",
                                   key, excerpt(value), excerpt(client_.server().without_secrets(held->second)), tag));
    }
    std::erase_if(tags, [&](const auto& tag) { return tags_.contains(tag.first) && tags_[tag.first] == tag.second; });
    log_pairs("params", params);
    log_pairs("tags", tags);
  }

  /// In batches of their own, so that a refusal costs no points.
  void log_pairs(const char* kind, const std::map<std::string, std::string>& pairs) const {
    for (auto pair = pairs.begin(); pair != pairs.end();) {
      Json batch = Json::array();
      for (; pair != pairs.end() && batch.size() < batch_pairs; ++pair)
        batch.push_back(pair_of(pair->first, pair->second));
      try {
        log(kind, batch);
      } catch (const Failure& failure) {
        if (failure.status != 400) throw;
        notes_.warn(kind, fmt::format("the server refuses some of the {}: {}", kind, failure.what()));
      }
    }
  }

  /// An earlier end time stays unless 0 is sent.
  void set_status(const std::string& status, std::int64_t end_time) {
    client_.post("runs/update", {{"run_id", id_}, {"status", status}, {"end_time", end_time}});
    status_ = status;
  }

  /// After the last point, so that whoever waits for the status finds the curves whole.
  void finish(const Goal& goal) {
    const std::string status = status_for(*goal.outcome);
    if (!goal.has_trained && status == status_) return;
    const std::string why = client_.server().without_secrets(to_string(*goal.outcome));
    log_pairs("tags", {{outcome_tag, first_characters(why, longest_tag)}});
    set_status(status, goal.end_time);
  }

  // Points

  bool has_backlog(const Goal& goal) {
    if (goal.records.size == 0 || cursor_.is_at(goal.records)) return false;
    if (checked_ == goal.records) return true;
    if (const bool exists = file_exists(wanted_.journal); !exists || !cursor_.leads_to(journal(), goal.records)) {
      if (!exists || !Cursor().leads_to(journal(), goal.records)) {
        notes_.warn("journal",
                    fmt::format("'{}' no longer holds what this run wrote, so that part is not sent", wanted_.journal));
        return false;
      }
      // The run has gone back past what was sent. All is read again, and only what the server lacks is sent.
      if (has_sent_) connect(goal);
      cursor_ = Cursor();
    }
    checked_ = goal.records;
    return true;
  }

  File journal() const { return {wanted_.journal, OpenMode::read}; }

  void send_batch(const Goal& goal) {
    const Cursor before = cursor_;
    std::map<std::string, Json> by_key;
    for (const Point& point : cursor_.read(journal(), goal.records.size, batch_points, notes_)) {
      if (refused_.contains(point.key) || held_.has(point, client_, notes_)) continue;
      // The server would take two points for one if they had the same time as well.
      const std::int64_t time = goal.timeline.time_of(point.step) + static_cast<std::int64_t>(point.repeat);
      by_key[point.key].push_back(
          {{"key", point.key}, {"value", point.value}, {"timestamp", time}, {"step", point.step}});
    }
    if (before.to_string() == cursor_.to_string()) throw IoError("'{}' changed while it was read", wanted_.journal);

    has_sent_ = true;
    Json points = Json::array();
    for (const auto& [key, own] : by_key) {
      if (suspects_a_key_) send_alone(key, own);
      if (!suspects_a_key_) points.insert(points.end(), own.begin(), own.end());
    }
    suspects_a_key_ = false;
    Json batch = {{"run_id", id_}, {"metrics", std::move(points)}};
    // Past a refused key the server's cursor stays behind, so that the next launch tries that key again.
    if (refused_.empty()) batch["tags"] = Json::array({pair_of(cursor_tag, cursor_.to_string())});
    try {
      client_.post("runs/log-batch", batch);
    } catch (const Failure& failure) {
      suspects_a_key_ = !by_key.empty() && (failure.status == 400 || failure.status == 500);
      // No refusal yet: 400 is also the answer to a NaN that an earlier, slow request has just stored.
      if (suspects_a_key_) throw Failure(500, failure.what(), failure.retry_after);
      throw;
    }
  }

  void send_alone(const std::string& key, const Json& points) {
    try {
      log("metrics", points);
      held_.note_key(key);
    } catch (const Failure& failure) {
      const bool clashes = failure.status == 500 && held_.clashes_with(key);
      if (failure.status != 400 && !clashes) throw;
      refused_.insert(key);
      notes_.warn("refused key",
                  fmt::format("the server refuses '{}', so this launch leaves it out, and other such metrics: {}", key,
                              clashes ? "its folder store cannot hold both 'a' and 'a/b'; give it a SQL store"
                                      : failure.what()));
    }
  }

  const Client& client_;
  RunDescription wanted_;
  Notes& notes_;
  bool described_ = false;
  /// The last batch was turned down, so the next goes one key at a time.
  bool suspects_a_key_ = false;
  std::set<std::string> refused_;

  /// What follows is as `connect` found it on the server, and is good until something fails.
  bool connected_ = false;
  std::string id_;
  std::string status_;
  std::map<std::string, std::string> tags_;
  HeldPoints held_;
  Cursor cursor_;
  /// The records that the cursor is known to lead to.
  std::optional<Extent> checked_;
  bool has_sent_ = false;
};

}  // namespace tenter::detail::mlflow
