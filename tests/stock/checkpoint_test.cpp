#ifndef _WIN32
#include <sys/wait.h>
#endif

#include <cmath>
#include <csignal>
#include <limits>
#include <set>

#include <nlohmann/json.hpp>

#include "support/faulty_disk.hpp"
#include "support/scores.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/save/model_saver.hpp"

namespace checkpoint_test {
using namespace tenter;
using namespace support;
using Steps = std::vector<std::int64_t>;

/// One launch, with a checkpoint after each step.
template <class B>
struct Launch : Rig<B> {
  Launch(const std::filesystem::path& logdir, std::int64_t max_epoch, std::int64_t keep = 3)
      : trainer(this->backend, "train", this->epochs(max_epoch, 2)) {
    trainer.add(CheckpointSaverHook<B>({.logdir = logdir, .every = {.steps = 1}, .keep = keep}));
  }
  Trainer<B> trainer;
};

void flip_byte(const std::filesystem::path& path) {
  std::string contents = read_file(path);
  contents[contents.size() - 9] ^= 1;
  write_file(path, contents);
}

template <class B>
struct Listener : CheckpointSaverListener<B> {
  void begin(SessionRunContext<B>&) override { events += "begin"; }
  void before_save(SessionRunContext<B>& context) override { events += fmt::format(" before{}", context.step()); }
  void after_save(SessionRunContext<B>&, const std::filesystem::path& file) override {
    events += fmt::format(" w={}", read_checkpoint(file).at("w").scalar());
  }
  void end(SessionRunContext<B>&) override { events += " end"; }
  std::string events;
};

BACKEND_TEST("checkpoints come at the start, on the period and at the end, with listeners around each", "") {
  const TempDir dir;
  Rig<TestType> rig;
  const auto listener = std::make_shared<Listener<TestType>>();
  MonitoredSession session(rig.backend, rig.options());
  session.template add<CheckpointSaverHook>(
      {.logdir = dir.path(), .every = {.steps = 4, .time = Seconds(10)}, .listeners = {listener}});
  for (const double seconds : {0, 10, 1, 1, 1}) {
    rig.clock->advance(Seconds(seconds));
    session.run("train");
  }
  session.close();
  CHECK(listener->events == "begin before0 w=0 before2 w=2 before4 w=4 before5 w=5 end");
  CHECK(saved_steps(dir) == Steps{0, 2, 4, 5});
  CHECK_THAT(read_file(dir / "graph.json"), has(R"("name":"twice_x")"));
  CHECK(nlohmann::json::parse(read_file(dir / "graph.json")).size() == rig.backend.describe().size());
}

BACKEND_TEST("a checkpoint holds the state after every event of its step, whatever the list order", "[promise4]") {
  const TempDir dir;
  Launch<TestType> launch(dir.path(), 2, 0);
  const auto late_update = [](SessionRunContext<TestType>& context) {
    context.backend().load({{"w", 100.0 * static_cast<double>(context.epoch_num())}}, StateScope::weights);
  };
  launch.trainer.add(CallbackFactory<TestType>({.trigger = late_update, .stage = Stage::decide}));
  launch.trainer.train();
  CHECK(read_checkpoint(dir / "checkpoints/step-2.safetensors").at("w").scalar() == 100);
  CHECK(read_checkpoint(dir / "checkpoints/step-3.safetensors").at("w").scalar() == 101);
}

BACKEND_TEST("ModelSaver saves each epoch and at the end, and resumes in a folder that has moved", "") {
  const TempDir dir;
  const auto train = [](Rig<TestType>& rig, const std::filesystem::path& logdir, TrainerOptions options) {
    Trainer trainer(rig.backend, "train", std::move(options));
    trainer.template add<ModelSaver>({.logdir = logdir, .every = {.epochs = 50}, .keep = 2});
    trainer.train();
    return std::pair(trainer.step(), trainer.epoch_num());
  };
  Rig<TestType> first;
  train(first, dir / "old", first.epochs(95, 5));
  CHECK(list_checkpoints(dir / "old")[0].step == 250);
  std::filesystem::rename(dir / "old", dir / "new");

  Rig<TestType> second;
  CHECK(train(second, dir / "new", second.epochs(96, 5)) == std::pair<std::int64_t, std::int64_t>(480, 96));
  CHECK(second.weight() == 480);
  CHECK_THAT(second.log->text(), has("step-475.safetensors"));

  Rig<TestType> longer_epochs;
  CHECK_ERROR(train(longer_epochs, dir / "new", longer_epochs.epochs(97, 6)), ValueError, "has 5 steps an epoch");
}

BACKEND_TEST("a hook's own state is restored, a new hook starts fresh, and an orphan's is named", "[promise7]") {
  struct Counter : SessionRunHook<TestType> {
    explicit Counter(std::string key) : key(std::move(key)) {}
    std::string state_key() const override { return key; }
    void state(State& state) override { state("steps", steps); }
    void after_step(SessionRunContext<TestType>&) override { ++steps; }
    std::string key;
    int steps = 0;
  };
  const TempDir dir;
  {
    Launch<TestType> first(dir.path(), 1);
    first.trainer.add(Counter("gone"));
    first.trainer.add(Counter("kept"));
    first.trainer.train();
  }
  Launch<TestType> second(dir.path(), 2);
  const auto& added = second.trainer.add(Counter("added"));
  const auto& kept = second.trainer.add(Counter("kept"));
  second.trainer.train();
  CHECK(kept.steps == 4);
  CHECK(added.steps == 2);
  CHECK_THAT(second.log->text(), has("the checkpoint holds state for gone"));
}

TEST_CASE("a user's optimizer gets its lowered rate back, and must be in the checkpoint") {
  const TempDir dir;
  struct Optimizer {
    void state(State& state) { state("rate", rate); }
    double rate = 0.1;
  };
  const auto train = [&](const std::string& name, std::int64_t max_epoch) {
    Optimizer optimizer;
    std::vector<double> rates;
    Launch<Loop<>> launch(dir.path(), max_epoch);
    track(launch.backend, name, optimizer);
    launch.during_train = [&] { rates.push_back(std::exchange(optimizer.rate, 0.001)); };
    launch.trainer.train();
    return rates.front();
  };
  CHECK(train("optimizer", 1) == 0.1);
  CHECK(train("optimizer", 2) == 0.001);
  CHECK_ERROR(train("another", 3), ValueError, "'another' only in the program");
}

TEST_CASE("a variable that the checkpoint lacks is an error") {
  const TempDir dir;
  Launch<Graph>(dir.path(), 1).trainer.train();
  Launch<Graph> larger(dir.path(), 2);
  larger.backend.variable("adam/m", 0.0, {.is_weight = false});
  CHECK_ERROR(larger.trainer.train(), NotFoundError, "'adam/m'");
}

BACKEND_TEST("pruning keeps the newest checkpoints and touches no other file", "") {
  const TempDir dir;
  std::filesystem::create_directory(dir / "checkpoints");
  const auto others = {"notes.txt", "step-01.safetensors", "step--1.txt", "step-1.safetensors.bak",
                       "step-.safetensors"};
  for (const char* name : others) write_file(dir / "checkpoints" / name, "mine");
  Launch<TestType>(dir.path(), 6, 2).trainer.train();
  CHECK(saved_steps(dir) == Steps{11, 12});
  for (const char* name : others) CHECK(read_file(dir / "checkpoints" / name) == "mine");
}

BACKEND_TEST("a damaged checkpoint is named, set aside and passed over", "") {
  const TempDir dir;
  Launch<TestType>(dir.path(), 2).trainer.train();
  const auto newest = dir / "checkpoints/step-4.safetensors";
  if (GENERATE(true, false)) {
    flip_byte(newest);
  } else {
    std::filesystem::resize_file(newest, std::filesystem::file_size(newest) / 2);
  }
  Launch<TestType> launch(dir.path(), 2);
  CHECK(launch.trainer.step() == 3);
  CHECK_THAT(launch.log->text(), has("warning: '" + newest.generic_string()));
  CHECK(std::filesystem::exists(newest.string() + ".damaged"));
  launch.trainer.train();
  CHECK(read_checkpoint(newest).at("w").scalar() == 4);
}

BACKEND_TEST("with every checkpoint damaged, each launch fails and changes nothing", "") {
  const TempDir dir;
  Launch<TestType>(dir.path(), 2).trainer.train();
  for (const auto& file : list_checkpoints(dir.path())) flip_byte(file.path);
  const auto before = files_in(dir);
  for (int launch = 0; launch < 2; ++launch) {
    CHECK_ERROR(Launch<TestType>(dir.path(), 3).trainer.train(), DataLossError, "every checkpoint in");
  }
  CHECK(files_in(dir) == before);
}

TEST_CASE("a full disk at any call of a save leaves the old checkpoint and no temporary file") {
  const TempDir dir;
  Launch<Loop<>>(dir.path(), 1, 1).trainer.train();
  Launch<Loop<>> launch(dir.path(), 2, 1);
  REQUIRE(launch.trainer.step() == 2);
  const auto before = files_in(dir);
  const FaultyDisk disk(always(GENERATE(Call::open, Call::write, Call::sync, Call::close, Call::rename), ENOSPC));
  CHECK_ERROR(launch.trainer.train(), IoError, "No space left on device");
  CHECK(files_in(dir) == before);
}

BACKEND_TEST("a save that fails ends the run with the reason", "") {
  const TempDir dir;
  Launch<TestType> launch(dir.path(), 2, 1);
  launch.trainer.add(after_step<TestType>(
      3, [&](auto&) { std::filesystem::create_directories(dir / "checkpoints/step-3.safetensors/in the way"); }));
  CHECK_ERROR(launch.trainer.train(), IoError, "step-3.safetensors");
  CHECK(launch.trainer.outcome().who == "CheckpointSaverHook");
  CHECK(read_checkpoint(dir / "checkpoints/step-2.safetensors").at("w").scalar() == 2);
}

#ifndef _WIN32
BACKEND_TEST("a process that dies at any call of a save leaves a whole old or a whole new checkpoint", "") {
  const TempDir source;
  Launch<TestType>(source.path(), 1).trainer.train();
  std::set<std::int64_t> resumed_at;
  for (int last_call = 0, status = 1; status != 0; ++last_call) {
    const TempDir dir;
    std::filesystem::create_directory(dir / "checkpoints");
    std::filesystem::copy(source / "checkpoints/step-1.safetensors", dir / "checkpoints");
    if (::fork() == 0) {
      Launch<TestType> doomed(dir.path(), 1, 1);
      doomed.trainer.step();
      int calls = 0;
      const FaultyDisk disk(
          [&](Call call) { return call != Call::inspect && calls++ == last_call ? ::raise(SIGKILL) : 0; });
      ::_exit(doomed.trainer.train().exit_code());
    }
    REQUIRE(::wait(&status) > 0);
    Launch<TestType> launch(dir.path(), 1);
    resumed_at.insert(launch.trainer.step());
    CHECK(launch.weight() == static_cast<double>(launch.trainer.step()));
    for (const auto& [name, contents] : files_in(dir)) CHECK_THAT(name, !has("tmp"));
  }
  CHECK(resumed_at == std::set<std::int64_t>{1, 2});
}
#endif

BACKEND_TEST("a second run is refused a folder before it writes, while one session's savers share it", "") {
  const TempDir dir;
  Launch<TestType> first(dir.path(), 1);
  first.trainer.template add<ModelSaver>({.logdir = dir / "checkpoints/.."});
  CHECK(first.trainer.step() == 0);
  const auto before = files_in(dir);
  const FaultyDisk no_waiting([](Call) { return 0; });
  CHECK_ERROR(Launch<TestType>(dir.path(), 1).trainer.train(), IoError, "is in use by another run");
  CHECK(files_in(dir) == before);
  first.trainer.train();
  CHECK(Launch<TestType>(dir.path(), 2).trainer.train().step == 4);
}

BACKEND_TEST("without a guard, non-finite state is still never saved and evicts nothing", "") {
  const TempDir dir;
  Launch<TestType> launch(dir.path(), 4);
  launch.trainer.add(after_step<TestType>(4, [](auto& context) {
    context.backend().load({{"w", std::numeric_limits<double>::infinity()}}, StateScope::weights);
  }));
  launch.trainer.train();
  CHECK(saved_steps(dir) == Steps{1, 2, 3});
  CHECK_THAT(launch.log->text(),
             has("warning: not saving from step 4 on: 'w' is not finite\nstopped at") && has("(diverged)"));
}

TEST_CASE("an entry that is infinite from the start does not keep checkpoints from being saved") {
  const TempDir dir;
  Launch<Graph> launch(dir.path(), 2);
  const Node mask = launch.backend.variable("mask", -std::numeric_limits<double>::infinity());
  launch.trainer.add(after_step<Graph>(4, [&](auto&) { launch.backend.set_value(mask, std::nan("")); }));
  launch.trainer.train();
  CHECK(saved_steps(dir) == Steps{1, 2, 3});
}

TEST_CASE("a worker that is not the chief writes nothing") {
  const TempDir dir;
  Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, {.is_chief = false, .log = rig.log});
  session.add<CheckpointSaverHook>({.logdir = dir / "run", .every = {.steps = 1}});
  session.run("train");
  session.close();
  CHECK(std::filesystem::is_empty(dir.path()));
}

TEST_CASE("checkpoint savers refuse options that make no sense") {
  CHECK_ERROR(CheckpointSaverHook({.logdir = "runs"}), ValueError, "the period is zero");
  CHECK_ERROR(CheckpointSaverHook({.every = {.steps = 1}}), ValueError, "'logdir' is empty");
  CHECK_ERROR(CheckpointSaverHook({.logdir = "runs", .every = {.steps = 1}, .listeners = {nullptr}}), ValueError,
              "null");
  CHECK_ERROR(ModelSaver({.logdir = "runs", .keep = -1}), ValueError, "'keep' is negative");
}

}  // namespace checkpoint_test
