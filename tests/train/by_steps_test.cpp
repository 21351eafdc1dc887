// Runs that `max_steps` limits, with epochs and without.
#include <ranges>

#include "support/either_host.hpp"
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace by_steps_test {
using namespace tenter;
using namespace support;
using Steps = std::vector<std::int64_t>;

TrainerOptions up_to(const Surroundings& around, std::optional<std::int64_t> max_steps) {
  return {.session = around.options(), .max_steps = max_steps};
}

BACKEND_TEST("max_steps alone needs no epochs, and ends a run as finished", "") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", up_to(rig, 2));
  const auto& recorder = trainer.add(Recorder<TestType>());
  CHECK(!trainer.has_epochs());
  CHECK(trainer.steps_remaining() == 2);
  CHECK(to_string(trainer.train()) == "finished at step 2");
  CHECK(recorder.events ==
        "begin after_create_session before_run after_run after_step before_run after_run after_step end cleanup");
  CHECK(rig.log->text().empty());
}

BACKEND_TEST("an input's passes are still epochs, and only a whole one closes", "") {
  Rig<TestType> rig;
  add_echo(rig, "seen", "data");
  const std::int64_t max_steps = GENERATE(0, 5, 6);
  Trainer trainer(rig.backend, "train", up_to(rig, max_steps));
  trainer.template add<Batches>({.data = {{"data", counting(6)}}, .size = 2});
  const auto& recorder = trainer.add(Recorder<TestType>());
  const Outcome outcome = trainer.train();
  CHECK((outcome.reason == Reason::finished && outcome.step == max_steps));
  CHECK(recorder.count("trigger_epoch") == max_steps / 3);
}

BACKEND_TEST("the tighter of max_steps and max_epoch ends the run", "") {
  Rig<TestType> rig;
  TrainerOptions options = rig.epochs(2, 3);
  options.max_steps = GENERATE(4, 9);
  CHECK(Trainer(rig.backend, "train", options).train().step == std::min<std::int64_t>(*options.max_steps, 6));
}

BACKEND_TEST("a larger max_steps continues a finished run, and the same one writes nothing", "[promise7]") {
  const TempDir dir;
  const auto launch = [&](std::int64_t max_steps) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", up_to(rig, max_steps));
    add_defaults(trainer, {.logdir = dir.path(), .names = {"w"}, .summary_every = {.steps = 2}});
    CHECK(trainer.train().reason == Reason::finished);
    CHECK(rig.weight() == max_steps);
    return rig.log->text();
  };
  launch(3);
  const auto before = files_in(dir);
  CHECK_THAT(launch(3), has("there is nothing to do: the step is 3 and max_steps is 3; raise max_steps"));
  CHECK(files_in(dir) == before);
  CHECK_THAT(launch(7), has("max_steps is 7 in the program and 3 in the checkpoint") && !has("warning"));
}

BACKEND_TEST("an evaluation of the last step that preemption cuts short is made up for", "[promise7]") {
  std::vector<StateDict> snapshots;
  Strings records;
  for (const Reason reason : {Reason::preempted, Reason::finished}) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", up_to(rig, 2));
    const auto evaluate = [&](SessionRunContext<TestType>& context) {
      if (reason == Reason::preempted) context.stop_handle().preempt();
      context.check_preemption();
      context.metrics().scalar("score", rig.weight());
    };
    trainer.template add<PeriodicEvalHook>({.function = evaluate, .every = {.steps = 2}});
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    const auto& recorder = trainer.add(Recorder<TestType>());
    CHECK(trainer.train().reason == reason);
    records.insert(records.end(), recorder.records.begin(), recorder.records.end());
  }
  CHECK(records == Strings{"score@2=2"});
}

TEST_CASE("steps() gives the number of the update being made, and counts no held pass") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, up_to(rig, 3));
  const auto& recorder = trainer.add(Recorder<Loop<>>());
  Steps seen;
  for (const auto step : trainer.steps()) {
    CHECK(!trainer.has_epochs());
    seen.push_back(step);
    seen.size() % 2 == 1 ? trainer.hold_step() : trainer.metrics().scalar("score", 1);
  }
  CHECK(seen == Steps{1, 1, 2, 2, 3, 3});
  CHECK(to_string(trainer.close()) == "finished at step 3");
  CHECK(recorder.records == Strings{"score@1=1", "score@2=1", "score@3=1"});
}

TEST_CASE("what the code below a loop publishes after max_steps is recorded") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, up_to(rig, 2));
  std::vector<StateDict> snapshots;
  trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
  const auto& recorder = trainer.add(Recorder<Loop<>>());
  SECTION("without epochs") {
    for ([[maybe_unused]] const auto step : trainer.steps()) rig.w += 1;
    trainer.metrics().scalar("test", rig.w);
  }
  SECTION("amid an epoch, whose checkpoint that code leaves alone") {
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for ([[maybe_unused]] const int batch : trainer.steps(std::vector{1, 2, 3})) rig.w += 1;
      trainer.metrics().scalar("test", std::exchange(rig.w, 100));
    }
  }
  CHECK(trainer.close().reason == Reason::finished);
  CHECK(recorder.records == Strings{"test@2=2"});
  CHECK(snapshots.at(0).at("w").scalar() == 2);
}

TEST_CASE("a limit that leaves nothing to do, or no epoch to close, is named") {
  Rig<Graph> rig;
  Trainer first(rig.backend, "train", {.steps_per_epoch = 9, .session = rig.options(), .max_steps = 4});
  first.add(MetricTable());
  first.train();
  CHECK_THAT(rig.log->text(), has("max_steps came before the first epoch's end, which MetricTable waits for"));
  TrainerOptions options = up_to(rig, 2);
  options.session.initialize = false;
  Trainer(rig.backend, "train", options).train();
  CHECK_THAT(rig.log->text(), has("there is nothing to do: the step is 4 and max_steps is 2"));
}

