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

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/kernels/arguments.hpp"
#include "tenter/graph/kernels/instructions.hpp"
#include "tenter/graph/kernels/kernel_set.hpp"
#include "tenter/graph/kernels/window.hpp"

// Every function in an .inc file starts with one of these. A lambda would not inherit the target, so they have none.
#define TENTER_KERNEL TENTER_NOINLINE TENTER_TARGET
#define TENTER_INLINE TENTER_ALWAYS_INLINE TENTER_TARGET inline

namespace tenter::detail::kernels {

namespace portable {
#define TENTER_TARGET
#include "tenter/graph/kernels/set.inc"
}  // namespace portable

#if defined(TENTER_GNU_X86)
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
#if defined(TENTER_GNU_ARM)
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

/// `sums[i] += row[i]`.
template <class T>
void add_row(KernelSet set, T* sums, const T* row, std::int64_t size) {
  map_row<T, Formula::add>[set]({sums, 1, row, 1, sums, size});
}

}  // namespace tenter::detail::kernels

#undef TENTER_TABLE_ROW
#undef TENTER_KERNEL
#undef TENTER_INLINE
