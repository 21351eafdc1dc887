#include "comparison.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "text.hpp"

namespace tool {
namespace {

/// Those that only tell about a step, and decide no later one.
bool is_report(Kind kind) { return kind == Kind::value || kind == Kind::metric; }

double median_of(std::vector<double> numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers.empty() ? 0 : numbers[numbers.size() / 2];
}

/// A report that only one has is no difference, since a resume runs the code above the inner loop again.
std::map<EntryName, double> distances_between(const TracedRun& a, const TracedRun& b) {
  std::map<EntryName, double> distances;
  for (const auto& [name, print] : a.entries) {
    const auto other = b.entries.find(name);
    const double apart = other != b.entries.end() ? distance(print, other->second) : is_report(name.first) ? 0 : 1;
    if (apart > 0) distances[name] = apart;
  }
  for (const auto& [name, print] : b.entries) {
    if (!is_report(name.first) && !a.entries.contains(name)) distances[name] = 1;
  }
  if (a.step != b.step) distances[{Kind::state, "the step"}] = 1;
  if (a.epoch != b.epoch) distances[{Kind::state, "the epoch"}] = 1;
  return distances;
}

template <class Counts>
std::optional<Difference> first_difference(const Trace& a, const Trace& b, Counts counts) {
  for (const auto& [number, run] : a.runs) {
    const auto other = b.runs.find(number);
    if (other == b.runs.end()) return Difference{number};
    Difference difference{number};
    for (const auto& [name, apart] : distances_between(run, other->second)) {
      if (counts(name, number, apart)) difference.entries[name] = apart;
    }
    if (!difference.entries.empty()) return difference;
  }
  return b.last_run() > a.last_run() ? std::optional(Difference{a.last_run() + 1}) : std::nullopt;
}

bool names_loss(const std::string& name) { return name.find("loss") != std::string::npos; }

/// Reads the entries of the run in which two traces differ.
class Findings {
 public:
  Findings(const Difference& difference, const TracedRun& unbroken, const TracedRun& resumed)
      : difference_(difference), unbroken_(unbroken), resumed_(resumed) {}

  std::vector<std::string> differing(Kind kind) const {
    std::vector<std::string> names;
    for (const auto& [name, apart] : difference_.entries) {
      if (name.first == kind) names.push_back(name.second);
    }
    return names;
  }

  /// As in "the batch and the loss are the same, and ", of what has been seen.
  std::string same_so_far(bool includes_loss) const {
    bool has_batch = false;
    bool has_loss = false;
    for (const auto& [name, print] : unbroken_.entries) {
      has_batch = has_batch || name.first == Kind::batch;
      has_loss = has_loss || (includes_loss && name.first == Kind::value && names_loss(name.second));
    }
    if (has_batch && has_loss) return "the batch and the loss are the same, and ";
    return has_batch ? "the batch is the same, and " : has_loss ? "the loss is the same, and " : "";
  }

  /// As in "'loss' differs (0.5, not 0.4)".
  std::string contrast(const EntryName& name) const {
    const auto before = unbroken_.entries.find(name);
    const auto now = resumed_.entries.find(name);
    const bool is_number = before != unbroken_.entries.end() && now != resumed_.entries.end() &&
                           before->second.samples.size() == 1 && now->second.samples.size() == 1;
    if (!is_number) return fmt::format("'{}' differs", name.second);
    const auto shown = [&](int digits, double value) { return fmt::format("{:.{}g}", value, digits); };
    const int digits = shown(6, now->second.samples[0]) == shown(6, before->second.samples[0]) ? 17 : 6;
    return fmt::format("'{}' differs ({}, not {})", name.second, shown(digits, now->second.samples[0]),
                       shown(digits, before->second.samples[0]));
  }

