#include <cmath>
#include <limits>

#include "graph/helpers.hpp"

namespace ops_test {
using namespace graph_helpers;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float inf = std::numeric_limits<float>::infinity();

TEST_CASE("comparisons broadcast and give bools") {
  Graph graph;
  const Node x = graph.constant(ints({3}, {1, 2, 3}));
  const auto bools = [](bool a, bool b, bool c) { return Tensor::of<bool>({3}, {a, b, c}); };
  CHECK(evaluate(equal(x, 2)) == bools(false, true, false));
  CHECK(evaluate(not_equal(x, 2)) == bools(true, false, true));
  CHECK(evaluate(less(x, 2)) == bools(true, false, false));
  CHECK(evaluate(less_equal(x, 2)) == bools(true, true, false));
  CHECK(evaluate(greater(2, x)) == bools(true, false, false));
  CHECK(evaluate(greater_equal(x, 2)) == bools(false, true, true));
  CHECK(evaluate(where(less(x, 2), 0, x)) == ints({3}, {0, 2, 3}));
}

TEST_CASE("a column of predictions does not broadcast against a vector of targets", "[promise8]") {
  Graph graph;
  const Node column = graph.placeholder<float>("column", {-1, 1});
  const Node vector = graph.placeholder<float>("vector", {-1});
  CHECK_ERROR(column - vector, ValueError, "reshape 'column' to {-1}");
  CHECK_ERROR(equal(vector, column), ValueError, "reshape 'column' to {-1}");
  CHECK((reshape(column, {-1}) - vector).shape() == Shape{-1});
  CHECK((column - reshape(vector, {1, -1})).shape() == Shape{-1, -1});
}

TEST_CASE("integer arithmetic is exact and wraps around") {
  Graph graph;
  const Node x = graph.constant(ints({2}, {INT64_MAX, -3}));
  CHECK(evaluate(x - 1) == ints({2}, {INT64_MAX - 1, -4}));
  CHECK(evaluate(x + 1) == ints({2}, {INT64_MIN, -2}));
  CHECK(evaluate(sum(x)) == Tensor(INT64_MAX - 3));
  CHECK(evaluate(max(-x)) == Tensor(3));
  CHECK_ERROR(x / 2, ValueError, "see cast");
  CHECK_ERROR(mean(x), ValueError, "see cast");
}

TEST_CASE("a cast to an integer truncates and saturates") {
  Graph graph;
  const Node x = graph.constant(floats({5}, {-1.5F, 2.9F, 300, nan, inf}));
  CHECK(evaluate(cast<std::int64_t>(x)) == ints({5}, {-1, 2, 300, 0, INT64_MAX}));
  CHECK(evaluate(cast<double>(cast<std::uint8_t>(x))) == doubles({5}, {0, 2, 255, 0, 255}));
  CHECK(evaluate(cast<float>(cast<bool>(graph.constant(ints({2}, {0, 7}))))) == floats({2}, {0, 1}));
}

TEST_CASE("argmax takes the first maximum along any axis") {
  Graph graph;
  const Node x = graph.constant(floats({2, 3}, {1, 5, 5, 7, 0, 5}));
  CHECK(evaluate(argmax(x)) == ints({2}, {1, 0}));
  CHECK(evaluate(argmax(x, 0)) == ints({3}, {1, 0, 0}));
  CHECK(evaluate(accuracy(x, graph.constant(Tensor::of<std::uint8_t>({2}, {1, 2})))) == Tensor(0.5F));
}

TEST_CASE("no op turns a NaN into a number") {
  Graph graph;
  const Node x = cast(graph.constant(floats({1, 1, 2, 1}, {nan, 1})), GENERATE(DType::float32, DType::float64));
  for (const Node y : {relu(x), sigmoid(x), tanh(x), gelu(x), exp(x), log(x), sqrt(x), abs(x), maximum(x, 0),
                       maximum(0, x), minimum(x, 0), max(x), softmax(flatten(x)), max_pool(x, {.window = {1, 2}})}) {
    INFO(y.name());
    CHECK(std::isnan(evaluate(y).at(0)));
  }
}

TEST_CASE("float functions reach their limits") {
  Graph graph;
  const Node x = graph.constant(floats({2}, {-inf, inf}));
  CHECK(evaluate(exp(x)) == floats({2}, {0, inf}));
  CHECK(evaluate(sigmoid(x)) == floats({2}, {0, 1}));
  CHECK(evaluate(softmax(graph.constant(floats({2}, {-inf, 1000})))) == floats({2}, {0, 1}));
  CHECK(evaluate(log(graph.constant(floats({2}, {0, inf})))) == floats({2}, {-inf, inf}));
  CHECK(evaluate(sqrt(graph.constant(floats({2}, {9, inf})))) == floats({2}, {3, inf}));
}

TEST_CASE("a long float sum keeps its precision") {
  Graph graph;
  CHECK(evaluate(mean(graph.constant(detail::filled(DType::float32, {1 << 18}, 0.1)))).scalar() ==
        Approx(0.1).epsilon(5e-6));
}

TEST_CASE("gather checks its indices") {
  Graph graph;
  const Node x = graph.constant(ints({2}, {5, 6}));
  CHECK(evaluate(gather(x, graph.constant(1))) == Tensor(6));
  CHECK_ERROR(evaluate(gather(x, graph.constant(2))), InvalidArgumentError, "the index 2 at position 0");
}

TEST_CASE("an empty batch runs through a model and its gradients") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1, 2, 2, 1});
  const Node logits = dense(flatten(max_pool(conv2d(x, 2, "conv"))), 3, "fc");
  const Node loss = sum(softmax_cross_entropy(logits, argmax(logits)));
  const std::vector<Node> weights = graph.trainable_variables();
  const auto values = Session(graph).run(gradients(loss, weights), {{x, Tensor(DType::float32, {0, 2, 2, 1})}});
  for (std::size_t i = 0; i < weights.size(); ++i) CHECK(values[i] == Tensor(DType::float32, weights[i].shape()));
}

