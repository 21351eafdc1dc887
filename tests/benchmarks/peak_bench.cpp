// The most fused multiply-adds that one core does, with each kernel set that it has: what no product can beat.
#include "measure.hpp"
#include "tenter/graph/kernels/instructions.hpp"
#include "tenter/graph/kernels/kernel_set.hpp"

namespace {

using namespace tenter::detail;

constexpr int rounds = 10'000;
/// Enough independent sums to hide the latency of two units.
constexpr int chains = 12;
volatile float start = 0.5F;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PEAK(set, target)                                                     \
  TENTER_NOINLINE target double spin_##set() {                                \
    using namespace kernels::set;                                             \
    Floats sums[chains];                                                      \
    for (Floats & sum : sums) sum = Floats{} + start;                         \
    const Floats half = Floats{} + start;                                     \
    for (int round = 0; round < rounds; ++round) {                            \
      TENTER_UNROLL(12) for (Floats & sum : sums) sum = fma(sum, half, half); \
    }                                                                         \
    TENTER_UNROLL(12) for (const Floats& sum : sums) start = sum[0] / 2;      \
    return 2.0 * rounds * chains * register_bytes / sizeof(float);            \
  }
// NOLINTEND(bugprone-macro-parentheses)

PEAK(portable, )
#if defined(TENTER_GNU_X86)
PEAK(avx2, TENTER_AVX2)
PEAK(avx512, TENTER_AVX512)
#elif defined(TENTER_GNU_ARM)
PEAK(neon, )
#endif

/// `spin` returns the operations that it did.
void report(KernelSet set, double (*spin)()) {
  if (machine_has(set)) fmt::print("{}: {:.0f} GFLOP/s\n", name_of(set), spin() / bench::microseconds_per(spin) / 1e3);
}

}  // namespace

int main() {
  report(KernelSet::portable, spin_portable);
#if defined(TENTER_GNU_X86)
  report(KernelSet::avx2, spin_avx2);
  report(KernelSet::avx512, spin_avx512);
#elif defined(TENTER_GNU_ARM)
  report(KernelSet::neon, spin_neon);
#endif
}
