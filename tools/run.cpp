#include "run.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>
#include <tenter/core/detail/machine_tags.hpp>
#include <tenter/io/checkpoint.hpp>
#include <tenter/io/run_json.hpp>
#include <tenter/os/machine.hpp>
#include <tenter/stock/mode.hpp>
#include <tenter/stock/save/detail/branch_origin.hpp>

#include "commands.hpp"
#include "curves.hpp"
#include "records.hpp"
#include "system.hpp"

namespace tool {
namespace {

using Json = nlohmann::json;
using tenter::detail::file_exists;
using tenter::detail::path_in;

/// Null if there is none, or it is not tenter's.
Json load_run_json(const std::string& folder) {
  const std::string path = path_in(folder, tenter::detail::run_json_name);
  const auto status = tenter::detail::file_status(path);
  if (!status || status->is_folder || status->size > (64U << 20U)) return nullptr;
  const tenter::detail::File file(path, tenter::detail::OpenMode::read);
  std::string text(file.size(), '\0');
  text.resize(file.read(0, std::as_writable_bytes(std::span(text))));
  Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded() && text.find("tenter_run") != std::string::npos) {
    complain(fmt::format("'{}' is damaged, and is passed over", path));
  }
  return json.is_object() && json.contains("tenter_run") ? std::move(json) : Json();
}

void take_readings(const Json& json, std::map<std::string, Reading, std::less<>>& readings) {
  for (const auto& [tag, reading] : json.get_ref<const Json::object_t&>()) {
    const Json& value = reading.at("value");
    const std::string quoted = value.is_string() ? '"' + value.get<std::string>() + '"' : "";
    readings[tag] = {value.is_string() ? Record{.value = quoted}.number() : value.get<double>(),
                     reading.at("step").get<std::int64_t>()};
  }
}

void take_fields(const Json& json, Run& run) {
  run.state = json.at("state").get<std::string>();
  if (json.at("why").is_string()) run.why = json["why"].get<std::string>();
  run.step = json.at("step").get<std::int64_t>();
  if (const Json& last = json.at("limits").at("last_step"); last.is_number()) run.last_step = last.get<std::int64_t>();
  take_readings(json.at("newest"), run.newest);
  take_readings(json.at("best"), run.best);
  for (const auto& [name, value] : json.at("hparams").get_ref<const Json::object_t&>()) {
    if (value.is_structured()) continue;
    run.hparams[name] = value.is_string() ? value.get<std::string>() : value.dump();
    if (value.is_string()) run.text_hparams.push_back(name);
  }
  for (const auto& [name, value] : json.at("settings").get_ref<const Json::object_t&>()) {
    run.settings[name] = value.get<std::string>();
  }
  for (const Json& each : json.at("launches")) {
    Launch launch{each.at("state").get<std::string>(),       each.at("host").get<std::string>(),
                  each.at("started").get<double>(),          each.at("updated").get<double>(),
                  each.at("first_step").get<std::int64_t>(), each.at("step").get<std::int64_t>()};
    for (const Json& change : each.at("changes")) launch.changes.push_back(change.get<std::string>());
    run.launches.push_back(std::move(launch));
  }
}

/// Without the best from run.json, only all the records can tell it.
void take_best(Run& run, const std::string& tag, const std::vector<Reading>& readings, bool are_all) {
  const bool has_direction = tenter::detail::known_direction(tag, {}) && !tenter::detail::measures_machine(tag);
  if (!run.best.contains(tag) && !(are_all && has_direction)) return;
  const tenter::Mode mode = tenter::detail::mode_of(std::nullopt, tag);
  for (const Reading& reading : readings) {
    const auto best = run.best.find(tag);
    const bool leads = best == run.best.end() || tenter::detail::beats(mode, reading.value, best->second.value);
    if (leads && std::isfinite(reading.value)) run.best[tag] = reading;
  }
}

/// Reads a small file whole, and of a large one eight stretches, of which the last is its end.
void take_samples_of_records(Run& run) {
  constexpr std::uint64_t parts = 8;
  constexpr std::uint64_t stretch = 4096;
  constexpr std::uint64_t last_stretch = 16384;
  RecordReader reader(run.folder);
  const std::uint64_t size = reader.file_size();
  const bool is_small = size <= parts * last_stretch / 2;
  std::map<std::string, std::vector<Reading>, std::less<>> samples;
  for (std::uint64_t part = 0; part < (is_small ? 1 : parts); ++part) {
    if (!is_small && part + 1 < parts) reader.restrict_to(size / parts * part, size / parts * part + stretch);
    if (!is_small && part + 1 == parts) reader.restrict_to(size - last_stretch, size);
    for (Record record; reader.next(record);) {
      const auto found = samples.find(record.tag);
      (found != samples.end() ? found->second : samples[std::string(record.tag)])
          .push_back({record.number(), record.step});
    }
  }

  for (const auto& [tag, readings] : samples) {
    // The records are newer than run.json by up to five seconds, which counts after a kill.
    const auto known = run.newest.find(tag);
    if (known == run.newest.end() || known->second.step < readings.back().step) run.newest[tag] = readings.back();
    run.step = std::max(run.step, readings.back().step);
    take_best(run, tag, readings, is_small);

    std::array<Bucket, parts> buckets{};
    for (const Reading& reading : readings) {
      const double share = share_between(static_cast<double>(reading.step), static_cast<double>(readings.front().step),
                                         static_cast<double>(readings.back().step));
      const auto part = std::min(parts - 1, static_cast<std::uint64_t>(share * parts));
      if (std::isfinite(reading.value)) buckets[part].merge({.count = 1, .finite = 1, .sum = reading.value});
    }
    for (const Bucket& bucket : buckets) {
      if (bucket.finite > 0) run.outlines[tag].push_back(bucket.mean());
    }
  }
}

/// The lock tells. But some network file systems keep a lock to its machine, and there a fresh run.json has to do.
bool is_alive(const Run& run) {
  if (is_locked(run.folder)) return true;
  if (run.state != "running" || run.launches.empty()) return false;
  constexpr double patience = 120;
  const Launch& launch = run.launches.back();
  return launch.host != tenter::detail::host_name() && current_time() - launch.updated < patience;
}

void settle_state(Run& run, bool has_checkpoints) {
  if (is_alive(run)) {
    const bool has_made_step = run.state == "running" && !run.launches.empty();
    run.state = "running";
    run.why.clear();
    if (!has_made_step || !run.last_step) return;
    const Launch& launch = run.launches.back();
    const double steps = static_cast<double>(launch.step) - static_cast<double>(launch.first_step);
    const double steps_left = static_cast<double>(*run.last_step) - static_cast<double>(run.step);
    if (steps > 0) run.seconds_left = std::max(0.0, steps_left * (launch.updated - launch.started) / steps);
  } else if (run.state == "running") {
    run.state = "killed";
    if (run.launches.empty()) return;
    run.launches.back().state = "killed";
    run.launches.back().step = run.step;
  } else if (run.state.empty()) {
    const bool is_fork = !has_checkpoints && file_exists(path_in(run.folder, tenter::detail::fork_note_name));
    run.state = is_fork ? "forked" : "unknown";
  }
}

std::string json_text(std::string_view text) {
  std::string escaped;
  tenter::detail::append_json_string(escaped, text);
  // JSON allows these control characters, but a terminal may obey them.
  std::string safe;
  tenter::detail::for_each_character(escaped, [&](std::string_view character) {
    const auto code = static_cast<unsigned>(tenter::detail::code_point(character));
    safe += code >= 0x7F && code < 0xA0 ? fmt::format("\\u{:04x}", code) : std::string(character);
  });
  return safe;
}

std::string json_number(std::optional<double> number) {
  std::string text;
  if (number) tenter::detail::append_number(text, *number, "\"");
  return number ? text : "null";
}

template <class Items, class Format>
std::string json_items(const Items& items, Format format) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + format(item);
  return text;
}

}  // namespace

