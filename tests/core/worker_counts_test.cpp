// The number of workers changes neither what is trained on nor, beyond rounding, what is learned.
#include <random>

#include "support/classifier_job.hpp"
#include "support/temp_dir.hpp"

namespace worker_counts_test {
using namespace tenter;
using support::ClassifierJob;
using support::has;
using support::largest_gap;
using support::ThreadWorkers;

/// Three batches a pass, of 8, 8 and `rows - 16`.
ClassifierJob::Add input(const std::string& kind, std::int64_t rows) {
  return [=](Trainer<>& trainer, ThreadWorkers&) {
    if (kind == "Batches") {
      trainer.add(Batches({.data = support::labelled_points(rows, 8).data, .size = 8, .shuffle = true}));
    } else if (kind == "Loader") {
      trainer.add(Loader({.example = [](ExampleRequest request) { return support::labelled_point(request.index); },
                          .examples = rows,
                          .size = 8,
                          .shuffle = true,
                          .threads = 1}));
    } else {
      trainer.add(Loader({.stream = std::make_shared<support::PointStream>(rows), .size = 8}));
    }
    trainer.add(SummarySaverHook({.names = {"loss"}, .every = {.steps = 2, .epochs = 1}}));
  };
}

TEST_CASE("batches that do not divide among the workers give one process's weights and losses", "[threads]") {
  const std::string kind = GENERATE("Batches", "Loader", "stream");
  const int rows = GENERATE(17, 21);
  const int size = GENERATE(2, 3);
  const int accumulate = GENERATE(1, 2);
  CAPTURE(kind, rows, size, accumulate);
  const ClassifierJob job{.accumulate = accumulate, .steps_per_epoch = 3};
  const auto alone = ClassifierJob(job).launch(1, input(kind, rows))[0];
  const auto results = ClassifierJob(job).launch(size, input(kind, rows));
  for (const auto& result : results) {
    CHECK(largest_gap(result.weights, alone.weights) < 1e-6);
    CHECK(result.log.empty());
    CHECK(result.exchanges == 12 / accumulate);  // none in a run that only accumulates
  }
  const std::vector<double>& losses = results[0].curves.at("loss");
  REQUIRE(losses.size() == alone.curves.at("loss").size());
  for (std::size_t i = 0; i < losses.size(); ++i) CHECK(std::abs(losses[i] - alone.curves.at("loss")[i]) < 1e-6);
}

TEST_CASE("a loop of the user's weighs its gradients by the shares, or is refused", "[threads]") {
  const std::string way = GENERATE("weighted_average", "take_weight", "average", "unweighed accumulation");
  CAPTURE(way);
  const auto launch = [&](int size) {
    return support::on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      const support::Surroundings around;
      Loop<> loop;
      const auto x = loop.input("x");
      double sum = 0;
      double waiting = 0;
      loop.update("train", [&] {
        const Tensor rows = loop.value(x);
        const double weight = way == "take_weight" ? workers->take_weight() : 1;
        for (std::int64_t i = 0; i < rows.size(); ++i)
          waiting += weight * rows.at(i) / static_cast<double>(rows.size());
        if (loop.step() % 2 == 0 && (way == "take_weight" || way == "unweighed accumulation")) return;
        way == "average" ? workers->average({&waiting, 1}) : workers->weighted_average({&waiting, 1});
        sum += std::exchange(waiting, 0);
      });
      TrainerOptions options = around.epochs(1, {});
      options.session.workers = workers;
      Trainer trainer(loop, "train", options);
      trainer.add<Batches>({.data = {{"x", Tensor::of<double>({7}, {1, 2, 3, 6, 10, 20, 60})}}, .size = 4});
      const std::string error = support::message_of<Error>([&] { trainer.train(); });
      return std::pair(sum, trainer.outcome().ok() ? around.log->text() : error);
    })[0];
  };
  CHECK(launch(1) == std::pair(33.0, std::string()));
  const auto [sum, log] = launch(2);
  if (way == "weighted_average" || way == "take_weight") {
    CHECK(std::abs(sum - 33) < 1e-12);
    CHECK(log.empty());
  } else {
    CHECK_THAT(log, has("the workers' shares of a batch differed in size"));
  }
}

TEST_CASE("two inputs whose shares differ are refused", "[threads]") {
  const auto results = ClassifierJob().launch(2, [](Trainer<>& trainer, ThreadWorkers&) {
    trainer.add(Batches({.data = {support::labelled_points(6, 3).data[0]}, .size = 3}));
    trainer.backend().placeholder<std::int64_t>("other", {-1});
    trainer.add(Batches({.data = {support::labelled_points(6, 3).data[1]}, .size = 3}));
    trainer.add(Batches({.data = {{"other", support::labelled_points(8, 4).data[1].second}}, .size = 4}));
  });
  CHECK_THAT(results[0].error, has("two inputs split their batches differently"));
}

