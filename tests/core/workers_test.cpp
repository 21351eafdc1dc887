// Several workers, played by threads.
#include <condition_variable>
#include <forward_list>
#include <random>
#include <thread>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/data/batches.hpp"

namespace workers_test {
using namespace tenter;
using support::Recorder;
using support::Rig;

constexpr int size = 3;

/// Where the threads meet: each lays down its contribution, and all read all of them.
class Table {
 public:
  std::vector<std::string> exchange(int rank, std::string mine) {
    std::unique_lock lock(mutex_);
    laid_[rank] = std::move(mine);
    const int round = round_;
    if (++arrived_ == size) {
      shown_ = laid_;
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round; });
    return shown_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> laid_ = std::vector<std::string>(size);
  std::vector<std::string> shown_;
  int arrived_ = 0;
  int round_ = 0;
};

struct ThreadWorkers : Workers {
  ThreadWorkers(int rank, Table& data, Table& votes) : rank_(rank), data_(data), votes_(votes) {}
  int rank() const override { return rank_; }
  int size() const override { return workers_test::size; }
  void average(std::span<float> values) override { mean(values); }
  void average(std::span<double> values) override { mean(values); }
  void broadcast(std::string& bytes, int from) override { bytes = data_.exchange(rank_, bytes)[from]; }
  void vote(std::span<std::int64_t> values, std::optional<Seconds>) override {
    reduce(votes_, values, INT64_MIN, [](auto a, auto b) { return std::max(a, b); });
  }

  template <class T>
  void mean(std::span<T> values) {
    reduce(data_, values, T(0), std::plus());
    for (T& value : values) value /= workers_test::size;
  }
  template <class T, class Combine>
  void reduce(Table& table, std::span<T> values, T neutral, Combine combine) {
    const auto all = table.exchange(rank_, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = neutral;
      for (const auto& bytes : all) {
        T theirs{};
        std::memcpy(&theirs, bytes.data() + i * sizeof(T), sizeof(T));
        values[i] = combine(values[i], theirs);
      }
    }
  }

  int rank_;
  Table& data_;
  Table& votes_;
};

struct Result {
  Outcome outcome;
  std::string error;
  double weight = 0;
  std::vector<std::string> records;
};

/// Trains two epochs of four steps on each worker, after `prepare(rank, rig, trainer)`.
template <class B, class Prepare>
std::vector<Result> job(Prepare prepare) {
  Table data;
  Table votes;
  std::vector<Result> results(size);
  std::vector<std::thread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      Rig<B> rig;
      TrainerOptions options = rig.epochs(2, 4);
      options.session.workers = std::make_shared<ThreadWorkers>(rank, data, votes);
      Trainer trainer(rig.backend, "train", options);
      auto& recorder = trainer.add(Recorder<B>());
      prepare(rank, rig, trainer);
      Result& result = results[rank];
      result.error = support::message_of<std::exception>([&] { trainer.train(); });
      result.outcome = trainer.outcome();
      result.weight = rig.weight();
      result.records = recorder.records;
    });
  }
  for (auto& thread : threads) thread.join();
  return results;
}

BACKEND_TEST("all workers leave at the same step when one stops, is preempted, runs out or fails",
             "[scenario19][threads]") {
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

BACKEND_TEST("workers start from the chief's weights and get equal shares of each batch", "[threads]") {
  std::vector<std::string> shares(size);
  const auto results = job<TestType>([&](int rank, auto& rig, auto& trainer) {
    rig.backend.load({{"w", 100.0 + rank}}, StateScope::weights);
    struct Peek : SessionRunHook<TestType> {
      explicit Peek(std::string& seen) : seen(seen) {}
      void after_run(SessionRunContext<TestType>& context, const SessionRunValues<TestType>&) override {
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

TEST_CASE("workers in loops of their own leave together, and each resumes with its own state",
          "[scenario19][threads]") {
  const auto launch = [](std::vector<StateDict>& snapshots, std::int64_t preempt_at) {
    Table data;
    Table votes;
    std::vector<Result> results(size);
    const auto work = [&](int rank) {
      Rig<Loop<>> rig;
      std::minstd_rand generator(rank + 1);
      track(rig.backend, "generator", generator);
      TrainerOptions options = rig.epochs(2, {});
      options.session.workers = std::make_shared<ThreadWorkers>(rank, data, votes);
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
      results[rank] = {.outcome = trainer.close(), .error = {}, .weight = rig.w, .records = {}};
    };
    std::thread second(work, 1);
    std::thread third(work, 2);
    work(0);
    second.join();
    third.join();
    return results;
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

}  // namespace workers_test
