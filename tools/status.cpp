// `tenter status`: a table of runs, or one run with its curves.
#include <algorithm>
#include <cstdio>
#include <tenter/core/clock.hpp>
#include <tenter/core/detail/machine_tags.hpp>
#include <tenter/os/terminal.hpp>

#include "chart.hpp"
#include "commands.hpp"
#include "run.hpp"
#include "system.hpp"
#include "text.hpp"

namespace tool {
namespace {

/// The metrics that tell most about these runs.
std::vector<std::string> leading_metrics(const std::vector<Run>& runs, std::size_t count) {
  std::map<std::string, std::size_t> runs_with;
  for (const Run& run : runs) {
    for (const auto& [tag, reading] : run.newest) ++runs_with[tag];
  }
  std::vector<std::string> tags;
  for (const auto& [tag, number] : runs_with) {
    if (!tenter::detail::measures_machine(tag)) tags.push_back(tag);
  }
  sort_by_interest(tags);
  std::stable_partition(tags.begin(), tags.end(),
                        [&](const std::string& tag) { return 2 * runs_with[tag] >= runs.size(); });
  tags.resize(std::min(tags.size(), count));
  return tags;
}

/// The first metric gets a sparkline, and the others their best value.
std::string metric_cell(const Run& run, const std::string& tag, bool is_first) {
  const auto newest = run.newest.find(tag);
  if (newest == run.newest.end()) return "-";
  const std::string value = format_number(newest->second.value);
  const auto outline = run.outlines.find(tag);
  if (is_first)
    return outline != run.outlines.end() ? fmt::format("{:9} {}", value, sparkline(outline->second)) : value;
  const auto best = run.best.find(tag);
  const bool was_better =
      best != run.best.end() && best->second.step < newest->second.step && format_number(best->second.value) != value;
  return was_better ? fmt::format("{} (best {})", value, format_number(best->second.value)) : value;
}

std::string table_of_runs(const std::vector<Run>& runs, const std::vector<std::string>& metrics) {
  const bool tells_time_left = std::any_of(runs.begin(), runs.end(), [](const Run& run) { return run.seconds_left; });
  std::vector<Row> rows{{"run", "state", "step"}};
  rows[0].insert(rows[0].end(), metrics.begin(), metrics.end());
  rows[0].emplace_back("last seen");
  if (tells_time_left) rows[0].emplace_back("time left");
  for (const Run& run : runs) {
    Row row{run.folder, run.state, std::to_string(run.step)};
    if (run.last_step) row.back() += fmt::format("/{}", *run.last_step);
    for (const std::string& tag : metrics) row.push_back(metric_cell(run, tag, &tag == metrics.data()));
    row.push_back(run.last_seen ? format_duration(current_time() - *run.last_seen) + " ago" : "-");
    if (run.seconds_left) row.push_back(format_duration(*run.seconds_left));
    rows.push_back(std::move(row));
  }
  return format_table(std::move(rows));
}

std::string details_of_run(const Run& run, const std::vector<std::string>& metrics) {
  std::string text = "\n";
  if (!run.why.empty() && run.state != "finished") text += plain(run.why) + '\n';
  for (const auto& [name, value] : run.hparams) text += fmt::format("{} = {}\n", plain(name), plain(value));
  constexpr std::size_t most_launches = 5;
  for (std::size_t i = run.launches.size() - std::min(run.launches.size(), most_launches); i < run.launches.size();
       ++i) {
    const Launch& launch = run.launches[i];
    text += fmt::format("launch {}: from step {} to {} in {}, {}\n", i + 1, launch.first_step, launch.step,
                        format_duration(launch.updated - launch.started), plain(launch.state));
    for (const std::string& change : launch.changes) text += fmt::format("  {}\n", plain(change));
  }
  if (text == "\n") text.clear();
  const Curves curves = metrics.empty() ? Curves() : read_curves(run.folder, metrics);
  const int columns = tenter::detail::is_terminal(stdout) ? tenter::detail::terminal_columns(stdout) : 80;
  for (const std::string& tag : metrics) {
    const auto curve = curves.find(tag);
    if (curve != curves.end()) text += fmt::format("\n{}\n{}", plain(tag), terminal_chart(curve->second, columns));
  }
  return text;
}

std::string status_text(const std::vector<Run>& runs, const StatusOptions& options) {
  if (options.json) {
    std::string objects;
    for (const Run& run : runs) objects += (objects.empty() ? "" : ", ") + as_json(run);
    return "[" + objects + "]\n";
  }
  if (runs.empty()) return "";
  const auto metrics = [&](std::size_t count) {
    return options.metrics.empty() ? leading_metrics(runs, count) : options.metrics;
  };
  return table_of_runs(runs, metrics(2)) + (options.runs.size() == 1 ? details_of_run(runs[0], metrics(3)) : "");
}

}  // namespace

int status(const StatusOptions& options) {
  const bool redraws = options.watch && !options.json && tenter::detail::can_redraw(stdout);
  std::vector<std::string> folders = options.runs;
  std::string progress_shown;
  for (;;) {
    std::vector<Run> runs;
    std::string progress = "\n";
    std::erase_if(folders, [&](const std::string& folder) {
      try {
        runs.push_back(read_run(folder));
        progress += fmt::format("{} {}\n", runs.back().state, runs.back().step);
        return false;
      } catch (const tenter::Error& error) {
        complain(error.what());
        return true;
      }
    });
    if (redraws || progress != progress_shown) {
      const bool clears_screen = redraws && !runs.empty();
      fmt::print("{}{}", clears_screen ? "\033[H\033[J" : "", status_text(runs, options));
      std::fflush(stdout);
    }
    progress_shown = progress;
    const bool all_have_ended = std::all_of(runs.begin(), runs.end(), [](const Run& run) { return run.has_ended(); });
    if (!options.watch || all_have_ended) return folders.size() == options.runs.size() ? 0 : could_not_try;
    tenter::Clock().sleep_for(tenter::Seconds(2));
  }
}

}  // namespace tool
