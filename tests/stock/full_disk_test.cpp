#include <atomic>

#include "support/faulty_disk.hpp"
#include "support/scores.hpp"
#include "tenter/stock/profile/profiler_hook.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"

namespace full_disk_test {
using namespace tenter;
using namespace support;
using B = Loop<>;
using Steps = std::vector<std::int64_t>;

/// Each step takes ten seconds and sets a new best score. The disk is full for a span of the clock's time.
struct Launch : Rig<B> {
  Launch(const TempDir& dir, std::int64_t steps, CheckpointSaverHookOptions<B> saver = {})
      : trainer(backend, "train", epochs(1, steps)) {
    during_train = [this] { clock->advance(Seconds(10)); };
    trainer.add(Recorder<B>([this](const std::string& event, SessionRunContext<B>& context) {
      if (event == "after_step") context.metrics().scalar("score", w);
    }));
    trainer.add<JsonLinesSink>({.logdir = dir.path()});
    trainer.add<MaxSaver>({.logdir = dir.path(), .metric = "score", .background = saver.background});
    saver.logdir = dir.path();
    saver.every = {.steps = 2};
    trainer.add(CheckpointSaverHook<B>(saver));
  }

  void fill_disk(double from, double until) {
    full_from = from;
    full_until = until;
  }
  double now() const { return clock->now().count(); }
  int count_in_log(const std::string& part) const {
    const std::string text = log->text();
    int count = 0;
    for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
    return count;
  }

