// The interface of an op: shape rule, kernel, gradient and ONNX form in one class. `Graph::add` makes a node of one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tenter/graph/kernels/kernel_set.hpp"
#include "tenter/graph/node.hpp"
#include "tenter/graph/onnx_builder.hpp"

namespace tenter {

class Inputs;

namespace detail {

/// What an executor lends to its kernels.
struct Runtime {
  const Deadline* deadline = nullptr;
  int threads = 1;
  KernelSet kernels = KernelSet::portable;
  /// Whether this run is in an evaluation scope, and does not train.
  bool evaluating = false;
  /// Tells the runs of one evaluation apart, so that each gets random numbers of its own. Zero in any other run.
  std::int64_t evaluation_run = 0;
  /// Whether the op being computed is a random one that the caller samples: it feeds no update.
  bool sampling = false;
  /// The graph's count of runs that have sampled, and this run's number among them: zero until an op has asked.
  Tensor* sampling_runs = nullptr;
  std::int64_t sampling_run = 0;
  /// The number of this worker.
  int rank = 0;
  /// See detail/rules.hpp.
  bool old_rules = false;
  /// Whether an optimizer has advanced the step in this run.
  bool has_stepped = false;
  /// Made by the first kernel that wants it, so that only files with such kernels compile the pool.
  std::shared_ptr<void> pool{};
  /// Working memory, valid within one kernel.
  std::array<Tensor, 4> scratch{};
};

Runtime& runtime(const Inputs& in);
/// `count` of the inputs, from `first` on.
Inputs part_of(const Inputs& in, std::size_t first, std::size_t count);

}  // namespace detail

/// The values of an op's inputs in one run. A view: keep `in[i].owned()`, not a reference.
class Inputs {
 public:
  Inputs(const Tensor* const* values, std::span<const std::size_t> slots, detail::Runtime& runtime)
      : values_(values), slots_(slots), runtime_(&runtime) {}

  std::size_t size() const { return slots_.size(); }
  const Tensor& operator[](std::size_t i) const { return *values_[slots_[i]]; }
  /// An op that may block or take long waits through this, or checks it.
  const Deadline& deadline() const { return *runtime_->deadline; }

 private:
  friend detail::Runtime& detail::runtime(const Inputs& in);
  friend Inputs detail::part_of(const Inputs& in, std::size_t first, std::size_t count);
  const Tensor* const* values_;
  std::span<const std::size_t> slots_;
  detail::Runtime* runtime_;
};

inline detail::Runtime& detail::runtime(const Inputs& in) { return *in.runtime_; }

inline Inputs detail::part_of(const Inputs& in, std::size_t first, std::size_t count) {
  return {in.values_, in.slots_.subspan(first, count), *in.runtime_};
}

/// An op need not be pure: it is computed exactly once in each run that needs it, on the thread of that run.
class Op {
 public:
  virtual ~Op() = default;

  /// Names the op in errors and tools, and its nodes by default.
  virtual std::string type() const { return "op"; }

  /// Called when the node is added, where sizes may be -1, and in a run whenever the real sizes change.
  /// Throws a `ValueError` that states the broken rule; the graph adds names and shapes.
  virtual Shape shape(std::span<const Shape> in) const = 0;

  /// The result's dtype; by default, the first input's.
  virtual DType dtype(std::span<const DType> in) const { return in.empty() ? DType::float32 : in[0]; }

  /// `out` arrives with its dtype and shape, and unspecified contents. Where `shape` left a size open even in a
  /// run, as a source of batches does, this must `reset` or assign `out`. Any exception abandons the run.
  virtual void compute(const Inputs& in, Tensor& out) const = 0;

  /// The gradient for each input, given the one for this op's node `out`. An empty or missing entry means zero.
  virtual std::vector<Node> gradient(std::span<const Node> /*in*/, Node out, Node /*upstream*/) const {
    throw ValueError("'{}' ({}) has no gradient; define one, or wrap it in stop_gradient", out.name(), type());
  }

  /// For `export_onnx`: what `out` is outside training, in ONNX's operators. No value means that the op has no such
  /// form.
  virtual OnnxValue onnx(OnnxBuilder& /*onnx*/, std::span<const Node> /*in*/, Node /*out*/) const { return {}; }
};

namespace detail {

/// Deletes an op as what it is. At a call of the virtual destructor, GCC would optimize all ops that the file has seen.
using DeleteOp = void (*)(const Op*);
template <class O>
void delete_op(const Op* op) {
  delete static_cast<const O*>(op);
}

}  // namespace detail
}  // namespace tenter
