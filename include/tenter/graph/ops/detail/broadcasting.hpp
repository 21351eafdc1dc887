// The base of kernels whose inputs are stretched to one shape: the shape rule, and the sums that a gradient needs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/ops/detail/axes.hpp"
#include "tenter/graph/ops/detail/sum.hpp"

namespace tenter::detail {

class Broadcasting : public Kernel {
 public:
  static constexpr std::size_t max_inputs = 9;

  TENTER_NOINLINE Broadcasting(std::string type, std::span<const Node> in) : Kernel(std::move(type)) {
    for (const Node input : in) rank_ = std::max(rank_, input.shape().rank());
    for (const Node input : in) {
      Axes& stretched = stretched_[inputs_++];
      const std::size_t missing = rank_ - input.shape().rank();
      for (std::size_t axis = 0; axis < rank_; ++axis) {
        stretched[axis] = axis < missing || input.shape()[axis - missing] == 1;
        if (!stretched[axis]) spanned_.set(axis);
      }
    }
    // An axis that is 1 in every input stretches nothing.
    for (Axes& stretched : stretched_) stretched &= spanned_;
  }

  /// Only a size that is declared as 1 stretches. So a stray batch of one is an error, and gradients know their sums.
  Shape shape(std::span<const Shape> in) const override {
    Shape result;
    for (std::size_t axis = 0; axis < rank_; ++axis) {
      std::int64_t size = spanned_[axis] ? -1 : 1;
      for (std::size_t i = 0; i < in.size() && spanned_[axis]; ++i) {
        if (stretched_[i][axis]) continue;
        const std::int64_t own = in[i][axis + in[i].rank() - rank_];
        require(compatible(size, own), "aligned from the last axis, sizes must agree or be declared as 1");
        size = std::max(size, own);
      }
      result.push_back(size);
    }
    return result;
  }

  std::size_t rank() const { return rank_; }
  /// Whether input `i` has the result's shape, or only its last axis.
  bool is_whole(std::size_t i) const { return stretched_[i].none(); }
  bool is_row(std::size_t i) const { return rank_ > 0 && (spanned_ & ~stretched_[i]) == Axes(1U << (rank_ - 1)); }

 protected:
  /// Sums a gradient of the result's shape down to that of input `i`.
  TENTER_COLD Node sum_to_input(Node gradient, std::span<const Node> in, std::size_t i) const {
    const Axes missing = leading_axes(rank_, in[i].shape().rank());
    const Axes repeated = stretched_[i] | missing;
    return repeated.none() ? gradient : gradient.graph().add(Sum("sum", {repeated, missing}), {gradient});
  }

  /// By input: the axes of the result along which it repeats.
  std::array<Axes, max_inputs> stretched_{};
  std::size_t inputs_ = 0;
  /// The axes of the result that are not declared as 1.
  Axes spanned_;
  std::size_t rank_ = 0;
};

}  // namespace tenter::detail
