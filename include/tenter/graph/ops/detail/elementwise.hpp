// The kernel behind every element-wise op: broadcasting for one, and block-wise evaluation for a fused chain.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/kernels/parallel.hpp"
#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/ops/detail/broadcasting.hpp"

namespace tenter::detail {

using RowFunctions = kernels::PerSet<RowFunction>;
using Nodes = std::span<const Node>;
using Gradients = std::vector<Node>;
/// Gradients in the shape of the result.
using GradientRule = Gradients (*)(Nodes in, Node out, Node upstream);

/// An element-wise op's ONNX form: none, the name of one operator that takes the same inputs, or a function.
struct OnnxForm {
  using Rule = OnnxValue (*)(OnnxBuilder& onnx, Nodes in, Node out);

  OnnxForm() = default;
  OnnxForm(const char* type) : type(type) {}
  template <std::convertible_to<Rule> Function>
  OnnxForm(Function function) : rule(function) {}

  const char* type = nullptr;
  Rule rule = nullptr;
};

template <class T, class Out, class Function>
void row_of_scalars(const Row& row) {
  for (std::int64_t i = 0; i < row.size; ++i) {
    const T x = static_cast<const T*>(row.a)[i * row.a_step];
    static_cast<Out*>(row.out)[i] = static_cast<Out>(Function{}(x, static_cast<const T*>(row.b)[i * row.b_step]));
  }
}

/// The kernels of a formula for `dtype`; null unless that is floating.
template <Formula F>
RowFunctions floating_rows(DType dtype) {
  if (!is_floating(dtype)) return {};
  return dtype == DType::float32 ? kernels::map_row<float, F> : kernels::map_row<double, F>;
}

/// The function object, the gradient and the ONNX form of an op that a user wrote.
struct UserFormula {
  std::shared_ptr<const void> closure{};
  std::function<Gradients(Nodes in, Node out, Node upstream)> gradient{};
  std::function<OnnxValue(OnnxBuilder& onnx, Nodes in, Node out)> onnx{};
};

class Elementwise final : public Broadcasting {
 public:
  /// The ops that a product can finish with.
  enum class Role { other, add, relu, relu_gradient };

  TENTER_NOINLINE Elementwise(std::string type, Nodes in, const RowFunctions& functions, GradientRule rule,
                              OnnxForm form, DType result, Role role = Role::other,
                              std::shared_ptr<const UserFormula> user = nullptr)
      : Broadcasting(std::move(type), in),
        user_(std::move(user)),
        rule_(rule),
        form_(form),
        result_(result),
        role_(role) {
    links_[0] = {functions, user_ ? user_->closure.get() : nullptr, 0, in.size() - 1};
    chains_ = is_floating(result) && result == in[0].dtype() && is_flat(0) && is_flat(in.size() - 1);
  }

  DType dtype(std::span<const DType> in) const override {
    same_dtype(in);
    require(links_[0].functions[KernelSet::portable] != nullptr, "it does not take this dtype (see cast)");
    return result_;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    if (out.size() == 0) return;
    std::byte* result = out.mutable_bytes().data();
    if (chains_) {
      return parallel_pass(runtime(in), out.size(), [&](auto begin, auto end) { run_chain(in, result, begin, end); });
    }
    const Rows rows(out.shape(), strides_of(out.shape(), stretched_[0]),
                    strides_of(out.shape(), stretched_[inputs_ - 1]));
    const auto in_width = static_cast<std::int64_t>(element_size(in[0].dtype()));
    const auto out_width = static_cast<std::int64_t>(element_size(result_));
    const std::byte* left = in[0].bytes().data();
    const std::byte* right = in[in.size() - 1].bytes().data();
    const RowFunction function = links_[0].functions[runtime(in).kernels];
    const int parts = parts_for(runtime(in), rows.count(), out.size());
    parallel_for(runtime(in), parts, rows.count(), [&](std::int64_t begin, std::int64_t end, int) {
      rows.for_each(begin, end, [&](std::int64_t position, std::int64_t a, std::int64_t b) {
        function({left + a * in_width, rows.a_step(), right + b * in_width, rows.b_step(),
                  result + position * out_width, rows.length(), links_[0].closure});
      });
    });
  }

