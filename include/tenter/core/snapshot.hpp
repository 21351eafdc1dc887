// What a checkpoint holds: entries, each with its owner and its kind, and the manifest in which those are stored.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/core/state_dict.hpp"

namespace tenter {

/// Who wrote an entry, and gets it back. Manifests store the names of these, and of `EntryKind`.
enum class Owner {
  model,           ///< the backend's `save`: variables and tracked objects, under their own names
  backend,         ///< the backend's `state`: what it knows beside the model, such as a graph's kernels
  engine,          ///< the step, the position in the epoch, and the newest metrics
  piece,           ///< a hook's `state`, and its factors of hyperparameters
  period,          ///< when a hook last ticked
  verdict,         ///< a stop for good, by a hook or by the caller
  hyperparameter,  ///< a row of the table in core/hyperparameters.hpp
  run,             ///< fields of `State::of_run`, which stay when the piece that wrote them is gone
};

/// What a relaunch does with an entry.
enum class EntryKind {
  state,          ///< restores it
  weight,         ///< restores it; prediction needs it
  generator,      ///< restores it; it decides random numbers or the order of an epoch
  setting,        ///< compares it with the program's, which wins
  identity,       ///< compares it with the program's, and refuses to resume if they differ
  scored_weight,  ///< restores it; a hook has it scored in place of the weight that its field names after the first '/'
};

struct Entry {
  Owner owner = Owner::model;
  /// Which one of that owner: a hook's `state_key()`, or the name of a hyperparameter or of the run's fields.
  std::string piece{};
  std::string field{};
  EntryKind kind = EntryKind::state;
  /// Settings are text.
  Tensor value{};
  /// Set if the entry is each worker's own.
  std::optional<ShareOut> per_worker{};

  /// A name that no other entry has. For the model's tensors it is `field`, and all others start with "tenter/".
  /// Nothing reads a meaning out of it.
  std::string key() const;
  /// Whether it is one of the tensors that the backend saves and loads.
  bool is_of_model() const {
    return owner == Owner::model && kind != EntryKind::setting && kind != EntryKind::identity;
  }
};

/// By key.
using Entries = std::map<std::string, Entry, std::less<>>;

/// The state of a whole job. Hooks and files see it as plain tensors, of which one is the manifest.
struct Snapshot {
  /// Takes what a hook's `save` event or `read_checkpoint` gives, as written by this release or any earlier one.
  static Snapshot from_tensors(const StateDict& tensors);
  StateDict to_tensors() const;
  std::int64_t step() const;
  /// Whether it has come from `as_branch`.
  bool is_branch() const;

  Entries chief{};
  /// For workers 1, 2...: the entries that differ from the chief's. One without a value is an entry that the worker
  /// lacks.
  std::vector<Entries> others{};
};

/// For a hook's `restore`: the same checkpoint, as the start of a new run. The engine then lists what differs in place
/// of refusing it, and restores what fits.
StateDict as_branch(const StateDict& checkpoint);

/// For a hook's `restore`. If this gives a step, the checkpoint is amid an epoch of the user's own loop whose code must
/// run again on the model of the checkpoint of that step. `with_epoch_opening` joins the two.
std::optional<std::int64_t> step_of_epoch_opening(const StateDict& checkpoint);
StateDict with_epoch_opening(const StateDict& checkpoint, const StateDict& opening);

/// The model's own tensors among those of a checkpoint.
StateDict model_part(const StateDict& checkpoint);

namespace detail {

inline constexpr std::string_view reserved_prefix = "tenter/";
inline constexpr std::string_view manifest_key = "tenter/manifest";

/// What the keys of an owner's fields start with.
std::string key_prefix(Owner owner, std::string_view piece);
/// Replaces any entry of the same key.
void put_entry(Entries& entries, Entry entry);
StateDict values_of(const Entries& entries);
/// In core/upgrade.hpp.
Snapshot upgrade(const StateDict& format_1);

}  // namespace detail
}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <iomanip>
#include <sstream>

#include "tenter/core/codec/field_codec.hpp"