 private:
  const Difference& difference_;
  const TracedRun& unbroken_;
  const TracedRun& resumed_;
};

constexpr const char* how_to_track =
    R"(add it before the loop: track(loop, "name", object), or on a graph track(trainer, "name", object))";

}  // namespace

double Difference::typical_distance() const {
  std::vector<double> distances;
  for (const auto& [name, apart] : entries) distances.push_back(apart);
  return entries.empty() ? 1 : median_of(std::move(distances));
}

Control::Control(const Trace& first, const Trace& second) : first_(first) {
  own_difference_ = first_difference(
      first, second, [](const EntryName& name, std::int64_t, double) { return !is_report(name.first); });
  measure_noise(second);
  for (const auto& [name, noise] : noise_) {
    if (is_report(name.first)) unrepeatable_.insert(name);
  }
}

void Control::measure_noise(const Trace& second) {
  const auto length = static_cast<std::size_t>(first_.last_run() + 1);
  for (const auto& [number, run] : first_.runs) {
    if (!second.runs.contains(number)) break;
    for (const auto& [name, apart] : distances_between(run, second.runs.at(number))) {
      noise_[name].resize(length);
      noise_[name][number] = apart;
    }
  }
  typical_noise_.resize(length);
  for (std::size_t run = 1; run < length; ++run) {
    std::vector<double> all;
    for (auto& [name, noise] : noise_) {
      noise[run] = std::max(noise[run], noise[run - 1]);
      if (!is_report(name.first)) all.push_back(noise[run]);
    }
    typical_noise_[run] = median_of(std::move(all));
  }
}

/// Rounding grows by leaps, and in another run a leap may come a little sooner. So the noise is that of later runs.
bool Control::exceeds_noise(const EntryName& name, std::int64_t run, double distance) const {
  constexpr std::int64_t runs_ahead = 10;
  constexpr double factor = 100;
  constexpr double least_distance = 1e-5;
  const std::int64_t later = std::min(run + runs_ahead, first_.last_run());
  const auto own = noise_.find(name);
  const double noise = std::max(typical_noise_[later], own != noise_.end() ? own->second[later] : 0);
  return distance > std::max(factor * noise, least_distance);
}

std::optional<Difference> Control::find_difference(const Trace& resumed) const {
  if (!own_difference_) {
    return first_difference(first_, resumed,
                            [&](const EntryName& name, std::int64_t, double) { return !unrepeatable_.contains(name); });
  }
  auto found = first_difference(first_, resumed, [&](const EntryName& name, std::int64_t run, double apart) {
    return !is_report(name.first) && exceeds_noise(name, run, apart);
  });
  if (!found || found->entries.empty()) return std::nullopt;  // rounding may move the step at which a run stops
  for (const auto& [name, apart] : distances_between(first_.runs.at(found->run), resumed.runs.at(found->run))) {
    if (exceeds_noise(name, found->run, apart)) found->entries[name] = apart;
  }
  return found;
}

std::vector<std::string> diagnosis(const Difference& difference, const Trace& unbroken, const Trace& resumed) {
  if (difference.entries.empty()) {
    return {fmt::format("the resumed run ends {} than the unbroken one: the decision to stop depends on state that is "
                        "not tracked",
                        resumed.last_run() < unbroken.last_run() ? "sooner" : "later"),
            "(a counter or a best score)", how_to_track};
  }
  const Findings findings(difference, unbroken.runs.at(difference.run), resumed.runs.at(difference.run));
  if (const auto feeds = findings.differing(Kind::batch); !feeds.empty()) {
    return {fmt::format("the batch differs{}: the data or its order depends on state that is not tracked",
                        feeds[0].empty() ? "" : ", in " + format_names(feeds, 3)),
            "(a generator, a shuffled index, a buffer or an environment)", how_to_track,
            "an index that is shuffled in place takes StateScope::random as a fourth argument"};
  }
  const std::vector<std::string> values = findings.differing(Kind::value);
  if (const auto loss = std::find_if(values.begin(), values.end(), names_loss); loss != values.end()) {
    return {fmt::format("{}{}: the step reads state that is not tracked", findings.same_so_far(false),
                        findings.contrast({Kind::value, *loss})),
            "(a weight, a generator, or data that the step picks for itself)", how_to_track};
  }
  if (const auto rates = findings.differing(Kind::rate); !rates.empty()) {
    return {fmt::format("{}{}: what sets the rate is not tracked", findings.same_so_far(true),
                        findings.contrast({Kind::rate, rates[0]})),
            "(a scheduler or its counter)",
            "add track(loop, \"scheduler\", scheduler), compute the rate from trainer.step(), or use a schedule:",
            "trainer.add<tenter::HyperParamSetterWithFunc>({.factor = tenter::step_decay(STEPS, FACTOR)});"};
  }
  for (const Kind kind : {Kind::weight, Kind::state}) {
    const std::vector<std::string> names = findings.differing(kind);
    if (names.empty()) continue;
    return {fmt::format("{}{}: the update depends on state that is not tracked", findings.same_so_far(true),
                        findings.contrast({kind, names[0]})),
            "(an optimizer, a scheduler or a counter)", how_to_track};
  }
  return {fmt::format("the state is the same, and {}: it is computed from something that is not tracked",
                      findings.contrast(difference.entries.begin()->first)),
          "(a running sum or a counter)", how_to_track};
}

}  // namespace tool
