// Turns a snapshot of checkpoint format 1 into today's form. That format spelt an entry's meaning into its key, and
// this is the only code that reads one out of a key. Releases 0.1.0 and 0.2.0 wrote it, so nothing here may change.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/snapshot.hpp"

#ifdef TENTER_CORE_BODIES

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "tenter/core/codec/field_codec.hpp"

namespace tenter::detail {
namespace format_1 {

inline bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

inline bool take_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

/// The owner, the field and the kind. A verdict's piece was a field of its own, and is filled in later.
TENTER_COLD inline Entry meaning_of(std::string_view key) {
  const EntryKind kind = take_suffix(key, "@setting") ? EntryKind::setting : EntryKind::state;
  const auto entry = [&](Owner owner, std::string_view piece, std::string_view field) {
    return Entry{owner, std::string(piece), std::string(field), kind};
  };
  if (!take_prefix(key, "tenter/")) return entry(Owner::model, "", key);
  if (key == "kernels") return entry(Owner::backend, "", key);
  if (take_prefix(key, "verdict/")) return entry(Owner::verdict, "", key);
  if (take_prefix(key, "position/epoch_random/")) {
    return {Owner::engine, "position/epoch_random", std::string(key), EntryKind::generator};
  }
  if (take_prefix(key, "run/settings/")) {
    const bool is_engines = key == "max_epoch" || key == "max_steps" || key == "threads";
    return entry(is_engines ? Owner::engine : Owner::backend, "", key);
  }
  if (take_prefix(key, "run/")) {
    const std::string_view field = key.substr(key.rfind('/') + 1);
    if (field == "program" || field == "start" || field == "base") {
      return entry(Owner::hyperparameter, key.substr(0, key.rfind('/')), field);
    }
    return entry(Owner::run, key.substr(0, key.find('/')), key.substr(key.find('/') + 1));
  }
  if (const std::size_t split = key.rfind("::"); split != std::string_view::npos && take_prefix(key, "hooks/")) {
    const std::string_view piece = key.substr(0, key.rfind("::"));
    std::string_view field = key.substr(piece.size() + 2);
    // The wrapper's period takes the place of the wrapped piece's, whose keys sort before it.
    const bool is_period = take_prefix(field, "cadence/") || take_prefix(field, "periodic_trigger/");
    Entry made = entry(is_period ? Owner::period : Owner::piece, piece, field);
    if (piece == "WeightAverage" && field.starts_with("average/")) made.kind = EntryKind::scored_weight;
    return made;
  }
  return entry(Owner::engine, "", key);
}

/// The mark of the field that `key` is, or is a part of. Waiting gradients and the sums of streaming metrics had none,
/// and were known by their names.
TENTER_COLD inline std::optional<ShareOut> share_out_of(std::string_view key, const StateDict& marks) {
  for (std::string_view field = key; !field.empty(); field = field.substr(0, field.rfind('/'))) {
    const auto mark = marks.find(std::string(field) + "@per_worker");
    if (mark != marks.end() && mark->second.has_value()) return decoded<ShareOut>(mark->second);
    if (field.find('/') == std::string_view::npos) break;
  }
  const bool is_partial_sum =
      key.ends_with("/accumulated") || key.ends_with("/tally") || key.find("/gradients/") != std::string_view::npos;
  return is_partial_sum && !key.starts_with("tenter/") ? std::optional(ShareOut::mean) : std::nullopt;
}

/// One worker's entries, while what has moved between owners since is put in its new place.
class Moves {
 public:
  explicit Moves(Entries& entries) : entries_(entries) {}

  TENTER_COLD void make_all() {
    move_verdict();
    std::set<std::string> pieces;
    for (const auto& [key, entry] : entries_) {
      if (entry.owner == Owner::piece) pieces.insert(entry.piece);
    }
    for (const std::string& piece : pieces) {
      move_stop(piece);
      move_handled_step(piece);
    }
    move_bases(pieces);
  }

 private:
  template <class T>
  std::optional<T> read(const Entry& wanted) const {
    const auto found = entries_.find(wanted.key());
    if (found == entries_.end() || !found->second.value.has_value()) return std::nullopt;
    return decoded<std::optional<T>>(found->second.value);
  }

  template <class T>
  std::optional<T> take(const Entry& wanted) {
    std::optional<T> value = read<T>(wanted);
    entries_.erase(wanted.key());
    return value;
  }

  template <class T>
  void put(Owner owner, const std::string& piece, const char* field, const T& value) {
    put_entry(entries_, {owner, piece, field, EntryKind::state, encode_field(value)});
  }

  void put_verdict(const std::string& piece, const std::string& who, const std::string& why) {
    put(Owner::verdict, piece, "who", who);
    put(Owner::verdict, piece, "why", why);
  }

  TENTER_COLD void move_verdict() {
    const auto piece = take<std::string>({Owner::verdict, "", "hook"});
    const auto who = take<std::string>({Owner::verdict, "", "who"});
    const auto why = take<std::string>({Owner::verdict, "", "why"});
    if (who) put_verdict(piece.value_or(""), *who, why.value_or(""));
  }

