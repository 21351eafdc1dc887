// Prints the scalars that were published since it last did.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/callback.hpp"
#include "tenter/stock/print/detail/text_width.hpp"

namespace tenter {

struct MetricTableOptions {
  Every every{.epochs = 1};
  /// Also prints what is new when training ends.
  bool at_end = true;
  /// If given, it takes the place of `every` in a run that has no epochs.
  Every without_epochs{};
  /// Of many short epochs, at most one a second gets a table, as `Timing::thins_out` says.
  bool thins_out = false;
};

/// Each scalar's newest value, sorted by tag. With nothing new it prints nothing.
template <class B = Graph>
class MetricTable : public Callback<B> {
 public:
  using Options = MetricTableOptions;
  explicit MetricTable(const Options& options = {}) : options_(options) {
    detail::require_period(options.every, "MetricTable");
  }

  Timing timing() const override {
    return {.every = options_.every, .without_epochs = options_.without_epochs, .thins_out = options_.thins_out};
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::metric_table);
    declarations.nothing_else(*this);
  }
  /// After the observers, wherever it stands in the list.
  Stage stage() const override { return Stage::decide; }

  /// What a checkpoint brought back is not news.
  void before_train() override {
    const Metrics& metrics = this->context().metrics();
    shown_.clear();
    for (const std::string& tag : metrics.tags()) shown_[tag] = metrics.latest(tag)->count;
    for (const MetricRecord& record : metrics.pending()) shown_.erase(std::string(record.tag));
  }

  void end(SessionRunContext<B>& context) override {
    if (options_.at_end) tick(context);
  }

 private:
  void tick(SessionRunContext<B>& context) override {
    std::vector<std::pair<std::string, double>> rows;
    int width = 0;
    for (const std::string& tag : context.metrics().tags()) {
      const MetricReading reading = *context.metrics().latest(tag);
      if (std::exchange(shown_[tag], reading.count) == reading.count) continue;
      rows.emplace_back(detail::printable(tag), reading.value);
      width = std::max(width, detail::text_width(rows.back().first));
    }
    if (rows.empty()) return;
    std::string table = context.has_epochs() ? fmt::format("epoch {}, ", context.epoch_num()) : "";
    table += fmt::format("step {}", context.step());
    for (const auto& [tag, value] : rows) {
      const std::string padding(static_cast<std::size_t>(width - detail::text_width(tag)), ' ');
      table += fmt::format("\n  {}{}  {:.6g}", tag, padding, value);
    }
    context.log().info("{}", table);
  }

  Options options_;
  /// How many readings each tag had at the last table.
  std::map<std::string, std::int64_t> shown_;
};

}  // namespace tenter
