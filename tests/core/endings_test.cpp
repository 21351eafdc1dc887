// How sessions and trainers end: stops, errors, recovery and preemption.
#include <atomic>
#include <thread>

#include "support/rig.hpp"

namespace endings_test {
using namespace tenter;
using support::Recorder;
using support::Rig;

/// An action for a `Recorder`, taken whenever `event` comes at `step`.
template <class Action>
auto at(std::string event, std::int64_t step, Action action) {
  return [event = std::move(event), step, action](const std::string& now, auto& context) {
    if (now == event && context.step() == step) action(context);
  };
}

const auto throw_own = [](auto&) { throw std::logic_error("first"); };

/// Keeps the newest snapshot in memory, asking for one after every step.
template <class B>
struct MemorySaver : SessionRunHook<B> {
  explicit MemorySaver(std::optional<StateDict>& store) : store(store) {}
  std::optional<StateDict> restore(SessionRunContext<B>&) override { return store; }
  void after_step(SessionRunContext<B>& context) override { context.request_save(); }
  void suspend(SessionRunContext<B>& context) override { context.request_save(); }
  void save(SessionRunContext<B>&, const StateDict& snapshot) override {
    store = snapshot;
    for (auto& [name, tensor] : *store) tensor = tensor.owned();
  }
  std::optional<StateDict>& store;
};

BACKEND_TEST("an outcome tells the reason, the step, who asked and why", "[promise6]") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(Recorder<TestType>(at("after_run", 2, [](auto& context) { context.request_stop("enough"); })));
  auto& later = session.add(Recorder<TestType>());
  const Outcome outcome = session.run_loop([&] { session.run("train"); });
  CHECK(to_string(outcome) == "stopped at step 2 (requested) by Recorder: enough");
  CHECK(outcome.exit_code() == 0);
  CHECK(rig.log->text() == to_string(outcome) + "\n");
  CHECK(later.events.ends_with("after_run after_step end cleanup"));
  CHECK(session.close().why == "enough");
  CHECK(later.count("cleanup") == 1);
}

BACKEND_TEST("each hook is cleaned up once and the caller gets the first error", "[promise6][threads]") {
  struct Threaded : Callback<TestType> {
    void before_train() override {
      thread = std::thread([this] { stop.wait(false); });
    }
    void cleanup(const Outcome&) override { throw std::runtime_error("second"); }
    void after_train() override {
      stop = true;
      stop.notify_one();
      thread.join();
    }
    std::thread thread;
    std::atomic<bool> stop = false;
  };
  Rig<TestType> rig;
  rig.during_train = [&] { rig.weight() == 2 ? throw std::logic_error("first") : void(); };
  Trainer trainer(rig.backend, "train", rig.epochs(1, 5));
  auto& threaded = trainer.add(std::make_shared<Threaded>());
  auto& last = trainer.add(Recorder<TestType>());
  CHECK_ERROR(trainer.train(), std::logic_error, "first");
  CHECK_FALSE(threaded.thread.joinable());
  CHECK(last.count("cleanup") == 1);
  CHECK(last.count("end") == 0);
  CHECK(last.outcome.reason == Reason::failed);
  CHECK(trainer.outcome().step == 2);
  CHECK(trainer.outcome().exit_code() == 1);
  CHECK_THAT(rig.log->text(), support::has("second"));
}

BACKEND_TEST("an error in any event reaches the caller, names its hook, and every begun hook is cleaned up",
             "[promise6]") {
  const std::string event = GENERATE("begin", "after_create_session", "before_epoch", "before_run", "after_run",
                                     "after_step", "after_epoch", "trigger_epoch", "end", "cleanup");
  CAPTURE(event);
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
  auto& thrower = trainer.add(Recorder<TestType>([&](const std::string& now, auto& context) {
    if (now == event) throw_own(context);
  }));
  auto& later = trainer.add(Recorder<TestType>());
  CHECK_ERROR(trainer.train(), std::logic_error, "first");
  CHECK(thrower.count("cleanup") == 1);
  CHECK(later.count("cleanup") == (event == "begin" ? 0 : 1));
  CHECK(later.count("end") == (event == "end" || event == "cleanup" ? 1 : 0));
  CHECK(trainer.outcome().reason == Reason::failed);
  CHECK(trainer.outcome().who == "Recorder");
  CHECK_FALSE(rig.backend.finalized());
}

