#include "tenter/stock/profile/profiler_hook.hpp"

#include <set>

#include "support/allocations.hpp"
#include "support/rig.hpp"
#include "support/temp_dir.hpp"

namespace profiler_hook_test {
using namespace tenter;
using support::has;
using Names = std::set<std::string>;

Names names_in(const support::TempDir& dir) {
  Names names;
  for (const auto& entry : std::filesystem::directory_iterator(dir.path())) names.insert(entry.path().filename());
  return names;
}

BACKEND_TEST("a timeline holds the ops and hooks of its own step", "[profiler]") {
  const support::TempDir dir;
  support::Rig<TestType> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(0.004)); };
  MonitoredSession session(rig.backend, rig.options());
  session.add(support::Recorder<TestType>([&](auto&, auto&) { rig.clock->advance(Seconds(0.001)); }, Stage::input));
  session.template add<ProfilerHook>({.logdir = dir.path(), .every = {.steps = 2}});
  for (int i = 0; i < 4; ++i) session.run("train");
  session.close();

  CHECK(names_in(dir) == Names{"timeline-2.json", "timeline-4.json"});
  const std::string trace = support::read_file(dir / "timeline-2.json");
  CHECK_THAT(trace,
             has(R"x("tid": 1, "ts": 0.000, "dur": 1000.000, "cat": "input", "name": "Recorder (before_run)")x"));
  CHECK_THAT(trace, has(R"x("ts": 1000.000, "dur": 4000.000, "cat": "compute", "name": "the run (run)")x"));
  CHECK_THAT(trace, has(R"("tid": 2, "ts": 1000.000, "dur": 4000.000)"));
  CHECK_THAT(trace, has(R"x("ts": 6000.000, "dur": 1000.000, "cat": "input", "name": "Recorder (after_step)")x"));
  CHECK(trace.find("Recorder (before_run)") == trace.rfind("Recorder (before_run)"));
}

TEST_CASE("the profiler skips the first run, and counts time from its end") {
  const support::TempDir dir;
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add<ProfilerHook>({.logdir = dir.path(), .every = {.time = Seconds(5), .from_first = GENERATE(false, true)}});
  session.should_stop();
  for (const int tick : {9, 3, 2, 4}) rig.clock->advance(Seconds(tick)), session.run("train");
  CHECK(names_in(dir) == Names{"timeline-3.json"});
}

TEST_CASE("the profiler traces the last step of a due epoch") {
  const support::TempDir dir;
  support::Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(3, 3));
  trainer.add<ProfilerHook>({.logdir = dir.path(), .every = {.epochs = 2}});
  trainer.train();
  CHECK(names_in(dir) == Names{"timeline-6.json"});
  CHECK_THAT(support::read_file(dir / "timeline-6.json"), has("(trigger_epoch)"));
}

TEST_CASE("a profiler that is not due allocates nothing", "[promise9]") {
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add<ProfilerHook>({.logdir = "unused", .every = {.steps = 1000}});
  session.run("train");
  CHECK(support::allocations_in([&] {
          for (int i = 0; i < 200; ++i) session.run("train");
        }) == 0);
}

TEST_CASE("the profiler needs a period and a folder") {
  CHECK_ERROR(ProfilerHook<Loop<>>({.logdir = "x"}), ValueError, "the period is zero");
  CHECK_ERROR(ProfilerHook<Loop<>>({.every = {.steps = 1}}), ValueError, "give it a logdir");
}

}  // namespace profiler_hook_test
