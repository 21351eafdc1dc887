#include <cmath>
#include <cstdlib>

#include "graph/helpers.hpp"
#include "tenter/graph/kernels/multiply.hpp"
#include "tenter/graph/kernels/parallel.hpp"
#include "tenter/graph/ops/detail/winograd.hpp"

namespace kernels_test {
using namespace graph_helpers;

TEST_CASE("the tiled product agrees with plain sums at every edge of its tiles and panels, on every kernel set") {
  const std::int64_t wide = detail::widest_panel;
  const std::int64_t sizes[][3] = {{1, 1, 1},
                                   {7, 3, 0},
                                   {13, wide - 1, 17},
                                   {18, 2 * wide, 5},
                                   {5, wide + 2, 33},
                                   {9, wide * 3 / 4, 4},
                                   {17, 24, 3},
                                   {9, 5, 2 * detail::panel_depth + 1},
                                   {26, wide + 8, 2},
                                   {32, wide - 4, 2},
                                   {4 * detail::band_height + 9, 4, 3},
                                   // Wide enough for a copy of a transposed a, and then for two blocks of b.
                                   {detail::band_height + 7, 7 * wide + 3, 3},
                                   {2, detail::kernels::block_size / 16 + 5, 2}};
  for (const auto& [m, n, k] : sizes) {
    for (const auto [ta, tb] : {MatmulOptions{false, false}, {false, true}, {true, false}, {true, true}}) {
      const Tensor a = noise(DType::float64, ta ? Shape{k, m} : Shape{m, k}, 1);
      const Tensor b = noise(DType::float64, tb ? Shape{n, k} : Shape{k, n}, 2);
      const Tensor bias = noise(DType::float64, {n}, 3);
      Tensor expected(DType::float64, {m, n});
      for (std::int64_t at = 0; at < m * n; ++at) {
        double sum = bias.at(at % n);
        for (std::int64_t p = 0; p < k; ++p)
          sum += a.at(ta ? p * m + at / n : at / n * k + p) * b.at(tb ? at % n * k + p : p * n + at % n);
        expected.mutable_values<double>()[at] = std::max(sum, 0.0);
      }
      Graph graph;
      for (const DType dtype : {DType::float32, DType::float64}) {
        const auto node = [&](const Tensor& value) { return cast(graph.constant(value), dtype); };
        const Node y = relu(matmul(node(a), node(b), {ta, tb}) + node(bias));
        for (const auto set : usable_kernel_sets()) {
          INFO(fmt::format("{} {} {} {} {} {}", m, n, k, ta, tb, name_of(set)));
          detail::notes(graph).kernels = set;
          CHECK(largest_difference(evaluate(y), expected) < (dtype == DType::float32 ? 1e-4 : 1e-12));
        }
      }
    }
  }
}

TEST_CASE("the vector functions are within a few roundings of the C library's, on every kernel set") {
  struct Function {
    Node (*op)(Node);
    double (*exact)(double);
    double least;
    double most;
    double roundings;
  };
  const Function functions[] = {
      {[](Node x) { return exp(x); }, [](double x) { return std::exp(x); }, -86, 88.5, 2},
      {[](Node x) { return log(x); }, [](double x) { return std::log(x); }, 0.01, 3, 3},
      {[](Node x) { return log(x); }, [](double x) { return std::log(x); }, 1e-42, 1e-37, 3},
      {[](Node x) { return tanh(x); }, [](double x) { return std::tanh(x); }, -12, 12, 3},
      {[](Node x) { return tanh(x); }, [](double x) { return std::tanh(x); }, -1e-4, 1e-4, 3},
      {[](Node x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); }, -80, 80, 3},
      {[](Node x) { return softplus(x); }, [](double x) { return std::log1p(std::exp(x)); }, -80, 80, 4},
      {[](Node x) { return gelu(x); }, [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }, -5, 9, 16},
      {[](Node x) { return gelu(x, {.approximate = true}); },
       [](double x) { return x / (1 + std::exp(-x * (detail::gelu_linear + detail::gelu_cubic * x * x))); }, -3, 30,
       16}};
  for (const Function& f : functions) {
    Tensor points(DType::float32, {1001});
    for (int i = 0; i <= 1000; ++i)
      points.mutable_values<float>()[i] = static_cast<float>(f.least + (f.most - f.least) * i / 1000);
    Graph graph;
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Node y = f.op(cast(graph.constant(points), dtype));
      for (const auto set : usable_kernel_sets()) {
        INFO(y.name() << " from " << f.least << " on " << name_of(set));
        detail::notes(graph).kernels = set;
        const Tensor got = evaluate(y);
        double worst = 0;
        for (int i = 0; i <= 1000; ++i) {
          const double exact = f.exact(points.at(i));
          if (got.at(i) != exact) worst = std::max(worst, std::abs(got.at(i) / exact - 1));
        }
        CHECK(all_finite(got));
        CHECK(worst / (dtype == DType::float32 ? 0x1p-23 : 0x1p-52) <= f.roundings);
      }
    }
  }
}

