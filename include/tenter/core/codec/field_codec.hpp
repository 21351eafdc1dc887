// How a field of a hook or of a tracked object becomes a tensor, and back. Checkpoints depend on it never changing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <sstream>  // with std::locale; all of <locale> would slow down each file that defines a hook
#include <string>
#include <type_traits>

#include "tenter/core/codec/plain_data.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter::detail {

/// An engine, or a distribution: some of those keep a spare number between calls.
template <class T>
concept RandomSource = requires(T& source, std::iostream& stream) {
  typename T::result_type;
  stream << source;
  stream >> source;
};

template <class T>
concept Duration = requires(const T& duration) {
  typename T::period;
  duration.count();
};

template <class T>
concept Optional = requires(T& optional) {
  typename T::value_type;
  optional.has_value();
  optional.reset();
  *optional;
};

/// A vector, a deque or a string.
template <class T>
concept PlainSequence = Plain<typename T::value_type> && requires(T& sequence, const typename T::value_type& item) {
  sequence.push_back(item);
};

/// A specialization stores a type of another library, as torch/detail/state_entry.hpp does.
template <class T>
struct ForeignCodec {};

template <class T>
concept Foreign = requires {
  &ForeignCodec<T>::encode;
};

template <class T>
constexpr bool is_storable() {
  if constexpr (Foreign<T> || std::is_same_v<T, Tensor> || EigenDense<T> || RandomSource<T> || PlainSequence<T>) {
    return true;
  } else if constexpr (Optional<T>) {
    return is_storable<typename T::value_type>();
  } else {
    return FixedMemory<T> || ContiguousNumbers<T>;
  }
}

/// Stored as one tensor.
template <class T>
concept Storable = is_storable<T>();

/// Stands for an empty optional or tensor: a shape that no other field takes.
inline Tensor absent_field() { return {DType::boolean, {0, 0, 0}}; }
inline bool is_absent(const Tensor& saved) { return saved.size() == 0 && saved == absent_field(); }

/// Keeps the tensor's memory where it can, so that views of it stay valid. Borrowed memory is written through.
void decode_tensor(const Tensor& saved, Tensor& field);

template <class T>
T stored_number(const Tensor& saved) {
  return static_cast<T>(saved.reshaped({}).values<ElementFor<T>>()[0]);
}

template <class T>
concept ContiguousSequence = PlainSequence<T> && requires(T& sequence) {
  requires std::is_pointer_v<decltype(sequence.data())>;
};

template <class T>
Tensor encode_sequence(const T& sequence) {
  using Items = PlainItems<typename T::value_type>;
  Tensor stored;
  stored.reset(dtype_of<typename Items::Stored>, Items::shape({std::ssize(sequence)}));
  auto rest = stored.mutable_values<typename Items::Stored>();
  if constexpr (ContiguousSequence<T>) {
    Items::store(sequence.data(), 0, rest);
  } else {
    for (const typename T::value_type& item : sequence) {
      Items::store(&item, 0, rest.first(Items::stored_per_item));
      rest = rest.subspan(Items::stored_per_item);
    }
  }
  return stored;
}

/// Throws `ValueError` unless `saved` is a row of such items.
template <class Item>
std::size_t count_items(const Tensor& saved) {
  using Items = PlainItems<Item>;
  require_dtype<typename Items::Stored>(saved);
  const std::size_t count = static_cast<std::size_t>(saved.size()) / Items::stored_per_item;
  if constexpr (!std::is_arithmetic_v<Item>) {
    require_layout(saved, saved.dtype(), Items::shape({static_cast<std::int64_t>(count)}));
  }
  return count;
}

template <class T>
void decode_sequence(const Tensor& saved, T& sequence) {
  using Item = typename T::value_type;
  using Items = PlainItems<Item>;
  const std::size_t count = count_items<Item>(saved);
  if constexpr (ContiguousSequence<T> && std::is_default_constructible_v<Item> &&
                requires { sequence.resize(count); }) {
    if (count > static_cast<std::size_t>(sequence.size())) sequence.clear();  // so that growing copies nothing
    sequence.resize(count);
    Items::load_all(saved, sequence.data());
  } else {
    sequence.clear();
    alignas(Item) std::byte bytes[sizeof(Item)];  // an item need not have a default constructor
    auto* item = reinterpret_cast<Item*>(bytes);
    std::size_t filled = 0;
    for_each_run<typename Items::Stored>(saved, [&](std::span<const typename Items::Stored> run) {
      while (!run.empty()) {
        const auto part = run.first(std::min(run.size(), Items::stored_per_item - filled));
        Items::load(part, filled, item);
        run = run.subspan(part.size());
        filled = (filled + part.size()) % Items::stored_per_item;
        if (filled == 0) sequence.push_back(*item);
      }
    });
  }
}

