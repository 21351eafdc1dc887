// Programs that would train wrongly in silence, or that are right and must not be refused.
#include <future>

#include "support/either_host.hpp"
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace everyday_mistakes_test {
using namespace tenter;
using namespace support;

TEST_CASE("a value that only the updating passes publish is recorded when it exists") {
  const TempDir dir;
  Rig<Loop<>> rig;
  if (GENERATE(true, false)) rig.backend.output("grad_norm");
  Trainer trainer(rig.backend, rig.epochs(1, std::nullopt));
  const auto& recorder = trainer.add(Recorder<Loop<>>());
  trainer.add<StopOnFlag>({.names = {"grad_norm"}});
  add_defaults(trainer, {.logdir = dir.path(), .names = {"grad_norm"}, .summary_every = {.steps = 1}});
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (const int pass : trainer.steps(std::vector{1, 2, 3, 4})) {
      pass % 2 == 1 ? trainer.hold_step() : trainer.publish("grad_norm", pass - 2.0);
    }
  }
  CHECK(trainer.close().why == "'grad_norm' is set");
  CHECK(recorder.records == Strings{"grad_norm@1=0", "grad_norm@2=2"});
  CHECK_THAT(rig.log->text(), !has("warning"));
}

TEST_CASE("one that is declared and never published is named at the end") {
  Rig<Loop<>> rig;
  rig.backend.output("grad_norm");
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  trainer.add<SummarySaverHook>({.names = {"grad_norm"}, .every = {.steps = 1}});
  trainer.train();
  CHECK(rig.log->text() == "warning: 'grad_norm' was asked for, but never published\n");
}

BACKEND_TEST("a second thread in one session is refused, and the first is not disturbed", "[threads]") {
  Rig<TestType> rig;
  MonitoredSession hooked(rig.backend, rig.options());
  const bool first_is_hooked = GENERATE(false, true);
  const bool second_is_hooked = first_is_hooked && GENERATE(false, true);
  Session<TestType>& plain = hooked.session();
  std::string refusal;
  rig.during_train = [&] {
    refusal = std::async(std::launch::async, [&] {
                return message_of<StateError>([&] { second_is_hooked ? hooked.run("w") : plain.run("w"); });
              }).get();
  };
  const auto results = first_is_hooked ? hooked.run({"train", "counted"}) : plain.run({"train", "counted"});
  CHECK(results.scalar("counted") == 7);
  CHECK(rig.weight() == 1);
  CHECK_THAT(refusal, has("thread"));
  CHECK(hooked.close().ok());
}

BACKEND_TEST("a guard names the feed that is not finite", "") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  SECTION("NonFiniteGuard") { session.template add<NonFiniteGuard>({.names = {"twice_x"}}); }
  SECTION("NanTensorHook") { session.template add<NanTensorHook>({.names = {"twice_x"}, .fail_on_nan_loss = false}); }
  session.run("train", {{"x", std::nan("")}});
  CHECK_THAT(session.close().why, has("'twice_x' is not finite") && has("(nor is the feed 'x')"));
}

TEST_CASE("a scheduled variable that the optimizer trains too is refused") {
  Graph graph;
  const bool trainable = GENERATE(true, false);
  const Node beta = graph.variable("beta", 0.5, {.trainable = trainable});
  Trainer trainer(graph, Sgd({.learning_rate = 1}).minimize(graph.variable("w", 1.0) * beta),
                  Surroundings().epochs(2, 1));
  trainer.add<ScheduledHyperParamSetter>({.param = "beta", .schedule = {{0, 0.25}}});
  CHECK_THAT(message_of<ValueError>([&] { trainer.train(); }), has(trainable ? "trainable" : "nothing was thrown"));
  CHECK(graph.value(beta).scalar() == (trainable ? 0.5 : 0.25));
}

