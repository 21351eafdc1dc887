// The user's own loop within one launch: its events, its ranges, the ways out of it, and what it publishes.
#include <algorithm>
#include <cstdint>
#include <forward_list>
#include <list>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/allocations.hpp"
#include "train/own_loop_helpers.hpp"

namespace own_loop_test {

TEST_CASE("the user's own loop gets the events of train(), also around a stop at any of them") {
  const int stop_at = GENERATE(range(0, 30));
  const bool sized = GENERATE(true, false);
  const auto stopper = [&](std::string& trace) {
    return Recorder([&trace, stop_at, seen = 0](const std::string& event, Context& c) mutable {
      trace += fmt::format("{}:{}.{}.{} ", event, c.epoch_num(), c.local_step(), c.step());
      if (seen++ == stop_at) c.request_stop();
    });
  };
  std::string expected;
  support::Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(2, 3));
  trainer.add(stopper(expected));
  const Outcome outcome = trainer.train();

  std::string trace;
  Bench bench(2);
  bench.trainer.add(stopper(trace));
  const Outcome own = sized ? bench.sum([] { return three; }) : bench.sum([] { return count_to(3); });
  CHECK(trace == expected);
  CHECK(to_string(own) == to_string(outcome));
}

TEST_CASE("steps() takes any range") {
  Bench bench(2);
  const int array[] = {1, 2, 3};
  SECTION("a C array") {
    bench.sum([&]() -> const auto& { return array; });
  }
  SECTION("a temporary") {
    bench.sum([] { return std::list{1, 2, 3}; });
  }
  SECTION("one with no size") {
    bench.sum([] { return std::forward_list{1, 2, 3}; });
  }
  SECTION("a single pass") {
    bench.sum([] { return count_to(3); });
  }
  CHECK(bench.w == 12);
  CHECK(bench.trainer.outcome().step == 6);
  CHECK(bench.recorder.count("trigger_epoch") == 2);
}

TEST_CASE("steps() hands out the range's own elements") {
  Bench bench(1);
  std::vector<std::unique_ptr<int>> items(2);
  for (const auto epoch : bench.trainer.epochs()) {
    for (auto& item : bench.trainer.steps(items)) item = std::make_unique<int>(epoch);
  }
  CHECK(bench.trainer.close().step == 2);
  CHECK(*items.at(1) == 1);
}

TEST_CASE("an empty range makes an epoch with no step, and a run of those fails") {
  Bench bench(1);
  SECTION("sized") {
    CHECK_ERROR(bench.sum([] { return std::vector<int>(); }), ValueError, "has been empty");
  }
  SECTION("unsized") {
    CHECK_ERROR(bench.sum([] { return count_to(0); }), ValueError, "has been empty");
  }
  CHECK(bench.recorder.events == "begin after_create_session before_epoch after_epoch trigger_epoch cleanup");
}

TEST_CASE("an unsized range's length is known from the second epoch on") {
  Bench bench(2);
  std::vector<std::int64_t> lengths;
  bench.on = [&](const std::string& event, Context& context) {
    if (event == "before_run") lengths.push_back(context.steps_per_epoch().value_or(-1));
  };
  bench.sum([] { return count_to(2); });
  CHECK(lengths == std::vector<std::int64_t>{-1, -1, 2, 2});
}

TEST_CASE("steps_per_epoch cuts a range short without reading further") {
  Bench bench(2, 2);
  int pulled = 0;
  bench.sum([&] { return Stream{[&] { return std::optional(++pulled); }}; });
  CHECK(pulled == 4);
  CHECK(bench.w == 10);
}

TEST_CASE("a range that is shorter than steps_per_epoch ends its epoch") {
  Bench bench(2, 5);
  SECTION("sized") {
    bench.sum([] { return three; });
  }
  SECTION("unsized") {
    bench.sum([] { return count_to(3); });
  }
  CHECK(bench.trainer.outcome().step == 6);
  CHECK(bench.recorder.count("trigger_epoch") == 2);
}

TEST_CASE("a range that outruns its size is an error") {
  Bench bench(1);
  CHECK_ERROR(bench.sum([] { return SizedStream{count_to(3), 2}; }), ValueError, "more elements than its size() of 2");
}

TEST_CASE("break finishes its step at once, and the epoch closes after the code below") {
  Bench bench(2);
  for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
    for ([[maybe_unused]] const int item : bench.trainer.steps(three)) break;
    bench.note("below");
  }
  CHECK(bench.trainer.close().step == 2);
  CHECK_THAT(bench.trace, has("after_run:1.0.1 after_step:1.0.1 below after_epoch:1.0.1 trigger_epoch:1.0.1 "
                              "before_epoch:2.-1.1"));
}

TEST_CASE("a hook's error in a step that ends by break reaches the caller") {
  Bench bench(1);
  bench.on = [](const std::string& event, Context&) {
    if (event == "after_step") throw IoError("disk full");
  };
  const auto train = [&] {
    for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
      for ([[maybe_unused]] const int item : bench.trainer.steps(three)) break;
    }
  };
  CHECK_ERROR(train(), IoError, "(after_step, step 1): disk full");
  CHECK(bench.trainer.outcome().reason == Reason::failed);
}

