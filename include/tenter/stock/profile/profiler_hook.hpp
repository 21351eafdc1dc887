// Traces a step every so often, and writes its ops and hooks as a timeline that Perfetto opens.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/io/atomic_file.hpp"
#include "tenter/io/chrome_trace.hpp"
#include "tenter/io/detail/full_disk.hpp"

namespace tenter {

struct ProfilerHookOptions {
  std::filesystem::path logdir{};
  Every every{};
};

/// Writes `logdir`/timeline-<step>.json right after the traced run, in case a later hook never returns, and again
/// with the rest of the step's events once they are over. A session's first run only warms up and is never traced.
///
/// The format is Chrome's trace: open it at ui.perfetto.dev. The row "hooks" has each hook call and the run, and the
/// row "ops" each node, where fused nodes are one slice. A period in epochs traces the epoch's last step.
template <class B = Graph>
class ProfilerHook : public SessionRunHook<B>, private ActivityMonitor {
 public:
  using Options = ProfilerHookOptions;
  explicit ProfilerHook(const Options& options) : every_(options.every), logdir_(detail::path_text(options.logdir)) {
    detail::require_period(every_, "ProfilerHook");
    if (logdir_.empty()) throw ValueError("ProfilerHook: give it a logdir");
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Timing timing() const override { return {.every = every_, .moment = Moment::after_run}; }
  bool chief_only() const override { return true; }
  bool needs_steps() const override { return true; }

  void begin(SessionRunContext<B>& context) override {
    clock_ = &context.clock();
    log_ = &context.log();
    context.add_monitor(*this);
    spans_.reserve(256);
    warm_ = false;
    step_is_over_ = true;
  }

  void after_create_session(SessionRunContext<B>&) override { detail::remove_leftovers(logdir_, "timeline-"); }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (std::exchange(step_is_over_, false)) finish_step();
    if (every_.from_first && !context.last_tick()) context.restart_period();
    tracing_ = warm_ && (traced_step_ || context.tick_is_coming());
    return {.options = {.trace = tracing_}};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    if (!warm_ && every_.steps == 0) context.restart_period();  // the warm-up's time does not count
    warm_ = true;
    if (!tracing_) return;
    const std::vector<NodeTiming>& timings = values.run_metadata().timings;
    ops_.insert(ops_.end(), timings.begin(), timings.end());
  }

  void after_step(SessionRunContext<B>&) override { step_is_over_ = true; }

  void cleanup(const Outcome&) override {
    finish_step();
    spans_.clear();
  }

 private:
  struct Span {
    Activity activity;
    Seconds start;
    Seconds end;
  };
  using SpanIterator = typename std::vector<Span>::iterator;

  void tick(SessionRunContext<B>& context) override {
    if (!tracing_) return context.postpone_tick();
    if (traced_step_) return;
    traced_step_ = context.step();
    write_timeline(*traced_step_, spans_.end());
  }

  // Every step is recorded, since the hooks ahead of this one have run by the time that a step is known to be due.
  void enter(const Activity&) override { entered_ = clock_->now(); }
  void leave(const Activity& activity) override { spans_.push_back({activity, entered_, clock_->now()}); }

  /// Is done with all but the `before_run` calls that open the next step.
  void finish_step() {
    const auto is_earlier = [](const Span& span) { return span.activity.phase != "before_run"; };
    const auto next_step = std::find_if(spans_.rbegin(), spans_.rend(), is_earlier).base();
    if (const auto step = std::exchange(traced_step_, std::nullopt)) write_timeline(*step, next_step);
    spans_.erase(spans_.begin(), next_step);
    ops_.clear();
  }

  void write_timeline(std::int64_t step, SpanIterator last) {
    std::vector<detail::TraceSlice> slices;
    for (auto span = spans_.begin(); span != last; ++span) {
      const Activity& what = span->activity;
      slices.push_back(
          {"hooks", fmt::format("{} ({})", what.who, what.phase), to_string(what.kind), span->start, span->end});
    }
    for (const NodeTiming& op : ops_) slices.push_back({"ops", op.name, op.op, op.start, op.start + op.duration});
    const std::string trace = detail::chrome_trace(std::move(slices));
    dispensable_.write(*log_, [&] {
      detail::write_atomically_unsynced(detail::path_in(logdir_, fmt::format("timeline-{}.json", step)), trace);
    });
  }

  Every every_;
  std::string logdir_;
  const Clock* clock_ = nullptr;
  Log* log_ = nullptr;
  detail::DispensableFiles dispensable_;
  std::vector<Span> spans_;
  std::vector<NodeTiming> ops_;
  Seconds entered_{};
  std::optional<std::int64_t> traced_step_;
  bool warm_ = false;
  bool tracing_ = false;
  bool step_is_over_ = true;
};

}  // namespace tenter
