// The instruction sets that have kernels of their own, and which of them a graph uses.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/errors.hpp"

namespace tenter::detail {

/// Of those that one machine has, the last is the fastest.
enum class KernelSet { portable, neon, avx2, avx512 };

inline constexpr KernelSet kernel_sets[] = {KernelSet::portable, KernelSet::neon, KernelSet::avx2, KernelSet::avx512};

inline std::string_view name_of(KernelSet set) {
  constexpr std::string_view names[] = {"portable", "neon", "avx2", "avx512"};
  return names[static_cast<int>(set)];
}

TENTER_NOINLINE inline bool machine_has(KernelSet set) {
#if defined(_WIN32) && !defined(__clang__) && !defined(TENTER_UNALIGNED_VECTOR_MOVES)
  // GCC for Windows puts AVX values on a stack that it has not aligned for them (its bug 54412). Their kernels would
  // crash without -Wa,-muse-unaligned-vector-move, which that macro vouches for. tenter's CMake targets set both.
#elif defined(TENTER_GNU_X86)
  const bool avx2 = TENTER_PROCESSOR_HAS("avx2") && TENTER_PROCESSOR_HAS("fma");
  if (set == KernelSet::avx2) return avx2;
  if (set == KernelSet::avx512) return avx2 && TENTER_PROCESSOR_HAS("avx512f") && TENTER_PROCESSOR_HAS("avx512dq");
#elif defined(TENTER_GNU_ARM)
  if (set == KernelSet::neon) return true;
#endif
  return set == KernelSet::portable;
}

/// The set of that name, if this machine has it.
inline std::optional<KernelSet> usable_kernel_set(std::string_view name) {
  for (const KernelSet set : kernel_sets) {
    if (name_of(set) == name && machine_has(set)) return set;
  }
  return std::nullopt;
}

/// What the environment asks for, or nothing.
inline std::string_view forced_kernel_set() {
  const char* name = std::getenv("TENTER_KERNELS");
  return name ? name : "";
}

TENTER_COLD inline KernelSet choose_kernel_set() {
  const std::string_view forced = forced_kernel_set();
  if (const auto set = usable_kernel_set(forced)) return *set;
  KernelSet fastest = KernelSet::portable;
  std::string usable;
  for (const KernelSet set : kernel_sets) {
    if (!machine_has(set)) continue;
    fastest = set;
    usable.append(" ").append(name_of(set));
  }
  if (forced.empty()) return fastest;
  throw ValueError("TENTER_KERNELS is '{}', which this machine lacks; unset it, or choose one of:{}", forced, usable);
}

}  // namespace tenter::detail
