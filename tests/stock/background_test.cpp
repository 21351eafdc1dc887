#include <condition_variable>
#include <cstring>
#include <limits>
#include <mutex>
#include <thread>

#include "support/faulty_disk.hpp"
#include "support/scores.hpp"
#include "tenter/defaults.hpp"
#include "tenter/stock/save/best_saver.hpp"

namespace background_test {
using namespace tenter;
using namespace support;
using Steps = std::vector<std::int64_t>;

/// Holds up every call that is not made on the test's thread, until it is opened.
class Gate {
 public:
  void open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    opened_.notify_all();
  }
  std::atomic<int> error = 0;

 private:
  std::mutex mutex_;
  std::condition_variable opened_;
  bool open_ = false;
  FaultyDisk disk_{[this, trainer = std::this_thread::get_id()](Call) {
    if (std::this_thread::get_id() == trainer) return 0;
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [this] { return open_; });
    return error.load();
  }};
};

template <class B>
struct Listener : CheckpointSaverListener<B> {
  void after_save(SessionRunContext<B>& context, const std::filesystem::path& file) override {
    CHECK(std::this_thread::get_id() == trainer);
    events += fmt::format("w={}@{} ", read_checkpoint(file).at("w").scalar(), context.step());
  }
  void end(SessionRunContext<B>&) override { events += "end"; }
  std::thread::id trainer = std::this_thread::get_id();
  std::string events;
};

template <class B>
struct Launch : Rig<B> {
  Launch(const TempDir& dir, std::int64_t steps) : trainer(this->backend, "train", this->epochs(1, steps)) {
    trainer.add(CheckpointSaverHook<B>(
        {.logdir = dir.path(), .every = {.steps = 4}, .keep = 2, .listeners = {listener}, .background = true}));
  }
  std::shared_ptr<Listener<B>> listener = std::make_shared<Listener<B>>();
  Trainer<B> trainer;
};

BACKEND_TEST("training goes on while a save is held up, and the file has the state of its step", "[threads]") {
  const TempDir dir;
  Gate gate;
  Launch<TestType> launch(dir, 10);
  add_defaults(launch.trainer, {.logdir = dir.path(), .signals = {}});
  launch.trainer.add(after_step<TestType>(3, [&](auto&) {
    CHECK(saved_steps(dir).empty());
    gate.open();
  }));
  CHECK(launch.trainer.train().ok());
  CHECK(launch.listener->events == "w=0@4 w=4@8 w=8@10 w=10@10 end");
  CHECK(saved_steps(dir) == Steps{8, 10});
}

