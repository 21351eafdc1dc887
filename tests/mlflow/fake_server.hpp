// An MLflow server in memory. Like the folder store it appends whatever it is sent, so every doubled point shows.
#pragma once

#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tenter/mlflow.hpp"

namespace fake_mlflow {
using namespace tenter::detail::mlflow;

/// Sets variables while it lives, and hides the others that the sink reads. The names of MLFLOW_* lack that prefix.
class Variables {
 public:
  explicit Variables(const std::map<std::string, std::string>& values = {}) {
    const auto set = [&](const std::string& name, const char* key, const char* otherwise = "") {
      before_[name] = variable(name.c_str());
      setenv(name.c_str(), values.contains(key) ? values.at(key).c_str() : otherwise, 1);
    };
    for (const char* suffix :
         {"TRACKING_URI", "TRACKING_USERNAME", "TRACKING_PASSWORD", "TRACKING_TOKEN", "RUN_ID", "EXPERIMENT_NAME",
          "EXPERIMENT_ID", "HTTP_REQUEST_TIMEOUT", "TRACKING_INSECURE_TLS", "TRACKING_SERVER_CERT_PATH", "WORKSPACE"}) {
      set(std::string("MLFLOW_") + suffix, suffix);
    }
    for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) set(name, name);
    set("HOME", "HOME", "/nonexistent");
  }
  Variables(const Variables&) = delete;
  Variables& operator=(const Variables&) = delete;
  ~Variables() {
    for (const auto& [name, value] : before_)
      value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }

 private:
  std::map<std::string, std::string> before_;
};

struct Run {
  std::string experiment;
  std::string status = "RUNNING";
  bool deleted = false;
  std::map<std::string, std::string> params{};
  std::map<std::string, std::string> tags{};
  std::vector<Json> points{};
};

