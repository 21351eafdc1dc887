// Writes every kind of file that readers_test.py then opens with other people's readers.
// Usage: readers_driver LOGDIR LAST_STEP OFFSET [kill]
#include <csignal>
#include <limits>
#include <memory>
#include <string>

#include "tenter/core.hpp"
#include "tenter/debug/dumping_debug_hook.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/ops/arithmetic.hpp"
#include "tenter/graph/ops/state.hpp"
#include "tenter/stock/profile/profiler_hook.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/record/weight_histogram_hook.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"

namespace {
using namespace tenter;

struct Publisher : SessionRunHook<> {
  explicit Publisher(double offset) : offset(offset) {}

  void after_step(SessionRunContext<>& context) override {
    using Limits = std::numeric_limits<double>;
    Metrics& metrics = context.metrics();
    metrics.scalar("loss", offset + static_cast<double>(context.step()));
    if (context.step() != 1) return;
    metrics.scalar("a \"b\",\n损失", 0);
    metrics.scalar("=1+1", Limits::quiet_NaN());
    metrics.scalar("log(0)", -Limits::infinity());
    metrics.text("note", "héllo \xff");
    metrics.image("grey", Tensor::of<float>({2, 3}, {0, 0.5, 1, 1, 0.5, 0}));
    Tensor photos(DType::uint8, {2, 150, 160, 3});  // each takes more than one block of a PNG
    int next = 0;
    for (std::uint8_t& byte : photos.mutable_values<std::uint8_t>()) byte = static_cast<std::uint8_t>(next++ % 251);
    metrics.image("photos", photos);
    metrics.histogram("constant", Tensor::of<float>({2}, {5, 5}));
    metrics.histogram("nothing finite", Limits::quiet_NaN());
  }

  double offset;
};

/// Each reading is a second after the last, so the sinks flush at every step. The date never changes.
struct HastyClock : Clock {
  Seconds now() const override { return Seconds(++readings); }
  Seconds wall_time() const override { return Seconds(1700000000); }
  mutable int readings = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const std::filesystem::path logdir = argv[1];

  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 3});
  const Node w = graph.variable("layer/w", Tensor::of<float>({3}, {0, 1, 30}));
  const Node y = named(x + w, "y");
  const Node train = group({assign(w, w + 1), assign_add(graph.global_step(), graph.constant(1)), y});

  MonitoredSession session(graph, {.clock = std::make_shared<HastyClock>()});
  session.add(Publisher(std::stod(argv[3])));
  session.add<WeightHistogramHook>({.every = {.steps = 4}});
  session.add<TensorBoardSink>(
      {.logdir = logdir,
       .hparams = {{"rate", 0.01}, {"layers", 0}, {"optimizer", "adam"}, {"shuffle", false}, {"seed", UINT64_MAX}}});
  session.add<JsonLinesSink>({.logdir = logdir});
  session.add<CsvSink>({.logdir = logdir});
  session.add<ProfilerHook>({.logdir = logdir, .every = {.steps = 3}});
  session.add<DumpingDebugHook>({.logdir = logdir / "dumps", .every = {.steps = 2}});
  session.add<CheckpointSaverHook>({.logdir = logdir, .every = {.steps = 5}});

  const Tensor batch = Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  while (session.step() < std::stoll(argv[2])) session.run(train, {{x, batch}});
  if (argc > 4) std::raise(SIGKILL);
  return session.close().exit_code();
}
