// Finds where the traces of a rehearsal first differ, and says what that points to.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "trace.hpp"

namespace tool {

/// The first run in which two traces differ.
struct Difference {
  /// The middle one among those of the entries.
  double typical_distance() const;

  std::int64_t run = 0;
  /// The `distance` of each entry that differs. Empty if one of the traces ends before this run.
  std::map<EntryName, double> entries{};
};

/// What two unbroken runs show: the measure for a resumed one.
class Control {
 public:
  Control(const Trace& first, const Trace& second);

  /// Empty if they agree.
  const std::optional<Difference>& own_difference() const { return own_difference_; }
  /// Published values that differ although the state agrees, as those of a clock do. They are not compared.
  const std::set<EntryName>& unrepeatable() const { return unrepeatable_; }

  /// If the unbroken runs agree, any difference counts. Otherwise only one that is far larger than theirs.
  std::optional<Difference> find_difference(const Trace& resumed) const;

 private:
  /// For each run, the largest distance that the entry has had so far.
  using Noise = std::map<EntryName, std::vector<double>>;

  void measure_noise(const Trace& second);
  bool exceeds_noise(const EntryName& name, std::int64_t run, double distance) const;

  const Trace& first_;
  std::optional<Difference> own_difference_;
  std::set<EntryName> unrepeatable_;
  Noise noise_;
  /// For each run, the middle one among the entries' noise.
  std::vector<double> typical_noise_;
};

/// Lines on what differs, what that points to, and what to do.
std::vector<std::string> diagnosis(const Difference& difference, const Trace& unbroken, const Trace& resumed);

}  // namespace tool
