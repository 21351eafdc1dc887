// Tells which of a backend's optional members a session will find, since one that is misspelt is simply not used.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include "tenter/core/backend.hpp"

namespace tenter {

/// Whether `B` has that optional member, in a form that can be called as core/backend.hpp lists it. A backend says
/// what it means to have with `static_assert(has_optional_member<Mine>("tainted"))`.
template <class B>
constexpr bool has_optional_member(std::string_view name) {
  // clang-format off
  const std::pair<std::string_view, bool> members[] = {
      {"finalized", requires(const B& it) { it.finalized(); }},
      {"set_finalized", requires(B& it) { it.set_finalized(true); }},
      {"name_scope", requires(B& it) { it.name_scope(name); }},
      {"first_training_tower", requires(const B& it) { it.first_training_tower(); }},
      {"tainted", requires(const B& it) { it.tainted(); }},
      {"taint", requires(B& it) { it.taint(); }},
      {"evaluation_scope", requires(B& it) { it.evaluation_scope(); }},
      {"parameter", requires(const B& it) { it.parameter(name); }},
      {"set_parameter", requires(B& it) { it.set_parameter(name, 0.0); }},
      {"parameters", requires(const B& it) { it.parameters(); }},
      {"state", requires(B& it, State& state) { it.state(state); }},
      {"trained_state", requires(const B& it) { it.trained_state(); }},
      {"notify", requires(B& it, const SessionNotice& notice) { it.notify(notice); }},
      {"has_waiting_update", requires(const B& it) { it.has_waiting_update(); }},
      {"note_loaded", requires(B& it, const StateDict& weights) { it.note_loaded(weights); }},
      {"require_known_weights", requires(const B& it) { it.require_known_weights(); }},
      {"read_feeds_from", requires(B& it) { it.read_feeds_from(nullptr); }},
      {"starting_shapes", requires(const B& it) { it.starting_shapes(); }},
      {"expect", requires(B& it) { it.expect(name); }},
      {"publication", requires(const B& it, const typename B::Node& node) { it.publication(node); }},
      {"lerp", requires(const typename B::Value& value) { B::lerp(value, value, 0.5); }},
      {"is_on_device", requires(const typename B::Value& value) { B::is_on_device(value); }},
      {"max_abs", requires(const typename B::Value& value) { B::max_abs(value, value); }}};
// clang-format on
for (const auto& [member, present] : members) {
  if (member == name) return present;
}
return false;
}

namespace detail {

/// A warning for a backend that has one of two optional members that work only together, or nothing.
template <class B>
constexpr std::string_view half_pair_warning() {
  const auto half = [](std::string_view one, std::string_view other) {
    return has_optional_member<B>(one) != has_optional_member<B>(other);
  };
  if (half("tainted", "taint")) {
    return "the backend has only one of 'bool tainted() const' and 'void taint()', so half-updated state may be saved; "
           "check their spelling";
  }
  if (half("finalized", "set_finalized")) {
    return "the backend has only one of 'bool finalized() const' and 'void set_finalized(bool)'; check their spelling";
  }
  if (half("parameter", "set_parameter")) {
    return "the backend has only one of 'double parameter(name) const' and 'void set_parameter(name, value)', so no "
           "schedule can use them; check their spelling";
  }
  if (half("is_on_device", "max_abs")) {
    return "the backend has only one of 'is_on_device(value)' and 'max_abs(value, value)', so values are checked on "
           "the "
           "host; check their spelling";
  }
  return {};
}

/// Whether reading `value` would wait for a device on which it can be checked instead.
template <class B>
bool is_on_device(const typename B::Value& value) {
  if constexpr (has_optional_member<B>("is_on_device") && has_optional_member<B>("max_abs")) {
    return B::is_on_device(value);
  } else {
    return false;
  }
}

}  // namespace detail
}  // namespace tenter