BACKEND_TEST("a background save that fails ends the run, also one that was being preempted", "[threads]") {
  const TempDir dir;
  Gate gate;
  gate.error = ENOSPC;
  gate.open();
  Launch<TestType> launch(dir, 10);
  const std::int64_t preempt_at = GENERATE(2, 100);
  launch.trainer.add(after_step<TestType>(preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
  CHECK_ERROR(launch.trainer.train(), IoError, "No space left on device");
  CHECK(launch.trainer.outcome().exit_code() == 1);
  CHECK(launch.listener->events.empty());
}

BACKEND_TEST("a roll-back waits for the save under way, and goes back to it", "[threads]") {
  const TempDir dir;
  Launch<TestType> launch(dir, 6);
  bool first = true;
  launch.trainer.add(after_step<TestType>(5, [&](auto& context) {
    if (std::exchange(first, false)) context.request_rollback();
  }));
  launch.trainer.train();
  CHECK_THAT(launch.log->text(), has("step-4.safetensors"));
  CHECK(launch.listener->events == "w=0@4 w=4@5 w=6@6 end");
}

BACKEND_TEST("in the background too, non-finite state is never saved and evicts nothing", "[threads]") {
  const TempDir dir;
  Launch<TestType> launch(dir, 14);
  launch.trainer.add(after_step<TestType>(5, [](auto& context) {
    context.backend().load({{"w", std::numeric_limits<double>::infinity()}}, StateScope::weights);
  }));
  launch.trainer.train();
  CHECK(saved_steps(dir) == Steps{0, 4});
  CHECK_THAT(launch.log->text(),
             has("warning: not saving from step 8 on: 'w' is not finite\nstopped at") && has("(diverged)"));
}

TEST_CASE("a large state is copied whole, also when its shapes change between saves", "[threads]") {
  const TempDir dir;
  Launch<Loop<>> launch(dir, 5);
  Tensor table;
  track(launch.backend, "table", table);
  table = Tensor(DType::uint8, {3});
  launch.during_train = [&] {
    if (launch.w != 3) return;
    table = Tensor(DType::uint8, {(33 << 20) + 1});
    std::memset(table.mutable_bytes().data(), 7, table.bytes().size());
  };
  launch.trainer.train();
  CHECK((read_checkpoint(dir / "checkpoints/step-4.safetensors").at("table") == table));
}

TEST_CASE("the scan before a save finds a non-finite element wherever it is") {
  Tensor singles(DType::float32, {600});
  Tensor doubles(DType::float64, {600});
  const auto count_found = [](Tensor& tensor, auto values) {
    using Limits = std::numeric_limits<typename decltype(values)::value_type>;
    std::fill(values.begin(), values.end(), Limits::lowest());
    int found = all_finite(tensor) ? 0 : -1;
    for (auto& value : values) {
      value = found % 2 == 0 ? Limits::quiet_NaN() : -Limits::infinity();
      found += all_finite(tensor) ? 0 : 1;
      value = Limits::max();
    }
    return found;
  };
  CHECK(count_found(singles, singles.mutable_values<float>()) == 600);
  CHECK(count_found(doubles, doubles.mutable_values<double>()) == 600);
}

/// As in "max-a:9@2 max-a-step-1:5@1", where the weight follows the '@'.
std::string best_files(const TempDir& dir) {
  std::string text;
  for (const auto& [name, contents] : files_in(dir)) {
    if (!name.starts_with("max-")) continue;
    const SafetensorsReader file(dir / name);
    text +=
        fmt::format("{}:{}@{} ", name.substr(0, name.find('.')), file.metadata().at("score"), file.read("w").scalar());
  }
  return text;
}

BACKEND_TEST("the best k are kept, the same after any preemption and in the background", "[promise7][threads]") {
  const bool background = GENERATE(false, true);
  const std::int64_t preempt_at = GENERATE(2, 5, 100);
  const TempDir dir;
  for (bool finished = false; !finished;) {
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(8, 1));
    trainer.add(scores<TestType>("a", {5, 9, std::nan(""), 1, 7, 10, 7, 2}));
    trainer.template add<MaxSaver>({.logdir = dir.path(), .metric = "a", .keep = 3, .background = background});
    trainer.add(after_step<TestType>(preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
    add_defaults(trainer, {.logdir = dir.path(), .signals = {}, .background = background});
    finished = trainer.train().ok();
  }
  CHECK(best_files(dir) == "max-a-step-2:9@2 max-a-step-5:7@5 max-a:10@6 ");
}

TEST_CASE("the best k yield only to better scores of a later launch, and follow a change of k") {
  const TempDir dir;
  const auto train = [&](const std::vector<double>& values, std::int64_t keep) {
    Rig<Loop<>> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(std::ssize(values), 1));
    trainer.add(scores<Loop<>>("a", values));
    trainer.add<MaxSaver>({.logdir = dir.path(), .metric = "a", .keep = keep});
    trainer.train();
    return best_files(dir);
  };
  CHECK(train({3, 1, 2}, 0) == "max-a-step-2:1@2 max-a-step-3:2@3 max-a:3@1 ");
  CHECK(train({0, 4}, 3) == "max-a-step-1:3@1 max-a-step-3:2@3 max-a:4@2 ");
  CHECK(train({0}, 2) == "max-a-step-1:3@1 max-a:4@2 ");
  CHECK_ERROR(train({0}, -1), ValueError, "'keep' is negative");
}

TEST_CASE("a runner-up that is published between two steps keeps its own weights") {
  const TempDir dir;
  Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(after_step<Loop<>>(2, [](auto& context) { context.metrics().scalar("a", 2); }));
  session.add<MaxSaver>({.logdir = dir.path(), .metric = "a", .keep = 2});
  session.run("train");
  session.metrics().scalar("a", 1);
  session.run("train");
  session.close();
  CHECK(best_files(dir) == "max-a-step-1:1@1 max-a:2@2 ");
}

}  // namespace background_test
