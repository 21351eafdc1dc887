// A grid search in one process: sweep [LOGDIR]. Each trial has a folder of its own, so a relaunch passes over those
// that are finished and resumes the one that was cut short. TensorBoard's HParams tab compares them.
#include <tenter/tenter.hpp>

using namespace tenter;

namespace {

struct Trial {
  double rate = 0;
  std::int64_t width = 0;
  double auc = 0;
};

/// A point of a square, and whether it lies within a circle. No line tells the two apart.
Example point(ExampleRequest request) {
  const double x = 2 * request.random.uniform() - 1;
  const double y = 2 * request.random.uniform() - 1;
  return {{"point", Tensor::of<double>({2}, {x, y})}, {"inside", x * x + y * y < 0.6 ? 1 : 0}};
}

Outcome run(Trial& trial, const std::filesystem::path& folder) {
  Graph graph;
  const Node inside = graph.placeholder<std::int64_t>("inside", {-1});
  const Node logits = dense(tanh(dense(graph.placeholder<double>("point", {-1, 2}), trial.width, "fc1")), 2, "fc2");
  const Node loss = named(mean(softmax_cross_entropy(logits, inside)), "loss");

  Trainer trainer(graph, Adam({.learning_rate = trial.rate}).minimize(loss), {.max_epoch = 10});
  trainer.add(Loader({.example = point, .examples = 1000, .size = 20}));
  trainer.add(InferenceRunner({.input = Loader({.example = point, .examples = 400, .seed = 1}),
                               .scores = {RocAuc({.scores = logits, .labels = inside})}}));
  trainer.add(TensorBoardSink({.logdir = folder, .hparams = {{"rate", trial.rate}, {"width", trial.width}}}));
  add_defaults(trainer, {.logdir = folder, .keep = 1, .quiet = true});
  Outcome outcome = trainer.train();
  if (!outcome.ok()) return outcome;

  // The newest value of a metric is part of the checkpoint, so a finished trial still has it.
  trial.auc = trainer.metrics().latest("validation/auc").value().value;
  save_weights(graph, folder / "final.safetensors");
  return outcome;
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/sweep";
  const SignalScope signals;  // so that a signal between two trials preempts the next
  Trial best;
  for (const std::int64_t width : {1, 16}) {
    for (const double rate : {1e-4, 3e-3, 5e-2}) {
      Trial trial{rate, width};
      const Outcome outcome = run(trial, logdir / fmt::format("width-{}-rate-{}", width, rate));
      if (outcome.reason == Reason::preempted) return outcome.exit_code();
      fmt::print("width {:2}, rate {:<6}: ROC AUC {:.4f}, {}\n", width, rate, trial.auc, to_string(outcome));
      if (trial.auc > best.auc) best = trial;
    }
  }
  fmt::print("the best is width {} at rate {}, with {:.4f}\n", best.width, best.rate, best.auc);
  return best.width == 16 && best.auc > 0.95 ? 0 : 1;
}
