// `tenter plot`: an SVG file with a panel for each metric, and in each a line for each run.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <tenter/core/detail/suggest.hpp>
#include <tenter/core/detail/utf8.hpp>
#include <tenter/io/atomic_file.hpp>
#include <tenter/stock/print/detail/text_width.hpp>

#include "commands.hpp"
#include "curves.hpp"
#include "run.hpp"
#include "text.hpp"

namespace tool {
namespace {

// A panel, and within it the area of the curves.
constexpr int panel_width = 480;
constexpr int panel_height = 300;
constexpr int area_left = 68;
constexpr int area_right = 456;
constexpr int area_top = 34;
constexpr int area_bottom = 252;

/// Escaped, and cut in the middle where it has more than `columns` characters.
std::string xml_text(std::string_view text, std::size_t columns) {
  std::vector<std::string> characters;
  tenter::detail::for_each_character(plain(text), [&](std::string_view character) {
    const char32_t code = tenter::detail::code_point(character);
    const bool is_markup = code == '<' || code == '>' || code == '&' || code == '"';
    const bool is_banned = code == 0xFFFE || code == 0xFFFF;
    characters.push_back(is_markup ? fmt::format("&#{};", +character[0]) : std::string(is_banned ? "?" : character));
  });
  std::string xml;
  for (std::size_t i = 0; i < characters.size(); ++i) {
    const bool stays = characters.size() <= columns || i < columns / 3 || characters.size() - i < columns - columns / 3;
    xml += stays ? characters[i] : i == columns / 3 ? "…" : "";
  }
  return xml;
}

/// Okabe and Ito's colours, which the colour-blind can tell apart too.
const char* colour_of(std::size_t run) {
  constexpr const char* colours[] = {"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333"};
  return colours[run % std::size(colours)];
}

std::string stroke_of(std::size_t run) {
  constexpr const char* dashes[] = {"none", "6 3", "2 2", "8 2 2 2"};
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="1.6" stroke-linejoin="round" stroke-dasharray="{}")",
                     colour_of(run), dashes[run / 7 % std::size(dashes)]);
}

/// Maps values to pixels, and has round numbers for the grid.
class Axis {
 public:
  enum class Scale { steps, linear, logarithmic };

  Axis(double low, double high, Scale scale, double low_pixel, double high_pixel)
      : scale_(scale), low_(scaled(low)), high_(scaled(high)), low_pixel_(low_pixel), high_pixel_(high_pixel) {
    const bool is_flat = high_ - low_ <= 1e-12 * std::abs(high_);
    const double flat_margin = scale == Scale::steps || high_ == 0 ? 1 : std::abs(high_) / 10;
    const double margin = is_flat ? flat_margin : scale == Scale::steps ? 0 : (high_ - low_) / 20;
    low_ -= margin;
    high_ += margin;
    if (scale == Scale::steps && low_ > 0 && low_ < high_ / 4) low_ = 0;
  }

  double pixel(double value) const {
    return low_pixel_ + share_between(scaled(value), low_, high_) * (high_pixel_ - low_pixel_);
  }

  std::vector<double> ticks() const {
    if (scale_ != Scale::logarithmic) return round_numbers(low_, high_, scale_ == Scale::steps ? 1 : 1e-300);
    if (high_ - low_ < 1) return round_numbers(std::pow(10, low_), std::pow(10, high_), 1e-300);
    std::vector<double> ticks;
    for (const double power : round_numbers(std::floor(low_), high_, 1)) {
      for (const double factor : {1, 2, 5}) {
        const double tick = factor * std::pow(10, power);
        if ((factor == 1 || high_ - low_ < 2.5) && scaled(tick) >= low_ && scaled(tick) <= high_) ticks.push_back(tick);
      }
    }
    return ticks;
  }

 private:
  double scaled(double value) const {
    return scale_ == Scale::logarithmic ? std::log10(std::max(value, 1e-300)) : std::clamp(value, -1e300, 1e300);
  }

