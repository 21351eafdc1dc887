#include "graph/helpers.hpp"
#include "support/rig.hpp"

namespace graph_test {
using namespace graph_helpers;

static_assert(Backend<Graph> && !std::is_move_constructible_v<Graph> && sizeof(Node) == sizeof(void*));

TEST_CASE("generated node names are unique and give way to chosen ones") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1});
  const Node first = mean(x);
  CHECK(first.name() == "mean");
  CHECK(mean(x).name() == "mean_1");
  const Node chosen = named(x, "mean");
  CHECK(graph.find("mean") == chosen);
  CHECK(graph.find("mean_2") == first);
  CHECK(!graph.find("median"));
  CHECK_ERROR(named(x, "mean"), ValueError, "already has a node named 'mean'");
  CHECK_ERROR(graph.variable("x", 1.0), ValueError, "already has a node named 'x'");
  CHECK_ERROR(named(x, "x:0"), ValueError, "not a valid name");
  CHECK_ERROR(graph.variable("", 1.0), ValueError, "not a valid name");
}

TEST_CASE("name scopes nest, are made unique and end with their guard") {
  Graph graph;
  for (const std::string expected : {"a/b/c", "a_1/b/c"}) {
    const NameScope outer = graph.name_scope("a");
    const NameScope inner = graph.name_scope("b");
    CHECK(graph.constant(1, "c").name() == expected);
    CHECK(graph.global_step().name() == "global_step");
  }
  CHECK(graph.constant(1, "c").name() == "c");
  static_cast<void>(graph.tower("predict"));
  CHECK(graph.first_training_tower().empty());
  for (const char* name : {"tower0", "tower1"}) static_cast<void>(graph.tower(name, {.training = true}));
  CHECK(graph.first_training_tower() == "tower0");
}

TEST_CASE("a graph's build errors name the op, the inputs and the rule", "[promise8]") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 256});
  const Node w = graph.variable("w", Tensor(DType::float32, {128, 10}));
  const Node n = graph.placeholder<std::int64_t>("n");
  CHECK_ERROR(matmul(x, w), ValueError, "matmul: 'x' is [?, 256] but 'w' is [128, 10]; the inner sizes must agree");
  CHECK_ERROR(x + w, ValueError, "add: 'x' is [?, 256] but 'w' is [128, 10]");
  CHECK_ERROR(x * n, ValueError, "mul: 'x' is float32 but 'n' is int64; the dtypes must agree");
  CHECK_ERROR(n * 0.5, ValueError, "'n' is int64, which cannot hold 0.5");
  CHECK_ERROR(relu(n), ValueError, "relu: 'n' is int64");
  CHECK_ERROR(sum(x, {2}), ValueError, "has no axis 2");
  CHECK_ERROR(sum(x, {1, -1}), ValueError, "listed twice");
  CHECK_ERROR(reshape(w, {7, -1}), ValueError, "does not fill the shape [7, ?]");
  CHECK_ERROR(reshape(w, {-1, -1}), ValueError, "only one size");
  CHECK_ERROR(transpose(w, {0, 0}), ValueError, "each axis once");
  CHECK_ERROR(slice(w, {120, 0}, {9, -1}), ValueError, "does not lie inside");
  CHECK_ERROR(concat({x, w}), ValueError, "other axes must agree");
  CHECK_ERROR(max_pool(x), ValueError, "[batch, height, width, channels]");
  CHECK_ERROR(softmax_cross_entropy(x, n), ValueError, "without its last axis");
  CHECK_ERROR(assign(x, 1), ValueError, "'x' is not a variable");
  CHECK_ERROR(assign(w, 1), ValueError, "the shapes must agree");
  CHECK_ERROR(group({x}, "all") + 1, ValueError, "'all' is an update");
  CHECK_ERROR(scalar_summary("tag", x), ValueError, "not a single number");
  CHECK_ERROR(x + Node(), ValueError, "empty");
  Graph other;
  CHECK_ERROR(x + other.constant(1.0F, "c"), ValueError, "'c' belongs to another graph");
  CHECK_ERROR(Session(other).run(x), ValueError, "'x' belongs to another graph");
}

TEST_CASE("a finalized graph refuses new nodes") {
  Graph graph;
  graph.set_finalized(true);
  CHECK_ERROR(graph.constant(1, "late"), StateError, "cannot add 'late'");
  graph.set_finalized(false);
  CHECK(graph.constant(1, "late").name() == "late");
}

TEST_CASE("the graph's step works with and without its node") {
  Graph graph;
  graph.set_step(4);
  CHECK(graph.step() == 4);
  CHECK(evaluate(graph.global_step()) == Tensor(4));
  CHECK(!graph.counts_steps());
  evaluate(assign_add(graph.global_step(), 3));
  CHECK(graph.counts_steps());
  CHECK(graph.step() == 7);
  CHECK(state_of(graph).empty());
  graph.initialize();
  CHECK(graph.step() == 0);

  Graph late;
  CHECK_ERROR(late.variable("global_step", 1.0), ValueError, "int64 scalar");
  const Node step = late.variable("global_step", 9);
  CHECK(late.global_step() == step);
  late.initialize();
  CHECK(late.step() == 9);
}