void require_run(const std::string& folder) {
  const auto status = tenter::detail::file_status(folder);
  if (!status) throw tenter::NotFoundError("'{}' does not exist", folder);
  if (!status->is_folder) throw tenter::ValueError("'{}' is no run: it is a file, and a run is a folder", folder);
  for (const char* name : {"metrics.jsonl", "metrics.csv", tenter::detail::fork_note_name}) {
    if (file_exists(path_in(folder, name))) return;
  }
  if (!tenter::detail::checkpoint_steps(folder).empty() || !load_run_json(folder).is_null()) return;
  throw tenter::ValueError("'{}' is no run: it has no run.json, no metrics.jsonl and no checkpoint", folder);
}

Run read_run(const std::string& folder) {
  require_run(folder);
  Run run{.folder = folder};
  try {
    if (const Json json = load_run_json(folder); !json.is_null()) take_fields(json, run);
  } catch (const Json::exception& error) {
    complain(fmt::format("the run.json of '{}' is passed over: {}", folder, error.what()));
    run = {.folder = folder};
  }
  take_samples_of_records(run);
  if (!run.launches.empty()) run.last_seen = run.launches.back().updated;
  const auto note_change = [&](const std::string& path) {
    if (!run.has_ended() || !run.last_seen) run.last_seen = std::max(run.last_seen, time_of_last_change(path));
  };
  const std::vector<std::int64_t> checkpoints = tenter::detail::checkpoint_steps(folder);
  note_change(path_in(folder, "metrics.jsonl"));
  if (!checkpoints.empty()) {
    run.step = std::max(run.step, checkpoints.back());
    note_change(tenter::detail::checkpoint_path(folder, checkpoints.back()));
  }
  settle_state(run, !checkpoints.empty());
  return run;
}

