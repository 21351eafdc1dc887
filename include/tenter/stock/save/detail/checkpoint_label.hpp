// What a checkpoint's metadata says about how long the file is to stay.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/io/safetensors.hpp"

namespace tenter::detail {

/// It is no part of the run's state, so it may differ between a run that was resumed and one that was not.
struct CheckpointLabel {
  /// Never pruned: it was saved for `keep_every`, or under `keep = 0`.
  bool is_milestone = false;
  /// Bit n is set if the folder's nth saver has saved this step.
  std::uint64_t savers = 1;
  std::string loss_tag{};
  /// Since the checkpoint before. One that is not finite is not stored.
  std::optional<double> mean_loss{};
  /// The step of the checkpoint that a resume from this one needs too. It counts only for the newest, and is not
  /// stored.
  std::optional<std::int64_t> needs{};

  static CheckpointLabel of(const SafetensorsReader& file);
  SafetensorsMetadata metadata() const;

  /// Whether a file with this label stays for as long as one with `other` would.
  bool covers(const CheckpointLabel& other) const {
    return (is_milestone || !other.is_milestone) && (savers & other.savers) == other.savers;
  }
  /// For a file that replaces one of the same step.
  void inherit(const CheckpointLabel& earlier);
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <cstdlib>

#include "tenter/io/detail/parse_number.hpp"
#include "tenter/io/text_formats.hpp"

namespace tenter::detail {

/// A checkpoint without a label, as in format 1, has each saver's `keep` among its settings.
TENTER_COLD inline bool was_saved_under_keep_zero(const SafetensorsReader& file) {
  for (const auto& [key, entry] : list_entries(file)) {
    const bool is_of_saver = entry.piece.starts_with("CheckpointSaverHook") || entry.piece.starts_with("ModelSaver");
    if (!is_of_saver || entry.kind != EntryKind::setting || entry.field != "keep") continue;
    if (decoded<std::string>(file.read(key)) == "0") return true;
  }
  return false;
}

TENTER_COLD_BODY CheckpointLabel CheckpointLabel::of(const SafetensorsReader& file) {
  SafetensorsMetadata metadata = file.metadata();
  if (metadata["tenter.savers"].empty()) return {.is_milestone = was_saved_under_keep_zero(file)};
  return {.is_milestone = metadata["tenter.milestone"] == "true",
          .savers = static_cast<std::uint64_t>(leading_integer(metadata["tenter.savers"])),
          .loss_tag = metadata["tenter.loss_tag"],
          .mean_loss = parse_number(metadata["tenter.mean_loss"])};
}

TENTER_COLD_BODY SafetensorsMetadata CheckpointLabel::metadata() const {
  SafetensorsMetadata metadata;
  metadata["tenter.savers"] = fmt::format("{}", savers);
  if (is_milestone) metadata["tenter.milestone"] = "true";
  if (!loss_tag.empty()) metadata["tenter.loss_tag"] = loss_tag;
  if (mean_loss) append_number(metadata["tenter.mean_loss"], *mean_loss, "");
  return metadata;
}

TENTER_COLD_BODY void CheckpointLabel::inherit(const CheckpointLabel& earlier) {
  is_milestone = is_milestone || earlier.is_milestone;
  savers |= earlier.savers;
  if (!earlier.mean_loss) return;
  loss_tag = earlier.loss_tag;
  mean_loss = earlier.mean_loss;
}

}  // namespace tenter::detail

#endif
