// What changes in a libtorch training as it goes, or between its launches.
#include "torch/helpers.hpp"

namespace torch_test::relaunch {

/// Not a stock type, so it is saved through its archive.
struct DerivedAdam : optim::Adam {
  using Adam::Adam;
};

/// Three epochs of five steps. The body is frozen until the top of epoch 2, which gives it a group of its own.
struct Thawing : support::Surroundings {
  Thawing(Snapshots& snapshots, bool stock) : trainer(loop, epochs(3, 5)) {
    net.hidden->weight.set_requires_grad(false);
    const auto over = net.out->parameters();
    optimizer = stock ? std::make_unique<optim::Adam>(over, 0.1) : std::make_unique<DerivedAdam>(over, 0.1);
    track(loop, "model", net);
    track(loop, "optimizer", *optimizer);
    trainer.add(Keeper(snapshots, 4));
    trainer.add<HyperParamSetterWithFunc>({.factor = cosine_decay(20)});
    trainer.add<NonFiniteGuard>({.names = {"loss"}, .rollbacks = 1});
  }

  Outcome run() {
    for (const auto epoch : trainer.epochs()) {
      if (epoch == thaw_in) {
        CHECK(optimizer->param_groups().size() == 1);
        net.hidden->weight.set_requires_grad(true);
        auto options = std::make_unique<optim::AdamOptions>(optim::AdamOptions(0.02).weight_decay(0.5));
        optimizer->add_param_group({{net.hidden->weight}, std::move(options)});
      }
      for ([[maybe_unused]] const int batch : trainer.steps(std::vector<int>(5))) {
        net.zero_grad();
        const auto loss = (net.forward(torch::randn({4, 2})) - 1).square().mean();
        loss.backward();
        optimizer->step();
        trainer.publish("loss", ++passes == fail_in ? loss * NAN : loss);
        if (passes == preempt_in) trainer.stop_handle().preempt();
      }
    }
    return trainer.close();
  }

  int thaw_in = 2;
  int passes = 0;
  int preempt_in = 0;
  int fail_in = 0;
  Net net;
  std::unique_ptr<optim::Optimizer> optimizer;
  TorchLoop loop;
  Trainer<TorchLoop> trainer;
};

TEST_CASE("a group that is added during training survives a resume or a roll-back at any step", "[promise7]") {
  const bool stock = GENERATE(true, false);
  const auto launch = [&](Snapshots& snapshots, int preempt_in, int fail_in) {
    torch::manual_seed(1);
    Thawing job(snapshots, stock);
    job.preempt_in = preempt_in;
    job.fail_in = fail_in;
    CHECK(job.run().reason == (preempt_in > 0 ? Reason::preempted : Reason::finished));
    if (fail_in == 0) CHECK(job.log->text().find("warning") == std::string::npos);
    return saved(job.loop, StateScope::weights);
  };
  Snapshots unbroken;
  const StateDict expected = launch(unbroken, 0, 0);
  for (int step = 1; step < 15; ++step) {
    CAPTURE(stock, step);
    Snapshots preempted;
    launch(preempted, step, 0);
    CHECK(launch(preempted, 0, 0) == expected);
    Snapshots rolled_back;
    if (step > 4) CHECK(launch(rolled_back, 0, step) == expected);
  }
}

TEST_CASE("a group that a changed program adds to a half-done epoch is refused, not dropped") {
  Snapshots snapshots;
  Thawing first(snapshots, true);
  first.preempt_in = 3;
  first.run();
  Thawing second(snapshots, true);
  second.thaw_in = 1;
  CHECK_ERROR(second.run(), ValueError, "add them from the next epoch on");
}

struct Tuning {
  double decay = 0.25;
  double beta2 = 0.5;
  bool amsgrad = false;
  double rate = 0.1;
  double second_rate = 0.03;
  torch::Dtype dtype = torch::kFloat32;
  bool apply = false;
};

/// One more step. Gives the log, and the options that were in force.
std::pair<std::string, std::vector<optim::AdamWOptions>> launch(Snapshots& snapshots, const Tuning& tuning) {
  const support::Surroundings around;
  nn::Linear layer(2, 1);
  layer->to(tuning.dtype);
  const auto options =
      optim::AdamWOptions(tuning.rate).weight_decay(tuning.decay).betas({0.9, tuning.beta2}).amsgrad(tuning.amsgrad);
  optim::AdamW optimizer(std::vector{layer->weight}, options);
  TorchLoop loop;
  track(loop, "model", *layer);
  track(loop, "optimizer", optimizer);
  optimizer.add_param_group({{layer->bias}, std::make_unique<optim::AdamWOptions>(tuning.second_rate)});
  const auto train = loop.update("train", [&] {
    layer(torch::ones({1, 2}, tuning.dtype)).sum().backward();
    optimizer.step();
  });
  TrainerOptions plan = around.epochs(std::ssize(snapshots) + 1, 1);
  plan.session.apply_settings = tuning.apply;
  Trainer trainer(loop, train, plan);
  trainer.add(Keeper(snapshots, 0));
  trainer.train();
  std::vector<optim::AdamWOptions> groups;
  for (auto& group : optimizer.param_groups()) groups.push_back(static_cast<optim::AdamWOptions&>(group.options()));
  return {around.log->text(), groups};
}

TEST_CASE("an optimizer's option that changes between launches is named, and applied on request", "[promise10]") {
  Snapshots snapshots;
  launch(snapshots, {});
  CHECK(launch(snapshots, {}).first.find("optimizer") == std::string::npos);
  if (GENERATE(false, true)) {  // as the first release stored it
    std::erase_if(snapshots.back(), [](const auto& entry) { return entry.first.starts_with("tenter/run/"); });
  }
  Tuning changed{.decay = 0.125, .beta2 = 0.75, .amsgrad = true, .second_rate = 0.05};
  const auto [kept_log, kept] = launch(snapshots, changed);
  CHECK_THAT(kept_log, support::has("warning: optimizer/groups/0/weight_decay is 0.125 in the program and 0.25 in the "
                                    "checkpoint; the checkpoint's value wins, unless"));
  CHECK_THAT(kept_log, support::has("optimizer/groups/0/beta2 is 0.75 in the program and 0.5"));
  CHECK_THAT(kept_log, support::has("optimizer/groups/1/lr_ratio is 0.5 in the program and 0.3"));
  CHECK(kept[0].weight_decay() == 0.25);

  changed.apply = true;
  const auto [log, applied] = launch(snapshots, changed);
  CHECK(log.find("warning") == std::string::npos);
  CHECK(applied[0].weight_decay() == 0.125);
  CHECK(std::get<1>(applied[0].betas()) == 0.75);
  CHECK(applied[0].amsgrad());
  CHECK(applied[1].lr() == 0.05);
}

TEST_CASE("a changed rate leaves another group's as the program has it, and a changed precision is named",
          "[promise10]") {
  Snapshots snapshots;
  launch(snapshots, {});
  const auto [log, groups] = launch(snapshots, {.rate = 0.06, .dtype = torch::kBFloat16, .apply = true});
  CHECK(groups[0].lr() == 0.06);
  CHECK(groups[1].lr() == Approx(0.03));
  CHECK_THAT(log, support::has("model/dtype is BFloat16 in the program and Float in the checkpoint"));
}

/// Too long to read to its end.
struct Endless : torch::data::Dataset<Endless, std::size_t> {
  std::size_t get(std::size_t index) override { return index; }
  std::optional<std::size_t> size() const override { return std::size_t{1} << 40U; }
};

TEST_CASE("a loader with worker threads may be left early, in any way") {
  const std::string way = GENERATE("limit", "break", "roll-back", "peek");
  CAPTURE(way);
  const support::Surroundings around;
  const auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
      Endless(), torch::data::DataLoaderOptions(2).workers(2));
  if (way == "peek") CHECK(loader->begin()->front() == 0);
  Snapshots snapshots;
  std::vector<std::int64_t> seen;
  TorchLoop loop;
  track(loop, "seen", seen);
  Trainer trainer(loop, around.epochs(2, way == "break" ? std::nullopt : std::optional(3)));
  trainer.add(Keeper(snapshots, 1));
  trainer.add<NonFiniteGuard>({.names = {"loss"}, .rollbacks = 1});
  int passes = 0;
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (auto& batch : trainer.steps(*loader)) {
      seen.push_back(static_cast<std::int64_t>(batch.front()));
      trainer.publish("loss", ++passes == 2 && way == "roll-back" ? NAN : 0.0);
      if (way == "break" && passes % 3 == 0) break;
    }
  }
  CHECK(trainer.close().reason == Reason::finished);
  CHECK(seen == std::vector<std::int64_t>{0, 2, 4, 0, 2, 4});
  CHECK(loader->begin()->front() == 0);
}