BACKEND_TEST("a destructor cleans up but never ends", "[promise6]") {
  Rig<TestType> rig;
  const auto recorder = std::make_shared<Recorder<TestType>>();
  {
    MonitoredSession session(rig.backend, rig.options());
    session.add(recorder);
    session.run("train");
  }
  CHECK(recorder->events.ends_with("after_step cleanup"));
  CHECK(recorder->outcome.why == "it was left without close()");
}

BACKEND_TEST("a stop from any event starts no new step and hides no event", "[promise4]") {
  const auto [event, step, last] = GENERATE(table<std::string, int, int>({{"begin", 0, 0},
                                                                          {"after_create_session", 0, 0},
                                                                          {"before_epoch", 2, 2},
                                                                          {"before_run", 2, 3},
                                                                          {"after_run", 1, 1},
                                                                          {"after_step", 3, 3},
                                                                          {"after_epoch", 2, 2},
                                                                          {"trigger_epoch", 2, 2}}));
  const bool by_throwing = GENERATE(false, true);
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(3, 2));
  auto& stopper = trainer.add(Recorder<TestType>(
      at(event, step, [&](auto& context) { by_throwing ? throw StopTraining() : context.request_stop(); })));
  auto& later = trainer.add(Recorder<TestType>());
  const Outcome outcome = trainer.train();
  CHECK(outcome.reason == Reason::requested);
  CHECK(outcome.step == last);
  CHECK(later.events == stopper.events);
  CHECK(later.count("trigger_epoch") == last / 2);
}

BACKEND_TEST("another thread stops a session through a handle that may outlive it", "[threads]") {
  StopHandle handle;
  {
    Rig<TestType> rig;
    MonitoredSession session(rig.backend, rig.options());
    handle = session.stop_handle();
    std::thread other;
    rig.during_train = [&] {
      if (!other.joinable()) other = std::thread([&] { handle.request_stop("from afar"); });
    };
    const Outcome outcome = session.run_loop([&] { session.run("train"); });
    other.join();
    CHECK(outcome.why == "from afar");
    CHECK(rig.weight() == static_cast<double>(outcome.step));
  }
  handle.request_stop();
}

BACKEND_TEST("a stop that arrives after should_stop() lets that step run", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  REQUIRE_FALSE(session.should_stop());
  session.stop_handle().request_stop();
  session.run("train");
  CHECK(session.should_stop());
}

BACKEND_TEST("only the training input's end is the end of input", "[promise6]") {
  Rig<TestType> rig;
  const auto run_out = [](auto&) { throw OutOfRangeError("no more"); };
  Trainer trainer(rig.backend, "train", rig.epochs(2, 3));
  SECTION("before a run") {
    auto& input = trainer.add(Recorder<TestType>(at("before_run", 2, run_out)));
    CHECK(trainer.train().reason == Reason::end_of_input);
    CHECK(trainer.local_step() == 1);
    CHECK(input.count("end") == 1);
  }
  SECTION("after a step") {
    trainer.add(Recorder<TestType>(at("after_step", 2, run_out)));
    CHECK_ERROR(trainer.train(), OutOfRangeError, "Recorder (after_step, step 2): no more");
  }
}

BACKEND_TEST("hooks run by stage, and the snapshot comes after the epoch's closing events", "[promise4]") {
  struct Counter : SessionRunHook<TestType> {
    void trigger_epoch(SessionRunContext<TestType>&) override { ++epochs; }
    void state(State& state) override { state("epochs", epochs); }
    int epochs = 0;
  };
  Rig<TestType> rig;
  std::string order;
  const auto note = [&](char letter) { return at("after_step", 1, [&order, letter](auto&) { order += letter; }); };
  std::optional<StateDict> store;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
  trainer.add(MemorySaver<TestType>(store));
  trainer.add(Recorder<TestType>(note('d'), Stage::decide));
  trainer.add(Recorder<TestType>(note('o')));
  trainer.add(Recorder<TestType>(note('i'), Stage::input));
  trainer.add(Recorder<TestType>(note('p')));
  trainer.add(Counter());
  trainer.train();
  CHECK(order == "iopd");
  CHECK(store->at("tenter/hooks/Counter::epochs").scalar() == 1);
}

