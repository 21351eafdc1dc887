#include "graph/helpers.hpp"

namespace layers_test {
using namespace graph_helpers;

TEST_CASE("a layer object shares its variables, and a repeated name is an error") {
  Graph graph;
  const Node x = graph.constant(noise(DType::float32, {2, 5, 3}, 1));
  Dense layer(4, "fc");
  const Tensor whole = evaluate(layer(x));
  CHECK(whole.shape() == Shape{2, 5, 4});
  CHECK(evaluate(layer(reshape(x, {10, 3}))) == whole.reshaped({10, 4}));
  CHECK(graph.trainable_variables() == std::vector{*graph.find("fc/weights"), *graph.find("fc/bias")});
  CHECK(layer.weights().shape() == Shape{3, 4});
  CHECK_ERROR(dense(x, 4, "fc"), ValueError, "already has a node named 'fc/weights'");
  CHECK_ERROR(dense(x, 0, "none"), ValueError, "units");
  CHECK_ERROR(dense(graph.placeholder<float>("open", {2, -1}), 1, "a"), ValueError, "last size is known");
  CHECK_ERROR(conv2d(x, 0, "none"), ValueError, "1 or more");
}

TEST_CASE("initial weights depend on the seed and the name, and have the stated variance") {
  const auto weights = [](std::uint64_t seed, bool crowded, Initializer initializer = Initializer::glorot_uniform) {
    Graph graph({.seed = seed});
    const Node x = graph.placeholder<float>("x", {-1, 100});
    if (crowded) dense(x, 3, "other");
    dense(x, 60, "fc", {.initializer = initializer});
    return state_of(graph).at("fc/weights");
  };
  const auto variance = [](const Tensor& values) {
    Graph graph;
    return evaluate(mean(square(graph.constant(values)))).scalar();
  };
  CHECK(weights(1, false) == weights(1, true));
  CHECK(weights(1, false) != weights(2, false));
  CHECK(variance(weights(1, false)) == Approx(2.0 / 160).epsilon(0.05));
  CHECK(variance(weights(1, false, Initializer::he_normal)) == Approx(2.0 / 100).epsilon(0.05));
  CHECK(variance(weights(1, false, Initializer::zeros)) == 0);
}

TEST_CASE("the training flag is true in the runs of an optimizer, unless fed") {
  Graph graph;
  const Node w = graph.variable("w", 1.0);
  const Node train = Sgd().minimize(w, {.accumulate = 2});
  const Node flag = graph.training();
  Session session(graph);
  CHECK(session.run({flag, train})[0] == Tensor(true));
  CHECK(session.run({flag, assign(w, 0)})[0] == Tensor(false));
  CHECK(session.run({flag, train}, {{flag, false}})[0] == Tensor(false));
  CHECK(session.run(flag, {{"training", true}})[0] == Tensor(true));
}

TEST_CASE("dropout drops and rescales only in training") {
  Graph graph;
  const Tensor ones = detail::filled(DType::float32, {4000}, 1);
  const Node x = graph.constant(ones);
  const Node y = dropout(x, 0.75);
  CHECK(evaluate(y) == ones);
  const auto values = Session(graph).run({mean(y), max(y), y, gradients(sum(y), {x})[0]}, {{graph.training(), true}});
  CHECK(values.scalar(0) == Approx(1).epsilon(0.1));
  CHECK(values.scalar(1) == 4);
  CHECK(values[2] == values[3]);
  CHECK_ERROR(dropout(x, 1), ValueError, "[0, 1)");
}

TEST_CASE("random ops have their distribution and can follow a batch") {
  Graph graph;
  const Node x = graph.placeholder<std::int64_t>("x", {-1});
  const Node uniform = random_uniform(x, {-1, 2}, {.min = 2, .max = 4});
  const Node normal = random_normal(graph, {4000}, {.mean = 1, .stddev = 3, .dtype = DType::float64});
  const auto values =
      Session(graph).run({uniform, mean(uniform), max(abs(uniform - 3)), mean(normal), mean(square(normal - 1))},
                         {{x, Tensor(DType::int64, {2000})}});
  CHECK(values[0].shape() == Shape{2000, 2});
  CHECK(values.scalar(1) == Approx(3).margin(0.03));
  CHECK(values.scalar(2) <= 1);
  CHECK(values.scalar(3) == Approx(1).margin(0.15));
  CHECK(values.scalar(4) == Approx(9).margin(0.6));
  CHECK_ERROR(random_normal(graph, {-1}), ValueError, "a size of -1 needs a node");
  CHECK_ERROR(random_uniform(graph, {}, {.max = 0}), ValueError, "not a finite range");
}

TEST_CASE("a random op moves on with the updates that it feeds, and resumes from saved state", "[promise5]") {
  Graph graph({.seed = 3});
  const Node draw = random_uniform(graph, {});
  const Node w = graph.variable("w", 0.0F);
  const Node uses = assign(w, draw);
  Session session(graph);
  const Tensor first = session.run({draw, uses})[0];
  const StateDict saved = state_of(graph);
  const Tensor second = session.run({draw, uses})[0];
  CHECK(second != first);
  graph.load(saved);
  CHECK(session.run({draw, uses})[0] == second);
}

TEST_CASE("observers' nodes and side runs leave a model with dropout and batch norm bit for bit", "[promise5]") {
  const auto train = [](bool observed) {
    Graph graph({.seed = 5});
    const Node x = graph.constant(noise(DType::float32, {6, 3}, 1));
    Node probe = x;
    if (observed) {
      const NameScope scope = graph.name_scope("observer");
      probe = dropout(x, 0.5);
    }
    const Node hidden = batch_norm(dense(x, 4, "fc"), "norm");
    const Node loss = mean(square(dropout(relu(hidden), 0.5) - 1));
    const Node op = Adam().minimize(loss);
    const Node total = assign_add(graph.variable("total", 0.0F, {.is_weight = false}), loss);
    Session session(graph);
    for (int step = 0; step < 3; ++step) {
      session.run(observed ? Fetches<>{op, probe, hidden, "fc/matmul"} : Fetches<>{op});
      if (observed) session.run(loss, {{graph.training(), true}});
      if (observed) session.run(total);
    }
    return state_of(graph, StateScope::weights);
  };
  CHECK(train(true) == train(false));
}

TEST_CASE("batch norm trains on the batch's moments and predicts with running ones") {
  Graph graph;
  const Node x = graph.constant(doubles({2, 1}, {1, 7}));
  const Node y = batch_norm(x, "norm", {.epsilon = 1e-12, .momentum = 0.5});
  const Node train = Sgd({.learning_rate = 0}).minimize(sum(y));
  CHECK(largest_difference(evaluate(y), doubles({2, 1}, {1, 7})) < 1e-9);
  CHECK(largest_difference(Session(graph).run({y, train})[0], doubles({2, 1}, {-1, 1})) < 1e-9);
  const StateDict weights = state_of(graph, StateScope::weights);
  CHECK(weights.at("norm/mean") == doubles({1}, {2}));
  CHECK(weights.at("norm/variance") == doubles({1}, {5}));
  CHECK(evaluate(y).at(1) == Approx(std::sqrt(5)));
  CHECK(graph.trainable_variables().size() == 2);
}

TEST_CASE("the layer norm layer starts as a plain normalization of each row") {
  Graph graph;
  const Node y = layer_norm(graph.constant(doubles({2, 2}, {1, 3, 50, 10})), "norm", {.epsilon = 1e-12});
  CHECK(largest_difference(evaluate(y), doubles({2, 2}, {-1, 1, 1, -1})) < 1e-9);
}

TEST_CASE("dense works on leading axes of open size") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, -1, 4});
  const Node y = dense(x, 8, "fc");
  CHECK(y.shape() == Shape{-1, -1, 8});
  CHECK(evaluate(y, {{x, Tensor(DType::float32, {2, 3, 4})}}).shape() == Shape{2, 3, 8});
}

