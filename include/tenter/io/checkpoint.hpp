// The checkpoint file: safetensors with a format version, ending in a checksum of every byte before it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/io/safetensors.hpp"

namespace tenter {

struct CheckpointFile {
  std::int64_t step = 0;
  std::filesystem::path path{};
};

/// The files named "checkpoints/step-N.safetensors" under `logdir`, oldest first. None is opened.
std::vector<CheckpointFile> list_checkpoints(const std::filesystem::path& logdir);

/// Every tensor of a checkpoint, once its checksum and format version have been verified. `Snapshot::from_tensors` says
/// what each of them is.
StateDict read_checkpoint(const std::filesystem::path& path);

namespace detail {

std::string checkpoint_folder(const std::string& logdir);
std::string checkpoint_path(const std::string& logdir, std::int64_t step);
/// In rising order.
std::vector<std::int64_t> checkpoint_steps(const std::string& logdir);

void write_checkpoint(const std::string& path, const StateDict& snapshot, SafetensorsMetadata metadata = {});
/// With no limit but the format's on the header, as tenter's own files may need.
SafetensorsReader open_tensors(const std::string& path);
/// The chief's entries, without their values: only the manifest is read.
Entries list_entries(const SafetensorsReader& file);

/// As `read_checkpoint`, for a resume: past the first 8 MiB, tensors are read as they are restored.
StateDict open_checkpoint(const std::string& path);
/// Adds the opening of its epoch, if it needs that and `logdir` still has it.
StateDict join_epoch_opening(StateDict checkpoint, const std::string& logdir);

/// Either mark is enough, so that damage to one does not let a checkpoint pass unchecked as plain weights.
bool is_checkpoint(const SafetensorsReader& file);
/// Damage is a `DataLossError`. A sound file that cannot be resumed from is a `ValueError`.
void verify_checkpoint(const SafetensorsReader& file, const std::string& path);

}  // namespace detail
}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <span>

#include "tenter/io/crc32c.hpp"
#include "tenter/io/detail/parse_number.hpp"

namespace tenter {
namespace detail {

inline constexpr const char* checkpoint_version = "2";
inline constexpr const char* version_key = "tenter.checkpoint";
inline constexpr const char* checksum_key = "tenter/checksum";

TENTER_COLD_BODY std::string checkpoint_folder(const std::string& logdir) { return path_in(logdir, "checkpoints"); }

TENTER_COLD_BODY std::string checkpoint_path(const std::string& logdir, std::int64_t step) {
  return fmt::format("{}/step-{}.safetensors", checkpoint_folder(logdir), step);
}

TENTER_COLD_BODY std::vector<std::int64_t> checkpoint_steps(const std::string& logdir) {
  std::vector<std::int64_t> steps;
  for (const std::string& name : list_folder(checkpoint_folder(logdir))) {
    const std::int64_t step = leading_integer(name.substr(name.find('-') + 1));
    if (name == name_of(checkpoint_path(logdir, step))) steps.push_back(step);
  }
  std::sort(steps.begin(), steps.end());
  return steps;
}

TENTER_COLD_BODY void write_checkpoint(const std::string& path, const StateDict& snapshot,
                                       SafetensorsMetadata metadata) {
  metadata[version_key] = checkpoint_version;
  write_tensors(path, snapshot, metadata, checksum_key);
}

TENTER_COLD_BODY SafetensorsReader open_tensors(const std::string& path) {
  return SafetensorsReader(path_from(path), {.max_header_bytes = largest_header});
}

TENTER_COLD_BODY Entries list_entries(const SafetensorsReader& file) {
  StateDict listing;
  for (const std::string& name : file.names()) listing[name] = name == manifest_key ? file.read(name) : Tensor();
  return Snapshot::from_tensors(listing).chief;
}

TENTER_COLD_BODY bool is_checkpoint(const SafetensorsReader& file) {
  return file.contains(checksum_key) || file.metadata().contains(std::string(version_key));
}

TENTER_COLD inline bool checksum_holds(const File& file) {
  std::uint32_t stored = 0;
  const std::uint64_t size = file.size();
  if (size < sizeof(stored)) return false;
  const std::uint64_t covered = size - sizeof(stored);
  std::string buffer(checksum_block, '\0');
  std::uint32_t checksum = 0;
  for (std::uint64_t offset = 0; offset < covered; offset += checksum_block) {
    const auto block =
        std::as_writable_bytes(std::span(buffer)).first(std::min<std::uint64_t>(covered - offset, checksum_block));
    checksum = crc32c(block.first(file.read(offset, block)), checksum);
  }
  file.read(covered, std::as_writable_bytes(std::span(&stored, 1)));
  return checksum == stored;
}

TENTER_COLD_BODY void verify_checkpoint(const SafetensorsReader& file, const std::string& path) {
  if (!is_checkpoint(file)) {
    throw ValueError("'{}' is not a checkpoint; to start from its weights, use load_weights", path);
  }
  if (!checksum_holds(File(path, OpenMode::read))) {
    throw DataLossError("'{}' is damaged: its checksum does not match", path);
  }
  const auto version = file.metadata().find(std::string(version_key));
  if (version == file.metadata().end() || (version->second != "1" && version->second != checkpoint_version)) {
    throw ValueError("'{}' has format version '{}', and this release of tenter reads versions 1 and {}", path,
                     version == file.metadata().end() ? "" : excerpt(version->second), checkpoint_version);
  }
}

}  // namespace detail

TENTER_ENTRY_BODY std::vector<CheckpointFile> list_checkpoints(const std::filesystem::path& logdir) {
  std::vector<CheckpointFile> files;
  const std::string folder = detail::path_text(logdir);
  for (const std::int64_t step : detail::checkpoint_steps(folder)) {
    files.push_back({step, detail::path_from(detail::checkpoint_path(folder, step))});
  }
  return files;
}

TENTER_COLD_BODY StateDict detail::open_checkpoint(const std::string& path) {
  const auto file = std::make_shared<const SafetensorsReader>(open_tensors(path));
  // Before the checksum, which would read it all.
  if (const std::uint64_t size = detail::File(path, detail::OpenMode::read).size(); size > detail::memory_size()) {
    throw ValueError("'{}' has {} bytes, more than this machine's memory ({}); resume on a larger one", path, size,
                     detail::memory_size());
  }
  verify_checkpoint(*file, path);
  StateDict snapshot;
  std::size_t room = 2 * piece_size;
  for (const std::string& name : file->names()) {
    Tensor& tensor = snapshot[name] = read_on_demand(file, name);
    if (!is_in_file(tensor) || stored_size(tensor) > room) continue;
    room -= stored_size(tensor);
    tensor = tensor.owned();
  }
  snapshot.erase(checksum_key);
  return snapshot;
}

TENTER_COLD_BODY StateDict detail::join_epoch_opening(StateDict checkpoint, const std::string& logdir) {
  const std::optional<std::int64_t> step = step_of_epoch_opening(checkpoint);
  if (!step || !file_exists(checkpoint_path(logdir, *step))) return checkpoint;
  try {
    return with_epoch_opening(checkpoint, open_checkpoint(checkpoint_path(logdir, *step)));
  } catch (const DataLossError&) {
    return checkpoint;  // the resume says that it lacks the opening
  }
}

TENTER_ENTRY_BODY StateDict read_checkpoint(const std::filesystem::path& path) {
  return owned(detail::open_checkpoint(detail::path_text(path)));
}

}  // namespace tenter

#endif
