// The graph's names for transformers, everyday ops and optimizers of one's own. It must keep compiling unedited.
#include <tenter/tenter.hpp>

namespace api_graph_transformer {
using namespace tenter;

std::vector<Node> ops(Node x) {
  const AttentionOptions heads{.heads = 2, .causal = true};
  const auto gradient = [](std::span<const Node>, Node, Node upstream) { return std::vector{upstream}; };
  // clang-format off
  return {attention(x, heads), attention(x, x, x, heads), sin(x), cos(x), pow(x, 2), softplus(x), clip(x, 0, x),
          huber(x, x, 1), one_hot(x, 3, DType::float64), take_along(x, x, -1), pad(x, {{1, 2}}, 0),
          random_categorical(x, RandomCategoricalOptions{.name = "a"}),
          elementwise("b", x, [](auto v) { return v; }, gradient), elementwise("c", x, x, [](auto v, auto) { return v; })};
  // clang-format on
}

std::vector<Node> layers(Node x) {
  const EmbeddingOptions options{.initializer = Initializer::small_normal, .dtype = DType::float32, .sparse = true};
  Embedding table(3, 2, "a", options);
  x.graph().reset();
  const auto scope = x.graph().evaluation_scope();
  return {table(x), table.weights(), embedding(x, 3, 2, "b", {.initializer = Initializer::lecun_normal}),
          batch_norm(x, "c", BatchNormOptions{.epsilon = 1e-5, .momentum = 0.9, .trainable = false})};
}

struct Own : OptimizerBase {
  Own()
      : OptimizerBase(OptimizerOptions{.type = "own",
                                       .learning_rate = 1,
                                       .name = "a",
                                       .slots = {{"m", 0}},
                                       .settings = {{"beta", 0.9}},
                                       .elementwise = true,
                                       .decays = {}},
                      []<class T>(const WeightUpdate<T>& u) {
                        u.weights[0] -= u.decays ? u.rate * u.gradient[0] : u.slots[0][0] / u.count;
                      }) {}
};

std::vector<Node> optimizers(Node loss) {
  AdamW masked(AdamWOptions{.learning_rate = 0.1,
                            .beta1 = 0.9,
                            .beta2 = 0.9,
                            .epsilon = 1e-8,
                            .weight_decay = 0.1,
                            .name = "e",
                            .decays = [](Node) { return true; }});
  const MinimizeOptions options{
      .variables = {}, .clip_norm = 1, .accumulate = 2, .advance_step = true, .transform = {}, .gradient_norm = "norm"};
  return {masked.minimize(loss, options), Own().minimize(loss), Own().learning_rate()};
}

}  // namespace api_graph_transformer
