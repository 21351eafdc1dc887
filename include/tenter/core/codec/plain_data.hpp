// Plain data, which is stored by copying it: numbers, structs without pointers, and arrays and spans of those.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter::detail {

template <class T>
inline constexpr bool is_span = false;
template <class T, std::size_t N>
inline constexpr bool is_span<std::span<T, N>> = true;

template <class T>
inline constexpr bool is_address = std::is_pointer_v<T> || is_span<T> || std::is_same_v<T, std::string_view>;

/// Initializes any member of an aggregate but a nested aggregate, whose own members so come next.
template <bool addresses_too>
struct AnyMember {
  template <class T>
  requires(!std::is_aggregate_v<T> && (addresses_too || !is_address<T>)) operator T() const;
};

template <class T, bool addresses_too, std::size_t... Members>
concept StartsWithMembers = requires {
  T{(static_cast<void>(Members), AnyMember<addresses_too>())...};
};

/// Whether one of the first 64 members of an aggregate is an address, which would mean nothing in the next process.
template <class T, std::size_t... Members>
constexpr bool has_address_member() {
  if constexpr (!std::is_aggregate_v<T> || sizeof...(Members) == 64) {
    return false;
  } else if constexpr (StartsWithMembers<T, false, 0, Members...>) {
    return has_address_member<T, 0, Members...>();
  } else {
    return StartsWithMembers<T, true, 0, Members...>;
  }
}

/// An array of any depth, taken apart into its axes and the type of its `Leaf`.
template <class T>
struct Nesting {
  using Leaf = T;
  static void add_axes(Shape& shape) {
    if (!std::is_arithmetic_v<T> && sizeof(T) > 1) shape.push_back(sizeof(T));
  }
};
template <class T, std::size_t N>
struct Nesting<T[N]> {
  using Leaf = typename Nesting<T>::Leaf;
  static void add_axes(Shape& shape) {
    shape.push_back(N);
    Nesting<T>::add_axes(shape);
  }
};
template <class T, std::size_t N>
requires(N > 0) struct Nesting<std::array<T, N>> : Nesting<T[N]> {
};

template <class Leaf>
concept PlainLeaf = std::is_trivially_copyable_v<Leaf> && std::is_copy_assignable_v<Leaf> && !is_address<Leaf> &&
                    !has_address_member<Leaf>();

template <class T>
concept Plain = PlainLeaf<typename Nesting<T>::Leaf>;

/// Memory of a fixed size, which is restored where it is.
template <class T>
concept FixedMemory = Plain<T> ||(is_span<T>&& Plain<typename T::element_type>);

/// The numbers of another library's matrix or array, such as Armadillo's or a `std::valarray`.
template <class T>
auto numbers_of(T& object) {
  if constexpr (requires {
                  requires std::is_pointer_v<decltype(object.data())>;
                  object.size();
                }) {
    return std::span(object.data(), static_cast<std::size_t>(object.size()));
  } else if constexpr (requires {
                         requires std::is_pointer_v<decltype(object.begin())>;
                         object.end();
                       }) {
    return std::span(object.begin(), object.end());
  } else if constexpr (requires { object.cshift(0); }) {
    return std::span(object.size() > 0 ? &object[0] : nullptr, object.size());
  }
}

template <class T>
concept ContiguousNumbers = std::is_arithmetic_v<typename decltype(numbers_of(std::declval<T&>()))::element_type> &&
    !std::is_const_v<typename decltype(numbers_of(std::declval<T&>()))::element_type>;

/// A row of plain items, as a tensor holds them: numbers by their value, and anything else as its bytes.
template <class Item>
struct PlainItems {
  using Leaf = typename Nesting<Item>::Leaf;
  using Stored = std::conditional_t<std::is_arithmetic_v<Leaf>, ElementFor<Leaf>, std::uint8_t>;
  /// Whether the tensor's memory is the same as the items'.
  static constexpr bool verbatim = !std::is_arithmetic_v<Leaf> || Element<Leaf>;
  static constexpr std::size_t stored_per_item = sizeof(Item) / (verbatim ? sizeof(Stored) : sizeof(Leaf));

