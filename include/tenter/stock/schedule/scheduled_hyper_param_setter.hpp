// Sets a hyperparameter from a list of points.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/stock/schedule/detail/schedule_setter.hpp"

namespace tenter {

struct ScheduledHyperParamSetterOptions {
  /// By default, the learning rate.
  HyperParam param{};
  /// In any order. A point (n, value) takes effect once n epochs have finished, so 0 is before training.
  std::vector<std::pair<std::int64_t, double>> schedule{};
  /// Interpolates between the points.
  bool linear = false;
  /// The points count steps.
  bool step_based = false;
  /// A run that starts past some points takes the value in force there.
  bool set_at_beginning = true;
  /// The values multiply the parameter, in place of replacing it.
  bool as_factor = false;
};

/// Before the first point and after the last, the parameter is left alone.
///
/// It acts only when its value changes, so two can cover different stretches of a run.
template <class B = Graph>
class ScheduledHyperParamSetter : public detail::ScheduleSetter<B> {
 public:
  using Options = ScheduledHyperParamSetterOptions;
  explicit ScheduledHyperParamSetter(Options options)
      : detail::ScheduleSetter<B>(options.param, options.step_based, options.as_factor), options_(std::move(options)) {
    auto& points = options_.schedule;
    if (points.empty()) throw ValueError("ScheduledHyperParamSetter: the schedule is empty");
    for (const auto& [position, value] : points) {
      if (position >= 0 && all_finite(value)) continue;
      throw ValueError("ScheduledHyperParamSetter: ({}, {}) is not a count and a finite value", position, value);
    }
    std::sort(points.begin(), points.end());
    const auto twice = std::adjacent_find(points.begin(), points.end(),
                                          [](const auto& a, const auto& b) { return a.first == b.first; });
    if (twice != points.end()) throw ValueError("ScheduledHyperParamSetter: there are two points at {}", twice->first);
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override {
    detail::ScheduleSetter<B>::state(state);
    state.setting("schedule", schedule_text());
    state.setting("linear", options_.linear);
  }

 private:
  std::string schedule_text() const {
    std::string points;
    for (const auto& [position, value] : options_.schedule) {
      points += fmt::format("{}({}, {})", points.empty() ? "" : ", ", position, value);
    }
    return "[" + points + "]";
  }

  auto first_after(std::int64_t position) const {
    return std::partition_point(options_.schedule.begin(), options_.schedule.end(),
                                [&](const auto& point) { return point.first <= position; });
  }

  std::optional<double> value_at(std::int64_t position) const override {
    const auto next = first_after(position);
    if (next == options_.schedule.begin()) return std::nullopt;
    const auto [start, value] = *std::prev(next);
    if (!options_.linear || next == options_.schedule.end()) return value;
    const double part = static_cast<double>(position - start) / static_cast<double>(next->first - start);
    return value + part * (next->second - value);
  }

  bool catches_up_at(std::int64_t position) const override {
    const auto next = first_after(position);
    if (options_.set_at_beginning || next == options_.schedule.begin()) return true;
    return std::prev(next)->first == position || (options_.linear && next != options_.schedule.end());
  }

  bool is_list() const override { return true; }
  bool is_piecewise() const override { return !options_.linear; }

  Options options_;
};

}  // namespace tenter
