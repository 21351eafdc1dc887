// The trainings that commit db04b37 began and stored under data/. They use that commit's names only, and what they
// train must not change. An epoch has 5 batches.
#pragma once

#include "stored/runs.hpp"
#include "support/thread_workers.hpp"

namespace stored {

/// What differs between the launches of one training.
struct Choices {
  /// The launch is preempted after this many batches; 0 for never.
  std::int64_t preempt_at = 0;
  bool lift_stop = false;
  /// The program has another learning rate, and `apply_settings`.
  bool edit_rate = false;
  /// For `train_on_threads`.
  int workers = 2;
};

using Training = tenter::Outcome (*)(const Launch&, const Choices&);

inline tenter::TrainerOptions five_epochs(const Launch& launch, const Choices& choices) {
  tenter::SessionOptions session = launch.session();
  session.lift_stop = choices.lift_stop;
  session.apply_settings = choices.edit_rate;
  return {.max_epoch = 5, .session = session};
}

template <class B>
struct Preempter : tenter::SessionRunHook<B> {
  explicit Preempter(std::int64_t batches) : batches_left(batches) {}
  void after_run(tenter::SessionRunContext<B>& context, const tenter::SessionRunValues<B>&) override {
    if (--batches_left == 0) context.stop_handle().preempt();
  }
  std::int64_t batches_left;
};

/// Records every step, keeps one checkpoint, and preempts as `choices` says.
template <class B>
void add_common_pieces(tenter::Trainer<B>& trainer, const Launch& launch, const Choices& choices) {
  add_defaults(trainer, {.logdir = launch.logdir,
                         .names = {{"loss"}},
                         .summary_every = {.steps = 1},
                         .keep = 1,
                         .signals = {},
                         .quiet = true});
  trainer.add(Preempter<B>(choices.preempt_at));
}

inline tenter::Node linear_loss(tenter::Graph& graph) {
  using namespace tenter;
  graph.placeholder<std::int64_t>("example", {-1});
  const Node prediction = dense(graph.placeholder<double>("x", {-1, 2}), 1, "fc");
  return named(mean(square(prediction - graph.placeholder<double>("y", {-1, 1}))), "loss");
}

/// The momentum overshoots, so the best reading is not the last. Writes the weights that it ends with in memory to
/// final.safetensors.
inline tenter::Outcome train_until_early_stop(const Launch& launch, const Choices& choices) {
  using namespace tenter;
  const std::string metric = "validation/loss";
  Graph graph({.seed = 5});
  Trainer trainer(graph, Momentum({.learning_rate = 0.2}).minimize(linear_loss(graph)), five_epochs(launch, choices));
  trainer.add(Batches(examples(20)));
  trainer.add(InferenceRunner({.input = examples(7), .names = {"loss"}, .every = {.steps = 1}}));
  trainer.add(EarlyStopping({.metric = metric, .patience = 3, .restore_best = true}));
  trainer.add(MinSaver({.logdir = launch.logdir, .metric = metric}));
  add_common_pieces(trainer, launch, choices);
  Outcome outcome = trainer.train();
  save_weights(graph, launch.logdir / "final.safetensors");
  return outcome;
}

inline tenter::Outcome train_until_convergence(const Launch& launch, const Choices& choices) {
  using namespace tenter;
  Graph graph({.seed = 5});
  Trainer trainer(graph, Sgd({.learning_rate = 0.4}).minimize(linear_loss(graph)), five_epochs(launch, choices));
  trainer.add(Batches(examples(20)));
  trainer.add(InferenceRunner({.input = examples(7), .names = {"loss"}, .every = {.steps = 2}, .at_end = false}));
  trainer.add(StopOnConvergence({.metric = "validation/loss", .absolute = 0.1, .patience = 2}));
  add_common_pieces(trainer, launch, choices);
  return trainer.train();
}

/// Four setters drive one rate. Its base is the program's until step 9, and then the schedule's, but for a typed value
/// that stands from step 11 to step 18. A decay and a plateau every six steps multiply it.
inline tenter::Outcome train_with_setters(const Launch& launch, const Choices& choices) {
  using namespace tenter;
  const std::filesystem::path typed = launch.logdir / "hyper.txt";
  const auto type = [typed](SessionRunContext<>& context) {
    if (context.step() == 10) std::ofstream(typed) << "learning_rate: 0.0625\n";
    if (context.step() == 17) std::filesystem::remove(typed);
  };
  Graph graph({.seed = 5});
  const Node train_op = Sgd({.learning_rate = choices.edit_rate ? 0.125 : 0.25}).minimize(linear_loss(graph));
  Trainer trainer(graph, train_op, five_epochs(launch, choices));
  trainer.add(Batches(examples(20)));
  trainer.add(InferenceRunner({.input = examples(7), .names = {"loss"}, .every = {.steps = 2}, .at_end = false}));
  trainer.add(ScheduledHyperParamSetter({.schedule = {{9, 0.2}, {15, 0.15}, {22, 0.1}}, .step_based = true}));
  trainer.add(HyperParamSetterWithFunc({.factor = warm_up_cosine(3, 25, 0.25)}));
  trainer.add(StatMonitorParamSetter({.metric = "validation/loss", .multiply_by = 0.75, .min_delta = 100}));
  trainer.add(HumanHyperParamSetter({.file = typed, .every = {.steps = 1}}));
  trainer.add(CallbackFactory<>({.trigger_step = type}));
  add_common_pieces(trainer, launch, choices);
  return trainer.train();
}

/// State that differs between workers. What it publishes is weighted by rank, so that the mean over the workers shows
/// who holds what.
struct Ledger : tenter::SessionRunHook<> {
  std::string name() const override { return "Ledger"; }
  void state(tenter::State& state) override {
    state.per_worker("total", total, tenter::ShareOut::mean);
    state.per_worker("notes", notes, tenter::ShareOut::chief);
  }
  void after_step(tenter::SessionRunContext<>& context) override {
    const double weight = context.rank() + 1;
    total += weight;
    if (context.step() == 2 && context.is_chief()) notes["only_the_chiefs"] = 1.0;
    context.metrics().scalar("total", weight * total);
    context.metrics().scalar("notes", weight * static_cast<double>(notes.size()));
  }
  double total = 0;
  tenter::StateDict notes;
};

/// Workers on threads, which update after every second batch. Gives the chief's outcome, and everyone's warnings.
inline tenter::Outcome train_on_threads(const Launch& launch, const Choices& choices) {
  using namespace tenter;
  const auto results = support::on_workers(choices.workers, [&](const std::shared_ptr<Workers>& workers) {
    const Launch own{.logdir = launch.logdir, .workers = workers};
    Graph graph({.seed = static_cast<std::uint64_t>(workers->rank())});
    const Node train_op =
        Momentum({.learning_rate = 0.05})
            .minimize(regression_loss(graph), {.accumulate = 2, .transform = average_gradients(workers)});
    Trainer trainer(graph, train_op, {.max_epoch = 4, .session = own.session()});
    trainer.add(Batches(examples(20)));
    trainer.add(Ledger());
    add_common_pieces(trainer, own, choices);
    try {
      trainer.train();
    } catch (const Error& error) {
      own.log->lines.emplace_back(error.what());
    }
    return std::pair(trainer.outcome(), own.log->lines);
  });
  for (const auto& [outcome, warnings] : results) {
    launch.log->lines.insert(launch.log->lines.end(), warnings.begin(), warnings.end());
  }
  return results[0].first;
}

}  // namespace stored
