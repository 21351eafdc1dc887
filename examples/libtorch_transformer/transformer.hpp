// A small decoder-only transformer over bytes, and one update of it. There is nothing of tenter in this file.
#pragma once

#include <torch/torch.h>

#include <cstdint>

inline constexpr std::int64_t vocabulary = 256;
inline constexpr std::int64_t context_length = 64;
inline constexpr std::int64_t width = 64;
inline constexpr std::int64_t heads = 4;
inline constexpr int layers = 2;
inline constexpr std::int64_t batch_size = 8;
inline constexpr int batches_an_update = 4;

struct Block : torch::nn::Module {
  torch::Tensor forward(torch::Tensor x) {
    const auto qkv = to_qkv(norm1(x)).unflatten(2, {3, heads, width / heads}).permute({2, 0, 3, 1, 4});
    const auto attended = torch::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0, /*is_causal=*/true);
    x = x + dropout(from_heads(attended.transpose(1, 2).flatten(2)));
    return x + dropout(down(torch::gelu(up(norm2(x)))));
  }

  torch::nn::LayerNorm norm1 = register_module("norm1", torch::nn::LayerNorm(torch::nn::LayerNormOptions({width})));
  torch::nn::Linear to_qkv = register_module("to_qkv", torch::nn::Linear(width, 3 * width));
  torch::nn::Linear from_heads = register_module("from_heads", torch::nn::Linear(width, width));
  torch::nn::LayerNorm norm2 = register_module("norm2", torch::nn::LayerNorm(torch::nn::LayerNormOptions({width})));
  torch::nn::Linear up = register_module("up", torch::nn::Linear(width, 4 * width));
  torch::nn::Linear down = register_module("down", torch::nn::Linear(4 * width, width));
  torch::nn::Dropout dropout = register_module("dropout", torch::nn::Dropout(0.1));
};

struct Transformer : torch::nn::Module {
  Transformer() {
    for (int i = 0; i < layers; ++i) blocks->push_back(Block());
    to(torch::kBFloat16);
  }

  /// The cross-entropy of each byte of `rows`, but for the first, given those before it.
  torch::Tensor loss(const torch::Tensor& rows) {
    const auto bytes = rows.to(positions.device(), torch::kInt64);
    const auto x = blocks->forward(torch::embedding(tokens, bytes.slice(1, 0, -1)) + positions);
    const auto logits = torch::linear(norm(x), tokens).to(torch::kFloat32);
    return torch::nn::functional::cross_entropy(logits.flatten(0, 1), bytes.slice(1, 1).flatten());
  }

  torch::Tensor tokens = register_parameter("tokens", 0.05 * torch::randn({vocabulary, width}));
  torch::Tensor positions = register_parameter("positions", 0.05 * torch::randn({context_length, width}));
  torch::nn::Sequential blocks = register_module("blocks", torch::nn::Sequential());
  torch::nn::LayerNorm norm = register_module("norm", torch::nn::LayerNorm(torch::nn::LayerNormOptions({width})));
};

inline torch::optim::AdamW make_optimizer(Transformer& model) {
  // Its moments are bf16 too, in which the usual 0.999 of a number would round back to that number.
  return torch::optim::AdamW(model.parameters(), torch::optim::AdamWOptions(0.01).betas({0.9, 0.95}));
}

/// Accumulates the gradients of several batches from anywhere in `text`, and applies them. Returns the mean loss.
inline torch::Tensor update(Transformer& model, torch::optim::Optimizer& optimizer, const torch::Tensor& text) {
  const auto windows = text.unfold(0, context_length + 1, 1);
  auto total = torch::zeros({}, model.tokens.device());
  for (int part = 0; part < batches_an_update; ++part) {
    const auto loss = model.loss(windows.index({torch::randint(windows.size(0), {batch_size})})) / batches_an_update;
    loss.backward();
    total += loss.detach();
  }
  optimizer.step();
  optimizer.zero_grad();
  return total;
}
