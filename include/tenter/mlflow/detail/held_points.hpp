// Knows which points a run on the server has already. None can be deleted or replaced, so none may be sent twice.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "tenter/mlflow/detail/cursor.hpp"

namespace tenter::detail::mlflow {

class HeldPoints {
 public:
  HeldPoints() = default;
  /// `newest` is the server's point of the highest step for each key. Only up to that step need a history be read.
  HeldPoints(std::string run_id, const Json& newest) : run_id_(std::move(run_id)) {
    for (const Json& point : newest) keys_[point.at("key").get<std::string>()].last_step = integer_in(point, "step");
  }

  /// Ask in the order of the journal. Warns if the server's point has another value.
  bool has(const Point& point, const Client& client, Notes& notes) {
    const auto found = keys_.find(point.key);
    if (found == keys_.end() || point.step > found->second.last_step) return false;
    Key& key = found->second;
    if (point.step < key.first_step) read_history(point, key, client);
    const std::vector<Json>& values = key.values[point.step];
    if (point.repeat >= values.size()) return false;
    if (std::none_of(values.begin(), values.end(),
                     [&](const Json& value) { return as_stored(value) == as_stored(point.value); })) {
      notes.warn("redone", fmt::format("'{}' has another value at step {} than the one that was sent before. No point "
                                       "can be replaced, so for steps that were done again the server keeps the first",
                                       point.key, point.step));
    }
    return true;
  }

  /// Whether the server's folder store would need one path both as a file and as a folder, as for "a" and "a/b".
  bool clashes_with(const std::string& key) const {
    if (keys_.contains(key)) return false;
    for (std::size_t slash = key.find('/'); slash != std::string::npos; slash = key.find('/', slash + 1)) {
      if (keys_.contains(key.substr(0, slash))) return true;
    }
    const auto first_within = keys_.lower_bound(key + "/");
    return first_within != keys_.end() && first_within->first.starts_with(key + "/");
  }
  void note_key(const std::string& key) { keys_[key]; }

 private:
  struct Key {
    std::int64_t last_step = std::numeric_limits<std::int64_t>::min();
    /// `values` has the server's points from this step on.
    std::int64_t first_step = std::numeric_limits<std::int64_t>::max();
    std::map<std::int64_t, std::vector<Json>> values;
  };

  /// SQL stores keep infinity as the largest double.
  static Json as_stored(const Json& value) {
    constexpr double largest = std::numeric_limits<double>::max();
    return value == "Infinity" ? Json(largest) : value == "-Infinity" ? Json(-largest) : value;
  }

  void read_history(const Point& from, Key& key, const Client& client) const {
    // Without `max_results` the server sends no points at all.
    const std::string query =
        fmt::format("run_id={}&metric_key={}&max_results=25000", percent_encoded(run_id_), percent_encoded(from.key));
    key.values.clear();
    std::string token;
    do {
      const Json page = client.get("metrics/get-history", token.empty() ? query : query + "&page_token=" + token);
      for (const Json& point : list_in(page, "metrics")) {
        const std::int64_t step = integer_in(point, "step");
        if (step >= from.step) key.values[step].push_back(point.value("value", Json(0)));
      }
      token = percent_encoded(page.value("next_page_token", ""));
    } while (!token.empty());
    key.first_step = from.step;
  }

  std::string run_id_;
  std::map<std::string, Key> keys_;
};

}  // namespace tenter::detail::mlflow