  /// `EarlyStopping` and `StopOnConvergence` kept verdicts of their own.
  TENTER_COLD void move_stop(const std::string& piece) {
    const std::string name = piece.substr(0, piece.find('('));
    const auto waited = read<std::int64_t>({Owner::piece, piece, "waited"});
    if (waited && entries_.contains(Entry{Owner::piece, piece, "best_step"}.key()) &&
        take<bool>({Owner::piece, piece, "stopped"}) == true) {
      put_verdict(piece, name, fmt::format("no gain for {} reading{}", *waited, *waited == 1 ? "" : "s"));
    }
    const auto small_changes = read<std::int64_t>({Owner::piece, piece, "small_changes"});
    const auto patience = read<std::string>({Owner::piece, piece, "patience", EntryKind::setting});
    if (small_changes && patience == std::to_string(*small_changes)) put_verdict(piece, name, "it has converged");
  }

  /// Hooks in TensorFlow's manner counted their period from before the run, and kept the step of the tick apart.
  TENTER_COLD void move_handled_step(const std::string& piece) {
    if (!entries_.contains(Entry{Owner::piece, piece, "handled_step"}.key())) return;
    const auto handled = take<std::int64_t>({Owner::piece, piece, "handled_step"});
    const bool is_due = take<bool>({Owner::piece, piece, "armed"}) == true;
    constexpr std::int64_t long_ago = -(std::int64_t{1} << 60U);
    if (handled || is_due) {
      put(Owner::period, piece, "last_step", handled);
      put(Owner::period, piece, "base_step", is_due ? long_ago : *handled);
    }
  }

  /// 0.1.0 kept the base with each of a parameter's setters, and nothing of what the program had given.
  TENTER_COLD void move_bases(const std::set<std::string>& pieces) {
    std::map<std::string, double> bases;
    std::set<std::string> replaced;  // by a schedule of values or a typed value, as opposed to multiplied
    for (const auto& [key, entry] : entries_) {
      const bool is_setter = entry.owner == Owner::piece && entry.piece.find("ParamSetter") != std::string::npos;
      if (!is_setter || !entry.field.ends_with("base") || entry.value.size() != 1) continue;
      const bool is_typed = entry.piece.starts_with("Human");
      const std::size_t first = entry.piece.find('(') + 1;
      const std::string name = is_typed ? entry.field.substr(0, entry.field.rfind('/'))
                                        : entry.piece.substr(first, entry.piece.find(',', first) - first);
      bases[name] = entry.value.scalar();
      if (is_typed) replaced.insert(name);
    }
    for (const auto& [name, base] : bases) {
      if (entries_.contains(Entry{Owner::hyperparameter, name, "start"}.key())) continue;
      for (const std::string& piece : pieces) {
        const bool sets_it = piece.find("(" + name + ",") != std::string::npos;
        if (sets_it && piece.find(",value)") != std::string::npos) replaced.insert(name);
      }
      put(Owner::hyperparameter, name, "start", base);
      put(Owner::hyperparameter, name, replaced.contains(name) ? "base" : "program", base);
    }
  }

  Entries& entries_;
};

/// A tensor without a value stands for an entry that the worker lacks.
TENTER_COLD inline Entries entries_of(const StateDict& tensors, const StateDict& marks) {
  Entries entries;
  for (const auto& [key, value] : tensors) {
    if (key.ends_with("@per_worker")) continue;
    Entry entry = meaning_of(key);
    entry.value = value;
    entry.per_worker = share_out_of(key, marks);
    put_entry(entries, std::move(entry));
  }
  return entries;
}

}  // namespace format_1

TENTER_COLD_BODY Snapshot upgrade(const StateDict& tensors) {
  constexpr std::int64_t most_workers = 1 << 20;
  std::int64_t count = 1;
  StateDict chiefs;
  std::map<std::string, StateDict> differences;  // by rank
  for (const auto& [name, value] : tensors) {
    std::string_view key = name;
    if (!format_1::take_prefix(key, "tenter/workers/")) {
      chiefs[name] = value;
    } else if (key == "count") {
      if (value.has_value()) count = decoded<std::int64_t>(value);
    } else {
      const bool is_absent = format_1::take_suffix(key, "@absent");
      const std::size_t slash = key.find('/');
      differences[std::string(key.substr(0, slash))][std::string(key.substr(slash + 1))] = is_absent ? Tensor() : value;
    }
  }
  if (count < 1 || count > most_workers) throw ValueError("the checkpoint is damaged: it counts {} workers", count);

  Snapshot snapshot{.chief = format_1::entries_of(chiefs, chiefs)};
  format_1::Moves(snapshot.chief).make_all();
  for (std::int64_t rank = 1; rank < count; ++rank) {
    Entries& entries = snapshot.others.emplace_back(format_1::entries_of(differences[std::to_string(rank)], chiefs));
    format_1::Moves(entries).make_all();
  }
  return snapshot;
}

}  // namespace tenter::detail

#endif
