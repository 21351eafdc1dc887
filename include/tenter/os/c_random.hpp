// The state of `rand()`, from which Eigen's `Random` draws too, where the C library gives it.
#pragma once

#include <string>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// Empty with any C library but glibc and Microsoft's.
std::string c_random_state();
/// Does nothing for a state that this C library, or its present kind of generator, did not give.
void set_c_random_state(const std::string& state);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace tenter::detail {

#ifdef __GLIBC__

inline std::mutex c_random_mutex;

/// glibc's `rand` is its `random`. Switching that to another array makes it write all of its state into the old one,
/// whose first word tells its kind, and with that its size.
template <class Use>
void with_c_random_array(Use use) {
  constexpr std::size_t size_of_kind[] = {8, 32, 64, 128, 256};
  const std::lock_guard lock(c_random_mutex);
  static std::int32_t meanwhile[2];
  char* array = ::initstate(1, reinterpret_cast<char*>(meanwhile), sizeof meanwhile);
  std::uint32_t first_word = 0;
  std::memcpy(&first_word, array, sizeof first_word);
  use(array, size_of_kind[first_word % std::size(size_of_kind)]);
  ::setstate(array);
}

TENTER_COLD_BODY std::string c_random_state() {
  char bytes[256];
  std::size_t count = 0;
  with_c_random_array([&](const char* array, std::size_t size) { std::memcpy(bytes, array, count = size); });
  return {bytes, count};
}

TENTER_COLD_BODY void set_c_random_state(const std::string& state) {
  with_c_random_array([&](char* array, std::size_t size) {
    if (size == state.size()) state.copy(array, size);
  });
}

#elif defined(_WIN32)

/// Microsoft's `rand` is a linear congruential generator, whose state `srand` sets. A draw shows 15 bits of the state,
/// so a search finds the 16 below them from the next draws; the top bit never matters.
TENTER_COLD_BODY std::string c_random_state() {
  constexpr std::uint32_t factor = 214013;
  constexpr std::uint32_t increment = 2531011;
  constexpr std::uint32_t inverse = 0xB9B33155;
  static_assert(factor * std::uint64_t{inverse} % (std::uint64_t{1} << 32U) == 1);
  std::uint32_t draws[5];
  for (std::uint32_t& draw : draws) draw = static_cast<std::uint32_t>(std::rand());
  for (std::uint32_t low = 0; low < 0x10000; ++low) {
    const std::uint32_t first = draws[0] << 16U | low;
    std::size_t explained = 0;
    for (std::uint32_t state = first; explained < std::size(draws); state = state * factor + increment) {
      if ((state >> 16U & 0x7FFFU) != draws[explained]) break;
      ++explained;
    }
    if (explained < std::size(draws)) continue;
    const std::uint32_t before = (first - increment) * inverse & 0x7FFFFFFFU;
    std::srand(before);
    return {reinterpret_cast<const char*>(&before), sizeof before};
  }
  return {};
}

TENTER_COLD_BODY void set_c_random_state(const std::string& state) {
  std::uint32_t seed = 0;
  if (state.size() != sizeof seed) return;
  std::memcpy(&seed, state.data(), sizeof seed);
  std::srand(seed);
}

#else

TENTER_COLD_BODY std::string c_random_state() { return {}; }
TENTER_COLD_BODY void set_c_random_state(const std::string&) {}

#endif

}  // namespace tenter::detail

#endif
