// What `add_defaults` tells about a run: run.json, its hyperparameters, its costs, and the check of repeated steps.
#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "support/allocations.hpp"
#include "support/either_host.hpp"
#include "support/faulty_disk.hpp"
#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"

namespace run_file_test {
using namespace tenter;
using namespace support;
namespace fs = std::filesystem;

/// One launch of a loop whose loss is 1 / step, but for what the fields change.
struct Launch : Surroundings {
  using Body = std::function<void(Trainer<Loop<>>&)>;

  Outcome run(const fs::path& logdir, const Body& in_step = {}, const Body& set_up = {}) {
    double weight = 0;
    Loop<> loop;
    track(loop, weight_name, weight, StateScope::weights);
    Trainer trainer(loop, {.session = options(), .max_steps = steps});
    record_hparams(trainer, {{"width", width}, {"name", "a \"b\""}});
    if (set_up) set_up(trainer);
    add_defaults(trainer, {.logdir = logdir, .summary_every = {.steps = 2}, .checkpoint_every = {.steps = 10}});
    if (only_evaluates) return trainer.evaluate();
    for (const auto step : trainer.steps()) {
      if (step == fail_at) throw std::runtime_error("a fault");
      clock->advance(Seconds(1));
      weight += 1;
      trainer.publish("loss", scale / weight);
      if (in_step) in_step(trainer);
    }
    return trainer.close();
  }

