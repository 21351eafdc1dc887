#include "tenter/stock/periodic.hpp"

#include "support/either_host.hpp"
#include "support/scores.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/tenter.hpp"

namespace periodic_test {
using namespace tenter;
using namespace support;
using namespace std::chrono_literals;

struct PeakLoss : PeriodicHook<> {
  PeakLoss() : PeriodicHook({.steps = 100}) {}
  SessionRunArgs<> before_run(SessionRunContext<>&) override { return {"loss"}; }
  void after_run(SessionRunContext<>&, const SessionRunValues<>& values) override {
    peak = std::max(peak, values.scalar(0));
  }
  void tick(SessionRunContext<>& context) override { context.metrics().scalar("loss/peak", std::exchange(peak, 0)); }
  void state(State& state) override { state("peak", peak); }
  double peak = 0;
};

TEST_CASE("a periodic hook of six lines resumes, bare or wrapped", "[promise7]") {
  const bool wrapped = GENERATE(false, true);
  std::vector<StateDict> snapshots;
  Strings records;
  for (const std::int64_t last_step : {100, 150, 300}) {
    Rig<Graph> rig;
    named(abs(rig.w - 170), "loss");
    const Played played = play<Graph>(rig, Under::session, 1000, [&](Host<Graph>& host) {
      host.add(SnapshotKeeper<Graph>(snapshots, 0));
      host.add<StopAtStepHook>({.last_step = last_step});
      wrapped ? void(host.add(ProxyCallback(PeakLoss()))) : void(host.add(PeakLoss()));
    });
    records.insert(records.end(), played.records.begin(), played.records.end());
  }
  CHECK(records == Strings{"loss/peak@100=170", "loss/peak@200=70", "loss/peak@300=129"});
}

/// Overrides the events in which a period would be wired by hand, and calls none of its base's.
struct Hourly : PeriodicHook<Loop<>> {
  explicit Hourly(int& ticks) : PeriodicHook({.time = 1h}), ticks(ticks) {}
  void begin(SessionRunContext<Loop<>>&) override {}
  void after_create_session(SessionRunContext<Loop<>>&) override {}
  void state(State&) override {}
  void tick(SessionRunContext<Loop<>>&) override { ++ticks; }
  int& ticks;
};

TEST_CASE("a period in time counts across launches that are each shorter than it", "[promise10]") {
  std::vector<StateDict> snapshots;
  int ticks = 0;
  int evaluations = 0;
  for (std::int64_t launch = 1; launch <= 6; ++launch) {
    Rig<Loop<>> rig;
    rig.clock->advance(launch * 100h);
    rig.during_train = [&] { rig.clock->advance(10min); };
    Trainer trainer(rig.backend, "train", rig.epochs(launch, 5));
    trainer.add(SnapshotKeeper<Loop<>>(snapshots, 0));
    trainer.add(Hourly(ticks));
    trainer.add<PeriodicEvalHook>({.function = [&] { ++evaluations; }, .every = {.time = 1h}, .at_end = false});
    trainer.train();
  }
  CHECK(ticks == 5);
  CHECK(evaluations == 5);
}

TEST_CASE("so does that of TensorFlow's timer", "[promise10]") {
  const auto clock = std::make_shared<ManualClock>();
  SecondOrStepTimer first({.every_secs = 60s, .clock = clock});
  first.update_last_triggered_step(1);
  clock->advance(50s);
  StateDict saved;
  State::saving_to(saved)("timer", first);
  clock->advance(1h);
  SecondOrStepTimer second({.every_secs = 60s, .clock = clock});
  State::restoring_from(saved)("timer", second);
  CHECK_FALSE(second.should_trigger_for_step(2));
  clock->advance(10s);
  CHECK(second.should_trigger_for_step(2));
}

}  // namespace periodic_test