namespace tenter {
namespace detail {

TENTER_COLD_BODY std::string key_prefix(Owner owner, std::string_view piece) {
  switch (owner) {
    case Owner::model:
      return "";
    case Owner::backend:
      return "tenter/backend/";
    case Owner::engine:
      return fmt::format("tenter/{}{}", piece, piece.empty() ? "" : "/");
    case Owner::piece:
      return fmt::format("tenter/hooks/{}::", piece);
    case Owner::period:
      return fmt::format("tenter/periods/{}::", piece);
    case Owner::verdict:
      return fmt::format("tenter/verdicts/{}::", piece);
    case Owner::hyperparameter:
      return fmt::format("tenter/hyperparameters/{}::", piece);
    default:
      return fmt::format("tenter/run/{}/", piece);
  }
}

TENTER_COLD_BODY void put_entry(Entries& entries, Entry entry) {
  Entry& place = entries[entry.key()];
  place = std::move(entry);
}

TENTER_COLD_BODY StateDict values_of(const Entries& entries) {
  StateDict values;
  for (const auto& [key, entry] : entries) values.emplace_hint(values.end(), key, entry.value);
  return values;
}

/// The manifest is text. Its first line is "workers N". Each further line describes one entry:
///
///     WORKER OWNER KIND SHARE_OUT "PIECE" "FIELD" "NAME OF THE TENSOR"
///
/// SHARE_OUT is "-" unless the entry is each worker's own. The name is empty for an entry that the worker lacks. Within
/// quotes, a backslash goes before a quote or a backslash.
class Manifest {
 public:
  static void write_line(std::ostream& text, std::size_t worker, const Entry& entry, const std::string& name) {
    text << worker << ' ' << owners[static_cast<int>(entry.owner)] << ' ' << kinds[static_cast<int>(entry.kind)] << ' '
         << (entry.per_worker ? share_outs[static_cast<int>(*entry.per_worker)] : "-") << ' '
         << std::quoted(entry.piece) << ' ' << std::quoted(entry.field) << ' ' << std::quoted(name) << '\n';
  }

  static Snapshot read(const std::string& manifest, const StateDict& tensors) {
    constexpr std::size_t most_workers = 1U << 20U;
    std::istringstream text(manifest);
    text.imbue(std::locale::classic());
    std::string word;
    std::size_t workers = 0;
    if (!(text >> word >> workers) || word != "workers" || workers < 1 || workers > most_workers) refuse();
    Snapshot snapshot{.others = std::vector<Entries>(workers - 1)};
    for (std::size_t worker = 0; text >> worker;) {
      Entry entry{.owner = read_name<Owner>(text, owners)};
      entry.kind = read_name<EntryKind>(text, kinds);
      if ((text >> std::ws).peek() == '-') {
        text.get();
      } else {
        entry.per_worker = read_name<ShareOut>(text, share_outs);
      }
      std::string name;
      text >> std::quoted(entry.piece) >> std::quoted(entry.field) >> std::quoted(name);
      if (!text || worker >= workers) refuse();
      if (const auto found = tensors.find(name); found != tensors.end()) {
        entry.value = found->second;
      } else if (!name.empty()) {
        throw DataLossError("the checkpoint lacks '{}', which its manifest lists", name);
      }
      put_entry(worker == 0 ? snapshot.chief : snapshot.others[worker - 1], std::move(entry));
    }
    if (!text.eof()) refuse();
    return snapshot;
  }

 private:
  static constexpr const char* owners[] = {"model",  "backend", "engine",         "piece",
                                           "period", "verdict", "hyperparameter", "run"};
  static constexpr const char* kinds[] = {"state", "weight", "generator", "setting", "identity", "scored_weight"};
  static constexpr const char* share_outs[] = {"refuse", "chief", "mean", "restart"};

  [[noreturn]] static void refuse() { throw DataLossError("the checkpoint's manifest is damaged"); }

  template <class Enum>
  static Enum read_name(std::istream& text, std::span<const char* const> names) {
    std::string word;
    text >> word;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (word == names[i]) return static_cast<Enum>(i);
    }
    refuse();
  }
};

}  // namespace detail

