// A run that could not learn is not finished, a healthy one has not diverged, and the last checkpoint is the loop's.
#include <cmath>

#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "support/thread_workers.hpp"
#include "tenter/tenter.hpp"

namespace outcomes_test {
using namespace tenter;
using namespace support;

struct OwnLoop : Surroundings {
  OwnLoop() { track(loop, "w", w, StateScope::weights); }

  Outcome train(std::int64_t max_epoch, const std::function<int(std::int64_t)>& length,
                const std::function<void()>& step) {
    Trainer trainer(loop, epochs(max_epoch, {}));
    add_defaults(trainer, {.logdir = dir.path(), .quiet = true});
    for (const auto epoch : trainer.epochs()) {
      for ([[maybe_unused]] const int item : trainer.steps(std::vector<int>(length(epoch)))) step();
    }
    return trainer.close();
  }

  TempDir dir;
  double w = 0;
  Loop<> loop;
};

TEST_CASE_METHOD(OwnLoop, "an input that runs dry fails, and a mended program makes the epochs that were empty",
                 "[promise10]") {
  CHECK_ERROR(train(
                  3, [](auto epoch) { return epoch == 1 ? 2 : 0; }, [&] { w += 1; }),
              ValueError, "last 2 epochs");
  CHECK(train(
            3, [](auto) { return 2; }, [&] { w += 1; })
            .step == 6);
}

TEST_CASE_METHOD(OwnLoop, "epochs without a step are right where steps follow such", "[promise10]") {
  CHECK(train(
            5, [](auto epoch) { return epoch % 2 == 0 ? 2 : 0; }, [&] { w += 1; })
            .ok());
}

TEST_CASE_METHOD(OwnLoop, "an optimizer that changes no weight fails, also in a relaunch", "[promise10]") {
  double rate = 0.1;
  track(loop, "learning_rate", rate);
  for (int launch = 0; launch < 2; ++launch) {
    CHECK_ERROR(train(
                    2, [](auto) { return 2; }, [] {}),
                ValueError, "4 updates have changed no weight");
  }
}

TEST_CASE_METHOD(OwnLoop, "a NaN that means 'not yet' is no divergence, and one in an optimizer's state is",
                 "[promise10]") {
  double score = NAN;
  std::vector<double> scores;
  std::vector<double> moments(2);
  track(loop, "score", score);
  track(loop, "scores", scores);
  track(loop, "moments", moments, StateScope::all);
  CHECK(train(
            1, [](auto) { return 2; }, [&] { scores.push_back(NAN); })
            .ok());
  CHECK(train(
            2, [](auto) { return 2; }, [&] { moments[1] = NAN; })
            .reason == Reason::diverged);
}

BACKEND_TEST("weights that are not finite are never finished, nor exported", "[promise10]") {
  const TempDir dir;
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 2));
  trainer.add(after_step<TestType>(1, [&](auto&) { rig.backend.load({{"w", std::nan("")}}, StateScope::weights); }));
  CHECK(trainer.train().reason == Reason::diverged);
  CHECK_ERROR(save_weights(rig.backend, dir / "model"), ValueError, "'w' holds NaN");
  CHECK(files_in(dir).empty());
}

TEST_CASE_METHOD(OwnLoop, "the last checkpoint is of the loop's end, whatever follows", "[promise7]") {
  const std::string ending = GENERATE("close", "no close", "break");
  {
    Trainer trainer(loop, {.session = options(), .max_steps = ending == "break" ? 99 : 5});
    add_defaults(trainer, {.logdir = dir.path(), .quiet = true});
    for (const auto step : trainer.steps()) {
      w += 0.5;
      if (ending == "break" && step == 5) break;
    }
    w = 100;
    trainer.metrics().scalar("test/score", 1);
    if (ending != "no close") trainer.close();
  }
  CHECK(read_checkpoint(dir / "checkpoints/step-5.safetensors").at("w").scalar() == 2.5);
  if (ending != "no close") CHECK_THAT(read_file(dir / "metrics.jsonl"), has("test/score"));
}

TEST_CASE_METHOD(OwnLoop, "what may be a weight or not needs a scope before it is left out of a file", "[promise10]") {
  double bias = 0;
  double rate = 1;
  int count = 0;
  track(loop, "learning_rate", rate);
  track(loop, "count", count);
  save_weights(loop, dir / "model");
  track(loop, "bias", bias);
  CHECK_ERROR(save_weights(loop, dir / "model"), ValueError, "'bias' may be a weight or not");
  Trainer trainer(loop, epochs(1, 1));
  SECTION("best saver") { trainer.add<MinSaver>({.logdir = dir.path(), .metric = "loss"}); }
  SECTION("restore_best") { trainer.add<EarlyStopping>({.metric = "loss", .restore_best = true}); }
  SECTION("average") { trainer.add<WeightAverage>(); }
  CHECK_ERROR(trainer.step(), ValueError, "'bias' may be a weight or not");
}

TEST_CASE("batches that are left over from accumulation are applied after the last checkpoint", "[promise10]") {
  const Surroundings around;
  std::vector<StateDict> snapshots;
  Graph graph;
  const Node op = Sgd({.learning_rate = 1}).minimize(graph.variable("w", 0.0), {.accumulate = 4});
  const std::int64_t batches = GENERATE(3, 6);
  Trainer trainer(graph, op, around.epochs(1, batches));
  trainer.add(SnapshotKeeper<Graph>(snapshots, 0));
  CHECK(trainer.train().ok());
  CHECK(snapshots.back().at("w").scalar() == (batches == 3 ? 0 : -1));
  CHECK(graph.parameter("w") == (batches == 3 ? -1 : -2));
}

TEST_CASE("workers that never exchange, and whose weights differ, are refused", "[promise10][threads]") {
  const auto errors = on_workers(2, [](const std::shared_ptr<ThreadWorkers>& workers) {
    Ramp<Graph> ramp(1 + workers->rank());
    TrainerOptions options = ramp.epochs(1, 2);
    options.session.workers = workers;
    return message_of<Error>([&] { Trainer(ramp.backend, "train", options).train(); });
  });
  CHECK_THAT(errors[0], has("never exchanged gradients"));
}

}  // namespace outcomes_test
