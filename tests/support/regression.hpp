// A small regression on either backend, with all that makes a resume hard: shuffling, dropout, an optimizer's slots,
// a schedule, evaluation and hooks that decide.
#pragma once

#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "tenter/core.hpp"
#include "tenter/graph.hpp"
#include "tenter/stock/evaluate/inference_runner.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/schedule/hyper_param_setter_with_func.hpp"
#include "tenter/stock/schedule/stat_monitor_param_setter.hpp"
#include "tenter/stock/stop/early_stopping.hpp"

namespace support {

/// Nodes: "x" [?, 2] and "y" [?, 1] (fed), "loss" and "train". The parameter is "learning_rate".
template <class B>
struct Regression;

template <>
struct Regression<tenter::Graph> {
  Regression() {
    using namespace tenter;
    const Node x = backend.placeholder<double>("x", {-1, 2});
    const Node error = dense(dropout(x, 0.25), 1, "fc") - backend.placeholder<double>("y", {-1, 1});
    named(Adam({.learning_rate = 0.05}).minimize(named(mean(error * error), "loss")), "train");
  }
  tenter::Graph backend;
};

template <>
struct Regression<tenter::Loop<>> {
  Regression() {
    backend.output("loss", [this] { return errors(false).loss; });
    backend.update("train", [this] {
      const Errors batch = errors(true);
      for (std::size_t j = 0; j < 2; ++j) w[j] -= rate * (velocity[j] = 0.5 * velocity[j] + batch.gradient[j]);
    });
    track(backend, "w", w, tenter::StateScope::weights);
    track(backend, "velocity", velocity, tenter::StateScope::all);
    track(backend, "learning_rate", rate);
    track(backend, "random", random);
  }

  struct Errors {
    double loss = 0;
    double gradient[2] = {};
  };

  Errors errors(bool dropout) {
    const auto inputs = backend.value(x).values<double>();
    const auto targets = backend.value(y).values<double>();
    const auto count = static_cast<double>(targets.size());
    Errors result;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      double kept[2] = {inputs[2 * i], inputs[2 * i + 1]};
      for (double& input : kept) input *= dropout && random() % 4 == 0 ? 0 : 1;
      const double error = w[0] * kept[0] + w[1] * kept[1] - targets[i];
      result.loss += error * error / count;
      for (std::size_t j = 0; j < 2; ++j) result.gradient[j] += 2 * error * kept[j] / count;
    }
    return result;
  }

  tenter::Loop<> backend;
  tenter::Loop<>::Node x = backend.input("x");
  tenter::Loop<>::Node y = backend.input("y");
  std::vector<double> w{0, 0};
  std::vector<double> velocity{0, 0};
  double rate = 0.05;
  std::minstd_rand random;
};

/// Shuffled batches of 4.
inline tenter::BatchesOptions regression_data(std::int64_t rows) {
  std::vector<double> x;
  std::vector<double> y;
  for (std::int64_t i = 0; i < rows; ++i) {
    const double a = static_cast<double>(i * 7 % 16 - 8) / 8;
    const double b = static_cast<double>(i * 5 % 11 - 5) / 4;
    x.insert(x.end(), {a, b});
    y.push_back(2 * a - b);
  }
  return {.data = {{"x", tenter::Tensor::of({rows, 2}, x)}, {"y", tenter::Tensor::of({rows, 1}, y)}},
          .size = 4,
          .shuffle = true};
}

/// An epoch is 10 steps, the last of them short.
template <class B>
void add_regression_pieces(tenter::Trainer<B>& trainer, const std::filesystem::path& logdir, std::int64_t steps) {
  using namespace tenter;
  const std::string metric = "validation/loss";
  trainer.add(Batches<B>(regression_data(38)));
  trainer.add(InferenceRunner<B>({.input = regression_data(7), .names = {"loss"}}));
  trainer.add(HyperParamSetterWithFunc<B>({.factor = warm_up_cosine(5, steps, 0.1)}));
  trainer.add(StatMonitorParamSetter<B>(
      {.metric = metric, .multiply_by = 0.9, .min_delta = 10, .last_k = 2, .min_factor = 0.1}));
  trainer.add(EarlyStopping<B>({.metric = metric, .patience = steps, .restore_best = true}));
  trainer.add(MinSaver<B>({.logdir = logdir, .metric = metric}));
}

}  // namespace support
