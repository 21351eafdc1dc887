#include <sys/wait.h>

#include <array>
#include <cmath>
#include <csignal>

#include "support/scores.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/evaluate/inference_runner.hpp"
#include "tenter/stock/guard/non_finite_guard.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/stop/signal_hook.hpp"

namespace guards_test {
using namespace tenter;
using namespace support;
using Steps = std::vector<std::int64_t>;

/// Two epochs of five steps, each of which adds `x()` to the weight.
template <class B>
struct Launch : Rig<B> {
  Launch(const TempDir& dir, std::int64_t checkpoint_steps)
      : trainer(
            this->backend,
            [this](StepContext<B>& step) {
              step.run_with_hooks("train_x", {{"x", x()}});
            },
            this->epochs(2, 5)) {
    trainer.add(CheckpointSaverHook<B>({.logdir = dir.path(), .every = {.steps = checkpoint_steps}, .keep = 3}));
  }

  std::function<double()> x = [] { return 1.0; };
  Trainer<B> trainer;
};

volatile std::sig_atomic_t earlier_handler_calls = 0;

BACKEND_TEST("a signal within a step saves at its end, and the earlier handler comes back", "") {
  const TempDir dir;
  const int number = GENERATE(SIGTERM, SIGINT, SIGUSR1);
  const auto original = std::signal(number, [](int) { earlier_handler_calls = 1; });
  earlier_handler_calls = 0;
  Launch<TestType> launch(dir, 100);
  launch.trainer.add(number == SIGUSR1 ? SignalHook<TestType>({.signals = {SIGUSR1}}) : SignalHook<TestType>());
  launch.during_train = [&] {
    if (launch.weight() == 2) std::raise(number);
  };
  const Outcome outcome = launch.trainer.train();
  CHECK(outcome.exit_code() == 75);
  CHECK(outcome.who == "signal " + std::to_string(number));
  CHECK(saved_steps(dir) == Steps{0, 3});
  CHECK(earlier_handler_calls == 0);
  std::raise(number);
  CHECK(earlier_handler_calls == 1);
  std::signal(number, original);

  Launch<TestType> again(dir, 100);
  again.trainer.template add<SignalHook>();
  CHECK(again.trainer.train().reason == Reason::finished);
  CHECK(again.weight() == 10);
}

BACKEND_TEST("an evaluation that a signal cuts short is redone before any update", "") {
  const TempDir dir;
  std::vector<std::string> records;
  for (const bool interrupt : {true, false}) {
    Launch<TestType> launch(dir, 5);
    const auto batches = [&](std::int64_t index) {
      if (interrupt && index == 1) std::raise(SIGTERM);
      return index < 3 ? std::optional(Feeds<TestType>{{"x", launch.weight()}}) : std::nullopt;
    };
    launch.trainer.template add<SignalHook>();
    launch.trainer.template add<InferenceRunner>({.input = batches, .names = {"twice_x"}});
    const auto& recorder = launch.trainer.add(Recorder<TestType>());
    CHECK(launch.trainer.train().step == (interrupt ? 5 : 10));
    CHECK(recorder.records.empty() == interrupt);
    records = recorder.records;
  }
  CHECK(records == std::vector<std::string>{"validation/twice_x@5=10", "validation/twice_x@10=20"});
}

TEST_CASE("sessions that overlap share a handler until the last one closes") {
  const auto original = std::signal(SIGTERM, SIG_IGN);
  Rig<Loop<>> rigs[2];
  MonitoredSession first(rigs[0].backend, rigs[0].options());
  MonitoredSession second(rigs[1].backend, rigs[1].options());
  first.add<SignalHook>();
  second.add<SignalHook>();
  CHECK_FALSE((first.should_stop() || second.should_stop()));
  first.close();
  std::raise(SIGTERM);
  CHECK(second.should_stop());
  second.close();
  CHECK(std::signal(SIGTERM, original) == SIG_IGN);
}

TEST_CASE("a second Ctrl-C ends the process at once") {
  if (::fork() == 0) {
    const detail::SignalCatcher catcher({SIGINT});
    std::raise(SIGINT);
    if (detail::SignalCatcher::caught == SIGINT) std::raise(SIGINT);
    ::_exit(0);
  }
  int status = 0;
  REQUIRE(::wait(&status) > 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGINT));
}

