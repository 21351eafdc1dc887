// For random models and random sets of hooks, one merged run gives what a run for each requester would.
#include <random>

#include "support/either_host.hpp"
#include "tenter/graph/ops/math.hpp"

namespace merged_fetches_test {
using namespace tenter;
using namespace support;

constexpr std::size_t node_count = 24;

std::string name_of(std::size_t node) { return "n" + std::to_string(node); }

/// Node 0 is fed, node 1 reads the weight, and each later one is an op on two earlier ones.
struct Recipe {
  std::size_t op, a, b;
};

/// Passes its input on, and counts how often.
struct Counted final : Op {
  explicit Counted(int& count) : count(count) {}
  Shape shape(std::span<const Shape> in) const override { return in[0]; }
  void compute(const Inputs& in, Tensor& out) const override { ++count, out = in[0].owned(); }
  int& count;
};

void build(Rig<Graph>& rig, const std::vector<Recipe>& recipes, std::vector<int>& counts) {
  std::vector<Node> nodes = {rig.backend.placeholder<double>("n0", {3}), named(rig.w, "n1")};
  for (const auto& [op, i, j] : recipes) {
    const Node a = nodes[i];
    const Node b = nodes[j];
    // Chains of element-wise ops, so that what can be fused depends on what is fetched.
    const Node node = op == 0   ? a + b
                      : op == 1 ? tanh(a * b)
                      : op == 2 ? relu(a - b)
                                : rig.backend.add(Counted(counts[nodes.size()]), {a});
    nodes.push_back(named(node, name_of(nodes.size())));
  }
}

void build(Rig<Loop<>>& rig, const std::vector<Recipe>& recipes, std::vector<int>& counts) {
  Loop<>& loop = rig.backend;
  std::vector<Loop<>::Node> nodes = {loop.input("n0"), loop.output("n1", [&rig] { return rig.w; })};
  for (const Recipe& recipe : recipes) {
    const auto compute = [&loop, &count = counts[nodes.size()], op = recipe.op, a = nodes[recipe.a],
                          b = nodes[recipe.b]] {
      ++count;
      const double left = loop.value(a).at(0);
      return op % 2 == 0 ? left + loop.value(b).at(0) : std::tanh(left * loop.value(b).at(0));
    };
    nodes.push_back(loop.output(name_of(nodes.size()), compute));
  }
}

/// Asks for other nodes in each run, sometimes none and sometimes one twice.
template <class B>
struct RandomFetcher : SessionRunHook<B> {
  explicit RandomFetcher(std::mt19937& random) : random(random), at(static_cast<Stage>(random() % 3)) {}
  Stage stage() const override { return at; }
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override {
    names.resize(random() % 3 == 0 ? 0 : random() % 11);
    for (auto& name : names) name = name_of(random() % node_count);
    return {names};
  }
  void after_run(SessionRunContext<B>&, const SessionRunValues<B>& values) override {
    results.clear();
    for (std::size_t i = 0; i < values.size(); ++i) results.push_back(values[i]);
  }

  std::mt19937& random;
  Stage at;
  Strings names;
  std::vector<Tensor> results;
};

BACKEND_TEST("merged fetches equal separate runs, and compute no node twice", "[promise1]") {
  const unsigned seed = GENERATE(range(0U, 25U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  std::vector<Recipe> recipes;
  for (std::size_t node = 2; node < node_count; ++node)
    recipes.push_back({random() % 4, random() % node, random() % node});
  std::vector<int> counts(node_count);
  std::vector<int> twin_counts(node_count);
  Rig<TestType> rig;
  Rig<TestType> twin;
  build(rig, recipes, counts);
  build(twin, recipes, twin_counts);

  MonitoredSession session(rig.backend, rig.options());
  Session separate(twin.backend, {.optimize = false});
  std::vector<RandomFetcher<TestType>*> hooks(1 + random() % 5);
  for (auto*& hook : hooks) hook = &session.add(RandomFetcher<TestType>(random));

  for (int step = 0; step < 4; ++step) {
    const auto draw = [&] { return static_cast<double>(random() % 2001) / 1000 - 1; };
    const Feeds<TestType> feeds = {{"n0", Tensor::of<double>({3}, {draw(), draw(), draw()})}};
    const std::string own = name_of(random() % node_count);
    std::fill(counts.begin(), counts.end(), 0);
    const auto results = session.run({own, "train"}, feeds);
    CHECK(*std::max_element(counts.begin(), counts.end()) <= 1);

    // A graph's reads come before its updates, and a loop's after.
    constexpr bool reads_first = std::is_same_v<TestType, Graph>;
    if (!reads_first) separate.run("train");
    CHECK(results[0] == separate.run(own, feeds)[0]);
    for (const auto* hook : hooks) {
      std::vector<Tensor> alone;
      for (const auto& name : hook->names) alone.push_back(separate.run(name, feeds)[0]);
      CHECK(hook->results == alone);
    }
    if (reads_first) separate.run("train");
  }
  CHECK(rig.weight() == 4);
}

}  // namespace merged_fetches_test
