// Values, modules, optimizers and whole loops of libtorch.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>

#include "torch/helpers.hpp"

namespace torch_test {

std::string names_in(const StateDict& state) {
  std::string names;
  for (const auto& [name, tensor] : state) names += (names.empty() ? "" : " ") + name;
  return names;
}

TEST_CASE("a torch tensor goes to the host and back with every value exact") {
  const auto source = torch::tensor({{1.5, -2.0, 3.0}, {0.0, 5.0, 100.0}}, torch::kFloat64);
  const std::pair<torch::Dtype, DType> dtypes[] = {
      {torch::kFloat64, DType::float64},  {torch::kFloat32, DType::float32}, {torch::kFloat16, DType::float32},
      {torch::kBFloat16, DType::float32}, {torch::kInt64, DType::int64},     {torch::kInt32, DType::int64},
      {torch::kInt8, DType::int64},       {torch::kUInt8, DType::uint8},     {torch::kBool, DType::boolean}};
  for (const auto& [dtype, on_host] : dtypes) {
    const auto typed = (dtype == torch::kUInt8 ? source.abs() : source).to(dtype);
    for (const auto& value : {typed, typed.t(), typed[1][2], typed.slice(1, 0, 0), typed[0].expand({2, 3})}) {
      const Tensor host = Traits::to_host(value);
      CHECK(host.dtype() == on_host);
      CHECK(Traits::from_host(host).to(dtype).equal(value));
    }
  }
  CHECK(to_string(Traits::to_host(source.t())) == "[[1.5, 0], [-2, 5], [3, 100]]");
  CHECK_FALSE(Traits::to_host({}).has_value());
  CHECK_FALSE(Traits::from_host({}).defined());
  CHECK_ERROR(Traits::to_host(source.to(torch::kComplexFloat)), ValueError, "only dense tensors of real numbers");
  CHECK_ERROR(Traits::to_host(source.to_sparse()), ValueError, "only dense tensors of real numbers");
}

TEST_CASE("a fetched torch value keeps no autograd graph, and does not follow later changes") {
  TorchLoop loop;
  auto weight = torch::ones({2}, torch::requires_grad());
  loop.output("weight", [&] { return weight; });
  loop.publish("loss", weight.sum());
  loop.publish("number", 0.25);
  const auto results = Session(loop).run({"weight", "loss", "number"});
  weight.detach().zero_();
  CHECK(to_string(results.tensor("weight")) == "[1, 1]");
  CHECK_FALSE(results["loss"].requires_grad());
  CHECK(results.scalar("number") == 0.25);
}

TEST_CASE("no torch value goes to the host unless a hook reads it", "[promise1]") {
  support::Surroundings around;
  TorchLoop loop;
  Trainer trainer(loop, around.epochs(1, {}));
  trainer.add(support::Recorder<TorchLoop>()).args = {"loss"};
  // A tensor on the meta device has no elements, so any copy to the host throws.
  const auto elsewhere = torch::empty({3}, torch::kMeta);
  CHECK_THROWS(Traits::to_host(elsewhere));
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (const int factor : trainer.steps(std::vector{1, 2})) trainer.publish("loss", elsewhere * factor);
  }
  CHECK(trainer.close().step == 2);
}

TEST_CASE("a module's weights have PyTorch's names and dtypes, and are saved without a copy") {
  Net net;
  TorchLoop loop;
  track(loop, "model", net);
  net.forward(torch::randn({3, 2})).sum().backward();
  StateDict weights;
  loop.save(weights, StateScope::weights);
  CHECK(names_in(weights) ==
        "hidden.weight norm.bias norm.num_batches_tracked norm.running_mean norm.running_var norm.weight out.bias "
        "out.weight");
  CHECK(weights.at("norm.num_batches_tracked") == Tensor(1));
  CHECK(weights.at("hidden.weight").values<float>().data() == net.hidden->weight.data_ptr<float>());
}

