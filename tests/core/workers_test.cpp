// Several workers, played by threads.
#include <atomic>
#include <forward_list>
#include <random>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"
#include "support/thread_workers.hpp"
#include "tenter/data/batches.hpp"
#include "tenter/data/loader.hpp"

namespace workers_test {
using namespace tenter;
using support::Recorder;
using support::Rig;
using support::ThreadWorkers;

constexpr int size = 3;

struct Result {
  Outcome outcome;
  std::string error;
  double weight = 0;
  std::vector<std::string> records;
  std::vector<std::pair<double, int>> waits;
};

/// Trains two epochs of four steps on each worker, after `prepare(rank, rig, trainer)`.
template <class B, class Prepare>
std::vector<Result> job(Prepare prepare) {
  return support::on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
    Rig<B> rig;
    TrainerOptions options = rig.epochs(2, 4);
    options.session.workers = workers;
    options.session.worker_patience = Seconds(70);
    Trainer trainer(rig.backend, "train", options);
    auto& recorder = trainer.add(Recorder<B>());
    prepare(workers->rank(), rig, trainer);
    const std::string error = support::message_of<std::exception>([&] { trainer.train(); });
    return Result{trainer.outcome(), error, rig.weight(), recorder.records, workers->waits};
  });
}

BACKEND_TEST("all workers leave at the same step when one stops, is preempted, runs out or fails", "[threads]") {
  const std::string event = GENERATE("before_run", "after_run", "after_step", "before_epoch", "trigger_epoch");
  std::vector reasons{Reason::requested, Reason::preempted, Reason::failed};
  if (event == "before_run") reasons.push_back(Reason::end_of_input);  // no other event can end the input
  const Reason reason = GENERATE_COPY(from_range(reasons));
  const int culprit = GENERATE(0, 2);
  CAPTURE(event, to_string(reason), culprit);
  const auto results = job<TestType>([&](int rank, auto&, auto& trainer) {
    trainer.add(Recorder<TestType>([&, rank](const std::string& now, auto& context) {
      if (rank != culprit || now != event || context.step() != 4) return;
      if (reason == Reason::requested) context.request_stop("mine");
      if (reason == Reason::preempted) context.stop_handle().preempt();
      if (reason == Reason::end_of_input) throw OutOfRangeError("mine");
      if (reason == Reason::failed) throw std::runtime_error("mine");
    }));
  });
  const bool step_finishes = event == "before_run" && (reason == Reason::requested || reason == Reason::preempted);
  for (const Result& result : results) {
    CHECK(result.outcome.reason == reason);
    CHECK(result.outcome.step == (step_finishes ? 5 : 4));
    if (reason != Reason::preempted) CHECK_THAT(result.outcome.why, support::has("mine"));
  }
  if (culprit == 2) CHECK_THAT(to_string(results[0].outcome), support::has("on worker 2"));
}

BACKEND_TEST("scalars are averaged over the workers, and the chief's metrics and clock decide for all", "[threads]") {
  std::vector<std::string> seen(size);
  const auto results = job<TestType>([&](int rank, auto& rig, auto& trainer) {
    rig.clock->advance(Seconds(10 + rank));
    trainer.template add<CallbackFactory>(
        {.trigger = [rank](auto& context) { context.metrics().scalar("loss", rank); }, .chief_only = false});
    trainer.template add<CallbackFactory>({.trigger = [](auto& context) { context.metrics().scalar("score", 0.3); }});
    const auto decide = [&, rank](auto& context) {
      seen[rank] =
          fmt::format("{} {} {} {}", context.metrics().latest("loss")->value, context.metrics().latest("score")->value,
                      context.metrics().latest("score")->count, context.now().count());
    };
    trainer.template add<CallbackFactory>({.trigger = decide, .chief_only = false, .stage = Stage::decide});
  });
  CHECK(seen == std::vector<std::string>(size, "1 0.3 2 10"));
  CHECK(results[0].records == std::vector<std::string>{"loss@4=1", "score@4=0.3", "loss@8=1", "score@8=0.3"});
}

