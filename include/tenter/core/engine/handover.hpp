// Turns a job's snapshot into one worker's, also where the job had another number of workers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/state.hpp"

namespace tenter::detail {

/// A job's snapshot is the chief's, and for each other worker the entries that differ from it.
class Handover {
 public:
  /// What this worker has before anything is restored.
  struct Program {
    /// The model's and the hooks'.
    StateDict state{};
    StateDict weights{};
    StateDict generators{};
    StateDict chiefs_generators{};
    std::set<std::string_view> hooks{};
  };

  explicit Handover(StateDict job) : chiefs_(std::move(job)) {
    State fields = State::restoring_from(chiefs_);
    int count = 1;
    fields(worker_count_key, count);
    if (count < 1 || count > most_workers) throw ValueError("the checkpoint is damaged: it counts {} workers", count);
    differences_.resize(static_cast<std::size_t>(count));
    auto entry = chiefs_.lower_bound(workers_prefix);
    while (entry != chiefs_.end() && entry->first.starts_with(workers_prefix)) {
      auto node = chiefs_.extract(entry++);
      std::size_t rank = 0;
      std::size_t at = workers_prefix.size();
      for (; node.key()[at] >= '0' && node.key()[at] <= '9'; ++at) rank = rank * 10 + (node.key()[at] - '0');
      if (node.key()[at] == '/' && rank < differences_.size()) {
        std::string key = node.key().substr(at + 1);
        const bool is_absent = key.ends_with(absent_suffix);
        if (is_absent) key.resize(key.size() - absent_suffix.size());
        differences_[rank][key] = is_absent ? Tensor() : std::move(node.mapped());
      }
    }
  }

  int saved_workers() const { return static_cast<int>(differences_.size()); }

  /// For a job of as many workers.
  StateDict own_part(int rank) {
    StateDict own = std::move(differences_[static_cast<std::size_t>(rank)]);
    own.merge(chiefs_);
    std::erase_if(own, [](const auto& entry) { return !entry.second.has_value(); });
    return own;
  }

  /// For a job of another number. Throws `ValueError` with the names of what cannot be shared out.
  StateDict shared_out(int rank, int workers, const Program& program) {
    std::set<std::string> differing;
    for (const StateDict& entries : differences_) {
      for (const auto& [key, tensor] : entries) differing.insert(key);
    }
    std::set<std::string> keys = differing;
    for (const auto& [key, tensor] : chiefs_) keys.insert(key);

    std::vector<std::string> refused;
    for (const std::string& key : keys) {
      if (!share_out(key, differing.contains(key), rank, program)) refused.push_back(key);
    }
    if (refused.empty()) return std::move(chiefs_);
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
  static constexpr int most_workers = 1 << 20;

  static std::string list(const std::vector<std::string>& keys) {
    constexpr std::size_t most = 5;
    std::string text;
    for (std::size_t i = 0; i < std::min(keys.size(), most); ++i) {
      const std::size_t skip = keys[i].starts_with(hooks_prefix) ? hooks_prefix.size() : 0;
      text += fmt::format("{}'{}'", i > 0 ? ", " : "", keys[i].substr(skip));
    }
    return keys.size() > most ? fmt::format("{} and {} more", text, keys.size() - most) : text;
  }

  /// The mark of the field that `key` is, or is a part of.
  static std::optional<ShareOut> mark_in(const StateDict& state, std::string key) {
    for (;; key.resize(key.rfind('/'))) {
      std::optional<ShareOut> mark;
      State::restoring_from(state)(key + std::string(per_worker_suffix), mark);
      if (mark || key.find('/') == std::string::npos) return mark;
    }
  }

  /// Gradients that wait for an update, and the sums of streaming metrics, under the names that they were released
  /// with.
  static bool is_partial_sum(std::string_view key) {
    return !key.starts_with(loop_prefix) && (key.ends_with("/accumulated") || key.ends_with("/tally") ||
                                             key.find("/gradients/") != std::string_view::npos);
  }

  /// Leaves the value for worker `rank` in `chiefs_`. False if there is none to give.
  bool share_out(const std::string& key, bool differs, int rank, const Program& program) {
    if (key.ends_with(setting_suffix) || key.ends_with(per_worker_suffix)) return true;
    if (key.starts_with(hooks_prefix) && !program.hooks.contains(owner_of(key))) return true;
    // The program's mark goes first, so that adding one lifts a refusal.
    std::optional<ShareOut> mark = mark_in(program.state, key);
    if (!mark) mark = mark_in(chiefs_, key);
    if (mark == ShareOut::restart) return chiefs_.erase(key), true;
    if (mark) return mark == ShareOut::chief || (mark == ShareOut::mean && (!differs || take_mean(key)));

    const std::string name = key.substr(key.starts_with(epoch_random_prefix) ? epoch_random_prefix.size() : 0);
    if (const auto own = program.generators.find(name); own != program.generators.end()) {
      const auto chiefs = program.chiefs_generators.find(name);
      const bool seeded_apart = chiefs == program.chiefs_generators.end() || chiefs->second != own->second;
      // An engine is stored as bytes. Anything else of that scope, such as an order of examples, fits only its shard.
      if (own->second.dtype() != DType::uint8) return !differs && !seeded_apart;
      if (rank < saved_workers()) take_from(differences_[static_cast<std::size_t>(rank)], key);
      if (rank >= saved_workers() && seeded_apart) chiefs_[key] = own->second.owned();
      return true;
    }
    if (!differs) return true;
    if (program.weights.contains(key)) return chiefs_weights_.push_back(key), true;
    if (is_partial_sum(key)) return take_mean(key);
    if (key.starts_with(verdict_prefix) && !chiefs_.contains(key)) {
      for (auto each = differences_.rbegin(); each != differences_.rend(); ++each) take_from(*each, key);
    }
    return key.starts_with(loop_prefix) && !key.starts_with(hooks_prefix);  // in the engine's matters the chief decides
  }

  void take_from(const StateDict& entries, const std::string& key) {
    const auto found = entries.find(key);
    if (found != entries.end() && found->second.has_value()) chiefs_[key] = found->second;
  }

  /// A worker that has no such entry, as for a parameter that its batches did not reach, counts as zero.
  bool take_mean(const std::string& key) {
    std::vector<const Tensor*> all;
    for (const StateDict& entries : differences_) {
      const StateDict& holder = entries.contains(key) ? entries : chiefs_;
      if (holder.contains(key) && holder.at(key).has_value()) all.push_back(&holder.at(key));
    }
    if (all.empty() || !is_floating(all[0]->dtype())) return false;
    const Tensor& first = *all[0];
    for (const Tensor* each : all) {
      if (each->dtype() != first.dtype() || each->shape() != first.shape()) return false;
    }
    Tensor mean(first.dtype(), first.shape());
    const auto fill = [&]<class T>(std::span<T> values) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        double sum = 0;
        for (const Tensor* each : all) sum += each->values<T>()[i];
        values[i] = static_cast<T>(sum / saved_workers());
      }
    };
    mean.dtype() == DType::float32 ? fill(mean.mutable_values<float>()) : fill(mean.mutable_values<double>());
    chiefs_[key] = std::move(mean);
    return true;
  }

  StateDict chiefs_;
  /// By rank. The chief's is empty, and a tensor without a value stands for an entry that the worker lacks.
  std::vector<StateDict> differences_;
  /// The weights that differed, such as batch norm's running statistics.
  std::vector<std::string> chiefs_weights_;
};

}  // namespace tenter::detail
