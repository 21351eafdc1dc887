// Reads a run's metrics.jsonl line by line, also while the run is writing it.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <tenter/os/file.hpp>

namespace tool {

/// The views last until the reader's next call.
struct Record {
  double number() const;

  std::int64_t step = 0;
  std::string_view tag{};
  /// As it is written. Equal numbers are written alike.
  std::string_view value{};
};

/// It passes over a line that is unfinished, or is not as `JsonLinesSink` writes it. A missing file has no records.
class RecordReader {
 public:
  explicit RecordReader(const std::string& logdir);

  std::uint64_t file_size() const { return size_; }
  /// Goes on with the lines that lie wholly within these bytes.
  void restrict_to(std::uint64_t begin, std::uint64_t end);
  /// False at the end.
  bool next(Record& record);

 private:
  bool read_more();
  bool parse(std::string_view line, Record& record);

  tenter::detail::File file_;
  std::uint64_t size_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t end_ = 0;
  std::string block_;
  std::size_t line_start_ = 0;
  std::string unescaped_tag_;
};

}  // namespace tool
