// `WeightAverage` and `TargetNetwork`. The rig's weight is n after step n.
#include "support/either_host.hpp"
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace weight_followers_test {
using namespace tenter;
using namespace support;

/// Publishes the weight that an evaluation sees.
template <class B>
PeriodicEvalHook<B> evaluator(Rig<B>& rig, std::int64_t period = 1) {
  return PeriodicEvalHook<B>({.function = [&rig](auto& context) { context.metrics().scalar("seen", rig.weight()); },
                              .every = {.steps = period}});
}

BACKEND_TEST("evaluators see the exponential average, as PyTorch 2.13's AveragedModel has it", "[promise4]") {
  Rig<TestType> rig;
  const Played played = play<TestType>(rig, EITHER_HOST(), 4, [&](Host<TestType>& host) {
    host.add(evaluator(rig));
    host.template add<WeightAverage>({.decay = 0.75, .at_end = false});
  });
  CHECK(played.records == Strings{"seen@1=1", "seen@2=1.25", "seen@3=1.6875", "seen@4=2.26562"});
  CHECK(rig.weight() == 4);
}

BACKEND_TEST("an equal-weight average takes its samples by period, from its first step", "") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(4, 2));
  const Every every = GENERATE(Every{.steps = 2}, Every{.epochs = 1});
  trainer.template add<WeightAverage>({.equal_weight = true, .every = every, .from_step = 3});
  trainer.template add<PeriodicEvalHook>({.function = [&] { trainer.metrics().scalar("seen", rig.weight()); }});
  const auto& recorder = trainer.add(Recorder<TestType>());
  trainer.train();
  CHECK(recorder.records == Strings{"seen@2=2", "seen@4=4", "seen@6=5", "seen@8=6"});
  CHECK(rig.weight() == 6);
}

BACKEND_TEST("best savers and restore_best keep the average, and checkpoints the model", "[promise7]") {
  const TempDir dir;
  const auto launch = [&](std::int64_t crash) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(1, 5));
    const auto distance = [&] { trainer.metrics().scalar("distance", std::abs(rig.weight() - 2)); };
    trainer.template add<EarlyStopping>({.metric = "distance", .mode = Mode::min, .restore_best = true});
    trainer.template add<MinSaver>({.logdir = dir.path(), .metric = "distance", .filename = "best"});
    trainer.template add<PeriodicEvalHook>({.function = distance, .every = {.steps = 1}});
    trainer.template add<WeightAverage>({.equal_weight = true});
    trainer.template add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 1}});
    trainer.add(crash_after<TestType>(crash));
    trainer.train();
    CHECK_THAT(rig.log->text(), !has("warning"));
    return rig.weight();
  };
  CHECK_THROWS(launch(3));
  CHECK(launch(0) == 2);
  CHECK(read_safetensors(dir / "best.safetensors").at("w").scalar() == 2);
  CHECK(read_checkpoint(list_checkpoints(dir.path()).front().path).at("w").scalar() ==
        list_checkpoints(dir.path()).front().step);
}

TEST_CASE("in the user's loop, an evaluation scope holds the average that is saved for that step", "[promise5]") {
  const TempDir dir;
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, {.session = rig.options(), .max_steps = 5});
  trainer.add<WeightAverage>({.equal_weight = true});
  trainer.add<MaxSaver>({.logdir = dir.path(), .metric = "score", .filename = "best"});
  const bool scoped = GENERATE(true, false);
  for (const auto step : trainer.steps()) {
    rig.w += 1;
    if (step % 2 != 0) continue;
    const auto scope = scoped ? trainer.evaluation_scope() : nullptr;
    trainer.metrics().scalar("score", rig.w);
  }
  trainer.close();
  CHECK(rig.weight() == 3);
  CHECK(read_safetensors(dir / "best.safetensors").at("w").scalar() == (scoped ? 2.5 : 4));
  CHECK(trainer.metrics().latest("score")->value == (scoped ? 2.5 : 4));
}