TEST_CASE("a run resumes on another number of workers, also amid an accumulation", "[threads]") {
  const std::string kind = GENERATE("Batches", "Loader", "stream");
  const auto [before, after] = GENERATE(std::pair(2, 1), std::pair(2, 4), std::pair(1, 3), std::pair(3, 2));
  CAPTURE(kind, before, after);
  ClassifierJob job{.accumulate = 2, .steps_per_epoch = 3};
  const auto unbroken = ClassifierJob(job).launch(1, input(kind, 21))[0];
  CHECK(job.launch(before, input(kind, 21), 5)[0].outcome.reason == Reason::preempted);
  const auto results = job.launch(after, input(kind, 21));
  for (const auto& result : results) CHECK(largest_gap(result.weights, unbroken.weights) < 1e-6);
  CHECK(results[0].log == fmt::format("the checkpoint was written by {} worker{}, and this run has {}; from here on, "
                                      "bits may differ from an unbroken run's\n",
                                      before, before == 1 ? "" : "s", after));
}

TEST_CASE("the stock pieces and batch norm resume on another number of workers", "[threads]") {
  const support::TempDir folder;
  const auto add = [&](Trainer<>& trainer, ThreadWorkers& workers) {
    input("Batches", 24)(trainer, workers);
    const StreamingMetric running = streaming_mean(*trainer.backend().find("loss"), "running");
    trainer.add(RunOp({.names = {running.update}, .each_run = true}));
    trainer.add(InferenceRunner({.input = support::labelled_points(9, 2), .names = {"loss"}}));
    trainer.add(EarlyStopping({.metric = "validation/loss", .patience = 9, .restore_best = true}));
    trainer.add(MinSaver({.logdir = folder.path(), .metric = "validation/loss", .keep = 2, .background = true}));
    trainer.add(StatMonitorParamSetter({.metric = "validation/loss", .multiply_by = 0.5}));
    trainer.add(HumanHyperParamSetter({.file = folder.path() / "hyper.txt"}));
    trainer.add(WeightAverage({.decay = 0.5}));
    trainer.add(StepCounterHook({.every = {.steps = 2}}));
    trainer.add(LoggingTensorHook({.names = {"loss"}, .every = {.epochs = 1}}));
    add_defaults(trainer, {.logdir = folder.path(), .signals = {}, .background = true});
  };
  ClassifierJob job{.normalizes = true};
  job.launch(2, add, 7);
  const auto results = job.launch(GENERATE(1, 3), add);
  for (const auto& result : results) CHECK(result.error.empty());
  CHECK(results[0].outcome.step == 12);
  CHECK_THAT(results[0].log, has("all take the chief's 'norm/mean', 'norm/variance'") && !has("warning"));
}

TEST_CASE("a run by steps, with an average, a time limit and a target, goes on two workers as on one", "[threads]") {
  const double goal = GENERATE(0.0, 0.3);
  const auto run = [&](int size) {
    const support::TempDir folder;
    const auto add = [&](Trainer<>& trainer, ThreadWorkers&) {
      trainer.add(Loader({.example = [](ExampleRequest request) { return support::labelled_point(request.index); },
                          .examples = 21,
                          .size = 8,
                          .threads = 1}));
      trainer.add(WeightAverage({.decay = 0.5}));
      trainer.add(InferenceRunner({.input = support::labelled_points(9, 2), .names = {"loss"}, .every = {.steps = 2}}));
      trainer.add(StopAtTarget({.metric = "validation/loss", .at_most = goal}));
      trainer.add(TimeLimit({.launch = Seconds(3)}));
      trainer.add(support::Recorder<Graph>([](const std::string& event, SessionRunContext<>& context) {
        if (event == "after_run") context.clock().sleep_for(Seconds(1 + context.rank()));
      }));
      trainer.add(CheckpointSaverHook({.logdir = folder.path(), .every = {.steps = 1}, .background = true}));
    };
    std::vector<std::string> endings;
    for (;;) {
      const auto results = ClassifierJob{.max_steps = 20}.launch(size, add);  // only the files carry the run on
      for (const auto& result : results) CHECK(result.outcome.step == results[0].outcome.step);
      endings.push_back(fmt::format("{} {}", to_string(results[0].outcome.reason), results[0].outcome.step));
      if (results[0].outcome.reason != Reason::preempted) return std::pair(endings, results.back().weights);
    }
  };
  const auto [expected_endings, expected] = run(1);
  const auto [endings, weights] = run(2);
  CHECK(endings.back() == expected_endings.back());  // only one process has its evaluations cut short
  CHECK(endings[0] == "preempted 3");
  CHECK(endings.back().starts_with(goal == 0 ? "finished 20" : "requested"));
  CHECK(largest_gap(weights, expected) < 1e-6);
}

