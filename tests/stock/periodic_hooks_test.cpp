#include <forward_list>

#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "tenter/stock/evaluate/periodic_eval_hook.hpp"
#include "tenter/stock/print/logging_tensor_hook.hpp"
#include "tenter/stock/record/reset_summary_hook.hpp"
#include "tenter/stock/record/step_counter_hook.hpp"
#include "tenter/stock/record/summary_saver_hook.hpp"
#include "tenter/stock/run/interruptor_hook.hpp"

namespace periodic_hooks_test {
using namespace tenter;
using namespace support;

BACKEND_TEST("InterruptorHook follows each kind of period, and handles no step twice", "") {
  const Under under = EITHER_HOST();
  const auto interrupts = [&](std::int64_t steps, const Every& every, bool at_end) {
    Rig<TestType> rig;
    rig.during_train = [&] { rig.clock->advance(Seconds(1)); };
    std::string seen;
    play<TestType>(rig, under, steps, [&](auto& host) {
      host.add(InterruptorHook<TestType>({.function = note_step<TestType>(seen), .every = every, .at_end = at_end}));
    });
    return seen;
  };
  CHECK(interrupts(7, {.steps = 3}, true) == "3 6 7");
  CHECK(interrupts(6, {.steps = 3}, true) == "3 6");
  CHECK(interrupts(7, {.steps = 3}, false) == "3 6");
  CHECK(interrupts(7, {.steps = 3, .from_first = true}, true) == "1 4 7");
  CHECK(interrupts(7, {.time = Seconds(2.5)}, false) == "3 6");
  if (under == Under::trainer) {
    CHECK(interrupts(4, {.steps = 2, .epochs = 1}, true) == "2 4");
    CHECK(interrupts(3, {.steps = 2, .epochs = 1}, false) == "2 3");
  } else {
    CHECK_ERROR(interrupts(4, {.epochs = 1}, true), StateError, "InterruptorHook needs epochs");
  }
}

TEST_CASE("interruptor listeners are told around each interrupt") {
  struct Listener : InterruptorListener<> {
    void begin(SessionRunContext<>&) override { events += "begin"; }
    void before_interrupt(SessionRunContext<>&) override { events += " before"; }
    void after_interrupt(SessionRunContext<>& context) override { events += " after", context.request_stop(); }
    std::string events;
  };
  Rig<Graph> rig;
  const auto listener = std::make_shared<Listener>();
  const Played played = play<Graph>(rig, Under::session, 9, [&](auto& host) {
    host.add(InterruptorHook(
        {.function = [&] { listener->events += " call"; }, .every = {.steps = 2}, .listeners = {listener}}));
  });
  CHECK(listener->events == "begin before call after");
  CHECK(played.outcome.step == 2);
}

BACKEND_TEST("an evaluation by a lambda publishes its results, and may run out of data", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const auto evaluate = [](auto& context) {
    context.metrics().scalar("validation/w", context.session().run("w").scalar());
    throw OutOfRangeError("no more");
  };
  const Played played = play<TestType>(rig, under, 5, [&](auto& host) {
    host.add(PeriodicEvalHook<TestType>({.function = evaluate, .every = {.steps = 2}}));
  });
  CHECK(played.outcome.reason == Reason::finished);
  CHECK(played.records == Strings{"validation/w@2=2", "validation/w@4=4", "validation/w@5=5"});
}

TEST_CASE("an eval writer can add nodes, and by default writes after each epoch") {
  struct Writer : EvalWriter<> {
    void begin(SessionRunContext<>& context) override { doubled = context.node("w") * 2; }
    void write(SessionRunContext<>& context) override { seen.push_back(context.session().run(doubled).scalar()); }
    Node doubled;
    std::vector<double> seen;
  };
  Rig<Graph> rig;
  const auto writer = std::make_shared<Writer>();
  Trainer trainer(rig.backend, "train", rig.epochs(2, 3));
  trainer.add(PeriodicEvalHook({.writer = writer}));
  trainer.train();
  CHECK(writer->seen == std::vector<double>{6, 12});
}

BACKEND_TEST("each sample falls in one summary window, across a resume too", "[promise7]") {
  Rig<TestType> rig;
  add_side_update(rig, "zero", 0, false);
  std::vector<StateDict> snapshots;
  bool at_end = false;
  const auto add = [&](Host<TestType>& host) {
    host.add(ResetSummaryHook<TestType>({.names = {"w"}, .reset = "zero", .every = {.steps = 3}, .at_end = at_end}));
    host.add(SnapshotKeeper<TestType>(snapshots, 0));
  };
  CHECK(play<TestType>(rig, Under::session, 5, add).records == Strings{"w@3=3"});
  at_end = true;
  CHECK(play<TestType>(rig, Under::session, 3, add).records == Strings{"w@6=3", "w@8=2"});
  snapshots.clear();
  CHECK(play<TestType>(rig, Under::trainer, 4, add).records == Strings{"w@3=3", "w@4=1"});

  const auto wrong = [](Host<TestType>& host) {
    host.add(ResetSummaryHook<TestType>({.names = {"w"}, .reset = "train", .every = {.steps = 3}}));
  };
  CHECK_ERROR(play<TestType>(rig, Under::session, 1, wrong), ValueError, "advances the global step");
}

BACKEND_TEST("summaries and log lines are computed only in the runs that report them", "[promise1]") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  rig.during_train = [&] { rig.clock->advance(Seconds(0.5)); };
  const Played played = play<TestType>(rig, under, 9, [](auto& host) {
    host.add(SummarySaverHook<TestType>({.names = {"counted:0"}, .every = {.steps = 4}}));
    host.add(
        LoggingTensorHook<TestType>({.names = {"counted"}, .every = {.steps = 4}, .labelled = {{"n", "counted"}}}));
  });
  CHECK(rig.evaluations == 2);
  CHECK(played.records == Strings{"counted@4=7", "counted@8=7"});
  CHECK(rig.log->text() == "step 4: counted = 7, n = 7\nstep 8: counted = 7, n = 7 (2.000 s)\n");
}

