#include <cstdlib>
#include <list>
#include <numeric>

#include "support/allocations.hpp"
#include "support/regression.hpp"
#include "support/scores.hpp"
#include "tenter/defaults.hpp"

namespace resume_test {
using namespace tenter;
using namespace support;

/// Three epochs of ten steps, under `add_defaults`.
template <class B>
struct Launch : Surroundings, Regression<B> {
  explicit Launch(const TempDir& dir, std::int64_t checkpoint_steps = 0)
      : trainer(this->backend, "train", epochs(3, std::nullopt)) {
    add_regression_pieces(trainer, dir.path(), 30);
    add_defaults(
        trainer,
        {.logdir = dir.path(), .summary_every = {.steps = 3}, .checkpoint_every = {.steps = checkpoint_steps}});
  }

  /// Appends the events within epochs, and each step's batch.
  void trace_into(std::string& trace) {
    trainer.add(Recorder<B>([&trace](const std::string& event, SessionRunContext<B>& context) {
      if (event == "after_run") trace += to_string(context.feeds()[1].value);
      if (event.ends_with("_run") || event.ends_with("_step") || event.ends_with("_epoch")) {
        trace += fmt::format("{} {} {} {}\n", event, context.epoch_num(), context.local_step(), context.step());
      }
    }));
  }