template <class B>
struct Keeper : SessionRunHook<B> {
  Keeper(std::optional<StateDict>& store, int& own) : store(store), own(own) {}
  std::optional<StateDict> restore(SessionRunContext<B>&) override { return store; }
  void end(SessionRunContext<B>& context) override { context.request_save(); }
  void save(SessionRunContext<B>&, const StateDict& snapshot) override { store = snapshot; }
  void state(State& state) override { state("own", own); }
  std::optional<StateDict>& store;
  int& own;
};

BACKEND_TEST("only the chief saves, and its snapshot gives each worker its own state back", "[threads]") {
  std::vector<std::optional<StateDict>> stores(size);
  std::vector<int> own{5, 5, 7};
  const auto keep = [&](int rank, auto&, auto& trainer) { trainer.add(Keeper<TestType>(stores[rank], own[rank])); };
  job<TestType>(keep);
  CHECK_FALSE(stores[1]);
  CHECK_FALSE(stores[0]->contains("tenter/workers/2/w"));
  own = {0, 0, 0};
  for (const Result& result : job<TestType>(keep)) CHECK(result.weight == 8);
  CHECK(own == std::vector<int>{5, 5, 7});

  Rig<TestType> alone;
  Trainer trainer(alone.backend, "train", alone.epochs(2, 4));
  keep(0, alone, trainer);
  CHECK_ERROR(trainer.train(), ValueError, "written by 3 workers, but this run has 1");
}

BACKEND_TEST("workers start from the chief's weights and get their shares of each batch", "[threads]") {
  std::vector<std::string> shares(size);
  const auto results = job<TestType>([&](int rank, auto& rig, auto& trainer) {
    rig.backend.load({{"w", 100.0 + rank}}, StateScope::weights);
    struct Peek : SessionRunHook<TestType> {
      explicit Peek(std::string& seen) : seen(seen) {}
      void after_run(SessionRunContext<TestType>& context, const SessionRunValues<TestType>&) override {
        context.session().options().workers->take_weight();
        if (context.step() <= 2) seen += to_string(context.feeds()[0].value);
      }
      std::string& seen;
    };
    if constexpr (std::is_same_v<TestType, Graph>) {
      rig.backend.template placeholder<std::int64_t>("rows", {-1});
    } else {
      rig.backend.input("rows");
    }
    const auto rows = Tensor::of<std::int64_t>({7}, {0, 1, 2, 3, 4, 5, 6});
    trainer.template add<Batches>({.data = {{"rows", rows}}, .size = 6});
    trainer.add(Peek(shares[rank]));
  });
  CHECK(shares == std::vector<std::string>{"[0, 1][6]", "[2, 3][6]", "[4, 5][6]"});
  for (const Result& result : results) CHECK(result.weight == 108);
}

TEST_CASE("workers in loops of their own leave together, and each resumes with its own state", "[threads]") {
  const auto launch = [](std::vector<StateDict>& snapshots, std::int64_t preempt_at) {
    return support::on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      const int rank = workers->rank();
      Rig<Loop<>> rig;
      std::minstd_rand generator(rank + 1);
      track(rig.backend, "generator", generator);
      TrainerOptions options = rig.epochs(2, {});
      options.session.workers = workers;
      Trainer trainer(rig.backend, options);
      trainer.add(support::SnapshotKeeper<Loop<>>(snapshots, 2));
      for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
        for (const int item : trainer.steps(std::forward_list{1, 2, 3})) {
          auto gradient = static_cast<double>(item * generator() % 100);
          options.session.workers->average(std::span(&gradient, 1));
          rig.w += gradient;
          if (rank == 2 && trainer.step() + 1 == preempt_at) trainer.stop_handle().preempt();
        }
      }
      return Result{trainer.close(), {}, rig.w, {}, {}};
    });
  };
  const int step = GENERATE(1, 2, 3, 4);
  std::vector<StateDict> unbroken;
  std::vector<StateDict> snapshots;
  const double expected = launch(unbroken, 0)[0].weight;
  for (const Result& result : launch(snapshots, step)) {
    CHECK(result.outcome.reason == Reason::preempted);
    CHECK(result.outcome.step == step);
  }
  for (const Result& result : launch(snapshots, 0)) CHECK(result.weight == expected);
}

