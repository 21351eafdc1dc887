// The user's objects that a `Loop` saves and restores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/model_identity.hpp"
#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/non_finite.hpp"
#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/core/state.hpp"
#include "tenter/os/c_random.hpp"

namespace tenter {

/// How to save and restore one object. The `track` functions build these for common types.
struct Tracker {
  /// Adds the object's entries, which may borrow its memory.
  std::function<void(StateDict&)> save{};
  std::function<void(const StateDict&)> load{};
  /// The narrowest scope that the object is part of.
  StateScope scope = StateScope::all;
  /// Optional: throws if `load` would. Every object is checked before any is loaded.
  std::function<void(const StateDict&)> check{};
  /// Optional: switches the object to evaluation until the result is released.
  std::function<std::shared_ptr<void>()> evaluation_scope{};
  /// Optional: the names of the entries, so that a clash is reported at once and not by the first save.
  std::vector<std::string> entries{};
  /// A guard does not ask for the entries: they are bytes in which no NaN would show, or a NaN does no harm in them.
  bool opaque = false;
  /// Optional: called whenever a session opens, before anything is restored.
  std::function<void()> open{};
  /// Optional: gives the object's settings, its identity and its marks as each worker's own, under the entries' names.
  std::function<void(State&)> mark{};
  /// The user has not said whether these numbers are weights, and their type does not tell.
  bool may_be_weights = false;
  /// It is a whole model, such as a libtorch module. Then whatever else `may_be_weights` is none.
  bool is_model = false;
  /// An optimizer trains these numbers, though they are not tracked as weights.
  bool is_trained = false;
};

namespace detail {

/// `rand()` belongs to the process, so it is saved and restored only while `is_in_session`.
Tracker c_random_tracker(const std::string& name, const bool& is_in_session);

class TrackerList {
 public:
  void add(std::string name, Tracker tracker);
  std::size_t size() const { return trackers_.size(); }
  /// Of the weights, as the first `open` found them.
  std::string starting_shapes() const;
  void save(StateDict& state, StateScope scope) const;
  void load(const StateDict& state, StateScope scope) const;
  /// The objects of `scope` that have any of these entries.
  StatePart part_with(const std::set<std::string>& entries, StateScope scope) const;
  /// For a branch. It passes over each object that cannot take its entries, but for weights.
  void load_what_fits(const StateDict& state);
  /// The first call notes what the program starts with.
  void open();
  void visit(State& state);
  /// The entries that must stay finite.
  StateDict trained_state() const;
  /// The names of the objects that may be weights, though they are not saved as such.
  std::vector<std::string> possible_weights() const;

  /// Puts the generators back, and ends each object's own scope, when released.
  std::shared_ptr<void> evaluation_scope() const;

 private:
  bool is_in(StateScope scope, std::size_t number) const {
    return scope == StateScope::all || scope == trackers_[number].second.scope;
  }

  template <class Function>
  void each(StateScope scope, Function function) const {
    for (std::size_t i = 0; i < trackers_.size(); ++i) {
      if (is_in(scope, i)) with(i, function);
    }
  }

  template <class Function>
  void with(std::size_t number, const Function& function) const {
    try {
      function(trackers_[number].second);
    } catch (Error& error) {
      error.locate("the tracked object '" + trackers_[number].first + "'");
      throw;
    }
  }

  void note_start(const std::string& name, const Tracker& tracker);

