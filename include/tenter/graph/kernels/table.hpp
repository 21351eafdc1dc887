// The kernel table: `kernels::name<T>[set]` is that kernel, compiled for that instruction set whatever the flags.
// A program generates code only for the rows that its ops use.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "tenter/graph/kernels/arguments.hpp"
#include "tenter/graph/kernels/instructions.hpp"
#include "tenter/graph/kernels/kernel_set.hpp"
#include "tenter/graph/kernels/window.hpp"

// Every function in an .inc file starts with one of these. A lambda would not inherit the target, so they have none.
#define TENTER_KERNEL [[gnu::noinline, TENTER_TARGET]]
#define TENTER_INLINE [[gnu::always_inline, TENTER_TARGET]] inline

namespace tenter::detail::kernels {

namespace portable {
#define TENTER_TARGET
#include "tenter/graph/kernels/set.inc"
}  // namespace portable

#if defined(__x86_64__)
namespace avx2 {
#define TENTER_TARGET TENTER_AVX2
#include "tenter/graph/kernels/set.inc"
}  // namespace avx2
namespace avx512 {
#define TENTER_TARGET TENTER_AVX512
#include "tenter/graph/kernels/set.inc"
}  // namespace avx512
namespace neon = portable;
#else
#if defined(__aarch64__)
namespace neon {
#define TENTER_TARGET
#include "tenter/graph/kernels/set.inc"
}  // namespace neon
#else
namespace neon = portable;
#endif
namespace avx2 = portable;
namespace avx512 = portable;
#endif

template <class Entry>
struct PerSet {
  constexpr PerSet(Entry for_all = nullptr) : entries{for_all, for_all, for_all, for_all} {}
  constexpr PerSet(Entry portable, Entry neon, Entry avx2, Entry avx512) : entries{portable, neon, avx2, avx512} {}
  Entry operator[](KernelSet set) const { return entries[static_cast<int>(set)]; }

  Entry entries[std::size(kernel_sets)];
};

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Unless `for_doubles`, all sets share the portable kernel for float64, which keeps compile times down.
#define TENTER_TABLE_ROW(name, for_doubles)                                                         \
  template <class T, auto... More>                                                                  \
  constexpr auto name##_entries() {                                                                 \
    using Entries = PerSet<decltype(&portable::name<T, More...>)>;                                  \
    if constexpr (for_doubles || std::is_same_v<T, float>) {                                        \
      return Entries(&portable::name<T, More...>, &neon::name<T, More...>, &avx2::name<T, More...>, \
                     &avx512::name<T, More...>);                                                    \
    } else {                                                                                        \
      return Entries(&portable::name<T, More...>);                                                  \
    }                                                                                               \
  }                                                                                                 \
  template <class T, auto... More>                                                                  \
  inline constexpr auto name = name##_entries<T, More...>();

TENTER_TABLE_ROW(product, true)
TENTER_TABLE_ROW(finish_rows, true)
TENTER_TABLE_ROW(widen_squares, false)
TENTER_TABLE_ROW(narrow_squares, false)
TENTER_TABLE_ROW(map_row, false)
TENTER_TABLE_ROW(sum_row, false)
TENTER_TABLE_ROW(sum_columns, false)
TENTER_TABLE_ROW(logit_rows, false)
TENTER_TABLE_ROW(softmax_row, false)
TENTER_TABLE_ROW(softmax_gradient_row, false)
TENTER_TABLE_ROW(normalize_rows, false)
TENTER_TABLE_ROW(normalize_gradient_rows, false)
TENTER_TABLE_ROW(pool_image, false)
TENTER_TABLE_ROW(unpool_image, false)
TENTER_TABLE_ROW(descend, false)
// NOLINTEND(bugprone-macro-parentheses)

/// Goes through blocks of rows whose part of a stays in the cache from one panel of b to the next.
/// `work` has room for `product_memory` elements.
template <class T>
[[gnu::noinline]] void multiply(KernelSet set, const Product<T>& whole, T* work) {
  const ProductKernels<T>& own = *product<T>[set];
  const auto round_up = [](std::int64_t size, std::int64_t power_of_two) {
    return (size + power_of_two - 1) & -power_of_two;
  };
  // Blocks end between tiles of 6 or 8 rows.
  const std::int64_t height = (even_share(whole.m, block_height) + 23) / 24 * 24;
  const std::int64_t depth = even_share(whole.k, panel_depth);
  // If the copies of all panels fit, the first block makes them for all.
  const bool keeps = whole.m > height &&
                     round_up(whole.n, widest_panel) * (whole.k + 16 * (whole.k / panel_depth + 1)) <= product_memory;
  for (std::int64_t top = 0; top < whole.m; top += height) {
    const Product<T> block = whole.rows(top, std::min(top + height, whole.m));
    T* copy = work;
    for (std::int64_t first = 0; first == 0 || first < whole.k; first += std::max<std::int64_t>(depth, 1)) {
      for (std::int64_t left = 0; left < whole.n; left += own.panel_width) {
        Product<T> p = block.columns(left, std::min(left + own.panel_width, whole.n));
        p.k = std::min(depth, whole.k - first);
        p.a_columns += first;
        p.b += p.b_transposed ? first : first * p.b_stride;
        p.accumulate |= first > 0;
        if (first + p.k < whole.k) p.finish = {};
        // The next panel lies to the right or, after the last, one layer down.
        const bool is_copied = keeps && top > 0;
        const bool wraps = left + p.n == whole.n;
        Prefetch next;
        if (!p.b_transposed && !is_copied && p.k > 0 && (!wraps || first + 2 * p.k <= whole.k)) {
          const T* start = wraps ? p.b - left + p.k * p.b_stride : p.b + p.n;
          next = {reinterpret_cast<const char*>(start), p.b_stride * static_cast<std::int64_t>(sizeof(T))};
        }
        // A panel of b is read in place when it is compact already, or when few tiles would share the copy.
        const std::int64_t width = own.width_for(p.n);
        const bool fits = p.n == width || (own.reads_part_of_a_pack && width == own.lanes);
        if (p.b_transposed || !fits || (p.b_stride > own.panel_width && whole.m > 16)) {
          if (!is_copied) own.pack(p, copy, width);
          p.b = copy;
          p.b_stride = width;
          p.b_transposed = false;
          copy += keeps ? round_up(p.k, own.lanes) * width : 0;
        }
        own.panel(p, next);
      }
    }
  }
}

/// `sums[i] += row[i]`.
template <class T>
void add_row(KernelSet set, T* sums, const T* row, std::int64_t size) {
  map_row<T, Formula::add>[set]({sums, 1, row, 1, sums, size});
}

}  // namespace tenter::detail::kernels

#undef TENTER_TABLE_ROW
#undef TENTER_KERNEL
#undef TENTER_INLINE
