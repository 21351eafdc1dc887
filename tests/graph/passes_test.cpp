#include <set>

#include "graph/helpers.hpp"
#include "tenter/graph/plan/passes.hpp"

namespace passes_test {
using namespace graph_helpers;

std::string steps_of(Session<>& session, Fetches<> fetches, Feeds<> feeds = {}) {
  const auto results = session.run(std::move(fetches), std::move(feeds), {.trace = true});
  std::string steps;
  for (const NodeTiming& timing : results.run_metadata().timings) steps += timing.op + " ";
  return steps;
}

TEST_CASE("plans fuse unless a node between is fetched or fed, or the switch is off") {
  Graph graph;
  const Tensor value = noise(DType::float32, {2, 2}, 1);
  const Node layer = dense(graph.constant(value), 2, "fc");
  const Node y = tanh(1 - relu(layer) * 2);
  Session session(graph);
  CHECK(steps_of(session, y) == "matmul+add+relu mul+sub+tanh ");
  CHECK(steps_of(session, {y, layer}) == "matmul+add relu+mul+sub+tanh ");
  CHECK(steps_of(session, y, {{"fc/matmul", value}}) == "add relu+mul+sub+tanh ");
  Session plain(graph, {.optimize = false});
  CHECK(steps_of(plain, y) == "matmul add relu mul sub tanh ");
}

TEST_CASE("a chain of any length takes two buffers, which plans share") {
  Graph graph;
  Node y = graph.constant(noise(DType::float32, {3, 3}, 1));
  for (int i = 0; i < 20; ++i) y = transpose(y);
  detail::BufferPool pool;
  std::set<const Tensor*> buffers;
  detail::Plan plans[] = {{.fetch_nodes = {sum(y)}}, {.fetch_nodes = {mean(y)}}};
  for (detail::Plan& plan : plans) {
    detail::compile(plan, true, pool);
    for (std::size_t i = 0; i + 1 < plan.steps.size(); ++i) buffers.insert(plan.steps[i].out);
  }
  CHECK(buffers.size() == 2);
}

/// A random model over [batch, 8] values, with its training op.
struct RandomModel {
  explicit RandomModel(std::uint32_t seed) : random(seed), graph({.seed = seed}) {
    nodes.push_back(graph.placeholder<float>("x", {-1, 8}));
    nodes.push_back(dense(nodes[0], 8, "first"));
    Node loss = mean(nodes[1]);
    for (int i = 0; i < 14; ++i) {
      nodes.push_back(grow(std::to_string(i)));
      if (i == 13 || random() % 5 == 0) loss = loss + mean(square(nodes.back()));
    }
    train = Momentum().minimize(loss, {.clip_norm = 1});
  }

  /// Mostly the last node, so that there are chains to fuse.
  Node pick() { return random() % 3 > 0 ? nodes.back() : nodes[random() % nodes.size()]; }

  Node grow(const std::string& name) {
    const Node a = pick();
    const Node b = nodes[random() % nodes.size()];
    const auto images = [&] { return reshape(a, {-1, 2, 2, 2}); };
    const auto variable = [&](const Shape& shape) {
      return graph.variable(name, noise(DType::float32, shape, random()));
    };
    // clang-format off
    switch (random() % 16) {
      case 0: return relu(a);
      case 1: return tanh(a);
      case 2: return a * b;
      case 3: return b - a;
      case 4: return variable({8}) + a;
      case 5: return variable({}) * a;
      case 6: return relu(dense(a, 8, name));
      case 7: return dense(a, 8, name, {.bias = false});
      case 8: return named(a, name);
      case 9: return a - mean(a, {1}, {.keep_dims = true});
      case 10: return dropout(a, 0.25);
      case 11: return flatten(relu(conv2d(relu(images()), 2, name)));
      case 12: return flatten(max_pool(relu(images()), {{2, 1}, {1, 1}, Padding::same}));
      case 13: return gelu(layer_norm(a, name), {.approximate = true});
      case 14: return elementwise("leak", a, b, [](auto x, auto y) { return x + y / 8; }, [](auto, Node, Node g) { return std::vector{g, g / 8}; });
      default: return flatten(conv2d(max_pool(relu(images())), 8, name));
    }
    // clang-format on
  }

  /// Three training runs that fetch and feed random nodes; gives what was fetched, then the state.
  std::vector<Tensor> play(bool optimize) {
    Session session(graph, {.optimize = optimize});
    std::vector<Tensor> seen;
    for (const std::int64_t batch : {3, 5, 3}) {
      Fetches<> fetches = train;
      for (auto n = random() % 3; n > 0; --n) fetches.add(nodes[random() % nodes.size()]);
      Feeds<> feeds = {{nodes[0], noise(DType::float32, {batch, 8}, random())}};
      if (random() % 3 == 0) feeds.add(nodes[1 + random() % 15], noise(DType::float32, {batch, 8}, 7));
      const auto values = session.run(fetches, feeds);
      for (std::size_t i = 0; i < values.size(); ++i) seen.push_back(values[i]);
    }
    for (const auto& [name, value] : state_of(graph)) seen.push_back(value);
    return seen;
  }

  std::mt19937 random;
  Graph graph;
  std::vector<Node> nodes;
  Node train;
};

TEST_CASE("a pooling's gradient overwrites its images only where nothing else reads them") {
  Graph graph;
  const Node x = graph.constant(noise(DType::float32, {2, 4, 6, 3}, 1));
  const Node images = relu(x * 2);
  const Node doubled = images * 2;  // made before the gradient
  for (const PoolOptions& options : {PoolOptions{}, PoolOptions{.window = {3, 3}}, PoolOptions{.strides = {1, 1}}}) {
    const Node slope = gradients(sum(square(max_pool(images, options))), {x})[0];
    for (const Fetches<>& fetches : {Fetches<>{slope}, {slope, doubled}, {slope, images}, {slope + images}}) {
      const auto got = Session(graph).run(fetches);
      const auto expected = Session(graph, {.optimize = false}).run(fetches);
      for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == expected[i]);
    }
  }
}

TEST_CASE("random models give the same bits with the passes on and off", "[promise5]") {
  for (std::uint32_t seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    CHECK((RandomModel(seed).play(true) == RandomModel(seed).play(false)));
  }
}

}  // namespace passes_test
