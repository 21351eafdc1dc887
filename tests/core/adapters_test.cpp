#include "support/rig.hpp"

namespace adapters_test {
using namespace tenter;
using support::Recorder;
using support::Rig;

BACKEND_TEST("a hook gets the same events through every adapter and proxy", "") {
  Rig<TestType> rig;
  const auto wrapped = std::make_shared<Recorder<TestType>>();
  Trainer trainer(rig.backend, "train", rig.epochs(2, 2));
  auto& plain = trainer.add(Recorder<TestType>());
  trainer.add(CallbackToHook(ProxyCallback(HookToCallback(wrapped))));
  trainer.train();
  CHECK(wrapped->events == plain.events);
  CHECK(plain.count("trigger_epoch") == 2);
}

TEST_CASE("stage, state, name and chief_only pass through every adapter") {
  struct Decider : Callback<> {
    Stage stage() const override { return Stage::decide; }
    void state(State& state) override { state("level", level); }
    int level = 3;
  };
  CallbackToHook hook{HookToCallback(CallbackToHook(ProxyCallback(Decider())))};
  CHECK(hook.stage() == Stage::decide);
  CHECK(hook.name() == "Decider");
  CHECK(hook.state_key() == "Decider");
  CHECK(hook.chief_only());
  StateDict saved;
  State state = State::saving_to(saved);
  hook.state(state);
  CHECK(saved.at("level").scalar() == 3);
}

BACKEND_TEST("a factory callback takes functions with or without the context", "") {
  Rig<TestType> rig;
  std::string seen;
  Trainer trainer(rig.backend, "train", rig.epochs(2, 2));
  trainer.template add<CallbackFactory>({.trigger_step = [&] { seen += '.'; },
                                         .trigger = [&](auto& context) { seen += std::to_string(context.step()); }});
  trainer.train();
  CHECK(seen == "..2..4");
}

BACKEND_TEST("what needs epochs or an epoch length says so before step one", "[promise8]") {
  Rig<TestType> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.template add<CallbackFactory>({.trigger = [] {}});
  CHECK_ERROR(session.run("train"), StateError, "CallbackFactory needs epochs");
  Trainer trainer(rig.backend, "train", rig.epochs(1, std::nullopt));
  CHECK_ERROR(trainer.train(), ValueError, "give the Trainer steps_per_epoch");
  CHECK_ERROR(Trainer(rig.backend, "train", rig.epochs(-1, 1)), ValueError, "cannot be negative");
  CHECK(rig.weight() == 0);
}

TEST_CASE("a callback that outlives its session says so") {
  const auto callback = std::make_shared<Callback<Loop<>>>();
  {
    Rig<Loop<>> rig;
    MonitoredSession session(rig.backend, rig.options());
    session.add(callback);
    session.close();
  }
  CHECK_ERROR(callback->global_step(), StateError, "not part of an open session");
}

TEST_CASE("a trainer counts runs only where the model does not count its steps", "[promise3]") {
  Loop loop;
  const auto plain = loop.update("plain", [] {}, {.advance_step = false});
  const auto twice = [&](auto& step) { step.run_with_hooks(plain), step.run_with_hooks(plain); };
  CHECK(Trainer(loop, twice, {.max_epoch = 1, .steps_per_epoch = 3}).train().step == 6);
  loop.update("counts", [] {});
  CHECK_ERROR(Trainer(loop, twice, support::Surroundings().epochs(1, 3)).train(), ValueError, "step is still 0");
}

}  // namespace adapters_test