  TENTER_COLD std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const override {
    if (!rule_ && !(user_ && user_->gradient)) return Op::gradient(in, out, upstream);
    std::vector<Node> gradients = rule_ ? rule_(in, out, upstream) : user_->gradient(in, out, upstream);
    for (std::size_t i = 0; i < std::min(gradients.size(), in.size()); ++i) {
      // Another rank is a user's mistake, which the caller names.
      if (gradients[i] && gradients[i].shape().rank() == rank_) gradients[i] = sum_to_input(gradients[i], in, i);
    }
    return gradients;
  }

  TENTER_COLD OnnxValue onnx(OnnxBuilder& onnx, std::span<const Node> in, Node out) const override {
    if (user_ && user_->onnx) return user_->onnx(onnx, in, out);
    if (form_.rule) return form_.rule(onnx, in, out);
    if (!form_.type) return {};
    if (in.size() == 1) return onnx.add(form_.type, {in[0]});
    return onnx.add(form_.type, {onnx_widened(onnx, in[0]), onnx_widened(onnx, in[1])});
  }

  TENTER_COLD std::shared_ptr<const Op> absorb(const Kernel& next, std::size_t position) const override {
    const auto* reader = dynamic_cast<const Elementwise*>(&next);
    if (!reader || !chains_ || !reader->chains_ || reader->rank_ != rank_ || reader->stretched_[position].any() ||
        length_ == max_links) {
      return nullptr;
    }
    std::shared_ptr<const Op> owner;
    auto& chain = joined(*this, next, owner);
    Link& link = chain.links_[chain.length_++];
    link = {reader->links_[0].functions, reader->links_[0].closure, carried, carried};
    if (reader->inputs_ == 2) {
      (position == 0 ? link.b : link.a) = inputs_;
      chain.stretched_[chain.inputs_++] = reader->stretched_[1 - position];
    }
    return owner;
  }

  Role role() const { return role_; }

 private:
  static constexpr std::size_t max_links = max_inputs - 1;
  /// As an operand: the result of the link before.
  static constexpr std::size_t carried = SIZE_MAX;

  struct Link {
    RowFunctions functions{};
    const void* closure = nullptr;
    std::size_t a = 0;
    std::size_t b = 0;
  };

  /// Whole, or a single number.
  bool is_flat(std::size_t i) const { return is_whole(i) || stretched_[i] == spanned_; }

  /// Takes each block through all the links while it is in the first-level cache.
  void run_chain(const Inputs& in, std::byte* result, std::int64_t begin, std::int64_t end) const {
    constexpr std::int64_t block = 1024;
    const auto width = static_cast<std::int64_t>(element_size(result_));
    for (; begin < end; begin += block) {
      std::byte* out = result + begin * width;
      const auto step = [&](std::size_t i) -> std::int64_t { return i == carried || is_whole(i) ? 1 : 0; };
      const auto start = [&](std::size_t i) -> const std::byte* {
        return i == carried ? out : in[i].bytes().data() + begin * width * step(i);
      };
      for (const auto& [functions, closure, a, b] : std::span(links_.data(), length_)) {
        functions[runtime(in).kernels](
            {start(a), step(a), start(b), step(b), out, std::min(block, end - begin), closure});
      }
    }
  }

  std::array<Link, max_links> links_{};
  std::size_t length_ = 1;
  std::shared_ptr<const UserFormula> user_;
  GradientRule rule_;
  OnnxForm form_;
  DType result_;
  Role role_;
  bool chains_ = false;
};

TENTER_NOINLINE inline Node add_elementwise(const char* type, const std::vector<Node>& in,
                                            const RowFunctions& functions, GradientRule rule, OnnxForm form,
                                            Elementwise::Role role = Elementwise::Role::other) {
  return in[0].graph().add(Elementwise(type, in, functions, rule, form, in[0].dtype(), role), in);
}

/// An op on one or two floating-point inputs.
template <Formula F>
Node map(const char* type, OnnxForm form, const std::vector<Node>& in, GradientRule rule,
         Elementwise::Role role = Elementwise::Role::other) {
  return add_elementwise(type, in, floating_rows<F>(in[0].dtype()), rule, form, role);
}

/// The same for a function of two numbers that has no vector kernel. A unary one ignores its second.
template <class Function>
Node map_scalars(const char* type, OnnxForm form, const std::vector<Node>& in, Function, GradientRule rule) {
  const RowFunction row = in[0].dtype() == DType::float32 ? row_of_scalars<float, float, Function>
                                                          : row_of_scalars<double, double, Function>;
  return add_elementwise(type, in, is_floating(in[0].dtype()) ? row : nullptr, rule, form);
}

}  // namespace tenter::detail
