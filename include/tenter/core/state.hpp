// `State`: the two-way visitor with which hooks and tracked objects describe what must survive a restart.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/codec/columns.hpp"
#include "tenter/core/codec/containers.hpp"
#include "tenter/core/codec/field_codec.hpp"
#include "tenter/core/codec/views.hpp"
#include "tenter/core/data_digest.hpp"
#include "tenter/core/snapshot.hpp"

namespace tenter {

class State;

namespace detail {

/// What visitors have written for one worker's snapshot.
struct Recording {
  /// The mark of the field that `key` is, or is a part of.
  std::optional<ShareOut> mark_of(std::string_view key) const;

  Entries entries{};
  /// The keys of the fields that are each worker's own, also of those that hold nothing yet.
  std::map<std::string, ShareOut, std::less<>> marks{};
};

/// The engine's visitors, for the fields of one owner of a snapshot.
State saving_to(Recording& recording, Owner owner, std::string_view piece);
State restoring_from(const StateDict& source, Owner owner, std::string_view piece);

/// A field that is stored as a `StateDict` is. It is restored without a copy, so it may borrow, or be still in the
/// file.
struct UnreadEntries {
  StateDict& entries;
};

/// Adds the fields that `visit` names to `target`. Large ones that lie within `object`, or in its vectors, are
/// borrowed, unless `visit` changes one after it has named it.
void save_without_copies(StateDict& target, std::span<const std::byte> object,
                         const std::function<void(State&)>& visit);

}  // namespace detail

/// Saves or restores fields, so that one function serves both ways: `state("best", best_);`.
/// A field that the saved state lacks keeps its value.
class State {
 public:
  /// It keeps the fields alone: settings and marks are for checkpoints.
  static State saving_to(StateDict& target, std::string prefix = "");
  static State restoring_from(const StateDict& source, std::string prefix = "");

  bool restoring() const { return source_ != nullptr; }

  /// The same visitor, for the fields of a part.
  State child(std::string_view name) const;
  /// The same visitor, for fields that belong to the run: all pieces share them, and they stay when one is removed.
  State of_run(std::string_view name) const;
  /// The same visitor, for an object whose fields are saved and restored by other means: it only takes down settings,
  /// identities and marks. With `of_model` the names are those that the backend's `save` gives.
  State marks_only() const;
  State of_model() const;

  /// Takes a number, enum, duration, string, `Tensor`, Eigen matrix, `torch::Tensor`, random engine or distribution; a
  /// trivially copyable struct without pointers; anything with contiguous numbers; an object with a `state(State&)`
  /// member; and standard containers, pairs, tuples and optionals of these, to any depth. What fits is restored in
  /// place, and a container, matrix or tensor that does not takes the saved size.
  template <class T>
  void operator()(std::string_view name, T& field) {
    if constexpr (detail::HasState<T>) {
      State part = child(name);
      if constexpr (detail::MayHoldLock<T>) part.lasting_ = {};
      field.state(part);
    } else if (marks_only_) {
      return;
    } else if constexpr (std::is_same_v<T, StateDict>) {
      if (columns_) return child(name).visit_parts(field);
      visit_all(name, field);
    } else if constexpr (std::is_same_v<T, detail::UnreadEntries>) {
      visit_unread(name, field.entries);
    } else if constexpr (detail::Composite<T>) {
      child(name).visit_parts(field);
    } else if (restoring()) {
      take(name, &field, [](const Tensor& saved, void* to) { detail::decode_field(saved, *static_cast<T*>(to)); });
    } else {
      put(name, EntryKind::state, view_or_copy(field));
    }
  }

  /// For a span that is made in the call: `state("moments", std::span(moments, count))`.
  template <class T, std::size_t N>
  void operator()(std::string_view name, std::span<T, N>&& field) {
    (*this)(name, field);
  }

  /// Marks a value that the program chose: a number, an enum, a duration, a string, or an optional of these. It is
  /// never restored. A relaunch in which it differs says so, with both values, and lifts this piece's stop for good.
  template <class T>
  void setting(std::string_view name, const T& value) {
    if (recording_) put(name, EntryKind::setting, detail::encode_field(text_of(value)));
  }

  /// While restoring: whether that setting has another value than the one that was saved.
  template <class T>
  bool setting_changed(std::string_view name, const T& value) const {
    return differs_from_saved_setting(name, text_of(value));
  }

