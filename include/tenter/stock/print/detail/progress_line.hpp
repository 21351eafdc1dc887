// Lays out one line of progress, for a terminal of a given width or as plain text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/detail/format.hpp"
#include "tenter/stock/print/detail/text_width.hpp"

namespace tenter::detail {

struct Progress {
  std::string title{};
  std::int64_t done = 0;
  std::optional<std::int64_t> total{};
  /// The steps that `elapsed` covers: after a resume, fewer than `done`.
  std::int64_t timed = 0;
  Seconds elapsed{};
  /// A closing line gives the time taken in place of the time left.
  bool closing = false;
  /// As in "loss=0.25".
  std::vector<std::string> values{};
  /// Set where not every pass makes an update. Then `done` and `total` count batches, and this is the global step.
  std::optional<std::int64_t> step{};
};

/// As in "4.2s", "3:07" or "12:03:07".
inline std::string clock_text(Seconds time) {
  if (time < Seconds(59.95)) return fmt::format("{:.1f}s", time.count());
  const auto seconds = static_cast<std::int64_t>(std::min(time.count() + 0.5, 1e15));
  if (seconds < 3600) return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

inline std::string rate_text(double a_second, bool batches, bool brief) {
  if (a_second < 1) return fmt::format("{:.1f} s/{}", 1 / a_second, batches ? "batch" : "step");
  return fmt::format("{:.{}f}{}/s", a_second, a_second < 100 ? 1 : 0, brief ? "" : batches ? " batches" : " steps");
}

inline std::string bar_text(double share, int width) {
  const auto cells = static_cast<std::size_t>(width - 2);
  const auto filled = static_cast<std::size_t>(share * static_cast<double>(cells));
  std::string bar = "[" + std::string(filled, '=') + std::string(cells - filled, ' ') + "]";
  if (filled > 0 && filled < cells) bar[filled] = '>';
  return bar;
}

/// With `columns` of 0 the line is whole and has no bar. Otherwise it leaves the last column free, and gives up the
/// percentage, the bar, the rate, the values from the last, the time and the title, in that order, until it fits.
inline std::string progress_line(Progress progress, int columns) {
  const std::int64_t done = progress.done;
  const std::int64_t total = std::max(done, progress.total.value_or(0));
  const double share = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 1;
  const bool has_rate = progress.timed > 0 && progress.elapsed > Seconds(0);
  const double speed = has_rate ? static_cast<double>(progress.timed) / progress.elapsed.count() : 0;

  std::string percent;
  std::string count = fmt::format("{} {}", progress.step ? "batch" : "step", done);
  if (progress.total) {
    percent = fmt::format("{:3}% ", done == total ? 100 : std::min(99, static_cast<int>(share * 100 + 1e-9)));
    count = fmt::format("{}{:{}}/{}", percent, done, std::to_string(total).size(), total);
  }
  if (progress.step) count += fmt::format("{}, step {}", progress.total ? " batches" : "", *progress.step);
  std::string bar;
  std::string rate = has_rate ? rate_text(speed, progress.step.has_value(), false) : "";
  std::string time = (progress.closing ? "in " : "") + clock_text(progress.elapsed);
  if (progress.total && !progress.closing) {
    time = has_rate ? clock_text(Seconds(static_cast<double>(total - done) / speed)) + " left" : "";
  }

  const auto line = [&] {
    std::string text;
    const auto add = [&](const std::string& part) {
      text.append(text.empty() || part.empty() ? "" : "  ").append(part);
    };
    for (const std::string* part : {&progress.title, &bar, &count, &rate, &time}) add(*part);
    for (const std::string& value : progress.values) add(value);
    return text;
  };
  if (columns == 0) return line();

  const auto room = [&] { return columns - 1 - text_width(line()); };
  // In steps of five columns, so that the bar does not twitch whenever a number gains a digit.
  const auto cells = [&] { return std::min(30, (room() - 4) / 5 * 5); };
  if (cells() < 5) {
    count.erase(0, percent.size());
    if (has_rate) rate = rate_text(speed, progress.step.has_value(), true);
  }
  if (progress.total && cells() >= 5) bar = bar_text(share, cells() + 2);
  if (room() < 0) rate.clear();
  while (room() < 0 && !progress.values.empty()) progress.values.pop_back();
  if (room() < 0) time.clear();
  if (room() < 0) progress.title.clear();
  return std::string(cut_to_width(line(), columns - 1));
}

}  // namespace tenter::detail
