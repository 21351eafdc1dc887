// The ops behind `minimize`: one fused update for all variables, accumulation, and clipping.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/kernels/parallel.hpp"
#include "tenter/graph/optimizers/update.hpp"

namespace tenter::detail {

/// Inputs: the count of updates; each variable and its slots; each gradient, and its rows' numbers if it is sparse;
/// then the rate and a gate of 0 or 1.
class ApplyGradients final : public Update {
 public:
  static constexpr std::size_t max_slots = 8;

  struct Target {
    /// Which input its gradient is.
    std::size_t gradient = 0;
    bool is_sparse = false;
    bool decays = true;
    /// Rows whose gradient is zero are left out.
    bool is_lazy = false;
  };

  ApplyGradients(const OptimizerOptions& options, UpdateRule rule, std::vector<Target> variables)
      : Update(options.type, 1 + variables.size() * (1 + options.slots.size()), Purpose::training),
        rule_(std::move(rule)),
        variables_(std::move(variables)),
        slots_(options.slots.size()),
        elementwise_(options.elementwise) {}

  Shape shape(std::span<const Shape> in) const override {
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      Shape expected = in[1 + i * (1 + slots_)];
      if (variables_[i].is_sparse) expected[0] = in[variables_[i].gradient + 1][0];
      require(compatible(expected, in[variables_[i].gradient]), "each gradient must have its variable's shape");
    }
    return {};
  }

  void apply(const Inputs& in, std::span<Tensor* const> state) const override {
    if (in[in.size() - 1].values<std::int64_t>()[0] == 0) return;
    const double rate = in[in.size() - 2].values<double>()[0];
    const std::int64_t count = ++state[0]->mutable_values<std::int64_t>()[0];
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      const Target& target = variables_[i];
      const Tensor& gradient = in[target.gradient];
      if (gradient.size() == 0) continue;
      std::byte* arrays[1 + max_slots];
      for (std::size_t j = 0; j <= slots_; ++j) arrays[j] = state[1 + i * (1 + slots_) + j]->mutable_bytes().data();
      // Updates `size` weights from `at` on, with the gradient from `from` on.
      const auto update = [&](std::int64_t at, std::int64_t from, std::int64_t size) TENTER_NOINLINE_LAMBDA {
        const auto call = [&]<class T>(void (*rule)(const void*, const WeightUpdate<T>&, KernelSet)) {
          T* parts[1 + max_slots];
          for (std::size_t j = 0; j <= slots_; ++j) parts[j] = reinterpret_cast<T*>(arrays[j]) + at;
          const std::span slopes(reinterpret_cast<const T*>(gradient.bytes().data()) + from, size);
          rule(rule_.closure.get(),
               {{parts[0], slopes.size()}, slopes, {parts + 1, slots_}, rate, count, target.decays},
               runtime(in).kernels);
        };
        gradient.dtype() == DType::float32 ? call(rule_.on_floats) : call(rule_.on_doubles);
      };
      if (target.is_sparse || target.is_lazy) {
        const std::int64_t* numbers =
            target.is_sparse ? in[target.gradient + 1].values<std::int64_t>().data() : nullptr;
        const std::int64_t width = gradient.size() / gradient.shape()[0];
        parallel_rows(runtime(in), gradient.shape()[0], width, [&](std::int64_t row) {
          const std::int64_t number = numbers ? numbers[row] : row;
          if (number < 0 || number >= state[1 + i * (1 + slots_)]->shape()[0]) return;
          if (!target.is_lazy || !is_zero(gradient, row * width, width)) update(number * width, row * width, width);
        });
      } else if (elementwise_) {
        parallel_pass(runtime(in), gradient.size(), [&](auto begin, auto end) { update(begin, begin, end - begin); });
      } else {
        update(0, 0, gradient.size());
      }
    }
  }

 private:
  static bool is_zero(const Tensor& gradient, std::int64_t from, std::int64_t size) {
    return dispatch_floating(gradient.dtype(), [&]<class T>(T) {
      const T* first = gradient.values<T>().data() + from;
      return std::all_of(first, first + size, [](T slope) { return slope == 0; });
    });
  }

  UpdateRule rule_;
  std::vector<Target> variables_;
  std::size_t slots_;
  bool elementwise_;
};

/// A function of one number and one parameter, as a scalar of any dtype.
struct ScalarMap final : Kernel {
  using Function = double (*)(double x, double parameter);

  ScalarMap(const char* type, DType result, double parameter, Function function)
      : Kernel(type), result(result), parameter(parameter), function(function) {}
  DType dtype(std::span<const DType>) const override { return result; }
  Shape shape(std::span<const Shape>) const override { return {}; }
  void compute(const Inputs& in, Tensor& out) const override {
    out = *convert_scalar(function(in[0].scalar(), parameter), result);
  }

  DType result;
  double parameter;
  Function function;
};

/// Keeps a sum (input 1) for the next run, or starts again from zero if the gate (input 2) is open.
struct Carry final : Update {
  Carry() : Update("accumulate", 1, Purpose::training) {}
  void apply(const Inputs& in, std::span<Tensor* const> variables) const override {
    const auto kept = variables[0]->mutable_bytes();
    if (in[2].values<std::int64_t>()[0] != 0) return std::fill(kept.begin(), kept.end(), std::byte{});
    std::copy_n(in[1].bytes().begin(), kept.size(), kept.begin());
  }
};

/// Adds the gate (input 1) to the step, unless another optimizer has advanced that in this run.
struct AdvanceStep final : Update {
  AdvanceStep() : Update("assign_add", 1, Purpose::assignment) {}
  void apply(const Inputs& in, std::span<Tensor* const> variables) const override {
    Runtime& run = runtime(in);
    if (in[1].values<std::int64_t>()[0] == 0 || (run.has_stepped && !run.old_rules)) return;
    run.has_stepped = true;
    ++variables[0]->mutable_values<std::int64_t>()[0];
  }
};

/// The joint L2 norm of its inputs, as float64.
struct JointNorm final : Kernel {
  JointNorm() : Kernel("gradient_norm") {}
  DType dtype(std::span<const DType>) const override { return DType::float64; }
  Shape shape(std::span<const Shape>) const override { return {}; }

  void compute(const Inputs& in, Tensor& out) const override {
    // In double, where the square of a float cannot overflow; in several sums, which do not wait for each other.
    constexpr std::size_t ways = 8;
    double squares[ways] = {};
    for (std::size_t i = 0; i < in.size(); ++i) {
      dispatch_floating(in[i].dtype(), [&]<class T>(T) {
        const auto g = in[i].values<T>();
        std::size_t done = 0;
        for (; done + ways <= g.size(); done += ways) {
          TENTER_UNROLL(8)
          for (std::size_t j = 0; j < ways; ++j) squares[j] += static_cast<double>(g[done + j]) * g[done + j];
        }
        double rest = 0;
        for (; done < g.size(); ++done) rest += static_cast<double>(g[done]) * g[done];
        squares[0] += rest;
      });
    }
    double total = 0;
    for (const double part : squares) total += part;
    out.mutable_values<double>()[0] = std::sqrt(total);
  }

  std::vector<Node> gradient(std::span<const Node>, Node, Node) const override { return {}; }
};

}  // namespace tenter::detail
