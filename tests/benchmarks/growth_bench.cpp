// What a run costs beyond its own work, and how each piece's cost grows when its job is ten times the size.
// Every figure is taken in a process of its own, so that the peak of memory is that job's alone.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>

#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"

namespace {
using namespace tenter;
using Path = std::filesystem::path;

struct Cost {
  double seconds = 0;
  double megabytes = 0;
};

Cost cost_of(const std::function<void()>& job) {
  std::fflush(stdout);
  const Seconds start = Clock().now();
  const pid_t child = fork();
  if (child == 0) {
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    job();
    _exit(0);
  }
  int status = 0;
  rusage usage{};
  if (wait4(child, &status, 0, &usage) < 0 || status != 0) throw Error("a job has failed");
#ifdef __APPLE__
  usage.ru_maxrss /= 1024;
#endif
  return {(Clock().now() - start).count(), static_cast<double>(usage.ru_maxrss) / 1024};
}

// Memory

constexpr std::int64_t weight_count = 25'000'000;

struct Net {
  void state(State& state) { state("weights", weights); }
  std::vector<float> weights = std::vector<float>(weight_count, 1);
};

/// Trains for `epochs` of two steps, unless it is preempted at that step. With no `logdir` it saves nothing.
void train(Loop<>& loop, const Path& logdir, std::int64_t epochs, std::int64_t preempted_at) {
  Trainer trainer(loop, {.max_epoch = epochs});
  if (!logdir.empty()) add_defaults(trainer, {.logdir = logdir, .keep = 1});
  const std::vector<int> batches{0, 1};
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int batch : trainer.steps(batches)) {
      if (loop.step() + 1 == preempted_at) trainer.stop_handle().preempt();
    }
  }
  trainer.close();
}

/// `make` gives the model, and `add` tracks it.
template <class Make, class Add>
void report_memory(const char* name, Make make, Add add) {
  const support::TempDir folder;
  const auto peak = [&](const Path& logdir, std::int64_t epochs, std::int64_t preempted_at) {
    const auto launch = [&] {
      auto model = make();
      Loop loop;
      add(loop, model);
      train(loop, logdir, epochs, preempted_at);
    };
    return cost_of(launch).megabytes;
  };
  const double run = peak("", 1, 0);
  const double save = peak(folder.path(), 1, 1);
  const double amid_epoch = peak(folder.path(), 1, 0);
  const double between_epochs = peak(folder.path(), 2, 0);
  fmt::print("| {} | {:.0f} | {:+.0f} | {:+.0f} | {:+.0f} |\n", name, run, save - run, between_epochs - run,
             amid_epoch - run);
}

void report_memory() {
  fmt::print(
      "| Peak MB, with 100 MB of weights in | The run | A save | A resume | A resume amid an epoch "
      "|\n|---|---|---|---|---|\n");
  const auto whole = [](Loop<>& loop, auto& model) { track(loop, "model", model, StateScope::weights); };
  report_memory(
      "one vector", [] { return Net().weights; }, whole);
  report_memory(
      "a member of an object", [] { return Net(); }, whole);
  report_memory(
      "200 column-major matrices", [] { return std::vector(200, Eigen::MatrixXf::Ones(250, 500).eval()); },
      [](Loop<>& loop, auto& matrices) {
        for (std::size_t i = 0; i < matrices.size(); ++i) track(loop, std::to_string(i), matrices[i]);
      });
}

// Short epochs

