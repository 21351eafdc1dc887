#include "chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "text.hpp"

namespace tool {
namespace {

/// Each character is a Braille pattern: two dots wide and four high.
class DotGrid {
 public:
  DotGrid(int columns, int rows) : cells_(rows, std::vector<unsigned>(columns)) {}

  /// From the left and from the top, as shares of the whole.
  std::pair<int, int> dot_at(double x, double y) const {
    return {static_cast<int>(std::lround(x * static_cast<double>(2 * cells_[0].size() - 1))),
            static_cast<int>(std::lround(y * static_cast<double>(4 * cells_.size() - 1)))};
  }

  void draw_line(std::pair<int, int> from, std::pair<int, int> to) {
    constexpr unsigned bits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    const int length = std::max({std::abs(to.first - from.first), std::abs(to.second - from.second), 1});
    for (int i = 0; i <= length; ++i) {
      const double share = static_cast<double>(i) / length;
      const auto x = std::lround(from.first + share * (to.first - from.first));
      const auto y = std::lround(from.second + share * (to.second - from.second));
      cells_[y / 4][x / 2] |= bits[y % 4][x % 2];
    }
  }

  std::string row(int index) const {
    std::string text;
    for (const unsigned dots : cells_[index]) {
      const char pattern[] = {'\xE2', static_cast<char>(0xA0U | dots >> 6U), static_cast<char>(0x80U | (dots & 0x3FU)),
                              0};
      text += dots == 0 ? " " : pattern;
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  }

 private:
  std::vector<std::vector<unsigned>> cells_;
};

}  // namespace

std::string sparkline(const std::vector<double>& values) {
  constexpr const char* bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (values.size() < 2) return "";
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  std::string text;
  for (const double value : values) text += bars[std::lround(7 * share_between(value, *low, *high))];
  return text;
}

std::string terminal_chart(const Curve& curve, int columns) {
  constexpr int rows = 6;
  constexpr int label_width = 10;
  Bounds bounds;
  bounds.include(curve);
  if (!bounds.has_values()) return "  no value is finite\n";
  const int width = std::clamp(columns - label_width - 3, 20, 100);
  DotGrid grid(width, rows);
  std::pair<int, int> before;
  bool follows_dot = false;
  for (const Bucket& bucket : curve.buckets()) {
    if (bucket.finite > 0) {
      const auto dot = grid.dot_at(share_between(bucket.step(), bounds.first_step, bounds.last_step),
                                   1 - share_between(bucket.mean(), bounds.low, bounds.high));
      grid.draw_line(follows_dot ? before : dot, dot);
      before = dot;
    }
    follows_dot = bucket.finite > 0;
  }
  std::string text;
  for (int i = 0; i < rows; ++i) {
    const std::string label = i == 0 ? format_number(bounds.high) : i == rows - 1 ? format_number(bounds.low) : "";
    text += fmt::format("{:>{}} {}{}\n", label, label_width, label.empty() ? "│" : "┤", grid.row(i));
  }
  return text + fmt::format("{:{}}  {:<{}.0f}{:>{}.0f}\n", "", label_width, bounds.first_step, width / 2,
                            bounds.last_step, width - width / 2);
}

}  // namespace tool
