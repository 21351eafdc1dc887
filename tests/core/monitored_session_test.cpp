#include "tenter/core/monitored_session.hpp"

#include "support/allocations.hpp"
#include "support/rig.hpp"

namespace monitored_session_test {
using namespace tenter;
using support::Recorder;
using support::Rig;

template <class B>
struct Fetcher : SessionRunHook<B> {
  explicit Fetcher(const char* name) : name_(name) {}
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {name_}; }
  void after_run(SessionRunContext<B>&, const SessionRunValues<B>& values) override { total += values.scalar(); }
  const char* name_;
  double total = 0;
};

BACKEND_TEST("the caller and the hooks share one run, and each node is computed once", "[promise1]") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  auto& first = session.add(Fetcher<TestType>("counted"));
  auto& second = session.add(Fetcher<TestType>("twice_x"));
  const auto results = session.run({"train", "counted:0", "twice_x"}, {{"x", 2.0}});
  CHECK(rig.evaluations == 1);
  CHECK(rig.weight() == 1);
  CHECK(first.total == 7);
  CHECK(second.total == 4);
  CHECK_FALSE(results[0].has_value());
  CHECK(results.scalar("counted") == 7);
  CHECK(results.scalar(session.session().node("twice_x")) == 4);
  CHECK_ERROR(results["w"], NotFoundError, "'w' was not fetched");
  CHECK_ERROR(results[3], NotFoundError, "position 3");
}

BACKEND_TEST("results are read by key, and stay valid after later runs", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  const auto first = session.run({Fetch<TestType>("twice_x").as("mine")}, {{"x", 1.0}});
  session.run(std::vector<std::string>(20, "twice_x"), {{"x", 5.0}});
  CHECK(first.scalar("mine") == 2);
}

BACKEND_TEST("hooks see the step before and after each update", "[promise3]") {
  Rig<TestType> rig;
  std::string seen;
  MonitoredSession session(rig.backend, rig.options());
  session.add(Recorder<TestType>([&](const std::string& event, auto& context) {
    if (event.ends_with("_run")) seen += std::to_string(context.step());
  }));
  session.run("train");
  session.run("counted");
  session.run("train");
  CHECK(seen == "011112");
}

BACKEND_TEST("an unhooked query calls no hook and leaves the step", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  auto& needs_x = session.add(Fetcher<TestType>("twice_x"));
  session.run("train", {{"x", 1.0}});
  CHECK(session.session().run("w").scalar() == 1);
  CHECK(needs_x.total == 2);
  CHECK(session.step() == 1);
}

BACKEND_TEST("a feed conflict names both feeders", "[promise8]") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(Recorder<TestType>()).args.feeds.add("x:0", 1.0);
  CHECK_ERROR(session.run("train_x", {{"x", 1.0}}), StateError, "'x' is fed twice: by Recorder and by the caller");
  CHECK(rig.weight() == 0);
}

BACKEND_TEST("an error names the hook, the phase, the step and the nearest name", "[promise8]") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(Fetcher<TestType>("conted"));
  CHECK_ERROR(session.run("train"), NotFoundError,
              "Fetcher (before_run, step 0): no node 'conted'; did you mean 'counted'?");
  CHECK(rig.weight() == 0);
}

BACKEND_TEST("misuse of a session is a clear error", "[promise8]") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  const auto shared = std::make_shared<Recorder<TestType>>([&](const std::string& event, auto& context) {
    if (event == "begin") CHECK_ERROR(context.session(), StateError, "before the variables are initialized");
    if (event == "after_run") CHECK_ERROR(session.run("train"), StateError, "makes side runs");
    if (event == "after_step") CHECK_ERROR(session.close(), StateError, "request a stop");
  });
  session.add(shared);
  CHECK_ERROR(session.add(shared), ValueError, "added already");
  CHECK_ERROR(session.add(std::shared_ptr<Recorder<TestType>>()), ValueError, "null");
  Recorder<TestType> derived;
  CHECK_ERROR(session.add(static_cast<SessionRunHook<TestType>&&>(derived)), ValueError, "would slice");
  session.run("train");
  CHECK_ERROR(session.add(Recorder<TestType>()), StateError, "before the first use");
  CHECK_ERROR(session.outcome(), StateError, "until the session has closed");

  MonitoredSession second(rig.backend, rig.options());
  CHECK_ERROR(second.run("train"), StateError, "another open session");
  CHECK(rig.weight() == 1);

  session.close();
  CHECK_ERROR(session.run("train"), StateError, "closed");
  CHECK(session.session().run("w").scalar() == 1);
}

BACKEND_TEST("a steady step allocates nothing", "[promise9]") {
  Rig<TestType> rig;
  struct Publisher : Callback<TestType> {
    void trigger_step() override { this->context().metrics().scalar("a/tag/too/long/for/a/small/string", 1); }
  };
  MonitoredSession session(rig.backend, rig.options());
  for (int i = 0; i < 10; ++i) session.add(Fetcher<TestType>("twice_x"));
  session.add(Publisher());
  const auto steps = [&] {
    for (int i = 0; i < 5 && !session.should_stop(); ++i) session.run({"train_x", "w"}, {{"x", 1.0}});
  };
  steps();
  CHECK(support::allocations_in(steps) == 0);
  CHECK(session.step() == 10);
}

BACKEND_TEST("a step function is one step of several runs", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  auto& recorder = session.add(Recorder<TestType>());
  const double result = session.run_step_fn([](auto& step) {
    step.run_with_hooks("train");
    step.session().run("train");
    return step.run_with_hooks("counted").scalar();
  });
  CHECK(result == 7);
  CHECK(recorder.events == "begin after_create_session before_run after_run before_run after_run after_step");
}

BACKEND_TEST("a deadline that passes in a hook or in the run names the phase", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  const auto stall = [&] { rig.clock->advance(Seconds(1)); };
  auto& input = session.add(Recorder<TestType>(
      [&](const std::string& event, auto&) { event == "before_run" ? stall() : void(); }, Stage::input));
  const RunOptions limit{.timeout = std::chrono::milliseconds(50)};
  CHECK_ERROR(session.run("train", {}, limit), DeadlineExceededError,
              "Recorder (before_run, step 0): the run passed its deadline of 50 ms while waiting for input");
  CHECK(rig.weight() == 0);
  input.on = {};
  rig.during_train = stall;
  CHECK_ERROR(session.run("train", {}, limit), DeadlineExceededError, "deadline of 50 ms");
}

}  // namespace monitored_session_test