TEST_CASE("a weights file restores half-precision and channels-last modules exactly, in place") {
  const support::TempDir folder;
  const torch::Dtype dtype = GENERATE(torch::kFloat16, torch::kBFloat16, torch::kFloat64);
  nn::Conv2d convs[] = {nn::Conv2d(3, 2, 2), nn::Conv2d(3, 2, 2)};
  TorchLoop loops[2];
  for (const int i : {0, 1}) {
    convs[i]->to(dtype);
    convs[i]->weight.set_data(convs[i]->weight.contiguous(torch::MemoryFormat::ChannelsLast));
    track(loops[i], "model", *convs[i]);
  }
  const void* memory = convs[1]->weight.data_ptr();
  save_weights(loops[0], folder / "weights.safetensors");
  CHECK(load_weights(loops[1], folder / "weights.safetensors").loaded.size() == 2);
  CHECK(convs[1]->weight.equal(convs[0]->weight));
  CHECK(convs[1]->weight.scalar_type() == dtype);
  CHECK(convs[1]->weight.data_ptr() == memory);
  CHECK_FALSE(convs[1]->weight.is_contiguous());
}

TEST_CASE("two modules with the same names need a prefix, and are told so at once", "[promise8]") {
  Net generator;
  Net critic;
  TorchLoop loop;
  track(loop, "generator", generator);
  CHECK_ERROR(track(loop, "critic", critic), ValueError, "both have an entry 'hidden.weight'; give one a prefix");
  track(loop, "critic", critic, {.prefix = "critic."});
  CHECK(saved(loop, StateScope::weights).contains("critic.hidden.weight"));
}

TEST_CASE("a module of another shape is refused, and left as it was") {
  nn::Linear small(2, 3);
  nn::Linear large(2, 4);
  TorchLoop from;
  TorchLoop to;
  track(from, "model", *small);
  track(to, "model", *large);
  const StateDict before = saved(to);
  CHECK_ERROR(to.load(saved(from), StateScope::all), ValueError,
              "'model': 'weight' is float32 [4, 2], but was saved as float32 [3, 2]");
  CHECK(saved(to) == before);
}

TEST_CASE("gradients are part of a checkpoint unless they are left out") {
  nn::Linear layer(2, 1);
  TorchLoop with;
  TorchLoop without;
  track(with, "model", *layer);
  track(without, "model", *layer, {.gradients = false});
  const StateDict before = saved(with);
  layer(torch::ones({1, 2})).sum().backward();
  CHECK(to_string(saved(with).at("model/gradients/weight")) == "[[1, 1]]");
  CHECK(names_in(saved(without)) == "bias torch/generator weight");
  with.load(before, StateScope::all);
  CHECK_FALSE(layer->weight.grad().defined());
}

TEST_CASE("a tensor and a generator of the user's are tracked") {
  auto average = torch::ones({2});
  const auto generator = at::detail::createCPUGenerator(3);
  torch::Tensor undefined;
  TorchLoop loop;
  track(loop, "average", average);
  track(loop, "noise", generator);
  CHECK_ERROR(track(loop, "later", undefined), ValueError, "undefined");
  const StateDict state = saved(loop);
  average = torch::randn({2}, generator);
  const auto drawn = average.clone();
  loop.load(state, StateScope::all);
  CHECK(average.equal(torch::ones({2})));
  CHECK(torch::randn({2}, generator).equal(drawn));
}

// Optimizers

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

TEST_CASE("a new optimizer goes on with the saved one's state and options", "[scenario4]") {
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

TEST_CASE("an optimizer's state is filed by position, and a missing or different one is an error", "[scenario4]") {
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

// Whole loops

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

TEST_CASE("a libtorch loop resumes exactly after any batch, and no sample repeats or is lost",
          "[scenario29][promise7]") {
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

TEST_CASE("evaluating a libtorch model leaves no trace", "[scenario30][promise5]") {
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

// Several workers

TEST_CASE("gradients are averaged in one buffer, and one that no worker has stays missing") {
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
    explicit Pair(const std::vector<float>& other) : other(other) {}
    int rank() const override { return 0; }
    int size() const override { return 2; }
    void average(std::span<float> values) override {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = (values[i] + other.at(i)) / 2;
    }
    void average(std::span<double>) override { FAIL("doubles were sent"); }
    void broadcast(std::string&, int) override { FAIL("there was a broadcast"); }
    void vote(std::span<std::int64_t>, std::optional<Seconds>) override { FAIL("there was a vote"); }
    const std::vector<float>& other;
  } workers(sent);
  average_gradients(own, workers);
  CHECK(to_string(Traits::to_host(own.both.grad())) == "[[2, 4], [6, 8]]");
  CHECK(own.theirs.grad().item<float>() == 4);
  CHECK_FALSE(own.neither.grad().defined());
}

}  // namespace torch_test
