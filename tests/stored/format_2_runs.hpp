// The trainings that were first stored in checkpoint format 2, by commit 2c7d435. They use that commit's names only,
// and what they train must not change. Each is killed after step 14, and has a checkpoint of step 12.
#pragma once

#include <deque>
#include <map>

#include "stored/runs.hpp"

namespace stored {

/// Records every step, saves every fourth, and keeps the two best files by "validation/loss".
template <class B>
void add_savers_and_sinks(tenter::Trainer<B>& trainer, const Launch& launch) {
  trainer.add(tenter::MinSaver<B>({.logdir = launch.logdir, .metric = "validation/loss", .keep = 2}));
  add_defaults(trainer, {.logdir = launch.logdir,
                         .names = {{"loss"}},
                         .summary_every = {.steps = 1},
                         .checkpoint_every = {.steps = 4},
                         .keep = 1,
                         .signals = {},
                         .quiet = true});
  trainer.add(Cutter<B>(launch.cut));
}

/// "example" stays under 31, for `signature`.
inline tenter::Example labelled_example(tenter::ExampleRequest request) {
  const std::int64_t number = request.index % 31;
  const double noise = request.random.uniform() / 4;
  return {{"x", tenter::Tensor::of<double>({2}, {feature(number, 0) + noise, feature(number, 1)})},
          {"y", std::int64_t{target(number) > 0 ? 1 : 0}},
          {"example", number}};
}

/// A classifier, fed by a `Loader` of four examples at a time.
inline tenter::Outcome train_classifier(const Launch& launch, tenter::LoaderOptions input,
                                        tenter::TrainerOptions options) {
  using namespace tenter;
  Graph graph({.seed = 5});
  graph.placeholder<std::int64_t>("example", {-1});
  const Node logits = dense(dropout(graph.placeholder<double>("x", {-1, 2}), 0.25, "dropout"), 2, "fc");
  const Node labels = graph.placeholder<std::int64_t>("y", {-1});
  const Node loss = named(mean(softmax_cross_entropy(logits, labels)), "loss");
  options.session = launch.session();
  Trainer trainer(graph, Adam({.learning_rate = 0.1}).minimize(loss), options);
  input.size = 4;
  trainer.add(Loader(input));
  trainer.add(BatchWitness());
  trainer.add(HyperParamSetterWithFunc({.factor = linear_decay(40)}));
  trainer.add(WeightAverage({.decay = 0.5}));
  trainer.add(InferenceRunner(
      {.input = Loader({.example = labelled_example, .examples = 9, .seed = 1}),
       .names = {"loss"},
       .every = {.steps = 5},
       .scores = {F1({.scores = logits, .labels = labels}), RocAuc({.scores = logits, .labels = labels})}}));
  add_savers_and_sinks(trainer, launch);
  return trainer.train();
}

inline tenter::Outcome train_on_shuffled_epochs(const Launch& launch) {
  return train_classifier(launch, {.example = labelled_example, .examples = 19, .shuffle = true, .seed = 3},
                          {.max_epoch = 5});
}

template <std::int64_t Examples>
tenter::Outcome train_on_large_shuffle(const Launch& launch) {
  return train_classifier(launch, {.example = labelled_example, .examples = Examples, .shuffle = true, .seed = 3},
                          {.max_steps = 25});
}

/// 36 examples a pass, so that step 12 is amid the second pass.
struct Tape : tenter::ExampleStream {
  std::optional<tenter::Example> next(tenter::ExampleRequest request) override {
    if (offset == 36) return std::nullopt;
    request.index = 7 * offset++;
    return labelled_example(request);
  }
  void state(tenter::State& state) override { state("offset", offset); }
  std::int64_t offset = 0;
};

inline tenter::Outcome train_on_stream(const Launch& launch) {
  return train_classifier(launch, {.stream = std::make_shared<Tape>(), .seed = 3}, {.max_steps = 25});
}

// The pieces below have no `name()`, so their state is filed under the names of their types.

/// A scheduler of the user's, which takes a tenth off the rate in every third step.
template <class B, class Count>
struct Cooler : tenter::SessionRunHook<B> {
  void begin(tenter::SessionRunContext<B>& context) override { factor = context.drive("learning_rate").add_factor(); }
  void state(tenter::State& state) override {
    state.setting("period", period);
    state("steps", steps);
  }
  void after_step(tenter::SessionRunContext<B>&) override {
    if (++steps % period == 0) factor.set(factor.get() * 0.9);
  }
  tenter::Hyperparameter::Factor factor;
  Count period = 3;
  Count steps = 0;
};

struct Audit {
  struct Visits : tenter::SessionRunHook<tenter::Loop<>> {
    void state(tenter::State& state) override { state("by_remainder", by_remainder); }
    void after_step(tenter::SessionRunContext<tenter::Loop<>>& context) override {
      const std::int64_t visits = ++by_remainder[std::to_string(context.step() % 3)];
      context.metrics().scalar("visits", static_cast<double>(visits));
    }
    std::map<std::string, std::int64_t> by_remainder;
  };
};

struct Attempt {
  void state(tenter::State& state) {
    state("example", example);
    state("error", error);
  }
  std::int64_t example = 0;
  double error = 0;
};

/// A range-for loop that collects each epoch's data from its weights, into a buffer that is long enough to be stored as
/// columns. Its matrix of errors grows.
inline tenter::Outcome train_on_collected_data(const Launch& launch) {
  using namespace tenter;
  std::vector<double> weights(2);
  Eigen::VectorXd errors;
  std::deque<Attempt> replay;
  double learning_rate = 0.5;
  std::minstd_rand random(7);
  const auto error_on = [&](std::int64_t example) {
    return weights[0] * feature(example, 0) + weights[1] * feature(example, 1) - target(example);
  };

  Loop loop;
  track(loop, "weights", weights, StateScope::weights);
  track(loop, "errors", errors, StateScope::all);
  track(loop, "replay", replay);
  track(loop, "learning_rate", learning_rate);
  track(loop, "random", random);

  Trainer trainer(loop, {.max_epoch = 5, .session = launch.session()});
  trainer.add(Cooler<Loop<>, std::int64_t>());
  trainer.add(Audit::Visits());
  trainer.add<PeriodicEvalHook>(
      {.function = [&] { trainer.metrics().scalar("validation/loss", std::abs(error_on(1))); }});
  add_savers_and_sinks(trainer, launch);

  for ([[maybe_unused]] const std::int64_t epoch : trainer.epochs()) {
    std::vector<Attempt> attempts(5);
    for (Attempt& attempt : attempts) {
      attempt.example = static_cast<std::int64_t>(random() % 31);
      attempt.error = error_on(attempt.example);
      replay.insert(replay.end(), 2, attempt);
    }
    for (const Attempt& attempt : trainer.steps(attempts)) {
      const Attempt& old = replay[random() % replay.size()];
      const double error = error_on(attempt.example) + (attempt.error + old.error) / 16;
      for (int j = 0; j < 2; ++j) weights[j] -= learning_rate * error * feature(attempt.example, j);
      errors.conservativeResize(errors.size() + 1);
      errors(errors.size() - 1) = error;
      trainer.publish("loss", error * error);
    }
  }
  return trainer.close();
}

/// By the name of their folder in data/format_2/.
inline std::map<std::string, tenter::Outcome (*)(const Launch&)> killed_trainings() {
  return {{"every_piece", train_graph},
          {"shuffled_epochs", train_on_shuffled_epochs},
          {"large_shuffle", train_on_large_shuffle<1'200'000>},
          {"huge_shuffle", train_on_large_shuffle<4'200'000>},
          {"stream", train_on_stream},
          {"collected_data", train_on_collected_data}};
}

}  // namespace stored