TEST_CASE("an update that an evaluation scope undoes is refused") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, {.session = rig.options(), .max_steps = 3});
  trainer.add<WeightAverage>();
  const auto train = [&] {
    for ([[maybe_unused]] const auto step : trainer.steps()) {
      const auto scope = trainer.evaluation_scope();
      rig.w += 1;
    }
  };
  CHECK_ERROR(train(), StateError, "the weights changed within an evaluation_scope()");
}

BACKEND_TEST("a relaunch that moves from_step past the checkpoint starts the average anew", "[promise10]") {
  std::vector<StateDict> snapshots;
  for (const std::int64_t from_step : {1, 7}) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", {.session = rig.options(), .max_steps = from_step + 2});
    trainer.template add<WeightAverage>({.equal_weight = true, .from_step = from_step});
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    trainer.train();
    CHECK(rig.weight() == from_step + 1);
  }
}

TEST_CASE("a scheduled number is not averaged, and a target is not trained") {
  Graph graph;
  const Node beta = graph.variable("beta", 0.0, {.trainable = false});
  const Node target = graph.variable("target", 0.0);
  const bool is_stopped = GENERATE(true, false);
  const Node loss = graph.variable("w", 1.0) * beta + (is_stopped ? stop_gradient(target) : target);
  Trainer trainer(graph, Sgd().minimize(loss), Surroundings().epochs(1, 4));
  trainer.add(HyperParamSetterWithFunc({.param = beta, .value = warm_up(5)}));
  trainer.add(WeightAverage());
  trainer.add(TargetNetwork({"w", "target"}));
  if (!is_stopped) {
    CHECK_ERROR(trainer.train(), ValueError, "an optimizer trains the target 'target' too");
    return;
  }
  trainer.train();
  CHECK(graph.value(beta).scalar() == 1);
}

BACKEND_TEST("an error in an evaluation leaves the model's own weights in place", "") {
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  trainer.template add<WeightAverage>({.equal_weight = true});
  trainer.template add<PeriodicEvalHook>({.function = [] { throw ValueError("no data"); }});
  CHECK_ERROR(trainer.train(), ValueError, "no data");
  CHECK(rig.weight() == 3);
}

BACKEND_TEST("an average refuses what it cannot do", "[promise8]") {
  CHECK_ERROR(WeightAverage<TestType>({.decay = 1}), ValueError, "below 1");
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  trainer.template add<WeightAverage>();
  trainer.template add<WeightAverage>({.decay = 0.9});
  CHECK_ERROR(trainer.train(), StateError, "only one set of weights can be scored");
}

TEST_CASE("every element is averaged, counts are copied, and an infinite mask stays") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> values(35, 0);
  values[3] = -infinity;
  std::int64_t count = 0;
  Loop loop;
  track(loop, "values", std::span(values), StateScope::weights);
  track(loop, "count", count, StateScope::weights);
  Trainer trainer(loop, {.session = Surroundings().options(), .max_steps = 3});
  trainer.add<WeightAverage>({.equal_weight = true});
  for (const auto step : trainer.steps()) {
    for (float& value : values) value += 1;
    count = step;
  }
  trainer.close();
  CHECK(std::count(values.begin(), values.end(), 2.0F) == 34);
  CHECK(values[3] == -infinity);
  CHECK(count == 3);
}

std::function<double()> add_target(Rig<Graph>& rig, StateScope) {
  return [&rig, target = rig.backend.variable("target", 9.0)] { return rig.backend.value(target).scalar(); };
}
std::function<double()> add_target(Rig<Loop<>>& rig, StateScope scope) {
  const auto target = std::make_shared<double>(9);
  track(rig.backend, "target", *target, scope);
  return [target] { return *target; };
}

