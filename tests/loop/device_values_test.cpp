// A value that lives on a device is read only when a record or a decision is due. The traits here count their reads.
#include <cmath>
#include <memory>

#include "support/rig.hpp"
#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"

namespace device_values_test {

/// A handle, as the tensors of GPU libraries are.
struct Remote {
  Remote(std::initializer_list<double> values = {}) : values(std::make_shared<std::vector<double>>(values)) {}
  double& operator[](std::size_t index) const { return values->at(index); }
  std::shared_ptr<std::vector<double>> values;
};
int reads = 0;

}  // namespace device_values_test

template <>
struct tenter::ValueTraits<device_values_test::Remote> {
  using Remote = device_values_test::Remote;

  static Tensor to_host(const Remote& value) {
    ++device_values_test::reads;
    return Tensor::of(layout(value).second, *value.values);
  }
  static Remote from_host(const Tensor& tensor) {
    Remote value;
    for (std::int64_t i = 0; i < tensor.size(); ++i) value.values->push_back(tensor.at(i));
    return value;
  }
  static Remote detach(const Remote& value) { return lerp(value, value, 0); }

  static bool is_on_device(const Remote&) { return true; }
  static std::pair<DType, Shape> layout(const Remote& value) { return {DType::float64, {std::ssize(*value.values)}}; }
  static Remote max_abs(const Remote& a, const Remote& b) {
    double largest = 0;
    for (const Remote* each : {&a, &b}) {
      for (const double x : *each->values) largest = std::isnan(x) || std::abs(x) > largest ? std::abs(x) : largest;
    }
    return {largest};
  }
  static Remote lerp(const Remote& from, const Remote& to, double share) {
    Remote result;
    for (std::size_t i = 0; i < to.values->size(); ++i) {
      result.values->push_back(from[i] == to[i] ? to[i] : std::lerp(from[i], to[i], share));
    }
    return result;
  }
};

namespace device_values_test {
using namespace tenter;
using support::has;

/// Each step adds 1 to the weights. The mask holds an infinity from the start.
struct Job : support::Surroundings {
  Job(const std::filesystem::path& logdir, int rollbacks = 0)
      : trainer(loop, {.session = options(), .max_steps = 1000}) {
    track(loop, "online", weights);
    track(loop, "target", target);
    track(loop, "mask", mask);
    track(loop, "moments", moments, StateScope::all);
    track(
        loop, "archive", [this] { return ++archived, std::string("bytes"); }, [](const std::string&) {});
    trainer.add<WeightAverage>({.decay = 0.5});
    trainer.add<TargetNetwork>({.from = "online", .to = "target", .rate = 0.25});
    add_defaults(trainer, {.logdir = logdir,
                           .names = {{"loss"}},
                           .checkpoint_every = {.steps = 500},
                           .signals = {},
                           .rollbacks = rollbacks});
  }

  Outcome run(const std::function<void(std::int64_t)>& in_step = [](std::int64_t) {}) {
    int before = 0;
    for (const auto step : trainer.steps()) {
      reads_in[step - 1] = reads - std::exchange(before, reads);
      weights[0] += 1;
      trainer.publish("loss", Remote{1.0 / static_cast<double>(step)});
      in_step(step);
    }
    return trainer.close();
  }

  Remote weights{0, 0};
  Remote target{0, 0};
  Remote mask{0, -HUGE_VAL};
  Remote moments{0, 0};
  int archived = 0;
  std::map<std::int64_t, int> reads_in;
  Loop<Remote> loop;
  Trainer<Loop<Remote>> trainer;
};

TEST_CASE("the host reads nothing in a step where no record or decision is due", "[promise1]") {
  const support::TempDir folder;
  Job job(folder.path());
  CHECK(job.run().reason == Reason::finished);
  for (std::int64_t step = 1; step < 1000; ++step) {
    CAPTURE(step);
    // The record of the loss, and three verdicts: on the loss, on the state, and on the state that may be infinite.
    if (step != 500) CHECK(job.reads_in.at(step) == (step % 100 == 0 ? 4 : 0));
  }
  CHECK(job.archived <= 4);  // for the saves, and not for the guard
  CHECK(job.log->text().find("warning") == std::string::npos);
  CHECK(job.weights[0] == Approx(999));  // the average
  CHECK(job.target[0] == Approx(995));
  CHECK(job.mask[1] == -INFINITY);
}

TEST_CASE("values on a device resume exactly", "[promise7]") {
  const support::TempDir folder;
  Job(folder / "unbroken").run();
  Job first(folder / "broken");
  first.run([&](std::int64_t step) { step == 997 ? first.trainer.stop_handle().preempt() : void(); });
  Job(folder / "broken").run();
  StateDict expected = read_checkpoint(folder / "unbroken/checkpoints/step-1000.safetensors");
  CHECK(read_checkpoint(folder / "broken/checkpoints/step-1000.safetensors") == expected);
}

TEST_CASE("a loss on a device that was once not finite is found before the next save") {
  const support::TempDir folder;
  const int rollbacks = GENERATE(0, 1);
  Job job(folder.path(), rollbacks);
  bool failed = false;
  const Outcome outcome = job.run([&](std::int64_t step) {
    if (step == 450 && !std::exchange(failed, true)) job.trainer.publish("loss", Remote{INFINITY});
  });
  CHECK_THAT(rollbacks > 0 ? job.log->text() : outcome.why, has("(it went so in step 401 or later)"));
  CHECK(outcome.reason == (rollbacks > 0 ? Reason::finished : Reason::diverged));
  CHECK(list_checkpoints(folder.path()).back().step == (rollbacks > 0 ? 1000 : 0));
}

TEST_CASE("a run that is preempted before it has heard of such a loss does not save, and can be relaunched") {
  const support::TempDir folder;
  Job job(folder.path(), 1);
  const Outcome outcome = job.run([&](std::int64_t step) {
    if (step == 550) job.trainer.publish("loss", Remote{NAN});
    if (step == 560) job.trainer.stop_handle().preempt();
  });
  CHECK(outcome.reason == Reason::preempted);
  CHECK(list_checkpoints(folder.path()).back().step == 500);
  CHECK(Job(folder.path(), 1).run().reason == Reason::finished);
}

TEST_CASE("state on a device that goes non-finite is named") {
  const support::TempDir folder;
  Job job(folder.path());
  const bool in_mask = GENERATE(false, true);
  const Outcome outcome = job.run([&](std::int64_t step) {
    if (step == 150) (in_mask ? job.mask : job.moments)[0] = in_mask ? NAN : INFINITY;
  });
  CHECK(outcome.step == 200);
  CHECK_THAT(outcome.why, has(in_mask ? "'mask' is not finite" : "'moments' is not finite"));
}

TEST_CASE("a record for an epoch of unknown length reads the last step's value alone") {
  struct Unsized {
    auto begin() const { return values.begin(); }
    auto end() const { return values.end(); }
    std::vector<double> values{1, 2, 3};
  };
  Loop<Remote> loop;
  Trainer trainer(loop, support::Surroundings().epochs(1, {}));
  trainer.add<SummarySaverHook>({.names = {"loss"}, .every = {.epochs = 1}});
  reads = 0;
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (const double value : trainer.steps(Unsized())) trainer.publish("loss", Remote{value});
  }
  CHECK(trainer.metrics().latest("loss")->value == 3);
  CHECK(reads == 1);
}

}  // namespace device_values_test