struct Shard : SessionRunHook<> {
  Shard(double& place, std::optional<ShareOut> mark) : place(place), mark(mark) {}
  void after_step(SessionRunContext<>& context) override {
    if (!context.restored()) place = 10.0 * (context.rank() + 1);
  }
  void state(State& state) override { mark ? state.per_worker("place", place, *mark) : state("place", place); }
  double& place;
  std::optional<ShareOut> mark;
};

TEST_CASE("state that is one worker's own is shared out as its mark says, or refused by name", "[threads]") {
  ClassifierJob job;
  std::vector<double> places;
  const auto launch = [&](int size, std::optional<ShareOut> mark, int runs = 0) {
    places.assign(size, -1);
    const auto add = [&](Trainer<>& trainer, ThreadWorkers& workers) {
      input("Batches", 24)(trainer, workers);
      trainer.add(Shard(places[workers.rank()], mark));
    };
    return job.launch(size, add, runs)[0].error;
  };

  SECTION("a field that differs is refused without a mark, and one that is added counts") {
    launch(2, {}, 2);
    CHECK_THAT(launch(3, {}), has("written by 2 workers, but this run has 3, and 'Shard::place' is each worker's own"));
    const auto [mark, place] =
        GENERATE(std::pair(ShareOut::chief, 10.0), std::pair(ShareOut::mean, 15.0), std::pair(ShareOut::restart, -1.0));
    CHECK(launch(3, mark).empty());
    CHECK(places == std::vector(3, place));
  }
  SECTION("a marked field is refused even where one process wrote it, and restored on the same number") {
    const int size = GENERATE(1, 2);
    launch(size, ShareOut::refuse, 2);
    CHECK_THAT(launch(size + 1, ShareOut::refuse), has("'Shard::place' is each worker's own"));
    CHECK(launch(size, ShareOut::refuse).empty());
    CHECK(places.back() == 10 * size);
  }
  SECTION("the state of a piece that is gone stands in nobody's way") {
    launch(2, ShareOut::refuse, 2);
    CHECK(job.launch(3, input("Batches", 24))[0].error.empty());
  }
}

TEST_CASE("a stop for good that one worker made holds on another number of them", "[threads]") {
  ClassifierJob job;
  const auto add = [](Trainer<>& trainer, ThreadWorkers& workers) {
    input("Batches", 24)(trainer, workers);
    trainer.add(support::Recorder<Graph>([](const std::string& event, SessionRunContext<>& context) {
      if (event == "after_step" && context.rank() == 1 && context.step() == 2) context.request_stop_for_good("mine");
    }));
  };
  job.launch(2, add);
  CHECK(job.launch(1, add)[0].outcome.step == 2);
}

TEST_CASE("on more workers, generators that are seeded apart stay apart, and a shared one stays shared", "[threads]") {
  std::vector<StateDict> snapshots;
  const auto launch = [&](int size, std::int64_t epochs, bool tracks_shard = false) {
    return support::on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      support::Rig<Loop<>> rig;
      std::minstd_rand own(workers->rank() + 1);
      std::minstd_rand shared(7);
      std::vector<std::int64_t> shard{workers->rank()};
      track(rig.backend, "own", own);
      track(rig.backend, "shared", shared);
      if (tracks_shard) track(rig.backend, "shard", shard, StateScope::random);
      rig.during_train = [&] { own(), shared(); };
      TrainerOptions options = rig.epochs(epochs, 1);
      options.session.workers = workers;
      Trainer trainer(rig.backend, "train", options);
      trainer.add(support::SnapshotKeeper<Loop<>>(snapshots, 0));
      const std::string error = support::message_of<Error>([&] { trainer.train(); });
      return std::tuple(own(), shared(), error);
    });
  };
  const auto draw = [](unsigned seed, int before) {
    std::minstd_rand generator(seed);
    generator.discard(before);
    return generator();
  };
  const int before = GENERATE(1, 2);
  launch(before, 3, true);
  CHECK_THAT(std::get<2>(launch(3, 4, true)[2]), has("'shard'") && has("each worker's own"));
  snapshots.clear();
  launch(before, 3);
  const auto results = launch(3, 4);
  for (int rank = 0; rank < 3; ++rank) {
    CHECK(std::get<0>(results[rank]) == draw(rank + 1, rank < before ? 4 : 1));
    CHECK(std::get<1>(results[rank]) == draw(7, 4));
  }
}

}  // namespace worker_counts_test
