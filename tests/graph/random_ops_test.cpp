// When a random op moves on to new numbers, and who shares them.
#include <set>

#include "graph/helpers.hpp"
#include "support/rig.hpp"
#include "support/thread_workers.hpp"
#include "tenter/tenter.hpp"

namespace random_ops_test {
using namespace graph_helpers;

struct Noisy {
  Graph graph;
  Node noise = named(random_normal(graph, {}, {.dtype = DType::float64}), "noise");
  Node choice = named(random_categorical(graph.constant(Tensor(DType::float32, {8, 9}))), "choice");
  Node op = Sgd().minimize(graph.variable("w", 0.0) * noise);
};

void make_old(Graph& graph) {
  StateDict state = state_of(graph);
  state.erase("graph/rules_version");
  state.erase("graph/sampling_runs");
  graph.load(state);
}

TEST_CASE("samples differ, resume from saved state, and leave training's noise as it is", "[promise5]") {
  Noisy model;
  if (GENERATE(false, true)) make_old(model.graph);
  std::set<double> seen;
  for (int i = 0; i < 10; ++i) seen.insert(evaluate(model.noise).scalar());
  const StateDict saved = state_of(model.graph);
  const Tensor next = evaluate(model.noise);
  model.graph.load(saved);
  CHECK(evaluate(model.noise) == next);

  Noisy unsampled;
  const Tensor trained_on = Session(model.graph).run({model.noise, model.op})[0];
  CHECK(trained_on == Session(unsampled.graph).run({unsampled.noise, unsampled.op})[0]);
  seen.insert(trained_on.scalar());
  CHECK(seen.size() == 11);
}

struct Watcher : SessionRunHook<> {
  SessionRunArgs<> before_run(SessionRunContext<>&) override { return {{"noise", "choice"}}; }
  void after_step(SessionRunContext<>& context) override { context.session().run({"noise", "choice"}); }
};

TEST_CASE("a step function's samples move on, and a hook's fetches and side runs move nothing", "[promise5]") {
  const auto train = [](bool watched) {
    Noisy model;
    std::set<double> seen;
    const auto step = [&](StepContext<>& context) {
      seen.insert(context.session().run(model.noise).scalar());
      seen.insert(context.run_with_hooks(model.noise).scalar());
      context.run_with_hooks("w");
      context.run_with_hooks(model.op);
    };
    const support::Surroundings around;
    Trainer trainer(model.graph, step, around.epochs(1, 3));
    if (watched) trainer.add(Watcher());
    trainer.train();
    CHECK(seen.size() == 6);
    return std::pair(seen, state_of(model.graph));
  };
  CHECK((train(true) == train(false)));
}

TEST_CASE("each worker draws its own noise, except in a transform, an evaluation or an old run", "[threads]") {
  const bool is_old = GENERATE(false, true);
  const auto draws = support::on_workers(2, [&](const std::shared_ptr<Workers>& workers) {
    Noisy model;
    Node added;
    const auto blur = [&](const std::vector<Node>& gradients) {
      added = random_normal(model.graph, {}, {.dtype = DType::float64});
      return std::vector{gradients[0] + added};
    };
    const Node op = Sgd().minimize(*model.graph.find("w") * model.noise, {.transform = blur});
    if (is_old) make_old(model.graph);
    Session session(model.graph, {.workers = workers});
    const auto values = session.run({model.noise, added, op});
    const auto scope = model.graph.evaluation_scope();
    return std::vector{values.scalar(0), values.scalar(1), session.run(model.noise).scalar()};
  });
  CHECK((draws[0][0] == draws[1][0]) == is_old);
  CHECK(draws[0][1] == draws[1][1]);
  CHECK(draws[0][2] == draws[1][2]);
}

TEST_CASE("threads evaluate and sample one graph without disturbing each other", "[threads]") {
  Noisy model;
  const auto work = [&](const std::shared_ptr<Workers>&) {
    Session session(model.graph);
    std::set<double> evaluated;
    std::set<double> sampled;
    for (int i = 0; i < 200; ++i) {
      sampled.insert(session.run(model.noise).scalar());
      const auto scope = model.graph.evaluation_scope();
      for (int batch = 0; batch < 2; ++batch) evaluated.insert(session.run(model.noise).scalar());
    }
    return std::pair(evaluated.size(), sampled.size());
  };
  for (const auto& [evaluated, sampled] : support::on_workers(3, work)) CHECK((evaluated == 2 && sampled == 200));
  CHECK(model.graph.parameter("graph/sampling_runs") == 600);
}

TEST_CASE("an update that is written by hand trains, and one that only keeps a gradient does not") {
  Graph graph;
  const Node w = graph.variable("w", 1.0);
  const Node flag = graph.training();
  const Node slope = gradients(square(w), {w})[0];
  const Node descend = assign(w, w - slope / 4);
  const Node keep = assign(graph.variable("kept", 0.0, {.trainable = false}), slope);
  Session session(graph);
  CHECK(session.run({flag, descend})[0] == Tensor(true));
  CHECK(session.run({flag, keep})[0] == Tensor(false));
  make_old(graph);
  CHECK(session.run({flag, descend})[0] == Tensor(false));
}

}  // namespace random_ops_test
