// Trains six steps with a checkpoint saver, a best saver and three sinks, on a file system in memory. At each call in
// turn, that call fails once; or it and all later ones fail; or a power cut keeps, loses, tears or reorders what was
// not synced. Weights, metric files and best files must end byte for byte as in an unbroken run.
#include <atomic>
#include <map>

#include "support/faulty_disk.hpp"
#include "support/memory_disk.hpp"
#include "support/rig.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/save/model_saver.hpp"

namespace crash_test {
using namespace tenter;
using namespace support;
using B = Loop<>;

/// The date stands still, so that event files can be compared.
struct StepClock : ManualClock {
  Seconds wall_time() const override { return Seconds(0); }
};

struct Scenario {
  bool background = false;
  /// `ModelSaver` does not save before the first step.
  bool model_saver = false;
  std::int64_t keep_best = 1;
  /// If not 0, the disk holds a launch that was killed in this step.
  int killed_in = 0;
};

/// Six steps, with a flush in each and a checkpoint after every second. Returns the last weight.
double train(const Scenario& scenario, const std::function<void(double weight)>& in_step = {}) {
  const std::filesystem::path logdir = "/runs/a";
  Rig<B> rig;
  rig.clock = std::make_shared<StepClock>();
  rig.during_train = [&] {
    rig.clock->advance(Seconds(1));
    if (in_step) in_step(rig.w);
  };
  Trainer trainer(rig.backend, "train", rig.epochs(3, 2));
  trainer.add(Recorder<B>([](const std::string& event, SessionRunContext<B>& context) {
    constexpr double losses[] = {0, 5, 3, 4, 6, 1, 2};
    if (event == "after_step") context.metrics().scalar("loss", losses[context.step()]);
  }));
  trainer.add(TensorBoardSink<B>({.logdir = logdir}));
  trainer.add(JsonLinesSink<B>({.logdir = logdir}));
  trainer.add(CsvSink<B>({.logdir = logdir}));
  if (scenario.model_saver) {
    trainer.add(ModelSaver<B>({.logdir = logdir, .keep = 1, .background = scenario.background}));
  } else {
    trainer.add(CheckpointSaverHook<B>(
        {.logdir = logdir, .every = {.steps = 2}, .keep = 1, .background = scenario.background}));
  }
  trainer.add(MinSaver<B>(
      {.logdir = logdir / "best", .metric = "loss", .keep = scenario.keep_best, .background = scenario.background}));
  trainer.train();
  return rig.w;
}

int no_faults(Call) { return 0; }

/// Each file's contents, with the event files as one and the checkpoints by the last one's name.
std::map<std::string, std::string> results_on(const DiskContents& disk) {
  std::map<std::string, std::string> files;
  for (const auto& [path, number] : disk.names) {
    const std::string& data = disk.inodes[number].data;
    if (path.ends_with(".tenter")) {
      files["events"] += data;
    } else if (path.starts_with("/runs/a/checkpoints/step-") && path.ends_with(".safetensors")) {
      files["last checkpoint"] = path;
    } else if (!data.empty() || path.ends_with("tmp")) {
      files[path] = data;
    }
  }
  return files;
}

class Trial {
 public:
  explicit Trial(const Scenario& scenario) : scenario_(scenario) {
    MemoryDisk memory;
    const FaultyDisk disk(no_faults, memory);
    // Without a thread, so that the killed launch always leaves the same.
    train({false, scenario.model_saver, scenario.keep_best}, [&](double weight) {
      if (weight + 1 == scenario.killed_in) start = memory.contents();
    });
    unbroken = results_on(memory.contents());
  }

  /// Relaunches, and says what then differs from an unbroken run.
  std::string fault_after(DiskContents contents) const {
    MemoryDisk memory(std::move(contents));
    const FaultyDisk disk(no_faults, memory);
    try {
      if (train(scenario_) != 6) return "the weight";
    } catch (const Error& error) {
      return error.what();
    }
    auto found = results_on(memory.contents());
    for (const auto& [name, data] : unbroken) {
      if (!found.contains(name) || found.extract(name).mapped() != data) return name;
    }
    return found.empty() ? "" : found.begin()->first;
  }

