// The default curves of what a run costs: its memory, and the speed of the work that the program counts for itself.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "tenter/core/clock.hpp"
#include "tenter/core/declarations.hpp"
#include "tenter/core/metrics.hpp"

namespace tenter::detail {

/// Memory is the chief's, in MiB. A run on a `ManualClock` is to repeat bit for bit, and so records none.
class CostCurves {
 public:
  static void declare(Declarations& declarations) {
    declarations.mirrors(memory_tag);
    declarations.mirrors(device_memory_tag);
  }

  void start_window(const Metrics& metrics);
  /// For the window that has lasted `seconds`. Every worker is taken to count as much as this one.
  void publish(Metrics& metrics, const Clock& clock, double seconds, int workers);

 private:
  static constexpr std::string_view memory_tag = "system/memory";
  static constexpr std::string_view device_memory_tag = "system/device_memory";

  struct Unit {
    std::string tag{};
    double count_before_window = 0;
  };

  std::map<std::string, Unit> units_;
  Seconds next_search_for_device_ = Seconds::min();
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/os/machine.hpp"

namespace tenter::detail {

TENTER_BODY void CostCurves::start_window(const Metrics& metrics) {
  for (const auto& [name, count] : metrics.counts()) units_[name].count_before_window = count;
}

TENTER_BODY void CostCurves::publish(Metrics& metrics, const Clock& clock, double seconds, int workers) {
  for (const auto& [name, count] : metrics.counts()) {
    Unit& unit = units_[name];
    if (unit.tag.empty()) unit.tag = name + "/sec";
    if (seconds > 0)
      metrics.scalar(unit.tag, (count - unit.count_before_window) * workers / seconds, MetricOrigin::training);
  }
  if (dynamic_cast<const ManualClock*>(&clock) != nullptr) return;
  const auto publish_bytes = [&](std::string_view tag, std::optional<std::uint64_t> bytes) {
    if (bytes) metrics.scalar(tag, static_cast<double>(*bytes) / (1U << 20U), MetricOrigin::training);
  };
  publish_bytes(memory_tag, resident_memory());
  // Looking for a driver that is not loaded searches the disk.
  if (clock.now() < next_search_for_device_) return;
  const std::optional<std::uint64_t> on_device = device_memory();
  publish_bytes(device_memory_tag, on_device);
  if (!on_device) next_search_for_device_ = clock.now() + Seconds(10);
}

}  // namespace tenter::detail

#endif
