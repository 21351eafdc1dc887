// What only some of the workers see or hold.
#include <forward_list>

#include "support/classifier_job.hpp"

namespace worker_differences_test {
using namespace tenter;
using support::has;
using support::ThreadWorkers;

TEST_CASE("a NaN in one worker's share has all call after_rollback", "[threads]") {
  const int culprit = GENERATE(0, 1);
  std::vector<StateDict> snapshots;
  const auto results = support::on_workers(2, [&](const std::shared_ptr<ThreadWorkers>& workers) {
    const support::Surroundings around;
    Loop<> loop;
    double w = 0;
    double rate = 1;
    double loss = 0;
    int passes = 0;
    track(loop, "w", w, StateScope::weights);
    loop.update("train", [&] {
      loss = ++passes == 3 && workers->rank() == culprit ? NAN : 1;
      double gradient = loss;
      workers->weighted_average({&gradient, 1});
      w += rate * gradient;
    });
    loop.output("loss", [&] { return loss; });
    TrainerOptions options = around.epochs(1, 8);
    options.session.workers = workers;
    Trainer trainer(loop, "train", options);
    trainer.add(support::SnapshotKeeper<Loop<>>(snapshots, 2));
    trainer.add<NonFiniteGuard>({.names = {"loss"}, .rollbacks = 1, .after_rollback = [&](int) { rate /= 2; }});
    const bool ok = trainer.train().ok();
    return std::pair(ok, w);
  });
  for (const auto& [ok, w] : results) {
    CHECK(ok);
    CHECK(w == 5);
  }
}

TEST_CASE("an entry that only the chief has is not given to the others by a resume", "[threads]") {
  struct Seen : SessionRunHook<Loop<>> {
    explicit Seen(StateDict& own) : own(own) {}
    void state(State& state) override { state("own", own); }
    StateDict& own;
  };
  std::vector<StateDict> snapshots;
  const auto launch = [&](bool first) {
    return support::on_workers(2, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      support::Rig<Loop<>> rig;
      StateDict own;
      rig.during_train = [&] {
        if (first && workers->rank() == 0) own["rare"] = 1.0;
      };
      TrainerOptions options = rig.epochs(first ? 1 : 2, 2);
      options.session.workers = workers;
      Trainer trainer(rig.backend, "train", options);
      trainer.add(support::SnapshotKeeper<Loop<>>(snapshots, 0));
      trainer.add(Seen(own));
      trainer.train();
      return own.size();
    });
  };
  const auto before = launch(true);
  CHECK(launch(false) == before);
}

TEST_CASE("an embedding under Adam learns on two workers what it learns on one", "[threads]") {
  const std::int64_t accumulate = GENERATE(1, 2);
  const auto launch = [&](int size) {
    return support::on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      Graph graph;
      const Node tokens = graph.placeholder<std::int64_t>("tokens", {-1});
      const Node loss = mean(square(embedding(tokens, 8, 2, "table") - 1));
      const Node op = Adam({.learning_rate = 0.1})
                          .minimize(loss, {.accumulate = accumulate, .transform = average_gradients(workers)});
      const support::Surroundings around;
      TrainerOptions options = around.epochs(1, {});
      options.session.workers = workers;
      Trainer trainer(graph, op, options);
      trainer.add(Batches({.data = {{"tokens", Tensor::of<std::int64_t>({8}, {0, 1, 2, 3, 4, 5, 6, 7})}}, .size = 2}));
      trainer.train();
      StateDict weights;
      graph.save(weights, StateScope::weights);
      return weights;
    })[0];
  };
  CHECK(support::largest_gap(launch(2), launch(1)) < 1e-6);
}

TEST_CASE("a loop over its own shard that resumes amid an epoch on more workers gets a warning", "[threads]") {
  std::vector<StateDict> snapshots;
  const auto launch = [&](int size, std::int64_t preempt_at) {
    return support::on_workers(size, [&](const std::shared_ptr<ThreadWorkers>& workers) {
      support::Rig<Loop<>> rig;
      std::forward_list<int> shard;  // no size(), as a libtorch loader
      for (int i = 23; i >= 0; --i) {
        if (i % size == workers->rank()) shard.push_front(i);
      }
      TrainerOptions options = rig.epochs(1, {});
      options.session.workers = workers;
      Trainer trainer(rig.backend, options);
      trainer.add(support::SnapshotKeeper<Loop<>>(snapshots, 0));
      for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
        for ([[maybe_unused]] const int example : trainer.steps(shard)) {
          if (trainer.step() + 1 == preempt_at) trainer.stop_handle().preempt();
        }
      }
      trainer.close();
      return rig.log->text();
    })[0];
  };
  launch(2, 4);
  CHECK_THAT(launch(2, 6), !has("warning"));
  CHECK_THAT(launch(3, 0), has("warning: the resume is not exact"));
}

}  // namespace worker_differences_test
