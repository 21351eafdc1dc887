#include <algorithm>
#include <cmath>

#include "support/scores.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/save/model_saver.hpp"
#include "tenter/stock/stop/early_stopping.hpp"

namespace deciders_test {
using namespace tenter;
using namespace support;

/// Two steps an epoch, so the weight is twice the epoch's number.
template <class B>
struct Launch : Rig<B> {
  explicit Launch(std::int64_t max_epoch, bool lift_stop = false)
      : trainer(this->backend, "train", options_for(max_epoch, lift_stop)) {}
  TrainerOptions options_for(std::int64_t max_epoch, bool lift_stop) const {
    TrainerOptions options = this->epochs(max_epoch, 2);
    options.session.lift_stop = lift_stop;
    return options;
  }
  Launch(const TempDir& dir, std::int64_t max_epoch, bool lift_stop = false) : Launch(max_epoch, lift_stop) {
    trainer.add(ModelSaver<B>({.logdir = dir.path()}));
  }
  Trainer<B> trainer;
};

/// As in "0.2 at step 4, w = 4".
std::string best_in(const std::filesystem::path& path) {
  const SafetensorsReader file(path);
  return fmt::format("{} at step {}, w = {}", file.metadata().at("score"), file.metadata().at("step"),
                     file.read("w").scalar());
}

BACKEND_TEST("early stopping counts readings without a large enough gain, each once", "") {
  Launch<TestType> launch(20);
  const auto& stopper =
      launch.trainer.template add<EarlyStopping>({.metric = "acc", .mode = Mode::max, .patience = 3, .min_delta = 0.5});
  launch.trainer.add(scores<TestType>("acc", {std::nan(""), 1, 1.5, 2, 2.25, INFINITY, 2.5, 9}));
  const Outcome outcome = launch.trainer.train();
  CHECK(to_string(outcome) ==
        "stopped at step 14 (requested) by EarlyStopping: no gain in 'acc' for 3 readings since 2 at step 8");
  CHECK(stopper.best() == 2);
  CHECK(launch.weight() == 14);

  Launch<TestType> one_reading(5);
  one_reading.trainer.template add<EarlyStopping>({.metric = "loss", .patience = 1});
  one_reading.trainer.add(scores<TestType>("loss", {1}));
  CHECK(one_reading.trainer.train().reason == Reason::finished);
}

BACKEND_TEST("patience and the verdict outlast a restart, until the stop is lifted", "") {
  const TempDir dir;
  const auto train = [&](std::int64_t max_epoch, bool lift_stop = false) {
    Launch<TestType> launch(dir, max_epoch, lift_stop);
    launch.trainer.add(scores<TestType>("loss", {1, 2, 2, 2, 2, 2, 2, 2}));
    launch.trainer.template add<EarlyStopping>({.metric = "loss"});
    return launch.trainer.train();
  };
  CHECK(train(3).reason == Reason::finished);
  CHECK(train(10).step == 8);
  const auto before = files_in(dir);
  const Outcome relaunch = train(10);
  CHECK(relaunch.step == 8);
  CHECK_THAT(relaunch.why, has("no gain in 'loss' for 3 readings") && has("an earlier launch"));
  CHECK(files_in(dir) == before);
  CHECK(train(10, true).step == 14);
}

BACKEND_TEST("the best weights come back in memory only, also on a relaunch, and never on preemption", "") {
  const TempDir dir;
  const auto weight_after = [&](std::int64_t preempt_at) {
    Launch<TestType> launch(dir, 10);
    launch.trainer.add(scores<TestType>("loss", {3, 1, 2, 2}));
    launch.trainer.add(after_step<TestType>(preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
    launch.trainer.template add<EarlyStopping>({.metric = "loss", .patience = 2, .restore_best = true});
    launch.trainer.train();
    return launch.weight();
  };
  CHECK(weight_after(5) == 5);
  CHECK(weight_after(-1) == 4);
  CHECK(read_checkpoint(dir / "checkpoints/step-8.safetensors").at("w").scalar() == 8);
  CHECK(weight_after(-1) == 4);
}

BACKEND_TEST("a metric may come later than the training's own scalars, or on a period of its own", "") {
  Launch<TestType> launch(4);
  launch.trainer.add(after_step<TestType>(2, [](auto& context) { context.metrics().scalar("loss", 1); }));
  launch.trainer.add(after_step<TestType>(4, [](auto& context) { context.metrics().scalar("test/loss", 1); }));
  if (GENERATE(true, false)) {
    launch.trainer.template add<EarlyStopping>({.metric = "test/loss"});
  } else {
    launch.trainer.add(scores<TestType>("validation/loss", {1, 1}));
    launch.trainer.template add<EarlyStopping>({.metric = "test/loss", .every = {.epochs = 2}});
  }
  CHECK(launch.trainer.train().reason == Reason::finished);
}

BACKEND_TEST("a node stands in for a metric, under a bare session too", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.template add<EarlyStopping>({.metric = "twice_x", .mode = Mode::min, .patience = 2, .every = {.steps = 3}});
  const Outcome outcome = session.run_loop([&] { session.run("train", {{"x", std::abs(rig.weight() - 4)}}); });
  CHECK(outcome.step == 12);
  CHECK_THAT(outcome.why, has("since 1.33333 at step 6"));  // the mean of 2, 0 and 2
}

BACKEND_TEST("each best saver keeps its own best across a restart", "") {
  const TempDir dir;
  for (const std::int64_t max_epoch : {2, 3}) {
    Launch<TestType> launch(dir, max_epoch);
    launch.trainer.add(scores<TestType>("val/loss", {0.5, 0.2, 0.4}));
    launch.trainer.add(scores<TestType>("error", {9, 8, 7}));
    const char* metrics[] = {"val/loss", "error"};
    launch.trainer.template add<MinSaver>({.logdir = dir.path(), .metric = metrics[max_epoch % 2]});
    launch.trainer.template add<MinSaver>({.logdir = dir.path(), .metric = metrics[1 - max_epoch % 2]});
    launch.trainer.template add<MaxSaver>({.logdir = dir.path(), .metric = "error", .filename = "worst"});
    launch.trainer.train();
  }
  CHECK(best_in(dir / "min-val-loss.safetensors") == "0.2 at step 4, w = 4");
  CHECK(best_in(dir / "min-error.safetensors") == "7 at step 6, w = 6");
  CHECK(best_in(dir / "worst.safetensors") == "9 at step 2, w = 2");
}

BACKEND_TEST("a best file yields only to a better score, and is never someone else's file", "") {
  const TempDir dir;
  const auto train = [&](const std::vector<double>& losses) {
    Launch<TestType> launch(std::ssize(losses));
    launch.trainer.add(scores<TestType>("loss", losses));
    launch.trainer.template add<MinSaver>({.logdir = dir.path(), .metric = "loss"});
    launch.trainer.train();
    return best_in(dir / "min-loss.safetensors");
  };
  CHECK(train({std::nan(""), 2}) == "2 at step 4, w = 4");
  CHECK(train({3, 2.5, 2}) == "2 at step 4, w = 4");
  CHECK(train({1}) == "1 at step 2, w = 2");
  write_file(dir / "min-loss.safetensors", "cut");
  CHECK(train({5}) == "5 at step 2, w = 2");
  write_safetensors(dir / "min-loss.safetensors", {{"w", 1.0}});
  CHECK_ERROR(train({0}), ValueError, "holds no score for 'loss'");
}

BACKEND_TEST("a best file that a kill cut off after its step's checkpoint is written on resume", "[promise7]") {
  const TempDir dir;
  for (int attempt = 0; attempt < 2; ++attempt) {
    std::filesystem::remove(dir / "min-loss.safetensors");
    Launch<TestType> launch(dir, 2 + attempt);
    launch.trainer.add(scores<TestType>("loss", {3, 1, 2}));
    launch.trainer.template add<MinSaver>({.logdir = dir.path(), .metric = "loss"});
    launch.trainer.train();
  }
  CHECK(best_in(dir / "min-loss.safetensors") == "1 at step 4, w = 4");
}

BACKEND_TEST("in every order of the pieces, the best file's weights give its score", "[promise4]") {
  const auto evaluate = [](SessionRunContext<TestType>& context) {
    context.metrics().scalar("loss", std::abs(context.session().run("w").scalar() - 4.5));
  };
  std::string order = "bces";
  do {
    const TempDir dir;
    Launch<TestType> launch(10);
    auto& trainer = launch.trainer;
    for (const char piece : order) {
      if (piece == 'b') trainer.template add<MinSaver>({.logdir = dir.path(), .metric = "loss"});
      if (piece == 'c') trainer.template add<ModelSaver>({.logdir = dir.path(), .every = {.epochs = 3}});
      if (piece == 'e') trainer.template add<CallbackFactory>({.trigger = evaluate});
      if (piece == 's') trainer.template add<EarlyStopping>({.metric = "loss", .patience = 1, .restore_best = true});
    }
    INFO(order);
    CHECK(trainer.train().step == 6);
    CHECK(best_in(dir / "min-loss.safetensors") == "0.5 at step 4, w = 4");
    CHECK(read_checkpoint(dir / "checkpoints/step-6.safetensors").at("w").scalar() == 6);
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("a saver with a period keeps the weights that its reading scored") {
  const TempDir dir;
  Launch<Loop<>> launch(1);
  launch.trainer.add(after_step<Loop<>>(1, [](auto& context) { context.metrics().scalar("loss", 1); }));
  launch.trainer.add<MinSaver>({.logdir = dir.path(), .metric = "loss", .every = {.epochs = 1}});
  launch.trainer.train();
  CHECK(best_in(dir / "min-loss.safetensors") == "1 at step 1, w = 1");
}

TEST_CASE("deciders refuse options that make no sense") {
  CHECK_ERROR(EarlyStopping({.patience = 1}), ValueError, "'metric' is empty");
  CHECK_ERROR(EarlyStopping({.metric = "loss", .patience = 0}), ValueError, "at least 1");
  CHECK_ERROR(EarlyStopping({.metric = "loss", .min_delta = -1}), ValueError, "min_delta");
  CHECK_ERROR(MaxSaver({.metric = "loss"}), ValueError, "MaxSaver: 'logdir' is empty");
}

TEST_CASE("a good reading does not make ruined weights the best") {
  Launch<Loop<>> launch(3);
  launch.trainer.add<EarlyStopping>({.metric = "loss", .restore_best = true});
  launch.trainer.add(scores<Loop<>>("loss", {3, 2, 1}));
  launch.trainer.add(after_step<Loop<>>(6, [&](auto&) { launch.w = std::nan(""); }));
  launch.trainer.train();
  CHECK(launch.weight() == 4);
}

}  // namespace deciders_test
