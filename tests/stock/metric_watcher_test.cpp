#include "tenter/stock/metric_watcher.hpp"

#include "support/either_host.hpp"
#include "support/scores.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/tenter.hpp"

namespace metric_watcher_test {
using namespace tenter;
using namespace support;

/// Notes each reading, as in "0.5@4".
template <class B>
struct Readings : MetricWatcher<B> {
  explicit Readings(const std::string& metric) : MetricWatcher<B>(metric) {}
  void on_reading(double value, std::int64_t step) override { seen += fmt::format("{:g}@{} ", value, step); }
  void state(State& state) override { state("seen", seen); }
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string seen;
};

template <class B>
InferenceRunner<B> evaluator(std::int64_t every_epochs = 1, const std::string& prefix = "validation") {
  return InferenceRunner<B>({.input = [](std::int64_t i) { return i == 0 ? std::optional(Feeds<B>()) : std::nullopt; },
                             .names = {"w"},
                             .every = {.epochs = every_epochs},
                             .prefix = prefix});
}

template <class B>
CallbackFactory<B> each_step(const std::string& tag) {
  return CallbackFactory<B>({.trigger_step = [tag](SessionRunContext<B>& c) { c.metrics().scalar(tag, -1); }});
}

std::string best_in(const std::filesystem::path& path) {
  const SafetensorsReader file(path);
  return fmt::format("{} at step {}, w = {}", file.metadata().at("score"), file.metadata().at("step"),
                     file.read("w").scalar());
}

TEST_CASE("where every publisher has declared, a misspelt metric is an error before step one", "[promise8]") {
  const TempDir dir;
  Rig<Graph> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(5, 2));
  trainer.add(PeriodicTrigger(evaluator<Graph>(), {.every = {.steps = 3}}));
  trainer.add<EarlyStopping>({.metric = "val/w"});
  add_defaults(trainer, {.logdir = dir.path()});
  CHECK_ERROR(trainer.train(), NotFoundError, "step 0): no metric 'val/w'; did you mean 'validation/w'?");
}

TEST_CASE("a stock piece does not speak for a subclass, which may publish more") {
  struct Counting : MetricTable<> {
    void after_epoch() override { context().metrics().scalar("epoch", static_cast<double>(epoch_num())); }
  };
  Rig<Graph> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(2, 2));
  trainer.add(Counting());
  const auto& watcher = trainer.add(Readings<Graph>("epoch"));
  trainer.train();
  CHECK(watcher.seen == "1@2 2@4 ");
}

BACKEND_TEST("otherwise it is one warning by the first evaluation, and an error at the end", "") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(5, 2));
  trainer.template add<EarlyStopping>({.metric = "val/accuracy"});
  std::string when = "step 2";
  SECTION("after an epoch") { trainer.add(scores<TestType>("validation/accuracy", {1, 1})); }
  SECTION("after a step") {
    when = "step 3";
    trainer.add(after_step<TestType>(3, [](auto& context) {
      const auto scope = context.evaluation_scope();
      context.metrics().scalar("validation/accuracy", 1);
    }));
  }
  const std::string complaint = "no metric 'val/accuracy'; did you mean 'validation/accuracy'?";
  CHECK_ERROR(trainer.train(), NotFoundError, "(end, step 10): " + complaint);
  CHECK(rig.log->text().starts_with("warning: EarlyStopping at " + when + ": " + complaint));
  CHECK(rig.log->text().find("warning", 1) == std::string::npos);
}

BACKEND_TEST("a metric is awaited in silence where its name is close to another's, or it is declared", "") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(2, 2));
  trainer.add(each_step<TestType>("top1"));
  trainer.add(scores<TestType>("top5", {7, 8}));
  trainer.add(evaluator<TestType>(2));
  const auto& close = trainer.add(Readings<TestType>("top5"));
  const auto& late = trainer.add(Readings<TestType>("validation/w"));
  trainer.train();
  CHECK(close.seen == "7@2 8@4 ");
  CHECK(late.seen == "4@4 ");
  CHECK(rig.log->text().empty());
}

BACKEND_TEST("an observer does not change whether a node or a tag is watched", "[promise5]") {
  const TempDir dir;
  const std::string observer = GENERATE("none", "summaries", "each epoch", "defaults", "own");
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(3, 4));
  const auto& watcher = trainer.add(Readings<TestType>("w"));
  if (observer == "summaries") trainer.template add<SummarySaverHook>({.names = {"w"}, .every = {.steps = 1}});
  if (observer == "each epoch") trainer.template add<SummarySaverHook>({.names = {"w"}, .every = {.epochs = 1}});
  if (observer == "defaults")
    add_defaults(trainer, {.logdir = dir.path(), .names = {"w"}, .summary_every = {.steps = 3}});
  if (observer == "own") trainer.add(each_step<TestType>("w"));
  trainer.train();
  CHECK(watcher.seen == "4@4 8@8 12@12 ");
}

