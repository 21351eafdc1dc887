// The state, options and learning rates of libtorch's optimizers.
#include <memory>
#include <string>
#include <vector>

#include "torch/helpers.hpp"

namespace torch_test {

/// Sign descent with a step count, which it saves by itself.
struct OwnOptimizer : optim::SGD {
  using SGD::SGD;
  torch::Tensor step(LossClosure closure) override {
    auto loss = closure();
    const torch::NoGradGuard no_grad;
    steps += 1;
    for (auto& group : param_groups()) {
      for (auto& parameter : group.params()) parameter -= group.options().get_lr() * parameter.grad().sign() / steps;
    }
    return loss;
  }
  void save(torch::serialize::OutputArchive& archive) const override { archive.write("steps", steps, true); }
  void load(torch::serialize::InputArchive& archive) override { archive.read("steps", steps, true); }
  torch::Tensor steps = torch::zeros({});
};

/// With `tuned`, its options are not the defaults.
std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& kind, const std::vector<torch::Tensor>& over,
                                                 bool tuned) {
  const double rate = tuned ? 0.001 : 0.1;
  const auto pick = [&]<class Options>(const Options& options) { return tuned ? options : Options(rate); };
  const auto adam = [](auto options) { return options.betas({0.8, 0.9}).eps(0.1).weight_decay(0.2).amsgrad(true); };
  if (kind == "SGD") {
    return std::make_unique<optim::SGD>(over,
                                        pick(optim::SGDOptions(rate).momentum(0.9).nesterov(true).weight_decay(1)));
  }
  if (kind == "Adam") return std::make_unique<optim::Adam>(over, pick(adam(optim::AdamOptions(rate))));
  if (kind == "AdamW") return std::make_unique<optim::AdamW>(over, pick(adam(optim::AdamWOptions(rate))));
  if (kind == "RMSprop") {
    return std::make_unique<optim::RMSprop>(
        over, pick(optim::RMSpropOptions(rate).alpha(0.5).eps(0.1).momentum(0.5).centered(true)));
  }
  if (kind == "Adagrad") return std::make_unique<optim::Adagrad>(over, pick(optim::AdagradOptions(rate).lr_decay(0.5)));
  if (kind == "LBFGS") return std::make_unique<optim::LBFGS>(over, pick(optim::LBFGSOptions(rate).max_iter(2)));
  return std::make_unique<OwnOptimizer>(over, pick(optim::SGDOptions(rate)));
}

struct Fit {
  Fit(const std::string& kind, bool tuned) : optimizer(make_optimizer(kind, layer->parameters(), tuned)) {
    track(loop, "model", *layer);
    track(loop, "optimizer", *optimizer);
  }
  void steps(int count) {
    const auto closure = [&] {
      optimizer->zero_grad();
      auto loss = (layer(torch::eye(3)) - 1).pow(4).sum();
      loss.backward();
      return loss;
    };
    for (int i = 0; i < count; ++i) optimizer->step(closure);
  }

  nn::Linear layer{3, 2};
  std::unique_ptr<optim::Optimizer> optimizer;
  TorchLoop loop;
};

TEST_CASE("a new optimizer goes on with the saved one's state and options") {
  const std::string kind = GENERATE("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "LBFGS", "own");
  const int steps_before = GENERATE(0, 2);
  CAPTURE(kind, steps_before);
  Fit first(kind, true);
  Fit second(kind, false);
  first.steps(steps_before);
  second.steps(1);
  second.loop.load(saved(first.loop), StateScope::all);
  CHECK(second.loop.parameter("learning_rate") == 0.001);
  first.steps(3);
  second.steps(3);
  CHECK(saved(second.loop, StateScope::weights) == saved(first.loop, StateScope::weights));
}

TEST_CASE("an optimizer's state is filed by position, and a missing or different one is an error") {
  Fit adam("Adam", false);
  adam.steps(1);
  StateDict state = saved(adam.loop);
  CHECK(state.at("optimizer/state/1/exp_avg").shape() == Shape{2});
  CHECK(state.at("optimizer/state/1/step") == Tensor(1));
  CHECK_ERROR(Fit("SGD", false).loop.load(state, StateScope::all), ValueError,
              "it is SGD over 2 parameters, but was saved as Adam over 2 parameters");
  std::erase_if(state, [](const auto& entry) { return entry.first.starts_with("optimizer"); });
  CHECK_ERROR(adam.loop.load(state, StateScope::all), NotFoundError, "no entry 'optimizer'");
}

TEST_CASE("an optimizer that saves nothing is refused") {
  struct Forgetful : optim::Optimizer {
    using Optimizer::Optimizer;
    torch::Tensor step(LossClosure) override { return {}; }
  };
  Forgetful optimizer(std::vector{torch::ones({1}, torch::requires_grad())}, std::make_unique<optim::SGDOptions>(0.1));
  TorchLoop loop;
  CHECK_ERROR(track(loop, "optimizer", optimizer), ValueError, "its save() writes nothing");
}

struct Groups {
  explicit Groups(const std::vector<double>& rates) {
    for (const double rate : rates) {
      optimizer.add_param_group(
          {{torch::ones({1}, torch::requires_grad())}, std::make_unique<optim::SGDOptions>(rate)});
    }
    track(loop, "optimizer", optimizer);
  }
  std::vector<double> rates() const {
    std::vector<double> rates;
    for (const auto& group : optimizer.param_groups()) rates.push_back(group.options().get_lr());
    return rates;
  }
  optim::SGD optimizer{std::vector<optim::OptimizerParamGroup>(), 1.0};
  TorchLoop loop;
};

TEST_CASE("the learning rate scales each group's base rate, also from zero and after a resume") {
  Groups first({0, 0.5, 0.125});
  CHECK(first.loop.parameter("learning_rate") == 0.5);
  first.loop.set_parameter("learning_rate", 0.25);
  CHECK(first.rates() == std::vector{0.0, 0.25, 0.0625});
  first.loop.set_parameter("learning_rate", 0);
  CHECK(first.loop.parameter("learning_rate") == 0);

  Groups second({1, 1, 1});
  second.loop.load(saved(first.loop), StateScope::all);
  second.loop.set_parameter("learning_rate", 1);
  CHECK(second.rates() == std::vector{0.0, 1.0, 0.25});
}

TEST_CASE("a second optimizer's rate goes by its name") {
  Groups groups({0.5});
  optim::Adam critic(std::vector{torch::ones({1}, torch::requires_grad())}, 0.25);
  track(groups.loop, "critic", critic);
  groups.loop.set_parameter("critic/learning_rate", 0.125);
  CHECK(critic.param_groups()[0].options().get_lr() == 0.125);
  CHECK(groups.rates() == std::vector{0.5});
}

}  // namespace torch_test
