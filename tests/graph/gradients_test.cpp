#include "graph/helpers.hpp"

namespace gradients_test {
using namespace graph_helpers;
using Nodes = const std::vector<Node>&;

/// A weighted sum of `function`'s result, on inputs whose first size is open unless it is 1.
struct Probe {
  Probe(DType dtype, const std::vector<Shape>& shapes, Node (*function)(Nodes)) {
    for (Shape shape : shapes) {
      const Tensor value = noise(dtype, shape, in.size());
      if (shape.rank() > 0 && shape[0] > 1) shape[0] = -1;
      feeds.add(in.emplace_back(graph.placeholder(fmt::format("x{}", in.size()), dtype, shape)), value);
    }
    // Not linear in the result, so that the gradient that arrives there has a gradient too.
    const Node out = function(in);
    y = weighted(out + square(out) / 8);
  }

  Node weighted(Node x) { return sum(x * graph.constant(noise(x.dtype(), evaluate(x, feeds).shape(), 99))); }

  /// Compares the gradients of `y` with central differences, and moves on to a weighted sum of them.
  void check_and_differentiate() {
    Session session(graph);
    const std::vector<Node> slopes = gradients(y, in);
    Node next = graph.constant(0.0);
    for (std::size_t i = 0; i < in.size(); ++i) {
      Tensor numeric(DType::float64, feeds[i].value.shape());
      for (std::int64_t j = 0; j < numeric.size(); ++j) {
        const auto moved = [&](double by) {
          Feeds<> near = feeds;
          near[i].value.mutable_values<double>()[j] += by;
          return session.run(y, near).scalar();
        };
        numeric.mutable_values<double>()[j] = (moved(1e-6) - moved(-1e-6)) / 2e-6;
      }
      CHECK(largest_difference(slopes[i] ? session.run(slopes[i], feeds)[0] : Tensor(DType::float64, numeric.shape()),
                               numeric) < 2e-6);
      if (slopes[i]) next = next + weighted(slopes[i] + square(slopes[i]) / 8);
    }
    y = next;
  }

  RunResults<Graph> results() {
    Fetches<> fetches = y;
    for (const Node slope : gradients(y, in)) fetches.add(slope);
    return Session(graph).run(fetches, feeds);
  }

