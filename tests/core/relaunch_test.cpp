#include "support/either_host.hpp"
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace relaunch_test {
using namespace tenter;
using namespace support;

template <class B>
typename RampLaunches<B>::Add factor(const Schedule& schedule) {
  return [schedule](Trainer<B>& trainer) { trainer.template add<HyperParamSetterWithFunc>({.factor = schedule}); };
}

BACKEND_TEST("a rate's base stays with the run when its setter is replaced", "[promise10]") {
  RampLaunches<TestType> run;
  run.launch({.epochs = 4}, factor<TestType>(cosine_decay(4)));
  CHECK(run.launch({.epochs = 5}, [](auto& trainer) {
    trainer.template add<ScheduledHyperParamSetter>({.schedule = {{0, 0.1}}, .as_factor = true});
  }) == Approx(0.1));
}

BACKEND_TEST("a rate that differs from the checkpoint's is applied, unless an option keeps the old", "[promise10]") {
  const double scale = GENERATE(1.0, 0.5);
  const auto add = scale == 1 ? typename RampLaunches<TestType>::Add() : factor<TestType>([](auto) { return 0.5; });
  RampLaunches<TestType> run;
  run.launch({.epochs = 1}, add);
  run.apply_settings = false;
  for (const std::int64_t epoch : {2, 3}) {
    CHECK(run.launch({.rate = 0.25, .epochs = epoch}, add) == scale);
    CHECK_THAT(run.log, has("warning: learning_rate is 0.25 in the program and 1 in the checkpoint; the checkpoint's "
                            "value wins, unless the session's options have '.apply_settings = true'"));
  }
  run.apply_settings.reset();
  CHECK(run.launch({.rate = 0.25, .epochs = 4}, add) == 0.25 * scale);
  CHECK_THAT(run.log, has("0.25 in the program and 1 in the checkpoint; the program's value wins") && !has("warning"));
  run.apply_settings = false;
  CHECK(run.launch({.rate = 0.25, .epochs = 5}, add) == 0.25 * scale);
  CHECK_THAT(run.log, !has("learning_rate"));
}

BACKEND_TEST("applying a new rate leaves a schedule's own value in force", "[promise10]") {
  const auto add = [](auto& trainer) { trainer.template add<ScheduledHyperParamSetter>({.schedule = {{1, 0.5}}}); };
  RampLaunches<TestType> run;
  run.launch({.epochs = 2}, add);
  CHECK(run.launch({.rate = 4, .epochs = 3}, add) == 0.5);
  CHECK_THAT(run.log, has("is 4 in the program and 1 in the checkpoint; the schedule's value wins"));
  CHECK(run.launch({.rate = 2, .epochs = 4}) == 2);
  CHECK_THAT(run.log, has("is 2 in the program and 0.5 in the checkpoint; the program's value wins"));
}

BACKEND_TEST("a new rate is used until its schedule begins", "[promise10]") {
  const auto add = [](auto& trainer) { trainer.template add<ScheduledHyperParamSetter>({.schedule = {{3, 0.5}}}); };
  RampLaunches<TestType> run;
  run.launch({.epochs = 2}, add);
  CHECK(run.launch({.rate = 4, .epochs = 4}, add) == 4.5);
  CHECK_THAT(run.log, has("is 4 in the program and 1 in the checkpoint; the program's value wins"));
}

BACKEND_TEST("a milestone that is moved past the checkpoint waits for its turn again", "[promise10]") {
  const bool as_factor = GENERATE(false, true);
  const auto at = [=](std::int64_t epoch) {
    return [=](auto& trainer) {
      trainer.template add<ScheduledHyperParamSetter>({.schedule = {{epoch, 0.25}}, .as_factor = as_factor});
    };
  };
  RampLaunches<TestType> run;
  CHECK(run.launch({.epochs = 3}, at(2)) == 2.25);
  CHECK(run.launch({.epochs = 7}, at(6)) == 3.25);
}

BACKEND_TEST("the program's rate returns when its schedule is removed", "[promise10]") {
  RampLaunches<TestType> run;
  run.launch({.epochs = 2}, factor<TestType>(linear_decay(2, 0.25)));
  CHECK(run.launch({.epochs = 3}) == 1);
  CHECK_THAT(run.log, has("learning_rate is 1 in the program and 0.25 in the checkpoint") && !has("warning"));
  CHECK(run.launch({.epochs = 4}) == 1);
  CHECK_THAT(run.log, !has("learning_rate"));
}

BACKEND_TEST("a finished run refuses an edit of its rate or its schedule", "[promise12]") {
  RampLaunches<TestType> run;
  run.launch({.epochs = 8}, factor<TestType>(cosine_decay(8)));
  CHECK(run.launch({.epochs = 8}, factor<TestType>(cosine_decay(8))) == 0);
  CHECK_ERROR(run.launch({.rate = 2, .epochs = 8}, factor<TestType>(cosine_decay(8))), ValueError, "the run has ended");
  CHECK_ERROR(run.launch({.epochs = 8}, factor<TestType>(linear_decay(8))), ValueError, "the run has ended");
  CHECK_ERROR(run.launch({.epochs = 8}), ValueError, "its schedule is none");
}

BACKEND_TEST("a trainer that continues a model multiplies the first base, not what was left of it", "[promise10]") {
  Ramp<TestType> ramp(1);
  for (const std::int64_t epoch : {1, 2}) {
    TrainerOptions options = ramp.epochs(epoch, 2);
    options.starting_epoch = epoch;
    options.session.initialize = epoch == 1;
    Trainer trainer(ramp.backend, "train", options);
    factor<TestType>([&](auto) { return 1.0 / static_cast<double>(2 * epoch); })(trainer);
    trainer.train();
  }
  CHECK(ramp.weight() == -1.5);
}

BACKEND_TEST("early stopping says what a relaunch cannot bring back, and heeds lift_stop", "[promise10]") {
  const auto stopper = [](bool restore_best) {
    return [=](Trainer<TestType>& trainer) {
      trainer.add(scores<TestType>("score", {1, 2, 3, 4, 5, 6}));
      trainer.template add<EarlyStopping>(
          {.metric = "score", .mode = Mode::min, .patience = 2, .restore_best = restore_best});
    };
  };
  RampLaunches<TestType> run;
  CHECK(run.launch({.epochs = 9}, stopper(false)) == 3);
  run.lift_stop = true;
  CHECK(run.launch({.epochs = 9}, stopper(true)) == 2);
  CHECK_THAT(run.log, has("warning: EarlyStopping: the best weights so far, of step 1, were not kept"));
}

TEST_CASE("a change is named too for a parameter that has a setter of the user's", "[promise10]") {
  RampLaunches<Loop<>> run;
  double noise = 0;
  const auto with = [&](double initial) {
    return [&noise, initial](Trainer<Loop<>>& trainer) {
      const HyperParam param(
          "noise", [&noise](double value) { noise = value; }, initial);
      trainer.add<HyperParamSetterWithFunc>({.param = param, .factor = [](auto) { return 0.5; }});
    };
  };
  run.launch({.epochs = 1}, with(2));
  run.launch({.epochs = 2}, with(8));
  CHECK_THAT(run.log, has("noise is 8 in the program and 2 in the checkpoint"));

  CHECK(noise == 4);
}

BACKEND_TEST("each setting that differs is one line, and none otherwise", "[promise10]") {
  const auto with = [](std::int64_t number) {
    return [number](Trainer<TestType>& trainer) {
      trainer.add(scores<TestType>("score", {9, 8, 7, 6, 5}));
      trainer.template add<EarlyStopping>({.metric = "score", .mode = Mode::min, .patience = number});
      trainer.template add<SummarySaverHook>({.names = {"w"}, .every = {.steps = number}});
      trainer.template add<HyperParamSetterWithFunc>({.factor = warm_up(number)});
    };
  };
  RampLaunches<TestType> run;
  run.launch({.epochs = 1}, with(4));
  run.launch({.epochs = 1}, with(4));
  CHECK(run.log == "there is nothing to do: epoch 1 is finished and max_epoch is 1; raise max_epoch to train on\n");
  run.launch({.epochs = 2}, with(8));
  CHECK_THAT(run.log,
             has("EarlyStopping(score,min): patience is 8 in the program and 4 in the checkpoint; the program's"));
  CHECK_THAT(run.log, has("SummarySaverHook(w): every is {.steps = 8} in the program and {.steps = 4} in the"));
  CHECK_THAT(run.log, has("its value at 1 is 0.25 in the program and 0.5 in the checkpoint"));
  CHECK_THAT(run.log, has("max_epoch is 2 in the program and 1 in the checkpoint"));
  CHECK(occurrences("\n", run.log) == 4);
}

TEST_CASE("a tracked object's settings are compared too", "[promise10]") {
  struct Replay {
    void state(State& state) { state.setting("capacity", capacity), state("size", size); }
    int capacity = 0;
    int size = 0;
  };
  std::vector<StateDict> snapshots;
  for (const int capacity : {10, 20}) {
    Ramp<Loop<>> ramp(1);
    Replay replay{capacity};
    track(ramp.backend, "replay", replay);
    Trainer trainer(ramp.backend, "train", ramp.epochs(capacity, 1));
    trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
    trainer.train();
    CHECK(occurrences("replay/capacity is 20 in the program and 10", ramp.log->text()) == (capacity == 20 ? 1 : 0));
  }
}

BACKEND_TEST("a run whose rate has run out, or is negative, fails as soon as that is known", "[promise10]") {
  RampLaunches<TestType> run;
  run.launch({.epochs = 4}, factor<TestType>(cosine_decay(4)));
  CHECK_ERROR(run.launch({.epochs = 50}, factor<TestType>(cosine_decay(4))), ValueError,
              "has been 0 for 6 steps by step 9");
  CHECK(run.launch({.epochs = 50}, factor<TestType>(cosine_decay(50))) > 0);

  RampLaunches<TestType> from_zero;
  from_zero.launch({.epochs = 5}, factor<TestType>([](std::int64_t done) { return static_cast<double>(done); }));
  CHECK(from_zero.log.empty());

  const Schedule past_the_end = [](std::int64_t done) { return 1 - static_cast<double>(done) / 4; };
  CHECK_ERROR(RampLaunches<TestType>().launch({.epochs = 9}, factor<TestType>(past_the_end)), ValueError,
              "is -0.25 at step 5");
}

BACKEND_TEST("a run that makes no update fails", "[promise10]") {
  Ramp<TestType> ramp(1);
  CHECK_ERROR(Trainer(ramp.backend, "w", ramp.epochs(2, 3)).train(), ValueError, "6 steps have made no update");
}

BACKEND_TEST("a rate that is set by hand is used as it is", "[promise10]") {
  RampLaunches<TestType> run;
  const double moved = run.launch({.epochs = 6}, [](Trainer<TestType>& trainer) {
    trainer.template add<HyperParamSetterWithFunc>({.factor = warm_up(10)});
    trainer.template add<CallbackFactory>(
        {.before_epoch = [&] { trainer.backend().set_parameter("learning_rate", 7); }});
  });
  CHECK(moved == Approx(42));
}

BACKEND_TEST("an edited rate that replaces one set by hand says so", "[promise10]") {
  RampLaunches<TestType> run;
  run.launch({.epochs = 1}, [](Trainer<TestType>& trainer) {
    trainer.template add<CallbackFactory>(
        {.before_epoch = [&] { trainer.backend().set_parameter("learning_rate", 0.25); }});
  });
  CHECK(run.launch({.rate = 0.5, .epochs = 2}) == 0.5);
  CHECK_THAT(run.log, has("the program's value wins, also over the 0.25 that training had set"));
  run.launch({.rate = 2, .epochs = 3});
  CHECK_THAT(run.log, has("the program's value wins\n"));
}

TEST_CASE("state is not handed out by position", "[promise10]") {
  struct Counter : SessionRunHook<Loop<>> {
    void state(State& state) override { state("count", count); }
    int count = 0;
  };
  const auto with = [](int number) {
    return [number](Trainer<Loop<>>& trainer) {
      for (int i = 0; i < number; ++i) trainer.add(Counter());
    };
  };
  const int before = GENERATE(1, 2, 3);
  const int after = 2;
  RampLaunches<Loop<>> run;
  run.launch({.epochs = 1}, with(before));
  if (before == after) CHECK(run.launch({.epochs = 2}, with(after)) == 1);
  if (before != after) CHECK_ERROR(run.launch({.epochs = 2}, with(after)), ValueError, "a state_key() of its own");
}

template <class B>
struct Goal : SessionRunHook<B> {
  explicit Goal(std::int64_t step) : step(step) {}
  void state(State& state) override { state.setting("step", step); }
  void after_step(SessionRunContext<B>& context) override {
    if (context.step() == step) context.request_stop_for_good("reached");
  }
  std::int64_t step;
};

BACKEND_TEST("a change of any setting of a stopper lifts its stop", "[promise10]") {
  struct Settings {
    EarlyStoppingOptions early{.metric = "loss", .patience = 2};
    StopOnConvergenceOptions converged{.metric = "loss", .absolute = 1, .patience = 2};
  };
  const std::vector<std::function<void(Settings&)>> edits{[](Settings& it) { it.early.patience = 3; },
                                                          [](Settings& it) { it.early.min_delta = 0.5; },
                                                          [](Settings& it) { it.early.restore_best = true; },
                                                          [](Settings& it) { it.early.every = {.epochs = 2}; },
                                                          [](Settings& it) { it.converged.patience = 3; },
                                                          [](Settings& it) { it.converged.absolute = 0.5; },
                                                          [](Settings& it) { it.converged.every = {.epochs = 2}; }};
  for (std::size_t i = 0; i < edits.size(); ++i) {
    CAPTURE(i);
    Settings settings;
    const auto add = [&](Trainer<TestType>& trainer) {
      trainer.add(scores<TestType>("loss", std::vector<double>(20, 1)));
      if (i < 4) trainer.template add<EarlyStopping>(settings.early);
      if (i >= 4) trainer.template add<StopOnConvergence>(settings.converged);
    };
    RampLaunches<TestType> run;
    CHECK(run.launch({.epochs = 20}, add) == 3);
    CHECK(run.launch({.epochs = 20}, add) == 0);
    edits[i](settings);
    CHECK(run.launch({.epochs = 20}, add) > 0);
  }
}

BACKEND_TEST("a stop for good holds in a relaunch, until it is lifted", "[promise10]") {
  const auto goal = [](std::int64_t step) { return [step](auto& trainer) { trainer.add(Goal<TestType>(step)); }; };
  RampLaunches<TestType> run;
  CHECK(run.launch({.epochs = 9}, goal(3)) == 3);
  for (int again = 0; again < 2; ++again) CHECK(run.launch({.epochs = 9}, goal(3)) == 0);
  CHECK_THAT(to_string(run.outcome), has("by Goal: reached, decided in an earlier launch; '.lift_stop = true'"));
  SECTION("by the option") {
    run.lift_stop = true;
    CHECK(run.launch({.epochs = 9}, goal(3)) == 6);
  }
  SECTION("by another goal") { CHECK(run.launch({.epochs = 9}, goal(5)) == 2); }
  SECTION("by removing the piece") { CHECK(run.launch({.epochs = 9}) == 6); }
  CHECK_THAT(run.log, has("that stop is lifted"));
}

TEST_CASE("a resume says which kernels it computes with, if they are not the checkpoint's", "[promise10]") {
  RampLaunches<Graph> run;
  run.launch({.epochs = 1});
  run.launch({.epochs = 2});
  CHECK_THAT(run.log, !has("kernels"));
  std::string kernels = "of-the-future";
  REQUIRE(run.snapshots.back().contains("tenter/backend/kernels"));
  State::saving_to(run.snapshots.back())("tenter/backend/kernels", kernels);
  CHECK(run.launch({.epochs = 3}) == 1);
  CHECK_THAT(run.log, has("computed with the of-the-future kernels, which this machine lacks"));
}

/// Batches of 100 examples. Like libtorch's loaders, it does not tell its length.
struct Loader {
  auto begin() const { return batches.begin(); }
  auto end() const { return batches.end(); }
  std::vector<std::vector<int>> batches;
};

TEST_CASE("another batch size amid an epoch is named, even where the range has no length", "[promise10]") {
  const std::size_t later = GENERATE(5, 10);
  std::vector<StateDict> snapshots;
  std::string log;
  for (const std::size_t size : {std::size_t{5}, later}) {
    Rig<Loop<>> rig;
    Trainer trainer(rig.backend, rig.epochs(1, std::nullopt));
    trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
    const Loader loader{std::vector(100 / size, std::vector<int>(size))};
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for ([[maybe_unused]] const auto& batch : trainer.steps(loader)) {
        if (trainer.step() == 7) trainer.stop_handle().preempt();
      }
    }
    trainer.close();
    log = rig.log->text();
  }
  CHECK(occurrences("so that epoch starts again", log) == (later == 10 ? 1 : 0));
  CHECK(occurrences("warning", log) == (later == 10 ? 1 : 0));
}

TEST_CASE("a relaunch names a score's threshold and average", "[promise10]") {
  std::vector<StateDict> snapshots;
  const auto launch = [&](std::int64_t max_epoch, Average average, double threshold) {
    Rig<Loop<>> rig;
    add_echo(rig, "score", "given");
    add_echo(rig, "label", "truth");
    const BatchesOptions data{.data = {{"given", counting(5)}, {"truth", Tensor::of<double>({5}, {0, 1, 0, 0, 1})}}};
    const F1 f1({.scores = "score", .labels = "label", .average = average, .threshold = threshold});
    Trainer trainer(rig.backend, "train", rig.epochs(max_epoch, 1));
    trainer.add<InferenceRunner>({.input = data, .scores = {f1}});
    trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
    trainer.train();
    return rig.log->text();
  };
  launch(1, Average::binary, 2.5);
  CHECK_THAT(launch(2, Average::binary, 0.5), has("threshold"));
  CHECK_THAT(launch(3, Average::macro, 0.5), has("average"));
}

}  // namespace relaunch_test
