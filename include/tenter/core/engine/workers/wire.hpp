// Sends named tensors from one worker to the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/workers.hpp"

namespace tenter::detail {

/// Workers run one program on one kind of machine, so this is no stored format and needs no checks.
inline std::string pack(const StateDict& state) {
  std::string bytes;
  const auto put = [&](std::int64_t number) { bytes.append(reinterpret_cast<const char*>(&number), sizeof(number)); };
  for (const auto& [name, tensor] : state) {
    put(std::ssize(name));
    bytes += name;
    put(&stored_type_of(tensor) - stored_types);
    put(static_cast<std::int64_t>(tensor.shape().rank()));
    for (const auto size : tensor.shape()) put(size);
    bytes += as_text(stored_form(tensor));
  }
  return bytes;
}

inline StateDict unpack(std::string_view bytes) {
  const auto take = [&](void* target, std::size_t size) {
    if (size > 0) std::memcpy(target, bytes.data(), size);
    bytes.remove_prefix(size);
  };
  const auto number = [&] {
    std::int64_t value = 0;
    take(&value, sizeof(value));
    return value;
  };
  StateDict state;
  while (!bytes.empty()) {
    std::string name(static_cast<std::size_t>(number()), ' ');
    take(name.data(), name.size());
    const StoredType& type = stored_types[number()];
    Shape shape;
    for (auto axes = number(); axes > 0; --axes) shape.push_back(number());
    Tensor stored = room_for_stored_form(type, shape);
    take(stored.mutable_bytes().data(), stored.bytes().size());
    state[std::move(name)] = from_stored_form(type, shape, std::move(stored));
  }
  return state;
}

inline void broadcast(Workers& workers, StateDict& state, int from) {
  std::string bytes = workers.rank() == from ? pack(state) : std::string();
  workers.broadcast(bytes, from);
  if (workers.rank() != from) state = unpack(bytes);
}

/// Gives everyone the fields that `visit(State&)` names, as worker `from` has them.
template <class Visit>
void share(Workers& workers, int from, Visit visit) {
  StateDict fields;
  State saving = State::saving_to(fields);
  if (workers.rank() == from) visit(saving);
  broadcast(workers, fields, from);
  State restoring = State::restoring_from(fields);
  if (workers.rank() != from) visit(restoring);
}

}  // namespace tenter::detail
