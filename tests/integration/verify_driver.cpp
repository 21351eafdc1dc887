// Small trainings for the tests of the `tenter` command: verify_driver PROGRAM LOGDIR [NAME=VALUE...].
// `skip=NAME` leaves one `track` line out, so that no line needs a build of its own.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <tenter/tenter.hpp>
#include <vector>

using namespace tenter;

namespace {

class Setup {
 public:
  Setup(int argc, char** argv) : logdir(argv[2]) {
    for (int i = 3; i < argc; ++i) {
      const std::string word = argv[i];
      values_[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    }
  }

  std::string text(const std::string& name) const { return values_.contains(name) ? values_.at(name) : ""; }
  double number(const std::string& name, double otherwise = 0) const {
    return values_.contains(name) ? std::stod(values_.at(name)) : otherwise;
  }
  std::int64_t count(const std::string& name, double otherwise = 0) const {
    return std::llround(number(name, otherwise));
  }

  /// Whether to track this object. The name is printed, so that the test can find every line.
  bool tracks(const std::string& name) const {
    fmt::print("tracks {}\n", name);
    return name != text("skip");
  }

  std::filesystem::path logdir;

 private:
  std::map<std::string, std::string> values_;
};

/// Stands for a tracker: it must not be opened in a rehearsal.
struct RemoteSink : SessionRunHook<Loop<>> {
  void declare(Declarations& declarations) override { declarations.role(Role::sink, "tracker"); }
  void begin(SessionRunContext<Loop<>>&) override {
    if (is_rehearsal()) throw StateError("the tracker was opened");
  }
};

void add_pieces(Trainer<Loop<>>& trainer, const Setup& setup) {
  if (setup.text("pieces") == "none") return;
  if (setup.text("pieces") == "by_hand") {
    trainer.add<ModelSaver>({.logdir = setup.logdir});
    trainer.add<JsonLinesSink>({.logdir = setup.logdir});
    trainer.add<MinSaver>({.logdir = setup.logdir, .metric = "epoch_loss"});
    trainer.add(RemoteSink());
    return;
  }
  record_hparams(trainer, {{"rate", setup.number("rate", 0.05)}, {"note", setup.text("note")}});
  add_defaults(trainer, {.logdir = setup.logdir, .summary_every = {.steps = 2}, .keep = 0});
}

/// A line is fitted by descent with momentum, with shuffling, noise, accumulation and a scheduler of its own.
int descent(const Setup& setup) {
  std::vector<double> weights{0, 0};
  std::vector<double> velocity{0, 0};
  std::vector<double> gradient{0, 0};
  std::vector<int> order(30);
  std::iota(order.begin(), order.end(), 0);
  std::random_device entropy;
  std::mt19937 shuffler(setup.count("unseeded") ? entropy() : 1);
  std::mt19937 noise(2);
  std::int64_t updates = 0;
  double loss_sum = 0;

  Loop<> loop;
  if (setup.tracks("weights")) track(loop, "weights", weights, StateScope::weights);
  if (setup.tracks("velocity")) track(loop, "velocity", velocity, StateScope::all);
  if (setup.tracks("gradient")) track(loop, "gradient", gradient, StateScope::all);
  if (setup.tracks("order")) track(loop, "order", order, StateScope::random);
  if (setup.tracks("shuffler")) track(loop, "shuffler", shuffler);
  if (setup.tracks("noise")) track(loop, "noise", noise);
  if (setup.tracks("updates")) track(loop, "updates", updates, StateScope::all);
  if (setup.tracks("loss_sum")) track(loop, "loss_sum", loss_sum, StateScope::all);
  Trainer trainer(loop, {.max_epoch = setup.count("epochs", 4)});
  add_pieces(trainer, setup);

  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    std::shuffle(order.begin(), order.end(), shuffler);
    loss_sum = 0;
    for (const int example : trainer.steps(order)) {
      if (setup.count("kill_at", -1) == trainer.step()) std::raise(SIGKILL);
      Clock().sleep_for(Seconds(setup.number("sleep")));
      const double x = example / 15.0 - 1;
      const double error = weights[0] * x + weights[1] - (3 * x - 1) + static_cast<double>(noise() % 100) / 1000;
      gradient[0] += error * x * (1 + setup.number("rounding") * (entropy() % 1000) / 1000);
      gradient[1] += error;
      loss_sum += error * error;
      trainer.publish("loss", error * error);
      if (setup.count("stopwatch")) trainer.publish("stopwatch", Clock().now().count());
      if (trainer.local_step() % 2 == 0) {
        trainer.hold_step();
        continue;
      }
      const double rate = setup.number("rate", 0.05) / (1 + static_cast<double>(updates++) / 20);
      for (const int i : {0, 1}) {
        velocity[i] = 0.8 * velocity[i] + std::exchange(gradient[i], 0);
        weights[i] -= rate * velocity[i];
      }
    }
    trainer.metrics().scalar("epoch_loss", loss_sum / 30);
    if (!setup.text("tag").empty()) trainer.metrics().scalar(setup.text("tag"), loss_sum);
    if (setup.count("export"))
      write_safetensors(setup.logdir / "export.safetensors", {{"w", Tensor::of({2}, weights)}});
  }
  const Outcome outcome = trainer.close();
  if (is_rehearsal()) std::abort();  // the code below the loop must not run
  fmt::print("result {} {} {}\n", weights[0], weights[1], trainer.metrics().latest("epoch_loss")->value);
  return outcome.exit_code();
}

/// Learns from a replay buffer beside a graph, as examples/dqn does.
int replay(const Setup& setup) {
  Graph graph;
  const Node x = graph.placeholder<double>("x", {-1, 1});
  const Node loss = named(mean(square(dense(x, 1, "line") - 2 * x)), "loss");
  const Node train_op = Adam({.learning_rate = 0.05}).minimize(loss);
  std::mt19937 random(0);
  double position = 0;
  std::vector<double> buffer;

  const auto act_and_learn = [&](StepContext<>& context) {
    position = 0.9 * position + static_cast<double>(random() % 100) / 100 - 0.5;
    buffer.push_back(position);
    context.run_with_hooks(train_op, {{x, Tensor::of<double>({1, 1}, {buffer[random() % buffer.size()]})}});
    if (setup.count("kill_at", -1) == context.step()) std::raise(SIGKILL);
  };
  Trainer trainer(graph, act_and_learn, {.max_steps = 60});
  if (setup.tracks("random")) track(trainer, "random", random);
  if (setup.tracks("position")) track(trainer, "position", position);
  if (setup.tracks("buffer")) track(trainer, "buffer", buffer);
  add_defaults(trainer, {.logdir = setup.logdir, .checkpoint_every = {.steps = 7}});
  const Outcome outcome = trainer.train();
  fmt::print("result {}\n", trainer.metrics().latest("loss")->value);
  return outcome.exit_code();
}

/// Simulated annealing by steps alone. `scratch` is written before it is read, so it need not be tracked.
int annealing(const Setup& setup) {
  double point = 3;
  double temperature = 1;
  double scratch = 0;
  std::mt19937 random(0);
  std::normal_distribution<double> jump;

  Loop<> loop;
  if (setup.tracks("point")) track(loop, "point", point, StateScope::weights);
  if (setup.tracks("temperature")) track(loop, "temperature", temperature, StateScope::all);
  if (setup.tracks("scratch")) track(loop, "scratch", scratch, StateScope::all);
  if (setup.tracks("random")) track(loop, "random", random);
  if (setup.tracks("jump")) track(loop, "jump", jump);
  Trainer trainer(loop, {.max_steps = 60});
  add_defaults(trainer, {.logdir = setup.logdir, .checkpoint_every = {.steps = 7}});
  for (const auto step : trainer.steps()) {
    if (setup.count("kill_at", -1) == step) std::raise(SIGKILL);
    scratch = point + temperature * jump(random);
    if (scratch * scratch - point * point < temperature * static_cast<double>(random() % 100) / 100) point = scratch;
    temperature *= 0.95;
    trainer.publish("loss", point * point);
  }
  const Outcome outcome = trainer.close();
  fmt::print("result {}\n", point);
  return outcome.exit_code();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw ValueError("usage: {} PROGRAM LOGDIR [NAME=VALUE...]", argv[0]);
  const std::map<std::string, int (*)(const Setup&)> programs{
      {"descent", descent}, {"replay", replay}, {"annealing", annealing}};
  return programs.at(argv[1])(Setup(argc, argv));
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
