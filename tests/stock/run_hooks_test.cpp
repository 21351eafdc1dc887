#include "support/either_host.hpp"
#include "tenter/data/feed_fn_hook.hpp"
#include "tenter/stock/print/tensor_printer.hpp"
#include "tenter/stock/run/at_end_hook.hpp"
#include "tenter/stock/run/final_ops_hook.hpp"
#include "tenter/stock/run/global_step_waiter_hook.hpp"
#include "tenter/stock/run/maintain_step_counter.hpp"
#include "tenter/stock/run/process_tensors.hpp"
#include "tenter/stock/run/run_op.hpp"
#include "tenter/stock/stop/session_run_timeout.hpp"
#include "tenter/stock/stop/stop_at_step_hook.hpp"

namespace run_hooks_test {
using namespace tenter;
using namespace support;

BACKEND_TEST("FeedFnHook feeds each run until its function runs out, and then the end hooks run", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  double next = 0;
  const auto feed = [&]() -> Feeds<TestType> {
    if (++next > 3) throw OutOfRangeError("no more");
    return {{"x", next}};
  };
  std::string ends;
  const auto last = std::make_shared<FinalOpsHook<TestType>>(
      FinalOpsHookOptions<TestType>{.names = {"w", "twice_x"}, .feeds = {{"x", 4.0}}});
  const auto add = [&](Host<TestType>& host) {
    host.add(FeedFnHook<TestType>({.function = feed}));
    host.add(AtEndHook<TestType>({.function = note_step<TestType>(ends)}));
    host.add(last);
  };
  CHECK(play<TestType>(rig, under, 9, add, "train_x").outcome.reason == Reason::end_of_input);
  CHECK(ends == "3");
  CHECK(last->values()->scalar("w") == 6);
  CHECK(last->values()->scalar(1) == 8);

  next = 0;
  rig.during_train = [] { throw std::runtime_error("broken"); };
  CHECK_THROWS_WITH(play<TestType>(rig, under, 9, add, "train_x"), "broken");
  CHECK(ends == "3");
  CHECK_FALSE(last->values());
}

BACKEND_TEST("a misspelt name for the end is an error before step one", "[promise8]") {
  Rig<TestType> rig;
  const auto add = [](Host<TestType>& host) { host.add(FinalOpsHook<TestType>({.names = {"countd"}})); };
  CHECK_ERROR(play<TestType>(rig, Under::trainer, 1, add), NotFoundError,
              "FinalOpsHook (begin, step 0): no node 'countd'; did you mean 'counted'?");
}

BACKEND_TEST("GlobalStepWaiterHook holds the first run back, within the deadline", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const auto poll = [&] { rig.backend.set_step(rig.backend.step() + 1); };
  const Played played = play<TestType>(rig, under, 2, [&](auto& host) {
    host.add(GlobalStepWaiterHook<TestType>({.wait_until_step = 3, .poll = poll}));
  });
  CHECK(played.outcome.step == 5);
  CHECK(rig.clock->now() == Seconds(1.5));

  const auto in_vain = [](Host<TestType>& host) {
    host.add(GlobalStepWaiterHook<TestType>({.wait_until_step = 3}));
    host.add(SessionRunTimeout<TestType>({.timeout = Seconds(0.75)}));
  };
  CHECK_ERROR(play<TestType>(rig, under, 2, in_vain), DeadlineExceededError, "waiting for the global step");
  CHECK(rig.clock->now() == Seconds(2.25));
}

TEST_CASE("preemption ends the wait of GlobalStepWaiterHook, and no step is made") {
  Rig<Loop<>> rig;
  const Played played = play<Loop<>>(rig, Under::trainer, 2, [](Host<Loop<>>& host) {
    host.add<GlobalStepWaiterHook>({.wait_until_step = 3, .poll = [&host] { host.stop_handle().preempt(); }});
    host.add<SessionRunTimeout>({.timeout = Seconds(5)});
  });
  CHECK(played.outcome.reason == Reason::preempted);
  CHECK(rig.weight() == 0);
}

BACKEND_TEST("SessionRunTimeout ends the run that takes too long", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  int runs = 0;
  rig.during_train = [&] { rig.clock->advance(Seconds(++runs)); };
  const auto add = [](Host<TestType>& host) { host.add(SessionRunTimeout<TestType>({.timeout = Seconds(2.5)})); };
  CHECK_ERROR(play<TestType>(rig, under, 9, add), DeadlineExceededError, "deadline of 2500 ms");
  CHECK(runs == 3);
}

TEST_CASE("MaintainStepCounter counts hooked runs only where the model counts nothing", "[promise3]") {
  Graph graph;
  const Node idle = graph.constant(1.0);
  MonitoredSession counting(graph, Surroundings().options());
  counting.add(MaintainStepCounter());
  counting.add(StopAtStepHook({.last_step = 4}));
  CHECK(counting.run_loop([&] { counting.run(idle); }).step == 4);

  Rig<Loop<>> rig;
  const Under under = EITHER_HOST();
  const auto add = [](Host<Loop<>>& host) { host.add<MaintainStepCounter>(); };
  CHECK(play<Loop<>>(rig, under, 3, add).outcome.step == 3);
  CHECK(play<Loop<>>(rig, Under::session, 3, add, "counted").outcome.step == 0);
}

BACKEND_TEST("RunOp joins each run, or follows a period, or precedes training", "") {
  const Under under = EITHER_HOST();
  const auto weight = [&](const RunOpOptions& options) {
    Rig<TestType> rig;
    add_side_update(rig, "extra", 100, true);
    CHECK(play<TestType>(rig, under, 5, [&](auto& host) { host.add(RunOp<TestType>(options)); }).outcome.step == 5);
    return rig.weight();
  };
  CHECK(weight({.names = {"extra"}, .each_run = true}) == 505);
  CHECK(weight({.names = {"extra"}, .every = {.steps = 2}}) == 205);
  CHECK(weight({.names = {"extra"}, .every = {.steps = 2}, .before_train = true}) == 305);
  CHECK(weight({.names = {"extra"}, .every = {}, .before_train = true}) == 105);
  if (under == Under::trainer) CHECK(weight({.names = {"extra"}}) == 105);
}

BACKEND_TEST("TensorPrinter and ProcessTensors get each run's values from one computation", "[promise1]") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  add_echo(rig, "echo", "data");
  double sum = 0;
  play<TestType>(rig, under, 2, [&](auto& host) {
    host.add(FeedFnHook<TestType>({[] { return Feeds<TestType>{{"data", counting(5)}}; }}));
    host.add(TensorPrinter<TestType>({.names = {"counted", "echo"}, .max_elements = 2}));
    host.add(ProcessTensors<TestType>({{"counted"}, [&](auto&, auto& values) { sum += values.scalar("counted"); }}));
  });
  CHECK(
      rig.log->text() ==
      "step 1: counted = 7\nstep 1: echo = [0, 1, ... of [5]\nstep 2: counted = 7\nstep 2: echo = [0, 1, ... of [5]\n");
  CHECK(sum == 14);
  CHECK(rig.evaluations == 2);
}

TEST_CASE("the small pieces name what is wrong with their options") {
  CHECK_ERROR(AtEndHook({}), ValueError, "'function' is empty");
  CHECK_ERROR(FeedFnHook({}), ValueError, "'function' is empty");
  CHECK_ERROR(FinalOpsHook({}), ValueError, "'names' is empty");
  CHECK_ERROR(GlobalStepWaiterHook({.poll_interval = Seconds(0)}), ValueError, "must be positive");
  CHECK_ERROR(SessionRunTimeout({}), ValueError, "must be positive");
  CHECK_ERROR(RunOp({.names = {"w"}, .every = {}}), ValueError, "the period is zero");
  CHECK_ERROR(ProcessTensors({.names = {"w"}}), ValueError, "'function' is empty");
  CHECK_ERROR(TensorPrinter({.names = {"w"}, .max_elements = 0}), ValueError, "at least 1");
}

}  // namespace run_hooks_test
