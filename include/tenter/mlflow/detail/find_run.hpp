// Finds the training's run on the server, and creates it if there is none. It may be called any number of times.
//
// A run is the training's own only if the run itself shows the training's identity: in a tag if the sink created it,
// and in a parameter if MLFLOW_RUN_ID handed it over. That the server returned it from a search proves nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tenter/io/hparam.hpp"
#include "tenter/mlflow/detail/client.hpp"

namespace tenter::detail::mlflow {

inline constexpr const char* identity_tag = "tenter.run";
inline constexpr const char* cursor_tag = "tenter.cursor";

struct RunDescription {
  /// The training's own name for itself. The server picks a run's id, and the reply that tells it may get lost.
  std::string identity{};
  /// A run to take, unless another training has.
  std::string run_id{};
  /// The first of these two that is not empty says where the run is otherwise.
  std::string experiment_name{};
  std::string experiment_id{};
  std::string run_name{};
  std::vector<HParam> params{};
  std::vector<HParam> tags{};
  /// The path of metrics.jsonl.
  std::string journal{};
};

/// A run's "params" or "tags".
inline std::map<std::string, std::string> pairs_in(const Json& run, const char* kind) {
  std::map<std::string, std::string> pairs;
  if (!run.contains("data")) return pairs;
  for (const Json& pair : list_in(run["data"], kind))
    pairs[pair.at("key").get<std::string>()] = pair.value("value", "");
  return pairs;
}

inline Json pair_of(const std::string& key, const std::string& value) { return {{"key", key}, {"value", value}}; }

/// The identity of the training that the run belongs to; empty if it shows none.
inline std::string owner_of(const Json& run) {
  const std::string in_tag = pairs_in(run, "tags")[identity_tag];
  return in_tag.empty() ? pairs_in(run, "params")[identity_tag] : in_tag;
}

inline bool is_deleted(const Json& entity) { return entity.value("lifecycle_stage", "") == "deleted"; }

inline std::string find_experiment(const Client& client, const RunDescription& wanted) {
  const std::string& name = wanted.experiment_name;
  if (name.empty()) return wanted.experiment_id.empty() ? "0" : wanted.experiment_id;
  const auto look_up = [&] {
    const Json found =
        client.get("experiments/get-by-name", "experiment_name=" + percent_encoded(name)).at("experiment");
    if (is_deleted(found)) {
      throw Failure(400, fmt::format("the experiment '{}' is deleted; restore it, or name another", name));
    }
    return found.at("experiment_id").get<std::string>();
  };
  try {
    return look_up();
  } catch (const Failure& failure) {
    if (failure.status != 404) throw;
  }
  try {
    return client.post("experiments/create", {{"name", name}}).at("experiment_id").get<std::string>();
  } catch (const Failure& failure) {
    if (failure.status != 400) throw;
  }
  return look_up();  // another job of the sweep was first
}

/// Some servers ignore the filter, and list the whole experiment.
inline std::vector<Json> own_runs(const Client& client, const std::string& experiment, const std::string& identity) {
  Json request = {{"experiment_ids", Json::array({experiment})},
                  {"filter", fmt::format("tags.`{}` = '{}'", identity_tag, identity)},
                  {"run_view_type", "ALL"}};
  std::vector<Json> runs;
  for (;;) {
    const Json page = client.post("runs/search", request);
    for (const Json& run : list_in(page, "runs")) {
      if (owner_of(run) == identity) runs.push_back(run);
    }
    const Json token = page.value("next_page_token", Json());
    if (!token.is_string() || token.get<std::string>().empty() || token == request.value("page_token", Json()))
      return runs;
    request["page_token"] = token;
  }
}

/// Null if there is none. A `runs/create` that was given up for lost can still take effect after the next one: such a
/// twin has no cursor, holds nothing, and is deleted.
inline Json search_run(const Client& client, const std::string& experiment, const std::string& identity) {
  const std::vector<Json> runs = own_runs(client, experiment, identity);
  const auto has_cursor = [](const Json& run) { return pairs_in(run, "tags").contains(cursor_tag); };
  const auto holds_nothing = [&](const Json& run) {
    return !has_cursor(run) && list_in(run["data"], "metrics").empty() && list_in(run["data"], "params").empty();
  };
  const auto rank = [&](const Json& run) { return (has_cursor(run) ? 2 : 0) + (is_deleted(run.at("info")) ? 0 : 1); };
  const Json* best = nullptr;
  for (const Json& run : runs) best = best == nullptr || rank(run) > rank(*best) ? &run : best;
  for (const Json& run : runs) {
    if (&run == best || !holds_nothing(run) || is_deleted(run.at("info"))) continue;
    try {
      client.post("runs/delete", {{"run_id", run["info"].at("run_id")}});
    } catch (const Failure& failure) {
      if (!failure.is_refusal()) throw;  // an account may be allowed to report, but not to delete
    }
  }
  return best == nullptr ? Json() : *best;
}

/// Whether the text of a cursor is a place in this training's records.
using CursorCheck = std::function<bool(const std::string&)>;

/// The run that MLFLOW_RUN_ID names, or null if it is another training's: `mlflow run` sets the variable for every
/// trial of a sweep. The claim is a parameter, which cannot change, so of trials that start together one gets the run.
inline Json claim_run(const Client& client, const RunDescription& wanted, const CursorCheck& is_own_cursor) {
  const auto get = [&] { return client.get("runs/get", "run_id=" + percent_encoded(wanted.run_id)).at("run"); };
  Json run = get();
  if (owner_of(run).empty()) {
    // tenter 0.2 leaves a cursor in such a run, but no claim.
    if (!is_own_cursor(pairs_in(run, "tags")[cursor_tag])) return {};
    if (is_deleted(run.at("info"))) return run;
    try {
      client.post("runs/log-batch",
                  {{"run_id", wanted.run_id}, {"params", Json::array({pair_of(identity_tag, wanted.identity)})}});
    } catch (const Failure& failure) {
      if (failure.status != 400) throw;  // otherwise another trial was first
    }
    run = get();
  }
  return owner_of(run) == wanted.identity ? run : Json();
}

/// Returns the run's "info" and "data".
inline Json find_run(const Client& client, const RunDescription& wanted, std::int64_t start_time,
                     const CursorCheck& is_own_cursor) {
  Json run = wanted.run_id.empty() ? Json() : claim_run(client, wanted, is_own_cursor);
  if (run.is_null()) {
    const std::string experiment = find_experiment(client, wanted);
    run = search_run(client, experiment, wanted.identity);
    const Json request = {{"experiment_id", experiment},
                          {"run_name", wanted.run_name},
                          {"start_time", start_time},
                          {"tags", Json::array({pair_of(identity_tag, wanted.identity)})}};
    if (run.is_null()) run = client.post("runs/create", request).at("run");
  }
  if (is_deleted(run.at("info"))) throw Failure(400, "the run is deleted; restore it, or name another experiment");
  return run;
}

}  // namespace tenter::detail::mlflow
