// What pieces say about themselves, so that nobody has to guess it from their names.
#pragma once

#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "tenter/core/any_hook.hpp"

namespace tenter {
namespace detail {
class Engine;
}

/// `add_defaults` leaves out the piece whose role is taken.
enum class Role { saver, sink, guard, progress_bar, metric_table, signal_handler, weight_table, evaluator };

/// Where all pieces say `nothing_else`, a misspelt metric is an error before step one.
class Declarations {
 public:
  // In a piece's `declare`

  /// `kind` tells several of a role apart: a sink gives its format, such as "tensorboard", "jsonl" or "csv".
  void role(Role role, std::string_view kind = "") { add(entry_of(role), kind); }
  /// A watcher of that tag waits for it without a warning.
  void publishes(std::string_view tag) { add(own_tag, tag); }
  /// It only records under `tag` what a node gave in the training run. A watcher prefers a node of that name.
  void mirrors(std::string_view tag) { add(mirrored_tag, tag); }
  /// A higher value of that tag is the better one, so a watcher needs no `mode`.
  void rises(std::string_view tag) { add(rising_tag, tag); }
  /// `nothing_else(*this)`: it publishes no other tag. That does not speak for a subclass, which must say so again.
  template <class Piece>
  void nothing_else(const Piece& piece) {
    if (typeid(piece) == typeid(Piece)) vouched_for_ = &piece;
  }
  /// For a piece that holds another.
  void include(detail::AnyHook& piece);

  // What all the pieces have declared

  bool has_role(Role role, std::string_view kind = "") const { return has(entry_of(role), kind); }
  /// Of whatever kind.
  bool has_any(Role role) const;
  bool is_published(std::string_view tag) const { return has(own_tag, tag); }
  bool is_mirrored(std::string_view tag) const { return has(mirrored_tag, tag); }
  bool is_rising(std::string_view tag) const { return has(rising_tag, tag); }
  /// Published or mirrored.
  std::vector<std::string> tags() const;
  /// Whether there can be no other tag.
  bool complete() const { return complete_; }

 private:
  friend class detail::Engine;

  static constexpr int own_tag = -1;
  static constexpr int mirrored_tag = -2;
  static constexpr int rising_tag = -3;
  struct Entry {
    int what;
    std::string name;
  };

  static int entry_of(Role role) { return static_cast<int>(role); }
  void add(int what, std::string_view name);
  bool has(int what, std::string_view name) const;

  std::vector<Entry> entries_;
  const detail::AnyHook* vouched_for_ = nullptr;
  bool complete_ = true;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void Declarations::add(int what, std::string_view name) {
  entries_.push_back({what, std::string(name)});
}

TENTER_COLD_BODY void Declarations::include(detail::AnyHook& piece) {
  piece.declare(*this);
  complete_ = complete_ && vouched_for_ == &piece;
}

TENTER_COLD_BODY bool Declarations::has(int what, std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.what == what && entry.name == name) return true;
  }
  return false;
}

TENTER_COLD_BODY bool Declarations::has_any(Role role) const {
  for (const Entry& entry : entries_) {
    if (entry.what == entry_of(role)) return true;
  }
  return false;
}

TENTER_COLD_BODY std::vector<std::string> Declarations::tags() const {
  std::vector<std::string> tags;
  for (const Entry& entry : entries_) {
    if (entry.what == own_tag || entry.what == mirrored_tag) tags.push_back(entry.name);
  }
  return tags;
}

#endif

}  // namespace tenter
