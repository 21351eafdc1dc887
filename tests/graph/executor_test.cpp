#include "graph/helpers.hpp"
#include "support/allocations.hpp"

namespace executor_test {
using namespace graph_helpers;

struct Watcher : NodeWatcher {
  void on_node(const NodeInfo& node, std::span<const Tensor> inputs, Tensor& value) override {
    seen += fmt::format("{}({})={} ", node.name, inputs.size(), to_string(value));
    if (node.name == target) value = replacement;
  }
  std::string seen, target;
  Tensor replacement;
};

TEST_CASE("a run computes each needed node once and no other", "[promise1]") {
  Graph graph;
  int needed = 0;
  int unneeded = 0;
  const Node x = counted(graph.constant(2.0F), needed);
  const Node y = x * x;
  counted(y, unneeded);
  Session session(graph);
  CHECK(session.run({y, x, y, group({x})}).scalar(2) == 4);
  session.run(group({x}));
  CHECK(session.run(y, {{x, 3.0F}}).scalar() == 9);
  CHECK(needed == 2);
  CHECK(unneeded == 0);
}

TEST_CASE("every read in a graph run sees the state from before its updates", "[promise2]") {
  Graph graph;
  const Node a = graph.variable("a", floats({3}, {1, 2, 3}));
  const Node b = graph.variable("b", floats({3}, {4, 5, 6}));
  const Node swap = group({assign(a, b), assign(b, named(a, "view"))});
  Session session(graph, {.optimize = GENERATE(true, false)});
  session.run(swap);
  const auto values = session.run({swap, a, sum(a)});
  CHECK(!values[0].has_value());
  CHECK(values[1] == floats({3}, {4, 5, 6}));
  CHECK(values.scalar(2) == 15);
  CHECK(graph.value(a) == floats({3}, {1, 2, 3}));
  CHECK(graph.value(b) == floats({3}, {4, 5, 6}));
}

TEST_CASE("several updates of one variable apply in the order in which they were made") {
  Graph graph;
  const Node v = graph.variable("v", 1.0);
  const Node set = assign(v, 10);
  const Node add_old = assign_add(v, v);
  const Node add_two = assign_add(v, 2);
  Session(graph).run({add_two, add_old, set, add_two});
  CHECK(graph.value(v) == Tensor(13.0));
}

TEST_CASE("after an error or a passed deadline no update of the graph has happened", "[promise2]") {
  Graph graph;
  const auto clock = std::make_shared<ManualClock>();
  const Node v = graph.variable("v", 0);
  const Node update = assign_add(v, 1);
  const Node throws = graph.add(Custom([](auto&, auto&) { throw std::logic_error("mine"); }));
  const Node slow = graph.add(Custom([&](auto&, auto&) { clock->advance(Seconds(2)); }));
  const Node blocks = graph.add(Custom([](const Inputs& in, auto&) { in.deadline().expire("blocked"); }));
  int later = 0;
  const Node after_slow = counted(slow, later);
  Session session(graph, {.clock = clock});
  CHECK_ERROR(session.run({update, throws}), std::logic_error, "mine");
  CHECK_ERROR(session.run({update, slow}, {}, {.timeout = Seconds(1)}), DeadlineExceededError, "1000 ms");
  CHECK_ERROR(session.run({update, after_slow}, {}, {.timeout = Seconds(1)}), DeadlineExceededError, "before 'custom");
  CHECK_ERROR(session.run({update, blocks}, {}, {.timeout = Seconds(1)}), DeadlineExceededError,
              "1000 ms while blocked");
  CHECK(later == 0);
  CHECK(graph.value(v) == Tensor(0));
  session.run({update, slow}, {}, {.timeout = Seconds(3)});
  CHECK(graph.value(v) == Tensor(1));
}

TEST_CASE("bad feeds and labels are typed errors that leave the variables alone") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 2});
  const Node y = graph.placeholder<std::int64_t>("y", {-1});
  const Node train = Sgd().minimize(mean(softmax_cross_entropy(dense(x, 3, "fc"), y)));
  const Tensor row = floats({1, 2}, {1, 2});
  const StateDict before = state_of(graph);
  Session session(graph);
  const auto run = [&](const Tensor& a, const Tensor& b) { session.run(train, {{x, a}, {y, b}}); };
  CHECK_ERROR(session.run(train, {{x, row}}), InvalidArgumentError, "placeholder 'y' (int64 [?]) is needed");
  CHECK_ERROR(run(floats({2}, {1, 2}), ints({1}, {0})), ValueError, "'x' is float32 [?, 2] but was fed float32 [2]");
  CHECK_ERROR(run(doubles({1, 2}, {1, 2}), ints({1}, {0})), ValueError, "but was fed float64 [1, 2]");
  CHECK_ERROR(run(Tensor(), ints({1}, {0})), ValueError, "no value");
  CHECK_ERROR(run(row, ints({1}, {3})), InvalidArgumentError, "the label 3 at position 0 is outside [0, 3)");
  CHECK_ERROR(run(row, ints({1}, {-1})), InvalidArgumentError, "the label -1");
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK_ERROR(run(row, ints({2}, {0, 1})), InvalidArgumentError, "'y' is [2]");
  }
  CHECK_ERROR(session.run(train, {{train, 1}}), ValueError, "no value to feed");
  CHECK(state_of(graph) == before);
  run(row, ints({1}, {2}));
  CHECK(graph.step() == 1);
}