  Trainer<B> trainer;
};

/// All that a run leaves behind, but for the names of event files, which come from the clock.
StateDict results_in(const TempDir& dir) {
  StateDict results = read_checkpoint(dir / "checkpoints/step-30.safetensors");
  std::erase_if(results, [](const auto& entry) { return entry.first.find("TensorBoardSink") != std::string::npos; });
  for (const char* name : {"metrics.jsonl", "metrics.csv", "min-validation-loss.safetensors"}) {
    std::string contents = read_file(dir / name);
    State::saving_to(results)(name, contents);
  }
  return results;
}

std::string differences(const StateDict& a, const StateDict& b) {
  std::string names = a.size() == b.size() ? "" : "(the number of entries)";
  for (const auto& [name, tensor] : a) names += b.contains(name) && b.at(name) == tensor ? "" : " " + name;
  return names;
}

BACKEND_TEST("preempted after every step, a run has the batches, events and results of an unbroken one", "[promise7]") {
  const TempDir whole;
  std::string expected;
  Launch<TestType> unbroken(whole);
  unbroken.trace_into(expected);
  unbroken.trainer.train();

  const TempDir dir;
  std::string joined;
  for (std::int64_t step = 1; step <= 31; ++step) {
    Launch<TestType> launch(dir);
    launch.trace_into(joined);
    launch.trainer.add(after_step<TestType>(step, [](auto& context) { context.stop_handle().preempt(); }));
    REQUIRE(launch.trainer.train().reason == (step <= 30 ? Reason::preempted : Reason::finished));
    REQUIRE_THAT(launch.log->text(), !has("warning"));
    if (step == 31) CHECK(detail::weights_of(launch.backend) == detail::weights_of(unbroken.backend));
  }
  CHECK(joined == expected);
  CHECK_THAT(differences(results_in(dir), results_in(whole)), Catch::Matchers::Equals(""));
}

BACKEND_TEST("a run that dies between checkpoints leaves the results of an unbroken one", "[promise7]") {
  const TempDir whole;
  Launch<TestType>(whole, 4).trainer.train();
  const TempDir dir;
  for (const std::int64_t step : {2, 7, 11, 12, 20, 23, 30}) {
    Launch<TestType> launch(dir, 4);
    launch.trainer.add(crash_after<TestType>(step));
    REQUIRE_THROWS_WITH(launch.trainer.train(), "crash");
  }
  Launch<TestType>(dir, 4).trainer.train();
  CHECK_THAT(differences(results_in(dir), results_in(whole)), Catch::Matchers::Equals(""));
}

BACKEND_TEST("a relaunch with nothing to do writes nothing", "[promise7]") {
  const TempDir dir;
  Launch<TestType>(dir).trainer.train();
  CHECK(saved_steps(dir) == std::vector<std::int64_t>{10, 20, 30});
  const auto before = files_in(dir);
  CHECK(Launch<TestType>(dir).trainer.train().step == 30);
  CHECK(files_in(dir) == before);
}

TEST_CASE("a checkpoint of format version 1 resumes to the weights of an unbroken run", "[promise7]") {
  const auto kept = std::filesystem::path(TENTER_SOURCE_DIR) / "tests/stock/data/checkpoint-v1.safetensors";
  const TempDir whole;
  Launch<Graph> unbroken(whole, 13);
  unbroken.trainer.train();
  // A file that is there is never written again: it stands for those that users have.
  if (std::getenv("TENTER_WRITE_FIXTURE") != nullptr) {
    std::filesystem::copy_file(whole / "checkpoints/step-13.safetensors", kept);
  }

  const TempDir dir;
  std::filesystem::create_directory(dir / "checkpoints");
  std::filesystem::copy_file(kept, dir / "checkpoints/step-13.safetensors");
  Launch<Graph> launch(dir, 13);
  CHECK(launch.trainer.step() == 13);
  launch.trainer.train();
  CHECK_THAT(launch.log->text(), !has("holds state for"));
  const StateDict resumed = results_in(dir);
  const StateDict known = read_checkpoint(kept);  // a curve that is newer starts at the resume
  for (const auto& [name, expected] : results_in(whole)) {
    if (!known.contains(name) || expected.dtype() == DType::uint8 || name.find("Sink") != std::string::npos) continue;
    INFO(name);
    for (std::int64_t i = 0; i < expected.size(); ++i) CHECK(resumed.at(name).at(i) == Approx(expected.at(i)));
  }
}

BACKEND_TEST("a resume far into Batches reads only the batch that comes next", "") {
  const TempDir dir;
  std::vector<double> numbers(100'002);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto one_step = [&] {
    Rig<TestType> rig;
    MonitoredSession session(rig.backend, rig.options());
    if constexpr (std::is_same_v<TestType, Graph>) {
      rig.backend.template placeholder<double>("number", {1});
    } else {
      rig.backend.input("number");
    }
    session.add(Batches<TestType>({.data = {{"number", Tensor::of({std::ssize(numbers)}, numbers)}}, .size = 1}));
    session.add(CheckpointSaverHook<TestType>({.logdir = dir.path(), .every = {.steps = 1}}));
    double number = 0;
    const auto& recorder = session.add(Recorder<TestType>());
    session.run_scope([&] { number = session.run({"number", "train"}).scalar(); });
    CHECK(recorder.count("before_run") == 1);
    CHECK_THAT(rig.log->text(), !has("replaying"));
    return number;
  };
  CHECK(one_step() == 0);
  StateDict far = read_checkpoint(dir / "checkpoints/step-1.safetensors");
  far.at("tenter/hooks/Batches(number)::taken") = far.at("tenter/step") = 100'000;
  detail::write_checkpoint(dir / "checkpoints/step-100000.safetensors", far);
  CHECK(one_step() == 100'000);
}

TEST_CASE("a range that cannot seek says that it is replaying, and one that can does not") {
  const auto log_of_resume = [](const auto& range) {
    const TempDir dir;
    std::string log;
    std::vector<int> seen;
    for (int launch = 0; launch < 2; ++launch) {
      Rig<Loop<>> rig;
      Trainer trainer(rig.backend, rig.epochs(1, std::nullopt));
      add_defaults(trainer, {.logdir = dir.path()});
      for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
        for (const int item : trainer.steps(range)) {
          seen.push_back(item);
          if (item == 2) trainer.stop_handle().preempt();
        }
      }
      trainer.close();
      log = rig.log->text();
    }
    CHECK(seen == std::vector{1, 2, 3});
    return log;
  };
  CHECK_THAT(log_of_resume(std::list{1, 2, 3}), has("replaying 2 batches"));
  CHECK_THAT(log_of_resume(std::vector{1, 2, 3}), !has("replaying"));
}

BACKEND_TEST("add_defaults serves a bare session, keeps the user's own bar, and allocates nothing when idle",
             "[promise9]") {
  const TempDir dir;
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.template add<ProgressBar>({.names = {"w"}});
  add_defaults(session, {.logdir = dir.path(), .names = {"counted"}, .summary_every = {.steps = 5}});
  for (int step = 0; step < 7; ++step) session.run("train");
  CHECK(allocations_in([&] { session.run("train"); }) == 0);
  rig.clock->advance(std::chrono::minutes(10));
  for (int step = 0; step < 2; ++step) session.run("train");
  session.close();
  CHECK(saved_steps(dir) == std::vector<std::int64_t>{0, 9, 10});
  CHECK_THAT(read_file(dir / "metrics.jsonl"), has(R"({"step": 10, "tag": "counted", "value": 7)"));
  CHECK_THAT(rig.log->text(), has("w=") && !has("counted="));
  CHECK_ERROR(add_defaults(session, {}), ValueError, "'logdir' is empty");
}

}  // namespace resume_test