BACKEND_TEST("a target starts as a copy, and follows by copies or softly, across a resume", "[promise7]") {
  const bool soft = GENERATE(false, true);
  const StateScope scope = GENERATE(StateScope::weights, StateScope::all);
  std::vector<StateDict> snapshots;
  std::vector<double> seen;
  for (const std::int64_t max_steps : {3, 5}) {
    Rig<TestType> rig;
    const auto target = add_target(rig, scope);
    Trainer trainer(rig.backend, "train", {.session = rig.options(), .max_steps = max_steps});
    trainer.template add<CallbackFactory>({.trigger_step = [&] { seen.push_back(target()); }});
    trainer.template add<TargetNetwork>({"w", "target", soft ? 0.5 : 1, {.steps = soft ? 1 : 2}});
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    trainer.train();
  }
  CHECK(seen == (soft ? std::vector{0.5, 1.25, 2.125, 3.0625, 4.03125} : std::vector<double>{0, 2, 2, 4, 4}));
}

TEST_CASE("a target is paired with its source by name, and a mismatch is refused", "[promise8]") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 2});
  dense(x, 3, "online/fc");
  dense(x, 3, "target/fc");
  dense(x, 4, "target2/fc");
  dense(x, 3, "target3/out");
  const auto follow = [&](const char* to) {
    MonitoredSession session(graph, Surroundings().options());
    session.add(MaintainStepCounter());
    session.add(TargetNetwork({.from = "online", .to = to}));
    session.close();
  };
  follow("target/");
  CHECK(graph.value(*graph.find("target/fc/weights")) == graph.value(*graph.find("online/fc/weights")));
  CHECK_ERROR(follow("target2"), ValueError, "so it cannot follow 'online/fc/");
  CHECK_ERROR(follow("target3"), NotFoundError, "has no 'online/out/");
  CHECK_ERROR(follow("tagret"), NotFoundError, "nothing under 'tagret'");
  CHECK_ERROR(follow("online/fc"), ValueError, "two separate parts");
  CHECK_ERROR(TargetNetwork({"a", "b", 0}), ValueError, "rate");
}

TEST_CASE("with an average by epochs, the best file holds the weights that were scored", "[promise4]") {
  const TempDir dir;
  Rig<Loop<>> rig;
  const auto add_pieces = [&](Trainer<Loop<>>& trainer) {
    trainer.add<WeightAverage>({.equal_weight = true, .every = {.epochs = 1}});
    trainer.add<MaxSaver>({.logdir = dir.path(), .metric = "score", .filename = "best"});
  };
  double score = 0;
  SECTION("evaluated below the user's inner loop") {
    Trainer trainer(rig.backend, rig.epochs(3, std::nullopt));
    add_pieces(trainer);
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for ([[maybe_unused]] const int batch : trainer.steps(std::vector{1, 2})) rig.w += 1;
      const auto scope = trainer.evaluation_scope();
      trainer.metrics().scalar("score", score = rig.w);
    }
    trainer.close();
  }
  SECTION("evaluated by steps, on an epoch's last") {
    Trainer trainer(rig.backend, "train", rig.epochs(3, 2));
    add_pieces(trainer);
    trainer.add<PeriodicEvalHook>(
        {.function = [&] { trainer.metrics().scalar("score", score = rig.w); }, .every = {.steps = 2}});
    trainer.train();
  }
  CHECK(read_safetensors(dir / "best.safetensors").at("w").scalar() == score);
}

TEST_CASE("weights in a plain struct, which cannot be blended, are refused", "[promise8]") {
  struct Net {
    float weight;
    float bias;
  };
  Net online{};
  std::vector<Net> several(2);
  std::array<std::uint8_t, 2> fixed_mask{1, 0};
  Loop loop;
  CHECK_ERROR(track(loop, "online", online, StateScope::weights), ValueError, "'online' would be stored as bytes");
  CHECK_ERROR(track(loop, "several", several, StateScope::weights), ValueError, "would be stored as bytes");
  track(loop, "mask", fixed_mask, StateScope::weights);
}

}  // namespace weight_followers_test