std::string kernels(Graph& graph) {
  StateDict saved;
  State state = State::saving_to(saved);
  graph.state(state);
  return detail::decoded<std::string>(saved.at("kernels"));
}

/// Gives the graph's remark.
std::string resume_kernels(Graph& graph, const std::string& name) {
  const StateDict saved{{"kernels", detail::encode_field(name)}};
  State state = State::restoring_from(saved);
  graph.state(state);
  return detail::notes(graph).kernels_remark;
}

void force_kernels(const std::string& name) {
#ifdef _WIN32
  _putenv_s("TENTER_KERNELS", name.c_str());
#else
  setenv("TENTER_KERNELS", name.c_str(), 1);
#endif
}

TEST_CASE("TENTER_KERNELS forces a set, and a resume keeps the checkpoint's unless it cannot", "[promise7]") {
  const std::string outer(detail::forced_kernel_set());
  force_kernels("");
  Graph graph;
  CHECK(kernels(graph) == name_of(usable_kernel_sets().back()));
  CHECK(resume_kernels(graph, kernels(graph)).empty());
  CHECK(resume_kernels(graph, "abacus").find("abacus kernels, which this machine lacks") != std::string::npos);
  resume_kernels(graph, "portable");
  CHECK(kernels(graph) == "portable");
  for (const auto set : usable_kernel_sets()) {
    force_kernels(std::string(name_of(set)));
    Graph forced;
    CHECK(resume_kernels(forced, "portable").empty() == (set == detail::KernelSet::portable));
    CHECK(kernels(forced) == name_of(set));
  }
  force_kernels("abacus");
  CHECK_ERROR(Graph(), ValueError, "choose one of: portable");
  force_kernels(outer);
}

TEST_CASE("a convolution over many channels and images equals a sum of shifted products") {
  Graph graph;
  const Node x = graph.constant(noise(DType::float32, {5, 9, 10, 5}, 1));
  const Node filter = graph.constant(noise(DType::float32, {2, 2, 5, 19}, 2));
  Node shifted = graph.constant(0.0F);
  for (const auto& [dy, dx] : {std::pair{0, 0}, {0, 1}, {1, 0}, {1, 1}}) {
    shifted = shifted + matmul(reshape(slice(x, {0, dy, dx, 0}, {-1, 8, 9, -1}), {-1, 5}),
                               reshape(slice(filter, {dy, dx, 0, 0}, {1, 1, -1, -1}), {5, -1}));
  }
  const Node direct = reshape(conv2d(x, filter, {.padding = Padding::valid}), {-1, 19});
  const auto results = [&](Node y) {
    const std::vector<Node> parts = gradients(sum(square(y)) / 50, {x, filter});
    return Session(graph).run({y, parts[0], parts[1]});
  };
  const auto got = results(direct);
  const auto expected = results(shifted);
  for (int i = 0; i < 3; ++i) CHECK(largest_difference(got[i], expected[i]) < 1e-4);
}