TEST_CASE("a signal that cannot be caught is an error before step one") {
  const TempDir dir;
  Launch<Loop<>> launch(dir, 1);
  launch.trainer.add<SignalHook>({.signals = {SIGTERM, SIGKILL}});
  CHECK_ERROR(launch.trainer.train(), ValueError, "signal 9 cannot be caught");
}

BACKEND_TEST("a NaN ends the run as diverged, with no last save", "") {
  const TempDir dir;
  Launch<TestType> launch(dir, 5);
  launch.trainer.template add<NonFiniteGuard>({.names = {"twice_x"}});
  launch.x = [&] { return launch.weight() == 6 ? std::nan("") : 1; };
  const Outcome outcome = launch.trainer.train();
  CHECK(to_string(outcome) ==
        "stopped at step 7 (diverged) by NonFiniteGuard: 'twice_x' is not finite (nor is the feed 'x')");
  CHECK(saved_steps(dir) == Steps{0, 5});
}

BACKEND_TEST("state that overflows under a finite loss is caught at the next save, period or epoch", "") {
  const TempDir dir;
  const auto [save_every, check_every, caught_at] =
      GENERATE(std::array{1, 100, 7}, std::array{100, 4, 8}, std::array{100, 100, 10});
  Launch<TestType> launch(dir, save_every);
  launch.trainer.template add<NonFiniteGuard>({.names = {"counted"}, .every = {.steps = check_every}});
  launch.x = [&] { return launch.weight() == 6 ? HUGE_VAL : 1; };
  const Outcome outcome = launch.trainer.train();
  CHECK(outcome.reason == Reason::diverged);
  CHECK(outcome.step == caught_at);
  CHECK(outcome.why == "'w' is not finite");
  CHECK(saved_steps(dir) == (save_every == 1 ? Steps{4, 5, 6} : Steps{0}));
}

BACKEND_TEST("a roll-back goes on from the last checkpoint, and gives up after its tries", "") {
  const TempDir dir;
  const int cure = GENERATE(2, 3);
  int attempts = 0;
  Launch<TestType> launch(dir, GENERATE(1, 4));
  launch.trainer.template add<NonFiniteGuard>({.rollbacks = 2, .after_rollback = [&](int n) { attempts = n; }});
  launch.x = [&] { return launch.weight() == 9 && attempts < cure ? HUGE_VAL : 1; };
  const Outcome outcome = launch.trainer.train();
  CHECK(attempts == 2);
  CHECK_THAT(launch.log->text(), has("'w' is not finite at step 10; rolling back (2 of 2)"));
  if (cure == 2) {
    CHECK(outcome.reason == Reason::finished);
    CHECK(read_checkpoint(dir / "checkpoints/step-10.safetensors").at("w").scalar() == 10);
  } else {
    CHECK(outcome.why == "'w' is not finite, after 2 roll-backs");
    CHECK(saved_steps(dir).back() < 10);
  }
}

BACKEND_TEST("a guard that finds a fault just before a save keeps the snapshot from every saver", "") {
  Rig<TestType> rig;
  std::vector<StateDict> snapshots;
  MonitoredSession session(rig.backend, rig.options());
  session.add(SnapshotKeeper<TestType>(snapshots, 1));
  session.template add<NonFiniteGuard>({.rollbacks = 1});
  session.run("train");
  session.run("train_x", {{"x", HUGE_VAL}});
  CHECK(rig.weight() == 1);
  session.run("train_x", {{"x", HUGE_VAL}});
  CHECK(session.close().reason == Reason::diverged);
  CHECK(snapshots.size() == 1);
}

}  // namespace guards_test
