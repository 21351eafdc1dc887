// A small classifier that any number of workers train together, in launches that share their snapshots.
#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <tenter/tenter.hpp>
#include <vector>

#include "support/rig.hpp"
#include "support/snapshot_keeper.hpp"
#include "support/thread_workers.hpp"

namespace support {

inline tenter::Example labelled_point(std::int64_t index) {
  std::vector<float> x(3);
  for (int i = 0; i < 3; ++i) x[i] = std::sin(static_cast<float>((3 * index + i) * (3 * index + i) % 997));
  return {{"x", tenter::Tensor::of<float>({3}, {x[0], x[1], x[2]})}, {"y", std::int64_t{x[0] > x[1] ? 1 : 0}}};
}

inline tenter::BatchesOptions labelled_points(std::int64_t rows, std::int64_t size) {
  tenter::Tensor x(tenter::DType::float32, {rows, 3});
  tenter::Tensor y(tenter::DType::int64, {rows});
  for (std::int64_t row = 0; row < rows; ++row) {
    const tenter::Example point = labelled_point(row);
    for (int i = 0; i < 3; ++i) x.mutable_values<float>()[3 * row + i] = point[0].second.values<float>()[i];
    y.mutable_values<std::int64_t>()[row] = point[1].second.values<std::int64_t>()[0];
  }
  return {.data = {{"x", x}, {"y", y}}, .size = size};
}

struct PointStream : tenter::ExampleStream {
  explicit PointStream(std::int64_t length) : length(length) {}
  std::optional<tenter::Example> next(tenter::ExampleRequest) override {
    return place < length ? std::optional(labelled_point(place++)) : std::nullopt;
  }
  void state(tenter::State& state) override { state("place", place); }
  std::int64_t length;
  std::int64_t place = 0;
};

/// Nodes: "x", "y", "logits" and "loss".
struct ClassifierJob {
  using Add = std::function<void(tenter::Trainer<>&, ThreadWorkers&)>;

  struct Result {
    tenter::Outcome outcome{};
    std::string error{};
    std::string log{};
    tenter::StateDict weights{};
    /// Each scalar's values, in order.
    std::map<std::string, std::vector<double>> curves{};
    int exchanges = 0;
  };

  struct Plotter : tenter::SessionRunHook<> {
    explicit Plotter(Result& result) : result(result) {}
    void write(tenter::SessionRunContext<>&, std::span<const tenter::MetricRecord> records) override {
      for (const auto& record : records) result.curves[std::string(record.tag)].push_back(record.value);
    }
    Result& result;
  };

  /// It is preempted after `runs` runs, unless that is zero.
  std::vector<Result> launch(int size, const Add& add, int runs = 0) {
    return on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      using namespace tenter;
      Graph graph({.seed = static_cast<std::uint64_t>(workers->rank())});
      Node hidden = tanh(dense(graph.placeholder<float>("x", {-1, 3}), 4, "fc1"));
      if (normalizes) hidden = batch_norm(hidden, "norm");
      const Node logits = named(dense(hidden, 2, "fc2"), "logits");
      const Node loss = named(mean(softmax_cross_entropy(logits, graph.placeholder<std::int64_t>("y", {-1}))), "loss");
      // Within a transform of the user's, as where that clips too.
      const auto transform = [average = average_gradients(workers)](const std::vector<Node>& gradients) {
        return average ? average(gradients) : gradients;
      };
      const Node op =
          Momentum({.learning_rate = 0.2}).minimize(loss, {.accumulate = accumulate, .transform = transform});

      const Surroundings around;
      TrainerOptions options = around.epochs(4, steps_per_epoch);
      if (max_steps) options = {.session = options.session, .max_steps = max_steps};
      options.session.workers = workers;
      Result result;
      Trainer trainer(graph, op, options);
      trainer.add(SnapshotKeeper<Graph>(snapshots, 0));
      trainer.add(Plotter(result));
      trainer.add(Recorder<Graph>([left = runs](const std::string& event, SessionRunContext<>& context) mutable {
        if (event == "after_run" && --left == 0) context.stop_handle().preempt();
      }));
      add(trainer, *workers);
      try {
        trainer.train();
      } catch (const std::exception& error) {
        result.error = error.what();
      }
      result.outcome = trainer.outcome();
      result.log = around.log->text();
      result.exchanges = workers->float_averages;
      graph.save(result.weights, StateScope::weights);
      return result;
    });
  }

  std::int64_t accumulate = 1;
  bool normalizes = false;
  std::optional<std::int64_t> steps_per_epoch{};
  /// In place of four epochs.
  std::optional<std::int64_t> max_steps{};
  std::vector<tenter::StateDict> snapshots{};
};

/// Infinite if any is NaN.
inline double largest_gap(const tenter::StateDict& ours, const tenter::StateDict& theirs) {
  double largest = ours.empty() ? INFINITY : 0;
  for (const auto& [name, tensor] : ours) {
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      const double gap = std::abs(tensor.at(i) - theirs.at(name).at(i));
      largest = std::isnan(gap) ? INFINITY : std::max(largest, gap);
    }
  }
  return largest;
}

}  // namespace support