/// Touch its fields between launches, or through `wait_until`.
class FakeServer : public Transport {
 public:
  Reply send(const Server& server, const std::string& path, const std::string& json) override {
    std::unique_lock lock(mutex_);
    const std::string route = path.substr(16, path.find('?') - 16);
    routes.push_back(route);
    authorization = server.authorization;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !hangs || cancelled_; });
    if (cancelled_) return {0, "cancelled"};
    const Json request = json.empty() ? query_of(path) : Json::parse(json);
    if (const auto reply = before ? before(route, request) : std::nullopt) return *reply;
    const Reply reply = serve(route, request);
    return loses_reply && loses_reply(route) ? Reply{0, "the reply was lost"} : reply;
  }

  void cancel() override {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    changed_.notify_all();
  }
  void expect_launch() { cancelled_ = false; }

  void wait_until(const std::function<bool()>& ready) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, ready);
  }

  static Reply error(long status, const std::string& message) {
    return {status, Json{{"error_code", "ANY"}, {"message", message}}.dump()};
  }

  std::vector<Run> runs;
  std::vector<std::string> experiments{"Default"};
  std::vector<std::string> routes;
  std::string authorization;
  bool hangs = false;
  /// Otherwise a search lists every run, in pages of one.
  bool heeds_filters = true;
  /// What it returns is the reply, and the request has no effect.
  std::function<std::optional<Reply>(const std::string& route, const Json& request)> before;
  /// Asked once the request has had its effect.
  std::function<bool(const std::string& route)> loses_reply;

 private:
  static Reply ok(const Json& body = Json::object()) { return {200, body.dump()}; }

  static Json query_of(const std::string& path) {
    Json query;
    for (std::size_t start = path.find('?'); start != std::string::npos; start = path.find('&', start + 1)) {
      const std::size_t sign = path.find('=', start);
      const std::string value = path.substr(sign + 1, path.find('&', sign) - sign - 1);
      const CurlText decoded(curl_easy_unescape(nullptr, value.c_str(), 0, nullptr), &curl_free);
      query[path.substr(start + 1, sign - start - 1)] = decoded.get();
    }
    return query;
  }

  Json shown(std::size_t number) const {
    const Run& run = runs.at(number);
    Json data = Json::object();
    std::map<std::string, Json> newest;
    for (const Json& point : run.points) {
      Json& kept = newest[point["key"].get<std::string>()];
      if (kept.is_null() || kept["step"] <= point["step"]) kept = point;
    }
    for (const auto& [key, point] : newest) data["metrics"].push_back(point);
    for (const auto& [key, value] : run.params) data["params"].push_back(pair_of(key, value));
    for (const auto& [key, value] : run.tags) data["tags"].push_back(pair_of(key, value));
    const Json info = {{"run_id", std::to_string(number)},
                       {"experiment_id", run.experiment},
                       {"status", run.status},
                       {"lifecycle_stage", run.deleted ? "deleted" : "active"}};
    return {{"info", info}, {"data", data}};
  }

  Reply serve(const std::string& route, const Json& request) {
    const auto text = [&](const char* name) { return request.at(name).get<std::string>(); };
    if (route == "experiments/create") experiments.push_back(text("name"));
    if (route.starts_with("experiments/")) {
      const auto found =
          std::find(experiments.begin(), experiments.end(), request.value("experiment_name", experiments.back()));
      const Json id = {{"experiment_id", std::to_string(found - experiments.begin())}};
      return found == experiments.end() ? error(404, "none")
                                        : ok(route.ends_with("create") ? id : Json{{"experiment", id}});
    }
    if (route == "runs/search" && !heeds_filters) return list(std::stoul(request.value("page_token", "0")));
    if (route == "runs/search") return search(request["experiment_ids"][0].get<std::string>(), text("filter"));
    if (route == "runs/create") {
      runs.push_back({.experiment = text("experiment_id"), .tags = {{"mlflow.runName", text("run_name")}}});
      log(runs.back(), request);
      return ok({{"run", shown(runs.size() - 1)}});
    }
    const std::size_t number = std::stoul(text("run_id"));
    if (number >= runs.size()) return error(404, "no such run");
    Run& run = runs[number];
    if (route == "runs/get") return ok({{"run", shown(number)}});
    if (route == "runs/log-batch") return log(run, request);
    if (route == "metrics/get-history") return history(run, text("metric_key"), request.value("page_token", "=0"));
    if (route == "runs/update") run.status = text("status");
    if (route == "runs/delete") run.deleted = true;
    return ok();
  }

  Reply list(std::size_t number) const {
    Json page = Json::object();
    if (number < runs.size()) page["runs"].push_back(shown(number));
    if (number + 1 < runs.size()) page["next_page_token"] = std::to_string(number + 1);
    return ok(page);
  }

  Reply search(const std::string& experiment, const std::string& filter) const {
    Json found = Json::object();
    for (std::size_t i = 0; i < runs.size(); ++i) {
      const auto tag = runs[i].tags.find("tenter.run");
      if (runs[i].experiment != experiment || tag == runs[i].tags.end()) continue;
      if (filter == "tags.`tenter.run` = '" + tag->second + "'") found["runs"].push_back(shown(i));
    }
    return ok(found);
  }

  static Reply log(Run& run, const Json& batch) {
    const std::size_t params = list_in(batch, "params").size();
    const std::size_t tags = list_in(batch, "tags").size();
    if (params > 100 || tags > 100 || params + tags + list_in(batch, "metrics").size() > 1000)
      return error(400, "many");
    for (const Json& param : list_in(batch, "params")) {
      const auto kept = run.params.emplace(param["key"].get<std::string>(), param["value"].get<std::string>()).first;
      if (kept->second != param["value"]) return error(400, "a param cannot change");
    }
    for (const Json& point : list_in(batch, "metrics")) run.points.push_back(point);
    for (const Json& tag : list_in(batch, "tags"))
      run.tags[tag["key"].get<std::string>()] = tag["value"].get<std::string>();
    return ok();
  }

  /// In pages of 7.
  static Reply history(const Run& run, const std::string& key, const std::string& token) {
    Json page = Json::object();
    for (std::size_t i = std::stoul(token.substr(1)); i < run.points.size(); ++i) {
      if (run.points[i]["key"] != key) continue;
      if (list_in(page, "metrics").size() == 7) return page["next_page_token"] = "=" + std::to_string(i), ok(page);
      page["metrics"].push_back(run.points[i]);
    }
    return ok(page);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool cancelled_ = false;
};

}  // namespace fake_mlflow