BACKEND_TEST("a trainer recovers from its last snapshot, a bounded number of times", "") {
  Rig<TestType> rig;
  const int faults = GENERATE(3, 4);
  int thrown = 0;
  rig.during_train = [&] { rig.weight() == 3 && thrown++ < faults ? throw UnavailableError("away") : void(); };
  std::optional<StateDict> store;
  Trainer trainer(rig.backend, "train", rig.epochs(3, 2));
  trainer.add(MemorySaver<TestType>(store));
  auto& recorder = trainer.add(Recorder<TestType>());
  if (faults == 3) {
    CHECK(trainer.train().step == 6);
    CHECK(rig.weight() == 6);
    CHECK(recorder.count("before_epoch") == 3);
  } else {
    CHECK_ERROR(trainer.train(), UnavailableError, "away");
  }
  CHECK(recorder.count("after_create_session") == 4);
}

TEST_CASE("a Loop with no checkpoint does not pretend to recover") {
  Rig<Loop<>> rig;
  rig.during_train = [&] { rig.weight() == 1 ? throw AbortedError("lost") : void(); };
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  CHECK_ERROR(trainer.train(), AbortedError, "lost");
  CHECK_THAT(rig.log->text(), support::has("no checkpoint to go back to"));
}

BACKEND_TEST("an event that preemption cuts short goes on after the resume, before any update", "[promise6]") {
  const std::string event = GENERATE("after_step", "after_epoch", "trigger_epoch");
  std::optional<StateDict> store;
  std::vector<std::string> first, last;
  for (const bool preempt : {true, false}) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(2, 1));
    const auto note_in = [&](auto& steps) {
      return [&](const std::string& now, auto& context) {
        if (now == event) steps.push_back(std::to_string(context.step()));
      };
    };
    trainer.add(MemorySaver<TestType>(store));
    auto& recorder = trainer.add(Recorder<TestType>(note_in(first)));
    trainer.add(Recorder<TestType>(at(event, 1, [&](auto& context) {
      if (preempt) context.stop_handle().preempt();
      context.check_preemption();
    })));
    trainer.add(Recorder<TestType>(note_in(last)));
    CHECK(trainer.train().exit_code() == (preempt ? 75 : 0));
    CHECK(recorder.count("end") == (preempt ? 0 : 1));
  }
  CHECK(first == std::vector<std::string>{"1", "2"});
  CHECK(last == first);
}

BACKEND_TEST("an error within a run is put down to the run, or to the hook whose watcher threw it", "[promise6]") {
  struct Watcher : NodeWatcher {
    void on_node(const NodeInfo&, std::span<const Tensor>, Tensor&) override { throw NanLossError("seen"); }
  } watcher;
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  auto& recorder = trainer.add(Recorder<TestType>());
  SECTION("an op") {
    rig.during_train = [] { throw std::logic_error("broken"); };
    CHECK_THROWS(trainer.train());
    CHECK(trainer.outcome().who == "the run");
  }
  SECTION("a watcher") {
    recorder.args.options.watcher = &watcher;
    CHECK_THROWS(trainer.train());
    CHECK(trainer.outcome().reason == Reason::diverged);
    CHECK(trainer.outcome().who == "Recorder");
  }
}

BACKEND_TEST("preemption that comes with a passing fault ends a session as preempted", "[promise6]") {
  Rig<TestType> rig;
  std::optional<StateDict> store;
  MonitoredSession session(rig.backend, rig.options());
  session.add(MemorySaver<TestType>(store));
  rig.during_train = [&] {
    if (rig.weight() < 2) return;
    session.stop_handle().preempt();
    throw UnavailableError("the peer was preempted first");
  };
  CHECK(to_string(session.run_loop([&] { session.run("train"); })) == "stopped at step 2 (preempted) by a stop handle");
}

}  // namespace endings_test
