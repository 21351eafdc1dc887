// Counts that a score keeps in place of the labels and predictions themselves.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "tenter/core/detail/stored_elements.hpp"

namespace tenter::detail {

/// How often each key has occurred. The rows of several tables, joined, are the table of them all.
struct CountTable {
  using Key = std::array<std::int64_t, 3>;

  CountTable() = default;
  explicit CountTable(const Tensor& joined_rows) {
    const auto numbers = joined_rows.values<std::int64_t>();
    for (std::size_t i = 0; i < numbers.size(); i += 4)
      counts[{numbers[i], numbers[i + 1], numbers[i + 2]}] += numbers[i + 3];
  }

  /// int64 [keys, 4]: each key, and then its count.
  Tensor rows() const {
    Tensor rows(DType::int64, {std::ssize(counts), 4});
    std::int64_t* next = rows.mutable_values<std::int64_t>().data();
    for (const auto& [key, count] : counts) {
      next = std::copy(key.begin(), key.end(), next);
      *next++ = count;
    }
    return rows;
  }

  std::map<Key, std::int64_t> counts;
};

/// A square matrix of float64 that takes memory only for the cells that `cells` has, by row and column.
class SparseMatrix final : public ElementsInPieces {
 public:
  SparseMatrix(std::int64_t size, CountTable cells, double other_cells)
      : ElementsInPieces(stored_type_of(DType::float64), {size, size}),
        cells_(std::move(cells)),
        other_cells_(other_cells) {}

 private:
  void read(std::size_t offset, std::span<std::byte> piece) const override {
    const std::span numbers(reinterpret_cast<double*>(piece.data()), piece.size() / sizeof(double));
    std::fill(numbers.begin(), numbers.end(), other_cells_);
    const std::int64_t size = shape()[1];
    const auto first = static_cast<std::int64_t>(offset / sizeof(double));
    for (auto cell = cells_.counts.lower_bound({first / size, first % size, 0}); cell != cells_.counts.end(); ++cell) {
      const auto place = static_cast<std::size_t>(cell->first[0] * size + cell->first[1] - first);
      if (place >= numbers.size()) return;
      numbers[place] = static_cast<double>(cell->second);
    }
  }

  CountTable cells_;
  double other_cells_;
};

}  // namespace tenter::detail