void report_short_epochs() {
  const auto seconds = [](bool with_defaults) {
    const support::TempDir folder;
    const auto launch = [&] {
      std::vector<float> weights(1000);
      Loop loop;
      track(loop, "weights", weights, StateScope::weights);
      Trainer trainer(loop, {.max_epoch = 10'000});
      if (with_defaults) add_defaults(trainer, {.logdir = folder.path()});
      const std::vector<int> whole_set{0};
      for (const auto epoch : trainer.epochs()) {
        for ([[maybe_unused]] const int batch : trainer.steps(whole_set)) {
          const Seconds end = Clock().now() + Seconds(100e-6);
          while (Clock().now() < end) ++weights[0];
          trainer.publish("loss", 1.0 / static_cast<double>(epoch));
        }
      }
      trainer.close();
    };
    return cost_of(launch).seconds;
  };
  double bare = HUGE_VAL;
  double full = HUGE_VAL;
  for (int round = 0; round < 3; ++round) {
    bare = std::min(bare, seconds(false));
    full = std::min(full, seconds(true));
  }
  fmt::print(
      "\n10,000 epochs of one 100 us step: {:.3f} s, and {:.3f} s with add_defaults, which is {:.1f}% of the run\n",
      bare, full, 100 * (full - bare) / full);
}

// Ten times the size

using Job = std::function<void(std::int64_t size, const Path& folder)>;

/// `prepare` runs before, and is not measured.
void report_growth(const char* name, std::int64_t size, const Job& job, const Job& prepare = {}) {
  const auto cost_at = [&](std::int64_t its_size) {
    const support::TempDir folder;
    if (prepare) cost_of([&] { prepare(its_size, folder.path()); });
    return cost_of([&] { job(its_size, folder.path()); });
  };
  const Cost usual = cost_at(size);
  const Cost tenfold = cost_at(10 * size);
  fmt::print("| {} | {} | {:.0f} | {:.1f} | {:.0f} | {:.1f} |\n", name, size, 1e3 * usual.seconds,
             tenfold.seconds / usual.seconds, usual.megabytes, tenfold.megabytes / usual.megabytes);
}

/// A model of one weight. `add` gives it pieces, and `work` is called in each step.
void run_steps(std::int64_t steps, const std::function<void(Trainer<Loop<>>&)>& add,
               const std::function<void(Trainer<Loop<>>&)>& work = {}) {
  double weight = 0;
  Loop loop;
  track(loop, "weight", weight, StateScope::weights);
  loop.input("x");
  Trainer trainer(loop, {.max_steps = steps});
  add(trainer);
  for (const auto step : trainer.steps()) {
    ++weight;
    trainer.publish("loss", 1.0 / static_cast<double>(step));
    if (work) work(trainer);
  }
  trainer.close();
}

void record_steps(std::int64_t steps, const Path& folder) {
  run_steps(steps, [&](auto& trainer) {
    add_defaults(trainer, {.logdir = folder, .summary_every = {.steps = 1}, .checkpoint_every = {.steps = 10'000}});
  });
}

void record_tags(std::int64_t tags, const Path& folder) {
  run_steps(
      100, [&](auto& trainer) { add_defaults(trainer, {.logdir = folder}); },
      [&](auto& trainer) {
        for (std::int64_t tag = 0; tag < tags; ++tag) trainer.metrics().scalar(fmt::format("class/{}", tag), 1);
      });
}

void record_images(std::int64_t steps, const Path& folder) {
  const Tensor image(DType::uint8, {200, 200, 3});
  run_steps(
      steps, [&](auto& trainer) { add_defaults(trainer, {.logdir = folder, .background = true}); },
      [&](auto& trainer) { trainer.metrics().image("samples", image); });
}

void keep_milestones(std::int64_t steps, const Path& folder) {
  run_steps(steps, [&](auto& trainer) { add_defaults(trainer, {.logdir = folder, .keep_every = {.steps = 1}}); });
}

void track_objects(std::int64_t count, const Path& folder) {
  std::vector<double> weights(count);
  run_steps(10, [&](auto& trainer) {
    for (double& weight : weights)
      track(trainer, fmt::format("w{}", &weight - weights.data()), weight, StateScope::weights);
    add_defaults(trainer, {.logdir = folder});
  });
}

void shuffle(std::int64_t examples, const Path&) {
  const auto example = [](ExampleRequest request) { return Example{{"x", request.index}}; };
  run_steps(3000, [&](auto& trainer) {
    trainer.add(Loader<Loop<>>({.example = example, .examples = examples, .shuffle = true}));
  });
}

void read_stream(std::int64_t buffer_bytes, const Path& folder) {
  struct Stream : ExampleStream {
    std::optional<Example> next(ExampleRequest request) override { return Example{{"x", request.index}}; }
    void state(State& state) override { state("buffer", buffer); }
    std::vector<std::uint8_t> buffer;
  };
  const auto stream = std::make_shared<Stream>();
  stream->buffer.resize(buffer_bytes);
  run_steps(3000, [&](auto& trainer) {
    trainer.add(Loader<Loop<>>({.stream = stream, .threads = 1}));
    add_defaults(trainer, {.logdir = folder});
  });
}

void follow_beside(std::int64_t replay_bytes, const Path&) {
  std::vector<std::uint8_t> replay(replay_bytes);
  double target = 0;
  run_steps(30'000, [&](auto& trainer) {
    track(trainer, "replay", replay, StateScope::all);
    track(trainer, "target", target, StateScope::all);
    trainer.add(TargetNetwork<Loop<>>({.from = "weight", .to = "target", .rate = 0.005}));
  });
}

/// Evaluates `score` on batches of 65,536 pixels, and records it.
void evaluate(const Score& score, std::int64_t batches, std::int64_t classes, const Path& folder) {
  Tensor labels(DType::int64, {65'536});
  std::int64_t next = 0;
  for (std::int64_t& label : labels.mutable_values<std::int64_t>()) label = next++ % classes;
  const auto input = [&](std::int64_t batch) {
    std::optional<Feeds<Loop<>>> feeds;
    if (batch < batches) feeds = Feeds<Loop<>>{{"x", labels}};
    return feeds;
  };
  run_steps(1, [&](auto& trainer) {
    trainer.add(InferenceRunner<Loop<>>({.input = input, .every = {.steps = 1}, .scores = {score}}));
    add_defaults(trainer, {.logdir = folder});
  });
}

void write_shards(std::int64_t shards, const Path& folder) {
  std::string map;
  for (std::int64_t shard = 0; shard < shards; ++shard) {
    write_safetensors(folder / fmt::format("{}.safetensors", shard), {{std::to_string(shard), 1.0}});
    map += fmt::format(R"({0}"{1}": "{1}.safetensors")", shard > 0 ? "," : "", shard);
  }
  support::write_file(folder / "index.json", R"({"weight_map": {)" + map + "}}");
}

void report_growth() {
  fmt::print(
      "\n| What grows | Usual size | ms | Ten times: ratio | Peak MB | Ten times: ratio "
      "|\n|---|---|---|---|---|---|\n");
  const ClassScoreOptions pixels{.scores = "x", .labels = "x"};
  report_growth("steps, each recorded", 5'000, record_steps);
  report_growth(
      "steps before a resume", 5'000, [](auto steps, auto& folder) { record_steps(steps + 1, folder); }, record_steps);
  report_growth("tags in each of 100 steps", 300, record_tags);
  report_growth("images, saved in the background", 100, record_images);
  report_growth("milestones", 30, keep_milestones);
  report_growth("tracked objects", 300, track_objects);
  report_growth("examples to shuffle, for 3,000 batches", 500'000'000, shuffle);
  report_growth("bytes of a stream's cursor, for 3,000 batches", 1'000'000, read_stream);
  report_growth("bytes beside a target network", 1'000'000, follow_beside);
  report_growth("batches of pixels for F1", 20,
                [&](auto batches, auto& folder) { evaluate(F1(pixels), batches, 19, folder); });
  report_growth("classes of a confusion matrix", 400,
                [&](auto classes, auto& folder) { evaluate(ConfusionMatrix(pixels), 4, classes, folder); });
  report_growth(
      "shards of a model", 110, [](auto, auto& folder) { read_safetensors(folder / "index.json"); }, write_shards);
}

}  // namespace

/// `[memory|epochs|sizes]`
int main(int argc, char** argv) {
  const std::string_view only = argc > 1 ? argv[1] : "";
  if (only.empty() || only == "memory") report_memory();
  if (only.empty() || only == "epochs") report_short_epochs();
  if (only.empty() || only == "sizes") report_growth();
}
