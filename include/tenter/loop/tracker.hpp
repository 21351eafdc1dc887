// The user's objects that a `Loop` saves and restores.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/state.hpp"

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
  /// The entries are bytes in which no NaN would show, so a guard does not ask for them.
  bool opaque = false;
};

namespace detail {

class TrackerList {
 public:
  void add(std::string name, Tracker tracker);
  void save(StateDict& state, StateScope scope) const;
  void load(const StateDict& state, StateScope scope) const;
  /// The entries of all but the opaque ones.
  StateDict numbers() const;
  /// Puts the generators back, and ends each object's own scope, when released.
  std::shared_ptr<void> evaluation_scope() const;

 private:
  template <class Function>
  void each(StateScope scope, Function function) const {
    for (const auto& [name, tracker] : trackers_) {
      try {
        if (scope == StateScope::all || scope == tracker.scope) function(tracker);
      } catch (Error& error) {
        error.locate("the tracked object '" + name + "'");
        throw;
      }
    }
  }

  std::vector<std::pair<std::string, Tracker>> trackers_;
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

TENTER_BODY StateDict TrackerList::numbers() const {
  StateDict state;
  each(StateScope::all, [&](const Tracker& tracker) {
    if (!tracker.opaque) tracker.save(state);
  });
  return state;
}

TENTER_BODY void TrackerList::load(const StateDict& state, StateScope scope) const {
  each(scope, [&](const Tracker& tracker) {
    if (tracker.check) tracker.check(state);
  });
  each(scope, [&](const Tracker& tracker) { tracker.load(state); });
}

TENTER_BODY std::shared_ptr<void> TrackerList::evaluation_scope() const {
  struct Scope {
    const TrackerList& list;
    StateDict generators{};
    std::vector<std::shared_ptr<void>> parts{};
    explicit Scope(const TrackerList& list) : list(list) {
      list.save(generators, StateScope::random);
      for (auto& [name, tensor] : generators) tensor = tensor.owned();
    }
    Scope(const Scope&) = delete;
    ~Scope() {
      while (!parts.empty()) parts.pop_back();
      list.load(generators, StateScope::random);
    }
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