TEST_CASE("continue counts the step, and in the outer loop makes an empty epoch") {
  Bench bench(2);
  for (const auto epoch : bench.trainer.epochs()) {
    if (epoch == 1) continue;
    for (const int item : bench.trainer.steps(three)) {
      if (item == 2) continue;
      bench.w += item;
    }
  }
  CHECK(bench.trainer.close().step == 3);
  CHECK(bench.w == 4);
  CHECK(bench.recorder.count("trigger_epoch") == 2);
}

TEST_CASE("after a break from the outer loop, close() closes the epoch if its range ran out") {
  Bench bench(5);
  const bool leave_early = GENERATE(true, false);
  for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
    for ([[maybe_unused]] const int item : bench.trainer.steps(three)) {
      if (leave_early) break;
    }
    break;
  }
  CHECK(bench.trainer.close().reason == Reason::finished);
  CHECK_THAT(bench.trace, has(leave_early ? "after_step:1.0.1 end:" : "trigger_epoch:1.2.3 end:"));
}

TEST_CASE("an early return counts its step, and a relaunch goes on with the epoch") {
  Snapshots snapshots;
  const bool close_within = GENERATE(true, false);
  Bench first(1);
  first.trainer.add(Keeper(snapshots, 0));
  [&] {
    for ([[maybe_unused]] const auto epoch : first.trainer.epochs()) {
      for (const int item : first.trainer.steps(three)) {
        first.w += item;
        if (item == 2 && close_within) first.trainer.close();
        if (item == 2) return;
      }
    }
  }();
  CHECK(first.trainer.close().step == 2);
  CHECK(first.recorder.count("after_step") == 2);

  Bench second(1);
  second.trainer.add(Keeper(snapshots, 0));
  CHECK(second.sum([] { return three; }).step == 3);
  CHECK(second.w == 6);
}

TEST_CASE("a loop that is left without close() fails, and keeps its finished steps", "[promise6]") {
  Snapshots snapshots;
  support::Surroundings around;
  const auto recorder = std::make_shared<Recorder>();
  [&] {
    Loop loop;
    Trainer trainer(loop, around.epochs(1, {}));
    trainer.add(recorder);
    trainer.add(Keeper(snapshots, 1));
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for ([[maybe_unused]] const int item : trainer.steps(three)) return;
    }
  }();
  CHECK_THAT(recorder->events, has("after_step cleanup"));
  CHECK(to_string(recorder->outcome) == "stopped at step 1 (failed) by the caller: it was left without close()");
  CHECK(snapshots.size() == 1);
}

TEST_CASE("an exception from the user's loop fails the run, taints the state and saves nothing", "[promise2]") {
  const std::string where = GENERATE("above", "body", "below");
  Bench bench(2);
  bench.trainer.add(Keeper(bench.snapshots, 0));
  const auto pass = [&](const std::string& place) {
    if (place == where) throw std::runtime_error("mine");
  };
  const auto train = [&] {
    for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
      pass("above");
      for ([[maybe_unused]] const int item : bench.trainer.steps(three)) pass("body");
      pass("below");
    }
  };
  CHECK_ERROR(train(), std::runtime_error, "mine");
  const Outcome outcome = bench.trainer.close();
  CHECK(outcome.reason == Reason::failed);
  CHECK(outcome.step == (where == "below" ? 3 : 0));
  CHECK(bench.loop.tainted());
  CHECK(bench.snapshots.empty());
  CHECK(bench.recorder.count("end") == 0);
  CHECK(bench.recorder.count("cleanup") == 1);
}

TEST_CASE("once an exception has left the inner loop, catching it starts no further step") {
  Bench bench(3);
  int passes = 0;
  for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
    try {
      for ([[maybe_unused]] const int item : bench.trainer.steps(three)) throw std::runtime_error("mine");
    } catch (const std::runtime_error&) {
      ++passes;
    }
  }
  CHECK(passes == 1);
  CHECK(bench.trainer.close().exit_code() == 1);
}

TEST_CASE("a range's OutOfRangeError ends the input, and its other errors fail the run") {
  Bench bench(3);
  const auto failing_with = [](auto error) {
    return [error] { return Stream{[error, i = 0]() mutable { return ++i < 3 ? std::optional(i) : throw error; }}; };
  };
  SECTION("OutOfRangeError") {
    const Outcome outcome = bench.sum(failing_with(OutOfRangeError("dry")));
    CHECK(outcome.reason == Reason::end_of_input);
    CHECK(outcome.step == 2);
  }
  SECTION("another") {
    CHECK_ERROR(bench.sum(failing_with(IoError("torn"))), IoError, "torn");
    CHECK(bench.trainer.outcome().reason == Reason::failed);
  }
}

TEST_CASE("a body that passes the run's deadline is an error") {
  Bench bench(1);
  bench.on = [](const std::string& event, Context& context) {
    if (event == "begin") context.limit_run_time(Seconds(1));
    if (event == "before_run") context.clock().sleep_for(Seconds(0.5));
  };
  const auto train = [&] {
    for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
      for ([[maybe_unused]] const int item : bench.trainer.steps(three)) bench.clock->advance(Seconds(0.6));
    }
  };
  CHECK_ERROR(train(), DeadlineExceededError, "in the loop's body");
}

