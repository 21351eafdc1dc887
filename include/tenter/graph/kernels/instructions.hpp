// The few operations that each instruction set spells in its own way. All kernels are written in terms of them,
// so no other kernel file needs more than standard C++.
//
// On x86, `divide`, `root`, `larger` and `smaller` are assembly, because -ffast-math would swap the first two for
// estimates that turn 0 and infinity into NaN, and let the others drop a NaN. Those give `b` if either is one.
#pragma once

#include <cmath>
#include <cstdint>

#include "tenter/core/detail/compiler.hpp"

// `TENTER_SELECT` takes each lane from `a` where a comparison holds, and `TENTER_CONVERT` casts each lane.
// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef TENTER_GNU
#define TENTER_VECTOR(Name, T) using Name [[gnu::vector_size(register_bytes)]] = T
#define TENTER_SELECT(mask, a, b) ((mask) ? (a) : (b))
#define TENTER_CONVERT(To, x) __builtin_convertvector(x, To)
#define TENTER_BIT_CAST(To, x) To(x)
#ifdef __clang__
#define TENTER_PERMUTE(Mask, a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define TENTER_PERMUTE(Mask, a, b, lanes) __builtin_shuffle(a, b, Mask{lanes})
#endif
#else
#include <bit>

#include "tenter/graph/kernels/lanes.hpp"
#define TENTER_VECTOR(Name, T) using Name = Lanes<T, register_bytes>
#define TENTER_SELECT(mask, a, b) select_lanes(mask, a, b)
#define TENTER_CONVERT(To, x) convert_lanes<To>(x)
#define TENTER_BIT_CAST(To, x) std::bit_cast<To>(x)
#define TENTER_PERMUTE(Mask, a, b, lanes) permute_lanes<lanes>(a, b)
#endif
// NOLINTEND(bugprone-macro-parentheses)

// <immintrin.h> takes longer to parse than all kernels do, so x86 uses the builtins behind it.
#if defined(TENTER_GNU_ARM)
#include <arm_neon.h>
#endif

#define TENTER_AVX2 [[gnu::target("avx2,fma")]]
#define TENTER_AVX512 [[gnu::target("avx512f,avx512dq,avx2,fma")]]

