// The stock pieces together on a bf16 model: on the CPU, on a simulated GPU, and on a real one where there is one.
#include "torch/helpers.hpp"
#include "torch/simulated_gpu.hpp"

namespace torch_test::pieces {

Example point(ExampleRequest request) {
  const auto x = static_cast<float>(request.random.uniform());
  return {{"x", Tensor::of<float>({2}, {x, 1 - x})}, {"y", x > 0.5F ? 1 : 0}};
}

/// Forty updates of two batches each, with dropout, an average, a target network, scores and the three best.
struct Job : support::Surroundings {
  Job(const std::filesystem::path& logdir, torch::Device device, std::int64_t seed = 1)
      : seeded(seed), device(device), trainer(loop, "train", {.session = options(), .max_steps = 40}) {
    for (Net* each : {&net, &target}) each->to(device, torch::kBFloat16);
    for (Net* each : {&net, &target})
      each->norm->num_batches_tracked.set_data(torch::zeros({}, torch::kInt64).to(device));
    track(loop, "model", net, {.prefix = "online."});
    track(loop, "target", target, {.prefix = "target."});
    track(loop, "optimizer", optimizer);
    track(loop, "passes", passes);
    loop.output("loss");
    loop.output("logit", [this] { return logits(); });
    loop.update("train", [this] { return pass(); });
    const Every every{.steps = 10};
    trainer.add<Loader>(
        {.example = point, .examples = 100, .size = 8, .shuffle = true, .drop_last = true, .threads = 2});
    trainer.add<WeightAverage>({.decay = 0.9});
    trainer.add<TargetNetwork>({.from = "online", .to = "target", .rate = 0.01});
    trainer.add<InferenceRunner>({.input = LoaderOptions{.example = point, .examples = 50, .size = 16},
                                  .names = {"logit"},
                                  .every = every,
                                  .scores = {RocAuc({.scores = "logit", .labels = "y", .name = "auc"})}});
    trainer.add<MaxSaver>(
        {.logdir = logdir, .metric = "validation/logit", .keep = 3, .background = true, .prefix = "online"});
    trainer.add<NonFiniteGuard>({.names = {"loss"}, .every = {.steps = 5}});
    add_defaults(
        trainer,
        {.logdir = logdir, .summary_every = every, .checkpoint_every = every, .signals = {}, .background = true});
  }

  torch::Tensor logits() {
    return net.forward(loop.value(x).to(device, torch::kBFloat16)).squeeze(1).to(torch::kFloat32);
  }

  int pass() {
    reads_before[passes] = simulated_gpu::reads;
    const auto loss = torch::binary_cross_entropy_with_logits(logits(), loop.value(y).to(device, torch::kFloat32));
    loss.backward();
    loop.publish("loss", loss);
    if (++passes == preempt_after) trainer.stop_handle().preempt();
    if (passes % 2 == 1) return 0;
    optimizer.step();
    optimizer.zero_grad();
    return 1;
  }

