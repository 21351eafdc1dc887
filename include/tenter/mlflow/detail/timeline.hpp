// When each step's records were made, which MLflow asks for and metrics.jsonl does not say.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/state.hpp"

namespace tenter::detail::mlflow {

inline std::int64_t milliseconds(Seconds time) { return static_cast<std::int64_t>(time.count() * 1000); }

/// One mark a second at most. It is saved with each checkpoint, so a point that is sent late or twice carries the time
/// that it would have had at first. To stay small, it keeps ever fewer of the old marks.
class Timeline {
 public:
  void note(std::int64_t step, Seconds wall_time) {
    constexpr std::size_t most = 2048;
    const std::int64_t time = milliseconds(wall_time);
    if (!steps_.empty() && (step <= steps_.back() || time < times_.back() + 1000)) return;
    for (std::vector<std::int64_t>* column : {&steps_, &times_}) {
      column->reserve(most);
      if (column->size() < most) continue;
      for (std::size_t i = 0; i < most / 4; ++i) (*column)[i] = (*column)[2 * i];
      column->erase(column->begin() + most / 4, column->begin() + most / 2);
    }
    steps_.push_back(step);
    times_.push_back(time);
  }

  bool empty() const { return steps_.empty(); }
  /// In Unix milliseconds. It must not be empty.
  std::int64_t time_of(std::int64_t step) const {
    const auto after = std::upper_bound(steps_.begin() + 1, steps_.end(), step);
    return times_.at(static_cast<std::size_t>(after - steps_.begin()) - 1);
  }

  void state(State& state) {
    state("steps", steps_);
    state("times", times_);
  }

 private:
  std::vector<std::int64_t> steps_;
  std::vector<std::int64_t> times_;
};

}  // namespace tenter::detail::mlflow
