// The peers' workloads on tenter, through a MonitoredSession with feeds and a hook that fetches the loss.
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "fetch_hook.hpp"
#include "measure.hpp"
#include "tenter/core/monitored_session.hpp"
#include "tenter/graph.hpp"

namespace {

using namespace tenter;

double time_hooks(int count, int threads) {
  Graph graph;
  const Node increment = assign_add(graph.global_step(), 1);
  MonitoredSession session(graph, {.threads = threads});
  for (int i = 0; i < count; ++i) {
    session.add(bench::FetchHook(graph.variable("scalar" + std::to_string(i), static_cast<float>(i))));
  }
  return bench::time_and_close(session, [&] { session.run(increment); });
}

double time_steps(Node x, const Tensor& inputs, Node logits, int threads) {
  Graph& graph = x.graph();
  const std::size_t last = logits.shape().rank() - 1;
  Tensor labels(DType::int64, Shape(std::span(logits.shape().begin(), last)));
  const Node y = graph.placeholder<std::int64_t>("y", labels.shape());
  const Node loss = mean(softmax_cross_entropy(logits, y));
  const Node train_op = Adam({.learning_rate = 1e-6}).minimize(loss);
  std::mt19937 random(1);
  for (auto& label : labels.mutable_values<std::int64_t>())
    label = static_cast<std::int64_t>(random() % logits.shape()[last]);

  MonitoredSession session(graph, {.threads = threads});
  session.add(bench::FetchHook(loss));
  return bench::time_and_close(session, [&] { session.run(train_op, {{x, inputs}, {y, labels}}); });
}

double time_transformer(int threads) {
  constexpr std::int64_t vocabulary = 65;
  constexpr std::int64_t length = 64;
  constexpr std::int64_t width = 128;
  Graph graph;
  const Node x = graph.placeholder<std::int64_t>("x", {32, length});
  Node h =
      embedding(x, vocabulary, width, "tokens") + graph.variable("positions", Tensor(DType::float32, {length, width}));
  for (int block = 0; block < 2; ++block) {
    const NameScope scope = graph.name_scope("block");
    h = h +
        dense(attention(dense(layer_norm(h, "norm1"), 3 * width, "qkv"), {.heads = 4, .causal = true}), width, "out");
    h = h + dense(gelu(dense(layer_norm(h, "norm2"), 4 * width, "up"), {.approximate = true}), width, "down");
  }
  std::mt19937 random(0);
  Tensor tokens(DType::int64, x.shape());
  for (auto& token : tokens.mutable_values<std::int64_t>()) token = static_cast<std::int64_t>(random() % vocabulary);
  return time_steps(x, tokens, dense(layer_norm(h, "norm"), vocabulary, "head"), threads);
}

/// `channels` are those of the convolution blocks, and `widths` those of the dense layers after them.
double time_training(const Shape& input, const std::vector<int>& channels, const std::vector<int>& widths,
                     int threads) {
  Graph graph;
  const Node x = graph.placeholder<float>("x", input);
  Node h = x;
  for (std::size_t i = 0; i < channels.size(); ++i)
    h = max_pool(relu(conv2d(h, channels[i], "conv" + std::to_string(i))));
  if (!channels.empty()) h = flatten(h);
  for (std::size_t i = 0; i < widths.size(); ++i) h = dense(i == 0 ? h : relu(h), widths[i], "fc" + std::to_string(i));
  std::mt19937 random(0);
  Tensor images(DType::float32, input);
  for (float& pixel : images.mutable_values<float>()) pixel = std::uniform_real_distribution<float>()(random);
  return time_steps(x, images, h, threads);
}

double time_workload(const std::string& name, int threads) {
  if (name == "hooks0") return time_hooks(0, threads);
  if (name == "hooks10") return time_hooks(10, threads);
  if (name == "tiny") return time_training({32, 16}, {}, {32, 4}, threads);
  if (name == "mlp") return time_training({128, 784}, {}, {256, 128, 100, 10}, threads);
  if (name == "cnn") return time_training({64, 28, 28, 1}, {32, 64}, {128, 10}, threads);
  if (name == "transformer") return time_transformer(threads);
  throw ValueError("no workload '{}'; there are hooks0, hooks10, tiny, mlp, cnn and transformer", name);
}

}  // namespace

int main(int argc, char** argv) try {
  const bench::Arguments arguments(argc, argv);
  for (const std::string& name : arguments.workloads) {
    bench::report("tenter", name, arguments.threads, time_workload(name, arguments.threads));
  }
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
