// One head of attention for one example, as small products that stay in the cache.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/kernels/multiply.hpp"
#include "tenter/graph/kernels/parallel.hpp"

namespace tenter::detail {

/// What all heads of one op have in common. Rows of queries, keys and values lie `stride` apart, as do those of their
/// gradients; rows of the result and of its gradient lie `width` apart.
struct HeadLayout {
  /// The queries that are worked on together: a multiple of the rows of every tile.
  static constexpr std::int64_t band = 48;

  HeadLayout(Runtime& runtime, std::int64_t queries, std::int64_t keys, std::int64_t depth, std::int64_t stride,
             std::int64_t width, bool causal)
      : queries(queries),
        keys(keys),
        depth(depth),
        stride(stride),
        width(width),
        causal(causal),
        pitch(whole_lines(keys)) {
    const std::int64_t size = std::max({keys, depth, band});
    auto* table = scratch<std::int64_t>(runtime, 0, 4 * size);
    const auto multiples = [&](std::int64_t step) {
      for (std::int64_t i = 0; i < size; ++i) *table++ = i * step;
      return table - size;
    };
    by_one = multiples(1);
    by_stride = multiples(stride);
    by_width = multiples(width);
    by_pitch = multiples(pitch);
  }

  /// The working memory of one thread, in elements.
  std::int64_t memory() const { return kernels::product_memory + 2 * band * pitch; }
  /// How many keys a query sees.
  std::int64_t visible(std::int64_t query) const { return causal ? query + 1 + keys - queries : keys; }

  std::int64_t queries;
  std::int64_t keys;
  std::int64_t depth;
  std::int64_t stride;
  std::int64_t width;
  bool causal;
  /// How far the rows of a band's weights lie apart.
  std::int64_t pitch;
  /// Offsets for `Product`.
  const std::int64_t* by_one;
  const std::int64_t* by_stride;
  const std::int64_t* by_width;
  const std::int64_t* by_pitch;
};

template <class T>
struct Head {
  void attend(T* out) const {
    fetch_operands();
    for (std::int64_t top = 0; top < l.queries; top += l.band) {
      const std::int64_t height = std::min(l.band, l.queries - top);
      const std::int64_t seen = weigh(top, height);
      multiply({height, l.depth, seen, weights(), l.by_pitch, l.by_one, values, l.stride, false, out + top * l.width,
                l.width});
    }
  }

  void differentiate(const T* upstream, T* of_queries, T* of_keys, T* of_values) const {
    fetch_operands();
    fetch(upstream, l.queries, l.width);
    T* const slopes = weights() + l.band * l.pitch;
    // The last band comes first: it sees all keys, so it can store their gradients, and the others add to them.
    for (std::int64_t top = (l.queries - 1) / l.band * l.band; top >= 0; top -= l.band) {
      const std::int64_t height = std::min(l.band, l.queries - top);
      const bool adds = top + height < l.queries;
      const std::int64_t seen = weigh(top, height);
      const T* g = upstream + top * l.width;
      multiply({seen, l.depth, height, weights(), l.by_one, l.by_pitch, g, l.width, false, of_values, l.stride, adds});
      multiply({height, seen, l.depth, g, l.by_width, l.by_one, values, l.stride, true, slopes, l.pitch});
      for (std::int64_t i = 0; i < height; ++i) {
        kernels::softmax_gradient_row<T>[set](weights() + i * l.pitch, slopes + i * l.pitch, seen, sharpness());
      }
      multiply({height, l.depth, seen, slopes, l.by_pitch, l.by_one, keys, l.stride, false, of_queries + top * l.stride,
                l.stride});
      multiply({seen, l.depth, height, slopes, l.by_one, l.by_pitch, queries + top * l.stride, l.stride, false, of_keys,
                l.stride, adds});
    }
  }

  /// Computes the weights of a band of queries, and returns how many keys they cover.
  std::int64_t weigh(std::int64_t top, std::int64_t height) const {
    const std::int64_t seen = l.visible(top + height - 1);
    multiply({height, seen, l.depth, queries + top * l.stride, l.by_stride, l.by_one, keys, l.stride, true, weights(),
              l.pitch});
    for (std::int64_t i = 0; i < height; ++i) {
      T* row = weights() + i * l.pitch;
      const std::int64_t visible = l.visible(top + i);
      if (mask && std::find(mask, mask + visible, true) == mask + visible) {
        std::fill_n(row, whole_lines(seen), T{});
        continue;
      }
      // Low enough for a weight of exactly 0, and unlike infinity it is safe under -ffast-math.
      for (std::int64_t j = 0; mask && j < visible; ++j)
        row[j] = mask[j] ? row[j] : std::numeric_limits<T>::lowest() / 2;
      kernels::softmax_row<T>[set](row, row, visible, whole_lines(seen), sharpness(), 1);
    }
    return seen;
  }

  /// A head's rows are short and far apart, so the processor would otherwise wait for them one by one.
  TENTER_ALWAYS_INLINE void fetch(const T* rows, std::int64_t count, std::int64_t stride) const {
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t j = 0; j < l.depth; j += 64 / sizeof(T)) prefetch_far(rows + i * stride + j);
    }
  }
  TENTER_ALWAYS_INLINE void fetch_operands() const {
    fetch(keys, l.keys, l.stride);
    fetch(queries, l.queries, l.stride);
    fetch(values, l.keys, l.stride);
  }

  T sharpness() const { return 1 / std::sqrt(static_cast<T>(l.depth)); }
  T* weights() const { return memory + kernels::product_memory; }
  void multiply(const Product<T>& product) const { kernels::multiply(set, product, memory); }

  const HeadLayout& l;
  KernelSet set;
  const T* queries;
  const T* keys;
  const T* values;
  T* memory;
  /// Whether each key may be seen; null if all may.
  const bool* mask;
};

}  // namespace tenter::detail