namespace tenter::detail::kernels {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENTER_X86_OPERATIONS(TARGET, P, suffix, BINARY, UNARY) \
  TENTER_ALWAYS_INLINE TARGET inline P divide(P a, P b) {       \
    BINARY("div" suffix);                                       \
    return a;                                                   \
  }                                                             \
  TENTER_ALWAYS_INLINE TARGET inline P larger(P a, P b) {       \
    BINARY("max" suffix);                                       \
    return a;                                                   \
  }                                                             \
  TENTER_ALWAYS_INLINE TARGET inline P smaller(P a, P b) {      \
    BINARY("min" suffix);                                       \
    return a;                                                   \
  }                                                             \
  TENTER_ALWAYS_INLINE TARGET inline P root(P a) {              \
    asm(UNARY "sqrt" suffix " %0, %0" : "+v"(a));               \
    return a;                                                   \
  }
#ifdef __clang__
#define TENTER_FUSED(builtin) _Pragma("clang fp contract(fast)") return a * b + c
#else
#define TENTER_FUSED(builtin) return builtin
#endif
#define TENTER_VEX(name) asm("v" name " {%2, %1, %0|%0, %1, %2}" : "=v"(a) : "v"(a), "v"(b))
#define TENTER_SSE(name) asm(name " {%1, %0|%0, %1}" : "+x"(a) : "x"(b))
// NOLINTEND(bugprone-macro-parentheses)

namespace portable {

inline constexpr int register_bytes = 16;
inline constexpr int register_count = 16;
/// Whether `load_first` and `store_first` cost no more than a whole load and store.
inline constexpr bool masks_are_free = false;
TENTER_VECTOR(Floats, float);
TENTER_VECTOR(Doubles, double);

/// `a * b + c`.
template <class P>
TENTER_ALWAYS_INLINE inline P fma(P a, P b, P c) {
  return a * b + c;
}

#if defined(TENTER_GNU_X86) && defined(__AVX__)
TENTER_X86_OPERATIONS(, Floats, "ps", TENTER_VEX, "v")
TENTER_X86_OPERATIONS(, Doubles, "pd", TENTER_VEX, "v")
#elif defined(TENTER_GNU_X86)
TENTER_X86_OPERATIONS(, Floats, "ps", TENTER_SSE, "")
TENTER_X86_OPERATIONS(, Doubles, "pd", TENTER_SSE, "")
#else
template <class P>
TENTER_ALWAYS_INLINE inline P divide(P a, P b) {
  return a / b;
}
template <class P>
TENTER_ALWAYS_INLINE inline P larger(P a, P b) {
  return TENTER_SELECT(a > b, a, b);
}
template <class P>
TENTER_ALWAYS_INLINE inline P smaller(P a, P b) {
  return TENTER_SELECT(a < b, a, b);
}
template <class P>
P root(P a) {
  for (unsigned i = 0; i < sizeof(a) / sizeof(a[0]); ++i) a[i] = std::sqrt(a[i]);
  return a;
}
#endif

/// Fewer lanes than a pack has, and zeros in the rest.
TENTER_NOINLINE inline Floats load_first(const float* from, std::int64_t count) {
  return Floats{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
TENTER_NOINLINE inline void store_first(float* to, Floats pack, std::int64_t count) {
  if (count > 0) to[0] = pack[0];
  if (count > 1) to[1] = pack[1];
  if (count > 2) to[2] = pack[2];
}
inline Doubles load_first(const double* from, std::int64_t count) { return Doubles{count > 0 ? from[0] : 0, 0}; }
inline void store_first(double* to, Doubles pack, std::int64_t count) {
  if (count > 0) to[0] = pack[0];
}

}  // namespace portable

#if defined(TENTER_GNU_X86)

namespace avx2 {

inline constexpr int register_bytes = 32;
inline constexpr int register_count = 16;
inline constexpr bool masks_are_free = false;
TENTER_VECTOR(Floats, float);
TENTER_VECTOR(Doubles, double);

TENTER_X86_OPERATIONS(TENTER_AVX2, Floats, "ps", TENTER_VEX, "v")
TENTER_X86_OPERATIONS(TENTER_AVX2, Doubles, "pd", TENTER_VEX, "v")

#define TENTER_INLINE TENTER_ALWAYS_INLINE TENTER_AVX2 inline
TENTER_INLINE Floats fma(Floats a, Floats b, Floats c) { TENTER_FUSED(__builtin_ia32_vfmaddps256(a, b, c)); }
TENTER_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { TENTER_FUSED(__builtin_ia32_vfmaddpd256(a, b, c)); }

TENTER_VECTOR(Words, int);
TENTER_VECTOR(Longs, long long);
TENTER_INLINE Words first_words(std::int64_t count) { return Words{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int>(count); }
TENTER_INLINE Floats load_first(const float* from, std::int64_t count) {
  return __builtin_ia32_maskloadps256(reinterpret_cast<const Floats*>(from), first_words(count));
}
TENTER_INLINE Doubles load_first(const double* from, std::int64_t count) {
  return __builtin_ia32_maskloadpd256(reinterpret_cast<const Doubles*>(from), Longs(first_words(2 * count)));
}
TENTER_INLINE void store_first(float* to, Floats pack, std::int64_t count) {
  __builtin_ia32_maskstoreps256(reinterpret_cast<Floats*>(to), first_words(count), pack);
}
TENTER_INLINE void store_first(double* to, Doubles pack, std::int64_t count) {
  __builtin_ia32_maskstorepd256(reinterpret_cast<Doubles*>(to), Longs(first_words(2 * count)), pack);
}
#undef TENTER_INLINE

}  // namespace avx2

namespace avx512 {

inline constexpr int register_bytes = 64;
inline constexpr int register_count = 32;
inline constexpr bool masks_are_free = true;
inline constexpr int usual_rounding = 4;
TENTER_VECTOR(Floats, float);
TENTER_VECTOR(Doubles, double);

TENTER_X86_OPERATIONS(TENTER_AVX512, Floats, "ps", TENTER_VEX, "v")
TENTER_X86_OPERATIONS(TENTER_AVX512, Doubles, "pd", TENTER_VEX, "v")

#define TENTER_INLINE TENTER_ALWAYS_INLINE TENTER_AVX512 inline
TENTER_INLINE Floats fma(Floats a, Floats b, Floats c) {
  TENTER_FUSED(__builtin_ia32_vfmaddps512_mask(a, b, c, -1, usual_rounding));
}
TENTER_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) {
  TENTER_FUSED(__builtin_ia32_vfmaddpd512_mask(a, b, c, -1, usual_rounding));
}

TENTER_INLINE Floats load_first(const float* from, std::int64_t count) {
  return __builtin_ia32_loadups512_mask(from, Floats{}, (1U << count) - 1);
}
TENTER_INLINE Doubles load_first(const double* from, std::int64_t count) {
  return __builtin_ia32_loadupd512_mask(from, Doubles{}, (1U << count) - 1);
}
TENTER_INLINE void store_first(float* to, Floats pack, std::int64_t count) {
  __builtin_ia32_storeups512_mask(to, pack, (1U << count) - 1);
}
TENTER_INLINE void store_first(double* to, Doubles pack, std::int64_t count) {
  __builtin_ia32_storeupd512_mask(to, pack, (1U << count) - 1);
}
#undef TENTER_INLINE

}  // namespace avx512

#elif defined(TENTER_GNU_ARM)

namespace neon {

using portable::divide, portable::larger, portable::smaller, portable::load_first, portable::store_first;
using portable::Doubles, portable::Floats, portable::masks_are_free, portable::register_bytes;
inline constexpr int register_count = 32;

TENTER_ALWAYS_INLINE inline Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
TENTER_ALWAYS_INLINE inline Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
TENTER_ALWAYS_INLINE inline Floats root(Floats a) { return vsqrtq_f32(a); }

}  // namespace neon

#endif

}  // namespace tenter::detail::kernels

#undef TENTER_X86_OPERATIONS
#undef TENTER_FUSED
#undef TENTER_VEX
#undef TENTER_SSE
