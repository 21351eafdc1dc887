// One block of attention over the words of a text, and their mean. Padding takes part in neither.
#pragma once

#include <cstdint>
#include <tenter/graph.hpp>

/// Words are numbered from 1, and 0 is padding.
constexpr std::int64_t word_numbers = 8192;

/// For [batch, length] words, the logits of the three kinds of text.
inline tenter::Node classify_text(tenter::Node words) {
  using namespace tenter;
  constexpr std::int64_t width = 16;
  const Node real = greater(words, 0);
  Node h = dropout(embedding(words, word_numbers, width, "table"), 0.3);
  h = h + attention(dense(h, 3 * width, "qkv"), {.heads = 2, .mask = real});
  return named(dense(weighted_mean(h, expand_dims(real, -1), {1}), 3, "kind"), "logits");
}
