// Turns a job's snapshot into one worker's entries, also where the job had another number of workers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/state.hpp"

namespace tenter::detail {

class Handover {
 public:
  /// What this worker has before anything is restored.
  struct Program {
    /// The marks of the model's fields and the hooks'.
    const Recording& recording;
    StateDict weights{};
    StateDict generators{};
    StateDict chiefs_generators{};
    std::set<std::string_view> hooks{};
  };

  explicit Handover(Snapshot job) : entries_(std::move(job.chief)), others_(std::move(job.others)) {}

  int saved_workers() const { return static_cast<int>(others_.size()) + 1; }

  /// For a job of as many workers.
  Entries own_part(int rank) {
    Entries own = rank == 0 ? Entries() : std::move(others_[static_cast<std::size_t>(rank - 1)]);
    own.merge(entries_);
    std::erase_if(own, [](const auto& each) { return !each.second.value.has_value(); });
    return own;
  }

  /// For a job of another number. Throws `ValueError` with the names of what cannot be shared out.
  Entries shared_out(int rank, int workers, const Program& program) {
    Entries differing;
    for (const Entries& entries : others_) differing.insert(entries.begin(), entries.end());
    Entries all = entries_;
    all.insert(differing.begin(), differing.end());
    std::vector<std::string> refused;
    for (const auto& [key, entry] : all) {
      if (share_out(key, entry, differing.contains(key), rank, program)) continue;
      refused.push_back(entry.piece.empty() ? entry.field : entry.piece + "::" + entry.field);
    }
    if (refused.empty()) return std::move(entries_);
    throw ValueError(
        "the checkpoint was written by {} worker{}, but this run has {}, and {} is each worker's own; go back to that "
        "number, or say how to share it out, as in state.per_worker(name, field, ShareOut::mean)",
        saved_workers(), saved_workers() == 1 ? "" : "s", workers, list(refused));
  }

  /// After `shared_out`: a line for the log.
  std::string remark(int workers) const {
    return fmt::format(
        "the checkpoint was written by {} worker{}, and this run has {}; from here on, bits may differ from an "
        "unbroken run's{}",
        saved_workers(), saved_workers() == 1 ? "" : "s", workers,
        chiefs_weights_.empty() ? "" : fmt::format("; all take the chief's {}", list(chiefs_weights_)));
  }

 private:
  static std::string list(const std::vector<std::string>& names) {
    constexpr std::size_t most = 5;
    std::string text;
    for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
      text += fmt::format("{}'{}'", i > 0 ? ", " : "", names[i]);
    }
    return names.size() > most ? fmt::format("{} and {} more", text, names.size() - most) : text;
  }

  /// Leaves the value for worker `rank` in `entries_`. False if there is none to give.
  bool share_out(const std::string& key, const Entry& entry, bool differs, int rank, const Program& program) {
    if (entry.kind == EntryKind::identity) {
      if (differs || rank > 0) entries_.erase(key);  // what belongs to one worker cannot be compared
      return true;
    }
    if (entry.kind == EntryKind::setting) return true;
    if (entry.owner == Owner::piece && !program.hooks.contains(entry.piece)) return true;
    // The program's mark goes first, so that adding one lifts a refusal.
    const std::optional<ShareOut> programs_mark = program.recording.mark_of(key);
    if (const std::optional<ShareOut> mark = programs_mark ? programs_mark : entry.per_worker) {
      return follow_mark(*mark, key, entry, differs);
    }
    const bool may_be_generator = entry.owner == Owner::model || entry.kind == EntryKind::generator;
    if (may_be_generator && program.generators.contains(entry.field)) {
      return share_generator(key, entry, differs, rank, program);
    }
    if (!differs) return true;
    if (entry.owner == Owner::model && program.weights.contains(key)) {
      chiefs_weights_.push_back(key);
      return true;
    }
    if (entry.owner == Owner::verdict) entries_.emplace(key, entry);
    return entry.owner != Owner::model && entry.owner != Owner::piece;  // in the engine's matters the chief decides
  }

  bool follow_mark(ShareOut mark, const std::string& key, const Entry& entry, bool differs) {
    if (mark == ShareOut::restart) entries_.erase(key);
    if (mark == ShareOut::mean && differs) return take_mean(key, entry);
    return mark != ShareOut::refuse;
  }

  bool share_generator(const std::string& key, Entry entry, bool differs, int rank, const Program& program) {
    const Tensor& own = program.generators.at(entry.field);
    const auto chiefs = program.chiefs_generators.find(entry.field);
    const bool seeded_apart = chiefs == program.chiefs_generators.end() || chiefs->second != own;
    // An engine is stored as bytes. Anything else of that scope, such as an order of examples, fits only its shard.
    if (own.dtype() != DType::uint8) return !differs && !seeded_apart;
    if (rank < saved_workers()) {
      entry.value = value_on(rank, key);
    } else {
      entry.value = seeded_apart ? own.owned() : Tensor();
    }
    if (entry.value.has_value()) put_entry(entries_, std::move(entry));
    return true;
  }

  /// No value if that worker had none.
  Tensor value_on(int rank, const std::string& key) const {
    const bool differs = rank > 0 && others_[static_cast<std::size_t>(rank - 1)].contains(key);
    const Entries& holder = differs ? others_[static_cast<std::size_t>(rank - 1)] : entries_;
    return holder.contains(key) ? holder.at(key).value : Tensor();
  }

  /// A worker that has no such entry, as for a parameter that its batches did not reach, counts as zero.
  bool take_mean(const std::string& key, Entry entry) {
    std::vector<Tensor> all;
    for (int rank = 0; rank < saved_workers(); ++rank) {
      if (Tensor value = value_on(rank, key); value.has_value()) all.push_back(std::move(value));
    }
    if (all.empty() || !is_floating(all[0].dtype())) return false;
    for (const Tensor& each : all) {
      if (each.dtype() != all[0].dtype() || each.shape() != all[0].shape()) return false;
    }
    Tensor mean(all[0].dtype(), all[0].shape());
    const auto fill = [&]<class T>(std::span<T> values) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        double sum = 0;
        for (const Tensor& each : all) sum += each.values<T>()[i];
        values[i] = static_cast<T>(sum / saved_workers());
      }
    };
    mean.dtype() == DType::float32 ? fill(mean.mutable_values<float>()) : fill(mean.mutable_values<double>());
    entry.value = std::move(mean);
    put_entry(entries_, std::move(entry));
    return true;
  }

  /// The chief's, which become this worker's.
  Entries entries_;
  std::vector<Entries> others_;
  /// The weights that differed, such as batch norm's running statistics.
  std::vector<std::string> chiefs_weights_;
};

}  // namespace tenter::detail
