#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/wrap/enable_callback_if.hpp"
#include "tenter/stock/wrap/periodic_callback.hpp"
#include "tenter/stock/wrap/periodic_trigger.hpp"

namespace wrappers_test {
using namespace tenter;
using namespace support;

/// Notes its epoch and step events with the step, as in "before_run@2".
template <class B>
Recorder<B> tracer(std::string& trace) {
  return Recorder<B>([&trace](const std::string& event, auto& context) {
    if (!event.ends_with("_run") && !event.ends_with("_step") && !event.ends_with("_epoch")) return;
    trace += fmt::format("{}{}@{}", trace.empty() ? "" : " ", event, context.step());
  });
}

BACKEND_TEST("PeriodicTrigger triggers on its period, and once where two periods meet", "") {
  const Under under = EITHER_HOST();
  const auto triggers = [&](const PeriodicTriggerOptions& options) {
    Rig<TestType> rig;
    std::string seen;
    play<TestType>(rig, under, 6, [&](auto& host) {
      host.add(PeriodicTrigger(CallbackFactory<TestType>({.trigger = note_step<TestType>(seen)}), options));
    });
    return seen;
  };
  CHECK(triggers({.every = {.steps = 4}}) == "4");
  CHECK(triggers({.every = {.steps = 3}, .before_train = true}) == "0 3 6");
  CHECK(triggers({.before_train = true}) == "0");
  CHECK_ERROR(triggers({}), ValueError, "PeriodicTrigger: the period is zero");
  if (under == Under::session) return;
  CHECK(triggers({.every = {.steps = 3, .epochs = 1}}) == "3 6");
  CHECK(triggers({.every = {.steps = 4, .epochs = 1}}) == "4 6");
}

BACKEND_TEST("a resumed PeriodicTrigger keeps its count, and does not trigger before training again", "[promise7]") {
  Rig<TestType> rig;
  std::vector<StateDict> snapshots;
  std::string seen;
  const auto add = [&](Host<TestType>& host) {
    host.add(PeriodicTrigger(CallbackFactory<TestType>({.trigger = note_step<TestType>(seen)}),
                             {.every = {.steps = 3, .from_first = true}, .before_train = true}));
    host.add(SnapshotKeeper<TestType>(snapshots, 0));
  };
  play<TestType>(rig, Under::session, 4, add);
  play<TestType>(rig, Under::session, 4, add);
  CHECK(seen == "0 3 6");
}

BACKEND_TEST("PeriodicCallback lets through all events of the step that reaches the period", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  std::string trace;
  play<TestType>(rig, under, 6, [&](auto& host) {
    auto hook = tracer<TestType>(trace);
    hook.args = {"counted"};
    host.add(PeriodicCallback(std::move(hook), {.every = {.steps = 3}}));
  });
  CHECK(trace == std::string("before_run@2 after_run@3 after_step@3 before_run@5 after_run@6 after_step@6") +
                     (under == Under::trainer ? " after_epoch@6 trigger_epoch@6" : ""));
  CHECK(rig.evaluations == 2);
}

BACKEND_TEST("PeriodicCallback lets through whole epochs, and the very last step", "") {
  Rig<TestType> rig;
  std::string trace;
  Trainer trainer(rig.backend, "train", rig.epochs(3, 2));
  trainer.add(PeriodicCallback(tracer<TestType>(trace), {.every = {.epochs = 2}}));
  trainer.train();
  CHECK(trace ==
        "before_epoch@2 before_run@2 after_run@3 after_step@3 before_run@3 after_run@4 after_step@4 after_epoch@4 "
        "trigger_epoch@4 before_run@5 after_run@6 after_step@6 after_epoch@6 trigger_epoch@6");
}

BACKEND_TEST("EnableCallbackIf asks at each event, and after_run follows before_run", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  std::string trace;
  play<TestType>(rig, under, 4, [&](auto& host) {
    host.add(
        EnableCallbackIf(tracer<TestType>(trace), {.predicate = [](auto& context) { return context.step() == 2; }}));
  });
  CHECK(trace == "after_step@2 before_run@2 after_run@3");
  CHECK_ERROR(EnableCallbackIf(tracer<TestType>(trace), {}), ValueError, "'predicate' is empty");
}

TEST_CASE("wrappers nest, and pass on the name, stage and chief_only of what they wrap") {
  const Every every{.steps = 2};
  const auto nested = PeriodicTrigger(
      PeriodicCallback(EnableCallbackIf(Recorder<Graph>({}, Stage::decide), {[](auto&) { return true; }}), {every}),
      {every});
  CHECK(nested.name() == "Recorder");
  CHECK(nested.stage() == Stage::decide);
  CHECK_FALSE(nested.chief_only());
}

}  // namespace wrappers_test
