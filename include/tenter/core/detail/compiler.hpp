// What tenter takes from GCC and Clang beyond the standard, each with a standard C++ way beside it.
//
// Another compiler gets the standard way, and so does a program that defines TENTER_STANDARD_CXX in all its files.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <string>
#include <typeinfo>

#if __has_include(<cxxabi.h>) && !defined(_MSC_VER)
#include <cxxabi.h>
#define TENTER_MANGLED_TYPE_NAMES
#endif

// Unless told not to, <windows.h> defines `min` and `max` as macros, which would break `std::min` and `tenter::max`.
#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#undef min
#undef max
#endif

#if defined(__GNUC__) && !defined(TENTER_STANDARD_CXX)
#define TENTER_GNU
#endif

#ifdef TENTER_GNU
/// The function runs seldom. It is optimized for size, which compiles faster.
#define TENTER_COLD [[gnu::cold]]
#define TENTER_NOINLINE [[gnu::noinline]]
#define TENTER_ALWAYS_INLINE [[gnu::always_inline]]
/// These two stand after the parameters of a lambda.
#define TENTER_NOINLINE_LAMBDA __attribute__((noinline))
#define TENTER_ALWAYS_INLINE_LAMBDA __attribute__((always_inline))
/// The compiler concludes nothing about the function's callers from its body.
#if __has_cpp_attribute(gnu::noipa)
#define TENTER_OPAQUE [[gnu::noipa]]
#else
#define TENTER_OPAQUE [[gnu::noinline]]
#endif
#define TENTER_PRAGMA(text) _Pragma(#text)
/// Stands before a loop.
#define TENTER_UNROLL(times) TENTER_PRAGMA(GCC unroll times)
#define TENTER_LIKELY(condition) __builtin_expect(condition, 1)
#else
#define TENTER_COLD
#define TENTER_NOINLINE
#define TENTER_ALWAYS_INLINE
#define TENTER_NOINLINE_LAMBDA
#define TENTER_ALWAYS_INLINE_LAMBDA
#define TENTER_OPAQUE
#define TENTER_UNROLL(times)
#define TENTER_LIKELY(condition) (condition)
#endif

#if defined(TENTER_GNU) && defined(__x86_64__)
#define TENTER_GNU_X86
#define TENTER_CRC32C_INSTRUCTION [[gnu::target("sse4.2")]]
/// It asks the processor first, since it may be called before `main`.
#define TENTER_PROCESSOR_HAS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature) != 0)
#elif defined(TENTER_GNU) && defined(__aarch64__)
#define TENTER_GNU_ARM
#endif

namespace tenter::detail {

/// Has the compiler optimize the rest of its caller for size, which takes it less time.
/// Such a caller needs TENTER_ENTRY_BODY, or the same would spread to the user's code.
TENTER_COLD TENTER_NOINLINE inline void runs_seldom() {
#ifdef TENTER_GNU
  asm("");  // a call of an empty function would be dropped
#endif
}

/// Asks for the cache line at `place`, which need not exist: for the first-level cache, or for the second.
TENTER_ALWAYS_INLINE inline void prefetch([[maybe_unused]] const void* place) {
#ifdef TENTER_GNU
  __builtin_prefetch(place);
#endif
}
TENTER_ALWAYS_INLINE inline void prefetch_far([[maybe_unused]] const void* place) {
#ifdef TENTER_GNU
  __builtin_prefetch(place, 0, 2);
#endif
}

/// Multiplies `product` by `factor`, neither of which is negative. Returns false if the result does not fit.
template <class Integer>
[[nodiscard]] constexpr bool multiply_within_range(Integer& product, Integer factor) {
#ifdef TENTER_GNU
  return !__builtin_mul_overflow(product, factor, &product);
#else
  if (factor != 0 && product > std::numeric_limits<Integer>::max() / factor) return false;
  product *= factor;
  return true;
#endif
}

/// Adds one to a count that several threads share, and returns the new count.
inline std::int64_t increment_atomically(std::int64_t& count) {
#if defined(TENTER_GNU) || !defined(__cpp_lib_atomic_ref)  // libc++ has no atomic_ref before version 19
  return __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
#else
  return std::atomic_ref(count).fetch_add(1, std::memory_order_relaxed) + 1;
#endif
}

/// The type's full name in this compiler's spelling. Where `name()` is mangled, only the ABI's library can read it,
/// so TENTER_STANDARD_CXX changes nothing here.
inline std::string spelling_of(const std::type_info& type) {
#ifdef TENTER_MANGLED_TYPE_NAMES
  const std::unique_ptr<char, void (*)(void*)> full(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                    &std::free);
  if (full) return full.get();
#endif
  return type.name();
}

// The standard way is crc32c_portable, in io/crc32c.hpp.
#ifdef TENTER_CRC32C_INSTRUCTION
inline bool has_crc32c_instruction() { return TENTER_PROCESSOR_HAS("sse4.2"); }
TENTER_CRC32C_INSTRUCTION inline std::uint64_t crc32c_of_word(std::uint64_t crc, std::uint64_t word) {
  return __builtin_ia32_crc32di(crc, word);
}
TENTER_CRC32C_INSTRUCTION inline std::uint32_t crc32c_of_byte(std::uint32_t crc, unsigned char byte) {
  return __builtin_ia32_crc32qi(crc, byte);
}
#endif

}  // namespace tenter::detail
