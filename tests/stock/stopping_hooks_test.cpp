#include <limits>

#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/guard/nan_tensor_hook.hpp"
#include "tenter/stock/stop/stop_at_step_hook.hpp"
#include "tenter/stock/stop/stop_on_convergence.hpp"
#include "tenter/stock/stop/stop_on_flag.hpp"

namespace stopping_hooks_test {
using namespace tenter;
using namespace support;

BACKEND_TEST("StopAtStepHook stops at its step, and runs none if that is reached", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const std::int64_t last = GENERATE(0, 3);
  const Played played =
      play<TestType>(rig, under, 10, [&](auto& host) { host.add(StopAtStepHook<TestType>({.last_step = last})); });
  CHECK(played.outcome.reason == Reason::requested);
  CHECK(played.outcome.who == "StopAtStepHook");
  CHECK(rig.weight() == static_cast<double>(last));
}

BACKEND_TEST("a step budget survives a resume, and a new one counts from there", "[promise7]") {
  Rig<TestType> rig;
  std::vector<StateDict> snapshots;
  const auto last_step = [&](std::int64_t steps, const StopAtStepHookOptions& options) {
    return play<TestType>(rig, Under::session, steps,
                          [&](auto& host) {
                            host.add(StopAtStepHook<TestType>(options));
                            host.add(SnapshotKeeper<TestType>(snapshots, 0));
                          })
        .outcome.step;
  };
  CHECK(last_step(2, {.num_steps = 5}) == 2);
  CHECK(last_step(99, {.num_steps = 5}) == 5);
  CHECK(last_step(99, {.num_steps = 5}) == 5);
  CHECK(last_step(99, {.num_steps = 3}) == 8);
  CHECK(last_step(99, {.last_step = 9}) == 9);
  CHECK(last_step(99, {.last_step = 11}) == 11);
  CHECK(last_step(1, {.num_steps = std::numeric_limits<std::int64_t>::max()}) == 12);
}

BACKEND_TEST("NanTensorHook ends the run as diverged, by an error or by a request", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const double bad = GENERATE(std::numeric_limits<double>::quiet_NaN(), -std::numeric_limits<double>::infinity());
  int runs = 0;
  add_scalar(rig, "loss", [&] { return ++runs % 3 == 0 ? bad : 1; });
  std::vector<StateDict> snapshots;
  const auto launch = [&](bool fail) {
    return play<TestType>(rig, under, 10, [&](auto& host) {
      host.add(NanTensorHook<TestType>({.names = {"counted", "loss"}, .fail_on_nan_loss = fail}));
      host.add(SnapshotKeeper<TestType>(snapshots, 3));
    });
  };
  CHECK(launch(false).outcome.reason == Reason::diverged);
  CHECK(runs == 3);
  CHECK_ERROR(launch(true), NanLossError, "NanTensorHook (after_run, step 3): 'loss' is not finite");
  CHECK(snapshots.empty());
}

BACKEND_TEST("StopOnFlag stops after the run that raises the flag", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  int runs = 0;
  add_scalar(rig, "never", [] { return 0; });
  add_scalar(rig, "done", [&] { return ++runs >= 4; });
  const Played played = play<TestType>(rig, under, 10, [](auto& host) {
    host.add(StopOnFlag<TestType>({.names = {"never", "done"}}));
  });
  CHECK(to_string(played.outcome) == "stopped at step 4 (requested) by StopOnFlag: 'done' is set");
}

BACKEND_TEST("StopOnConvergence stops on a small absolute or relative change of a node", "") {
  const Under under = EITHER_HOST();
  const auto last_step = [&](const StopOnConvergenceOptions& options) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    const std::vector<double> costs = {1000, 995, 500, nan, 20, 19.5, 10, 9.5, 9.4, 9.4, 1};
    Rig<TestType> rig;
    add_scalar(rig, "cost", [&] { return costs.at(static_cast<std::size_t>(rig.evaluations++)); });
    return play<TestType>(rig, under, 11, [&](auto& host) { host.add(StopOnConvergence<TestType>(options)); })
        .outcome.step;
  };
  CHECK(last_step({.metric = "cost", .relative = 0.01}) == 2);
  CHECK(last_step({.metric = "cost", .absolute = 0.5}) == 6);
  CHECK(last_step({.metric = "cost", .absolute = 0.5, .patience = 2}) == 9);
  CHECK(last_step({.metric = "cost", .absolute = 0}) == 10);
}

BACKEND_TEST("StopOnConvergence counts each published reading once, and its verdict survives a restart", "") {
  Rig<TestType> rig;
  std::vector<StateDict> snapshots;
  const auto add = [&](Host<TestType>& host) {
    host.add(StopOnConvergence<TestType>({.metric = "validation/cost", .absolute = 0.1, .patience = 2}));
    host.add(Recorder<TestType>([](const std::string& event, auto& context) {
      if (event == "after_step" && context.step() % 3 == 0) context.metrics().scalar("validation/cost", 1);
    }));
    host.add(SnapshotKeeper<TestType>(snapshots, 0));
  };
  CHECK(play<TestType>(rig, Under::session, 7, add).outcome.reason == Reason::finished);
  CHECK(play<TestType>(rig, Under::session, 99, add).outcome.step == 9);
  const Outcome relaunch = play<TestType>(rig, Under::session, 99, add).outcome;
  CHECK(relaunch.step == 9);
  CHECK_THAT(relaunch.why, has("'validation/cost' has converged"));
}

TEST_CASE("StopOnConvergence names a misspelt metric by the first evaluation") {
  Rig<Loop<>> rig;
  const auto add = [](Host<Loop<>>& host) {
    host.add<StopOnConvergence>({.metric = "val/cost", .absolute = 0});
    host.add<CallbackFactory>({.trigger = [](auto& context) { context.metrics().scalar("validation/cost", 1); }});
  };
  CHECK_ERROR(play<Loop<>>(rig, Under::trainer, 2, add), NotFoundError, "did you mean 'validation/cost'?");
}

TEST_CASE("the stopping hooks name what is wrong with their options") {
  CHECK_ERROR(StopAtStepHook({}), ValueError, "exactly one");
  CHECK_ERROR(StopAtStepHook({.num_steps = 1, .last_step = 1}), ValueError, "exactly one");
  CHECK_ERROR(StopAtStepHook({.num_steps = -1}), ValueError, "negative");
  CHECK_ERROR(NanTensorHook({.names = {}}), ValueError, "'names' is empty");
  CHECK_ERROR(StopOnFlag({}), ValueError, "'names' is empty");
  CHECK_ERROR(StopOnConvergence({.metric = "cost"}), ValueError, "'relative' or 'absolute'");
  CHECK_ERROR(StopOnConvergence({.metric = "cost", .relative = -1}), ValueError, "negative");
  CHECK_ERROR(StopOnConvergence({.metric = "cost", .relative = 1, .patience = 0}), ValueError, "patience");
}

}  // namespace stopping_hooks_test