  /// Runs with the calls from `first` to `last` failing. Returns the number of calls, or 0 after an `IoError`.
  int run(MemoryDisk& memory, int first, int last) const {
    std::atomic<int> calls = 0;
    FaultyDisk disk(
        [&](Call) {
          const int call = calls++;
          return first <= call && call <= last ? EIO : 0;
        },
        memory);
    disk.on_failed_sync = [&](int file) { memory.forget_unsynced(file); };
    try {
      train(scenario_);
    } catch (const IoError&) {
      return 0;
    }
    return calls;
  }

  /// The disk as each call finds it, and as the run leaves it. A call that finds it as the one before did is left out.
  std::vector<DiskContents> moments(MemoryDisk& memory) const {
    std::vector<DiskContents> found{memory.contents()};
    std::mutex mutex;
    const auto look = [&](Call) {
      const std::lock_guard lock(mutex);
      if (memory.version() != found.back().version) found.push_back(memory.contents());
      return 0;
    };
    const FaultyDisk disk(look, memory);
    train(scenario_);
    look({});
    return found;
  }

  /// The first fault that any power cut leads to.
  std::string fault_after_power_cuts(MemoryDisk& memory) {
    for (const DiskContents& moment : moments(memory)) {
      for (const PowerCut cut : {PowerCut::loses_nothing, PowerCut::loses_all, PowerCut::loses_data,
                                 PowerCut::loses_names, PowerCut::scrambles, PowerCut::scrambles}) {
        const std::string fault = fault_after(moment.after(cut, ++power_cuts));
        if (!fault.empty()) return fmt::format("cut {} at change {}: {}", static_cast<int>(cut), moment.version, fault);
      }
    }
    return "";
  }

  unsigned power_cuts = 0;
  DiskContents start;
  std::map<std::string, std::string> unbroken;

 private:
  Scenario scenario_;
};

void fail_each_call(const Scenario& scenario) {
  const Trial trial(scenario);
  MemoryDisk sound(trial.start);
  const int calls = trial.run(sound, -1, -1);
  REQUIRE(calls > 100);
  for (int call = 0; call < calls; ++call) {
    CAPTURE(call);
    MemoryDisk once(trial.start);
    const bool finished = trial.run(once, call, call) > 0;
    // After a power cut, so that data which a failed sync has dropped is missed.
    REQUIRE((finished && results_on(once.contents().after(PowerCut::loses_data)) == trial.unbroken));
    MemoryDisk for_good(trial.start);
    trial.run(for_good, call, INT32_MAX);
    const std::string fault = trial.fault_after(for_good.contents().after(PowerCut::loses_all));
    INFO(fault);
    REQUIRE(fault.empty());
  }
}

void cut_power_at_each_call(const Scenario& scenario) {
  Trial trial(scenario);
  MemoryDisk memory(trial.start);
  const std::string fault = trial.fault_after_power_cuts(memory);
  INFO(fault);
  REQUIRE(fault.empty());
  CHECK(trial.power_cuts > 200);
}

TEST_CASE("a call that fails once costs nothing, and one that fails for good costs no record", "[promise11]") {
  fail_each_call(GENERATE(Scenario{}, Scenario{.model_saver = true, .keep_best = 2, .killed_in = 4}));
}

TEST_CASE("a power cut at any call costs no record", "[promise11]") {
  cut_power_at_each_call(
      GENERATE(Scenario{}, Scenario{.model_saver = true, .killed_in = 2}, Scenario{.keep_best = 2, .killed_in = 4}));
}

TEST_CASE("background saves outlast failing calls", "[promise11][threads]") {
  fail_each_call({.background = true, .keep_best = 2});
}

TEST_CASE("background saves outlast a power cut at any call", "[promise11][threads]") {
  cut_power_at_each_call({.background = true, .keep_best = 2});
}

TEST_CASE("the power cuts notice a sync that is taken out", "[promise11]") {
  const std::string skipped = GENERATE("metrics.csv", ".tenter", "tenter-tmp", "/checkpoints", "/best", "/runs/a");
  CAPTURE(skipped);
  Trial trial({});
  MemoryDisk memory;
  memory.skips_sync = [&](const std::string& path) { return path.ends_with(skipped); };
  CHECK_FALSE(trial.fault_after_power_cuts(memory).empty());
}

}  // namespace crash_test
