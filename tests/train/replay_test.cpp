// What the user's own code does while a resume or a roll-back runs it out of turn.
#include <limits>

#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace replay_test {
using namespace tenter;
using namespace support;

TEST_CASE("what the code below the inner loop publishes after a roll-back does not count", "[promise7]") {
  Rig<Loop<>> rig;
  std::vector<StateDict> snapshots;
  bool rolled_back = false;
  Trainer trainer(rig.backend, rig.epochs(3, std::nullopt));
  trainer.add(SnapshotKeeper<Loop<>>(snapshots, 2));
  trainer.add<EarlyStopping>({.metric = "score", .mode = Mode::max, .patience = 1});
  const auto& recorder = trainer.add(after_step<Loop<>>(3, [&](SessionRunContext<Loop<>>& context) {
    if (!std::exchange(rolled_back, true)) context.request_rollback();
  }));
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int batch : trainer.steps(std::vector{1, 2})) rig.w += 1;
    trainer.metrics().scalar("score", rig.w);
  }
  CHECK(to_string(trainer.close()) == "finished at step 6");
  CHECK(recorder.records == Strings{"score@2=2", "score@4=4", "score@6=6"});
}

TEST_CASE("what the code above the inner loop publishes is not recorded again on a resume", "[promise7]") {
  std::vector<StateDict> snapshots;
  Strings records;
  for (const bool preempts : {true, false}) {
    Rig<Loop<>> rig;
    Trainer trainer(rig.backend, rig.epochs(3, std::nullopt));
    trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
    const auto& recorder = trainer.add(Recorder<Loop<>>());
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      trainer.metrics().scalar("score", rig.w);
      for ([[maybe_unused]] const int batch : trainer.steps(std::vector{1, 2})) {
        rig.w += 1;
        if (preempts && rig.w == 3) trainer.stop_handle().preempt();
      }
    }
    trainer.close();
    records.insert(records.end(), recorder.records.begin(), recorder.records.end());
  }
  CHECK(records == Strings{"score@0=0", "score@2=2", "score@4=4"});
}

TEST_CASE("what the program starts as infinite may be so again after a resume", "[promise7]") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto launch = [&](const TempDir& dir, double preempted_at) {
    Rig<Loop<>> rig;
    double lowest = infinity;  // of this epoch
    track(rig.backend, "lowest", lowest);
    Trainer trainer(rig.backend, rig.epochs(3, std::nullopt));
    add_defaults(trainer, {.logdir = dir.path(), .quiet = true});
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for ([[maybe_unused]] const int batch : trainer.steps(std::vector{1, 2})) {
        lowest = std::min(lowest, rig.w += 1);
        if (rig.w == preempted_at) trainer.stop_handle().preempt();
      }
      trainer.metrics().scalar("lowest", std::exchange(lowest, infinity));
    }
    return trainer.close().exit_code();
  };
  const TempDir unbroken;
  CHECK(launch(unbroken, -1) == 0);
  const TempDir dir;
  CHECK(launch(dir, 3) == 75);
  CHECK(launch(dir, -1) == 0);
}

}  // namespace replay_test