TEST_CASE("a frozen batch norm gives the same output in and after training") {
  enum Way { listed, stopped, switched };
  const int recipe = GENERATE(listed, stopped, switched);
  Graph graph;
  const Node body =
      batch_norm(graph.constant(doubles({4, 1}, {10, 20, 30, 40})), "norm", {.trainable = recipe != switched});
  Dense head(1, "head");
  const Node loss = mean(square(head(recipe == stopped ? stop_gradient(body) : body)));
  const Node train =
      Sgd({.learning_rate = 1e-4})
          .minimize(loss, {.variables = recipe == listed ? std::vector{head.weights()} : std::vector<Node>()});
  const Tensor before = evaluate(body);
  for (int step = 0; step < 3; ++step) CHECK(Session(graph).run({body, train})[0] == before);
  CHECK(evaluate(body) == before);
}

TEST_CASE("running statistics move only in the runs that train their layer") {
  Graph graph;
  const Node body = batch_norm(graph.constant(doubles({2, 1}, {10, 20})), "norm");
  Dense head(1, "head");
  const Node loss = mean(square(head(body)));
  const Node first = Sgd().minimize(loss, {.variables = {head.weights()}});
  const Node second = Sgd().minimize(loss);
  evaluate(first);
  CHECK(state_of(graph).at("norm/mean").at(0) == 0);
  evaluate(second);
  CHECK(state_of(graph).at("norm/mean").at(0) == Approx(1.5));
}