TEST_CASE("describe lists each node with its inputs and summary tag") {
  Graph graph;
  const Node x = graph.placeholder<double>("x", {-1, 2});
  group({histogram_summary("inputs", x)}, "all");
  const std::vector<NodeInfo> infos = graph.describe();
  REQUIRE(infos.size() == 3);
  CHECK((infos[0].op == "placeholder" && infos[0].shape == Shape{-1, 2} && infos[0].dtype == DType::float64));
  CHECK((infos[1].summary_tag == "inputs" && infos[1].summary_kind == MetricKind::histogram));
  CHECK(infos[1].inputs == std::vector<std::string>{"x"});
  CHECK((infos[2].op == "group" && !infos[2].shape && !infos[2].dtype));
}

TEST_CASE("a graph's saved state shares memory and is untouched by later updates") {
  Graph graph;
  const Node w = graph.variable("w", floats({3}, {1, 2, 3}));
  graph.variable("frozen", 1.0, {.trainable = false});
  graph.variable("slot", 1.0, {.is_weight = false});
  const StateDict saved = state_of(graph);
  CHECK(saved.size() == 3);
  CHECK(state_of(graph, StateScope::weights).size() == 2);
  CHECK(graph.trainable_variables() == std::vector{w});
  CHECK(saved.at("w").bytes().data() == graph.value(w).bytes().data());
  evaluate(assign_add(w, w));
  CHECK(saved.at("w") == floats({3}, {1, 2, 3}));
  graph.load(saved);
  CHECK(graph.value(w) == saved.at("w"));
}

TEST_CASE("a load that fails leaves every variable as it was") {
  Graph graph;
  const Node a = graph.variable("a", 1.0);
  graph.variable("b", 2.0);
  CHECK_ERROR(graph.load({{"a", 5.0}}), NotFoundError, "lacks the variable 'b'");
  CHECK_ERROR(graph.load({{"a", 5.0}, {"b", 1.0F}}), ValueError, "'b' is float64 [] but the saved value is float32 []");
  CHECK(graph.value(a) == Tensor(1.0));
}

TEST_CASE("weights loaded outside a session survive initialize") {
  Graph graph;
  const Node w = graph.variable("w", 1.0);
  graph.load({{"w", 2.0}}, StateScope::weights);
  graph.set_finalized(true);
  graph.load({{"w", 3.0}}, StateScope::weights);
  CHECK(graph.value(w) == Tensor(3.0));
  graph.initialize();
  CHECK(graph.value(w) == Tensor(2.0));
}

TEST_CASE("a graph's parameters are its scalar variables") {
  Graph graph;
  graph.variable("rate", 1.0F);
  graph.variable("count", 1);
  graph.constant(1.0, "fixed");
  graph.set_parameter("rate", 0.25);
  CHECK(graph.parameter("rate") == 0.25);
  CHECK_ERROR(graph.parameter("rat"), NotFoundError, "did you mean 'rate'?");
  CHECK_ERROR(graph.set_parameter("count", 0.5), ValueError, "'count' is int64");
  CHECK_ERROR(graph.set_parameter("fixed", 2), ValueError, "'fixed' is not a variable");
}

TEST_CASE("a chain of 100,000 nodes builds, differentiates and runs") {
  Graph graph;
  const Node x = graph.variable("x", 3.0);
  Node y = x;
  for (int i = 0; i < 100'000; ++i) y = graph.add(detail::Identity("link"), {y});
  const auto values = Session(graph).run({y, gradients(y, {x})[0]});
  CHECK(values.scalar(0) == 3);
  CHECK(values.scalar(1) == 1);
}

/// Gives what the session has said.
std::string open_session(Graph& graph) {
  const support::Surroundings around;
  MonitoredSession(graph, {.log = around.log}).close();
  return around.log->text();
}

TEST_CASE("a session starts from what the program has set, until that calls initialize") {
  Graph graph;
  const Node v = graph.variable("v", Tensor(DType::float64, {2}));
  const Node moment = graph.variable("moment", 0.0, {.is_weight = false});
  CHECK(open_session(graph).empty());
  graph.load({{"v", doubles({2}, {1, 1})}, {"moment", 3.0}});
  graph.set_value(v, doubles({2}, {5, 7}));
  graph.set_step(4);
  CHECK(open_session(graph).find("loaded or set, such as 'v'") != std::string::npos);
  CHECK(graph.value(v) == doubles({2}, {5, 7}));
  CHECK((graph.value(moment) == Tensor(3.0) && graph.step() == 4));
  graph.initialize();
  CHECK(open_session(graph).empty());
  CHECK((graph.value(v) == doubles({2}, {0, 0}) && graph.step() == 0));
}

TEST_CASE("reset forgets loaded weights, and a session says when it starts from such") {
  Graph graph;
  const Node w = graph.variable("w", 3.0);
  graph.load({{"w", 0.98}}, StateScope::weights);
  CHECK(open_session(graph).find("Graph::reset()") != std::string::npos);
  graph.reset();
  CHECK(open_session(graph).empty());
  CHECK(graph.value(w) == Tensor(3.0));
  evaluate(assign(w, 5));
  open_session(graph);
  CHECK(graph.value(w) == Tensor(5.0));
}

}  // namespace graph_test
