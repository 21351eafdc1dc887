// The training: the data, and the hooks that watch, schedule and save the model.
#include "demo.hpp"

#include <csignal>
#include <cstdlib>
#include <tenter/tenter.hpp>
#ifdef DEMO_HAS_MLFLOW
#include <tenter/mlflow.hpp>
#endif

#include "augment.hpp"
#include "dataset.hpp"
#include "flags.hpp"
#include "model.hpp"

namespace {

using namespace tenter;

constexpr std::int64_t validation_size = 5000;

BatchesOptions batches_of(const Examples& set, std::int64_t size) {
  return {.data = {{"images", set.images}, {"labels", set.labels}}, .size = size};
}

/// Returns the number of steps in an epoch.
std::int64_t add_input(Trainer<>& trainer, const Examples& set, const Flags& flags) {
  const std::int64_t size = flags.cnn ? 64 : 128;
  const auto seed = static_cast<std::uint64_t>(flags.seed);
  if (!flags.augment) {
    return trainer.add(Batches({.data = batches_of(set, size).data, .size = size, .shuffle = true, .seed = seed}))
        .batches_per_pass();
  }
  return trainer
      .add(Loader({.example = [set](ExampleRequest request) { return augmented(set, request); },
                   .examples = set.size(),
                   .size = size,
                   .shuffle = true,
                   .seed = seed,
                   .threads = flags.loader_threads.value_or(1)}))
      .batches_per_pass();
}

void report_to_mlflow(Trainer<>& trainer, [[maybe_unused]] const Flags& flags, [[maybe_unused]] std::int64_t epochs) {
#ifdef DEMO_HAS_MLFLOW
  trainer.add<MlflowSink>({.params = {{"model", flags.cnn ? "cnn" : "mlp"},
                                      {"epochs", epochs},
                                      {"seed", flags.seed},
                                      {"augment", flags.augment}}});
#else
  trainer.log().warn("MLFLOW_TRACKING_URI is set, but this build lacks libcurl or -DDEMO_MLFLOW=ON; build it again");
#endif
}

void report_on(const Examples& set, Session<>& session, Node logits) {
  const BatchesOptions batches = batches_of(set, 100);
  const Tensor f1 = F1({.scores = logits, .labels = "labels", .average = Average::none}).over(session, batches);
  session.log().info("test F1 by class:");
  for (std::int64_t i = 0; i < f1.size(); ++i) session.log().info("  {} {:<12} {:.4f}", i, class_names[i], f1.at(i));
  // The recall of all classes together is the share of right answers.
  const Recall accuracy({.scores = logits, .labels = "labels", .average = Average::micro});
  session.log().info("test accuracy: {:.4f}", accuracy.over(session, batches).scalar());
}

std::string quoted_for_shell(const std::string& path) {
#ifdef _WIN32
  return '"' + path + '"';  // no name there has a double quote
#else
  std::string quoted = path.starts_with('-') ? "'./" : "'";
  for (const char letter : path) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
#endif
}

int train(const Flags& flags, const std::shared_ptr<Workers>& workers) {
  const int rank = workers ? workers->rank() : 0;
  const Examples all = load_examples(flags.data, "train");
  const Examples test = load_examples(flags.data, "t10k");
  const std::int64_t held_out = std::clamp<std::int64_t>(all.size() / 12, 1, validation_size);
  const auto seed = static_cast<std::uint64_t>(flags.seed);

  // Each worker drops out other units; all start from the chief's weights.
  Graph graph({.seed = seed + static_cast<std::uint64_t>(rank)});
  const Node pixels = graph.placeholder<std::uint8_t>("images", {-1, 28, 28});
  const Node labels = cast<std::int64_t>(graph.placeholder<std::uint8_t>("labels", {-1}));
  const Node logits = classify(pixels, flags.cnn);
  const Node loss = named(mean(softmax_cross_entropy(logits, labels)), "loss");
  named(accuracy(logits, labels), "accuracy");
  const Node train_op = Adam({.learning_rate = 2e-3}).minimize(loss, {.transform = average_gradients(workers)});

  const std::int64_t epochs = flags.epochs.value_or(flags.cnn ? 6 : 12);
  Trainer trainer(graph, train_op, {.max_epoch = epochs, .session = {.threads = flags.threads, .workers = workers}});

  const std::int64_t steps = epochs * add_input(trainer, all.rows(0, all.size() - held_out), flags);
  trainer.add<HyperParamSetterWithFunc>({.factor = warm_up_cosine(steps / 20, steps)});
  trainer.add<InferenceRunner>(
      {.input = batches_of(all.rows(all.size() - held_out, held_out), 100), .names = {"loss", "accuracy"}});
  trainer.add<WeightHistogramHook>({.every = {.epochs = 1}});
  std::vector<int> signals{SIGTERM, SIGINT};
#ifdef SIGUSR1
  signals.push_back(SIGUSR1);  // the one that mpirun passes on
#endif
  add_defaults(trainer, {.logdir = flags.logdir,
                         .names = {{"loss", "accuracy"}},
                         .checkpoint_every = {.steps = flags.checkpoint_every.value_or(0)},
                         .keep = flags.keep,
                         .signals = signals});
  const char* tracker = std::getenv("MLFLOW_TRACKING_URI");
  if (rank == 0 && tracker != nullptr && *tracker != '\0') report_to_mlflow(trainer, flags, epochs);

  const std::int64_t first_step = trainer.step();
  if (rank == 0) trainer.log().info("watch it with: tensorboard --logdir {}", quoted_for_shell(flags.logdir.string()));
  const Outcome outcome = trainer.train();
  if (!outcome.ok() || rank != 0) return outcome.exit_code();

  if (outcome.step == first_step) trainer.log().info("nothing is left to train; for a new run, give another --logdir");
  save_weights(graph, flags.logdir / "final.safetensors");
  export_onnx(flags.logdir / "model.onnx", {.inputs = {pixels}, .outputs = {logits}});
  report_on(test, trainer.session(), logits);
  return 0;
}

int start(Flags flags, const std::shared_ptr<Workers>& workers) {
  if (flags.logdir.empty()) {
    flags.logdir = fmt::format("runs/fashion_mnist{}{}", flags.cnn ? "_cnn" : "", workers ? "_mpi" : "");
  }
  return train(flags, workers);
}

}  // namespace

int run_demo(int argc, char** argv, const std::function<std::shared_ptr<Workers>()>& join) {
  try {
    const std::optional<Flags> flags = parse_flags(argc, argv);
    // The workers live within the try block, so that one that fails alone does not wait for the others.
    return flags ? start(*flags, join ? join() : nullptr) : 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return dynamic_cast<const NanLossError*>(&error) ? Outcome{Reason::diverged}.exit_code() : 1;
  }
}
