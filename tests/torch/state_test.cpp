// State as libtorch programs have it: tensors that grow, schedulers, TorchScript, and mixed precision.
#include <torch/script.h>

#include "torch/helpers.hpp"
#include "torch/simulated_gpu.hpp"

namespace torch_test::any_state {

/// A program makes `steps(prepare_and_step)`, and gives a number.
struct Launch {
  void steps(const std::function<void(std::int64_t)>& step, const std::function<void(Trainer<TorchLoop>&)>& add = {}) {
    Trainer trainer(loop, {.session = around.options(), .max_steps = 10});
    trainer.add(Keeper(snapshots, 3));
    if (add) add(trainer);
    for (const auto number : trainer.steps()) {
      step(number);
      if (number == preempt_at) trainer.stop_handle().preempt();
    }
    CHECK(trainer.close().reason != Reason::diverged);
  }

  Snapshots& snapshots;
  std::int64_t preempt_at;
  support::Surroundings around{};
  TorchLoop loop{};
};

void check_resumes(const std::function<double(Launch&)>& program) {
  const auto launch = [&](Snapshots& snapshots, std::int64_t preempt_at) {
    torch::manual_seed(0);
    Launch own{snapshots, preempt_at};
    return program(own);
  };
  Snapshots whole;
  Snapshots broken;
  for (const std::int64_t step : {2, 5, 7}) launch(broken, step);
  CHECK(launch(broken, -1) == launch(whole, -1));
}

void descend(optim::Optimizer& optimizer, const torch::Tensor& loss) {
  optimizer.zero_grad();
  loss.backward();
  optimizer.step();
}

TEST_CASE("a tensor that is replaced by a larger one resumes and rolls back, bound to its optimizer") {
  check_resumes([](Launch& launch) {
    torch::Tensor points = torch::ones({2}).requires_grad_();
    torch::Tensor late;
    optim::Adam adam(std::vector{points}, 0.1);
    track(launch.loop, "adam", adam);
    track(launch.loop, "points", points);
    track(launch.loop, "late", late, StateScope::all);
    bool has_rolled_back = launch.snapshots.empty() == (launch.preempt_at < 0);
    const auto add = [&](Trainer<TorchLoop>& trainer) {
      trainer.add<CallbackFactory>({.trigger_step = [&](SessionRunContext<TorchLoop>& context) {
        if (context.step() == 8 && launch.preempt_at < 0 && !std::exchange(has_rolled_back, true))
          context.request_rollback();
      }});
    };
    launch.steps(
        [&](std::int64_t step) {
          descend(adam, points.square().sum());
          late = late.defined() ? late + points.detach().sum() : torch::zeros({}, torch::kFloat16);
          if (step % 4 != 0) return;
          auto state = std::move(adam.state().at(points.unsafeGetTensorImpl()));
          adam.state().erase(points.unsafeGetTensorImpl());
          auto& moments = static_cast<optim::AdamParamState&>(*state);
          moments.exp_avg(torch::cat({moments.exp_avg(), torch::zeros(1)}));
          moments.exp_avg_sq(torch::cat({moments.exp_avg_sq(), torch::zeros(1)}));
          points = torch::cat({points.detach(), torch::ones(1)}).requires_grad_();
          adam.param_groups()[0].params()[0] = points;
          adam.state()[points.unsafeGetTensorImpl()] = std::move(state);
        },
        add);
    return points.sum().item<double>() + late.item<double>();
  });
}

TEST_CASE("schedulers, an optimizer's other parameters, and tensors in containers resume") {
  check_resumes([](Launch& launch) {
    nn::Linear model(2, 1);
    const torch::Tensor temperature = torch::ones({}).requires_grad_();
    optim::SGD sgd(std::vector{model->weight, temperature}, 0.02);
    optim::StepLR by_steps(sgd, 4, 0.5);
    optim::ReduceLROnPlateauScheduler on_plateau(sgd, optim::ReduceLROnPlateauScheduler::min, 0.5F, 2);
    std::vector<torch::Tensor> seen;
    track(launch.loop, "model", model);
    track(launch.loop, "sgd", sgd);
    track(launch.loop, "by_steps", by_steps);
    track(launch.loop, "on_plateau", on_plateau);
    track(launch.loop, "seen", seen);
    launch.steps([&](std::int64_t) {
      seen.push_back(torch::randn({2}));
      descend(sgd, (model(torch::stack(seen)) * temperature - 5).square().mean());
      by_steps.step();
      on_plateau.step(1);
    });
    CHECK_ERROR(launch.loop.require_known_weights(), ValueError, "'sgd/other_parameters' may be a weight");
    return temperature.item<double>();
  });
}

TEST_CASE("a TorchScript module resumes and is evaluated in eval mode, also tensor by tensor") {
  const bool as_a_whole = GENERATE(true, false);
  check_resumes([&](Launch& launch) {
    torch::jit::Module module("Net");
    module.register_attribute("training", c10::BoolType::get(), true);
    module.register_parameter("a", torch::ones(2), false);
    module.register_parameter("b", torch::ones(3), false);
    if (as_a_whole) track(launch.loop, "model", module);
    for (auto each : module.named_parameters()) {
      if (!as_a_whole) track(launch.loop, each.name, each.value);
    }
    launch.steps([&](std::int64_t) {
      for (const auto& parameter : module.parameters()) parameter.add_(torch::rand({}));
      CHECK(module.is_training());
      const auto scope = launch.loop.evaluation_scope();
      CHECK(module.is_training() != as_a_whole);
    });
    return (module.attr("a").toTensor().sum() + module.attr("b").toTensor().sum()).item<double>();
  });
}

TEST_CASE("autocast with a loss scale trains and resumes, with overflows and evaluations") {
  check_resumes([](Launch& launch) {
    nn::Linear model(4, 1);
    optim::SGD sgd(model->parameters(), 0.1);
    torch::Tensor scale = torch::full({1}, 8192.0);
    torch::Tensor good_steps = torch::zeros({1}, torch::kInt32);
    track(launch.loop, "model", model);
    track(launch.loop, "sgd", sgd);
    track(launch.loop, "scale", scale, StateScope::all);
    track(launch.loop, "good_steps", good_steps, StateScope::all);
    const auto loss = [&] { return (model(torch::randn({8, 4})).to(torch::kFloat32) - 3).square().mean(); };
    const at::ScalarType usual = at::autocast::get_autocast_dtype(at::kCPU);
    at::autocast::set_autocast_dtype(at::kCPU, at::kHalf);
    at::autocast::set_autocast_enabled(at::kCPU, true);
    const auto add = [&](Trainer<TorchLoop>& trainer) {
      trainer.add<NonFiniteGuard>({.every = {.steps = 1}});
      if (launch.preempt_at > 0) trainer.add<PeriodicEvalHook>({.function = [&] { loss(); }, .every = {.steps = 1}});
    };
    launch.steps(
        [&](std::int64_t) {
          sgd.zero_grad();
          (loss() * scale).sum().backward();
          torch::Tensor overflowed = torch::zeros({1});
          at::_amp_foreach_non_finite_check_and_unscale_({model->weight.grad(), model->bias.grad()}, overflowed,
                                                         scale.reciprocal());
          if (overflowed.item<float>() == 0) sgd.step();
          at::_amp_update_scale_(scale, good_steps, overflowed, 2, 0.5, 2);
          at::autocast::clear_cache();
        },
        add);
    at::autocast::set_autocast_enabled(at::kCPU, false);
    at::autocast::set_autocast_dtype(at::kCPU, usual);
    if (launch.preempt_at < 0) CHECK((model->bias.item<double>() > 1 && scale.item<double>() < 8192 * 32));
    return model->bias.item<double>();
  });
}

TEST_CASE("gradients that wait resume: sparse ones, a leaf's, and views of one buffer") {
  check_resumes([](Launch& launch) {
    nn::Embedding table(nn::EmbeddingOptions(4, 1).sparse(true));
    table->register_buffer("mask", torch::ones({3}).expand({2, 3}));
    torch::Tensor leaf = torch::ones({2}).requires_grad_();
    const torch::Tensor flat = torch::zeros({2});
    leaf.mutable_grad() = flat.narrow(0, 0, 2);
    optim::SGD sgd(std::vector{table->weight, leaf}, 0.1);
    track(launch.loop, "table", table);
    track(launch.loop, "leaf", leaf);
    track(launch.loop, "sgd", sgd);
    launch.steps([&](std::int64_t step) {
      (table(torch::tensor({step % 4})).sum() + leaf.sum()).backward();
      if (step % 4 != 0) return;
      sgd.step();
      table->zero_grad();
      flat.zero_();
    });
    return (table->weight.sum() + leaf.sum()).item<double>();
  });
}

TEST_CASE("a tensor on a device brings that device's generator along") {
  check_resumes([](Launch& launch) {
    const torch::Device device = simulated_gpu::open();
    simulated_gpu::generator().set_current_seed(3);
    torch::Tensor sum = torch::zeros({2}).to(device);
    track(launch.loop, "sum", sum);
    launch.steps([&](std::int64_t) { sum += torch::rand({2}, torch::device(device)); });
    return sum.cpu().sum().item<double>();
  });
}

}  // namespace torch_test::any_state
