// libtorch on several workers, played by threads.
#include "helpers.hpp"
#include "support/classifier_job.hpp"

namespace torch_test {

struct OnWorkers {
  StateDict weights;
  double validation_loss = 0;
  std::string log;
};

/// Six batches of 8, 8 and 5 examples, two an update. It is preempted after `runs` of them, unless that is zero.
inline OnWorkers train_on_workers(int size, Snapshots& snapshots, int runs = 0) {
  return support::on_workers(size, [&](const std::shared_ptr<support::ThreadWorkers>& workers) {
    nn::Linear model(3, 2);
    for (torch::Tensor& parameter : model->parameters()) nn::init::constant_(parameter, 0.1);
    optim::SGD optimizer(model->parameters(), 0.5);
    TorchLoop loop;
    int passes = 0;
    track(loop, "model", *model);
    track(loop, "passes", passes);
    const auto x = loop.input("x");
    const auto y = loop.input("y");
    const auto loss = [&] { return nn::functional::cross_entropy(model(loop.value(x)), loop.value(y)); };
    loop.output("loss", loss);
    loop.update("train", [&] {
      (loss() * workers->take_weight()).backward();
      if (++passes % 2 != 0) return;
      average_gradients(*model, *workers);
      optimizer.step();
      optimizer.zero_grad();
    });

    const support::Surroundings around;
    TrainerOptions options = around.epochs(2, {});
    options.session.workers = workers;
    Trainer trainer(loop, "train", options);
    trainer.add<Batches>(support::labelled_points(21, 8));
    trainer.add<InferenceRunner>({.input = support::labelled_points(11, 3), .names = {"loss"}});
    trainer.add(Keeper(snapshots, 0));
    trainer.add(support::Recorder<TorchLoop>([&](const std::string& event, SessionRunContext<TorchLoop>& context) {
      if (event == "after_run" && passes == runs) context.stop_handle().preempt();
    }));
    trainer.train();
    return OnWorkers{saved(loop, StateScope::weights), trainer.metrics().latest("validation/loss")->value,
                     around.log->text()};
  })[0];
}

TEST_CASE("uneven shares, and a resume on more workers amid an accumulation, give one process's weights") {
  Snapshots unbroken;
  Snapshots snapshots;
  const OnWorkers expected = train_on_workers(1, unbroken);
  CHECK_THAT(train_on_workers(2, snapshots, 3).log, !support::has("warning"));
  const OnWorkers resumed = train_on_workers(3, snapshots);
  CHECK_THAT(resumed.log, support::has("written by 2 workers") && !support::has("warning"));
  CHECK(support::largest_gap(resumed.weights, expected.weights) < 1e-6);
  CHECK(std::abs(resumed.validation_loss - expected.validation_loss) < 1e-6);
}

TEST_CASE("a gradient that only the chief has amid an accumulation is not doubled by a resume") {
  const int workers_after = GENERATE(2, 1);
  const auto launch = [](int size, Snapshots& snapshots, bool preempts) {
    return support::on_workers(size, [&](const std::shared_ptr<support::ThreadWorkers>& workers) {
      nn::Module model;
      const torch::Tensor common = model.register_parameter("common", torch::zeros({1}));
      const torch::Tensor rare = model.register_parameter("rare", torch::zeros({1}));
      optim::SGD optimizer(model.parameters(), 1);
      TorchLoop loop;
      int passes = 0;
      track(loop, "model", model);
      track(loop, "passes", passes);
      loop.update("train", [&] {
        (passes == 0 && workers->rank() == 0 ? common + rare : common * 1).sum().backward();
        if (++passes % 2 != 0) return;
        average_gradients(model, *workers);
        optimizer.step();
        optimizer.zero_grad();
      });
      const support::Surroundings around;
      TrainerOptions options = around.epochs(1, 2);
      options.session.workers = workers;
      Trainer trainer(loop, "train", options);
      trainer.add(Keeper(snapshots, 0));
      trainer.add(support::Recorder<TorchLoop>([&](const std::string& event, SessionRunContext<TorchLoop>& context) {
        if (event == "after_run" && preempts) context.stop_handle().preempt();
      }));
      trainer.train();
      return rare.item<float>();
    })[0];
  };
  Snapshots unbroken;
  Snapshots snapshots;
  CHECK(launch(2, unbroken, false) == -0.5F);
  launch(2, snapshots, true);
  CHECK(launch(workers_after, snapshots, false) == -0.5F);
}

TEST_CASE("gradients are averaged in one buffer for each precision, and one that no worker has stays missing") {
  struct Parts : nn::Module {
    torch::Tensor both = register_parameter("both", torch::zeros({2, 2}, torch::kFloat64).t());
    torch::Tensor frozen = register_parameter("frozen", torch::zeros({5}), false);
    torch::Tensor theirs = register_parameter("theirs", torch::zeros({1}));
    torch::Tensor neither = register_parameter("neither", torch::zeros({1}));
  };
  Parts own;
  Parts other;
  const auto pattern = torch::tensor({{1.0, 2.0}, {3.0, 4.0}});
  (own.both * pattern).sum().backward();
  ((other.both * 3 * pattern).sum() + 8 * other.theirs.sum()).backward();

  std::vector<float> sent;
  average_gradients(other, [&](std::span<float> values) { sent.assign(values.begin(), values.end()); });
  CHECK(sent == std::vector<float>{3, 6, 9, 12, 8, 0, 1, 1, 0});

  struct Pair : Workers {
    int rank() const override { return 0; }
    int size() const override { return 2; }
    void average(std::span<float> values) override { join(values, {8, 0, 1, 0}); }
    void average(std::span<double> values) override { join(values, {3, 6, 9, 12, 1}); }
    static void join(std::span<float> values, const std::vector<float>& other) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = (values[i] + other.at(i)) / 2;
    }
    static void join(std::span<double> values, const std::vector<double>& other) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = (values[i] + other.at(i)) / 2;
    }
    void broadcast(std::string&, int) override { FAIL("there was a broadcast"); }
    void vote(std::span<std::int64_t>, std::optional<Seconds>) override { FAIL("there was a vote"); }
  } workers;
  average_gradients(own, workers);
  CHECK(to_string(Traits::to_host(own.both.grad())) == "[[2, 4], [6, 8]]");
  CHECK(own.theirs.grad().item<float>() == 4);
  CHECK_FALSE(own.neither.grad().defined());

  own.both.mutable_grad().fill_(0.1);
  average_gradients(own, workers);
  CHECK(own.both.grad()[0][0].item<double>() == (0.1 + 3) / 2);
}

}  // namespace torch_test