  std::atomic<double> full_from = 0;
  std::atomic<double> full_until = 0;
  Call failing = Call::write;
  int error = ENOSPC;
  FaultyDisk disk{
      [this](Call call) { return call == failing && full_from <= now() && now() < full_until ? error : 0; }};
  Trainer<B> trainer;
};

std::string scores_up_to(int last) {
  std::string text;
  for (int i = 1; i <= last; ++i) text += fmt::format("{{\"step\": {0}, \"tag\": \"score\", \"value\": {0}}}\n", i);
  return text;
}

double best_weight(const TempDir& dir) { return read_safetensors(dir / "max-score.safetensors").at("w").scalar(); }

TEST_CASE("a disk that is full for minutes costs no time and no record", "[promise11][threads]") {
  const TempDir dir;
  Launch launch(dir, 40, {.keep = 2, .background = GENERATE(false, true)});
  launch.failing = GENERATE(Call::write, Call::sync, Call::rename);
  launch.error = GENERATE(ENOSPC, EDQUOT);
  launch.fill_disk(25, 325);
  CHECK(launch.trainer.train().ok());
  CHECK(launch.now() == 400);
  CHECK(launch.disk.milliseconds_paused == 1110);
  CHECK(launch.count_in_log("warning") == 1);
  CHECK(launch.count_in_log("the disk is full") == 1);
  CHECK(launch.count_in_log("has room again") == 1);
  CHECK(read_file(dir / "metrics.jsonl") == scores_up_to(40));
  CHECK(saved_steps(dir) == Steps{38, 40});
  CHECK(best_weight(dir) == 40);
}

TEST_CASE("a save that was held lands with the state of its step, and a resume finds its records", "[promise11]") {
  const TempDir dir;
  {
    Launch launch(dir, 8);
    launch.fill_disk(25, 45);
    launch.trainer.add(crash_after<B>(6));
    CHECK_THROWS(launch.trainer.train());
  }
  CHECK(read_checkpoint(dir / "checkpoints/step-4.safetensors").at("w").scalar() == 4);
  Launch again(dir, 8);
  again.trainer.train();
  CHECK(read_file(dir / "metrics.jsonl") == scores_up_to(8));
  CHECK(again.count_in_log("warning") == 0);
}

TEST_CASE("training waits for room rather than lose a milestone", "[promise11]") {
  const TempDir dir;
  Launch launch(dir, 10, {.keep = 1, .keep_every = {.steps = 4}});
  launch.fill_disk(25, 325);
  CHECK(launch.trainer.train().ok());
  CHECK(saved_steps(dir) == Steps{4, 8, 10});
  CHECK(read_checkpoint(dir / "checkpoints/step-4.safetensors").at("w").scalar() == 4);
}

TEST_CASE("a disk that stays full ends the run after half an hour, and what was on it stays", "[promise11][threads]") {
  const TempDir dir;
  {
    Launch launch(dir, 250, {.keep = 1, .background = GENERATE(false, true)});
    launch.fill_disk(65, 1e9);
    CHECK_ERROR(launch.trainer.train(), IoError, "No space left on device); make room");
    CHECK((launch.now() > 1850 && launch.now() < 2000));
  }
  CHECK(best_weight(dir) >= 4);
  Launch again(dir, 250);
  again.trainer.add(after_step<B>(8, [](auto& context) { context.request_stop(); }));
  CHECK(again.trainer.step() >= 4);
  again.trainer.train();
  CHECK(read_file(dir / "metrics.jsonl") == scores_up_to(8));
}

TEST_CASE("on a full disk, exit code 75 still means that the checkpoint is there", "[promise11][threads]") {
  const TempDir dir;
  Launch launch(dir, 100, {.background = GENERATE(false, true)});
  launch.trainer.add(after_step<B>(5, [](auto& context) { context.stop_handle().preempt(); }));
  if (GENERATE(true, false)) {
    launch.fill_disk(25, 100);
    CHECK(launch.trainer.train().exit_code() == 75);
    CHECK(saved_steps(dir).back() == 5);
  } else {
    launch.fill_disk(25, 1e9);
    CHECK_ERROR(launch.trainer.train(), IoError, "the disk has been full for");
    CHECK(launch.trainer.outcome().exit_code() == 1);
    CHECK(launch.now() < 150);
  }
}

TEST_CASE("a roll-back on a full disk waits for the checkpoint that is held", "[promise11]") {
  const TempDir dir;
  Launch launch(dir, 6);
  launch.fill_disk(25, 200);
  bool first = true;
  launch.trainer.add(after_step<B>(5, [&](auto& context) {
    if (std::exchange(first, false)) context.request_rollback();
  }));
  CHECK(launch.trainer.train().ok());
  CHECK(launch.count_in_log("step-4.safetensors") == 1);
  CHECK(read_file(dir / "metrics.jsonl") == scores_up_to(6));
}

TEST_CASE("a profile that finds the disk full is left out") {
  const TempDir dir;
  Launch launch(dir, 10);
  launch.trainer.add<ProfilerHook>({.logdir = dir.path(), .every = {.steps = 2}});
  launch.fill_disk(25, 75);
  CHECK(launch.trainer.train().ok());
  CHECK(launch.count_in_log("left out") == 1);
  CHECK(std::filesystem::exists(dir / "timeline-8.json"));
}

TEST_CASE("the queue holds only so many records, and then waits for room") {
  Surroundings around;
  detail::SaveQueue queue;
  queue.attach(*around.clock, *around.log);
  const auto write = [&] {
    if (around.clock->now() < Seconds(100)) throw detail::DiskFullError("no room");
  };
  queue.push(write, detail::SaveQueue::most_bytes);
  queue.push(write, 1);
  CHECK(around.clock->now() == Seconds(0));
  queue.push(write, 1);
  CHECK(around.clock->now() == Seconds(100));
}

TEST_CASE("a save waits for a file that another program holds open, as it does for room") {
  const TempDir dir;
  Launch launch(dir, 12);
  launch.failing = Call::rename;
  launch.error = ETXTBSY;
  launch.fill_disk(35, 75);
  CHECK(launch.trainer.train().ok());
  CHECK(launch.count_in_log("a file is in use") == 1);
  CHECK(launch.count_in_log("the file is free again") == 1);
  CHECK(launch.count_in_log("disk") == 0);
  CHECK(list_checkpoints(dir.path()).back().step == 12);
}

}  // namespace full_disk_test
