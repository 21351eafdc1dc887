// Lists where a resumed copy of a stored run differs from what the release itself went on to write. It compares what a
// user can see: the model, the position, the weights files and the records. The rest of a checkpoint may change.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "stored/runs.hpp"
#include "support/temp_dir.hpp"
#include "tenter/core/detail/machine_tags.hpp"

namespace stored {

using Differences = std::vector<std::string>;

inline std::filesystem::path folder_of(const std::string& run) {
  return std::filesystem::path(TENTER_SOURCE_DIR) / "tests/stored/data" / run;
}

inline void copy_stopped(const std::string& run, const std::filesystem::path& logdir) {
  std::filesystem::copy(folder_of(run) / "stopped", logdir, std::filesystem::copy_options::recursive);
}

/// The kernels may sum in another order. A NaN is close to nothing.
inline bool close_to(double got, double expected) {
  return got == expected || std::abs(got - expected) <= 1e-9 * std::max(1.0, std::abs(expected));
}

inline bool close_to(const tenter::Tensor& got, const tenter::Tensor& expected) {
  if (got == expected) return true;
  if (got.dtype() != expected.dtype() || got.shape() != expected.shape()) return false;
  if (got.dtype() != tenter::DType::float64) return false;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    if (!close_to(got.at(i), expected.at(i))) return false;
  }
  return true;
}

/// Whether a checkpoint's entry is the model's or the position, which keep their names in every format.
inline bool is_public_entry(const std::string& name) {
#ifndef __GLIBC__
  if (name == "c/rand") return false;  // the stored one is glibc's
#endif
  if (!name.starts_with("tenter/")) return !name.ends_with("@setting") && !name.ends_with("@per_worker");
  return name == "tenter/step" || name == "tenter/position/epoch" || name == "tenter/position/local_step" ||
         name == "tenter/position/epoch_open";
}

/// Later code may add entries.
inline void compare_tensors(const std::string& file, const tenter::StateDict& got, const tenter::StateDict& expected,
                            Differences& differences) {
  for (const auto& [name, tensor] : expected) {
    if (!is_public_entry(name)) continue;
    const auto found = got.find(name);
    if (found == got.end()) {
      differences.push_back(fmt::format("{}: '{}' is gone", file, name));
    } else if (!close_to(found->second, tensor)) {
      differences.push_back(
          fmt::format("{}: '{}' is {}, not {}", file, name, to_string(found->second), to_string(tensor)));
    }
  }
}

inline void compare_weights_files(const std::filesystem::path& got, const std::filesystem::path& expected,
                                  Differences& differences) {
  const std::string name = expected.filename().string();
  if (!std::filesystem::exists(got)) {
    differences.push_back(name + " is gone");
    return;
  }
  const tenter::SafetensorsReader ours(got);
  const tenter::SafetensorsReader theirs(expected);
  compare_tensors(name, ours.read_all(), theirs.read_all(), differences);
  if (theirs.metadata().contains("step") && ours.metadata().at("step") != theirs.metadata().at("step")) {
    differences.push_back(name + " has another step");
  }
}

struct Record {
  std::int64_t step = 0;
  std::string tag{};
  double value = 0;
};
using Records = std::vector<Record>;

inline Records json_records(const std::filesystem::path& logdir) {
  Records records;
  std::istringstream lines(support::read_file(logdir / "metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    const auto record = nlohmann::json::parse(line);
    records.push_back({record["step"], record["tag"], record["value"]});
  }
  return records;
}

inline Records csv_records(const std::filesystem::path& logdir) {
  Records records;
  std::istringstream lines(support::read_file(logdir / "metrics.csv"));
  std::string line;
  std::getline(lines, line);
  while (std::getline(lines, line)) {
    const std::size_t first = line.find(',') + 1;
    const std::size_t last = line.rfind(',');
    records.push_back({std::stoll(line), line.substr(first, last - first), std::stod(line.substr(last + 1))});
  }
  return records;
}

/// A field of a protocol buffer: a number or bytes, by its type. Both are empty if the message lacks it.
struct ProtoField {
  std::uint64_t number = 0;
  std::string_view bytes{};
};

inline ProtoField proto_field(std::string_view message, std::uint64_t wanted) {
  const auto varint = [&message] {
    std::uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(message.at(0));
      message.remove_prefix(1);
      number |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return number;
    }
  };
  while (!message.empty()) {
    const std::uint64_t key = varint();
    const std::uint64_t type = key % 8;
    const std::uint64_t number = type == 1 ? 8 : type == 5 ? 4 : varint();
    const std::string_view bytes = message.substr(0, type == 0 ? 0 : number);
    if (key / 8 == wanted) return {number, bytes};
    message.remove_prefix(bytes.size());
  }
  return {};
}

