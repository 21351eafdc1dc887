// `TimeLimit` and `StopAtTarget`.
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace limits_test {
using namespace tenter;
using namespace support;

/// Launches of up to 20 steps, which take a minute each.
template <class B>
struct TimedLaunches {
  Outcome launch(const TimeLimitOptions& limits) {
    Rig<B> rig;
    rig.clock->advance(Seconds(1e6));
    rig.during_train = [&] { rig.clock->advance(std::chrono::minutes(1)); };
    Trainer trainer(rig.backend, "train", rig.epochs(4, 5));
    trainer.template add<TimeLimit>(limits);
    trainer.add(SnapshotKeeper<B>(snapshots, 0));
    return trainer.train();
  }
  std::vector<StateDict> snapshots;
};

BACKEND_TEST("a launch's limit preempts, unless the run is over anyway", "") {
  TimedLaunches<TestType> run;
  const Outcome first = run.launch({.launch = Seconds(590)});
  CHECK(to_string(first) == "stopped at step 10 (preempted) by TimeLimit: this launch has had its 590 s");
  CHECK(first.exit_code() == 75);
  CHECK(to_string(run.launch({.launch = Seconds(590)})) == "finished at step 20");
}

BACKEND_TEST("the total counts the time of all launches, and a larger one trains on", "[promise7]") {
  using namespace std::chrono_literals;
  TimedLaunches<TestType> run;
  CHECK(run.launch({.launch = 4min, .total = 7min}).step == 4);
  for (int again = 0; again < 2; ++again) {
    const Outcome outcome = run.launch({.launch = 4min, .total = 7min});
    CHECK((outcome.step == 7 && outcome.exit_code() == 0));
    CHECK_THAT(outcome.why, has("a larger 'total' trains on"));
  }
  CHECK(run.launch({.total = 9min}).step == 9);
}

TEST_CASE("the trainers of a sweep can share one launch's limit") {
  Rig<Graph> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(1)); };
  const auto limit = std::make_shared<TimeLimit<>>(TimeLimitOptions{.launch = Seconds(7)});
  for (const char* expected : {"finished at step 5", "stopped at step 2 (preempted)"}) {
    Trainer trainer(rig.backend, "train", rig.epochs(1, 5));
    trainer.add(limit);
    CHECK_THAT(to_string(trainer.train()), has(expected));
  }
}

TEST_CASE("limits that make no sense are refused") {
  CHECK_ERROR(TimeLimit({.launch = {}}), ValueError, "give 'launch', 'total' or both");
  CHECK_ERROR(TimeLimit({.total = Seconds(-1)}), ValueError, "positive");
  CHECK_ERROR(StopAtTarget({.metric = "score"}), ValueError, "exactly one");
  CHECK_ERROR(StopAtTarget({"score", 1, 2}), ValueError, "exactly one");
}

BACKEND_TEST("a stop at a target holds until the target changes", "[promise10]") {
  const double sign = GENERATE(1.0, -1.0);
  const auto goal = [sign](double value) {
    return [=](Trainer<TestType>& trainer) {
      trainer.add(scores<TestType>("score", {sign * INFINITY, sign, 3 * sign, 2 * sign, 5 * sign, 0}));
      trainer.template add<StopAtTarget>(sign > 0 ? StopAtTargetOptions{.metric = "score", .at_least = value}
                                                  : StopAtTargetOptions{.metric = "score", .at_most = -value});
    };
  };
  RampLaunches<TestType> run;
  CHECK(run.launch({.epochs = 9}, goal(3)) == 3);
  CHECK_THAT(run.outcome.why, has("which reaches the goal"));
  CHECK(run.launch({.epochs = 9}, goal(3)) == 0);
  CHECK(run.launch({.epochs = 9}, goal(4)) == 2);
}

}  // namespace limits_test
