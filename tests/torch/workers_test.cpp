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

}  // namespace torch_test
