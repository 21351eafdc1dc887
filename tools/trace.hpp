// What the launches of a rehearsal have left. core/engine/rehearsal.hpp describes the file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tool {

/// In the order in which a step comes by them.
enum class Kind { batch, value, rate, weight, state, metric };
using EntryName = std::pair<Kind, std::string>;

struct Fingerprint {
  std::uint64_t digest = 0;
  bool is_real = false;
  double norm = 0;
  std::vector<double> samples{};
};

/// How far two values are apart, relative to their size: 0 if they are equal, and 1 if nothing can be said.
double distance(const Fingerprint& a, const Fingerprint& b);

/// One hooked run. A step has several if it accumulates, or makes several updates.
struct TracedRun {
  /// The step that this run has made, or works towards.
  std::int64_t step_in_work() const { return made_update ? step : step + 1; }

  std::int64_t step = 0;
  bool made_update = false;
  /// These two are 0 where there is none, or it is not known.
  std::int64_t epoch = 0;
  std::int64_t steps_per_epoch = 0;
  /// Whether a checkpoint can follow it.
  bool ends_pass = false;
  std::map<EntryName, Fingerprint> entries{};
};

struct Trace {
  enum class Ending { none, paused, ended, refused };

  /// Adds the file of one launch, if it has left one.
  void add_launch(const std::string& path);
  std::int64_t last_run() const { return runs.empty() ? 0 : runs.rbegin()->first; }

  /// By their numbers, from 1.
  std::map<std::int64_t, TracedRun> runs{};
  /// The runs after which a launch has resumed.
  std::vector<std::int64_t> resumes{};

  // Of the newest launch
  bool has_started = false;
  bool was_restored = false;
  Ending ending = Ending::none;
  std::string refusal{};
};

}  // namespace tool
