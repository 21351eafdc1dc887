// Reports where a training's time goes: to input, to computing, and to each hook.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include "tenter/core/hook.hpp"

namespace tenter {

struct TimingReportHookOptions {
  /// If empty, there is only the report at the end.
  Every every{};
  /// Reports when the session ends, however it ends.
  bool at_end = true;
  /// A hook or an input that takes more than this share of the time is named in a warning, once.
  double warn_share = 0.2;
};

/// Each report covers the session so far, without its opening. Hooks of one name share a row.
///
/// Input is the hooks of `Stage::input` and the range of the user's own loop. Compute is the hooked runs and that
/// loop's body. A side run counts towards the hook that makes it. Rows under 0.05% are left out.
template <class B = Graph>
class TimingReportHook : public SessionRunHook<B>, private ActivityMonitor {
 public:
  using Options = TimingReportHookOptions;
  explicit TimingReportHook(Options options = {}) : options_(options) {
    if (!options.at_end || !options.every.empty()) detail::require_period(options.every, "TimingReportHook");

    if (!(options.warn_share > 0 && options.warn_share <= 1)) {
      throw ValueError("TimingReportHook: warn_share must be above 0 and at most 1, not {}", options.warn_share);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  bool chief_only() const override { return true; }
  Timing timing() const override { return {.every = options_.every}; }

  void begin(SessionRunContext<B>& context) override {
    rows_.clear();
    steps_ = reported_steps_ = 0;
    started_ = false;
    context_ = &context;
    context.add_monitor(*this);
  }

  void after_step(SessionRunContext<B>&) override { ++steps_; }

  void cleanup(const Outcome&) override {
    if (options_.at_end) tick(*context_);
  }

 private:
  using Kind = Activity::Kind;
  struct Row {
    Seconds time{};
    std::map<std::string_view, Seconds> phases{};
    bool warned = false;
  };

  void enter(const Activity& activity) override {
    entered_ = context_->clock().now();
    if (started_ || (activity.phase != "before_run" && activity.phase != "next")) return;
    started_ = true;
    start_ = entered_;
  }

  void leave(const Activity& activity) override {
    if (!started_) return;
    end_ = context_->clock().now();
    Row& row = rows_[{activity.kind, activity.who}];
    row.time += end_ - entered_;
    row.phases[activity.phase] += end_ - entered_;
  }

  double share(Seconds time) const { return end_ > start_ ? time / (end_ - start_) : 0; }

  std::string line(std::string_view label, Seconds time) const {
    return fmt::format("\n  {:<28}{:>10.3f} s{:>7.1f}%{:>11.3f} ms a step", label, time.count(), 100 * share(time),
                       1e3 * time.count() / static_cast<double>(steps_));
  }

  /// The total of one kind, and under it the parts that are large enough to show, largest first.
  std::pair<Seconds, std::string> section(Kind kind) const {
    std::vector<std::pair<Seconds, std::string_view>> parts;
    Seconds total{};
    for (const auto& [key, row] : rows_) {
      if (key.first != kind) continue;
      total += row.time;
      if (kind != Kind::compute && share(row.time) >= 0.0005) parts.emplace_back(row.time, key.second);
    }
    std::sort(parts.rbegin(), parts.rend());
    std::string text = line(kind == Kind::hook ? "hooks" : to_string(kind), total);
    for (const auto& [time, who] : parts) text += line("  " + std::string(who), time);
    return {total, text};
  }

  void tick(SessionRunContext<B>&) override {
    if (steps_ == reported_steps_) return;
    reported_steps_ = steps_;
    Seconds rest = end_ - start_;
    std::string text = fmt::format("time spent in {} steps: {:.3f} s", steps_, rest.count());
    for (const Kind kind : {Kind::input, Kind::compute, Kind::hook}) {
      const auto [total, lines] = section(kind);
      rest -= total;
      text += lines;
    }
    context_->log().info("{}{}", text, line("the caller's other code", std::max(rest, Seconds(0))));

    for (auto& [key, row] : rows_) {
      if (key.first == Kind::compute || share(row.time) <= options_.warn_share) continue;
      if (std::exchange(row.warned, true)) continue;
      const auto slowest = std::max_element(row.phases.begin(), row.phases.end(),
                                            [](const auto& a, const auto& b) { return a.second < b.second; });
      context_->log().warn("{} takes {:.0f}% of the time, most in {}", key.second, 100 * share(row.time),
                           slowest->first);
    }
  }

  Options options_;
  SessionRunContext<B>* context_ = nullptr;
  std::map<std::pair<Kind, std::string_view>, Row> rows_;
  std::int64_t steps_ = 0;
  std::int64_t reported_steps_ = 0;
  bool started_ = false;
  Seconds start_{};
  Seconds entered_{};
  Seconds end_{};
};

}  // namespace tenter