/// The steps and tags in TensorBoard's files, histograms included. The values are left to the other two sinks.
inline Records event_records(const std::filesystem::path& logdir) {
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(logdir)) {
    if (entry.path().filename().string().starts_with("events.out.tfevents.")) files.insert(entry.path());
  }
  Records records;
  for (const auto& file : files) {
    const std::string bytes = support::read_file(file);
    std::uint64_t length = 0;
    for (std::size_t at = 0; at < bytes.size(); at += length + 16) {
      std::memcpy(&length, &bytes[at], sizeof(length));
      const std::string_view event = std::string_view(bytes).substr(at + 12, length);
      const std::string_view tag = proto_field(proto_field(proto_field(event, 5).bytes, 1).bytes, 1).bytes;
      if (!tag.empty()) records.push_back({static_cast<std::int64_t>(proto_field(event, 2).number), std::string(tag)});
    }
  }
  return records;
}

/// Later code may add tags. Speeds, such as "examples/sec", derive from the clock and are left out.
inline void compare_records(const char* sink, Records got, Records expected, Differences& differences) {
  std::erase_if(expected, [](const Record& record) { return tenter::detail::measures_machine(record.tag); });
  std::set<std::string> tags;
  for (const Record& record : expected) tags.insert(record.tag);
  std::erase_if(got, [&](const Record& record) { return !tags.contains(record.tag); });
  const auto [ours, theirs] =
      std::mismatch(got.begin(), got.end(), expected.begin(), expected.end(), [](const Record& a, const Record& b) {
        return a.step == b.step && a.tag == b.tag && close_to(a.value, b.value);
      });
  if (!expected.empty() && ours == got.end() && theirs == expected.end()) return;
  const auto text = [](auto at, const Records& all) {
    return at == all.end() ? "the end" : fmt::format("{} = {} at step {}", at->tag, at->value, at->step);
  };
  differences.push_back(fmt::format("{} has {}, not {}", sink, text(ours, got), text(theirs, expected)));
}

/// Call it once `launch` has resumed the copy of `run`, and is over. `ending` names the folder that it must equal.
inline Differences differences_from_release(const std::string& run, const Launch& launch,
                                            const std::string& ending = "finished",
                                            const std::string& passed_over_tag = "") {
  using namespace tenter;
  const std::filesystem::path expected = folder_of(run) / ending;
  Differences differences;
  for (const std::string& line : launch.log->lines) {
    // An InputQueue always warns that it cannot seek.
    if (line.find("InputQueue") == std::string::npos) differences.push_back("a warning: " + line);
  }
  compare_tensors("the last checkpoint", read_checkpoint(list_checkpoints(launch.logdir).at(0).path),
                  read_checkpoint(list_checkpoints(expected).at(0).path), differences);
  for (const auto& entry : std::filesystem::directory_iterator(expected)) {
    if (entry.path().extension() != ".safetensors") continue;
    compare_weights_files(launch.logdir / entry.path().filename(), entry.path(), differences);
  }
  const auto compared = [&](Records records) {
    std::erase_if(records, [&](const Record& record) {
      return record.tag == passed_over_tag || record.tag == '"' + passed_over_tag + '"';
    });
    return records;
  };
  compare_records("metrics.jsonl", json_records(launch.logdir), compared(json_records(expected)), differences);
  compare_records("metrics.csv", csv_records(launch.logdir), compared(csv_records(expected)), differences);
  compare_records("TensorBoard", event_records(launch.logdir), compared(event_records(expected)), differences);
  return differences;
}

}  // namespace stored