BACKEND_TEST("LoggingTensorHook can print only at the end, through a formatter", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  const auto formatter = [](const auto& values) { return "{w} is " + to_string(values.at("w")); };
  play<TestType>(rig, under, 3, [&](auto& host) {
    host.add(LoggingTensorHook<TestType>({.names = {"w"}, .at_end = true, .formatter = formatter}));
  });
  CHECK(rig.log->text() == "{w} is 3\n");
}

TEST_CASE("summary ops are found by themselves, and keep their tags and kinds") {
  Rig<Graph> rig;
  const Node tagged = scalar_summary("weight", rig.w);
  histogram_summary("one sample", rig.w);
  rig.backend.constant(counting(3), "many");
  MonitoredSession session(rig.backend, rig.options());
  session.add(SummarySaverHook({.names = {tagged, "many"}, .every = {.steps = 1}, .all = true}));
  std::string seen;
  session.add(Recorder<Graph>([&](const std::string& event, auto& context) {
    if (event != "after_step") return;
    for (const auto& record : context.metrics().pending())
      seen += fmt::format("{}:{} ", record.tag, record.samples.size());
  }));
  session.run("train");
  CHECK(seen == "weight:0 many:3 one sample:1 ");
}

TEST_CASE("a period in epochs reports each epoch's last run, even where the length is not known") {
  Rig<Loop<>> rig;
  Trainer counted(rig.backend, "train", rig.epochs(4, 3));
  counted.add<SummarySaverHook>({.names = {"counted"}, .every = {.epochs = 2}});
  const auto& first = counted.add(Recorder<Loop<>>());
  counted.train();
  CHECK(first.records == Strings{"counted@6=7", "counted@12=7"});
  CHECK(rig.evaluations == 2);

  Trainer own(rig.backend, rig.epochs(2, std::nullopt));
  own.add<SummarySaverHook>({.names = {"w"}, .every = {.epochs = 1}});
  const auto& second = own.add(Recorder<Loop<>>());
  for ([[maybe_unused]] const auto epoch : own.epochs()) {
    for (const double x : own.steps(std::forward_list<double>{1, 2})) rig.w += x;
  }
  own.close();
  CHECK(second.records == Strings{"w@2=15", "w@4=18"});
}

BACKEND_TEST("StepCounterHook publishes the steps a second of each window", "") {
  Rig<TestType> rig;
  const Under under = EITHER_HOST();
  rig.during_train = [&] { rig.clock->advance(Seconds(rig.weight() < 2 ? 0.25 : 2)); };
  const auto add = [](Host<TestType>& host) { host.add(StepCounterHook<TestType>({.every = {.steps = 2}})); };
  CHECK(play<TestType>(rig, under, 5, add).records == Strings{"global_step/sec@2=4", "global_step/sec@4=0.5"});
  CHECK(rig.log->text().empty());
  CHECK(play<TestType>(rig, Under::session, 5, add, "counted").records.empty());
  CHECK(rig.log->text() ==
        "warning: StepCounterHook: the global step stayed at 0 through a run; unless gradients are being accumulated, "
        "fetch the train op\n");
}

TEST_CASE("the periodic hooks name what is wrong with their options") {
  const auto nothing = [] {};
  CHECK_ERROR(InterruptorHook({.function = nothing}), ValueError, "InterruptorHook: the period is zero");
  CHECK_ERROR(InterruptorHook({.every = {.steps = 1}}), ValueError, "'function' or 'listeners'");
  CHECK_ERROR(InterruptorHook({.every = {.steps = 1}, .listeners = {nullptr}}), ValueError, "null");
  CHECK_ERROR(PeriodicEvalHook({}), ValueError, "exactly one");
  CHECK_ERROR(ResetSummaryHook({.names = {"w"}, .every = {.steps = 1}}), ValueError, "'reset' is empty");
  CHECK_ERROR(SummarySaverHook({}), ValueError, "'.all = true'");
  CHECK_ERROR(LoggingTensorHook({.names = {"w"}}), ValueError, "the period is zero");
  CHECK_ERROR(StepCounterHook({.every = {.steps = -1}}), ValueError, "negative");
  CHECK_ERROR(StepCounterHook({.every = {.steps = 1, .time = Seconds(1), .from_first = true}}), ValueError, "not both");
}

}  // namespace periodic_hooks_test
