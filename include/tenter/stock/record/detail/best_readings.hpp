// The best reading of each metric that is known to fall or to rise.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "tenter/core/metrics.hpp"
#include "tenter/stock/mode.hpp"

namespace tenter::detail {

class BestReadings {
 public:
  void add(std::span<const MetricRecord> records, const Declarations& declarations);
  std::map<std::string, MetricReading> all() const;
  void clear() { tags_.clear(); }
  void state(State& state);

 private:
  struct Tag {
    bool is_judged = false;
    std::optional<Mode> mode{};
    std::optional<MetricReading> best{};
  };

  std::map<std::string, Tag, std::less<>> tags_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/core/detail/machine_tags.hpp"

namespace tenter::detail {

TENTER_BODY void BestReadings::add(std::span<const MetricRecord> records, const Declarations& declarations) {
  for (const MetricRecord& record : records) {
    if (record.kind != MetricKind::scalar || measures_machine(record.tag) || !all_finite(record.value)) continue;
    const auto found = tags_.find(record.tag);
    Tag& tag = found != tags_.end() ? found->second : tags_[std::string(record.tag)];
    if (!tag.is_judged) tag.mode = known_direction(record.tag, declarations);
    tag.is_judged = true;
    if (!tag.mode || (tag.best && !beats(*tag.mode, record.value, tag.best->value))) continue;
    tag.best = MetricReading{.value = record.value, .step = record.step};
  }
}

TENTER_COLD_BODY std::map<std::string, MetricReading> BestReadings::all() const {
  std::map<std::string, MetricReading> readings;
  for (const auto& [name, tag] : tags_) {
    if (tag.best) readings[name] = *tag.best;
  }
  return readings;
}

TENTER_COLD_BODY void BestReadings::state(State& state) {
  StateDict saved;
  if (!state.restoring()) {
    for (const auto& [name, best] : all()) {
      saved[name] = Tensor::of<double>({2}, {best.value, static_cast<double>(best.step)});
    }
  }
  state("readings", saved);
  if (!state.restoring()) return;
  clear();
  for (const auto& [name, fields] : saved) {
    tags_[name].best = MetricReading{.value = fields.at(0), .step = static_cast<std::int64_t>(fields.at(1))};
  }
}

}  // namespace tenter::detail

#endif