TEST_CASE("each run of an evaluation gets noise of its own, and leaves training's as it is", "[promise5]") {
  Graph graph;
  const Node draw = random_normal(graph, {2});
  const StateDict before = state_of(graph);
  const auto evaluation = [&] {
    const auto scope = graph.evaluation_scope();
    Session session(graph);
    double total = 0;
    for (int batch = 0; batch < 2000; ++batch) total += std::pow(session.run(draw)[0].at(0), 2) / 2000;
    return total;
  };
  CHECK(evaluation() == Approx(1).margin(0.1));
  CHECK(evaluation() == evaluation());
  CHECK(state_of(graph) == before);
}

TEST_CASE("a categorical draw follows the softmax, and never picks a class that is ruled out") {
  Graph graph;
  const Node row = graph.placeholder<float>("row", {3});
  const Node draws = random_categorical(graph.constant(Tensor(DType::float32, {4000, 3})) + row);
  const Tensor shares = evaluate(mean(one_hot(draws, 3), {0}), {{row, floats({3}, {0, -HUGE_VALF, std::log(3.0F)})}});
  CHECK(shares.at(0) == Approx(0.25).margin(0.03));
  CHECK(shares.at(1) == 0);
  CHECK_ERROR(evaluate(draws, {{row, floats({3}, {0, NAN, 0})}}), InvalidArgumentError, "row 0 of the logits");
}

TEST_CASE("a policy that is sampled between updates explores, and an evaluation does not move it on") {
  const auto episode = [](bool evaluates) {
    Graph graph;
    const Node action = random_categorical(graph.variable("logits", Tensor(DType::float32, {1, 4})));
    Session session(graph);
    std::vector<double> actions;
    for (int step = 0; step < 100; ++step) {
      actions.push_back(session.run(action)[0].at(0));
      const auto scope = graph.evaluation_scope();
      if (evaluates) session.run(action);
    }
    return actions;
  };
  const std::vector<double> actions = episode(false);
  for (const double action : {0, 1, 2, 3}) CHECK(std::count(actions.begin(), actions.end(), action) > 10);
  CHECK(episode(true) == actions);
}

}  // namespace layers_test