TEST_CASE("a C++ literal feeds any scalar that can hold it") {
  Graph graph;
  const Node rate = graph.placeholder<float>("rate");
  const Node count = graph.placeholder<std::int64_t>("count");
  CHECK(evaluate(rate, {{rate, 0.5}}) == Tensor(0.5F));
  CHECK(evaluate(rate, {{rate, 2}}) == Tensor(2.0F));
  CHECK(evaluate(count, {{count, 2.0}}) == Tensor(2));
  CHECK_ERROR(evaluate(count, {{count, 2.5}}), ValueError, "was fed float64");
  CHECK_ERROR(evaluate(rate, {{rate, true}}), ValueError, "was fed bool");
}

TEST_CASE("a size that is open in the graph does not broadcast") {
  Graph graph;
  const Node a = graph.placeholder<float>("a", {-1});
  const Node b = graph.placeholder<float>("b", {-1});
  CHECK_ERROR(evaluate(a + b, {{a, floats({1}, {1})}, {b, floats({2}, {1, 2})}}), InvalidArgumentError,
              "'a' is [1] but 'b' is [2]");
}

TEST_CASE("a fetched value outlives later runs and the memory that was fed") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {4});
  const Node y = x * 2;
  Session session(graph);
  float memory[] = {1, 2, 3, 4};
  const auto first = session.run({x, reshape(x, {2, 2}), y}, {{x, Tensor::borrow<float>({4}, memory)}});
  memory[0] = 9;
  session.run({x, y}, {{x, Tensor::borrow<float>({4}, memory)}});
  CHECK((first[0].at(0) == 1 && first[1].at(0) == 1 && first[2].at(0) == 2));
}

TEST_CASE("a user's source may choose its batch size in each run") {
  Graph graph;
  std::int64_t rows = 0;
  const auto next = [&](const Inputs&, Tensor& out) {
    if (++rows == 4) throw OutOfRangeError("the end");
    out = detail::filled(DType::float32, {rows, 2}, 1);
  };
  const Node total = sum(graph.add(Custom(next, {-1, 2})) * 2);
  Session session(graph);
  for (const double expected : {4, 8, 12}) CHECK(session.run(total).scalar() == expected);
  CHECK_ERROR(session.run(total), OutOfRangeError, "the end");
}

TEST_CASE("a user's op that breaks its own rules is reported") {
  Graph graph;
  CHECK_ERROR(evaluate(graph.add(Custom([](auto&, Tensor& out) { out = 1.0; }))), InvalidArgumentError,
              "must give float32 [], but gave float64 []");
  CHECK_ERROR(evaluate(graph.add(Custom([](auto&, auto&) {}, {-1}))), InvalidArgumentError, "must give float32 [?]");
  Session session(graph);
  const Node one = graph.constant(1);
  CHECK_ERROR(session.run(graph.add(Custom([&](auto&, auto&) { session.run(one); }))), StateError, "middle of a run");
}