  struct Seeded {
    explicit Seeded(std::int64_t seed) {
      torch::manual_seed(seed);
      simulated_gpu::generator().set_current_seed(seed);
    }
  } seeded;
  torch::Device device;
  int passes = 0;
  int preempt_after = 0;
  std::map<int, simulated_gpu::Reads> reads_before;
  Net net;
  Net target;
  optim::AdamW optimizer{net.parameters(), 0.05};
  TorchLoop loop;
  TorchLoop::Node x = loop.input("x");
  TorchLoop::Node y = loop.input("y");
  Trainer<TorchLoop> trainer;
};

std::map<std::string, StateDict> results_in(const std::filesystem::path& logdir) {
  std::map<std::string, StateDict> files{{"last", read_checkpoint(logdir / "checkpoints/step-40.safetensors")}};
  for (const auto& entry : std::filesystem::directory_iterator(logdir)) {
    if (entry.path().extension() == ".safetensors") files[entry.path().filename()] = read_safetensors(entry.path());
  }
  return files;
}

void check_exact_resume(torch::Device device) {
  const support::TempDir folder;
  Job unbroken(folder / "unbroken", device);
  REQUIRE(unbroken.trainer.train().reason == Reason::finished);
  CHECK(unbroken.log->text().find("warning") == std::string::npos);
  CHECK(unbroken.trainer.metrics().latest("validation/auc")->value > 0.9);
  const auto expected = results_in(folder / "unbroken");
  CHECK(expected.size() == 4);

  for (const int passes : {1, 20, 47}) {  // the odd ones are amid an accumulation
    Job job(folder / "broken", device, passes);
    job.preempt_after = passes;
    CHECK(job.trainer.train().reason == Reason::preempted);
  }
  CHECK(Job(folder / "broken", device, 99).trainer.train().reason == Reason::finished);
  for (const auto& [file, tensors] : results_in(folder / "broken")) {
    for (const auto& [name, tensor] : tensors) {
      CAPTURE(file, name);
      CHECK(tensor == expected.at(file).at(name));
    }
  }

  const auto last = folder / "broken/checkpoints/step-40.safetensors";
  CHECK(dtype_in(last, "online.out.weight") == "BF16");
  CHECK(dtype_in(last, "optimizer/state/0/exp_avg") == "BF16");
  CHECK(dtype_in(last, "tenter/hooks/WeightAverage::average/online.out.weight") == "F32");
  CHECK(dtype_in(folder / "broken/max-validation-logit.safetensors", "out.weight") == "BF16");
}

TEST_CASE("a bf16 model resumes exactly among the stock pieces", "[promise7]") { check_exact_resume(torch::kCPU); }

TEST_CASE("it does so on a simulated GPU", "[promise7]") { check_exact_resume(simulated_gpu::open()); }

TEST_CASE("it does so on CUDA", "[.cuda]") {
  if (!torch::cuda::is_available()) {
    WARN("there is no GPU");
    return;
  }
  at::globalContext().setDeterministicAlgorithms(true, false);
  check_exact_resume(torch::kCUDA);
}

TEST_CASE("a GPU is read only when something is due, and for the guard that is two numbers", "[promise1]") {
  const support::TempDir folder;
  Job job(folder.path(), simulated_gpu::open());
  job.trainer.train();
  for (int pass = 1; pass < 80; ++pass) {
    CAPTURE(pass);
    const auto& [before, after] = std::pair(job.reads_before.at(pass - 1), job.reads_before.at(pass));
    if (pass % 20 == 0) {
      CHECK(after.bytes > before.bytes + 100);
    } else {
      CHECK(after.count - before.count == (pass % 10 == 0 || pass % 12 == 0 ? 2 : 0));  // its period, and each epoch
      CHECK(after.bytes - before.bytes <= 8);
    }
  }
}

TEST_CASE("an average and a soft update of bf16 weights do not round their small moves away") {
  const torch::Device device = GENERATE(torch::Device(torch::kCPU), simulated_gpu::open());
  torch::Tensor weight = torch::ones({2}, torch::kBFloat16).to(device);
  torch::Tensor target = torch::zeros_like(weight);
  TorchLoop loop;
  track(loop, "online", weight);
  track(loop, "target", target);
  Trainer trainer(loop, {.session = support::Surroundings().options(), .max_steps = 1001});
  const auto& average = trainer.add<WeightAverage>({.decay = 0.999, .at_end = false});
  trainer.add<TargetNetwork>({.from = "online", .to = "target", .rate = 0.001});
  for (const auto step : trainer.steps()) weight.fill_(step == 1 ? 1 : 2);
  trainer.close();
  const double expected = 2 - std::pow(0.999, 1000);
  CHECK(average.weights().at("online").at(0) == Approx(expected).epsilon(1e-4));
  CHECK(target[0].item<double>() == Approx(expected).epsilon(0.004));
}

TEST_CASE("the best file of a model and a moving average of its own loads as the one that was scored") {
  const support::TempDir folder;
  const support::Surroundings around;
  nn::Linear model(1, 1);
  nn::Linear average(1, 1);
  TorchLoop loop;
  track(loop, "model", *model);
  track(loop, "average", *average, {.prefix = "ema."});
  Trainer trainer(loop, {.session = around.options(), .max_steps = 1});
  const std::string prefix = GENERATE("", "ema.", "ema");
  const auto& saver = trainer.add<MinSaver>({.logdir = folder.path(), .metric = "error", .prefix = prefix});
  for ([[maybe_unused]] const auto step : trainer.steps()) trainer.metrics().scalar("error", 1);
  trainer.close();

  nn::Linear loaded(1, 1);
  TorchLoop plain;
  track(plain, "model", *loaded);
  CHECK(load_weights(plain, saver.path(), {.allow_unused = true}).unused.size() == (prefix.empty() ? 2 : 0));
  CHECK(loaded->weight.equal(prefix.empty() ? model->weight : average->weight));
  CHECK((around.log->text().find("keep that alone with .prefix = \"ema.\"") != std::string::npos) == prefix.empty());
}

}  // namespace torch_test::pieces
