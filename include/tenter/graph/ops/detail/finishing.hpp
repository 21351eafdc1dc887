// The base of kernels that can take over the bias, relu or relu gradient that follows them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/ops/detail/elementwise.hpp"

namespace tenter::detail {

/// `Derived` has `Arity` inputs of its own, a rule `Shape own_shape(std::span<const Shape>)` and a kernel
/// `run<T>(const Inputs&, Tensor&, Finish<T>)`.
template <class Derived, std::size_t Arity>
class Finishing : public Kernel {
 public:
  Finishing(std::string type, std::size_t rank) : Kernel(std::move(type)), rank_(rank) {}

  DType dtype(std::span<const DType> in) const final { return same_floating_dtype(in); }

  Shape shape(std::span<const Shape> in) const final {
    const Shape result = static_cast<const Derived&>(*this).own_shape(in);
    require(!bias_ || (in[Arity].count() == result[rank_ - 1]), "the bias must have one element for each column");
    require(!mask_ || in.back() == result, "the activation and its gradient must agree in shape");
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const final {
    if (out.size() == 0) return;
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      const Finish<T> finish{.bias = bias_ ? in[Arity].values<T>().data() : nullptr,
                             .relu = relu_,
                             .mask = mask_ ? in[in.size() - 1].values<T>().data() : nullptr};
      static_cast<const Derived&>(*this).run(in, out, finish);
    });
  }

  TENTER_COLD std::shared_ptr<const Op> absorb(const Kernel& next, std::size_t position) const final {
    using Role = Elementwise::Role;
    const auto* reader = dynamic_cast<const Elementwise*>(&next);
    if (!reader || mask_ || reader->rank() != rank_ || !reader->is_whole(position)) return nullptr;
    const bool bias = reader->role() == Role::add && !bias_ && !relu_ && reader->is_row(1 - position);
    const bool relu = reader->role() == Role::relu;
    const bool mask = reader->role() == Role::relu_gradient && position == 0 && reader->is_whole(1);
    if (!bias && !relu && !mask) return nullptr;
    std::shared_ptr<const Op> owner;
    auto& fused = joined(static_cast<const Derived&>(*this), next, owner);
    fused.bias_ |= bias;
    fused.relu_ |= relu;
    fused.mask_ |= mask;
    return owner;
  }

 protected:
  bool adds_bias_or_relu() const { return bias_ || relu_; }

 private:
  std::size_t rank_;
  bool bias_ = false;
  bool relu_ = false;
  bool mask_ = false;
};

}  // namespace tenter::detail
