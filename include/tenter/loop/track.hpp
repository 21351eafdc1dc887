// `track`: makes an object of the user's part of a `Loop`'s checkpoints. The object must outlive the loop's sessions.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "tenter/loop/detail/object_tracker.hpp"
#include "tenter/loop/detail/value_elements.hpp"
#include "tenter/loop/loop.hpp"

namespace tenter {
namespace detail {

struct Untrackable {
  template <class T>
  Untrackable(const T&) {
    static_assert(sizeof(T) == 0,
                  "track cannot save this: it is const or temporary, holds a pointer, or is of a type that tenter does "
                  "not know. Give it a member 'void state(tenter::State&)', or pass a std::span of its memory, or two "
                  "functions that turn it into a std::string and back");
  }
};

}  // namespace detail

/// Tracks an Eigen matrix or a `Tensor` as weights, a standard random engine or distribution as a generator, and
/// whatever else `State` takes as plain state. A floating-point number also becomes a parameter that schedules can set
/// by this name. What fits is restored in place. A matrix, tensor or container that has grown, shrunk or been made
/// since the start takes its saved shape.
///
/// `scope` overrides that: `StateScope::all` for an optimizer's matrix, which a weights file should not hold, or
/// `StateScope::random` for an index vector that is shuffled in place each epoch.
///
/// So pointers into them stay valid, and the memory of a `Tensor::borrow` is written: do not track one that views a
/// data set. A struct is stored as its bytes, and needs the same layout on resume; one with a pointer does not compile,
/// where that is among the first 64 values of an aggregate. No guard or average sees the numbers in those bytes, so a
/// struct of weights is refused unless it has a member `state(State&)`.
///
/// A save reads large vectors, arrays, matrices and tensors where they are, also those that are members of the object
/// or of the items of its short vectors. It copies all else, such as a deque, a map, over 16 items that are not plain,
/// and the members of a class that cannot be assigned. So if other threads change an object, make its mutex a member
/// and lock that in `state`. A span or a `torch::Tensor` is read later even so: visit a vector, or a clone.
template <class V, detail::Trackable T>
void track(Loop<V>& loop, const std::string& name, T& object, std::optional<StateScope> scope = std::nullopt) {
  Tracker tracker = detail::tracker_for(name, object);
  detail::set_scope(tracker, scope);
  if (tracker.scope == StateScope::weights && detail::is_stored_as_bytes<T>()) detail::refuse_bytes_as_weights(name);
  loop.track(name, std::move(tracker));
  if constexpr (std::is_floating_point_v<T>) {
    loop.add_parameter(
        name, [&object] { return static_cast<double>(object); },
        [&object](double value) { object = static_cast<T>(value); }, {.is_option = false});
  }
}

/// For a value of the loop's own type, if its traits let it stay on its device.
template <detail::DeviceValue V>
void track(Loop<V>& loop, const std::string& name, V& value, StateScope scope = StateScope::weights) {
  loop.track(name, detail::device_value_tracker(name, value, scope));
}

/// For a span that is made in the call. Its memory must stay where it is.
template <class V, detail::Plain T, std::size_t N>
void track(Loop<V>& loop, const std::string& name, std::span<T, N>&& memory,
           std::optional<StateScope> scope = std::nullopt) {
  Tracker tracker = detail::span_tracker(name, memory);
  detail::set_scope(tracker, scope);
  if (tracker.scope == StateScope::weights && detail::is_stored_as_bytes<T>()) detail::refuse_bytes_as_weights(name);
  loop.track(name, std::move(tracker));
}

/// Tracks anything else, through functions that turn it into bytes and back. With `StateScope::weights` it is
/// the model, as a booster of trees is: best files and `restore_best` then keep those bytes.
template <class V>
void track(Loop<V>& loop, const std::string& name, std::function<std::string()> save,
           std::function<void(const std::string&)> load, StateScope scope = StateScope::all) {
  Tracker tracker = detail::text_tracker(name, std::move(save), std::move(load));
  tracker.scope = scope;
  loop.track(name, std::move(tracker));
}

/// Only there to say what is wrong.
template <class V>
void track(Loop<V>&, const std::string&, detail::Untrackable, std::optional<StateScope> = std::nullopt) {}

}  // namespace tenter
