// The standard containers, pairs, tuples and optionals whose items `State` visits one by one.
#pragma once

#include <cstddef>
#include <iterator>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tenter/core/codec/field_codec.hpp"

namespace tenter {
class State;
}

namespace tenter::detail {

template <class T>
concept HasState = requires(T& object, State& state) {
  object.state(state);
};

/// A pair, a tuple or a `std::array`.
template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};

/// A vector, a deque or a list.
template <class T>
concept Resizable = requires(T& container) {
  typename T::value_type;
  container.resize(std::size_t());
};

/// A map or a set, of any kind.
template <class T>
concept Keyed = requires(T& container) {
  typename T::key_type;
  container.clear();
};

/// An item of a map or a set that can be written to.
template <class T>
struct ItemOf {
  using type = typename T::key_type;
};
template <class T>
requires requires { typename T::mapped_type; }
struct ItemOf<T> {
  using type = std::pair<typename T::key_type, typename T::mapped_type>;
};

template <class T>
constexpr bool is_visitable();

template <class T, std::size_t... Indices>
constexpr bool are_members_visitable(std::index_sequence<Indices...>) {
  return (is_visitable<std::tuple_element_t<Indices, T>>() && ...);
}

/// Whether `State` takes a `T`.
template <class T>
constexpr bool is_visitable() {
  if constexpr (HasState<T> || Storable<T>) {
    return true;
  } else if constexpr (Optional<T> || Resizable<T>) {
    return is_visitable<typename T::value_type>();
  } else if constexpr (Keyed<T>) {
    return is_visitable<typename ItemOf<T>::type>();
  } else if constexpr (TupleLike<T>) {
    return are_members_visitable<T>(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return false;
  }
}

/// Made of other things that `State` takes.
template <class T>
concept Composite = !HasState<T> && !Storable<T> && is_visitable<T>();

}  // namespace tenter::detail
