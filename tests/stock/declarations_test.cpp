#include "tenter/core/declarations.hpp"

#include "support/either_host.hpp"
#include "support/scores.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/tenter.hpp"

namespace declarations_test {
using namespace tenter;
using namespace support;

struct KeepAll : CheckpointSaverHook<Loop<>> {
  explicit KeepAll(const TempDir& dir)
      : CheckpointSaverHook({.logdir = dir.path(), .every = {.epochs = 3}, .keep = 0}) {}
};

TEST_CASE("add_defaults knows a saver through a subclass, an adapter and a proxy") {
  const TempDir dir;
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(8, 1));
  SECTION("bare") { trainer.add(KeepAll(dir)); }
  SECTION("wrapped") {
    trainer.add(EnableCallbackIf(KeepAll(dir), {.predicate = [](auto&) { return true; }}));
  }
  add_defaults(trainer, {.logdir = dir.path()});
  trainer.train();
  CHECK(saved_steps(dir) == std::vector<std::int64_t>{0, 3, 6, 8});
}

TEST_CASE("add_defaults goes by roles, and not by names") {
  struct ModelSaver : SessionRunHook<Loop<>> {};
  struct OwnBar : SessionRunHook<Loop<>> {
    void declare(Declarations& declarations) override { declarations.role(Role::progress_bar); }
  };
  struct Elsewhere : CsvSink<Loop<>> {
    using CsvSink::CsvSink;
  };
  const TempDir dir;
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
  trainer.add(ModelSaver());
  trainer.add(OwnBar());
  trainer.add(Elsewhere({.logdir = dir / "elsewhere"}));
  add_defaults(trainer, {.logdir = dir.path()});
  CHECK(trainer.has("CheckpointSaverHook"));
  CHECK(trainer.has("JsonLinesSink"));
  CHECK_FALSE(trainer.has("ProgressBar"));
  CHECK_FALSE(trainer.has("CsvSink"));
}

BACKEND_TEST("any hook can veto a save, also through a proxy", "") {
  struct OnlyEven : SessionRunHook<TestType> {
    bool may_save(SessionRunContext<TestType>& context) override { return context.step() % 2 == 0; }
  };
  const TempDir dir;
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 5));
  trainer.template add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 1}});
  trainer.add(ProxyCallback(OnlyEven()));
  CHECK(trainer.train().ok());
  CHECK(saved_steps(dir) == std::vector<std::int64_t>{0, 2, 4});
}

BACKEND_TEST("the best weights go in after the last save, and before any after_train", "") {
  std::vector<StateDict> snapshots;
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(3, 2));
  double exported = 0;
  trainer.template add<CallbackFactory>({.after_train = [&] { exported = trainer.session().run("w").scalar(); }});
  trainer.add(SnapshotKeeper<TestType>(snapshots, 0));
  trainer.add(scores<TestType>("loss", {1, 2, 3}));
  trainer.add(ProxyCallback(EarlyStopping<TestType>({.metric = "loss", .restore_best = true})));
  trainer.train();
  CHECK(exported == 2);
  CHECK(snapshots.back().at("w").scalar() == 6);
}

TEST_CASE("a hook that is held by its base, or keeps its overrides private, gets every event") {
  struct Base : SessionRunHook<Loop<>> {
    int calls = 0;
  };
  class Derived : public Base {
    void after_run(SessionRunContext<Loop<>>&, const SessionRunValues<Loop<>>&) override { ++calls; }
    void after_step(SessionRunContext<Loop<>>&) override { ++calls; }
  };
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 3));
  const Base& by_base = trainer.add(std::shared_ptr<Base>(std::make_shared<Derived>()));
  const Base& by_value = trainer.add(Derived());
  trainer.train();
  CHECK(by_base.calls == 6);
  CHECK(by_value.calls == 6);
}

}  // namespace declarations_test