TEST_CASE("the loops refuse to be used out of place") {
  Bench bench(1);
  CHECK_ERROR(bench.trainer.steps(three).begin(), StateError, "inside a loop over epochs()");
  CHECK_ERROR(bench.trainer.hold_step(), StateError, "in the body of a loop over steps()");
  CHECK_ERROR(bench.trainer.train(), StateError, "loop over epochs()");
  for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
    for (const int item : bench.trainer.steps(three)) bench.w += item;
    CHECK_ERROR(bench.trainer.steps(three).begin(), StateError, "once an epoch");
  }
  CHECK(bench.trainer.close().step == 3);
}

TEST_CASE("hold_step keeps the global step, and moves the local one", "[promise3]") {
  Bench bench(1);
  for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
    for (const int item : bench.trainer.steps(count_to(4))) {
      if (item % 2 != 0) bench.trainer.hold_step();
    }
  }
  CHECK(bench.trainer.close().step == 2);
  CHECK_THAT(bench.trace, has("after_step:1.0.0") && has("after_step:1.1.1") && has("after_step:1.2.1"));
}

/// Looks a name up in `begin`, and fetches it from step `from` on.
struct Watcher : SessionRunHook<Loop<>> {
  Watcher(std::string wanted, std::int64_t from) : wanted(std::move(wanted)), from(from) {}
  void begin(Context& context) override { node = context.node(wanted); }
  SessionRunArgs<Loop<>> before_run(Context& context) override {
    if (context.next_step() < from) return {};
    return {node};
  }
  void after_run(Context&, const SessionRunValues<Loop<>>& values) override {
    if (!values.empty()) seen.push_back(values.scalar());
  }
  std::string wanted;
  std::int64_t from;
  Node node;
  std::vector<double> seen;
};

Outcome publish_loss(Bench& bench, int from_item = 1) {
  for ([[maybe_unused]] const auto epoch : bench.trainer.epochs()) {
    for (const int item : bench.trainer.steps(three)) {
      if (item >= from_item) bench.trainer.publish("loss", 10 * item);
    }
  }
  return bench.trainer.close();
}

TEST_CASE("hooks read what the body published, also where the session was opened beforehand") {
  Bench bench(1);
  const auto& watcher = bench.trainer.add(Watcher("loss", 1));
  if (GENERATE(true, false)) CHECK(bench.trainer.step() == 0);
  publish_loss(bench);
  CHECK(watcher.seen == std::vector<double>{10, 20, 30});
}

TEST_CASE("a misspelt published name is reported by the first step, even if it is not due", "[promise8]") {
  Bench bench(1);
  bench.trainer.add(Watcher("los", GENERATE(1, 1000)));
  CHECK_ERROR(publish_loss(bench), NotFoundError,
              "'los' is asked for, but has not been published; did you mean 'loss'");
  CHECK(bench.recorder.count("after_step") == 0);
}

TEST_CASE("a name that is published later is declared by output()") {
  Bench bench(1);
  bench.loop.output("loss");
  const auto& watcher = bench.trainer.add(Watcher("loss", 3));
  publish_loss(bench, 3);
  CHECK(watcher.seen == std::vector<double>{30});
}

TEST_CASE("names of metrics and parameters are not taken for names yet to be published") {
  Bench bench(1);
  bench.on = [](const std::string& event, Context& context) {
    if (event == "begin") CHECK_FALSE(context.find("validation/accuracy"));
    if (event == "before_run") context.backend().set_parameter("w", 1);
  };
  CHECK(bench.sum([] { return three; }).ok());
  CHECK(bench.w == 4);
}

TEST_CASE("outputs are read after the body, and only when fetched", "[promise1][promise2]") {
  Bench bench(1);
  int reads = 0;
  bench.loop.output("weight", [&] { return ++reads, bench.w; });
  const auto& watcher = bench.trainer.add(Watcher("weight", 2));
  bench.sum([] { return three; });
  CHECK(watcher.seen == std::vector<double>{3, 6});
  CHECK(reads == 2);
}

TEST_CASE("a steady step of the user's own loop allocates nothing", "[promise9]") {
  support::Surroundings around;
  Loop loop;
  std::mt19937 generator;
  track(loop, "generator", generator);
  Trainer trainer(loop, around.epochs(1, {}));
  trainer.add(Watcher("loss", 1)).seen.reserve(100);
  std::vector<std::int64_t> counts;
  counts.reserve(100);
  const auto train = [&](auto&& range) {
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for (const int item : trainer.steps(range)) {
        trainer.publish("loss", item);
        counts.push_back(support::allocation_count());
      }
    }
  };
  SECTION("sized") { train(std::vector<int>(50)); }
  SECTION("unsized") { train(count_to(50)); }
  CHECK(trainer.close().step == 50);
  CHECK(counts.at(49) == counts.at(3));
}

}  // namespace own_loop_test
