// The text of run.json, which docs/tool.md describes. No run resumes from it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/launch.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/core/outcome.hpp"
#include "tenter/io/hparam.hpp"

namespace tenter::detail {

inline constexpr const char* run_json_name = "run.json";

struct RunSummary {
  /// Empty while the run goes on.
  std::optional<Outcome> outcome{};
  std::int64_t step = 0;
  std::optional<std::int64_t> epoch{};
  std::optional<std::int64_t> max_steps{};
  std::optional<std::int64_t> max_epoch{};
  std::optional<std::int64_t> steps_per_epoch{};
  /// Where the limits will end the run. Under `max_epoch` it is an estimate, since not every pass is an update.
  std::optional<std::int64_t> last_step{};
  std::map<std::string, MetricReading> newest{};
  std::map<std::string, MetricReading> best{};
  std::vector<HParam> hparams{};

  // This launch
  LaunchFacts launch{};
  std::int64_t first_step = 0;
  Seconds started{};
  Seconds updated{};
};

/// What a launch takes over from the file that it finds.
struct EarlierRunJson {
  /// True for a file of that name that tenter has not written.
  bool is_foreign = false;
  /// Empty if there is no file.
  std::string state{};
  /// Each as one line of JSON.
  std::vector<std::string> launches{};
};

/// "finished", "stopped" (on request), "preempted", "diverged" or "failed".
std::string_view state_name(Reason reason);
std::string run_json(const RunSummary& run, const std::vector<std::string>& earlier_launches);
EarlierRunJson read_run_json(const std::string& folder);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <span>

#include "tenter/os/file.hpp"
#include "tenter/os/machine.hpp"

namespace tenter::detail {

// The file is read back by its lines, since a JSON library would add seconds to every user's build.
inline constexpr std::string_view run_json_mark = R"("tenter_run": )";
inline constexpr std::string_view state_line_start = R"(  "state": ")";
inline constexpr std::string_view launch_line_start = R"(    {"state": ")";

TENTER_COLD_BODY std::string_view state_name(Reason reason) {
  return reason == Reason::end_of_input ? "finished" : reason == Reason::requested ? "stopped" : to_string(reason);
}

TENTER_COLD inline std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

inline std::string json_integer(std::optional<std::int64_t> number) {
  return number ? std::to_string(*number) : "null";
}

/// Adds a line to the members of an object at the second level.
TENTER_COLD inline void add_json_member(std::string& members, std::string_view name, const std::string& value) {
  members += fmt::format("{}\n    {}: {}", members.empty() ? "" : ",", json_string(name), value);
}

TENTER_COLD inline std::string json_readings(const std::map<std::string, MetricReading>& readings) {
  std::string members;
  for (const auto& [tag, reading] : readings) {
    std::string value;
    append_number(value, reading.value, "\"");
    add_json_member(members, tag, fmt::format(R"({{"step": {}, "value": {}}})", reading.step, value));
  }
  return members;
}

TENTER_COLD_BODY std::string run_json(const RunSummary& run, const std::vector<std::string>& earlier_launches) {
  const std::string_view state = run.outcome ? state_name(run.outcome->reason) : "running";
  const std::string why = run.outcome ? json_string(to_string(*run.outcome)) : "null";
  std::string text = fmt::format("{{\n  {}1,\n{}{}\",\n  \"why\": {},\n  \"step\": {},\n  \"epoch\": {},\n",
                                 run_json_mark, state_line_start, state, why, run.step, json_integer(run.epoch));
  text += fmt::format(R"(  "limits": {{"max_steps": {}, "max_epoch": {}, "steps_per_epoch": {}, "last_step": {}}},)",
                      json_integer(run.max_steps), json_integer(run.max_epoch), json_integer(run.steps_per_epoch),
                      json_integer(run.last_step));

  const auto add_object = [&](const char* name, const std::string& members) {
    text += fmt::format("\n  \"{}\": {{{}{}}},", name, members, members.empty() ? "" : "\n  ");
  };
  std::string hparams;
  for (const HParam& each : run.hparams) {
    add_json_member(hparams, each.name(), each.is_text() ? json_string(each.text()) : each.text());
  }
  std::string settings;
  for (const auto& [name, value] : run.launch.settings) add_json_member(settings, name, json_string(value));
  add_object("newest", json_readings(run.newest));
  add_object("best", json_readings(run.best));
  add_object("hparams", hparams);
  add_object("settings", settings);

  text += "\n  \"launches\": [\n";
  for (const std::string& line : earlier_launches) text += line + ",\n";
  std::string changes;
  for (const std::string& change : run.launch.changes) changes += (changes.empty() ? "" : ", ") + json_string(change);
  text += fmt::format(R"({}{}", "why": {}, "host": {}, "started": {:.3f}, "updated": {:.3f}, "first_step": {}, )"
                      R"("step": {}, "changes": [{}]}})",
                      launch_line_start, state, why, json_string(host_name()), run.started.count(), run.updated.count(),
                      run.first_step, run.step, changes);
  return text + "\n  ]\n}\n";
}

TENTER_COLD_BODY EarlierRunJson read_run_json(const std::string& folder) {
  const std::optional<FileStatus> status = file_status(path_in(folder, run_json_name));
  if (!status) return {};
  if (status->is_folder) return {.is_foreign = true};
  std::string text(std::min<std::uint64_t>(status->size, std::uint64_t{64} << 20U), '\0');
  text.resize(File(path_in(folder, run_json_name), OpenMode::read).read(0, std::as_writable_bytes(std::span(text))));
  const bool is_lost_in_power_cut = text.empty() || text[0] == '\0';
  if (!is_lost_in_power_cut && text.find(run_json_mark) == std::string::npos) return {.is_foreign = true};

  EarlierRunJson earlier{.state = "unknown"};
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    std::string line = text.substr(start, end - start);
    if (line.ends_with(',')) line.pop_back();
    if (line.starts_with(state_line_start) && line.size() > state_line_start.size()) {
      earlier.state = line.substr(state_line_start.size(), line.size() - state_line_start.size() - 1);
    }
    if (!line.starts_with(launch_line_start) || !line.ends_with("]}")) continue;
    // The reader holds the folder's lock, so that launch is over.
    constexpr std::string_view running = "running";
    const std::size_t state = launch_line_start.size();
    if (line.compare(state, running.size(), running) == 0) line.replace(state, running.size(), "killed");
    earlier.launches.push_back(line);
  }
  return earlier;
}

}  // namespace tenter::detail

#endif
