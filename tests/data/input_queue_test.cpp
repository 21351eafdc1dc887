#include "tenter/data/input_queue.hpp"

#include <atomic>
#include <thread>

#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/stop/session_run_timeout.hpp"

namespace input_queue_test {
using namespace tenter;
using namespace support;

BACKEND_TEST("a queue feeds what a producer pushes, and its close ends the input", "[threads]") {
  Rig<TestType> rig;
  const InputQueue<TestType> queue({.capacity = 2});
  const Under under = EITHER_HOST();
  std::thread producer([queue] {
    for (int i = 1; i <= 100; ++i) queue.push({{"x", static_cast<double>(i)}});
    queue.close();
  });
  const Played played = play<TestType>(
      rig, under, 1000, [&](auto& host) { host.add(InputQueue(queue)); }, "train_x");
  producer.join();
  CHECK(played.outcome.reason == Reason::end_of_input);
  CHECK(rig.weight() == 5050);
}

BACKEND_TEST("a closed queue ends a plain loop without an exception, and keeps the batch of a failed run", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  const auto& queue = session.template add<InputQueue>();
  CHECK(queue.push({{"x", 3.0}}));
  queue.close();
  CHECK_FALSE(queue.push({{"x", 4.0}}));
  CHECK_THROWS_AS(session.run("misspelt"), NotFoundError);
  while (!session.should_stop()) session.run("train_x");
  CHECK(session.close().reason == Reason::end_of_input);
  CHECK(rig.weight() == 3);
}

BACKEND_TEST("input that blocks ends in a deadline error that names the phase", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const auto add = [](Host<TestType>& host) {
    host.template add<SessionRunTimeout>({.timeout = std::chrono::milliseconds(50)});
    host.template add<InputQueue>().push({{"x", 1.0}});
  };
  CHECK_ERROR(play<TestType>(rig, under, 2, add, "train_x"), DeadlineExceededError,
              "InputQueue (before_run, step 1): the run passed its deadline of 50 ms while waiting for input");
  CHECK(rig.weight() == 1);
}

TEST_CASE("a full queue holds its producer back, until the end of the session lets it go", "[threads]") {
  Rig<Loop<>> rig;
  const InputQueue<Loop<>> queue({.capacity = 2});
  std::atomic<int> pushed = 0;
  std::thread producer([&] {
    while (queue.push({{"x", 1.0}})) ++pushed;
  });
  rig.during_train = [&] {
    if (rig.w == 3) throw std::runtime_error("broken");
  };
  const auto add = [&](Host<Loop<>>& host) { host.add(InputQueue(queue)); };
  CHECK_THROWS_WITH(play<Loop<>>(rig, Under::trainer, 10, add, "train_x"), "broken");
  producer.join();
  CHECK(pushed <= 3 + 2);
}

TEST_CASE("a producer's error reaches the training thread after what was queued") {
  Rig<Loop<>> rig;
  const auto add = [](Host<Loop<>>& host) {
    const auto& queue = host.add<InputQueue>();
    queue.push({{"x", 2.0}});
    queue.close(std::make_exception_ptr(DataLossError("a bad record")));
  };
  CHECK_ERROR(play<Loop<>>(rig, Under::session, 5, add, "train_x"), DataLossError, "a bad record");
  CHECK(rig.weight() == 2);
  CHECK_ERROR(InputQueue({.capacity = 0}), ValueError, "at least 1, not 0");
}

BACKEND_TEST("preemption or a stop handle ends a wait for input, and the last step is saved", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const bool preempt = GENERATE(true, false);
  std::vector<StateDict> snapshots;
  const auto ask = [&](const std::string& event, SessionRunContext<TestType>& context) {
    if (event != "before_run" || context.step() != 1) return;
    preempt ? context.stop_handle().preempt() : context.stop_handle().request_stop("enough");
  };
  const auto add = [&](Host<TestType>& host) {
    host.add(Recorder<TestType>(ask, Stage::input));
    host.template add<InputQueue>().push({{"x", 2.0}});
    host.template add<SessionRunTimeout>({.timeout = Seconds(2)});
    host.add(SnapshotKeeper<TestType>(snapshots, 0));
  };
  CHECK(to_string(play<TestType>(rig, under, 5, add, "train_x").outcome) ==
        (preempt ? "stopped at step 1 (preempted) by a stop handle"
                 : "stopped at step 1 (requested) by a stop handle: enough"));
  REQUIRE(snapshots.size() == 1);
  CHECK(snapshots[0].at("w").scalar() == 2);
}

TEST_CASE("an input that throws StopTraining starts no run without its feeds") {
  Rig<Loop<>> rig;
  const auto add = [](Host<Loop<>>& host) {
    const auto& queue = host.add<InputQueue>();
    queue.push({{"x", 2.0}});
    queue.close(std::make_exception_ptr(StopTraining("enough")));
  };
  CHECK(to_string(play<Loop<>>(rig, EITHER_HOST(), 5, add, "train_x").outcome) ==
        "stopped at step 1 (requested) by InputQueue: enough");
}

}  // namespace input_queue_test