  static Shape shape(Shape outer) {
    Nesting<Item>::add_axes(outer);
    return outer;
  }

  /// These two copy the elements of the tensor of `items` that start at the one numbered `first`.
  static void store(const Item* items, std::size_t first, std::span<Stored> stored) {
    if constexpr (verbatim) {
      if (!stored.empty())
        std::memcpy(stored.data(), reinterpret_cast<const Stored*>(items) + first, stored.size_bytes());
    } else {
      const auto* leaves = reinterpret_cast<const Leaf*>(items) + first;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number here
      for (std::size_t i = 0; i < stored.size(); ++i) stored[i] = static_cast<Stored>(leaves[i]);
    }
  }

  static void load(std::span<const Stored> stored, std::size_t first, Item* items) {
    if constexpr (verbatim) {
      if (!stored.empty()) std::memmove(reinterpret_cast<Stored*>(items) + first, stored.data(), stored.size_bytes());
    } else {
      auto* leaves = reinterpret_cast<Leaf*>(items) + first;
      for (std::size_t i = 0; i < stored.size(); ++i) leaves[i] = static_cast<Leaf>(stored[i]);
    }
  }

  /// `items` has room for all of `saved`.
  static void load_all(const Tensor& saved, Item* items) {
    std::size_t first = 0;
    for_each_run<Stored>(saved, [&](std::span<const Stored> run) {
      load(run, first, items);
      first += run.size();
    });
  }
};

/// Throws `ValueError` unless `saved` has this dtype and shape.
void require_layout(const Tensor& saved, DType dtype, const Shape& shape);

/// A span, an array or a struct, seen as a tensor.
template <class Item>
class MemoryView {
  using Items = PlainItems<std::remove_const_t<Item>>;
  using Stored = typename Items::Stored;

 public:
  MemoryView(std::span<Item> items, const Shape& outer) : items_(items), shape_(Items::shape(outer)) {}

  /// It may borrow the memory.
  Tensor tensor() const {
    if (Items::verbatim && !items_.empty()) {
      return Tensor::borrow(shape_, reinterpret_cast<const Stored*>(items_.data()));
    }
    return converted_view(
        dtype_of<Stored>, shape_, [items = items_.data()](std::size_t first, std::span<std::byte> piece) {
          Items::store(items, first, {reinterpret_cast<Stored*>(piece.data()), piece.size() / sizeof(Stored)});
        });
  }

  void check(const Tensor& saved) const { require_layout(saved, dtype_of<Stored>, shape_); }

  void load(const Tensor& saved) const {
    check(saved);
    Items::load_all(saved, items_.data());
  }

 private:
  std::span<Item> items_;
  Shape shape_;
};

template <class T>
auto memory_of(T& object) {
  if constexpr (is_span<std::remove_const_t<T>>) {
    return MemoryView<typename T::element_type>(object, {static_cast<std::int64_t>(object.size())});
  } else if constexpr (!Plain<std::remove_const_t<T>> ||
                       (ContiguousNumbers<std::remove_const_t<T>> && !std::is_aggregate_v<T>)) {
    // Such a class may be a view that copies as a pointer, so it is its numbers that count.
    const auto numbers = numbers_of(const_cast<std::remove_const_t<T>&>(object));
    return MemoryView<typename decltype(numbers)::element_type>(numbers, {static_cast<std::int64_t>(numbers.size())});
  } else {
    return MemoryView<T>({&object, 1}, {});
  }
}

#ifdef TENTER_CORE_BODIES

TENTER_BODY void require_layout(const Tensor& saved, DType dtype, const Shape& shape) {
  if (saved.dtype() == dtype && saved.shape() == shape) return;
  throw ValueError("it is {} {}, but was saved as {} {}", to_string(dtype), to_string(shape), to_string(saved.dtype()),
                   to_string(saved.shape()));
}

#endif

}  // namespace tenter::detail
