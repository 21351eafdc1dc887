// A vector whose first N elements live inside it, so that a step's requests cost no allocation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "tenter/core/detail/compiler.hpp"

namespace tenter::detail {

template <class T, std::size_t N>
class SmallVector {
 public:
  // Written out, so that `{}` does not zero the inline storage.
  SmallVector() noexcept : data_(reinterpret_cast<T*>(inline_)) {}
  SmallVector(const SmallVector& other) : SmallVector() { append(other); }
  SmallVector(SmallVector&& other) noexcept : SmallVector() { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  TENTER_ALWAYS_INLINE ~SmallVector() {
    std::destroy_n(data_, size_);
    if (capacity_ != N) [[unlikely]]
      std::allocator<T>().deallocate(data_, capacity_);
  }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      T element(std::forward<Args>(args)...);  // the arguments may point into the old storage
      reserve(2 * capacity_);
      return place(std::move(element));
    }
    return place(std::forward<Args>(args)...);
  }

  template <class Range>
  void append(const Range& range) {
    for (const auto& element : range) emplace_back(element);
  }

  void clear() noexcept {
    std::destroy_n(data_, size_);
    size_ = 0;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool on_heap() const { return capacity_ != N; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }

 private:
  template <class... Args>
  T& place(Args&&... args) {
    T* element = ::new (static_cast<void*>(data_ + size_)) T(std::forward<Args>(args)...);
    ++size_;
    return *element;
  }

  TENTER_NOINLINE void reserve(std::size_t capacity) {
    T* larger = std::allocator<T>().allocate(capacity);
    const std::size_t size = size_;
    std::uninitialized_move_n(data_, size, larger);
    release();
    data_ = larger;
    size_ = size;
    capacity_ = capacity;
  }

  void release() noexcept {
    clear();
    if (capacity_ == N) return;
    std::allocator<T>().deallocate(data_, capacity_);
    data_ = reinterpret_cast<T*>(inline_);
    capacity_ = N;
  }

  void take(SmallVector& other) noexcept {
    if (other.capacity_ == N) {
      for (T& element : other) place(std::move(element));
      other.clear();
      return;
    }
    data_ = std::exchange(other.data_, reinterpret_cast<T*>(other.inline_));
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
  }

  T* data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = N;
  alignas(T) std::byte inline_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression): T may be a pointer
};

}  // namespace tenter::detail
