// State that survives a restart: named tensors, and the two-way visitor that hooks describe theirs with.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/detail/field_codec.hpp"
#include "tenter/core/detail/snapshot_keys.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter {

using StateDict = std::map<std::string, Tensor, std::less<>>;

/// Which part of a backend's state is meant.
enum class StateScope {
  all,      ///< everything that exact resume needs
  weights,  ///< what prediction needs: parameters and running statistics
  random,   ///< the generators that decide the order of an epoch
};

/// What becomes of a field that each worker has for itself, when a run resumes on another number of workers.
enum class ShareOut {
  refuse,   ///< the resume fails, and names the field
  chief,    ///< every worker gets the chief's value
  mean,     ///< every worker gets the mean of the floating-point values that the workers had
  restart,  ///< it is not restored, and so keeps what the program has given it
};

/// Saves or restores fields, so that one function serves both ways: `state("best", best_);`.
/// A field that the saved state lacks keeps its value.
class State {
 public:
  static State saving_to(StateDict& target, std::string prefix = "") { return {&target, target, std::move(prefix)}; }
  static State restoring_from(const StateDict& source, std::string prefix = "") {
    return {nullptr, source, std::move(prefix)};
  }

  bool restoring() const { return target_ == nullptr; }

  /// The same visitor, for the fields of a part.
  State child(std::string_view name) const;
  /// The same visitor, for fields that belong to the run: all pieces share them, and they stay when one is removed.
  State of_run(std::string_view name) const;

  /// Takes a number, enum, duration, string, `Tensor`, Eigen matrix, random engine or distribution, a trivially
  /// copyable struct without pointers, an array, span or vector of numbers or of such structs, an optional of any of
  /// these, a `StateDict`, or an object with a `state(State&)` member. Spans and borrowed tensors are restored in
  /// place.
  template <class T>
  void operator()(std::string_view name, T& field) {
    if constexpr (requires { field.state(*this); }) {
      State part = child(name);
      field.state(part);
    } else if constexpr (std::is_same_v<T, StateDict>) {
      visit_all(name, field);
    } else if (restoring()) {
      take(name, &field, [](const Tensor& saved, void* to) { detail::decode_field(saved, *static_cast<T*>(to)); });
    } else {
      put(name, detail::encode_field(field));
    }
  }

  /// For a span that is made in the call: `state("moments", std::span(moments, count))`.
  template <class T, std::size_t N>
  void operator()(std::string_view name, std::span<T, N>&& field) {
    (*this)(name, field);
  }

  /// Marks a value that the program chose: a number, an enum, a duration, a string, or an optional of these. It is
  /// never restored. A relaunch in which it differs says so, with both values.
  template <class T>
  void setting(std::string_view name, const T& value) {
    if (!restoring()) put_setting(name, text_of(value));
  }

  /// Visits a field that is each worker's own, such as a place in its own shard of the data.
  template <class T>
  void per_worker(std::string_view name, T&& field, ShareOut share_out = ShareOut::refuse) {
    if (!restoring()) put(std::string(name).append(detail::per_worker_suffix), detail::encode_field(share_out));
    (*this)(name, field);
  }

 private:
  State(StateDict* target, const StateDict& source, std::string prefix)
      : target_(target), source_(source), prefix_(std::move(prefix)) {}

  template <class T>
  static std::string text_of(const T& value) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      return std::string(std::string_view(value));
    } else if constexpr (std::is_enum_v<T>) {
      return text_of(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      return fmt::format("{}", value);
    } else if constexpr (requires { typename T::period; }) {
      return text_of(std::chrono::duration<double>(value).count()) + " s";
    } else {
      static_assert(
          requires { value.has_value(); }, "a setting is a number, an enum, a duration, a string or an optional");
      return value.has_value() ? text_of(*value) : "none";
    }
  }

  std::string key(std::string_view name) const;
  void put(std::string_view name, Tensor&& value);
  void put_setting(std::string_view name, const std::string& text);
  void take(std::string_view name, void* field, void (*decode)(const Tensor&, void*)) const;
  void visit_all(std::string_view name, StateDict& field);

  StateDict* target_;
  const StateDict& source_;
  std::string prefix_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::string State::key(std::string_view name) const { return std::string(prefix_).append(name); }

TENTER_COLD_BODY State State::child(std::string_view name) const { return {target_, source_, key(name) + "/"}; }

TENTER_COLD_BODY State State::of_run(std::string_view name) const {
  return State(target_, source_, std::string(detail::run_prefix)).child(name);
}

TENTER_COLD_BODY void State::put(std::string_view name, Tensor&& value) { (*target_)[key(name)] = std::move(value); }

TENTER_COLD_BODY void State::put_setting(std::string_view name, const std::string& text) {
  put(std::string(name).append(detail::setting_suffix), detail::encode_field(text));
}

TENTER_COLD_BODY void State::take(std::string_view name, void* field, void (*decode)(const Tensor&, void*)) const {
  const auto saved = source_.find(key(name));
  try {
    if (saved != source_.end()) decode(saved->second, field);
  } catch (const ValueError& error) {
    throw ValueError("the saved field '{}' does not fit its variable: {}", saved->first, error.what());
  }
}

TENTER_COLD_BODY void State::visit_all(std::string_view name, StateDict& field) {
  const std::string prefix = key(name) + "/";
  if (!restoring()) {
    for (const auto& [entry, tensor] : field) (*target_)[prefix + entry] = tensor;
    return;
  }
  StateDict before = std::exchange(field, {});
  for (auto it = source_.lower_bound(prefix); it != source_.end() && it->first.starts_with(prefix); ++it) {
    const std::string entry = it->first.substr(prefix.size());
    Tensor& tensor = field[entry] = std::move(before[entry]);
    if (tensor.has_value()) {
      detail::decode_tensor(it->second, tensor);
    } else {
      tensor = it->second.owned();
    }
  }
}

#endif

}  // namespace tenter