TEST_CASE("steps() can be left and taken up again") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, up_to(rig, 4));
  Steps seen;
  for (int round = 0; round < 3; ++round) {
    for (const auto step : trainer.steps()) {
      seen.push_back(step);
      if (step == 2) break;
    }
  }
  CHECK(seen == Steps{1, 2, 3, 4});
  CHECK(trainer.close().reason == Reason::finished);
}

TEST_CASE("a loop over plain buffers resumes and rolls back", "[promise7]") {
  const TempDir dir;
  Steps seen;
  bool faulted = false;
  const auto launch = [&](std::int64_t preempted_at) {
    const Surroundings around;
    std::array<float, 2> params{};
    Loop loop;
    track(loop, "params", std::span(params.data(), params.size()), StateScope::weights);
    Trainer trainer(loop, up_to(around, 6));
    add_defaults(trainer,
                 {.logdir = dir.path(), .names = {{"loss"}}, .checkpoint_every = {.steps = 3}, .rollbacks = 1});
    for (const auto step : trainer.steps()) {
      seen.push_back(step);
      params[1] += static_cast<float>(step);
      trainer.publish("loss", step == 5 && !std::exchange(faulted, true) ? std::nan("") : 1.0);
      if (step == preempted_at) trainer.stop_handle().preempt();
    }
    return std::pair(trainer.close().exit_code(), params[1]);
  };
  CHECK(launch(2) == std::pair(75, 3.0F));
  CHECK(launch(0) == std::pair(0, 21.0F));
  CHECK(seen == Steps{1, 2, 3, 4, 5, 4, 5, 6});
}

TEST_CASE("without epochs the defaults save every thousand steps") {
  const TempDir dir;
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, up_to(rig, GENERATE(std::optional<std::int64_t>(), std::optional<std::int64_t>(2001))));
  add_defaults(trainer, {.logdir = dir.path(), .keep = 0});
  if (GENERATE(false, true)) CHECK(trainer.step() == 0);  // which opens the session
  for (const auto step : trainer.steps()) {
    if (step == 2001) break;
  }
  CHECK(trainer.close().ok());
  CHECK(saved_steps(dir) == Steps{0, 1000, 2000, 2001});
}

TEST_CASE("what needs epochs is refused before the first step of a run that has none", "[promise8]") {
  Rig<Loop<>> rig;
  SECTION("under train()") {
    Trainer trainer(rig.backend, "train", up_to(rig, 3));
    trainer.add<MetricTable>();
    CHECK_ERROR(trainer.train(), StateError, "MetricTable needs epochs, which this run by steps does not have");
  }
  SECTION("under steps()") {
    Trainer trainer(rig.backend, up_to(rig, 3));
    trainer.add<MetricTable>();
    if (GENERATE(false, true)) trainer.step();
    CHECK_ERROR(trainer.steps().begin(), StateError, "give it a period in steps");
  }
  SECTION("as are options that would be ignored") {
    Trainer trainer(rig.backend, rig.epochs(2, std::nullopt));
    CHECK_ERROR(trainer.steps(), StateError, "limit it with max_steps");
  }
  CHECK_ERROR(Trainer(rig.backend, up_to(rig, -1)), ValueError, "max_steps (-1)");
  CHECK(rig.weight() == 0);
}

TEST_CASE("max_steps also ends a loop over epochs") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, up_to(rig, GENERATE(5, 6)));
  trainer.add<MetricTable>();
  const auto& recorder = trainer.add(Recorder<Loop<>>());
  if (GENERATE(false, true)) trainer.step();
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int batch : trainer.steps(std::vector{1, 2, 3})) rig.w += 1;
  }
  CHECK(trainer.close().reason == Reason::finished);
  CHECK(rig.weight() == trainer.max_steps());
  CHECK(recorder.count("trigger_epoch") == *trainer.max_steps() / 3);
}

BACKEND_TEST("one bar shows the whole run, with the time left", "") {
  Rig<TestType> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(5)); };
  add_echo(rig, "seen", "data");
  Trainer trainer(rig.backend, "train", up_to(rig, 5));
  const bool has_input = GENERATE(false, true);
  if (has_input) trainer.template add<Batches>({.data = {{"data", counting(3)}}, .size = 1});
  trainer.template add<ProgressBar>();
  trainer.train();
  CHECK(rig.log->text() == fmt::format("{} 40% 2/5  5.0 s/step  15.0s left\n{} 80% 4/5  5.0 s/step  5.0s left\n"
                                       "{}100% 5/5  5.0 s/step  in 25.0s\n",
                                       has_input ? "epoch 1  " : "", has_input ? "epoch 2  " : "",
                                       has_input ? "epoch 2  " : ""));
}

BACKEND_TEST("a watcher of a node is told that it needs a period", "[promise5]") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", up_to(rig, 4));
  trainer.template add<EarlyStopping>({.metric = "w", .mode = Mode::min});
  SECTION("alone") {
    CHECK_ERROR(trainer.train(), NotFoundError, "give 'every'");
    CHECK(rig.weight() == (std::is_same_v<TestType, Graph> ? 0 : 4));  // a Loop's closures might yet publish it
  }
  SECTION("unless a summary of it is recorded") {
    trainer.template add<SummarySaverHook>({.names = {"w"}, .every = {.steps = 2}});
    CHECK(trainer.train().ok());
  }
}

}  // namespace by_steps_test