  /// Marks a value of the same types that makes the run what it is. A relaunch in which it differs is refused.
  /// `name` completes a message, as in "the seed". One that the checkpoint or the program lacks is not compared, so
  /// give a new name to a value that you compute in a new way.
  template <class T>
  void identity(std::string_view name, const T& value) {
    if (recording_) put(name, EntryKind::identity, detail::encode_field(text_of(value)));
  }

  /// The same for a data set.
  void identity(std::string_view name, const DataDigest& data) {
    if (recording_) put(name, EntryKind::identity, data.stored());
  }

  /// Visits a field that is each worker's own, such as a place in its own shard of the data.
  template <class T>
  void per_worker(std::string_view name, T&& field, ShareOut share_out = ShareOut::refuse) {
    mark_per_worker(name, share_out);
    (*this)(name, field);
  }

  /// Visits weights that are scored in place of the model's own, so that `load_weights` finds them in a checkpoint.
  /// `name` has no '/'.
  void scored_weights(std::string_view name, StateDict& weights) {
    mark_per_worker(name, ShareOut::chief);
    if (!marks_only_) visit_all(name, weights, EntryKind::scored_weight);
  }

  /// The mark alone, for the entry `name` and all under "name/".
  void mark_per_worker(std::string_view name, ShareOut share_out);

 private:
  friend State detail::saving_to(detail::Recording& recording, Owner owner, std::string_view piece);
  friend State detail::restoring_from(const StateDict& source, Owner owner, std::string_view piece);
  friend void detail::save_without_copies(StateDict& target, std::span<const std::byte> object,
                                          const std::function<void(State&)>& visit);

  State() = default;

  bool outlives_visit(const void* field) const {
    return !lasting_.empty() &&
           reinterpret_cast<std::uintptr_t>(field) - reinterpret_cast<std::uintptr_t>(lasting_.data()) <
               lasting_.size();
  }

  template <class T>
  Tensor view_or_copy(const T& field) {
    if constexpr (detail::Viewable<T>) {
      if (outlives_visit(&field) && detail::own_bytes(field).size() >= detail::smallest_view) {
        checks_of_views_->emplace_back(
            [&field, digest = detail::digest_of_memory(field)] { return detail::digest_of_memory(field) == digest; });
        return detail::view_of(field);
      }
    }
    return detail::encode_field(field);
  }

  /// The items of a vector that outlives the visit do too, as long as it stays as it is.
  template <class T>
  void trust_items_of(const T& whole) {
    if constexpr (requires { requires std::is_pointer_v<decltype(whole.data())>; }) {
      if (!outlives_visit(&whole)) return;
      checks_of_views_->emplace_back([&whole, items = whole.data(), size = whole.size()] {
        return whole.data() == items && whole.size() == size;
      });
      lasting_ = std::as_bytes(std::span(whole.data(), whole.size()));
    }
  }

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

  template <class T>
  void visit_parts(T& whole) {
    if constexpr (detail::Optional<T>) {
      lasting_ = {};
      bool has_value = whole.has_value();
      (*this)("has_value", has_value);
      if (!has_value) return whole.reset();
      (*this)("value", whole.has_value() ? *whole : whole.emplace());
    } else if constexpr (detail::Resizable<T>) {
      std::int64_t size = std::ssize(whole);
      (*this)("size", size);
      if (size != std::ssize(whole)) whole.resize(static_cast<std::size_t>(size));
      trust_items_of(whole);
      auto item = whole.begin();
      // A model's list of tensors keeps an entry for each, which an optimizer can find and a save need not copy.
      const bool is_short = size <= (detail::Foreign<typename T::value_type> ? 1024 : 16);
      visit_items(size, is_short, [&](State& state, std::string_view name) { state(name, *item++); });
    } else if constexpr (detail::Keyed<T>) {
      visit_keyed(whole);
    } else {
      int index = 0;
      std::apply([&](auto&... members) { ((*this)(std::to_string(index++), members), ...); }, whole);
    }
  }

