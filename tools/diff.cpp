// `tenter diff`: the settings in which two runs differ, their results, and the step at which their curves part.
#include <optional>
#include <set>
#include <tenter/core/detail/machine_tags.hpp>
#include <tenter/core/launch.hpp>
#include <tenter/io/checkpoint.hpp>
#include <utility>

#include "commands.hpp"
#include "curves.hpp"
#include "records.hpp"
#include "run.hpp"
#include "text.hpp"

namespace tool {
namespace {

using Settings = std::map<std::string, std::string>;

/// A run without a run.json has them in its checkpoints.
Settings settings_of(const Run& run) {
  if (run.launches.empty()) {
    if (tenter::detail::checkpoint_steps(run.folder).empty()) return {};
    const tenter::StateDict tensors = tenter::read_checkpoint(file_or_newest_checkpoint(run.folder));
    return tenter::detail::settings_among(tenter::Snapshot::from_tensors(tensors).chief);
  }
  Settings settings = run.settings;
  for (const auto& [name, value] : run.hparams) settings[fmt::format("hparam({})", name)] = value;
  return settings;
}

std::vector<Row> differing_settings(const Run& a, const Run& b) {
  const auto shortened = [](const std::string& text) { return text.size() > 60 ? text.substr(0, 57) + "..." : text; };
  std::map<std::string, std::pair<std::optional<std::string>, std::optional<std::string>>> both;
  for (const auto& [name, value] : settings_of(a)) both[name].first = value;
  for (const auto& [name, value] : settings_of(b)) both[name].second = value;
  // A checkpoint does not list all that a run.json does.
  const bool lists_are_alike = a.launches.empty() == b.launches.empty();
  std::vector<Row> rows;
  for (const auto& [name, values] : both) {
    if (values.first == values.second || (!lists_are_alike && !(values.first && values.second))) continue;
    rows.push_back({"  " + name, shortened(values.first.value_or("-")), shortened(values.second.value_or("-"))});
  }
  return rows;
}

std::string result_cell(const Run& run, const std::string& tag) {
  if (!run.newest.contains(tag)) return "-";
  const std::string value = format_number(run.newest.at(tag).value);
  return run.best.contains(tag) ? fmt::format("{} (best {})", value, format_number(run.best.at(tag).value)) : value;
}

std::vector<Row> results_of(const Run& a, const Run& b) {
  std::vector<std::string> tags;
  for (const Run* run : {&a, &b}) {
    for (const auto& [tag, reading] : run->newest) tags.push_back(tag);
  }
  sort_by_interest(tags);
  std::vector<Row> rows{{"  state", a.state, b.state}, {"  step", std::to_string(a.step), std::to_string(b.step)}};
  for (const std::string& tag : tags) rows.push_back({"  " + tag, result_cell(a, tag), result_cell(b, tag)});
  return rows;
}

/// A run's records, a step at a time.
class StepReader {
 public:
  explicit StepReader(const std::string& logdir) : reader_(logdir) { has_next_ = reader_.next(next_); }

  bool has_next() const { return has_next_; }
  std::int64_t next_step() const { return next_.step; }

  /// The last value of each tag, as it is written.
  std::map<std::string, std::string> take_step() {
    std::map<std::string, std::string> values;
    for (const std::int64_t step = next_.step; has_next_ && next_.step == step; has_next_ = reader_.next(next_)) {
      if (!tenter::detail::measures_machine(next_.tag)) values[std::string(next_.tag)] = next_.value;
    }
    return values;
  }

 private:
  RecordReader reader_;
  Record next_;
  bool has_next_ = false;
};

std::string where_curves_part(const std::string& first, const std::string& second) {
  StepReader a(first);
  StepReader b(second);
  std::optional<std::int64_t> last_alike;
  while (a.has_next() && b.has_next()) {
    const std::int64_t step = a.next_step();
    if (step != b.next_step()) {
      (step < b.next_step() ? a : b).take_step();
      continue;
    }
    const auto ours = a.take_step();
    const auto theirs = b.take_step();
    std::vector<std::string> common;
    for (const auto& [tag, value] : ours) {
      if (theirs.contains(tag)) common.push_back(tag);
    }
    sort_by_interest(common);
    for (const std::string& tag : common) {
      if (ours.at(tag) == theirs.at(tag)) continue;
      return fmt::format("the curves {}part at step {}: '{}' is {} and {}",
                         last_alike ? fmt::format("agree up to step {}, and ", *last_alike) : "", step, tag,
                         ours.at(tag), theirs.at(tag));
    }
    if (!common.empty()) last_alike = step;
  }
  if (!last_alike) return "the curves have no record of the same metric at the same step";
  return fmt::format("the curves agree wherever both have a record, which is up to step {}", *last_alike);
}

}  // namespace

int diff(const std::string& first, const std::string& second) {
  const Run a = read_run(first);
  const Run b = read_run(second);
  const std::vector<Row> settings = differing_settings(a, b);
  const std::vector<Row> results = results_of(a, b);
  std::vector<Row> rows{{"", first, second}, {settings.empty() ? "no setting differs" : "settings"}};
  rows.insert(rows.end(), settings.begin(), settings.end());
  rows.push_back({"results"});
  rows.insert(rows.end(), results.begin(), results.end());
  fmt::print("{}", format_table(std::move(rows)));
  say(where_curves_part(first, second));
  return 0;
}

}  // namespace tool
