// Builds the `Tracker` for each type that `track` takes. Large objects are saved from their own memory, without a copy.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "tenter/core/state.hpp"
#include "tenter/loop/tracker.hpp"

namespace tenter::detail {

template <class T>
concept Trackable = !std::is_const_v<T> && is_visitable<T>();

/// Throws `NotFoundError` if there is none.
const Tensor& saved_entry(const StateDict& state, const std::string& name);
std::string saved_text(const StateDict& state, const std::string& name);
/// An object that is still empty takes any shape.
void check_fits(const Tensor& saved, DType dtype, const Shape& shape);

/// A tracker of the one entry `name`.
Tracker entry_tracker(const std::string& name, StateScope scope, std::function<Tensor()> save,
                      std::function<void(const Tensor&)> check, std::function<void(const Tensor&)> load);
Tracker tensor_tracker(const std::string& name, Tensor& tensor);
/// A tracker of the entries "name/FIELD". `object` is the memory of what is visited.
Tracker visiting_tracker(const std::string& name, const std::function<void(State&)>& visit,
                         std::span<const std::byte> object = {});
Tracker text_tracker(const std::string& name, std::function<std::string()> save,
                     std::function<void(const std::string&)> load);

template <EigenDense M>
Tracker matrix_tracker(const std::string& name, M& matrix) {
  using T = typename M::Scalar;
  return entry_tracker(
      name, StateScope::weights, [&matrix] { return view_of(matrix); },
      [&matrix](const Tensor& saved) {
        // An axis whose size is not part of the type may have grown.
        constexpr bool is_resizable = requires(M & any) { any.conservativeResize(0, 0); };
        Shape fitted = shape_of_matrix(matrix);
        for (std::size_t axis = 0; is_resizable && axis < std::min(fitted.rank(), saved.shape().rank()); ++axis) {
          const std::int64_t fixed = axis == 0 ? int{M::RowsAtCompileTime} : int{M::ColsAtCompileTime};
          const std::int64_t most = axis == 0 ? int{M::MaxRowsAtCompileTime} : int{M::MaxColsAtCompileTime};
          if (fixed < 0 && (most < 0 || saved.shape()[axis] <= most)) fitted[axis] = saved.shape()[axis];
        }
        check_fits(saved, dtype_of<ElementFor<T>>, fitted);
      },
      [&matrix](const Tensor& saved) { copy_to_matrix(saved, matrix); });
}

/// `memory()` gives the `MemoryView`, anew each time, since a span that the user holds may be pointed elsewhere.
template <class Memory>
Tracker memory_tracker(const std::string& name, Memory memory) {
  return entry_tracker(
      name, StateScope::all, [memory] { return memory().tensor(); },
      [memory](const Tensor& saved) { memory().check(saved); },
      [memory](const Tensor& saved) { memory().load(saved); });
}

template <class T, std::size_t N>
Tracker span_tracker(const std::string& name, std::span<T, N> memory) {
  return memory_tracker(name, [memory] { return memory_of(memory); });
}

/// Whether `saved` would fit `sequence`, told without a copy of either.
template <class T>
bool holds_items_of(const Tensor& saved, const T& sequence) try {
  const std::size_t count = count_items<typename T::value_type>(saved);
  if constexpr (requires { sequence.max_size(); }) return count <= sequence.max_size();
  return false;
} catch (const ValueError&) {
  return false;
}

/// For a value that can be tried on a copy.
template <class T>
Tracker value_tracker(const std::string& name, T& value, StateScope scope) {
  const auto check = [name, &value](const Tensor& saved) {
    if constexpr (PlainSequence<T> && !std::is_same_v<T, std::string>) {
      if (holds_items_of(saved, value)) return;
    }
    T trial = value;
    State::restoring_from({{name, saved}})(name, trial);
  };
  const auto save = [&value] {
    if constexpr (Viewable<T>) {
      if (own_bytes(value).size() >= smallest_view) return view_of(value);
    }
    return encode_field(value);
  };
  return entry_tracker(name, scope, save, check, [&value](const Tensor& saved) { decode_field(saved, value); });
}

inline void set_scope(Tracker& tracker, std::optional<StateScope> given) {
  tracker.may_be_weights = !given && tracker.scope == StateScope::all;
  tracker.scope = given.value_or(tracker.scope);
}

/// Whether it is a plain struct, or holds some.
template <class T>
constexpr bool is_stored_as_bytes() {
  if constexpr (HasState<T> || EigenDense<T> || RandomSource<T> || Duration<T> || Foreign<T> || ContiguousNumbers<T> ||
                std::is_same_v<T, Tensor> || (TupleLike<T> && Composite<T>)) {
    return false;
  } else if constexpr (requires { typename T::value_type; }) {
    return is_stored_as_bytes<typename T::value_type>();
  } else {
    return std::is_class_v<std::remove_all_extents_t<T>>;
  }
}

[[noreturn]] inline void refuse_bytes_as_weights(const std::string& name) {
  throw ValueError(
      "'{}' would be stored as bytes, in which nothing can find a NaN or take an average; give the struct a member "
      "'void state(tenter::State&)' that visits its numbers, or track them as a span",
      name);
}

template <Trackable T>
Tracker tracker_for(const std::string& name, T& object) {
  if constexpr (EigenDense<T>) {
    return matrix_tracker(name, object);
  } else if constexpr (RandomSource<T>) {
    return value_tracker(name, object, StateScope::random);
  } else if constexpr (HasState<T>) {
    const auto visit = [&object](State& state) { object.state(state); };
    return MayHoldLock<T> ? visiting_tracker(name, visit) : visiting_tracker(name, visit, bytes_of_object(object));
  } else if constexpr (Composite<T>) {
    return visiting_tracker(
        name, [&object](State& state) { state("all", object); }, bytes_of_object(object));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return tensor_tracker(name, object);
  } else if constexpr (std::is_scalar_v<T> || Duration<T> || Optional<T> || PlainSequence<T>) {
    return value_tracker(name, object, StateScope::all);
  } else {
    return memory_tracker(name, [&object] { return memory_of(object); });
  }
}

#ifdef TENTER_CORE_BODIES

TENTER_BODY const Tensor& saved_entry(const StateDict& state, const std::string& name) {
  const auto found = state.find(name);
  if (found == state.end()) throw NotFoundError("the saved state has no entry '{}'", name);
  return found->second;
}

TENTER_BODY std::string saved_text(const StateDict& state, const std::string& name) {
  std::string text;
  decode_field(saved_entry(state, name), text);
  return text;
}

/// `own` is what the object has now. Each field that was saved too must be of one dtype.
inline void check_entries(const StateDict& state, const std::string& name, const StateDict& own) {
  const auto part = state.lower_bound(name + "/");
  if (!own.empty() && (part == state.end() || !part->first.starts_with(name + "/"))) saved_entry(state, name);
  for (const auto& [field, value] : own) {
    const auto saved = state.find(field);
    if (saved == state.end() || saved->second.dtype() == value.dtype() || is_absent(value) || is_absent(saved->second))
      continue;
    throw ValueError("'{}' is {}, but was saved as {}", field, to_string(value.dtype()),
                     to_string(saved->second.dtype()));
  }
}

TENTER_BODY void check_fits(const Tensor& saved, DType dtype, const Shape& shape) {
  if (saved.dtype() != dtype || shape.count() != 0) require_layout(saved, dtype, shape);
}

TENTER_BODY Tracker entry_tracker(const std::string& name, StateScope scope, std::function<Tensor()> save,
                                  std::function<void(const Tensor&)> check, std::function<void(const Tensor&)> load) {
  return {.save = [name, save = std::move(save)](StateDict& state) { state[name] = save(); },
          .load = [name, load = std::move(load)](const StateDict& state) { load(saved_entry(state, name)); },
          .scope = scope,
          .check = [name, check = std::move(check)](const StateDict& state) { check(saved_entry(state, name)); }};
}

TENTER_BODY Tracker visiting_tracker(const std::string& name, const std::function<void(State&)>& visit,
                                     std::span<const std::byte> object) {
  const auto visit_in = [name, visit](const State& whole) {
    State part = whole.child(name);
    visit(part);
  };
  const auto save = [object, visit_in](StateDict& state) { save_without_copies(state, object, visit_in); };
  const auto check = [name, save](const StateDict& state) {
    StateDict own;
    save(own);
    check_entries(state, name, own);
  };
  return {.save = save,
          .load = [visit_in](const StateDict& state) { visit_in(State::restoring_from(state)); },
          .check = check,
          .mark = visit_in};
}

TENTER_BODY Tracker tensor_tracker(const std::string& name, Tensor& tensor) {
  // Borrowed and not shared: whoever keeps the state then copies it, and a span that the user holds writes to neither.
  const auto save = [&tensor] { return tensor.has_value() ? view_of(tensor) : absent_field(); };
  const auto check = [&tensor](const Tensor& saved) {
    if (tensor.has_value() && !is_absent(saved))
      check_fits(saved, tensor.dtype(), tensor.borrows() ? tensor.shape() : saved.shape());
  };
  return entry_tracker(name, StateScope::weights, save, check,
                       [&tensor](const Tensor& saved) { decode_tensor(saved, tensor); });
}

TENTER_BODY Tracker text_tracker(const std::string& name, std::function<std::string()> save,
                                 std::function<void(const std::string&)> load) {
  if (!save || !load) throw ValueError("tracking '{}' needs both a save and a load function", name);
  Tracker tracker = entry_tracker(
      name, StateScope::all, [save = std::move(save)] { return encode_field(save()); },
      [](const Tensor& saved) { check_fits(saved, DType::uint8, {0}); },
      [load = std::move(load)](const Tensor& saved) {
        std::string text;
        decode_field(saved, text);
        load(text);
      });
  tracker.opaque = true;
  return tracker;
}

#endif

}  // namespace tenter::detail