TEST_CASE("a watcher sees every node unfused, before the updates, and may replace a value") {
  Graph graph;
  const Node x = graph.placeholder<float>("x");
  const Node v = graph.variable("v", 2.0F);
  const Node update = assign(v, relu(x * v) + x);
  Session session(graph);
  Watcher watcher;
  session.run(update, {{x, 3}}, {.watcher = &watcher});
  CHECK(watcher.seen == "x(0)=3 v(0)=2 mul(2)=6 relu(1)=6 add(2)=9 assign(2)=none ");
  watcher.target = "mul";
  watcher.replacement = -1.0F;
  session.run(update, {{x, 3}}, {.watcher = &watcher});
  CHECK(graph.value(v) == Tensor(3.0F));
  watcher.target = "v";
  CHECK(session.run(v, {}, {.watcher = &watcher}).scalar() == -1);
  watcher.replacement = 1;
  CHECK_ERROR(session.run(update, {{x, 5}}, {.watcher = &watcher}), ValueError, "cannot be replaced by int64");
  CHECK(graph.value(v) == Tensor(3.0F));
}

TEST_CASE("a traced run times each step and each update on the session's clock") {
  Graph graph;
  const auto clock = std::make_shared<ManualClock>();
  const Node slow = graph.add(Custom([&](auto&, auto&) { clock->advance(Seconds(2)); }), {}, "slow");
  const Node update = assign(graph.variable("v", 0.0F), slow);
  const auto timings = Session(graph, {.clock = clock}).run(update, {}, {.trace = true}).run_metadata().timings;
  REQUIRE(timings.size() == 2);
  CHECK((timings[0].name == "slow" && timings[0].op == "custom" && timings[0].duration == Seconds(2)));
  CHECK((timings[1].op == "assign" && timings[1].start == Seconds(2)));
}

TEST_CASE("the plan cache is bounded, and an evicted plan is compiled again") {
  Graph graph;
  std::vector<Node> nodes(2 * Graph::Executor::max_plans, graph.constant(0));
  for (std::size_t i = 1; i < nodes.size(); ++i) nodes[i] = graph.constant(i) + 0;
  Graph::Executor executor(graph, {});
  RunMetadata metadata;
  for (std::size_t i = 0; i < 2 * nodes.size(); ++i) {
    Tensor result;
    executor.run({.fetches = {&nodes[i % nodes.size()], 1}}, {&result, 1}, metadata);
    CHECK(result == Tensor(i % nodes.size()));
  }
  CHECK(executor.cached_plans() == Graph::Executor::max_plans);
}

TEST_CASE("a steady step of a transformer allocates nothing", "[promise9]") {
  Graph graph;
  const Node tokens = graph.placeholder<std::int64_t>("tokens", {-1, -1});
  const Node h = layer_norm(embedding(tokens, 5, 8, "table"), "norm");
  const Node mixed = attention(dense(h, 24, "qkv"), {.heads = 2, .causal = true}) + attention(h, h, gelu(h));
  const Node loss = mean(softmax_cross_entropy(dense(mixed, 5, "head"), tokens));
  const Node train = AdamW().minimize(loss, {.clip_norm = 1, .gradient_norm = "gradient_norm"});
  const Tensor batches[] = {Tensor(DType::int64, {3, 7}), Tensor(DType::int64, {2, 4})};
  Session session(graph);
  const auto epoch = [&] {
    for (const Tensor& batch : batches) session.run({train, loss}, {{tokens, batch}});
  };
  epoch();
  CHECK(support::allocations_in(epoch) == 0);
}

TEST_CASE("a steady graph run allocates nothing, with short batches and other plans between", "[promise9]") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 4, 4, 1});
  const Node y = graph.placeholder<std::int64_t>("y", {-1});
  const Node features = flatten(max_pool(relu(batch_norm(conv2d(x, 2, "conv"), "norm"))));
  const Node logits = dense(dropout(features, 0.5), 3, "fc");
  const Node loss = mean(softmax_cross_entropy(logits, y));
  const Node train = Adam().minimize(loss, {.clip_norm = 1, .accumulate = 2});
  const StreamingMetric metric = streaming_accuracy(logits, y, "accuracy");
  const Node weights = *graph.find("fc/weights");
  const Tensor images[] = {noise(DType::float32, {5, 4, 4, 1}, 1), noise(DType::float32, {2, 4, 4, 1}, 2)};
  const Tensor labels[] = {Tensor(DType::int64, {5}), Tensor(DType::int64, {2})};
  Session session(graph, {.optimize = GENERATE(true, false)});
  const auto epoch = [&] {
    for (int i = 0; i < 2; ++i) {
      session.run({train, loss, logits, weights, x}, {{x, images[i]}, {y, labels[i]}});
      session.run(metric.update, {{x, images[i]}, {y, labels[i]}});
    }
  };
  epoch();
  CHECK(support::allocations_in(epoch) == 0);
}

}  // namespace executor_test
