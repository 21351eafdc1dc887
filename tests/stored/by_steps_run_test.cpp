// A run by steps that 0.2.0 began: a loader, weight followers, a time limit and a stop for good.
#include <cstdlib>

#include "stored/compare.hpp"
#include "support/scores.hpp"

namespace by_steps_run_test {
using namespace tenter;

/// Returns the log. The stored run was written by this function, so what it trains must not change.
std::string launch(const std::filesystem::path& logdir, std::int64_t preempted_at) {
  Graph graph;
  const Node x = graph.placeholder<double>("x", {-1});
  const Node target = graph.variable("target", 0.0, {.trainable = false});
  const Node loss = named(mean(square(graph.variable("w", 0.0) * x - target / 2 - x)), "loss");
  const auto read = [](ExampleRequest request) { return Example{{"x", request.random.uniform()}}; };
  std::array<std::int64_t, 2> counts{};

  const support::Surroundings around;
  Trainer trainer(graph, Adam({.learning_rate = 0.1}).minimize(loss), {.session = around.options(), .max_steps = 30});
  track(trainer, "counts", counts);
  trainer.add(Loader({.example = read, .examples = 10, .size = 4, .shuffle = true}));
  trainer.add(HyperParamSetterWithFunc({.factor = linear_decay(30)}));
  trainer.add(WeightAverage({.decay = 0.5}));
  trainer.add(TargetNetwork({.from = "w", .to = "target", .rate = 0.25}));
  trainer.add(InferenceRunner({Loader({.example = read, .examples = 6}), {"loss"}, {.steps = 3}, "validation", false}));
  trainer.add(MinSaver({.logdir = logdir, .metric = "validation/loss", .keep = 2}));
  trainer.add(TimeLimit({.total = Seconds(100)}));
  trainer.add(CallbackFactory({.trigger_step = [&](auto& context) {
    if (++counts[1] == preempted_at) context.stop_handle().preempt();
    if (counts[1] == 20) context.request_stop_for_good("enough");
  }}));
  add_defaults(trainer, {.logdir = logdir, .summary_every = {.steps = 2}, .keep = 1, .quiet = true});
  trainer.train();
  return around.log->text();
}

TEST_CASE("a run by steps that 0.2.0 began goes on as it did there", "[promise7]") {
  using namespace stored;
  const std::filesystem::path finished = folder_of("by_steps") / "finished";
  if (std::getenv("TENTER_WRITE_FIXTURE") != nullptr && !std::filesystem::exists(finished)) {
    launch(folder_of("by_steps") / "stopped", 7);
    launch(finished, 0);
  }
  const support::TempDir folder;
  const Launch resumed{.logdir = folder / "run"};
  const bool is_finished = GENERATE(false, true);
  std::filesystem::copy(folder_of("by_steps") / (is_finished ? "finished" : "stopped"), resumed.logdir,
                        std::filesystem::copy_options::recursive);
  CHECK_THAT(launch(resumed.logdir, 0), !support::has("warning"));
  // The release recorded the loss of one batch, where there is a mean now.
  const Differences differences = differences_from_release("by_steps", resumed, "finished", "loss");
  CAPTURE(differences);
  CHECK(differences.empty());
}

}  // namespace by_steps_run_test
