// Whole libtorch loops, resumed and evaluated.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>

#include "torch/helpers.hpp"

namespace torch_test {

/// Each example is its index, and noise from the global generator if it is augmented.
struct Numbers : torch::data::Dataset<Numbers> {
  explicit Numbers(bool augment) : augment(augment) {}
  torch::data::Example<> get(std::size_t index) override {
    const auto id = static_cast<std::int64_t>(index);
    return {torch::tensor({1.0F, static_cast<float>(id)}) + (augment ? torch::randn({2}) : torch::zeros({2})),
            torch::tensor(id)};
  }
  std::optional<std::size_t> size() const override { return 12; }
  bool augment;
};

/// Two epochs of four shuffled batches, with an update after every second one.
struct Job : support::Surroundings {
  Job(Snapshots& snapshots, std::int64_t period, std::size_t workers = 0, std::optional<std::int64_t> length = {})
      : workers(workers), trainer(loop, epochs(2, length)) {
    track(loop, "model", net);
    track(loop, "optimizer", optimizer);
    track(loop, "seen", seen);
    trainer.add(Keeper(snapshots, period));
  }

  Outcome run() {
    const auto loader = torch::data::make_data_loader(Numbers(workers == 0).map(torch::data::transforms::Stack<>()),
                                                      torch::data::DataLoaderOptions(3).workers(workers));
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      for (auto& batch : trainer.steps(*loader)) {
        (net.forward(batch.data).squeeze(1) - batch.target).square().mean().backward();
        seen.insert(seen.end(), batch.target.data_ptr<std::int64_t>(), batch.target.data_ptr<std::int64_t>() + 3);
        if (trainer.local_step() % 2 == 0) {
          trainer.hold_step();
        } else {
          optimizer.step();
          optimizer.zero_grad();
        }
        if (std::ssize(seen) == 3 * preempt_after) trainer.stop_handle().preempt();
      }
    }
    return trainer.close();
  }

  std::size_t workers;
  std::int64_t preempt_after = -1;
  Net net;
  optim::Adam optimizer{net.parameters()};
  std::vector<std::int64_t> seen;
  TorchLoop loop;
  Trainer<TorchLoop> trainer;
};

TEST_CASE("a libtorch loop resumes exactly after any batch, and no sample repeats or is lost", "[promise7]") {
  const std::size_t workers = GENERATE(0, 2);
  const auto length = GENERATE(std::optional<std::int64_t>(), std::optional<std::int64_t>(4));
  Snapshots expected;
  torch::manual_seed(1);
  Job unbroken(expected, 0, workers, length);
  REQUIRE(unbroken.run().step == 4);
  std::vector<std::int64_t> all(12);
  std::iota(all.begin(), all.end(), 0);
  CHECK(std::is_permutation(all.begin(), all.end(), unbroken.seen.begin()));
  CHECK(std::is_permutation(all.begin(), all.end(), unbroken.seen.begin() + 12));
  CHECK_FALSE(std::equal(unbroken.seen.begin(), unbroken.seen.begin() + 12, unbroken.seen.begin() + 12));

  for (int batches = 1; batches <= 8; ++batches) {
    CAPTURE(workers, batches);
    Snapshots snapshots;
    torch::manual_seed(1);
    Job first(snapshots, 0, workers, length);
    first.preempt_after = batches;
    CHECK(first.run().reason == Reason::preempted);
    torch::manual_seed(99);
    Job second(snapshots, 0, workers, length);
    CHECK(second.run().reason == Reason::finished);
    CHECK(second.seen == unbroken.seen);
    CHECK(snapshots.back() == expected.back());
  }
}

TEST_CASE("evaluating a libtorch model leaves no trace", "[promise5]") {
  const auto train = [](bool evaluate) {
    Snapshots snapshots;
    torch::manual_seed(1);
    Job job(snapshots, evaluate ? 1 : 0);
    job.net.dropout->eval();
    const auto x = job.loop.input("x");
    job.loop.output("prediction", [&] {
      CHECK_FALSE(job.net.norm->is_training());
      CHECK_FALSE(torch::GradMode::is_enabled());
      return job.net.forward(job.loop.value(x) + torch::randn({2}));
    });
    if (evaluate) {
      const BatchesOptions data{.data = {{"x", Tensor(DType::float32, {5, 2})}}, .size = 2};
      job.trainer.add<InferenceRunner>({.input = data, .names = {"prediction"}, .every = {.steps = 1}});
      job.trainer.add<PeriodicEvalHook>({.function = [&] { job.net.forward(torch::randn({4, 2})); }});
    }
    job.run();
    CHECK(job.trainer.metrics().latest("validation/prediction").has_value() == evaluate);
    CHECK(job.net.norm->is_training());
    CHECK_FALSE(job.net.dropout->is_training());
    CHECK(torch::GradMode::is_enabled());
    return saved(job.loop);
  };
  CHECK(train(true) == train(false));
}

}  // namespace torch_test