/// The result owns its memory, unless `field` is a tensor that borrows.
template <class T>
Tensor encode_field(const T& field) {
  if constexpr (Foreign<T>) {
    return ForeignCodec<T>::encode(field);
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<std::int64_t>(field);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    // Not shared: a span that the user holds would write into the saved copy, or be left behind by a restore.
    return !field.has_value() ? absent_field() : field.borrows() ? field : field.clone();
  } else if constexpr (std::is_arithmetic_v<T> || EigenDense<T>) {
    return field;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return Tensor::borrow({std::ssize(field)}, reinterpret_cast<const std::uint8_t*>(field.data())).owned();
  } else if constexpr (Duration<T>) {
    return field.count();
  } else if constexpr (Optional<T>) {
    return field.has_value() ? encode_field(*field) : absent_field();
  } else if constexpr (RandomSource<T>) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text << field;
    return encode_field(text.str());
  } else if constexpr (PlainSequence<T>) {
    return encode_sequence(field);
  } else if constexpr (FixedMemory<T> || ContiguousNumbers<T>) {
    return memory_of(field).tensor().owned();
  } else {
    static_assert(Storable<T>,
                  "State cannot store this type, or it holds a pointer: give it a member 'void state(tenter::State&)' "
                  "that visits its fields, with a std::span for memory behind a pointer");
    return {};
  }
}

/// Throws `ValueError` if `saved` does not fit.
template <class T>
void decode_field(const Tensor& saved, T& field) {
  if constexpr (Foreign<T>) {
    ForeignCodec<T>::decode(saved, field);
  } else if constexpr (std::is_enum_v<T>) {
    field = static_cast<T>(stored_number<std::int64_t>(saved));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    decode_tensor(saved, field);
  } else if constexpr (std::is_arithmetic_v<T>) {
    field = stored_number<T>(saved);
  } else if constexpr (EigenDense<T>) {
    copy_to_matrix(saved, field);
  } else if constexpr (std::is_same_v<T, std::string>) {
    field.resize(count_items<std::uint8_t>(saved));
    PlainItems<std::uint8_t>::load_all(saved, reinterpret_cast<std::uint8_t*>(field.data()));
  } else if constexpr (Duration<T>) {
    field = T(stored_number<typename T::rep>(saved));
  } else if constexpr (Optional<T>) {
    if (is_absent(saved)) return field.reset();
    decode_field(saved, field.has_value() ? *field : field.emplace());
  } else if constexpr (RandomSource<T>) {
    std::string word;
    decode_field(saved, word);
    std::istringstream text(word);
    text.imbue(std::locale::classic());
    T parsed = field;
    if (!(text >> parsed) || text >> word) {
      throw ValueError(
          "it was saved by another kind of random engine or distribution, or with another C++ standard library; "
          "use the type and the library that saved it");
    }
    field = parsed;
  } else if constexpr (PlainSequence<T>) {
    decode_sequence(saved, field);
  } else if constexpr (FixedMemory<T> || ContiguousNumbers<T>) {
    memory_of(field).load(saved);
  }
}

template <class T>
T decoded(const Tensor& saved) {
  T field{};
  decode_field(saved, field);
  return field;
}

#ifdef TENTER_CORE_BODIES

TENTER_BODY void decode_tensor(const Tensor& saved, Tensor& field) {
  if (lazy_elements(saved) && !field.has_value()) return void(field = saved.owned());
  if (lazy_elements(field)) return void(field = is_absent(saved) ? Tensor() : saved.owned());
  // Also spares borrowed memory that is read-only, and so cannot have changed.
  if (field == saved) return;
  const auto fill = [&saved](std::byte* memory) {
    dispatch(saved.dtype(), [&]<class T>(T) { PlainItems<T>::load_all(saved, reinterpret_cast<T*>(memory)); });
  };
  if (field.borrows()) {
    require_layout(saved, field.dtype(), field.shape());
    fill(const_cast<std::byte*>(field.bytes().data()));
  } else if (saved == absent_field()) {
    field = Tensor();
  } else {
    field.reset(saved.dtype(), saved.shape());
    fill(field.mutable_bytes().data());
  }
}

#endif

}  // namespace tenter::detail
