// Ops that pick elements out of a tensor, and their gradient, which puts the elements back among zeros.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/kernels/parallel.hpp"
#include "tenter/graph/kernels/table.hpp"
#include "tenter/graph/ops/detail/axes.hpp"
#include "tenter/graph/ops/detail/indices.hpp"

namespace tenter::detail {

/// Picks from its first input. The others say where.
class Picker : public Kernel {
 public:
  using Kernel::Kernel;

  /// Adds `picked` to the places in `whole` that it would be picked from.
  virtual void put_back(const Inputs& in, const Tensor& picked, Tensor& whole) const = 0;
  /// Whether it picks the rows that its second input numbers.
  virtual bool picks_rows() const { return false; }

  // Declared inline, or every file would emit this class and all that it calls.
  inline std::vector<Node> gradient(std::span<const Node> in, Node out, Node upstream) const final;
};

/// The distinct rows of a table that are picked. Inputs: the table, row numbers and picked rows, once for each piece.
struct PickedRows final : Kernel {
  PickedRows() : Kernel("picked_rows") {}
  DType dtype(std::span<const DType>) const override { return DType::int64; }

  Shape shape(std::span<const Shape> in) const override {
    std::int64_t count = 0;
    for (std::size_t i = 1; i < in.size(); i += 3) count = count < 0 || in[i].count() < 0 ? -1 : count + in[i].count();
    return {std::min(count, in[0][0])};
  }

  void compute(const Inputs& in, Tensor& out) const override {
    std::int64_t count = 0;
    for (std::size_t i = 1; i < in.size(); i += 3) count += in[i].size();
    auto* const all = scratch<std::int64_t>(runtime(in), 0, count);
    std::int64_t* end = all;
    for (std::size_t i = 1; i < in.size(); i += 3) {
      const Indices rows(in[i], in[0].shape()[0], "index");
      for (std::int64_t j = 0; j < in[i].size(); ++j) *end++ = rows[j];
    }
    std::sort(all, end);
    const auto numbers = out.mutable_values<std::int64_t>();
    std::fill(std::unique_copy(all, end, numbers.begin()), numbers.end(), -1);
  }
};

/// The sum of what goes back to each of those rows. Inputs: the same, and then the rows' numbers.
struct RowSums final : Kernel {
  RowSums() : Kernel("row_sums") {}

  Shape shape(std::span<const Shape> in) const override {
    Shape result = in[0];
    result[0] = in.back()[0];
    for (std::size_t i = 1; i + 1 < in.size(); i += 3) {
      const std::int64_t picked = in[i].count() * count_between(result, 1, result.rank());
      require(compatible(picked, in[i + 1].count()), "the gradient must have the shape of what was picked");
    }
    return result;
  }

  void compute(const Inputs& in, Tensor& out) const override {
    if (out.size() == 0) return;
    const auto numbers = in[in.size() - 1].values<std::int64_t>();
    const auto end = std::find(numbers.begin(), numbers.end(), -1);
    const std::int64_t width = out.size() / out.shape()[0];
    dispatch_floating(out.dtype(), [&]<class T>(T) {
      T* sums = out.mutable_values<T>().data();
      std::fill_n(sums, out.size(), T{});
      for (std::size_t i = 1; i + 1 < in.size(); i += 3) {
        const Indices rows(in[i], in[0].shape()[0], "index");
        const T* picked = in[i + 1].values<T>().data();
        for (std::int64_t j = 0; j < in[i].size(); ++j) {
          const std::int64_t place = std::lower_bound(numbers.begin(), end, rows[j]) - numbers.begin();
          kernels::add_row(runtime(in).kernels, sums + place * width, picked + j * width, width);
        }
      }
    });
  }
};

/// Inputs, for each piece: those of its picker, and then the gradient of what that picked.
class Scatter final : public SparseGradient {
 public:
  struct Piece {
    std::shared_ptr<const Op> op;
    std::size_t inputs;
    const Picker& picker() const { return static_cast<const Picker&>(*op); }
  };

  explicit Scatter(std::vector<Piece> pieces)
      : SparseGradient(pieces[0].op->type() + "_gradient"), pieces_(std::move(pieces)) {}

  Shape shape(std::span<const Shape> in) const override {
    std::size_t at = 0;
    for (const Piece& piece : pieces_) {
      require(compatible(in[at], in[0]) &&
                  compatible(call(*piece.op, &Op::shape, in.subspan(at, piece.inputs)), in[at + piece.inputs]),
              "the gradient must have the shape of what was picked");
      at += piece.inputs + 1;
    }
    return in[0];
  }

  void compute(const Inputs& in, Tensor& out) const override {
    std::memset(out.mutable_bytes().data(), 0, out.bytes().size());
    std::size_t at = 0;
    for (const Piece& piece : pieces_) {
      piece.picker().put_back(part_of(in, at, piece.inputs), in[at + piece.inputs], out);
      at += piece.inputs + 1;
    }
  }

  std::vector<Node> gradient(std::span<const Node> in, Node, Node upstream) const override {
    std::vector<Node> gradients(in.size());
    std::size_t at = 0;
    for (const Piece& piece : pieces_) {
      const auto own = in.subspan(at, piece.inputs);
      std::vector<Node> inputs(own.begin(), own.end());
      inputs[0] = upstream;
      gradients[at + piece.inputs] = upstream.graph().add(piece.op, inputs);
      at += piece.inputs + 1;
    }
    return gradients;
  }

  Node sum(const std::vector<Node>& parts) const override {
    if (parts.size() == 1) return parts[0];
    std::vector<Piece> pieces;
    std::vector<Node> inputs;
    for (const Node part : parts) {
      for (const Piece& piece : static_cast<const Scatter&>(*data(part).op).pieces_) pieces.push_back(piece);
      for (const Node input : inputs_of(part)) inputs.push_back(input);
    }
    return parts[0].graph().add(Scatter(std::move(pieces)), inputs);
  }

  Rows rows(Node node) const override {
    for (const Piece& piece : pieces_) {
      if (!piece.picker().picks_rows()) return {};
    }
    std::vector<Node> inputs = inputs_of(node);
    inputs.push_back(node.graph().add(PickedRows(), inputs));
    return {inputs.back(), node.graph().add(RowSums(), inputs)};
  }

 private:
  std::vector<Piece> pieces_;
};

inline std::vector<Node> Picker::gradient(std::span<const Node> in, Node out, Node upstream) const {
  std::vector<Node> inputs(in.begin(), in.end());
  inputs.push_back(upstream);
  return {out.graph().add(Scatter({{data(out).op, in.size()}}), inputs)};
}

}  // namespace tenter::detail