  std::int64_t steps = 20;
  std::int64_t fail_at = 0;
  int width = 16;
  double scale = 1;
  std::string weight_name = "weight";
  bool only_evaluates = false;
};

nlohmann::json run_json(const fs::path& logdir) { return nlohmann::json::parse(read_file(logdir / "run.json")); }

/// It leaves a checkpoint of step 10, and records up to step 16.
void crash(const fs::path& logdir) {
  Launch launch;
  launch.fail_at = 17;
  CHECK_ERROR(launch.run(logdir), std::runtime_error, "a fault");
}

TEST_CASE("run.json follows a run through its launches") {
  const TempDir dir;
  Launch().run(dir.path(), [&](auto& trainer) {
    if (trainer.step() != 7) return;
    CHECK(run_json(dir.path())["state"] == "running");
    CHECK(run_json(dir.path())["step"] == 6);
    trainer.request_stop("enough");
  });
  CHECK(run_json(dir.path())["state"] == "stopped");
  CHECK_THAT(run_json(dir.path())["why"].get<std::string>(), has("enough"));

  Launch second;
  second.width = 32;
  second.scale = 100;
  second.run(dir.path());
  nlohmann::json run = run_json(dir.path());
  CHECK(run["state"] == "finished");
  CHECK(run["step"] == 20);
  CHECK(run["limits"]["last_step"] == 20);
  CHECK(run["newest"]["loss"]["step"] == 20);
  CHECK(run["best"]["loss"]["step"] == 8);
  CHECK_FALSE(run["best"].contains("steps/sec"));
  CHECK(run["hparams"]["width"] == 32);
  CHECK(run["hparams"]["name"] == "a \"b\"");
  CHECK(run["settings"]["max_steps"] == "20");
  REQUIRE(run["launches"].size() == 2);
  CHECK(run["launches"][0]["state"] == "stopped");
  CHECK(run["launches"][1]["first_step"] == 8);
  CHECK(run["launches"][1]["updated"] == 12);
  CHECK_THAT(run["launches"][1]["changes"].dump(), has("is 32 in the program and 16 in the checkpoint"));
}

TEST_CASE("a launch that is refused, only evaluates or has nothing to do leaves run.json alone") {
  const TempDir dir;
  Launch().run(dir.path());
  const std::string before = read_file(dir / "run.json");
  Launch refused;
  refused.weight_name = "other";
  CHECK_ERROR(refused.run(dir.path()), ValueError, "another run");
  Launch evaluation;
  evaluation.only_evaluates = true;
  evaluation.run(dir.path(), {}, [](auto& trainer) {
    trainer.add(PeriodicEvalHook<Loop<>>({.function = [] {}, .every = {.steps = 5}}));
  });
  Launch().run(dir.path());
  CHECK(read_file(dir / "run.json") == before);
}

TEST_CASE("a run that was killed after its last checkpoint is marked as finished by the next launch") {
  const TempDir dir;
  std::string while_running;
  Launch().run(dir.path(), [&](auto& trainer) {
    if (trainer.step() == 19) while_running = read_file(dir / "run.json");
  });
  write_file(dir / "run.json", while_running);
  Launch().run(dir.path());
  CHECK(run_json(dir.path())["state"] == "finished");
  CHECK(run_json(dir.path())["launches"][0]["state"] == "killed");
}

TEST_CASE("a fresh start sets the earlier run.json aside with that run's records, and a user's own is never touched") {
  const TempDir dir;
  Launch().run(dir / "again");
  const std::string earlier = read_file(dir / "again/run.json");
  fs::remove_all(dir / "again/checkpoints");
  Launch().run(dir / "again");
  CHECK(read_file(dir / "again/earlier-1/run.json") == earlier);
  CHECK(run_json(dir / "again")["launches"].size() == 1);

  write_file(dir / "run.json", "{\"mine\": 1}");
  Launch launch;
  CHECK(launch.run(dir.path()).ok());
  CHECK(read_file(dir / "run.json") == "{\"mine\": 1}");
  CHECK_THAT(launch.log->text(), has("is not tenter's"));
}

TEST_CASE("where saves run in the background, training does not wait for run.json either", "[threads]") {
  const TempDir dir;
  std::promise<void> gate;
  const FaultyDisk slow_disk([opened = gate.get_future().share(), trainer = std::this_thread::get_id()](auto) {
    if (std::this_thread::get_id() != trainer) opened.wait();
    return 0;
  });
  const auto in_step = [&](auto& trainer) {
    if (trainer.step() != 7) return;
    CHECK_FALSE(fs::exists(dir / "run.json"));
    gate.set_value();
  };
  Launch().run(dir.path(), in_step, [&](auto& trainer) {
    trainer.add(CheckpointSaverHook<Loop<>>({.logdir = dir.path(), .every = {.steps = 10}, .background = true}));
  });
  CHECK(run_json(dir.path())["state"] == "finished");
}

TEST_CASE("a hyperparameter reaches TensorBoard too, and is recorded once") {
  const TempDir dir;
  Launch().run(dir.path());
  CHECK_THAT(read_file(dir / "events.out.tfevents.0000000000.tenter"), has("a \"b\""));
  const auto again = [](auto& trainer) { record_hparams(trainer, {{"width", 1}}); };
  CHECK_ERROR(Launch().run(dir / "other", {}, again), ValueError, "'width' is recorded already");
}

TEST_CASE("a relaunch says once that the steps which it repeats match, or where they differ, and trains on") {
  const TempDir dir;
  crash(dir.path());
  CHECK(run_json(dir.path())["state"] == "failed");
  Launch launch;
  std::string expected = "\nsteps 11 to 16 were repeated, and match the earlier launch in 3 recorded values\n";
  SECTION("the same") {}
  SECTION("other values") {
    launch.scale = 2;
    expected = "\nwarning: step 12 was repeated, and 'loss' is 0.174";
  }
  SECTION("rounding") {
    launch.scale = 1 + 1e-7;
    expected = "that may be rounding";
  }
  SECTION("an edit") {
    launch.scale = launch.width = 2;
    expected = "the program has changed since";
  }
  CHECK(launch.run(dir.path()).step == 20);
  const std::string log = launch.log->text();
  CHECK_THAT(log, has(expected));
  CHECK(log.find("repeated") == log.rfind("repeated"));
  CHECK((log.find("warning") != std::string::npos) == expected.starts_with("\nwarning"));
}

TEST_CASE("a loop counts its own tokens or examples") {
  const TempDir dir;
  Launch().run(dir.path(), [](auto& trainer) {
    trainer.metrics().count("tokens", trainer.step() < 10 ? 100 : 300);
    trainer.metrics().count("examples", 4);
  });
  const std::string records = read_file(dir / "metrics.jsonl");
  CHECK_THAT(records, has(R"({"step": 10, "tag": "tokens/sec", "value": 100})"));
  CHECK_THAT(records, has(R"({"step": 12, "tag": "tokens/sec", "value": 300})"));
  CHECK_THAT(records, has(R"({"step": 20, "tag": "examples/sec", "value": 4})"));
  CHECK_ERROR(Metrics([] { return 0; }).count("tokens", -1), ValueError, "cannot count -1 tokens");
}

TEST_CASE("the last line gives the shares of input, steps, evaluation and saving") {
  struct Slow : SessionRunHook<Loop<>> {
    Stage stage() const override { return Stage::input; }
    SessionRunArgs<Loop<>> before_run(SessionRunContext<Loop<>>& context) override {
      context.clock().sleep_for(Seconds(0.5));
      return {};
    }
    void sync(SessionRunContext<Loop<>>& context) override {
      if (context.step() == 10) context.clock().sleep_for(Seconds(4));
    }
  };
  const TempDir dir;
  Launch launch;
  launch.run(dir.path(), {}, [&](auto& trainer) {
    const auto evaluate = [&] { launch.clock->advance(Seconds(3)); };
    trainer.add(Slow());
    trainer.add(PeriodicEvalHook<Loop<>>({.function = evaluate, .every = {.steps = 10}}));
  });
  CHECK(launch.log->text().ends_with("\n40.0 s: 25% input, 50% steps, 15% evaluation, 10% saving\n"));
}

TEST_CASE("these pieces allocate nothing in a steady step", "[promise9]") {
  const TempDir dir;
  Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add<RunFile>({.logdir = dir.path()});
  session.add<ResumeCheck>();
  session.add<TimeShares>();
  const auto step = [&] {
    session.metrics().count("tokens of a rather long name", 1);
    session.metrics().scalar("a loss of a rather long name", 1 / (1 + rig.w));
    session.run("train");
  };
  for (int i = 0; i < 3; ++i) step();
  CHECK(allocations_in(step) == 0);
  session.close();
}

}  // namespace run_file_test