TEST_CASE("a part that is thawed with train() at the top of epoch 2 is in that mode after a resume in epoch 3") {
  const auto launch = [](Snapshots& snapshots, int preempt_in) {
    torch::manual_seed(1);
    const support::Surroundings around;
    Net net;
    net.norm->eval();
    for (torch::Tensor& parameter : net.norm->parameters()) parameter.set_requires_grad(false);
    optim::SGD optimizer(net.parameters(), 0.1);
    TorchLoop loop;
    track(loop, "model", net);
    track(loop, "optimizer", optimizer);
    Trainer trainer(loop, around.epochs(3, 5));
    trainer.add(Keeper(snapshots, 0));
    int passes = 0;
    for (const auto epoch : trainer.epochs()) {
      if (epoch == 2) {
        net.norm->train();
        for (torch::Tensor& parameter : net.norm->parameters()) parameter.set_requires_grad(true);
      }
      for ([[maybe_unused]] const int batch : trainer.steps(std::vector<int>(5))) {
        net.zero_grad();
        (net.forward(torch::randn({4, 2})) - 1).square().mean().backward();
        optimizer.step();
        if (++passes == preempt_in) trainer.stop_handle().preempt();
      }
    }
    trainer.close();
    return saved(loop, StateScope::weights);
  };
  Snapshots unbroken;
  Snapshots snapshots;
  launch(snapshots, 12);
  CHECK(launch(snapshots, 0) == launch(unbroken, 0));
}

TEST_CASE("eval() for a test after the loop does not make a longer relaunch train in that mode") {
  const support::TempDir dir;
  for (const std::int64_t max_steps : {2, 4}) {
    const support::Surroundings around;
    Net net;
    TorchLoop loop;
    track(loop, "model", net);
    Trainer trainer(loop, {.session = around.options(), .max_steps = max_steps});
    trainer.add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 100}});
    for ([[maybe_unused]] const auto step : trainer.steps()) CHECK(net.norm->is_training());
    net.eval();
    CHECK(trainer.close().step == max_steps);
  }
}

}  // namespace torch_test::relaunch