TEST_CASE("a streaming mean weighs by elements until it is reset") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1});
  const StreamingMetric metric = streaming_mean(x, "average");
  Session session(graph);
  CHECK(session.run("average").scalar() == 0);
  session.run(metric.update, {{x, floats({3}, {1, 2, 3})}});
  CHECK(session.run({metric.value, metric.update}, {{x, floats({1}, {10})}}).scalar() == 2);
  CHECK(session.run({metric.value, metric.update, metric.reset}, {{x, floats({1}, {7})}}).scalar() == 4);
  CHECK(session.run({"average", "average/reset"}).scalar() == 7);
  CHECK(session.run(metric.value).scalar() == 0);
  CHECK(state_of(graph, StateScope::weights).empty());
}

TEST_CASE("an infinite logit rules a class in or out, and leaves the loss and its gradient finite") {
  Graph graph;
  const Node logits = graph.constant(floats({1, 3}, {-inf, 0, 0}));
  for (const Tensor& labels : {floats({1, 3}, {0, 1, 0}), ints({1}, {1})}) {
    const Node loss = sum(softmax_cross_entropy(logits, graph.constant(labels)));
    CHECK(evaluate(loss).scalar() == Approx(std::log(2)));
    CHECK(evaluate(gradients(loss, {logits})[0]) == floats({1, 3}, {0, -0.5F, 0.5F}));
  }
  const Node sure = graph.constant(floats({2}, {-inf, inf}));
  const Node loss = sum(sigmoid_cross_entropy(sure, graph.constant(floats({2}, {0, 1}))));
  CHECK(evaluate(loss).scalar() == 0);
  CHECK(largest_difference(evaluate(gradients(loss, {sure})[0]), floats({2}, {0, 0})) == 0);
  for (const bool approximate : {false, true}) {
    CHECK(evaluate(gelu(sure, {approximate})).at(0) == 0);
    CHECK(largest_difference(evaluate(gradients(sum(gelu(sure, {approximate})), {sure})[0]), floats({2}, {0, 1})) == 0);
  }
}

TEST_CASE("a softmax loss or an accuracy on one logit a row is refused", "[promise8]") {
  Graph graph;
  const Node logit = graph.placeholder<float>("logit", {-1, 1});
  CHECK_ERROR(softmax_cross_entropy(logit, logit), ValueError, "use sigmoid_cross_entropy");
  CHECK_ERROR(softmax_cross_entropy(logit, argmax(logit)), ValueError, "use sigmoid_cross_entropy");
  CHECK_ERROR(accuracy(logit, argmax(logit)), ValueError, "first class always wins");
  CHECK_ERROR(streaming_accuracy(logit, argmax(logit), "share"), ValueError, "first class always wins");
}

TEST_CASE("the everyday ops refuse what they cannot do", "[promise8]") {
  Graph graph;
  const Node x = graph.constant(floats({2, 2}, {1, 2, 3, 4}));
  const Node two = graph.constant(ints({2}, {0, 2}));
  CHECK_ERROR(clip(x, 1, 0), ValueError, "must not lie above");
  CHECK_ERROR(huber(x, 0, 0), ValueError, "delta must be positive");
  CHECK_ERROR(one_hot(x, 2), ValueError, "int64 or uint8");
  CHECK_ERROR(evaluate(one_hot(two, 2)), InvalidArgumentError, "the index 2 at position 1");
  CHECK_ERROR(evaluate(take_along(x, two)), InvalidArgumentError, "the index 2 at position 1");
  CHECK_ERROR(take_along(x, graph.constant(ints({3}, {0, 0, 0}))), ValueError, "the indices must have");
  CHECK_ERROR(pad(x, {{1, 1}}), ValueError, "one pair {before, after} for each axis");
  CHECK_ERROR(pad(two, {{1, -1}}), ValueError, "slice takes cells away");
  CHECK_ERROR(pad(two, {{1, 1}}, 0.5), ValueError, "cannot hold 0.5");
  CHECK_ERROR(sin(two), ValueError, "see cast");
  CHECK_ERROR(matmul(reshape(x, {2, 1, 2}), reshape(x, {1, 2, 2})), ValueError, "the leading sizes must agree");
}

TEST_CASE("a user's element-wise op is fused with its neighbours") {
  Graph graph;
  const Node x = graph.constant(floats({2}, {-4, 2}));
  const Node y = elementwise("leaky", x * 2, [slope = 0.25F](auto v) { return v < 0 ? slope * v : v; }) + 1;
  const auto results = Session(graph).run(y, {}, {.trace = true});
  CHECK(results[0] == floats({2}, {-1, 5}));
  CHECK(results.run_metadata().timings.at(0).op == "mul+leaky+add");
  CHECK_ERROR(gradients(sum(y), {x}), ValueError, "(leaky) has no gradient");
}

}  // namespace ops_test
