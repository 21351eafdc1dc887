// Decides which of a log directory's checkpoints stay, for all the savers that write there.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tenter/stock/save/detail/checkpoint_label.hpp"

namespace tenter::detail {

/// What one saver keeps of the checkpoints that it has saved.
struct KeepRule {
  /// How many of the newest; 0 for all.
  std::int64_t newest = 0;
  bool lowest_loss = false;
};

/// A checkpoint stays if it is a milestone, or if any saver's rule keeps it. Once the session has opened, use it only
/// in the jobs of the `SaveQueue`, or while that is empty.
class Pruner {
 public:
  explicit Pruner(std::string logdir);

  /// Returns the saver's bit in `CheckpointLabel::savers`.
  std::uint64_t add_saver(const KeepRule& rule);
  /// Lists the folder. Doing so for each save would take time in proportion to the checkpoints that are kept.
  void find_files();

  /// Nothing if there is no such file. One that is damaged has a label that keeps it no longer than usual.
  std::optional<CheckpointLabel> read_label(std::int64_t step) const;

  /// Once the checkpoint of `step` is on the disk. Any of a later step are left alone.
  void prune(std::int64_t step, const CheckpointLabel& label, std::vector<std::string>& warnings);

 private:
  std::set<std::int64_t> steps_to_keep() const;
  std::optional<std::int64_t> step_of_lowest_loss() const;

  std::string logdir_;
  std::vector<KeepRule> rules_;
  /// The files that were found, until the first pruning reads their labels.
  std::vector<std::int64_t> unread_;
  std::map<std::int64_t, CheckpointLabel> labels_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cstddef>
#include <utility>

#include "tenter/io/checkpoint.hpp"

namespace tenter::detail {

TENTER_COLD_BODY Pruner::Pruner(std::string logdir) : logdir_(std::move(logdir)) {}

TENTER_COLD_BODY std::uint64_t Pruner::add_saver(const KeepRule& rule) {
  if (rules_.size() == 63) throw ValueError("over 63 checkpoint savers write to '{}'", logdir_);
  rules_.push_back(rule);
  return std::uint64_t{1} << (rules_.size() - 1);
}

TENTER_COLD_BODY void Pruner::find_files() {
  unread_ = checkpoint_steps(logdir_);
  labels_.clear();
}

TENTER_COLD_BODY std::optional<CheckpointLabel> Pruner::read_label(std::int64_t step) const {
  const std::string path = checkpoint_path(logdir_, step);
  if (!file_exists(path)) return std::nullopt;
  try {
    return CheckpointLabel::of(open_tensors(path));
  } catch (const DataLossError&) {
    return CheckpointLabel();
  }
}

TENTER_COLD_BODY void Pruner::prune(std::int64_t step, const CheckpointLabel& label,
                                    std::vector<std::string>& warnings) {
  if (std::all_of(rules_.begin(), rules_.end(), [](const KeepRule& rule) { return rule.newest == 0; })) return;
  const auto attempt = [&](FunctionRef work) {
    try {
      work();
    } catch (const Error& error) {
      warnings.push_back(fmt::format("an old checkpoint stays: {}", error.what()));
    }
  };
  for (const std::int64_t found : std::exchange(unread_, {})) {
    if (found >= step) break;
    attempt([&] {
      if (auto its_label = read_label(found)) labels_[found] = *std::move(its_label);
    });
  }
  labels_.erase(labels_.lower_bound(step), labels_.end());
  labels_[step] = label;

  const std::set<std::int64_t> kept = steps_to_keep();
  for (auto file = labels_.begin(); file != labels_.end();) {
    if (file->second.is_milestone || kept.contains(file->first) || label.needs == file->first) {
      ++file;
    } else {
      attempt([&] { remove_file(checkpoint_path(logdir_, file->first)); });
      file = labels_.erase(file);
    }
  }
}

TENTER_COLD_BODY std::set<std::int64_t> Pruner::steps_to_keep() const {
  std::set<std::int64_t> kept;
  const std::uint64_t present = (std::uint64_t{1} << rules_.size()) - 1;
  for (std::size_t saver = 0; saver < rules_.size(); ++saver) {
    const KeepRule& rule = rules_[saver];
    std::int64_t left = rule.newest == 0 ? INT64_MAX : rule.newest;
    for (auto file = labels_.rbegin(); file != labels_.rend() && left > 0; ++file) {
      // The files of savers that the program no longer has count as the first's.
      const std::uint64_t savers = (file->second.savers & present) != 0 ? file->second.savers : 1;
      if ((savers >> saver & 1U) == 0) continue;
      kept.insert(file->first);
      --left;
    }
    if (const auto lowest = rule.lowest_loss ? step_of_lowest_loss() : std::nullopt) kept.insert(*lowest);
  }
  return kept;
}

/// Among those that follow the same tag as the newest. Of equals, the newest.
TENTER_COLD_BODY std::optional<std::int64_t> Pruner::step_of_lowest_loss() const {
  std::optional<std::int64_t> step;
  const CheckpointLabel* lowest = nullptr;
  for (auto file = labels_.rbegin(); file != labels_.rend(); ++file) {
    const CheckpointLabel& label = file->second;
    if (!label.mean_loss) continue;
    if (lowest != nullptr && (label.loss_tag != lowest->loss_tag || label.mean_loss >= lowest->mean_loss)) continue;
    step = file->first;
    lowest = &label;
  }
  return step;
}

}  // namespace tenter::detail

#endif
