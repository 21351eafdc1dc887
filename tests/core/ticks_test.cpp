// The engine sends ticks and drives the bases, so an override of any event need not call its base.
#include "support/ramp.hpp"
#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace ticks_test {
using namespace tenter;
using namespace support;

using Context = SessionRunContext<>;

template <class Base>
struct WithEmptyEvents : Base {
  using Base::Base;
  SessionRunArgs<> before_run(Context&) override { return {}; }
  void after_run(Context&, const SessionRunValues<>&) override {}
  void write(Context&, std::span<const MetricRecord>) override {}
  void sync(Context&) override {}
  void after_loop(Context&) override {}
  void end(Context&) override {}
  void suspend(Context&) override {}
  void cleanup(const Outcome&) override {}
  void state(State&) override {}
};

template <class Base>
struct EmptyHook : WithEmptyEvents<Base> {
  using WithEmptyEvents<Base>::WithEmptyEvents;
  void begin(Context&) override {}
  void after_create_session(Context&) override {}
  void before_epoch(Context&) override {}
  void after_step(Context&) override {}
  void after_epoch(Context&) override {}
  void trigger_epoch(Context&) override {}
};

template <class Base>
struct EmptyCallback : WithEmptyEvents<Base> {
  using WithEmptyEvents<Base>::WithEmptyEvents;
  void setup_graph() override {}
  void before_train() override {}
  void before_epoch() override {}
  void trigger_step() override {}
  void after_epoch() override {}
  void trigger_epoch() override {}
  void after_train() override {}
};

template <class Base>
struct Ticking : Base {
  explicit Ticking(std::string& steps) : Base(Every{.steps = 4, .epochs = 2}), steps(steps) {}
  void tick(Context& context) override { steps += fmt::format("{} ", context.step()); }
  std::string& steps;
};

struct Watcher : EmptyCallback<MetricWatcher<>> {
  explicit Watcher(std::string& readings) : EmptyCallback("loss"), readings(readings) {}
  void on_reading(double value, std::int64_t) override { readings += fmt::format("{} ", value); }
  std::string& readings;
};

struct Lines : EmptyHook<Sink<>> {
  explicit Lines(const TempDir& dir) : EmptyHook(SinkOptions{dir.path(), "lines"}) {}
  void encode(Context&, const MetricRecord& record, std::string& out) override {
    out += fmt::format("{} ", record.value);
  }
};

TEST_CASE("each public base does its work under empty overrides of every event, across a resume", "[promise7]") {
  const TempDir dir;
  std::string hook;
  std::string callback;
  std::string readings;
  for (const std::int64_t epochs : {1, 3}) {
    Rig<Graph> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(epochs, 3));
    trainer.add(scores<Graph>("loss", {7, 8, 9}));
    trainer.add(Ticking<EmptyHook<PeriodicHook<>>>(hook));
    trainer.add(Ticking<EmptyCallback<TriggeredCallback<>>>(callback));
    trainer.add(Watcher(readings));
    trainer.add(Lines(dir));
    trainer.add(ModelSaver({.logdir = dir.path()}));
    trainer.train();
  }
  CHECK(hook == "4 6 8 ");
  CHECK(callback == "4 6 8 ");
  CHECK(readings == "7 8 9 ");
  CHECK(read_file(dir / "lines") == "7 8 9 ");
}

BACKEND_TEST("a run without an update does not shift a period that counts from the first step", "[promise3]") {
  Rig<TestType> rig;
  std::string steps;
  MonitoredSession session(rig.backend, rig.options());
  session.template add<InterruptorHook>({.function = [&] { steps += fmt::format("{} ", session.step()); },
                                         .every = {.steps = 3, .from_first = true},
                                         .at_end = false});
  for (int run = 0; run < 8; ++run) session.run(run == 3 ? "counted" : "train");
  session.close();
  CHECK(steps == "1 4 7 ");
}

struct Halving : SessionRunHook<> {
  void begin(Context& context) override { factor = context.drive({}).add_factor(); }
  void after_step(Context&) override { factor.set(factor.get() / 2); }
  Hyperparameter::Factor factor;
};

TEST_CASE("a user's scheduler composes with a stock one, and resumes", "[promise10]") {
  std::vector<StateDict> snapshots;
  double moved = 0;
  for (const std::int64_t epochs : {2, 3}) {
    Ramp<Graph> ramp(8);
    Trainer trainer(ramp.backend, "train", ramp.epochs(epochs, 1));
    trainer.add(Halving());
    trainer.add(HyperParamSetterWithFunc({.factor = [](auto) { return 3.0; }}));
    trainer.add(SnapshotKeeper<Graph>(snapshots, 0));
    trainer.train();
    moved = -ramp.weight();
  }
  CHECK(moved == 24 + 12 + 6);
}

}  // namespace ticks_test
