// Convolution with a 3x3 filter by Winograd's F(2x2, 3x3): 16 multiplications for four results instead of 36, at about
// the rounding error of the plain sums. Between the transforms it is 16 matrix products.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tenter/graph/kernels/multiply.hpp"
#include "tenter/graph/kernels/parallel.hpp"

namespace tenter::detail {

template <class T>
class Winograd {
 public:
  /// Whether the transforms cost less than they save.
  static bool pays(const Window& w, std::int64_t filters) {
    const auto fits = [](const Slide& axis) { return axis.window == 3 && axis.stride == 1 && axis.out > 3; };
    return fits(w.rows) && fits(w.columns) && std::min(w.channels, filters) >= 16 && w.batch * w.places() >= 512;
  }

  /// With `backward`, it goes from the gradient of the convolution's result to that of its images.
  Winograd(Runtime& runtime, const Window& w, std::int64_t filters, bool backward = false)
      : runtime_(runtime),
        set_(runtime.kernels),
        backward_(backward),
        from_{w.rows.in, w.columns.in, w.channels, w.rows.before},
        to_{w.rows.out, w.columns.out, filters, 0} {
    if (backward) {
      std::swap(from_, to_);
      from_.margin = 2 - std::exchange(to_.margin, 0);
    }
    from_.down = to_.down = (to_.height + 1) / 2;
    from_.across = to_.across = (to_.width + 1) / 2;
    count_ = w.batch * to_.down * to_.across;
    group_ = from_.channels * to_.channels <= 4096 ? 48 : 96;
    parts_ = parts_for(runtime, count_ / 24, 16 * product_cycles(count_, to_.channels, from_.channels));

    const std::int64_t length = std::max(group_, from_.channels);
    auto* offsets = scratch<std::int64_t>(runtime, 0, length + group_);
    for (std::int64_t i = 0; i < length; ++i) offsets[i] = i;
    for (std::int64_t i = 0; i < group_; ++i) offsets[length + i] = i * whole_lines(from_.channels);
    by_one_ = offsets;
    by_row_ = offsets + length;
  }

  void convolve(const T* images, const T* filter, T* result, const Finish<T>& finish) const {
    const ProductKernels<T>& own = *kernels::product<T>[set_];
    const T* const panels = pack_filter(filter);
    const std::int64_t size = own.size_of_copy(from_.channels, to_.channels);
    for_each_group(images, [&](std::int64_t first, Planes<T> inputs, Planes<T> sums, T*, int) {
      for (int i = 0; i < 16; ++i) {
        own.multiply({.m = sums.rows,
                      .n = to_.channels,
                      .k = from_.channels,
                      .a = inputs.plane(i),
                      .a_rows = by_row_,
                      .a_columns = by_one_,
                      .c = sums.plane(i),
                      .c_stride = sums.pitch},
                     own.layout(panels + i * size, from_.channels, to_.channels));
      }

      kernels::narrow_squares<T, 2>[set_](to_.from_square(first), result, finish, sums);
    });
  }

  /// Each thread sums over its own squares; the sums are then added in a fixed order.
  void differentiate_filter(const T* images, const T* upstream, T* result) const {
    Planes<T> total(1, from_.channels * to_.channels);
    total.start = scratch<T>(runtime_, 2, parts_ * total.room());
    parallel_for(runtime_, parts_, parts_, [&](std::int64_t, std::int64_t, int part) {
      std::fill_n(total.start + part * total.room(), total.room(), T{});
    });
    for_each_group(images, [&](std::int64_t first, Planes<T> inputs, Planes<T> slopes, T* work, int part) {
      kernels::widen_squares<T, 2>[set_](to_.from_square(first), upstream, work + kernels::product_memory, slopes);
      for (int i = 0; i < 16; ++i) {
        kernels::multiply<T>(
            set_,
            {from_.channels, to_.channels, slopes.rows, inputs.plane(i), by_one_, by_row_, slopes.plane(i),
             slopes.pitch, false, total.plane(i) + part * total.room(), to_.channels, true},
            work);
      }
    });
    for (int part = 1; part < parts_; ++part)
      kernels::add_row(set_, total.start, total.start + part * total.room(), total.room());
    kernels::narrow_squares<T, 3>[set_](whole_filter(), result, {}, total);
  }

 private:
  /// A filter is one square whose cells are matrices.
  Squares whole_filter() const { return {3, 3, from_.channels * to_.channels, 0}; }

  /// The planes of the filter as the panels that a product reads, one after the other.
  const T* pack_filter(const T* filter) const {
    const ProductKernels<T>& own = *kernels::product<T>[set_];
    const std::int64_t size = own.size_of_copy(from_.channels, to_.channels);

    Planes<T> planes(1, from_.channels * to_.channels);
    planes.start = scratch<T>(runtime_, 2, planes.room() + 16 * size);
    kernels::widen_squares<T, 3>[set_](whole_filter(), filter, nullptr, planes);
    T* const panels = planes.start + planes.room();
    parallel_rows(runtime_, 16, size / 8, [&](std::int64_t i) {
      // Going backward takes the filter turned by half a circle, which swaps the first plane of an axis with the last.
      const auto turned = [&](std::int64_t plane) { return backward_ && plane % 3 == 0 ? 3 - plane : plane; };
      own.copy({.n = to_.channels,
                .k = from_.channels,
                .b = planes.plane(4 * turned(i / 4) + turned(i % 4)),
                .b_stride = backward_ ? from_.channels : to_.channels,
                .b_transposed = backward_},
               panels + i * size);
    });

    return panels;
  }

  /// Shares out the squares, and calls `visit(first square, its group's planes of the images, as many for the results,
  /// work, part)`. `work` has room for a product, and then a cell of zeros.
  template <class Visit>
  void for_each_group(const T* images, const Visit& visit) const {
    const std::int64_t zeros = whole_lines(std::max(from_.channels, to_.channels));
    const Planes<T> blank_inputs(group_, from_.channels);
    const Planes<T> blank_results(group_, to_.channels);
    const std::int64_t room = kernels::product_memory + zeros + blank_inputs.room() + blank_results.room();
    T* const memory = scratch<T>(runtime_, 1, parts_ * room);
    parallel_for(runtime_, parts_, count_, [&](std::int64_t begin, std::int64_t end, int part) {
      T* const work = memory + part * room;
      Planes<T> inputs = blank_inputs;
      Planes<T> results = blank_results;
      inputs.start = std::fill_n(work + kernels::product_memory, zeros, T{});
      results.start = inputs.start + inputs.room();
      for (std::int64_t first = begin; first < end; first += group_) {
        inputs.rows = results.rows = std::min(group_, end - first);
        kernels::widen_squares<T, 4>[set_](from_.from_square(first), images, work + kernels::product_memory, inputs);
        visit(first, inputs, results, work, part);
      }
    });
  }

  Runtime& runtime_;
  KernelSet set_;
  bool backward_;
  Squares from_;
  Squares to_;
  /// The squares of the whole batch, and how many of them have their planes in the cache at a time.
  std::int64_t count_;
  std::int64_t group_;
  int parts_;
  /// Offsets for `Product`.
  const std::int64_t* by_one_;
  const std::int64_t* by_row_;
};

}  // namespace tenter::detail
