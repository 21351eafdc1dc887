// Reads metrics.jsonl back, so that another view of the run can be made from it.
#pragma once

#include <cstdint>
#include <functional>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/metrics.hpp"
#include "tenter/io/detail/record_file.hpp"

namespace tenter::detail {

/// Visits the scalars from byte `from` up to byte `size`. Lines of any other form are passed over.
void for_each_recorded_scalar(const File& file, std::uint64_t size,
                              const std::function<void(const MetricRecord&)>& visit, std::uint64_t from = 0);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/io/detail/json_events.hpp"

namespace tenter::detail {

/// Receives nlohmann's SAX events for one line. Returning false ends the parse.
struct ScalarLine {
  bool key(std::string& text) {
    field = std::move(text);
    return true;
  }
  TENTER_COLD bool string(std::string& text) {
    using Limits = std::numeric_limits<double>;
    if (field == "value" && text == "NaN") value = Limits::quiet_NaN();
    if (field == "value" && text == "Infinity") value = Limits::infinity();
    if (field == "value" && text == "-Infinity") value = -Limits::infinity();
    if (field == "tag") tag = std::move(text);
    return true;
  }
  bool number_float(double number, const std::string&) {
    if (field == "value") value = number;
    return true;
  }
  bool number_integer(std::int64_t number) {
    if (field == "step") step = number;
    return number_float(static_cast<double>(number), field);
  }
  bool number_unsigned(std::uint64_t number) {
    if (field == "step") step = static_cast<std::int64_t>(number);
    return number_float(static_cast<double>(number), field);
  }
  bool start_object(std::size_t) const { return field.empty(); }
  static bool end_object() { return true; }
  static bool start_array(std::size_t) { return false; }
  static bool end_array() { return false; }
  static bool boolean(bool) { return false; }
  static bool null() { return false; }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  static bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) { return false; }

  std::string field;
  std::optional<std::int64_t> step;
  std::optional<std::string> tag;
  std::optional<double> value;
};

TENTER_COLD_BODY void for_each_recorded_scalar(const File& file, std::uint64_t size,
                                               const std::function<void(const MetricRecord&)>& visit,
                                               std::uint64_t from) {
  std::string block;
  std::string unread;
  for (std::uint64_t done = from; !read_block(file, done, size, block).empty(); done += block.size()) {
    unread += block;
    std::size_t start = 0;
    for (std::size_t end = unread.find('\n'); end != std::string::npos; end = unread.find('\n', start)) {
      ScalarLine line;
      parse_json_events(std::string_view(unread).substr(start, end - start), line);
      if (line.step && line.tag && line.value) visit({.step = *line.step, .tag = *line.tag, .value = *line.value});
      start = end + 1;
    }
    unread.erase(0, start);
  }
}

}  // namespace tenter::detail

#endif
