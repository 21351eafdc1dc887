// Counts heap allocations, for the promise that a steady step makes none.
#pragma once

#include <cstddef>
#include <cstdint>

namespace support {

/// Calls of `operator new` on this thread so far.
std::int64_t allocation_count();

template <class Function>
std::int64_t allocations_in(Function&& function) {
  const std::int64_t before = allocation_count();
  function();
  return allocation_count() - before;
}

/// The size of the largest of those since the last call.
std::size_t take_largest_allocation();

template <class Function>
std::size_t largest_allocation_in(Function&& function) {
  take_largest_allocation();
  function();
  return take_largest_allocation();
}

}  // namespace support