  template <class T>
  void visit_keyed(T& whole) {
    constexpr bool is_unordered = requires { whole.bucket_count(); };
    constexpr bool is_map = requires { typename T::mapped_type; };
    std::int64_t size = restoring() ? -1 : std::ssize(whole);
    std::size_t buckets = 0;
    if constexpr (is_unordered) buckets = whole.bucket_count();
    (*this)("size", size);
    if (is_unordered) (*this)("buckets", buckets);
    if (size < 0) return;

    // Saving writes nothing through these casts.
    using Key = typename T::key_type;
    T before = restoring() ? std::exchange(whole, T()) : T();
    std::vector<typename T::node_type> nodes;
    auto item = whole.begin();
    visit_items(size, size <= 16, [&](State& state, std::string_view name) {
      State part = state.child(name);
      if (!restoring()) {
        if constexpr (is_map) part("key", const_cast<Key&>(item->first));
        if constexpr (is_map) part("value", item->second);
        if constexpr (!is_map) part("key", const_cast<Key&>(*item));
        ++item;
        return;
      }
      Key key{};
      part("key", key);
      // An item that is there already stays where it is, since the program may refer to it.
      if constexpr (is_map) {
        if (!before.contains(key)) before.emplace(key, typename T::mapped_type());
        nodes.push_back(before.extract(key));
        part("value", nodes.back().mapped());
      } else {
        before.insert(key);
        nodes.push_back(before.extract(key));
      }
    });
    if constexpr (is_unordered) {
      // Each goes ahead of those before it, so from the last on they come back in their order.
      if (restoring() && buckets > 1) whole.rehash(buckets);
      std::reverse(nodes.begin(), nodes.end());
    }
    for (auto& node : nodes) whole.insert(whole.end(), std::move(node));
  }

  /// A short container has entries for each item. A long one has its items' fields in `Columns`.
  void visit_items(std::int64_t size, bool is_short, const std::function<void(State&, std::string_view)>& visit_next);
  State for_owner(Owner owner, std::string_view piece) const;
  Entry entry(std::string_view name, EntryKind kind) const;
  void put(std::string_view name, EntryKind kind, Tensor value);
  void take(std::string_view name, void* field, void (*decode)(const Tensor&, void*)) const;
  bool differs_from_saved_setting(std::string_view name, const std::string& text) const;
  void visit_all(std::string_view name, StateDict& field, EntryKind kind = EntryKind::state);
  void visit_unread(std::string_view name, StateDict& field);

  /// One of these three is set.
  const StateDict* source_ = nullptr;
  StateDict* target_ = nullptr;
  detail::Recording* recording_ = nullptr;