  /// Multiples of 1, 2 or 5 times a power of ten.
  static std::vector<double> round_numbers(double low, double high, double least_gap) {
    const double rough = std::max((high - low) / 6, least_gap);
    if (!std::isfinite(rough)) return {};
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double gap = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    std::vector<double> numbers;
    for (int i = 0; i < 8; ++i) {
      const double number = (std::ceil(low / gap) + i) * gap;
      if (number <= high) numbers.push_back(number);
    }
    return numbers;
  }

  Scale scale_;
  double low_;
  double high_;
  double low_pixel_;
  double high_pixel_;
};

std::string tick_label(double value) {
  if (std::abs(value) >= 1e6 && std::abs(value) < 1e10) return fmt::format("{:.6g}M", value / 1e6);
  return std::abs(value) >= 1e4 && std::abs(value) < 1e6 ? fmt::format("{:.6g}k", value / 1e3)
                                                         : fmt::format("{:.7g}", value);
}

std::string grid_of(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : x.ticks()) {
    svg += fmt::format(
        R"(<path d="M{0:.1f} {1}V{2}" stroke="#e6e6e6"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
        x.pixel(tick), area_top, area_bottom, area_bottom + 16, tick_label(tick));
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format(
        R"(<path d="M{0} {1:.1f}H{2}" stroke="#e6e6e6"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5}</text>)",
        area_left, y.pixel(tick), area_right, area_left - 6, y.pixel(tick) + 4, tick_label(tick));
  }
  svg += fmt::format(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#888"/>)", area_left, area_top, area_bottom,
                     area_right);
  return svg + fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">step</text>)", (area_left + area_right) / 2,
                           area_bottom + 33);
}

/// A line through the means, and where a bucket has several records, a band from the lowest to the highest. A cross at
/// the top marks a value that is not finite.
std::string drawing_of(const Curve& curve, std::size_t run, const Axis& x, const Axis& y) {
  std::string line;
  std::string upper_edge;
  std::string lower_edge;
  std::string marks;
  const std::vector<Bucket>& buckets = curve.buckets();
  for (std::size_t i = 0; i < buckets.size(); ++i) {
    const Bucket& bucket = buckets[i];
    const double across = x.pixel(bucket.step());
    if (bucket.finite < bucket.count) {
      marks +=
          fmt::format(R"(<path d="M{:.1f} {}l6 6m0 -6l-6 6" stroke="{}"/>)", across - 3, area_top - 3, colour_of(run));
    }
    if (bucket.finite == 0) continue;
    const bool starts_line = i == 0 || buckets[i - 1].finite == 0;
    const bool ends_line = i + 1 == buckets.size() || buckets[i + 1].finite == 0;
    line += fmt::format("{}{:.1f} {:.1f}", starts_line ? 'M' : 'L', across, y.pixel(bucket.mean()));
    if (buckets.size() <= 20 || (starts_line && ends_line)) {
      marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.2" fill="{}"/>)", across, y.pixel(bucket.mean()),
                           colour_of(run));
    }
    if (buckets[0].count == 1) continue;
    upper_edge += fmt::format("{:.1f},{:.1f} ", across, y.pixel(bucket.high));
    lower_edge.insert(0, fmt::format("{:.1f},{:.1f} ", across, y.pixel(bucket.low)));
  }
  std::string svg;
  if (!upper_edge.empty()) {
    svg = fmt::format(R"(<polygon points="{}{}" fill="{}" fill-opacity="0.15"/>)", upper_edge, lower_edge,
                      colour_of(run));
  }
  return svg + fmt::format(R"(<path d="{}" {}/>)", line, stroke_of(run)) + marks + '\n';
}

std::string panel_of(const std::string& tag, const std::vector<Curves>& runs, const Axis& x, bool logarithmic) {
  Bounds bounds;
  for (const Curves& curves : runs) {
    if (curves.contains(tag)) bounds.include(curves.at(tag));
  }
  if (!bounds.has_values()) bounds.low = bounds.high = 0;
  const Axis y(bounds.low, bounds.high, logarithmic && bounds.low > 0 ? Axis::Scale::logarithmic : Axis::Scale::linear,
               area_bottom, area_top);
  const bool is_memory = tag == "system/memory" || tag == "system/device_memory";
  std::string svg = fmt::format(R"(<text x="{}" y="22" font-size="14" font-weight="bold" fill="#111">{}{}</text>)",
                                area_left, xml_text(tag, 44), is_memory ? " (MiB)" : "");
  svg += grid_of(x, y) + '\n';
  for (std::size_t run = 0; run < runs.size(); ++run) {
    if (runs[run].contains(tag)) svg += drawing_of(runs[run].at(tag), run, x, y);
  }
  return svg;
}