BACKEND_TEST("a worker that leaves waits as long as the option says, to end the job with its outcome's code",
             "[threads]") {
  const int code = GENERATE(1, 3);
  const auto results = job<TestType>([&](int rank, auto& rig, auto&) {
    if (rank == 1) rig.during_train = [=] { code == 3 ? throw NanLossError("mine") : throw Error("mine"); };
  });
  for (const Result& result : results) {
    CHECK(result.outcome.exit_code() == code);
    REQUIRE_FALSE(result.waits.empty());
    for (const auto& wait : result.waits) CHECK(wait == std::pair(70.0, code));
  }
}

BACKEND_TEST("no worker goes on, or leaves after a failure, while the chief is still writing", "[threads]") {
  struct SlowSaver : SessionRunHook<TestType> {
    explicit SlowSaver(std::atomic<int>& done) : done(done) {}
    bool chief_only() const override { return true; }
    void after_step(SessionRunContext<TestType>& context) override { context.request_save(); }
    void save(SessionRunContext<TestType>&, const StateDict&) override { write(); }
    void cleanup(const Outcome&) override { write(); }
    using SessionRunHook<TestType>::write;
    void write() { std::this_thread::sleep_for(std::chrono::milliseconds(20)), ++done; }
    std::atomic<int>& done;
  };
  std::atomic<int> done = 0;
  const auto seen = support::on_workers(2, [&](const std::shared_ptr<ThreadWorkers>& workers) {
    Rig<TestType> rig;
    TrainerOptions options = rig.epochs(1, 4);
    options.session.workers = workers;
    Trainer trainer(rig.backend, "train", options);
    trainer.add(SlowSaver(done));
    trainer.add(Recorder<TestType>([&](const std::string& event, auto& context) {
      if (event == "before_run" && context.step() == 1 && context.rank() == 1) throw Error("after {}", done.load());
    }));
    const std::string error = support::message_of<Error>([&] { trainer.train(); });
    return fmt::format("{}, then {}", error, done.load());
  });
  CHECK_THAT(seen[1], support::has("after 1, then 2"));
}

TEST_CASE("with 1,000 tags published once, a step's traffic stays under 1 kB", "[threads]") {
  const int publisher = GENERATE(-1, 0, 1);  // all, or one
  const auto largest = support::on_workers(2, [&](const std::shared_ptr<ThreadWorkers>& workers) {
    Rig<Graph> rig;
    TrainerOptions options = rig.epochs(2, 4);
    options.session.workers = workers;
    Trainer trainer(rig.backend, "train", options);
    std::int64_t sent = 0;
    std::int64_t most = 0;
    trainer.add(Recorder<Graph>([&](const std::string& event, SessionRunContext<>& context) {
      if (event != "after_step") return;
      for (int i = 0; i < 1000 && context.step() == 1 && publisher != 1 - context.rank(); ++i) {
        context.metrics().scalar(fmt::format("layer_{}/size", i), i);
      }
      context.metrics().scalar("loss", 1);
      if (context.step() > 2) most = std::max(most, workers->bytes_sent - sent);
      sent = workers->bytes_sent;
    }));
    trainer.train();
    return most;
  });
  for (const std::int64_t bytes : largest) CHECK((bytes > 0 && bytes < 1000));
}

TEST_CASE("a transport that allows no threads gets one warning, and only if there are any", "[threads]") {
  const int threads = GENERATE(0, 1);
  const auto logs = support::on_workers(2, [&](const std::shared_ptr<ThreadWorkers>& workers) {
    Rig<Graph> rig;
    rig.backend.placeholder<double>("rows", {-1});
    workers->forbids_threads = true;
    TrainerOptions options = rig.epochs(1, {});
    options.session.workers = workers;
    Trainer trainer(rig.backend, "train", options);
    const auto example = [](ExampleRequest) { return Example{{"rows", 1.0}}; };
    trainer.add(Loader({.example = example, .examples = 4, .size = 2, .threads = threads}));
    trainer.train();
    return rig.log->text();
  });
  CHECK(logs[0].starts_with("warning: Loader starts threads") == (threads == 1));
  CHECK(logs[1].empty());
}

}  // namespace workers_test
