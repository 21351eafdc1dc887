#include "tenter/data/loader.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "support/allocations.hpp"
#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/evaluate/inference_runner.hpp"
#include "tenter/stock/run/process_tensors.hpp"
#include "tenter/stock/stop/session_run_timeout.hpp"

namespace loader_test {
using namespace tenter;
using namespace support;
using Snapshots = std::vector<StateDict>;

Example numbered(ExampleRequest request) { return {{"data", static_cast<double>(request.index)}}; }
Example noisy(ExampleRequest request) {
  return {{"data", static_cast<double>(request.index) + request.random.uniform()}};
}

/// 0, 1, 2..., each borrowed from one buffer, as a reader of files would.
struct Numbers : ExampleStream {
  explicit Numbers(std::int64_t count) : count(count) {}
  std::optional<Example> next(ExampleRequest) override {
    if (offset == count) return std::nullopt;
    if (offset == broken) throw std::runtime_error("a bad record");
    ++reads;
    buffer = static_cast<double>(offset++);
    return Example{{"data", Tensor::borrow({}, &buffer)}};
  }
  void state(State& state) override { state("offset", offset); }

  std::int64_t count;
  std::int64_t broken = -1;
  std::int64_t offset = 0;
  double buffer = 0;
  std::atomic<int> reads = 0;
};

Example add_noise(const Example& example, ExampleRequest request) {
  return {{"data", example[0].second.scalar() + request.random.uniform()}};
}

/// Eleven examples with noise, in batches of 4.
LoaderOptions either_form(bool stream, int threads) {
  if (!stream) return {.example = noisy, .examples = 11, .size = 4, .shuffle = true, .threads = threads};
  return {.stream = std::make_shared<Numbers>(11), .transform = add_noise, .size = 4, .threads = threads};
}

/// Plays `steps` steps of `input`, and returns the batches that the model was fed.
template <class B, class Input>
Strings batches_of(std::int64_t steps, Input input, Snapshots* snapshots = nullptr) {
  Rig<B> rig;
  add_echo(rig, "seen", "data");
  Strings seen;
  MonitoredSession session(rig.backend, rig.options());
  session.add(ProcessTensors<B>({{"seen"}, [&](auto&, auto& values) { seen.push_back(to_string(values.tensor())); }}));
  session.add(std::move(input));
  if (snapshots) session.add(SnapshotKeeper<B>(*snapshots, 0));
  session.run_scope([&] {
    while (std::ssize(seen) < steps && !session.should_stop()) session.run("train");
  });
  if (!seen.empty()) CHECK_THAT(rig.log->text(), !has("warning"));
  return seen;
}

Strings loaded(std::int64_t steps, const LoaderOptions& options, Snapshots* snapshots = nullptr) {
  return batches_of<Graph>(steps, Loader(options), snapshots);
}

BACKEND_TEST("a Loader gives the batches that Batches gives", "[threads]") {
  const bool shuffle = GENERATE(false, true);
  const bool drop_last = GENERATE(false, true);
  const int threads = GENERATE(0, 3);
  const Strings expected =
      batches_of<TestType>(99, Batches<TestType>({{{"data", counting(7)}}, 3, shuffle, 5, drop_last, 2}));
  CHECK(expected.size() == (drop_last ? 4 : 6));
  LoaderOptions options{numbered, 7, nullptr, nullptr, 3, shuffle, 5, drop_last, 2, threads};
  CHECK(batches_of<TestType>(99, Loader<TestType>(options)) == expected);
  if (shuffle) return;
  options.example = nullptr;
  options.examples = 0;
  options.stream = std::make_shared<Numbers>(7);
  CHECK(batches_of<TestType>(99, Loader<TestType>(options)) == expected);
}

TEST_CASE("batches depend on neither the threads, the read-ahead nor a resume", "[threads][promise7]") {
  const bool stream = GENERATE(false, true);
  const Strings expected = loaded(8, either_form(stream, 0));
  for (std::int64_t stop = 0; stop <= 8; ++stop) {
    Snapshots snapshots;
    LoaderOptions first = either_form(stream, static_cast<int>(stop % 5));
    first.read_ahead = static_cast<int>(1 + stop % 3);
    Strings seen = loaded(stop, first, &snapshots);
    for (const std::string& batch : loaded(8 - stop, either_form(stream, 4), &snapshots)) seen.push_back(batch);
    CHECK(seen == expected);
  }
}

TEST_CASE("an example's random numbers depend on the seed, the pass and its index") {
  LoaderOptions options{.example = noisy, .examples = 2, .size = 1};
  const Strings seen = loaded(4, options);
  // Computed apart from the library. Saved runs go on with these numbers, so they must never change.
  CHECK(seen == Strings{"[0.794841]", "[1.7742]", "[0.519215]", "[1.02717]"});
  options.seed = 1;
  CHECK(loaded(1, options)[0] != seen[0]);

  ExampleRandom random;
  int counts[3] = {};
  for (int i = 0; i < 3000; ++i) ++counts[random.below(3)];
  for (const int count : counts) CHECK(count == Approx(1000).margin(100));
  CHECK_ERROR(random.below(0), ValueError, "under 0");
}

TEST_CASE("a resume seeks, and reads nothing that was trained on") {
  Snapshots snapshots;
  std::vector<std::int64_t> read;
  const auto example = [&](ExampleRequest request) { return read.push_back(request.index), numbered(request); };
  for (int launch = 0; launch < 3; ++launch) loaded(launch, {.example = example, .examples = 9, .size = 2}, &snapshots);
  CHECK(read == std::vector<std::int64_t>{0, 1, 2, 3, 4, 5});

  snapshots.clear();
  loaded(50, {.stream = std::make_shared<Numbers>(1000), .size = 2, .threads = 2}, &snapshots);
  const auto stream = std::make_shared<Numbers>(1000);
  CHECK(loaded(1, {.stream = stream, .size = 3}, &snapshots) == Strings{"[100, 101, 102]"});
  CHECK(stream->reads == 3);
}

TEST_CASE("the threads read ahead while the model trains, and no further than they may", "[threads]") {
  std::atomic<int> reads = 0;
  const auto example = [&](ExampleRequest request) { return ++reads, numbered(request); };
  Rig<Graph> rig;
  add_echo(rig, "seen", "data");
  MonitoredSession session(rig.backend, rig.options());
  session.add(Loader({.example = example, .examples = 1000, .size = 5, .threads = 8, .read_ahead = 3}));
  for (int step = 1; step <= 4; ++step) {
    session.run("train");
    while (reads < 5 * (step + 4)) std::this_thread::yield();
    CHECK(reads == 5 * (step + 4));
  }
  session.close();
  CHECK(reads == 40);
}

TEST_CASE("an error reaches the run that needs the example, and names the first that failed", "[threads]") {
  const int threads = GENERATE(0, 1, 4);
  const auto fails = [&](const LoaderOptions& options) {
    Rig<Graph> rig;
    add_echo(rig, "seen", "data");
    Trainer trainer(rig.backend, "train", rig.epochs(1, 9));
    trainer.add(Loader(options));
    const std::string message = message_of<Error>([&] { trainer.train(); });
    CHECK(trainer.outcome().reason == Reason::failed);
    return fmt::format("step {}: {}", trainer.outcome().step, message);
  };
  const auto from_nine = [&](const std::function<Example()>& faulty) {
    const auto example = [&](ExampleRequest request) { return request.index < 9 ? numbered(request) : faulty(); };
    return fails({.example = example, .examples = 99, .size = 4, .threads = threads});
  };
  CHECK(from_nine([]() -> Example { throw IoError("no file"); }) == "step 2: Loader (example 9): no file");
  CHECK(from_nine([]() -> Example { throw std::out_of_range("at"); }) == "step 2: Loader (example 9): at");
  CHECK(from_nine([]() -> Example { throw OutOfRangeError("short"); }) == "step 2: Loader (example 9): short");
  CHECK_THAT(from_nine([] { return Example(); }), has("(example 9): it is empty"));
  CHECK_THAT(from_nine([] {
               return Example{{"data", counting(2)}};
             }),
             has("example 9 has 'data' float64 [2], but example 8 has 'data' float64 []"));
  const auto stream = std::make_shared<Numbers>(99);
  stream->broken = 6;
  CHECK(fails({.stream = stream, .size = 4, .threads = threads}) == "step 1: Loader (example 6): a bad record");
}

TEST_CASE("after a passing fault in an example, training goes back to the checkpoint and on", "[threads][promise7]") {
  std::atomic<bool> failed = false;
  const auto example = [&](ExampleRequest request) {
    if (request.index == 7 && !failed.exchange(true)) throw UnavailableError("the server is away");
    return Example{{"data", static_cast<double>(request.index)}};
  };
  Rig<Graph> rig;
  named(group({assign_add(rig.w, sum(rig.backend.placeholder<double>("data", {-1}))),
               assign_add(rig.backend.global_step(), rig.backend.constant(1))}),
        "add");
  Snapshots snapshots;
  Trainer trainer(rig.backend, "add", rig.epochs(1, {}));
  trainer.add(Loader({.example = example, .examples = 10, .size = 2, .threads = 2}));
  trainer.add(SnapshotKeeper<Graph>(snapshots, 2));
  CHECK(trainer.train().step == 5);
  CHECK(failed);
  CHECK(rig.weight() == 45);
}

TEST_CASE("a deadline or a preemption ends the wait for a slow example", "[threads]") {
  const bool preempts = GENERATE(false, true);
  std::atomic<bool> released = false;
  Rig<Graph> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  struct Release : SessionRunHook<> {
    explicit Release(std::atomic<bool>& flag) : flag(flag) {}
    Stage stage() const override { return Stage::input; }
    void cleanup(const Outcome&) override { flag = true; }
    std::atomic<bool>& flag;
  };
  const auto example = [&, handle = trainer.stop_handle()](ExampleRequest request) {
    if (preempts) handle.preempt();
    while (!released) std::this_thread::yield();
    return numbered(request);
  };
  // On both sides, so that one is cleaned up before the loader waits for its thread.
  trainer.add(Release(released));
  trainer.add(Loader({.example = example, .examples = 9, .threads = 1}));
  trainer.add(Release(released));
  if (preempts) {
    CHECK(trainer.train().reason == Reason::preempted);
  } else {
    trainer.add(SessionRunTimeout({.timeout = Seconds(0.01)}));
    CHECK_ERROR(trainer.train(), DeadlineExceededError, "waiting for input");
  }
}

TEST_CASE("each worker makes only its share of a batch, with the same random numbers") {
  const bool stream = GENERATE(false, true);
  const auto share = [&](int rank, int workers) {
    detail::ExampleReader reader(either_form(stream, 0));
    reader.plan().shard(rank, workers);
    detail::BatchPipeline pipeline(reader, 0, {}, stream ? reader.beginning() : detail::StreamPosition());
    REQUIRE(pipeline.wait(Seconds(0)));
    const auto values = pipeline.front()->values[0].values<double>();
    return std::vector<double>(values.begin(), values.end());
  };
  std::vector<double> joined = share(0, 2);
  for (const double value : share(1, 2)) joined.push_back(value);
  CHECK(joined == share(0, 1));
}

BACKEND_TEST("a Loader feeds every evaluation the same pass", "[threads]") {
  const bool stream = GENERATE(false, true);
  Rig<TestType> rig;
  add_echo(rig, "seen", "data");
  const Played played = play<TestType>(rig, Under::trainer, 2, [&](auto& host) {
    host.add(InferenceRunner<TestType>({.input = either_form(stream, 2), .names = {"seen"}, .every = {.steps = 1}}));
  });
  REQUIRE(played.records.size() == 2);
  CHECK_THAT(played.records[0], has("validation/seen@1=5."));
  CHECK(played.records[0].substr(18) == played.records[1].substr(18));
}

TEST_CASE("a later trainer on the same model goes on with the input") {
  const bool stream = GENERATE(false, true);
  const LoaderOptions options = either_form(stream, 2);
  Rig<Graph> rig;
  add_echo(rig, "seen", "data");
  Strings seen;
  for (std::int64_t epoch = 1; epoch <= 3; ++epoch) {
    TrainerOptions epochs = rig.epochs(epoch, 2);
    epochs.starting_epoch = epoch;
    epochs.session.initialize = epoch == 1;
    Trainer trainer(rig.backend, "train", epochs);
    trainer.add(Loader(options));
    trainer.add(ProcessTensors<>({{"seen"}, [&](auto&, auto& values) { seen.push_back(to_string(values.tensor())); }}));
    trainer.train();
  }
  CHECK(seen == loaded(6, either_form(stream, 0)));
}

TEST_CASE("a steady step of a Loader allocates nothing", "[promise9]") {
  Rig<Graph> rig;
  add_echo(rig, "seen", "data");
  MonitoredSession session(rig.backend, rig.options());
  session.add(Loader({.example = noisy, .examples = 64, .size = 8, .shuffle = true}));
  const auto ten_steps = [&] {
    for (int i = 0; i < 10; ++i) session.run("train");
  };
  ten_steps();
  CHECK(allocations_in(ten_steps) == 0);
  session.close();
}

TEST_CASE("a Loader names what is wrong", "[promise8]") {
  const auto stream = std::make_shared<Numbers>(9);
  CHECK_ERROR(Loader({.examples = 1}), ValueError, "exactly one of 'example' and 'stream'");
  CHECK_ERROR(Loader({.example = numbered}), ValueError, "'examples' is 0");
  CHECK_ERROR(Loader({.stream = stream, .shuffle = true}), ValueError, "leave out 'shuffle'");
  CHECK_ERROR(Loader({.stream = stream, .size = 0}), ValueError, "at least 1");
  CHECK_ERROR(Loader({.stream = stream, .threads = -1}), ValueError, "threads must be");
  CHECK_ERROR(Loader({.stream = stream, .read_ahead = 0}), ValueError, "read_ahead must be");
  CHECK(loaded(1, {.stream = std::make_shared<Numbers>(0)}).empty());

  Snapshots snapshots;
  loaded(1, {.example = numbered, .examples = 9, .size = 2}, &snapshots);
  CHECK_ERROR(loaded(1, {.example = numbered, .examples = 8, .size = 2}, &snapshots), ValueError, "data length of 9");

  Rig<Graph> rig;
  add_echo(rig, "seen", "data");
  const auto both = [&](Host<Graph>& host) {
    host.add(InferenceRunner({.input = host.add(Loader({.stream = stream, .size = 2})), .names = {"seen"}}));
  };
  CHECK_ERROR(play<Graph>(rig, Under::trainer, 1, both), StateError, "give each a stream of its own");
}

TEST_CASE("a relaunch with another loader's seed, or another number of held-out examples, is refused", "[promise10]") {
  Snapshots snapshots;
  const auto launch = [&](std::uint64_t seed, std::int64_t held_out) {
    Rig<Graph> rig;
    add_echo(rig, "seen", "data");
    add_echo(rig, "other", "more");
    play<Graph>(rig, Under::session, 1, [&](auto& host) {
      host.add(Loader({.example = noisy, .examples = 9, .seed = seed}));
      host.add(Batches({.data = {{"more", counting(4)}}, .shuffle = seed == 1}));
      host.add(InferenceRunner({Loader({.example = noisy, .examples = held_out}), {"seen"}, {.steps = 5}}));
      host.add(SnapshotKeeper<Graph>(snapshots, 0));
    });
    return rig.log->text();
  };
  launch(1, 5);
  CHECK(launch(1, 5).empty());
  CHECK_ERROR(launch(2, 5), ValueError, "the seed of Loader is 2 in the program and 1 in the checkpoint");
  CHECK_ERROR(launch(1, 6), ValueError, "examples of 'validation/seen' is 6 in the program and 5 in the checkpoint");
}

TEST_CASE("a stream without a cursor is read past what was trained on") {
  struct Live : Numbers {
    using Numbers::Numbers;
    void state(State&) override {}
  };
  Snapshots snapshots;
  loaded(2, {.stream = std::make_shared<Live>(9), .size = 2}, &snapshots);
  const auto whole = loaded(3, {.stream = std::make_shared<Live>(9), .size = 2});
  CHECK(loaded(1, {.stream = std::make_shared<Live>(9), .size = 2}, &snapshots).at(0) == whole.at(2));
}

TEST_CASE("a computed shuffle is a permutation, and a new one for each pass") {
  const std::int64_t count = GENERATE(1, 2, 5, 64, 1000);
  std::vector<std::int64_t> order(count);
  int moved = 0;
  for (std::int64_t place = 0; place < count; ++place) {
    order[place] = detail::shuffled_place(place, count, 3, 0);
    if (order[place] != detail::shuffled_place(place, count, 3, 1)) ++moved;
  }
  if (count == 1000) CHECK(moved > 990);
  std::sort(order.begin(), order.end());
  for (std::int64_t place = 0; place < count; ++place) REQUIRE(order[place] == place);
}

TEST_CASE("a shuffle of billions needs no table, and resumes", "[promise7]") {
  const auto example = [](ExampleRequest request) {
    return Example{{"data", static_cast<double>(request.index % 1000)}};
  };
  const LoaderOptions options{.example = example, .examples = 5'000'000'000, .size = 2, .shuffle = true};
  Snapshots snapshots;
  // Computed apart from the library. Saved runs go on with this order, so it must never change.
  CHECK(loaded(1, options, &snapshots) == Strings{"[216, 257]"});
  CHECK(loaded(1, options, &snapshots) == Strings{"[844, 595]"});
}

TEST_CASE("a large shuffle that an earlier release has begun keeps its order") {
  constexpr std::int64_t count = detail::largest_shuffle_table + 1;
  const auto first_after = [&](std::int64_t taken) {
    detail::BatchPlan plan("Loader", {.examples = count, .size = 1, .shuffle = true});
    const StateDict saved{{"taken", taken}};
    State state = State::restoring_from(saved);
    plan.state(state);
    plan.select(0);
    return plan.example(count - 1);
  };
  // The first swap of Fisher and Yates settles the last place.
  CHECK(first_after(1) == static_cast<std::int64_t>(detail::SplitMix64{0}.branch(0)() % count));
  CHECK(first_after(0) == detail::shuffled_place(count - 1, count, 0, 0));
}

/// Has a cursor of 80 kB, as large as 10,000 of its examples.
struct Buffered : Numbers {
  using Numbers::Numbers;
  void state(State& state) override {
    ++visits;
    Numbers::state(state);
    state("pool", pool);
  }
  std::vector<double> pool = std::vector<double>(10'000);
  std::atomic<int> visits = 0;
};

TEST_CASE("a stream's large cursor is not copied for each batch, and a resume is still exact", "[threads][promise7]") {
  const int threads = GENERATE(0, 2);
  const std::int64_t length = GENERATE(50, 1000);
  Snapshots snapshots;
  const auto first = std::make_shared<Buffered>(length);
  Strings seen = loaded(40, {.stream = first, .size = 2, .threads = threads}, &snapshots);
  CHECK(first->visits <= 5);
  const auto second = std::make_shared<Buffered>(length);
  for (const std::string& batch : loaded(2, {.stream = second, .size = 2}, &snapshots)) seen.push_back(batch);
  CHECK(second->reads == (threads == 0 ? 4 : 80 % length + 4));
  CHECK(seen == loaded(42, {.stream = std::make_shared<Numbers>(length), .size = 2}));
}

TEST_CASE("a reader that is interrupted gives up a stream's batch") {
  struct Interrupting : Numbers {
    using Numbers::Numbers;
    std::optional<Example> next(ExampleRequest request) override {
      if (request.index == 2) reader->interrupt();
      return Numbers::next(request);
    }
    detail::ExampleReader* reader = nullptr;
  };
  const auto stream = std::make_shared<Interrupting>(999);
  detail::ExampleReader reader({.stream = stream, .size = 256});
  stream->reader = &reader;
  reader.start(0, {}, reader.beginning());
  detail::LoadedBatch batch;
  reader.choose(batch);
  CHECK(batch.indices.empty());
  CHECK(stream->reads == 3);
}

}  // namespace loader_test