struct Legend {
  std::string svg{};
  int height = 0;
};

Legend legend_of(const std::vector<std::string>& names, int width) {
  constexpr int longest = 52;
  Legend legend{.height = 22};
  int left = area_left;
  for (std::size_t run = 0; run < names.size(); ++run) {
    const int length = 46 + 7 * std::min(longest, tenter::detail::text_width(plain(names[run])));
    if (left > area_left && left + length > width) {
      left = area_left;
      legend.height += 18;
    }
    legend.svg +=
        fmt::format(R"(<path d="M{} {}h22" {}/><text x="{}" y="{}" font-size="12">{}</text>)", left, legend.height - 4,
                    stroke_of(run), left + 28, legend.height, xml_text(names[run], longest));
    left += length;
  }
  legend.height += 8;
  return legend;
}

std::string figure_of(const std::vector<std::string>& tags, const std::vector<Curves>& runs,
                      const PlotOptions& options) {
  const int panels = static_cast<int>(tags.size());
  const int columns = panels == 1 ? 1 : panels <= 6 ? 2 : 3;
  Bounds all;
  for (const Curves& curves : runs) {
    for (const auto& [tag, curve] : curves) all.include(curve);
  }
  const Axis x(all.first_step, all.last_step, Axis::Scale::steps, area_left, area_right);
  const Legend legend = legend_of(options.runs, columns * panel_width);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="Helvetica, Arial, sans-serif" font-size="11" fill="#444"><rect width="{0}" height="{1}" fill="#fff"/>)",
      columns * panel_width, legend.height + (panels + columns - 1) / columns * panel_height);
  svg += '\n' + legend.svg + '\n';
  for (int i = 0; i < panels; ++i) {
    svg += fmt::format("<g transform=\"translate({} {})\">{}</g>\n", i % columns * panel_width,
                       legend.height + i / columns * panel_height, panel_of(tags[i], runs, x, options.logarithmic));
  }
  return svg + "</svg>\n";
}

[[noreturn]] void refuse_metric(const std::string& tag, const std::string& first_run) {
  std::vector<std::string> known;
  for (const auto& [name, reading] : read_run(first_run).newest) known.push_back(name);
  throw tenter::NotFoundError("no run has the metric '{}'; {}", tag, tenter::detail::suggest(tag, known));
}

}  // namespace

int plot(const PlotOptions& options) {
  if (!options.output.ends_with(".svg")) throw tenter::ValueError("'{}' must end in .svg", options.output);
  for (const std::string& folder : options.runs) require_run(folder);
  std::vector<Curves> runs;
  std::vector<std::string> tags;
  for (const std::string& folder : options.runs) {
    runs.push_back(read_curves(folder, options.metrics));
    for (const auto& [tag, curve] : runs.back()) tags.push_back(tag);
  }
  sort_by_interest(tags);
  for (const std::string& tag : options.metrics) {
    if (std::find(tags.begin(), tags.end(), tag) == tags.end()) refuse_metric(tag, options.runs[0]);
  }
  if (tags.empty()) throw tenter::ValueError("there is nothing to draw: no run has a record in metrics.jsonl");

  constexpr std::size_t most_panels = 12;
  if (!options.metrics.empty()) {
    tags = options.metrics;
  } else if (tags.size() > most_panels) {
    say(fmt::format("left out: {}; choose with --metric", format_names({tags.begin() + most_panels, tags.end()}, 5)));
    tags.resize(most_panels);
  }
  tenter::detail::write_atomically(options.output, figure_of(tags, runs, options));
  say(fmt::format("wrote {}: {}", options.output, format_names(tags, most_panels)));
  return 0;
}

}  // namespace tool
