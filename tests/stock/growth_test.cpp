// Time, memory, disk and traffic grow no faster than the job needs.
#include <thread>

#include "support/allocations.hpp"
#include "support/either_host.hpp"
#include "support/faulty_disk.hpp"
#include "support/snapshot_keeper.hpp"
#include "support/temp_dir.hpp"
#include "support/thread_workers.hpp"
#include "tenter/core/engine/workers/wire.hpp"
#include "tenter/tenter.hpp"

namespace growth_test {
using namespace tenter;
using namespace support;

TEST_CASE("a target network's updates visit no other object") {
  struct Replay {
    void state(State& state) {
      ++visits;
      state("number", number);
    }
    int visits = 0;
    double number = 0;
  };
  const StateScope scope = GENERATE(StateScope::all, StateScope::weights);
  const auto visits_in = [&](std::int64_t steps) {
    Rig<Loop<>> rig;
    Replay replay;
    double target = 0;
    track(rig.backend, "replay", replay, scope);
    track(rig.backend, "target", target, scope);
    play<Loop<>>(rig, Under::trainer, steps,
                 [](Host<Loop<>>& host) { host.add(TargetNetwork<Loop<>>({.from = "w", .to = "target"})); });
    CHECK(target == static_cast<double>(steps));
    return replay.visits;
  };
  CHECK(visits_in(30) == visits_in(3));
}

TEST_CASE("the memory of F1 does not grow with the set") {
  Loop<> loop;
  loop.input("predicted");
  loop.input("labels");
  Session session(loop);
  const Tensor labels = Tensor::of<std::int64_t>({2, 3}, {0, 1, 1, 1, 0, 1});
  const Tensor predicted = Tensor::of<std::int64_t>({2, 3}, {0, 1, 0, 1, 1, 1});
  const Average average = GENERATE(Average::automatic, Average::macro, Average::samples);
  const ScoreOptions options = F1({.scores = "predicted", .labels = "labels", .average = average}).options();
  const auto tally = [&](int batches) {
    ScoreOptions watched = options;
    std::int64_t counts = 0;
    watched.function = [&](std::span<const Tensor> kept) {
      counts = kept[0].size() + kept[1].size();
      return options.function(kept);
    };
    const auto input = [&](std::int64_t i) {
      std::optional<Feeds<Loop<>>> feeds;
      if (i < batches) feeds = Feeds<Loop<>>{{"predicted", predicted}, {"labels", labels}};
      return feeds;
    };
    const double score = Score(watched).over(session, input).scalar();
    return std::pair(score, counts);
  };
  CHECK(tally(100).first == Approx(tally(1).first));
  CHECK(tally(100).second < 20 * tally(1).second);
}

TEST_CASE("a confusion matrix of many classes is published as the cells that are not zero") {
  const ScoreOptions options = ConfusionMatrix({.scores = "predicted", .labels = "labels"}).options();
  detail::ScoreTally tally(options);
  tally.add(std::vector{Tensor::of<std::int64_t>({3}, {5, 5, 799}), Tensor::of<std::int64_t>({3}, {0, 0, 798})});
  Metrics metrics([] { return 0; });
  CHECK(largest_allocation_in([&] { detail::publish_score(metrics, "it", tally.result()); }) <
        sizeof(double) * 800 * 800);
  CHECK(metrics.pending()[0].text ==
        "| row | column | value |\n|---|---|---|\n| 0 | 5 | 2 |\n| 798 | 799 | 1 |\n| all others | | 0 |");
}

TEST_CASE("add_defaults saves each of the first 20 epochs, and then at most once a second", "[promise7]") {
  const double epoch_seconds = GENERATE(0.125, 1.0);
  const TempDir dir;
  Rig<Loop<>> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(epoch_seconds)); };
  Trainer trainer(rig.backend, "train", rig.epochs(40, 1));
  add_defaults(trainer, {.logdir = dir.path(), .names = {"w"}, .summary_every = {.steps = 1}, .keep = 0});
  trainer.train();
  std::vector<std::int64_t> expected;
  for (std::int64_t step = 0; step <= 40; ++step) {
    if (epoch_seconds == 1 || step < 20 || step == 27 || step == 35 || step == 40) expected.push_back(step);
  }
  CHECK(detail::checkpoint_steps(dir.path().string()) == expected);
  CHECK_THAT(rig.log->text(), has("epoch 20, step 20\n") && has("epoch 40, step 40\n"));
  CHECK((rig.log->text().find("epoch 30, step 30\n") != std::string::npos) == (epoch_seconds == 1));
}