TEST_CASE("Winograd's convolution and its gradients equal the plain sums, on every kernel set", "[threads]") {
  struct Case {
    Shape images;
    std::int64_t filters;
    Padding padding;
    int threads;
  };
  // Odd sizes, channels that end within a register, more filters than a panel has, and several groups of squares.
  for (const Case& c : {Case{{9, 7, 9, 16}, 19, Padding::same, 1}, Case{{3, 16, 15, 21}, 70, Padding::valid, 3}}) {
    Graph graph;
    const auto results = [&](DType dtype, bool optimize) {
      const auto input = [&](const Shape& shape, std::uint32_t seed) {
        return cast(graph.constant(noise(DType::float32, shape, seed)), dtype);
      };
      const Node x = input(c.images, 1);
      const Node filter = input({3, 3, c.images[3], c.filters}, 2);
      const Node y = relu(conv2d(relu(x), filter, {.padding = c.padding}) + input({c.filters}, 3));
      const std::vector<Node> slopes = gradients(sum(square(y)) / 100, {x, filter});
      return Session(graph, {.threads = c.threads, .optimize = optimize}).run({y, slopes[0], slopes[1]});
    };
    REQUIRE(detail::Winograd<float>::pays({c.images, {3, 3}, {1, 1}, c.padding}, c.filters));
    const auto exact = results(DType::float64, true);
    for (const auto set : usable_kernel_sets()) {
      INFO(c.filters << " filters on " << name_of(set));
      detail::notes(graph).kernels = set;
      const auto got = results(DType::float32, true);
      for (int i = 0; i < 3; ++i) CHECK(largest_difference(got[i], exact[i]) < 2e-5);
    }
    const auto fused = results(DType::float32, true);
    const auto unfused = results(DType::float32, false);
    for (int i = 0; i < 3; ++i) CHECK(fused[i] == unfused[i]);
  }
}

StateDict train(int threads) {
  Graph graph({.seed = 1});
  const Node x = graph.constant(noise(DType::float32, {12, 16, 16, 2}, 1));
  const Node features = dropout(max_pool(relu(conv2d(relu(conv2d(x, 2, "a", {.window = {1, 1}})), 8, "b"))), 0.1);
  const Node words =
      layer_norm(reshape(features, {4, 64, 24}), "d") + graph.variable("e", noise(DType::float32, {64, 24}, 2));
  const Node mixed = attention(dense(concat({words, words, words, words}), 24, "f"), {.heads = 2, .causal = true});
  const Node update =
      Sgd().minimize(mean(square(dense(flatten(features), 70, "c"))) + mean(square(log_softmax(mixed))));
  Session session(graph, {.threads = threads});
  session.run(update);
  return state_of(graph);
}

TEST_CASE("threaded runs repeat bit for bit and agree with one thread", "[threads]") {
  const StateDict threaded = train(3);
  CHECK(threaded == train(3));
  for (const auto& [name, value] : train(1)) CHECK(largest_difference(value, threaded.at(name)) < 1e-6);
}

TEST_CASE("parallel_for covers each item once, job after job", "[threads]") {
  detail::Runtime runtime{.threads = 3};
  std::vector<int> visits(10);
  for (int job = 0; job < 300; ++job) {
    detail::parallel_for(runtime, 1 + job % 3, 10, [&](std::int64_t begin, std::int64_t end, int) {
      for (auto i = begin; i < end; ++i) ++visits[i];
    });
  }
  CHECK(visits == std::vector<int>(10, 300));
}

TEST_CASE("an error on a helper thread reaches the caller, and the threads go on working", "[threads]") {
  Graph graph;
  const Node x = graph.placeholder<float>("x", {-1});
  const Node y = elementwise("picky", x, [](auto v) { return v > 0 ? throw ValueError("too large") : v; });
  Tensor values(DType::float32, {1 << 16});
  Session session(graph, {.threads = 2});
  values.mutable_values<float>().back() = 1;
  CHECK_ERROR(session.run(y, {{x, values}}), ValueError, "too large");
  values.mutable_values<float>().back() = -1;
  CHECK(session.run(y, {{x, values}})[0] == values);
}

TEST_CASE("small ops start no thread") {
  detail::Runtime runtime{.threads = 8};
  std::int64_t covered = 0;
  detail::parallel_pass(runtime, 1000, [&](std::int64_t begin, std::int64_t end) { covered += end - begin; });
  CHECK(covered == 1000);
  CHECK(!runtime.pool);
}

}  // namespace kernels_test
