// Brings a run on the server up to date with metrics.jsonl, one batch at a time.
//
// It trusts no memory of what was sent. The cursor is a tag of the run, which is sent once the server has acknowledged
// the points before it, and after any failure the run is read again. So a kill, a lost reply, an outage and a batch
// that was stored in part are all the same case.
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
  static constexpr std::size_t batch_points = 1000;
  static constexpr std::size_t batch_pairs = 100;
  static constexpr std::size_t longest_param = 6000;
  static constexpr std::size_t longest_tag = 8000;

  void connect(const Goal& goal) {
    const auto is_own_cursor = [&](const std::string& text) {
      const Cursor cursor(text);
      return cursor.is_at({}) || (file_exists(wanted_.journal) && cursor.leads_to(journal(), goal.records));
    };
    const Json run = find_run(client_, wanted_, goal.timeline.time_of(0), is_own_cursor);
    const Json& info = run.at("info");
    id_ = info.at("run_id").get<std::string>();
    status_ = info.value("status", "");
    tags_ = pairs_in(run, "tags");
    held_ = HeldPoints(id_, list_in(run.value("data", Json::object()), "metrics"));
    keys_ = keys_of(run);
    const auto cursor = tags_.find(cursor_tag);
    cursor_ = Cursor(cursor == tags_.end() ? "" : cursor->second);
    // Before anything else, since it tells this run from an empty twin.
    if (cursor == tags_.end()) send_cursor();
    checked_.reset();
    has_sent_ = false;
    say_where(info.value("experiment_id", "0"));
    if (!described_) describe(pairs_in(run, "params"));
    described_ = connected_ = true;
  }

  static RunKeys keys_of(const Json& run) {
    std::set<std::string> held;
    const Json data = run.value("data", Json::object());
    for (const char* kind : {"metrics", "params", "tags"}) {
      for (const Json& entry : list_in(data, kind)) held.insert(entry.at("key").get<std::string>());
    }
    return RunKeys(std::move(held));
  }

  void say_where(const std::string& experiment) const {
    const Server& server = client_.server();
    if (!wanted_.run_id.empty() && id_ != wanted_.run_id) {
      notes_.info("taken", "MLFLOW_RUN_ID names the run of another training, so this one has a run of its own");
    }
    const std::string page = excerpt(fmt::format("/#/experiments/{}/runs/{}", experiment, id_));
    const std::string query = server.workspace.empty() ? "" : "?workspace=" + percent_encoded(server.workspace);
    notes_.info("run", "the run is at " + server.url + server.without_secrets(page) + query);
  }

  void send_cursor() const { log("tags", Json::array({pair_of(cursor_tag, cursor_.to_string())})); }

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
    for (const HParam& tag : wanted_.tags) tags[keys_.checked(tag.name(), notes_)] = fitted(tag, longest_tag);
    for (const HParam& param : wanted_.params) {
      const std::string key = keys_.checked(param.name(), notes_);
      const std::string value = fitted(param, longest_param);
      const std::string tag = keys_.of("tenter.changed." + key);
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

  /// In batches of their own, so that a refusal costs no points. A refused batch goes again one pair at a time, so that
  /// it costs no other pair either.
  void log_pairs(const char* kind, const std::map<std::string, std::string>& pairs) const {
    for (auto pair = pairs.begin(); pair != pairs.end();) {
      Json batch = Json::array();
      for (; pair != pairs.end() && batch.size() < batch_pairs; ++pair)
        batch.push_back(pair_of(pair->first, pair->second));
      if (!refusal_of(kind, batch)) continue;
      for (const Json& one : batch) {
        const std::optional<std::string> refusal = refusal_of(kind, Json::array({one}));
        if (!refusal) continue;
        notes_.warn(kind, fmt::format("the server refuses '{}', so it is left out, and other such {}: {}",
                                      one["key"].get<std::string>(), kind, *refusal));
      }
    }
  }

  /// Sends `entries`. Nothing if the server takes them.
  std::optional<std::string> refusal_of(const char* kind, const Json& entries) const {
    try {
      log(kind, entries);
      return std::nullopt;
    } catch (const Failure& failure) {
      if (failure.status != 400) throw;
      return failure.what();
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
    for (const Point& point : cursor_.read(journal(), goal.records.size, batch_points, keys_, notes_)) {
      if (refused_.contains(point.key) || held_.has(point, client_, notes_)) continue;
      // The server would take two points for one if they had the same time as well.
      const std::int64_t time = goal.timeline.time_of(point.step) + static_cast<std::int64_t>(point.repeat);
      by_key[point.key].push_back(
          {{"key", point.key}, {"value", point.value}, {"timestamp", time}, {"step", point.step}});
    }
    if (before.to_string() == cursor_.to_string()) throw IoError("'{}' changed while it was read", wanted_.journal);

    has_sent_ = true;
    if (suspects_a_key_) {
      for (const auto& [key, points] : by_key) send_alone(key, points);
      suspects_a_key_ = false;
    } else if (!by_key.empty()) {
      send_together(by_key);
    }
    // Past a refused key the server's cursor stays behind, so that the next launch tries that key again.
    if (refused_.empty()) send_cursor();
  }

  void send_together(const std::map<std::string, Json>& by_key) {
    Json points = Json::array();
    for (const auto& [key, own] : by_key) points.insert(points.end(), own.begin(), own.end());
    try {
      log("metrics", points);
    } catch (const Failure& failure) {
      suspects_a_key_ = failure.status == 400 || failure.status == 500;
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
  RunKeys keys_;
  Cursor cursor_;
  /// The records that the cursor is known to lead to.
  std::optional<Extent> checked_;
  bool has_sent_ = false;
};

}  // namespace tenter::detail::mlflow