TEST_CASE("a run of many short epochs is saved once a second from its start") {
  const TempDir dir;
  Rig<Loop<>> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(1.0 / 64)); };
  Trainer trainer(rig.backend, "train", rig.epochs(150, 1));
  add_defaults(trainer, {.logdir = dir.path(), .keep = 0});
  trainer.train();
  CHECK(detail::checkpoint_steps(dir.path().string()) == std::vector<std::int64_t>{0, 64, 128, 150});
}

TEST_CASE("a monitor that follows no hooks hears of the runs alone, however many hooks there are") {
  struct Monitor : SessionRunHook<Loop<>>, ActivityMonitor {
    void begin(SessionRunContext<Loop<>>& context) override { context.add_monitor(*this); }
    bool follows_hooks() const override { return false; }
    void enter(const Activity& activity) override { heard += fmt::format("{} ", activity.phase); }
    void leave(const Activity&) override {}
    std::string heard;
  };
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 2));
  const Monitor& monitor = trainer.add(Monitor());
  trainer.add(Recorder<Loop<>>());
  trainer.train();
  CHECK(monitor.heard == "run run ");
}

TEST_CASE("records wait for a slow disk once 16 MiB are queued", "[threads]") {
  detail::SaveQueue queue;
  queue.use_thread();
  constexpr std::size_t bytes = detail::SaveQueue::most_bytes_for_slow_disk / 2 + 1;
  std::atomic<int> written = 0;
  const auto slow_write = [&] {
    std::this_thread::sleep_for(Seconds(0.002));
    ++written;
  };
  for (int pushed = 1; pushed <= 6; ++pushed) {
    queue.push(slow_write, bytes);
    CHECK(pushed - written <= 2);
  }
  queue.wait_for_all();
}

TEST_CASE("the shards of a model are open one at a time") {
  const TempDir dir;
  std::string map;
  for (int shard = 0; shard < 8; ++shard) {
    write_safetensors(dir / fmt::format("{}.safetensors", shard), {{std::to_string(shard), shard}});
    map += fmt::format(R"({0}"{1}": "{1}.safetensors")", shard > 0 ? "," : "", shard);
  }
  write_file(dir / "index.json", R"({"weight_map": {)" + map + "}}");
  int open_files = 0;
  int most = 0;
  const FaultyDisk disk([&](Call call) {
    open_files += call == Call::open ? 1 : call == Call::close ? -1 : 0;
    most = std::max(most, open_files);
    return 0;
  });
  const SafetensorsReader reader(dir / "index.json");
  CHECK(reader.read_all().at("7").scalar() == 7);
  CHECK(most == 2);
  write_safetensors(dir / "3.safetensors", {{"3", Tensor(DType::int64, {5})}});
  CHECK_ERROR(reader.read("3"), DataLossError, "was replaced while it was read");
}

TEST_CASE("a worker's own state travels only between it and the chief", "[threads]") {
  constexpr std::int64_t own_bytes = 100'000;
  std::vector<StateDict> snapshots;
  const auto launch = [&](std::int64_t epochs) {
    return on_workers(4, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      Rig<Loop<>> rig;
      std::vector<std::uint8_t> own(own_bytes);
      track(rig.backend, "own", own, StateScope::all);
      rig.during_train = [&] { own.back() += static_cast<std::uint8_t>(workers->rank()); };
      TrainerOptions options = rig.epochs(epochs, 1);
      options.session.workers = workers;
      Trainer trainer(rig.backend, "train", options);
      trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
      trainer.train();
      return std::pair<std::int64_t, int>(workers->bytes_received / own_bytes, own.back());
    });
  };
  using Results = std::vector<std::pair<std::int64_t, int>>;
  CHECK(launch(1) == Results{{3, 0}, {0, 1}, {0, 2}, {0, 3}});
  // On a resume each gets the chief's entries and its own.
  CHECK(launch(2) == Results{{3, 0}, {2, 2}, {2, 4}, {2, 6}});
}

TEST_CASE("a large state is broadcast in pieces", "[threads]") {
  StateDict state{{"a", 1.0}, {"b", Tensor(DType::uint8, {9'000'000})}, {"c", 2.0}};
  state["b"].mutable_values<std::uint8_t>().back() = 1;
  const auto results = on_workers(2, [&](const std::shared_ptr<ThreadWorkers>& workers) {
    StateDict own = workers->rank() == 0 ? state : StateDict();
    const std::size_t largest = largest_allocation_in([&] { detail::broadcast(*workers, own, 0); });
    return own == state && (workers->rank() > 0 || largest < 9'000'000) ? 1 : 0;
  });
  CHECK(results == std::vector{1, 1});
}

}  // namespace growth_test