  Graph graph;
  std::vector<Node> in;
  Feeds<> feeds;
  Node y;
};

/// Value and gradients in float32, on every kernel set, against those in float64.
void check_kernel_sets(const char* what, const std::vector<Shape>& shapes, Node (*function)(Nodes)) {
  const auto exact = Probe(DType::float64, shapes, function).results();
  Probe single(DType::float32, shapes, function);
  for (const auto set : usable_kernel_sets()) {
    INFO(what << " on " << name_of(set));
    detail::notes(single.graph).kernels = set;
    const auto got = single.results();
    for (std::size_t i = 0; i < got.size(); ++i) CHECK(largest_difference(got[i], exact[i]) < 2e-4);
  }
}

/// That, and the first and second derivatives in float64 against finite differences.
void check(const char* what, const std::vector<Shape>& shapes, Node (*function)(Nodes)) {
  check_kernel_sets(what, shapes, function);
  Probe probe(DType::float64, shapes, function);
  for (int order = 1; order <= 2; ++order) {
    INFO(what << ", derivative " << order);
    probe.check_and_differentiate();
  }
}

Node indices(Nodes in, const Shape& shape, std::initializer_list<std::int64_t> values) {
  return in[0].graph().constant(ints(shape, values));
}

TEST_CASE("arithmetic gradients match finite differences under broadcasting") {
  for (const auto& shapes : std::vector<std::vector<Shape>>{
           {{2, 3}, {2, 3}}, {{2, 3}, {3}}, {{}, {2, 2}}, {{2, 1, 3}, {2, 1}}, {{1, 1}, {3}}, {{3, 1}, {1, 2}}}) {
    check("add", shapes, [](Nodes x) { return x[0] + x[1]; });
    check("sub", shapes, [](Nodes x) { return x[0] - x[1]; });
    check("mul", shapes, [](Nodes x) { return x[0] * x[1]; });
    check("div", shapes, [](Nodes x) { return x[0] / (x[1] + 2); });
    check("maximum", shapes, [](Nodes x) { return maximum(x[0], x[1]); });
    check("minimum", shapes, [](Nodes x) { return minimum(x[0], x[1]); });
  }
}

TEST_CASE("element-wise gradients match finite differences") {
  const std::vector<Shape> one{{2, 5}};
  check("negate", one, [](Nodes x) { return -x[0]; });
  check("relu", one, [](Nodes x) { return relu(x[0]); });
  check("sigmoid", one, [](Nodes x) { return sigmoid(x[0]); });
  check("tanh", one, [](Nodes x) { return tanh(x[0]); });
  check("gelu", one, [](Nodes x) { return gelu(x[0] * 3); });
  check("approximate gelu", one, [](Nodes x) { return gelu(x[0] * 3, {.approximate = true}); });
  check("exp", one, [](Nodes x) { return exp(x[0]); });
  check("log", one, [](Nodes x) { return log(x[0] + 2); });
  check("sqrt", one, [](Nodes x) { return sqrt(x[0] + 2); });
  check("square", one, [](Nodes x) { return square(x[0]); });
  check("abs", one, [](Nodes x) { return abs(x[0]); });
  check("softplus", one, [](Nodes x) { return softplus(x[0] * 3); });
  check("sin and cos", one, [](Nodes x) { return sin(x[0] * 3) * cos(x[0]); });
  check("clip", one, [](Nodes x) { return clip(x[0], -0.5, 0.25); });
  check("pow", {{2, 5}, {5}}, [](Nodes x) { return pow(x[0] + 1.5, x[1]) + pow(x[0], 3); });
  check("huber", {{2, 5}, {2, 5}}, [](Nodes x) { return huber(x[0], x[1], 0.5); });
  check("reuse", one, [](Nodes x) { return x[0] * named(x[0], "again") + histogram_summary("tag", x[0]); });
  check("where", {{2, 3}, {}}, [](Nodes x) { return where(less(x[0], 0.2), x[0], x[1]); });
}

TEST_CASE("gradients of reductions and losses match finite differences") {
  const std::vector<Shape> one{{2, 3, 2}};
  check("sum", one, [](Nodes x) { return sum(x[0], {0, 2}); });
  check("sum of rows", one, [](Nodes x) { return sum(x[0], {0}); });
  check("mean", one, [](Nodes x) { return mean(x[0]); });
  check("kept mean", one, [](Nodes x) { return mean(x[0], {1}, {.keep_dims = true}); });
  check("max", one, [](Nodes x) { return max(x[0], {1}); });
  check("softmax", one, [](Nodes x) { return softmax(x[0]); });
  check("log_softmax", one, [](Nodes x) { return log_softmax(x[0]); });
  check("classes", {{2, 3}}, [](Nodes x) { return softmax_cross_entropy(x[0], indices(x, {2}, {2, 0})); });
  check("probabilities", {{2, 3}, {2, 3}}, [](Nodes x) { return softmax_cross_entropy(x[0], x[1]); });
  check("sigmoid_cross_entropy", {{2, 3}, {2, 3}}, [](Nodes x) { return sigmoid_cross_entropy(x[0], x[1]); });
}

TEST_CASE("gradients of products and rearrangements match finite differences") {
  check("nn", {{2, 3}, {3, 4}}, [](Nodes x) { return matmul(x[0], x[1]); });
  check("nt", {{2, 3}, {4, 3}}, [](Nodes x) { return matmul(x[0], x[1], {false, true}); });
  check("tn", {{3, 2}, {3, 4}}, [](Nodes x) { return matmul(x[0], x[1], {true, false}); });
  check("tt", {{3, 2}, {4, 3}}, [](Nodes x) { return matmul(x[0], x[1], {true, true}); });
  const std::vector<Shape> one{{2, 3, 2}};
  check("reshape", one, [](Nodes x) { return reshape(x[0], {-1, 4}); });
  check("transpose", one, [](Nodes x) { return transpose(x[0], {1, 2, 0}); });
  check("slice", one, [](Nodes x) { return slice(x[0], {1, 1, 0}, {-1, 2, 1}); });
  check("gather", one, [](Nodes x) { return gather(x[0], indices(x, {2, 2}, {2, 0, 2, 1}), 1); });
  check("take_along", one, [](Nodes x) { return take_along(x[0], indices(x, {2, 1, 2}, {2, 0, 2, 1}), 1); });
  check("pad", one, [](Nodes x) { return pad(x[0], {{1, 0}, {0, 2}, {1, 1}}, 0.5); });
  check("pieces", one, [](Nodes x) {
    return slice(x[0], {0, 1, 0}, {-1, 2, -1}) * gather(x[0], indices(x, {2}, {1, 1}), 1) + mean(x[0]);
  });
  check("batches", {{2, 2, 3}, {2, 3, 4}}, [](Nodes x) { return matmul(x[0], x[1]); });
  check("transposed batches", {{2, 1, 3, 2}, {2, 1, 4, 3}}, [](Nodes x) { return matmul(x[0], x[1], {true, true}); });
  check("batch by matrix", {{2, 2, 3}, {3, 4}}, [](Nodes x) { return matmul(x[0], x[1]); });
  check("batch by transpose", {{2, 2, 3}, {4, 3}}, [](Nodes x) { return matmul(x[0], x[1], {false, true}); });
  check("transposes by matrix", {{2, 3, 2}, {3, 4}}, [](Nodes x) { return matmul(x[0], x[1], {true, false}); });
  check("matrix by batch", {{2, 3}, {2, 3, 4}}, [](Nodes x) { return matmul(x[0], x[1]); });
  check("transpose by batch", {{3, 2}, {2, 3, 4}}, [](Nodes x) { return matmul(x[0], x[1], {true, false}); });
  check("concat rows", {{2, 2}, {3, 2}}, [](Nodes x) { return concat({x[0], x[1], x[0]}); });
  check("concat columns", {{2, 1}, {2, 3}}, [](Nodes x) { return concat(x, -1); });
}

TEST_CASE("gradients of convolution, pooling and norms match finite differences") {
  const std::vector<Shape> filtered{{2, 4, 3, 2}, {3, 2, 2, 2}};
  check("same", filtered, [](Nodes x) { return conv2d(x[0], x[1]); });
  check("strided", filtered, [](Nodes x) { return conv2d(relu(x[0]), x[1], {.strides = {2, 2}}); });
  check("valid", filtered, [](Nodes x) { return conv2d(x[0], x[1], {{2, 1}, Padding::valid}); });
  const std::vector<Shape> images{{2, 4, 3, 2}};
  check("max_pool", images, [](Nodes x) { return max_pool(x[0]); });
  check("tiling max_pool", images, [](Nodes x) { return max_pool(relu(x[0]), {.padding = Padding::same}); });
  check("overlapping", images, [](Nodes x) { return max_pool(relu(x[0]), {{3, 3}, {1, 2}, Padding::same}); });
  check("avg_pool", images, [](Nodes x) { return avg_pool(x[0], {{3, 2}, {2, 1}, Padding::same}); });
  check("tiling avg_pool", images, [](Nodes x) { return avg_pool(x[0], {.padding = Padding::same}); });
  check("layer_norm", {{2, 2, 3}, {3}, {3}}, [](Nodes x) { return layer_norm(x[0], x[1], x[2]); });
  check("batch_norm", {{2, 2, 3}, {3}, {3}}, [](Nodes x) { return batch_norm(x[0], x[1], x[2]); });
}

TEST_CASE("gradients of attention match finite differences") {
  check("together", {{2, 3, 12}}, [](Nodes x) { return attention(x[0], {.heads = 2, .causal = true}); });
  const std::vector<Shape> apart{{2, 2, 4}, {2, 3, 4}, {2, 3, 4}};
  check("apart", apart, [](Nodes x) { return attention(x[0], x[1], x[2], {.heads = 2}); });
  check("causal", apart, [](Nodes x) { return attention(x[0], x[1], x[2], {.causal = true}); });
}

TEST_CASE("every kernel set agrees on rows and channels that fill several registers") {
  check_kernel_sets("activations", {{3, 37}}, [](Nodes x) { return gelu(x[0] * 4) + gelu(x[0], {true}) * tanh(x[0]); });
  check_kernel_sets("softmax", {{3, 37}}, [](Nodes x) { return softmax(x[0] * 4) + log_softmax(x[0]); });
  check_kernel_sets("loss", {{2, 37}}, [](Nodes x) { return softmax_cross_entropy(x[0], indices(x, {2}, {36, 0})); });
  check_kernel_sets("layer_norm", {{5, 37}, {37}, {37}}, [](Nodes x) { return layer_norm(x[0], x[1], x[2]); });
  check_kernel_sets("pooling", {{2, 4, 4, 19}}, [](Nodes x) { return max_pool(relu(x[0])) + avg_pool(x[0]); });
  check_kernel_sets("conv2d", {{2, 4, 4, 17}, {3, 3, 17, 18}}, [](Nodes x) { return conv2d(relu(x[0]), x[1] / 4); });
  check_kernel_sets("attention", {{1, 70, 54}}, [](Nodes x) { return attention(x[0], {.causal = true}); });
}

TEST_CASE("attention over many positions equals its formula") {
  const bool causal = GENERATE(false, true);
  Graph graph;
  const Node q = graph.constant(noise(DType::float64, {1, 53, 4}, 1));
  const Node k = graph.constant(noise(DType::float64, {1, 101, 4}, 2));
  const Node v = graph.constant(noise(DType::float64, {1, 101, 4}, 3));
  Tensor mask(DType::float64, {53, 101});
  for (int i = 0; causal && i < 53 * 101; ++i)
    mask.mutable_values<double>()[i] = i % 101 > i / 101 + 48 ? -HUGE_VAL : 0;
  const auto results = [&](Node y) {
    const std::vector<Node> slopes = gradients(sum(square(y)), {q, k, v});
    return Session(graph).run({y, slopes[0], slopes[1], slopes[2]});
  };
  const auto got = results(attention(q, k, v, {.causal = causal}));
  const auto expected = results(matmul(softmax(matmul(q, k, {false, true}) / 2 + graph.constant(mask)), v));
  for (int i = 0; i < 4; ++i) CHECK(largest_difference(got[i], expected[i]) < 1e-12);
  CHECK_ERROR(attention(q, k, v, {.heads = 3}), ValueError, "3 heads cannot share a width of 4");
  CHECK_ERROR(attention(k, q, q, {.causal = true}), ValueError, "a key for each query");
  CHECK_ERROR(attention(q), ValueError, "a third of the last axis");
}

TEST_CASE("the gradients of many slices of one node are written in one pass") {
  Graph graph;
  const Node x = graph.variable("x", noise(DType::float32, {2, 50, 3}, 1));
  Node total = graph.constant(0.0F);
  for (std::int64_t t = 0; t < 50; ++t) total = total + sum(slice(x, {0, t, 0}, {-1, 1, -1}));
  const auto results = Session(graph).run(gradients(total, {x})[0], {}, {.trace = true});
  CHECK(results[0] == detail::filled(DType::float32, x.shape(), 1));
  int whole = 0;
  for (const NodeTiming& timing : results.run_metadata().timings)
    whole += graph.find(timing.name)->shape() == x.shape() ? 1 : 0;
  CHECK(whole == 1);
}

TEST_CASE("a missing gradient is empty, and using it names its node") {
  Graph graph;
  const Node a = graph.variable("a", 1.0);
  const Node missing = gradients(square(a), {graph.variable("b", 1.0)})[0];
  CHECK((!missing && missing == Node()));
  CHECK_ERROR(missing + 0, ValueError, "the gradient for 'b'");
  CHECK_ERROR(evaluate(missing), ValueError, "the gradient for 'b'");
}

TEST_CASE("a gradient can be differentiated again") {
  Graph graph;
  const Node zero = graph.variable("zero", 0.0);
  const auto second = [&](Node y) { return evaluate(gradients(gradients(y, {zero})[0], {zero})[0]).scalar(); };
  CHECK(second(sum(square(concat({reshape(zero, {1}), reshape(2 * zero, {1})})))) == 10);
  CHECK(second(gelu(zero)) == Approx(0.79788));
  check("penalty", {{2, 3}, {3, 2}}, [](Nodes x) { return gradients(mean(tanh(relu(matmul(x[0], x[1])))), x)[0]; });
  check("slice", {{3, 2}}, [](Nodes x) { return gradients(sum(square(slice(x[0], {1, 0}, {1, 2}))), x)[0]; });
  check("gather", {{3}}, [](Nodes x) { return gradients(sum(square(gather(x[0], indices(x, {2}, {1, 1})))), x)[0]; });
}

struct Cube final : Op {
  Shape shape(std::span<const Shape> in) const override { return in[0]; }
  void compute(const Inputs& in, Tensor& out) const override {
    for (std::int64_t i = 0; i < out.size(); ++i) out.mutable_values<double>()[i] = std::pow(in[0].at(i), 3);
  }
  std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override {
    return {upstream * 3 * square(in[0])};
  }
};

TEST_CASE("a user's op brings its own gradient") {
  check("cube", {{2, 2}}, [](Nodes x) { return x[0].graph().add(Cube(), {cast<double>(x[0])}); });
  check("element-wise", {{2, 20}, {20}}, [](Nodes x) {
    return elementwise(
        "mix", x[0], x[1], [share = 0.25](auto a, auto b) { return a * b * share; },
        [](auto in, Node, Node g) {
          return std::vector{g * in[1] / 4, g * in[0] / 4};
        });
  });
  Graph graph;
  int count = 0;
  const Node x = graph.variable("x", 2.0);
  CHECK_ERROR(gradients(counted(x, count), {x}), ValueError, "(custom) has no gradient");
  CHECK(evaluate(gradients(x * counted(graph.constant(5.0), count), {x})[0]) == Tensor(5.0));
}

TEST_CASE("gradients pass casts and end at stop_gradient and at integers") {
  Graph graph;
  const Node x = graph.variable("x", 3.0F);
  CHECK(evaluate(gradients(square(cast<double>(x)), {x})[0]) == Tensor(6.0F));
  CHECK(evaluate(gradients(x * stop_gradient(x), {x})[0]) == Tensor(3.0F));
  CHECK(!gradients(cast<float>(cast<std::int64_t>(x)), {x})[0]);
  CHECK(!gradients(x, {graph.variable("later", 1.0F)})[0]);
  CHECK_ERROR(gradients(graph.constant(floats({2}, {1, 2})), {x}), ValueError, "not a single floating-point number");
}

}  // namespace gradients_test
