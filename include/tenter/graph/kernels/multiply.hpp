// Cuts a matrix product into blocks that fit the caches, and hands their panels to one instruction set's tiles.
//
// A block of b is copied into panels that stay in the second-level cache. Bands of a's rows, which stay in the first,
// then pass over all of those panels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/kernels/table.hpp"

namespace tenter::detail::kernels {

/// The copy of a band lies in strips as high as the fastest tile, column by column.
struct BandCopy {
  static constexpr std::int64_t strip_height = 6;
  static constexpr std::int64_t strip_size = strip_height * panel_depth + 16;
  static constexpr std::int64_t size = band_height / strip_height * strip_size;

  constexpr BandCopy() {
    for (std::int64_t i = 0; i < band_height; ++i) rows[i] = i / strip_height * strip_size + i % strip_height;
    for (std::int64_t p = 0; p < panel_depth; ++p) columns[p] = p * strip_height;
  }

  /// Offsets for `Product`.
  std::int64_t rows[band_height]{};
  std::int64_t columns[panel_depth]{};
};
inline constexpr BandCopy band_copy;

/// The elements of b in a block. Its copy takes more, since each panel is rounded up and has a spare line.
inline constexpr std::int64_t block_size = 256 * panel_depth;
/// The working memory of a product, in elements.
inline constexpr std::int64_t product_memory = BandCopy::size + block_size + block_size / 4;

/// Copies the band's part of a transposed a to `work`, and has the band read it there.
template <class T>
void copy_band(Product<T>& band, T* work) {
  constexpr std::int64_t strip = BandCopy::strip_height;
  const std::int64_t whole_strips = band.m / strip;
  for (std::int64_t p = 0; p < band.k; ++p) {
    const T* const from = band.a + band.a_rows[0] + band.a_columns[p];
    const T* const ahead = band.a + band.a_rows[0] + band.a_columns[std::min(p + 12, band.k - 1)];
    prefetch(ahead);
    prefetch(ahead + band.m - 1);
    T* const to = work + p * strip;
    for (std::int64_t i = 0; i < whole_strips; ++i) {
      std::memcpy(to + i * BandCopy::strip_size, from + i * strip, strip * sizeof(T));
    }
    for (std::int64_t i = whole_strips * strip; i < band.m; ++i) to[band_copy.rows[i]] = from[i];
  }
  band.a = work;
  band.a_rows = band_copy.rows;
  band.a_columns = band_copy.columns;
}

/// A product whose b is at most one block.
template <class T>
TENTER_NOINLINE void multiply_block(const ProductKernels<T>& own, const Product<T>& block, T* work) {
  // b is read in place when it is compact already, or when few tiles would share the copy.
  const bool is_far_apart = block.b_stride > own.panel_width && block.m > 16;
  const bool copies_b = block.b_transposed || !own.reads_in_place(block.n) || is_far_apart;
  const Panels<T> panels =
      copies_b ? own.copy(block, work + BandCopy::size) : Panels<T>{block.b, block.b_stride, own.panel_width};
  // In place, a transposed a costs a cache line for each column of a tile. A copy pays if enough panels share it.
  const bool copies_a = block.a_transposed && block.n > 7 * own.panel_width;
  const bool fits_first_cache = block.n * block.k <= 4096 && !copies_a;
  const std::int64_t height = fits_first_cache ? 4 * band_height : band_height;
  for (std::int64_t top = 0; top < block.m; top += height) {
    Product<T> band = block.rows(top, std::min(top + height, block.m));
    if (copies_a) copy_band(band, work);
    own.multiply(band, panels);
  }
}

/// `work` has room for `product_memory` elements.
template <class T>
TENTER_NOINLINE void multiply(KernelSet set, const Product<T>& whole, T* work) {
  const ProductKernels<T>& own = *product<T>[set];
  if (whole.k <= panel_depth && whole.n <= block_size / panel_depth) return multiply_block(own, whole, work);
  const std::int64_t depth = std::max<std::int64_t>(even_share(whole.k, panel_depth), 1);
  const std::int64_t most_panels = block_size / whole_lines(depth) / widest_panel;
  const std::int64_t breadth = even_share((whole.n - 1) / widest_panel + 1, most_panels) * widest_panel;
  for (std::int64_t left = 0; left < whole.n; left += breadth) {
    for (std::int64_t first = 0; first == 0 || first < whole.k; first += depth) {
      Product<T> block = whole.columns(left, std::min(left + breadth, whole.n));
      block.k = std::min(depth, whole.k - first);
      block.a_columns += first;
      block.b += block.b_transposed ? first : first * block.b_stride;
      block.accumulate |= first > 0;
      if (first + block.k < whole.k) block.finish = {};
      multiply_block(own, block, work);
    }
  }
}

}  // namespace tenter::detail::kernels