  std::vector<std::pair<std::string, Tracker>> trackers_;
  /// How many of them `open` has seen, and what it found.
  std::size_t opened_ = 0;
  std::map<std::string, std::string> first_weights_;
  std::map<std::string, std::string> first_shapes_;
  /// Of the generators and the data that they shuffle.
  std::map<std::string, std::uint64_t> first_digests_;
  std::set<std::string, std::less<>> not_finite_at_first_;
  /// While a branch is being restored: what the program has given those.
  StateDict programs_randomness_;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void TrackerList::add(std::string name, Tracker tracker) {
  if (!tracker.save || !tracker.load) throw ValueError("tracking '{}' needs both a save and a load function", name);
  const std::set<std::string_view> entries(tracker.entries.begin(), tracker.entries.end());
  for (const auto& [other_name, other] : trackers_) {
    if (other_name == name) throw ValueError("'{}' is tracked already", name);
    for (const auto& entry : other.entries) {
      if (!entries.contains(entry)) continue;
      throw ValueError("'{}' and '{}' both have an entry '{}'; give one a prefix", other_name, name, entry);
    }
  }
  trackers_.emplace_back(std::move(name), std::move(tracker));
}

TENTER_BODY void TrackerList::save(StateDict& state, StateScope scope) const {
  each(scope, [&](const Tracker& tracker) {
    StateDict own;
    tracker.save(own);
    state.merge(own);
    if (!own.empty()) throw ValueError("the entry '{}' belongs to another object too", own.begin()->first);
  });
}

TENTER_COLD_BODY StatePart TrackerList::part_with(const std::set<std::string>& entries, StateScope scope) const {
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < trackers_.size(); ++i) {
    if (!is_in(scope, i)) continue;
    StateDict own;
    with(i, [&](const Tracker& tracker) { tracker.save(own); });
    bool has_any = false;
    for (const auto& entry : own) has_any = has_any || entries.contains(entry.first);
    if (has_any) owners.push_back(i);
  }
  const auto save = [this, owners](StateDict& state) {
    for (const std::size_t owner : owners) with(owner, [&](const Tracker& tracker) { tracker.save(state); });
  };
  const auto load = [this, owners](const StateDict& state) {
    for (const std::size_t owner : owners) {
      with(owner, [&](const Tracker& tracker) {
        if (tracker.check) tracker.check(state);
        tracker.load(state);
      });
    }
  };
  return {save, load};
}

TENTER_COLD_BODY void TrackerList::open() {
  each(StateScope::all, [](const Tracker& tracker) {
    if (tracker.open) tracker.open();
  });
  for (; opened_ < trackers_.size(); ++opened_) {
    const auto& [name, tracker] = trackers_[opened_];
    if (!tracker.opaque || tracker.scope == StateScope::weights) note_start(name, tracker);
  }
}

TENTER_COLD_BODY void TrackerList::note_start(const std::string& name, const Tracker& tracker) {
  StateDict entries;
  tracker.save(entries);
  if (tracker.scope == StateScope::random) first_digests_[name] = digest_of_all(entries);
  for (const auto& [entry, value] : entries) {
    const std::string shape = shape_text(value);

    if (tracker.scope == StateScope::weights) {
      first_weights_[entry] = shape;
      continue;
    }
    if (!shape.empty() && value.shape().rank() > 0) first_shapes_[entry] = shape;
    if (!device_elements(value) && !all_finite(value)) not_finite_at_first_.insert(entry);
  }
}

TENTER_COLD_BODY std::string TrackerList::starting_shapes() const {
  std::string list;
  for (const auto& [name, shape] : first_weights_)
    list += fmt::format("{}'{}' {}", list.empty() ? "" : "; ", name, shape);
  return list;
}

TENTER_COLD_BODY Tracker c_random_tracker(const std::string& name, const bool& is_in_session) {
  Tracker tracker{.scope = StateScope::random, .opaque = true};
  tracker.save = [name, &is_in_session](StateDict& state) {
    if (is_in_session) state[name] = encode_field(c_random_state());
  };
  tracker.load = [name, &is_in_session](const StateDict& state) {
    const auto saved = state.find(name);
    if (is_in_session && saved != state.end()) set_c_random_state(decoded<std::string>(saved->second));
  };
  return tracker;
}

TENTER_COLD_BODY void TrackerList::visit(State& state) {
  for (const auto& [name, tracker] : trackers_) {
    const auto first = first_digests_.find(name);
    if (first == first_digests_.end()) continue;
    std::uint64_t digest = first->second;
    state("first/" + name, digest);
    // A branch with another seed or other data must not get the old ones back.
    if (digest != first->second && !programs_randomness_.empty()) tracker.load(programs_randomness_);
  }
  programs_randomness_.clear();
  if (state.restoring()) return;

  State model = state.of_model();
  model.identity(list_of_weights, starting_shapes());

  for (const auto& [name, shape] : first_shapes_)
    state.identity(fmt::format("the starting shape of '{}'", name), shape);
  std::set<std::string> objects;
  for (const auto& [name, tracker] : trackers_) {
    // What `track` adds beside an object, under "name/...", may change with tenter.
    if (!tracker.opaque && !objects.contains(name.substr(0, name.rfind('/')))) objects.insert(name);
  }
  std::string names;
  for (const std::string& name : objects) names += fmt::format("{}'{}'", names.empty() ? "" : "; ", name);
  state.identity("the list of tracked objects", names);
  each(StateScope::all, [&](const Tracker& tracker) {
    if (tracker.mark) tracker.mark(model);
  });
}

/// A score that is NaN until it is known, or a log of such scores, is no divergence. So beside weights only an
/// optimizer's state counts: arrays that are finite at first, and that the user has put in `StateScope::all`.
TENTER_BODY StateDict TrackerList::trained_state() const {
  StateDict state;
  save(state, StateScope::weights);
  const bool has_weights = !state.empty();
  each(StateScope::all, [&](const Tracker& tracker) {
    if (tracker.opaque || tracker.scope != StateScope::all || (has_weights && tracker.may_be_weights)) return;
    StateDict own;
    tracker.save(own);
    for (auto& [name, value] : own) {
      if (has_weights && (value.shape().rank() == 0 || not_finite_at_first_.contains(name))) continue;
      state[name] = std::move(value);
    }
  });
  return state;
}

TENTER_COLD_BODY std::vector<std::string> TrackerList::possible_weights() const {
  bool has_model = false;
  for (const auto& [name, tracker] : trackers_) has_model = has_model || tracker.is_model;
  std::vector<std::string> names;
  for (const auto& [name, tracker] : trackers_) {
    if (!tracker.is_trained && (!tracker.may_be_weights || has_model)) continue;
    StateDict own;
    tracker.save(own);
    bool has_numbers = false;
    for (const auto& [entry, value] : own) has_numbers = has_numbers || is_floating(value.dtype());
    if (has_numbers) names.push_back(name);
  }
  return names;
}

TENTER_COLD_BODY void TrackerList::load_what_fits(const StateDict& state) {
  save(programs_randomness_, StateScope::random);
  programs_randomness_ = owned(std::move(programs_randomness_));
  each(StateScope::all, [&](const Tracker& tracker) {
    try {
      if (tracker.check) tracker.check(state);
    } catch (const ValueError&) {
      if (tracker.scope == StateScope::weights) throw;
      return;
    }
    tracker.load(state);
  });
}

TENTER_BODY void TrackerList::load(const StateDict& state, StateScope scope) const {
  each(scope, [&](const Tracker& tracker) {
    if (tracker.check) tracker.check(state);
  });
  each(scope, [&](const Tracker& tracker) { tracker.load(state); });
}

TENTER_BODY std::shared_ptr<void> TrackerList::evaluation_scope() const {
  struct Scope {
    explicit Scope(const TrackerList& list) : generators(list, StateScope::random) {}
    Scope(const Scope&) = delete;
    ~Scope() {
      while (!parts.empty()) parts.pop_back();
    }

    PutBackLater<const TrackerList> generators;
    std::vector<std::shared_ptr<void>> parts{};
  };
  auto scope = std::make_shared<Scope>(*this);

  for (const auto& [name, tracker] : trackers_) {
    if (tracker.evaluation_scope) scope->parts.push_back(tracker.evaluation_scope());
  }
  return scope;
}

#endif

}  // namespace detail
}  // namespace tenter
