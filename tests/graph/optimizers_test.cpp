#include "graph/helpers.hpp"

namespace optimizers_test {
using namespace graph_helpers;

TEST_CASE("minimize advances the step unless told not to", "[promise3]") {
  Graph graph;
  const Node loss = square(graph.variable("w", 1.0));
  evaluate(Sgd().minimize(loss, {.advance_step = false}));
  CHECK((graph.step() == 0 && !graph.counts_steps()));
  evaluate(Sgd().minimize(loss));
  CHECK((graph.step() == 1 && graph.counts_steps()));
}

TEST_CASE("the learning rate is a variable, which a run reads from before its updates") {
  Graph graph;
  const Node w = graph.variable("w", 0.0F);
  Sgd sgd({.learning_rate = 0.1});
  const Node train = sgd.minimize(w);
  CHECK(graph.parameter("learning_rate") == 0.1);
  graph.set_parameter("learning_rate", 2);
  Session(graph).run({assign(sgd.learning_rate(), 100), train});
  CHECK(graph.value(w) == Tensor(-2.0F));
}

TEST_CASE("two optimizers keep their own variables, rates and slots") {
  Graph graph;
  const Node a = graph.variable("a", 1.0);
  const Node b = graph.variable("b", 1.0F);
  const Node loss = a * cast<double>(b);
  const Node first = Adam({.learning_rate = 0.5}).minimize(loss, {.variables = {a}});
  const Node second = Adam({.learning_rate = 0.25}).minimize(loss, {.variables = {b}, .advance_step = false});
  Adam({.name = "critic"}).minimize(loss, {.clip_norm = 1});
  Session(graph).run({first, second});
  CHECK(graph.value(a).scalar() == Approx(0.5));
  CHECK(graph.value(b).scalar() == Approx(0.75));
  CHECK(graph.step() == 1);
  const StateDict state = state_of(graph);
  for (const char* name : {"learning_rate", "adam_1/learning_rate", "critic/learning_rate", "adam/a/m", "adam_1/b/v"}) {
    CHECK(state.contains(name));
  }
  CHECK(state_of(graph, StateScope::weights).size() == 2);
}

TEST_CASE("accumulating over runs equals one run on the joined batch") {
  const Tensor rows = noise(DType::float64, {6, 2}, 1);
  const auto train = [&](std::int64_t accumulate) {
    Graph graph;
    const Node x = graph.placeholder<double>("x", {-1, 2});
    const Node op = Adam().minimize(mean(square(dense(x, 2, "fc") - 1)), {.clip_norm = 0.1, .accumulate = accumulate});
    for (std::int64_t run = 0, size = 6 / accumulate; run < 2 * accumulate; ++run) {
      CHECK(graph.step() == run / accumulate);
      evaluate(op, {{x, Tensor::borrow({size, 2}, rows.values<double>().data() + run % accumulate * size * 2)}});
    }
    return state_of(graph).at("fc/weights");
  };
  CHECK(largest_difference(train(3), train(1)) < 1e-12);
}

TEST_CASE("a transform maps the gradients before they are clipped") {
  Graph graph;
  const Node w = graph.variable("w", 0.0);
  const auto amplify = [](const std::vector<Node>& gradients) { return std::vector{gradients[0] * -100}; };
  evaluate(Sgd({.learning_rate = 1}).minimize(w, {.clip_norm = 5, .transform = amplify}));
  CHECK(graph.value(w).scalar() == Approx(5));
  CHECK_ERROR(Sgd().minimize(w, {.transform = [](auto&) { return std::vector<Node>(); }}), ValueError,
              "gave 0 gradients");
  CHECK_ERROR(Sgd().minimize(w, {.transform = [](auto& g) { return std::vector{reshape(g[0], {1})}; }}), ValueError,
              "transform gave a gradient of float64 [1] for 'w'");
}

TEST_CASE("AdamW shrinks the weights apart from the gradient") {
  Graph graph;
  const Node w = graph.variable("w", 4.0);
  evaluate(AdamW({.learning_rate = 0.1, .weight_decay = 0.5}).minimize(w * 7));
  CHECK(graph.value(w).scalar() == Approx(4 * 0.95 - 0.1));
}

TEST_CASE("a decayed slot becomes zero instead of subnormal") {
  Graph graph;
  const Node train = Momentum().minimize(graph.variable("w", 1.0F) * 0);
  graph.set_parameter("momentum/w/velocity", std::numeric_limits<float>::min());
  evaluate(train);
  CHECK(graph.parameter("momentum/w/velocity") == 0);
}

TEST_CASE("optimizers reject bad options and variable lists") {
  Graph graph;
  const Node w = graph.variable("w", 1.0);
  const Node frozen = graph.variable("frozen", 1.0, {.trainable = false});
  CHECK_ERROR(Sgd({.learning_rate = -1}), ValueError, "sgd: learning_rate");
  CHECK_ERROR(Adam({.beta2 = 1}), ValueError, "adam: beta2 must lie in [0, 1)");
  CHECK_ERROR(RmsProp({.epsilon = 0}), ValueError, "rmsprop: epsilon");
  CHECK_ERROR(Sgd().minimize(w, {.accumulate = 0}), ValueError, "accumulate");
  CHECK_ERROR(Sgd().minimize(w, {.clip_norm = -1}), ValueError, "clip_norm");
  CHECK_ERROR(Sgd().minimize(frozen), ValueError, "depends on no trainable variable");
  CHECK_ERROR(Sgd().minimize(w, {.variables = {frozen}}), ValueError, "'w' does not depend on 'frozen'");
  CHECK_ERROR(Sgd().minimize(w, {.variables = {w, w}}), ValueError, "listed twice");
  CHECK_ERROR(Sgd().minimize(w, {.variables = {w * 2}}), ValueError, "is not a variable");
}

TEST_CASE("the stock optimizers agree on every kernel set") {
  const auto train = [](DType dtype, detail::KernelSet set) {
    Graph graph;
    detail::notes(graph).kernels = set;
    const Node w = graph.variable("w", noise(dtype, {37}, 1));
    const Node loss = sum(square(w - 2));
    const Node all =
        group({Sgd().minimize(loss), Momentum().minimize(loss), Momentum({.nesterov = true}).minimize(loss),
               RmsProp({.momentum = 0.5}).minimize(loss), AdamW({.learning_rate = 0.1}).minimize(loss)});
    for (int step = 0; step < 3; ++step) evaluate(all);
    return graph.value(w);
  };
  for (const auto set : usable_kernel_sets())
    CHECK(largest_difference(train(DType::float32, set), train(DType::float64, set)) < 1e-5);
}

TEST_CASE("gradients that were gathered under a longer period still give their mean") {
  Graph before;
  const Node eight = Sgd({.learning_rate = 1}).minimize(before.variable("w", 0.0), {.accumulate = 8});
  for (int batch = 0; batch < 15; ++batch) evaluate(eight);
  CHECK(before.has_waiting_update());
  Graph after;
  const Node two = Sgd({.learning_rate = 1}).minimize(after.variable("w", 0.0), {.accumulate = 2});
  after.load(state_of(before));
  evaluate(two);
  CHECK(after.parameter("w") == -2);
  CHECK_FALSE(after.has_waiting_update());
}

TEST_CASE("a graph lists its parameters as the program gave them") {
  Graph graph({.seed = 7});
  const Node beta = graph.variable("beta", 0.5, {.trainable = false});
  const Node loss = graph.variable("w", 1.0) * beta;
  Adam({.learning_rate = 0.25}).minimize(loss, {.clip_norm = 2});
  Sgd({.name = "other"}).minimize(loss);
  graph.set_parameter("beta", 0.75);
  graph.set_finalized(true);
  graph.set_parameter("learning_rate", 9);
  std::string text;
  for (const ParameterInfo& info : graph.parameters()) {
    text += fmt::format("{}={} ({}) ", info.name, *info.declared, static_cast<int>(info.kind));
  }
  CHECK(text ==
        "beta=0.75 (1) w=1 (3) learning_rate=0.25 (0) adam/w/m=0 (2) adam/w/v=0 (2) other/learning_rate=0.01 (0) ");
}

TEST_CASE("the gradient norm is a summary on request, taken before clipping") {
  Graph graph;
  const Node loss = graph.variable("a", 0.0) * 3 + cast<double>(graph.variable("b", 0.0F)) * 4;
  const Node train = Sgd({.learning_rate = 1}).minimize(loss, {.clip_norm = 1, .gradient_norm = "grad_norm"});
  CHECK(Session(graph).run({"grad_norm", train}).scalar(0) == 5);
  CHECK(detail::data(*graph.find("grad_norm")).summary_tag == "grad_norm");
  CHECK(graph.parameter("a") == Approx(-0.6));
}

TEST_CASE("AdamW's mask spares variables from the decay") {
  Graph graph;
  const Node matrix = graph.variable("matrix", doubles({1, 1}, {4}));
  const Node bias = graph.variable("bias", doubles({1}, {4}));
  evaluate(AdamW({.learning_rate = 0.1, .weight_decay = 0.5, .decays = [](Node v) { return v.shape().rank() > 1; }})
               .minimize(sum(matrix + bias) * 0));
  CHECK(graph.value(matrix).at(0) == Approx(3.8));
  CHECK(graph.value(bias).at(0) == 4);
}

TEST_CASE("SGD on gathered rows touches only those, and equals the dense update") {
  const auto train = [](bool dense) {
    Graph graph;
    const Node table = graph.variable("table", noise(DType::float32, {50, 3}, 1));
    const auto rows = [&](const Tensor& numbers) { return sum(square(gather(table, graph.constant(numbers)))); };
    MinimizeOptions options{.clip_norm = 0.5};
    if (dense) options.transform = [](const std::vector<Node>& g) { return std::vector{g[0] * 1}; };
    const Node op =
        Sgd({.learning_rate = 1}).minimize(rows(ints({2, 2}, {7, 49, 7, 0})) + rows(ints({1}, {49})), options);
    const auto results = Session(graph).run(op, {}, {.trace = true});
    bool computes_whole = false;
    for (const NodeTiming& timing : results.run_metadata().timings)
      computes_whole |= graph.find(timing.name)->shape() == table.shape();
    CHECK(computes_whole == dense);
    return graph.value(table);
  };
  CHECK(largest_difference(train(false), train(true)) < 1e-7);
}

TEST_CASE("an embedding's other rows stand still under Adam, unless it is dense or tied") {
  enum Way { sparse, dense, tied };
  const int kind = GENERATE(as<int>{}, sparse, dense, tied);
  Graph graph;
  const Node token = graph.placeholder<std::int64_t>("token", {-1});
  Embedding table(3, 2, "table", {.sparse = kind != dense});
  const Node x = table(token);
  const Node train = Adam().minimize(sum(kind == tied ? matmul(x, table.weights(), {.transpose_b = true}) : x));
  const Tensor start = graph.value(table.weights());
  evaluate(train, {{token, ints({4}, {0, 0, 2, 0})}});
  const Tensor first = graph.value(table.weights());
  evaluate(train, {{token, ints({1}, {1})}});
  CHECK(std::abs(first.at(0) - start.at(0)) == Approx(1e-3).epsilon(1e-3));
  CHECK((graph.value(table.weights()).at(0) == first.at(0)) == (kind == sparse));
  CHECK_ERROR(evaluate(train, {{token, ints({1}, {3})}}), InvalidArgumentError, "the index 3");
}

/// Steps by the sign of a running sum; or, on whole variables, by their size.
struct Signs : OptimizerBase {
  explicit Signs(bool whole)
      : OptimizerBase({.type = "signs", .learning_rate = 1, .slots = {{"sum", -1.5}}, .elementwise = !whole},
                      [whole](const auto& u) {
                        for (std::size_t i = 0; i < u.weights.size(); ++i) {
                          u.slots[0][i] += u.gradient[i];
                          u.weights[i] -= u.rate * (whole               ? static_cast<double>(u.weights.size())
                                                    : u.slots[0][i] > 0 ? u.count
                                                                        : -1);
                        }
                      }) {}
};

TEST_CASE("a user's optimizer gets slots, threads and the options of minimize", "[threads]") {
  Graph graph;
  const Node w = graph.variable("w", Tensor(DType::float32, {1 << 16}));
  Session session(graph, {.threads = 2});
  const Node train = Signs(false).minimize(sum(w), {.accumulate = 2});
  for (int run = 0; run < 4; ++run) session.run(train);
  CHECK(graph.value(w) == detail::filled(DType::float32, w.shape(), 1 - 2));
  CHECK(state_of(graph).at("signs/w/sum").at(9) == 0.5);
  session.run(Signs(true).minimize(sum(w)));
  CHECK(graph.value(w) == detail::filled(DType::float32, w.shape(), -1 - 65536));
}

}  // namespace optimizers_test