std::string as_json(const Run& run) {
  const auto reading = [](const auto& each) {
    return fmt::format(R"({}: {{"step": {}, "value": {}}})", json_text(each.first), each.second.step,
                       json_number(each.second.value));
  };
  const auto setting = [](const auto& each) { return json_text(each.first) + ": " + json_text(each.second); };
  const auto hparam = [&](const auto& each) {
    const bool is_text = std::count(run.text_hparams.begin(), run.text_hparams.end(), each.first) > 0;
    return is_text ? setting(each) : json_text(each.first) + ": " + each.second;
  };
  const auto launch = [](const Launch& each) {
    return fmt::format(
        R"({{"state": {}, "host": {}, "started": {}, "updated": {}, "first_step": {}, "step": {}, "changes": [{}]}})",
        json_text(each.state), json_text(each.host), each.started, each.updated, each.first_step, each.step,
        json_items(each.changes, json_text));
  };
  return fmt::format(R"({{"run": {}, "state": {}, "why": {}, "step": {}, "last_step": {}, "last_seen": {}, )"
                     R"("seconds_left": {}, "newest": {{{}}}, "best": {{{}}}, "hparams": {{{}}}, "settings": {{{}}}, )"
                     R"("launches": [{}]}})",
                     json_text(run.folder), json_text(run.state), run.why.empty() ? "null" : json_text(run.why),
                     run.step, run.last_step ? std::to_string(*run.last_step) : "null", json_number(run.last_seen),
                     json_number(run.seconds_left), json_items(run.newest, reading), json_items(run.best, reading),
                     json_items(run.hparams, hparam), json_items(run.settings, setting),
                     json_items(run.launches, launch));
}

std::string file_or_newest_checkpoint(const std::string& path) {
  const auto status = tenter::detail::file_status(path);
  if (!status) throw tenter::NotFoundError("'{}' does not exist", path);
  if (!status->is_folder) return path;
  const std::vector<std::int64_t> steps = tenter::detail::checkpoint_steps(path);
  if (steps.empty()) throw tenter::NotFoundError("'{}' is a folder, and has no checkpoints/step-N.safetensors", path);
  return tenter::detail::checkpoint_path(path, steps.back());
}

}  // namespace tool
