// A small regression with `add_defaults`, of which a test edits one thing between two launches.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace support {

struct Recipe {
  // What makes the run what it is
  std::uint64_t seed = 1;
  std::uint64_t order = 1;
  double slope = 2;
  double held_out_slope = 2;
  std::int64_t rows = 16;
  std::int64_t batch = 4;
  std::int64_t width = 4;
  bool has_tanh = false;
  bool has_abs_loss = false;

  // What a relaunch may change
  double rate = 0.0625;
  double class_weight = 1;
  std::int64_t epochs = 4;
  std::int64_t patience = 50;
  std::int64_t summary_period = 3;
  std::int64_t checkpoint_period = 5;
  bool has_extra_metric = false;

  bool has_adam = false;
  bool has_schedule = false;
  bool has_dropout = false;
  std::int64_t accumulate = 1;

  std::int64_t preempt_at = -1;
  std::filesystem::path start_from{};
};

struct Fit : Surroundings {
  explicit Fit(const Recipe& recipe, const std::filesystem::path& logdir) : graph({.seed = recipe.seed}) {
    using namespace tenter;
    const Node x = graph.placeholder<double>("x", {-1, 1});
    const Node y = graph.placeholder<double>("y", {-1, 1});
    class_weights =
        graph.variable("class_weights", Tensor::of<double>({1}, {recipe.class_weight}), {.trainable = false});
    Node hidden = dense(x, recipe.width, "fc1");
    hidden = recipe.has_tanh ? tanh(hidden) : sigmoid(hidden);
    if (recipe.has_extra_metric) scalar_summary("activity", mean(abs(hidden)));
    if (recipe.has_dropout) hidden = dropout(hidden, 0.25, "dropout");
    const Node error = (dense(hidden, 1, "out") - y) * class_weights;
    const Node loss = named(mean(recipe.has_abs_loss ? abs(error) : square(error)), "loss");
    const MinimizeOptions how{.accumulate = recipe.accumulate};
    const Node op = recipe.has_adam ? Adam({.learning_rate = recipe.rate}).minimize(loss, how)
                                    : Sgd({.learning_rate = recipe.rate}).minimize(loss, how);

    trainer.emplace(graph, op, TrainerOptions{.max_epoch = recipe.epochs, .session = {.clock = clock, .log = log}});
    trainer->add(Batches({.data = {{x, line(recipe.rows, 1)}, {y, line(recipe.rows, recipe.slope)}},
                          .size = recipe.batch,
                          .shuffle = true,
                          .seed = recipe.order}));
    const BatchesOptions held_out{.data = {{x, line(5, 1)}, {y, line(5, recipe.held_out_slope)}}};
    trainer->add(InferenceRunner({.input = held_out, .names = {"loss"}}));
    trainer->add(EarlyStopping({.metric = "validation/loss", .patience = recipe.patience}));
    trainer->add(MinSaver({.logdir = logdir, .metric = "validation/loss"}));
    if (recipe.has_schedule) trainer->add(HyperParamSetterWithFunc({.factor = warm_up_cosine(2, 100)}));
    trainer->add(after_step<Graph>(recipe.preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
    add_defaults(*trainer, {.logdir = logdir,
                            .summary_every = {.steps = recipe.summary_period},
                            .checkpoint_every = {.steps = recipe.checkpoint_period},
                            .keep = 0,
                            .quiet = true,
                            .start_from = recipe.start_from});
  }

  static tenter::Tensor line(std::int64_t rows, double slope) {
    tenter::Tensor column(tenter::DType::float64, {rows, 1});
    double x = -1;
    for (double& value : column.mutable_values<double>()) value = slope * (x += 0.125);
    return column;
  }

  tenter::Tensor weights() const { return graph.value(*graph.find("fc1/weights")); }
  /// Returns the weights.
  tenter::Tensor train() {
    trainer->train();
    return weights();
  }

  tenter::Graph graph;
  tenter::Node class_weights;
  std::optional<tenter::Trainer<>> trainer;
};

}  // namespace support
