// The weights that are kept are those that were scored, and a default does not guess.
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace readings_test {
using namespace tenter;
using namespace support;

TEST_CASE("a score is of the weights at that instant, wherever in the body it is published", "[promise4]") {
  const TempDir dir;
  Rig<Loop<>> rig;
  const bool at_top = GENERATE(false, true);
  Trainer trainer(rig.backend, {.session = rig.options(), .max_steps = 9});
  const auto& best = trainer.add<MinSaver>({.logdir = dir.path(), .metric = "validation/loss"});
  trainer.add<EarlyStopping>({.metric = "validation/loss", .patience = 9, .restore_best = true});
  for ([[maybe_unused]] const auto step : trainer.steps()) {
    if (!at_top) rig.w += 1;
    trainer.metrics().scalar("validation/loss", std::abs(rig.w - 4));
    if (at_top) rig.w += 1;
  }
  trainer.close();
  CHECK(read_safetensors(best.path()).at("w").scalar() == 4);
  CHECK(rig.w == 4);
}

TEST_CASE("a value that is published now and then counts once", "[promise4]") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, rig.epochs(12, {}));
  trainer.add<EarlyStopping>({.metric = "held_out_loss"});
  for (const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int item : trainer.steps(std::vector{1, 2})) rig.w += 1;
    if (epoch % 5 == 1) trainer.publish("held_out_loss", -rig.w);
  }
  CHECK(trainer.close().step == 24);
}

TEST_CASE("the default curves show means, also for a run of five steps") {
  const TempDir dir;
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, {.session = rig.options(), .max_steps = 5});
  add_defaults(trainer, {.logdir = dir.path()});
  const auto& recorder = trainer.add(Recorder<Loop<>>());
  for (const auto step : trainer.steps()) trainer.publish("loss", step);
  trainer.close();
  CHECK(std::count(recorder.records.begin(), recorder.records.end(), "loss@5=3") == 1);
  CHECK_THAT(rig.log->text(), has("loss=3"));
}

BACKEND_TEST("the last steps are scored, and use up no patience", "[promise10]") {
  const TempDir dir;
  for (const std::int64_t steps : {7, 20}) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", {.session = rig.options(), .max_steps = steps});
    const auto score = [&] { trainer.metrics().scalar("loss", rig.weight()); };
    trainer.template add<PeriodicEvalHook>({.function = score, .every = {.steps = 3}});
    trainer.template add<EarlyStopping>({.metric = "loss", .patience = 2});
    trainer.template add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 100}});
    CHECK(trainer.train().step == (steps == 7 ? 7 : 9));
    CHECK(trainer.metrics().latest("loss")->step == trainer.step());
  }
}

TEST_CASE("a metric's direction comes from its name or its score, or must be given", "[promise8]") {
  const auto stop_step = [](const char* tag) {
    RampLaunches<Graph> run;
    run.launch({.epochs = 6}, [&](Trainer<>& trainer) {
      trainer.add(scores<Graph>(tag, {1, 2, 3, 4, 5, 6}));
      trainer.add(EarlyStopping({.metric = tag}));
    });
    return run.outcome.step;
  };
  CHECK(stop_step("validation/accuracy") == 6);
  CHECK(stop_step("top1_error") == 4);
  CHECK_ERROR(stop_step("reward"), ValueError, ".mode");
}

TEST_CASE("the default average forgets the untrained weights of a short run") {
  const Surroundings around;
  Graph graph;
  const Node op = Sgd({.learning_rate = 0.1}).minimize(square(graph.variable("w", 0.0) - 1.0));
  Trainer trainer(graph, op, {.session = around.options(), .max_steps = 100});
  trainer.add(WeightAverage());
  trainer.train();
  CHECK(graph.parameter("w") == Approx(1).margin(1e-3));
}

TEST_CASE("a launch's time limit cuts an evaluation short, and the next launch makes it whole", "[promise7]") {
  const TempDir dir;
  std::string ends;
  for (int launch = 0; launch < 2; ++launch) {
    Rig<Graph> rig;
    Trainer trainer(rig.backend, "train", {.session = rig.options(), .max_steps = 2});
    trainer.add<PeriodicEvalHook>({.function =
                                       [&](SessionRunContext<>& context) {
                                         for (int batch = 0; batch < 30; ++batch) {
                                           context.check_preemption();
                                           rig.clock->advance(Seconds(1));
                                         }
                                       },
                                   .every = {.steps = 1}});
    trainer.add(TimeLimit({.launch = Seconds(5)}));
    trainer.add(CheckpointSaverHook({.logdir = dir.path(), .every = {.steps = 100}}));
    CHECK(trainer.train().exit_code() == 75);
    ends += fmt::format("{}@{} ", trainer.step(), rig.clock->now().count());
  }
  CHECK(ends == "1@5 1@30 ");
}

TEST_CASE("neither an early NaN nor a quiet relaunch gets a needless warning") {
  const TempDir dir;
  for (const std::int64_t epochs : {1, 2}) {
    Ramp<Graph> ramp(1);
    Trainer trainer(ramp.backend, "train", ramp.epochs(epochs, 2));
    add_defaults(trainer, {.logdir = dir / "run", .quiet = epochs == 2});
    trainer.train();
    CHECK_THAT(ramp.log->text(), !has("warning") && !has("not part of this run"));
  }
  Ramp<Graph> ramp(1);
  ramp.backend.set_value(ramp.w, std::nan(""));
  Trainer trainer(ramp.backend, "train", ramp.epochs(3, 9));
  trainer.add(scores<Graph>("validation/loss", {1, 1, 1}));
  trainer.add(EarlyStopping({.metric = "validation/loss"}));
  add_defaults(trainer, {.logdir = dir / "nan"});
  CHECK(trainer.train().reason == Reason::diverged);
  CHECK_THAT(ramp.log->text(), !has("warning"));
}

}  // namespace readings_test
