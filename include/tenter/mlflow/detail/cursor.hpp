// Reads metrics.jsonl as MLflow's points, from a place that can be written down and checked later.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tenter/io/detail/record_file.hpp"
#include "tenter/mlflow/detail/client.hpp"
#include "tenter/mlflow/detail/keys.hpp"
#include "tenter/mlflow/detail/notes.hpp"

namespace tenter::detail::mlflow {

struct Point {
  std::string key;
  std::int64_t step = 0;
  /// A number, or "NaN", "Infinity" or "-Infinity".
  Json value;
  /// How many points before it have the same key and step.
  std::size_t repeat = 0;
};

class Cursor {
 public:
  /// The start of the file, unless `text` came from `to_string`.
  explicit Cursor(const std::string& text = "") {
    const int fields =
        std::sscanf(text.c_str(), "%" SCNu64 " %" SCNx32 " %" SCNu64, &passed_.size, &passed_.crc, &step_start_);
    if (fields != 3 || step_start_ > passed_.size) passed_ = {}, step_start_ = 0;
  }
  std::string to_string() const { return fmt::format("{} {:08x} {}", passed_.size, passed_.crc, step_start_); }

  bool is_at(const Extent& end) const { return passed_ == end; }

  /// Whether what it has passed, and what `file` holds from there on, add up to `end`.
  bool leads_to(const File& file, const Extent& end) const {
    Extent reached = passed_;
    for (std::string block; read_more(file, reached.size, end.size, block); block.clear()) {
      reached = {reached.size + block.size(), crc32c(block, reached.crc)};
    }
    return reached == end;
  }

  /// Moves on by `count` lines, or to `end`.
  std::vector<Point> read(const File& file, std::uint64_t end, std::size_t count, const RunKeys& keys, Notes& notes) {
    std::vector<Point> points;
    std::map<std::string, std::size_t> repeats;
    std::int64_t step = -1;
    std::string text;  // of the file, from `first` on
    const std::uint64_t first = step_start_;
    for (std::size_t next = 0; first + next < end && count > 0;) {
      while (text.find('\n', next) == std::string::npos && read_more(file, first + text.size(), end, text)) {
      }
      if (next == text.size()) throw IoError("'{}' was cut short while it was read", file.path());
      const std::uint64_t start = first + next;
      const std::string line = text.substr(next, std::min(text.find('\n', next), text.size() - 1) + 1 - next);
      next += line.size();
      const bool is_new = start >= passed_.size;
      if (is_new) passed_ = {passed_.size + line.size(), crc32c(line, passed_.crc)}, --count;

      const Json record = Json::parse(line, nullptr, false);
      if (!is_record(record)) {
        notes.warn("line", fmt::format("'{}' has a line that is no record; it is left out", file.path()));
        continue;
      }
      Point point{keys.checked(record["tag"].get<std::string>(), notes), integer_in(record, "step"), record["value"]};
      if (point.step != step) step = point.step, step_start_ = start, repeats.clear();
      point.repeat = repeats[point.key]++;
      if (is_new) points.push_back(std::move(point));
    }
    return points;
  }

 private:
  /// Appends a block to `text`. False if there is none before `end`.
  static bool read_more(const File& file, std::uint64_t offset, std::uint64_t end, std::string& text) {
    if (offset >= end) return false;
    const std::size_t before = text.size();
    text.resize(before + std::min<std::uint64_t>(end - offset, std::uint64_t{64} << 10U));
    text.resize(before + file.read(offset, std::as_writable_bytes(std::span(text).subspan(before))));
    return text.size() > before;
  }

  /// Strict, because MLflow stores a false point for a value that it cannot parse, and drops the rest in silence.
  static bool is_record(const Json& record) {
    if (!record.contains("step") || !record.contains("tag") || !record.contains("value")) return false;
    const Json& value = record["value"];
    return record["step"].is_number_integer() && record["tag"].is_string() &&
           (value.is_number() || value == "NaN" || value == "Infinity" || value == "-Infinity");
  }

  Extent passed_;
  /// Where the lines of the last step that it passed begin. They are read again, to count the repeats.
  std::uint64_t step_start_ = 0;
};

}  // namespace tenter::detail::mlflow
