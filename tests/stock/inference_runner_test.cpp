#include "tenter/stock/evaluate/inference_runner.hpp"

#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/print/metric_table.hpp"
#include "tenter/stock/wrap/periodic_trigger.hpp"

namespace inference_runner_test {
using namespace tenter;
using namespace support;

BACKEND_TEST("InferenceRunner weights each batch by its size", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  add_echo(rig, "each", "data");
  int batches = 0;
  add_scalar(rig, "batch_mean", [&] { return ++batches % 2 == 1 ? 1.0 : 6.0; });
  const Batches validation({.data = {{"data", counting(5)}}, .size = 4});
  const Played played = play<TestType>(rig, under, 5, [&](auto& host) {
    host.add(InferenceRunner<TestType>(
        {.input = validation, .names = {"each", "batch_mean"}, .every = {.steps = 4}, .at_end = true}));
  });
  CHECK(played.records == Strings{"validation/each@4=2", "validation/batch_mean@4=2", "validation/each@5=2",
                                  "validation/batch_mean@5=2"});
}

BACKEND_TEST("training goes on when the evaluation set runs out", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const bool throws = GENERATE(false, true);
  double next = 0;
  const auto three_ever = [&](std::int64_t) -> std::optional<Feeds<TestType>> {
    if (++next <= 3) return Feeds<TestType>{{"x", next}};
    if (throws) throw OutOfRangeError("no more");
    return std::nullopt;
  };
  const Played played = play<TestType>(rig, under, 5, [&](auto& host) {
    host.add(PeriodicTrigger(InferenceRunner<TestType>({.input = three_ever, .names = {"twice_x"}, .prefix = "test"}),
                             {.every = {.steps = 2}}));
  });
  CHECK(to_string(played.outcome) == "finished at step 5");
  CHECK(played.records == Strings{"test/twice_x@2=4"});
  CHECK(rig.log->text() ==
        "warning: InferenceRunner(test/twice_x): the input gave no example, so nothing is published\n");
}

BACKEND_TEST("an evaluation that is preempted publishes nothing, and is redone before any update", "[promise7]") {
  Rig<TestType> rig;
  std::vector<StateDict> snapshots;
  const auto launch = [&](bool preempt) {
    Trainer trainer(rig.backend, "train", rig.epochs(2, 3));
    const auto input = [&](std::int64_t index) -> std::optional<Feeds<TestType>> {
      if (preempt && index == 1) trainer.stop_handle().preempt();
      return index < 3 ? std::optional(Feeds<TestType>()) : std::nullopt;
    };
    trainer.add(InferenceRunner<TestType>({.input = input, .names = {"w"}}));
    trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
    const auto& recorder = trainer.add(Recorder<TestType>());
    CHECK(trainer.train().reason == (preempt ? Reason::preempted : Reason::finished));
    return recorder.records;
  };
  CHECK(launch(true).empty());
  CHECK(launch(false) == Strings{"validation/w@3=3", "validation/w@6=6"});
}

BACKEND_TEST("MetricTable prints what is new, after the evaluators wherever it stands", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  play<TestType>(rig, under, 5, [&](auto& host) {
    host.add(MetricTable<TestType>({.every = {.steps = 2}}));
    host.add(Recorder<TestType>([](const std::string& event, auto& context) {
      if (event == "after_step" && context.step() == 2) {
        context.metrics().scalar("validation/accuracy", 0.875);
        context.metrics().scalar("損失", 1.0 / 3);
      }
      if (event == "end") context.metrics().scalar("test", 1);
    }));
  });
  CHECK(rig.log->text() == fmt::format("{0}step 2\n  validation/accuracy  0.875\n  損失                 0.333333\n"
                                       "{0}step 5\n  test  1\n",
                                       under == Under::trainer ? "epoch 1, " : ""));
}

TEST_CASE("InferenceRunner names what is wrong before step one", "[promise8]") {
  const BatchesOptions data{.data = {{"xx", counting(2)}}};
  CHECK_ERROR(InferenceRunner({.names = {"w"}}), ValueError, "'input' is empty");
  CHECK_ERROR(InferenceRunner({.input = data}), ValueError, "'names' is empty");
  Rig<Graph> rig;
  const auto add = [&](Host<Graph>& host) { host.add(InferenceRunner({.input = data, .names = {"w"}})); };
  CHECK_ERROR(play<Graph>(rig, Under::trainer, 1, add), NotFoundError, "(begin, step 0): no node 'xx'");
  add_echo(rig, "echo", "xx");
  CHECK_ERROR(play<Graph>(rig, Under::session, 1, add), StateError, "InferenceRunner needs epochs");
}

}  // namespace inference_runner_test
