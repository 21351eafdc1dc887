// Counted, cache-line aligned memory that tensors share.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>
#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/lazy_elements.hpp"

namespace tenter::detail {

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t capacity)
      : header_(::new (::operator new (alignment + capacity, std::align_val_t{alignment})) Header{{1}, capacity}) {}
  /// Has no room, and owns `lazy`.
  explicit Buffer(const LazyElements* lazy) : Buffer(std::size_t{0}) { header_->lazy = lazy; }
  Buffer(const Buffer& other) noexcept : header_(other.header_) {
    if (header_) header_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Buffer& operator=(const Buffer& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    if (header_ != other.header_) *this = Buffer(other);
    return *this;
  }
  Buffer& operator=(Buffer&& other) noexcept {
    if (Header* old = std::exchange(header_, std::exchange(other.header_, nullptr))) release(old);
    return *this;
  }
  ~Buffer() {
    if (header_) release(header_);
  }

  explicit operator bool() const { return header_ != nullptr; }
  std::byte* data() const { return reinterpret_cast<std::byte*>(header_) + alignment; }
  const LazyElements* lazy() const { return header_->lazy; }

  /// True when nobody else holds this memory and it has room for `bytes`.
  bool writable(std::size_t bytes) const {
    return header_ && header_->capacity >= bytes && header_->owners.load(std::memory_order_acquire) == 1;
  }

 private:
  static constexpr std::size_t alignment = 64;
  struct Header {
    std::atomic<std::size_t> owners;
    std::size_t capacity;
    const LazyElements* lazy = nullptr;
  };

  // Out of line, or GCC 12 mistakes two owners' destructors for a use after free.
  TENTER_NOINLINE static void release(Header* header) noexcept {
    if (header->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      delete header->lazy;
      ::operator delete (header, std::align_val_t{alignment});
    }
  }

  Header* header_ = nullptr;
};

}  // namespace tenter::detail
