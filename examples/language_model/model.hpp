// The model: a GPT whose output layer is tied to its embedding.
#pragma once

#include <cstdint>
#include <string>
#include <tenter/graph.hpp>

constexpr int layers = 4;
constexpr std::int64_t heads = 4;
constexpr std::int64_t width = 128;
constexpr std::int64_t context = 64;

/// For each position of [batch, context] tokens, the logits of the next token.
inline tenter::Node gpt(tenter::Node tokens, std::int64_t vocabulary) {
  using namespace tenter;
  Graph& graph = tokens.graph();
  // Weights that keep the variance learn faster at this width than GPT-2's small ones. Each block starts as nothing.
  const DenseOptions in{.bias = false, .initializer = Initializer::lecun_normal};
  const DenseOptions out{.bias = false, .initializer = Initializer::zeros};
  Embedding table(vocabulary, width, "tokens");
  Node h = table(tokens) + graph.variable("positions", Tensor(DType::float32, {context, width}));
  for (int layer = 0; layer < layers; ++layer) {
    const NameScope scope = graph.name_scope("block" + std::to_string(layer));
    h = h + dense(attention(dense(layer_norm(h, "norm1"), 3 * width, "qkv", in), {.heads = heads, .causal = true}),
                  width, "mix", out);
    h = h + dense(gelu(dense(layer_norm(h, "norm2"), 4 * width, "up", in), {.approximate = true}), width, "down", out);
  }
  return matmul(layer_norm(h, "norm"), table.weights(), {.transpose_b = true});
}
