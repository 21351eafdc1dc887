// Sends named tensors from one worker to the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/workers.hpp"

namespace tenter::detail {

/// Hands `put` the bytes of a state, at most `piece_size` at a time. Workers run one program on one kind of machine, so
/// this is no stored format and needs no checks.
inline void pack(const StateDict& state, const TakePiece& put) {
  const auto put_number = [&](std::int64_t number) { put(std::as_bytes(std::span(&number, 1))); };
  put_number(std::ssize(state));
  for (const auto& [name, tensor] : state) {
    put_number(std::ssize(name));
    put(std::as_bytes(std::span(name)));
    put_number(&stored_type_of(tensor) - stored_types);
    put_number(static_cast<std::int64_t>(tensor.shape().rank()));
    for (const auto size : tensor.shape()) put_number(size);
    for_each_piece(tensor, put);
  }
}

/// `receive` replaces its argument by the next message of those that hold what `pack` gave.
inline StateDict unpack(const std::function<void(std::string&)>& receive) {
  std::string message;
  std::size_t used = 0;
  const auto take = [&](std::span<std::byte> target) {
    while (!target.empty()) {
      if (used == message.size()) {
        receive(message);
        used = 0;
      }
      const std::size_t size = message.copy(reinterpret_cast<char*>(target.data()), target.size(), used);
      used += size;
      target = target.subspan(size);
    }
  };
  const auto number = [&] {
    std::int64_t value = 0;
    take(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  };
  StateDict state;
  for (auto entries = number(); entries > 0; --entries) {
    std::string name(static_cast<std::size_t>(number()), ' ');
    take(std::as_writable_bytes(std::span(name)));
    const StoredType& type = stored_types[number()];
    Shape shape;
    for (auto axes = number(); axes > 0; --axes) shape.push_back(number());
    Tensor stored = room_for_stored_form(type, shape);
    take(stored.mutable_bytes());
    state[std::move(name)] = from_stored_form(type, shape, std::move(stored));
  }
  return state;
}

inline void append_bytes(std::string& message, std::span<const std::byte> bytes) {
  message.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

/// In messages of about `piece_size`, so that the sender needs no copy of the state, and the others only one.
inline void broadcast(Workers& workers, StateDict& state, int from) {
  if (workers.rank() != from) {
    state = unpack([&](std::string& message) { workers.broadcast(message, from); });
    return;
  }
  std::string message;
  const auto flush = [&] {
    if (!message.empty()) workers.broadcast(message, from);
    message.clear();
  };
  pack(state, [&](std::span<const std::byte> bytes) {
    if (message.size() + bytes.size() > piece_size) flush();
    append_bytes(message, bytes);
  });
  flush();
}

/// All call it, and only `state` on worker `to` changes. It is one message, since the others could not count several.
inline void send_state(Workers& workers, StateDict& state, int from, int to) {
  std::string message;
  if (workers.rank() == from) pack(state, [&](std::span<const std::byte> bytes) { append_bytes(message, bytes); });
  workers.send(message, from, to);
  if (workers.rank() == to) state = unpack([&](std::string& next) { next = std::move(message); });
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
