// What a `Tensor` asks of elements that are not yet in host memory in its dtype. stored_elements.hpp has the rest.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace tenter {
class Tensor;
}

namespace tenter::detail {

using TakePiece = std::function<void(std::span<const std::byte>)>;

/// Half-precision weights, or those on a GPU or in a file. Their tensor reads and widens them only when its elements
/// are asked for, so a state can be listed, checked and written without that.
class LazyElements {
 public:
  LazyElements() = default;
  LazyElements(const LazyElements&) = delete;
  LazyElements& operator=(const LazyElements&) = delete;
  virtual ~LazyElements() = default;

  /// An ordinary tensor, which may borrow.
  virtual Tensor widened() const = 0;
  /// The memory of `widened()`, which is kept from the first call on.
  virtual const std::byte* data() const = 0;
  /// The bytes of `widened()`, a few MB of whole elements at a time.
  virtual void read_widened(const TakePiece& take) const = 0;
  /// Whether they are read from memory that they do not keep alive.
  virtual bool borrows() const { return false; }
  /// A copy in host memory that follows no later change, and is as narrow as these are.
  virtual Tensor owned() const = 0;
  virtual bool all_finite() const = 0;
};

}  // namespace tenter::detail
