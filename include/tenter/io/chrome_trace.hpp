// The Trace Event format, which Perfetto and chrome://tracing open.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/clock.hpp"

namespace tenter::detail {

struct TraceSlice {
  /// The row that it is drawn in. Slices of one row must nest, or not overlap.
  std::string_view track{};
  std::string name{};
  std::string_view category{};
  Seconds start{};
  Seconds end{};
};

/// Time counts from the first slice.
std::string chrome_trace(std::vector<TraceSlice> slices);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "tenter/io/text_formats.hpp"

namespace tenter::detail {

TENTER_COLD_BODY std::string chrome_trace(std::vector<TraceSlice> slices) {
  // Viewers want a slice before those within it.
  std::stable_sort(slices.begin(), slices.end(), [](const TraceSlice& a, const TraceSlice& b) {
    return std::pair(a.start, b.end) < std::pair(b.start, a.end);
  });
  // Ends are rounded like starts, so that neighbours do not come to overlap.
  const auto microseconds = [&](Seconds time) { return std::round((time - slices[0].start).count() * 1e9) / 1e3; };

  std::string out = R"({"displayTimeUnit": "ms", "traceEvents": [)"
                    "\n"
                    R"({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "tenter"}})";
  const auto open_event = [&](char phase, std::ptrdiff_t thread) {
    out += fmt::format(",\n{{\"ph\": \"{}\", \"pid\": 1, \"tid\": {}, ", phase, thread);
  };
  std::vector<std::string_view> tracks;
  for (const TraceSlice& slice : slices) {
    const std::ptrdiff_t thread = 1 + (std::find(tracks.begin(), tracks.end(), slice.track) - tracks.begin());
    if (thread > std::ssize(tracks)) {
      tracks.push_back(slice.track);
      open_event('M', thread);
      out += R"("name": "thread_name", "args": {"name": )";
      append_json_string(out, slice.track);
      out += "}}";
    }
    open_event('X', thread);
    out += fmt::format(R"("ts": {:.3f}, "dur": {:.3f}, "cat": )", microseconds(slice.start),
                       microseconds(slice.end) - microseconds(slice.start));
    append_json_string(out, slice.category);
    out += R"(, "name": )";
    append_json_string(out, slice.name);
    out += '}';
  }
  return out + "\n]}\n";
}

}  // namespace tenter::detail

#endif
