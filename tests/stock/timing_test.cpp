#include <future>

#include "support/allocations.hpp"
#include "support/rig.hpp"
#include "tenter/stock/profile/timing_report_hook.hpp"
#include "tenter/stock/profile/watchdog_hook.hpp"

namespace timing_test {
using namespace tenter;
using support::has;

template <class B>
struct Sleeper : SessionRunHook<B> {
  Sleeper(std::string label, Stage at, Seconds time) : label(std::move(label)), at(at), time(time) {}
  std::string name() const override { return label; }
  Stage stage() const override { return at; }
  void begin(SessionRunContext<B>& context) override { context.clock().sleep_for(Seconds(100)); }
  void after_step(SessionRunContext<B>& context) override { context.clock().sleep_for(time); }
  std::string label;
  Stage at;
  Seconds time;
};

BACKEND_TEST("the timing report names a slow hook, and separates input, compute and hooks", "") {
  support::Rig<TestType> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(0.3)); };
  Trainer trainer(rig.backend, "train", rig.epochs(2, 5));
  trainer.template add<TimingReportHook>();
  trainer.add(Sleeper<TestType>("Loader", Stage::input, Seconds(0.1)));
  trainer.add(Sleeper<TestType>("Quick", Stage::observe, Seconds(0.05)));
  trainer.add(Sleeper<TestType>("Slow", Stage::observe, Seconds(0.55)));
  trainer.train();
  CHECK(rig.log->text() ==
        "time spent in 10 steps: 10.000 s\n"
        "  input                            1.000 s   10.0%    100.000 ms a step\n"
        "    Loader                         1.000 s   10.0%    100.000 ms a step\n"
        "  compute                          3.000 s   30.0%    300.000 ms a step\n"
        "  hooks                            6.000 s   60.0%    600.000 ms a step\n"
        "    Slow                           5.500 s   55.0%    550.000 ms a step\n"
        "    Quick                          0.500 s    5.0%     50.000 ms a step\n"
        "  the caller's other code          0.000 s    0.0%      0.000 ms a step\n"
        "warning: Slow takes 55% of the time, most in after_step\n");
}

TEST_CASE("a periodic timing report warns of a hook once, and counts the time between runs") {
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(Sleeper<Loop<>>("Slow", Stage::observe, Seconds(1)));
  session.add<TimingReportHook>({.every = {.steps = 2}});
  for (int i = 0; i < 4; ++i) session.run("train"), rig.clock->advance(Seconds(2));
  session.close();
  const std::string text = rig.log->text();
  CHECK_THAT(text, has("in 2 steps") && has("the caller's other code          6.000 s   60.0%"));
  CHECK(text.find("in 4 steps") == text.rfind("in 4 steps"));
  CHECK_THAT(text, has("warning: Slow takes 50%") && !has("Slow takes 40%"));
}

TEST_CASE("in a user's own loop the body counts as compute") {
  support::Rig<Loop<>> rig;
  Trainer trainer(rig.backend, rig.epochs(1, std::nullopt));
  trainer.add<TimingReportHook>();
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (const int time : trainer.steps(std::vector{1, 3})) rig.clock->advance(Seconds(time));
  }
  trainer.close();
  CHECK_THAT(rig.log->text(), has("compute                          4.000 s  100.0%"));
}

TEST_CASE("timing and watching a steady step allocates nothing", "[promise9][threads]") {
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add<TimingReportHook>();
  session.add<WatchdogHook>();
  session.run("train");
  CHECK(support::allocations_in([&] { session.run("train"); }) == 0);
}

TEST_CASE("the timing hooks refuse options that make no sense") {
  CHECK_ERROR(TimingReportHook<Loop<>>({.at_end = false}), ValueError, "the period is zero");
  CHECK_ERROR(TimingReportHook<Loop<>>({.warn_share = 20}), ValueError, "at most 1, not 20");
  CHECK_ERROR(WatchdogHook<Loop<>>({.timeout = Seconds(0)}), ValueError, "must be positive");
}

TEST_CASE("a stall is reported at the limit and at each doubling, until there is progress") {
  ManualClock clock;
  detail::StallDetector detector(clock, Seconds(10));
  const auto after = [&](double seconds) { return clock.advance(Seconds(seconds)), detector.check().value_or(""); };
  const Activity loading{Activity::Kind::input, "Loader", "before_run", 7};
  CHECK(after(50).empty());
  detector.enter(loading);
  CHECK(after(9).empty());
  CHECK(after(1) == "no progress for 10 s in Loader (before_run, step 7)");
  CHECK(after(9).empty());
  CHECK(after(1) == "no progress for 20 s in Loader (before_run, step 7)");
  detector.leave(loading);
  CHECK(after(9).empty());
  CHECK(after(1) == "no progress for 10 s in the caller's code, after Loader (before_run, step 7)");
}

BACKEND_TEST("the watchdog reports a step that cannot be interrupted, while it is stuck", "[threads]") {
  support::Rig<TestType> rig;
  std::promise<std::string> report;
  MonitoredSession session(rig.backend, rig.options());
  session.template add<WatchdogHook>(
      {.timeout = Seconds(0.05), .on_stall = [&](const std::string& text) { report.set_value(text); }});
  session.run("train");
  rig.during_train = [&] {
    rig.clock->advance(Seconds(1));
    CHECK(report.get_future().get() == "no progress for 1 s in the run (run, step 1)");
  };
  session.run("train");
  CHECK(session.close().ok());
  CHECK(rig.log->text() == "warning: watchdog: no progress for 1 s in the run (run, step 1)\n");
}

TEST_CASE("the watchdog's thread is joined when a step throws", "[threads]") {
  support::Rig<Loop<>> rig;
  rig.during_train = [] { throw InvalidArgumentError("a bad label"); };
  const auto token = std::make_shared<int>();
  Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
  trainer.add<WatchdogHook>({.on_stall = [token](const std::string&) {}});
  const auto holders_without_the_thread = token.use_count();
  CHECK_ERROR(trainer.train(), InvalidArgumentError, "a bad label");
  CHECK(token.use_count() == holders_without_the_thread);
}

}  // namespace timing_test