TEST_CASE("of two optimizers of one loss, the one that no schedule drives is named") {
  Graph graph;
  const Node a = graph.variable("a", 1.0);
  const Node b = graph.variable("b", 1.0);
  const Node loss = a * b;
  const Node first = Sgd({.learning_rate = 0.1}).minimize(loss, {.variables = {a}});
  const Node second =
      Sgd({.learning_rate = 0.2, .name = "other"}).minimize(loss, {.variables = {b}, .advance_step = false});
  const Surroundings around;
  Trainer trainer(graph, {first, second}, around.epochs(2, 2));
  trainer.add<HyperParamSetterWithFunc>({.factor = warm_up(3)});
  trainer.add<HyperParamSetterWithFunc>({.factor = cosine_decay(9)});
  const bool both = GENERATE(false, true);
  if (both) trainer.add<HyperParamSetterWithFunc>({.param = "other/learning_rate", .factor = cosine_decay(9)});
  if (both) CHECK(trainer.train().ok());
  if (!both) CHECK_ERROR(trainer.train(), ValueError, "it would drive 'learning_rate' but not 'other/learning_rate'");
}

struct TypedRates {
  /// The rate of each of six updates under a schedule of 1 and, from the fifth on, 2. `edit` follows the second.
  TypedRates(const std::string& text, const std::function<void(const std::filesystem::path&)>& edit = {}) {
    const TempDir dir;
    write_file(dir / "hyper.txt", text);
    Ramp<Loop<>> ramp(1);
    track(ramp.backend, "noise", noise);
    Trainer trainer(ramp.backend, "train", ramp.epochs(6, 1));
    trainer.add<HumanHyperParamSetter>(
        {.params = {"learning_rate", "noise"}, .file = dir / "hyper.txt", .every = {.steps = 1}});
    trainer.add<ScheduledHyperParamSetter>({.schedule = {{4, 2}}});
    trainer.add<CallbackFactory>({.before_epoch = [&] { rates.push_back(ramp.rate); }});
    if (edit) trainer.add(after_step<Loop<>>(2, [&](auto&) { edit(dir / "hyper.txt"); }));
    trainer.train();
    log = ramp.log->text();
  }
  double noise = 0;
  std::vector<double> rates;
  std::string log;
};

TEST_CASE("deleting the hyperparameter file is as removing its lines") {
  const TypedRates deleted("learning_rate: 0.5", [](const auto& file) { std::filesystem::remove(file); });
  CHECK(deleted.rates == std::vector<double>{1, 0.5, 0.5, 0.5, 2, 2});
  CHECK(deleted.rates == TypedRates("learning_rate: 0.5", [](const auto& file) { write_file(file, ""); }).rates);
}

TEST_CASE("a negative rate in that file is a warning and no change") {
  const TypedRates typed("learning_rate: -0.001\nnoise: -1");
  CHECK(typed.rates == std::vector<double>{1, 1, 1, 1, 2, 2});
  CHECK(typed.noise == -1);
  CHECK(occurrences("warning", typed.log) == 1);
  CHECK_THAT(typed.log, has("a learning rate cannot be negative"));
}

TEST_CASE("one line of it may hold several values") {
  const TypedRates typed(GENERATE(R"({"learning_rate": 0.25, "noise": 0.5})", "noise=0,5; learning_rate=0,25"));
  CHECK(typed.rates.back() == 0.25);
  CHECK(typed.noise == 0.5);
  CHECK_THAT(typed.log, !has("warning"));
}

TEST_CASE("junk in it is a few warnings") {
  std::string junk;
  for (int line = 0; line < 30'000; ++line) junk += "x\n";
  const TypedRates typed(junk);
  CHECK(occurrences("warning", typed.log) == 6);
  CHECK_THAT(typed.log, has("29995 more lines are ignored"));
}

/// Counts how often it is described, which takes as long as the model is large.
struct Described : Loop<> {
  std::vector<NodeInfo> describe() const { return ++descriptions, Loop::describe(); }
  mutable int descriptions = 0;
};

TEST_CASE("many summary hooks describe the model once") {
  Described model;
  model.update("train", [] {});
  MonitoredSession session(model, Surroundings().options());
  for (int i = 0; i < 20; ++i) {
    session.add<SummarySaverHook>({.names = {model.output(fmt::format("node{}", i), [] { return 1.0; })}});
  }
  session.close();
  CHECK(model.descriptions == 1);
}

}  // namespace everyday_mistakes_test