TENTER_COLD_BODY std::string Entry::key() const {
  const char* suffix = kind == EntryKind::setting ? "@setting" : kind == EntryKind::identity ? "@identity" : "";
  const bool is_about_the_model = owner == Owner::model && !is_of_model();
  return (is_about_the_model ? "tenter/model/" : detail::key_prefix(owner, piece)) + field + suffix;
}

TENTER_COLD_BODY StateDict Snapshot::to_tensors() const {
  StateDict tensors;
  std::ostringstream manifest;
  manifest.imbue(std::locale::classic());
  manifest << "workers " << others.size() + 1 << '\n';
  for (std::size_t worker = 0; worker <= others.size(); ++worker) {
    for (const auto& [key, entry] : worker == 0 ? chief : others[worker - 1]) {
      std::string name;
      if (entry.value.has_value()) {
        name = worker == 0 ? key : fmt::format("tenter/workers/{}/{}", worker, key);
        tensors[name] = entry.value;
      }
      detail::Manifest::write_line(manifest, worker, entry, name);
    }
  }
  tensors[std::string(detail::manifest_key)] = detail::encode_field(manifest.str());
  return tensors;
}

TENTER_COLD_BODY Snapshot Snapshot::from_tensors(const StateDict& tensors) {
  const auto manifest = tensors.find(detail::manifest_key);
  if (manifest == tensors.end()) return detail::upgrade(tensors);
  return detail::Manifest::read(detail::decoded<std::string>(manifest->second), tensors);
}

TENTER_COLD_BODY std::int64_t Snapshot::step() const {
  const auto found = chief.find(Entry{Owner::engine, "", "step"}.key());
  if (found == chief.end()) throw ValueError("cannot resume from weights alone: there is no 'tenter/step'");
  return detail::decoded<std::int64_t>(found->second.value);
}

TENTER_COLD_BODY bool Snapshot::is_branch() const { return chief.contains(Entry{Owner::engine, "", "branch"}.key()); }

TENTER_COLD_BODY StateDict as_branch(const StateDict& checkpoint) {
  Snapshot snapshot = Snapshot::from_tensors(checkpoint);
  detail::put_entry(snapshot.chief, {Owner::engine, "", "branch", EntryKind::state, true});
  return snapshot.to_tensors();
}

TENTER_COLD_BODY std::optional<std::int64_t> step_of_epoch_opening(const StateDict& checkpoint) {
  const auto found = checkpoint.find(Entry{Owner::engine, "", "opening/step"}.key());
  return found == checkpoint.end() ? std::nullopt : detail::decoded<std::optional<std::int64_t>>(found->second);
}

TENTER_COLD_BODY StateDict with_epoch_opening(const StateDict& checkpoint, const StateDict& opening) {
  Snapshot joined = Snapshot::from_tensors(checkpoint);
  const Snapshot before = Snapshot::from_tensors(opening);
  // Steps that only accumulate may have had the file of that step replaced from within the epoch.
  const auto is_open = before.chief.find(Entry{Owner::engine, "", "position/epoch_open"}.key());
  if (is_open == before.chief.end() || is_open->second.value.scalar() != 0 ||
      before.others.size() != joined.others.size())
    return checkpoint;
  for (std::size_t worker = 0; worker <= joined.others.size(); ++worker) {
    for (const auto& [key, entry] : worker == 0 ? before.chief : before.others[worker - 1]) {
      if (!entry.is_of_model()) continue;
      detail::put_entry(worker == 0 ? joined.chief : joined.others[worker - 1],
                        {Owner::engine, "", "opening/state/" + key, EntryKind::state, entry.value});
    }
  }
  return joined.to_tensors();
}

TENTER_COLD_BODY StateDict model_part(const StateDict& checkpoint) {
  StateDict tensors;
  for (auto& [key, entry] : Snapshot::from_tensors(checkpoint).chief) {
    if (entry.is_of_model()) tensors[key] = std::move(entry.value);
  }
  return tensors;
}

}  // namespace tenter

#include "tenter/core/upgrade.hpp"

#endif
