// What people look at: the default curves, the table of weights, the quiet mode and the usual schedules.
#include "support/either_host.hpp"
#include "support/ramp.hpp"
#include "tenter/tenter.hpp"

namespace defaults_test {
using namespace tenter;
using namespace support;

BACKEND_TEST("the rate that a step used is among the default curves", "") {
  const TempDir dir;
  Ramp<TestType> ramp(1);
  Trainer trainer(ramp.backend, "train", ramp.epochs(1, 4));
  trainer.template add<HyperParamSetterWithFunc>({.factor = warm_up(4)});
  const auto& recorder = trainer.add(Recorder<TestType>());
  const bool is_taken = GENERATE(false, true);
  if (is_taken)
    trainer.template add<CallbackFactory>({.trigger_step = [&] { trainer.metrics().scalar("learning_rate", 7); }});
  add_defaults(trainer, {.logdir = dir.path(), .summary_every = {.steps = 2}});
  trainer.train();
  Strings rates = recorder.records;
  std::erase_if(
      rates, [](const std::string& record) { return !record.starts_with("learning_rate") || record.ends_with("7"); });
  CHECK(rates == (is_taken ? Strings{} : Strings{"learning_rate@2=0.5", "learning_rate@4=1"}));
}

BACKEND_TEST("so is the speed, in examples where they can be counted", "") {
  const TempDir dir;
  Rig<TestType> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(0.5)); };
  add_echo(rig, "seen", "data");
  Trainer trainer(rig.backend, "train", rig.epochs(1, 4));
  const bool has_input = GENERATE(false, true);
  if (has_input) trainer.template add<Batches>({.data = {{"data", counting(26)}}, .size = 8});
  const auto& recorder = trainer.add(Recorder<TestType>());
  add_defaults(trainer, {.logdir = dir.path(), .summary_every = {.steps = 2}});
  trainer.train();
  CHECK(recorder.records ==
        (has_input ? Strings{"examples/sec@2=16", "examples/sec@4=10"} : Strings{"steps/sec@2=2", "steps/sec@4=2"}));
}

TEST_CASE("the table of weights gives shapes and the total, in a bounded number of lines") {
  Graph graph;
  dense(dense(graph.placeholder<float>("x", {-1, 784}), 16, "fc1"), 2, "out");
  const Surroundings around;
  MonitoredSession session(graph, around.options());
  session.add(WeightTable({.max_rows = 2}));
  session.close();
  CHECK(around.log->text() ==
        "12,594 weights in 4 tensors\n"
        "  fc1/bias     [16]           16\n"
        "  fc1/weights  [784, 16]  12,544\n"
        "  and 34 more in 2\n");
}

BACKEND_TEST("the quiet mode prints nothing, and records the same", "") {
  std::vector<std::string> records;
  for (const bool quiet : {false, true}) {
    const TempDir dir;
    Rig<TestType> rig;
    Trainer trainer(rig.backend, "train", rig.epochs(2, 3));
    add_defaults(trainer, {.logdir = dir.path(), .names = {"w"}, .summary_every = {.steps = 1}, .quiet = quiet});
    trainer.train();
    CHECK(rig.log->text().empty() == quiet);
    CHECK(occurrences("1 weight in 1 tensor", rig.log->text()) == (quiet ? 0 : 1));
    records.push_back(read_file(dir / "metrics.jsonl"));
  }
  CHECK(records[0] == records[1]);
}

void check_schedule(const Schedule& schedule, const std::vector<double>& expected) {
  for (std::size_t done = 0; done < expected.size(); ++done) {
    CAPTURE(done);
    CHECK(schedule(static_cast<std::int64_t>(done)) == Approx(expected[done]).epsilon(1e-10));
  }
}

TEST_CASE("the schedules give the numbers of PyTorch 2.13's LinearLR, StepLR, ExponentialLR and OneCycleLR") {
  check_schedule(linear_decay(4, 0.2), {1, 0.8, 0.6, 0.4, 0.2, 0.2});
  check_schedule(step_decay(2, 0.5), {1, 1, 0.5, 0.5, 0.25, 0.25});
  check_schedule(exponential_decay(1, 0.9), {1, 0.9, 0.81, 0.729});
  check_schedule(one_cycle(12),
                 {0.04, 0.34978965422, 0.879285159122, 0.994415435451, 0.933012969841, 0.81174565395, 0.647378997695,
                  0.462637102667, 0.283060998209, 0.133477530189, 0.0345669874254, 4e-6});
}

TEST_CASE("schedules keep to their ends, and refuse what makes no sense") {
  check_schedule(exponential_decay(2, 0.25), {1, 0.5, 0.25});
  check_schedule(one_cycle(2, {.end = 0.5}), {1, 0.5, 0.5});
  CHECK_ERROR(linear_decay(0), ValueError, "at least 1");
  CHECK_ERROR(step_decay(0, 0.5), ValueError, "a period of at least 1");
  CHECK_ERROR(exponential_decay(5, 2), ValueError, "up to 1");
  CHECK_ERROR(one_cycle(10, {.rise = 1}), ValueError, "rise");
}

}  // namespace defaults_test
