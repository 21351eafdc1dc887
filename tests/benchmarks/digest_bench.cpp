// Digests 1 GB of data of each kind, against a memcpy of it between buffers that are in use already.
#include <algorithm>
#include <chrono>
#include <cstring>

#include "tenter/core.hpp"

using namespace tenter;

namespace {

template <class Work>
double best_of_five(Work work) {
  double best = 1e9;
  for (int i = 0; i < 5; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, Seconds(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

template <class T>
void measure() {
  constexpr auto count = static_cast<std::int64_t>(1'000'000'000 / sizeof(T));
  Tensor data(dtype_of<T>, {count});
  int next = 0;
  for (T& value : data.mutable_values<T>()) value = static_cast<T>(++next % 100);
  Tensor copy = data.clone();
  const double copying =
      best_of_five([&] { std::memcpy(copy.mutable_bytes().data(), data.bytes().data(), data.bytes().size()); });
  const double digesting = best_of_five([&] { DataDigest().add(copy); });
  fmt::print("{}: digest {:.3f} s, memcpy {:.3f} s, ratio {:.2f}\n", to_string(dtype_of<T>), digesting, copying,
             digesting / copying);
}

}  // namespace

int main() {
  measure<float>();
  measure<double>();
  measure<std::uint8_t>();
}