  Owner owner_ = Owner::model;
  std::string piece_;
  /// What the names of the fields start with.
  std::string path_;
  bool marks_only_ = false;
  /// Within the items of a long container.
  detail::Columns* columns_ = nullptr;
  /// For `save_without_copies`: memory whose objects outlive the visit, and what must hold after it. A check may rely
  /// on those before it.
  std::span<const std::byte> lasting_;
  std::vector<std::function<bool()>>* checks_of_views_ = nullptr;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::optional<ShareOut> detail::Recording::mark_of(std::string_view key) const {
  for (std::size_t end = key.size(); end != std::string_view::npos && !marks.empty(); end = key.rfind('/')) {
    key = key.substr(0, end);
    if (const auto mark = marks.find(key); mark != marks.end()) return mark->second;
  }
  return std::nullopt;
}

TENTER_COLD_BODY State State::saving_to(StateDict& target, std::string prefix) {
  State state;
  state.target_ = &target;
  state.path_ = std::move(prefix);
  return state;
}

TENTER_COLD_BODY State State::restoring_from(const StateDict& source, std::string prefix) {
  State state;
  state.source_ = &source;
  state.path_ = std::move(prefix);
  return state;
}

TENTER_COLD_BODY State detail::saving_to(Recording& recording, Owner owner, std::string_view piece) {
  State state;
  state.recording_ = &recording;
  return state.for_owner(owner, piece);
}

TENTER_COLD_BODY State detail::restoring_from(const StateDict& source, Owner owner, std::string_view piece) {
  return State::restoring_from(source).for_owner(owner, piece);
}

TENTER_COLD_BODY State State::for_owner(Owner owner, std::string_view piece) const {
  State state = *this;
  state.owner_ = owner;
  state.piece_ = piece;
  state.path_.clear();
  return state;
}

TENTER_BODY State State::child(std::string_view name) const {
  State state = *this;
  state.path_.append(name) += '/';
  return state;
}

TENTER_COLD_BODY State State::of_run(std::string_view name) const { return for_owner(Owner::run, name); }

TENTER_COLD_BODY State State::marks_only() const {
  State state = *this;
  state.marks_only_ = true;
  return state;
}

TENTER_COLD_BODY State State::of_model() const { return for_owner(Owner::model, "").marks_only(); }

TENTER_COLD_BODY Entry State::entry(std::string_view name, EntryKind kind) const {
  return {owner_, piece_, std::string(path_).append(name), kind};
}

TENTER_BODY void State::visit_items(std::int64_t size, bool is_short,
                                    const std::function<void(State&, std::string_view)>& visit_next) {
  if (columns_ || is_short) {
    for (std::int64_t i = 0; i < size; ++i) visit_next(*this, columns_ ? "item" : std::to_string(i));
    return;
  }
  detail::Columns columns =
      restoring() ? detail::Columns(*source_, entry("", EntryKind::state).key()) : detail::Columns();
  State packed;
  packed.source_ = source_;
  packed.columns_ = &columns;
  for (std::int64_t i = 0; i < size; ++i) visit_next(packed, "item");
  if (restoring()) return;
  for (auto& [name, tensor] : columns.finish()) put(name, EntryKind::state, std::move(tensor));
}

TENTER_BODY void State::put(std::string_view name, EntryKind kind, Tensor value) {
  if (columns_) return columns_->append(path_, name, value);
  Entry made = entry(name, kind);
  if (target_) {
    (*target_)[made.key()] = std::move(value);
  } else {
    made.value = std::move(value);
    detail::put_entry(recording_->entries, std::move(made));
  }
}

TENTER_COLD_BODY void State::mark_per_worker(std::string_view name, ShareOut share_out) {
  if (recording_) recording_->marks[entry(name, EntryKind::state).key()] = share_out;
}

TENTER_BODY void State::take(std::string_view name, void* field, void (*decode)(const Tensor&, void*)) const {
  std::optional<Tensor> saved = columns_ ? columns_->next(path_, name) : std::nullopt;
  if (!columns_) {
    const auto found = source_->find(entry(name, EntryKind::state).key());
    if (found != source_->end()) saved = found->second;
  }
  try {
    if (saved) decode(*saved, field);
  } catch (const ValueError& error) {
    throw ValueError("the saved field '{}' does not fit its variable: {}", entry(name, EntryKind::state).key(),
                     error.what());
  }
}

TENTER_COLD_BODY bool State::differs_from_saved_setting(std::string_view name, const std::string& text) const {
  if (!restoring()) return false;
  const auto saved = source_->find(entry(name, EntryKind::setting).key());
  return saved != source_->end() && saved->second != detail::encode_field(text);
}

TENTER_COLD_BODY void State::visit_all(std::string_view name, StateDict& field, EntryKind kind) {
  if (!restoring()) {
    State part = child(name);
    for (const auto& [member, tensor] : field) part.put(member, kind, tensor);
    return;
  }
  StateDict saved;
  visit_unread(name, saved);
  StateDict before = std::exchange(field, {});
  for (const auto& [member, value] : saved) {
    Tensor& tensor = field[member] = std::move(before[member]);
    const bool is_as_wide =
        !detail::lazy_elements(value) || (detail::is_in_file(value) && !detail::stored_type_of(value).is_narrow());
    if (tensor.has_value() && !detail::lazy_elements(tensor) && is_as_wide) {
      detail::decode_tensor(value, tensor);
    } else {
      tensor = value.owned();
    }
  }
}

TENTER_COLD_BODY void State::visit_unread(std::string_view name, StateDict& field) {
  if (!restoring()) return visit_all(name, field);
  field.clear();
  const std::string prefix = entry(name, EntryKind::state).key() + "/";
  for (auto it = source_->lower_bound(prefix); it != source_->end() && it->first.starts_with(prefix); ++it)
    field[it->first.substr(prefix.size())] = it->second;
}

TENTER_BODY void detail::save_without_copies(StateDict& target, std::span<const std::byte> object,
                                             const std::function<void(State&)>& visit) {
  std::vector<std::function<bool()>> checks;
  StateDict views;
  State lending = State::saving_to(views);
  lending.lasting_ = object;
  lending.checks_of_views_ = &checks;
  visit(lending);
  if (std::all_of(checks.begin(), checks.end(), [](const auto& check) { return check(); })) return target.merge(views);
  State copying = State::saving_to(target);
  visit(copying);
}

#endif

}  // namespace tenter