BACKEND_TEST("an evaluation that is published under a node's name is what is watched", "") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(2, 4));
  const auto& watcher = trainer.add(Readings<TestType>("w"));
  std::string expected = "0.5@4 0.25@8 ";
  SECTION("when an epoch closes") { trainer.add(scores<TestType>("w", {0.5, 0.25})); }
  SECTION("between steps") {
    expected = "-1@3 -1@6 ";
    trainer.template add<PeriodicEvalHook>(
        {.function = [](auto& context) { context.metrics().scalar("w", -1); }, .every = {.steps = 3}, .at_end = false});
  }
  SECTION("later than the first epoch, by a piece that declares it") {
    expected = "8@8 ";
    trainer.add(evaluator<TestType>(2, ""));
  }
  trainer.train();
  CHECK(watcher.seen == expected);
}

TEST_CASE("in the user's own loop, convergence does not depend on who else asks for the value", "[promise5]") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, rig.epochs(1, std::nullopt));
  if (GENERATE(true, false)) trainer.add<SummarySaverHook>({.names = {"change"}, .every = {.steps = 5}});
  trainer.add<StopOnConvergence>({.metric = "change", .absolute = 0, .patience = 2});
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int i : trainer.steps(std::vector<int>(50))) trainer.publish("change", 1.0);
  }
  CHECK(trainer.close().step == 3);
}

TEST_CASE("what the body of the user's own loop publishes is filed under the step that it makes", "[promise3]") {
  const TempDir dir;
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, rig.epochs(1, std::nullopt));
  const auto& saver = trainer.add<MinSaver>({.logdir = dir.path(), .metric = "validation/loss"});
  const auto& recorder = trainer.add(Recorder<Loop<>>());
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int i : trainer.steps(std::vector<int>(30))) {
      if (static_cast<int>(rig.w += 1) % 10 == 0) trainer.metrics().scalar("validation/loss", std::abs(rig.w - 18));
    }
  }
  trainer.close();
  CHECK(recorder.records == Strings{"validation/loss@10=8", "validation/loss@20=2", "validation/loss@30=12"});
  CHECK(best_in(saver.path()) == "2 at step 20, w = 20");
}

BACKEND_TEST("a score that is published ahead of an update is saved with the weights that gave it", "[promise4]") {
  const TempDir dir;
  Rig<TestType> rig;
  const auto score = [&](Metrics& metrics) { metrics.scalar("return", 10 - std::abs(rig.weight() - 3)); };
  SECTION("in a step function") {
    const auto step = [&](StepContext<TestType>& context) {
      score(context.metrics()), context.run_with_hooks("train");
    };
    Trainer trainer(rig.backend, step, rig.epochs(1, 6));
    trainer.template add<MaxSaver>({.logdir = dir.path(), .metric = "return"});
    trainer.template add<EarlyStopping>({.metric = "return", .mode = Mode::max, .restore_best = true});
    trainer.train();
    CHECK(rig.weight() == 3);
  }
  SECTION("between the runs of a session") {
    MonitoredSession session(rig.backend, rig.options());
    session.template add<MaxSaver>({.logdir = dir.path(), .metric = "return"});
    for (int i = 0; i < 6; ++i) session.run("train"), score(session.metrics());
    session.close();
  }
  CHECK(best_in(dir / "max-return.safetensors") == "10 at step 3, w = 3");
  CHECK_THAT(rig.log->text(), !has("warning"));
}

BACKEND_TEST("each of several readings in one step counts", "") {
  const TempDir dir;
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  trainer.add(after_step<TestType>(2, [](auto& context) {
    for (const double value : {100, 1}) context.metrics().scalar("return", value);
  }));
  const auto& watcher = trainer.add(Readings<TestType>("return"));
  const auto& saver = trainer.template add<MaxSaver>({.logdir = dir.path(), .metric = "return"});
  trainer.train();
  CHECK(watcher.seen == "100@2 1@2 ");
  CHECK(best_in(saver.path()) == "100 at step 2, w = 2");
}

BACKEND_TEST("a user's watcher that overrides state sees each reading once across a resume", "[promise7]") {
  std::vector<StateDict> snapshots;
  std::string seen;
  for (const std::int64_t epochs : {1, 3}) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(epochs, 2));
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    trainer.add(evaluator<TestType>());
    const auto& watcher = trainer.add(Readings<TestType>("validation/w"));
    trainer.train();
    seen = watcher.seen;
  }
  CHECK(seen == "2@2 4@4 6@6 ");
}

}  // namespace metric_watcher_test
