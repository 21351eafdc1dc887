// Saves and loads a model's weights alone, on any backend and without a session.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/model_identity.hpp"
#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/optional_members.hpp"
#include "tenter/io/checkpoint.hpp"
#include "tenter/os/path.hpp"

namespace tenter {

/// In a pattern '*' stands for any text. Patterns match names as the file has them, and each must match some.
///
/// PyTorch stores a `Linear` weight as [out, in], and `dense` as [in, out]. A square matrix would fit either way, so
/// one that is renamed from "...weight" must be listed under `transpose` or `keep_layout`.
struct LoadWeightsOptions {
  /// The file's name and the model's, as in `{"*.weight", "*/weights"}`. The first rule that matches applies.
  std::vector<std::pair<std::string, std::string>> rename{};
  /// Tensors that are not loaded. These patterns may also name weights of the model, which then stay as they are.
  std::vector<std::string> skip{};
  /// Tensors in PyTorch's layout: [out, in] becomes [in, out], and a filter [out, in, height, width] becomes
  /// [height, width, in, out]. Other ranks pass unchanged.
  std::vector<std::string> transpose{};
  /// Tensors that are not transposed, whatever `transpose` says.
  std::vector<std::string> keep_layout{};
  /// Leaves weights that the file lacks as they are, in place of throwing.
  bool allow_missing = false;
  /// Passes over tensors that the model has no place for, in place of throwing.
  bool allow_unused = false;
};

/// The rules of `LoadWeightsOptions`, in the other direction: patterns match names as the model has them.
struct SaveWeightsOptions {
  /// The model's name and the file's, as in `{"*/weights", "*.weight"}`. The first rule that matches applies.
  std::vector<std::pair<std::string, std::string>> rename{};
  /// Weights that are not written.
  std::vector<std::string> skip{};
  /// Weights to write in PyTorch's layout: [in, out] becomes [out, in], and a filter [height, width, in, out] becomes
  /// [out, in, height, width]. Other ranks pass unchanged.
  std::vector<std::string> transpose{};
  /// Weights that are not transposed, whatever `transpose` says, such as an embedding's. A square one that is renamed
  /// to "...weight" must be listed here or there.
  std::vector<std::string> keep_layout{};
  SafetensorsMetadata metadata{};
};

/// Each list is sorted.
struct WeightsReport {
  /// Weights of the model that were set.
  std::vector<std::string> loaded{};
  /// Weights of the model that the file lacks, and that no rule skips.
  std::vector<std::string> missing{};
  /// Tensors of the file that the model has no place for, and that no rule skips.
  std::vector<std::string> unused{};
};

namespace detail {

/// Replaces entries of `weights` by those of the file. `other_state` names what else a checkpoint is expected to hold.
WeightsReport read_weights(const std::string& path, const LoadWeightsOptions& options, StateDict& weights,
                           const StateDict& other_state, const std::string& starting_shapes);

inline constexpr const char* starting_shapes_key = "tenter.starting_shapes";

/// Empty for a backend whose weights cannot grow.
template <class B>
std::string starting_shapes_of(const B& backend, const StateDict& weights) {
  if constexpr (has_optional_member<B>("starting_shapes"))
    return backend.starting_shapes().empty() ? names_and_shapes(weights) : backend.starting_shapes();
  return {};
}

/// Where weights have grown, a file notes what the model started with, so that such a model can load it.
template <class B>
SafetensorsMetadata with_starting_shapes(SafetensorsMetadata metadata, const B& backend, const StateDict& weights) {
  const std::string shapes = starting_shapes_of(backend, weights);
  if (!shapes.empty() && shapes != names_and_shapes(weights)) metadata[starting_shapes_key] = shapes;
  return metadata;
}

/// The weights under the names, and in the layouts, that the file is to have.
StateDict weights_for_file(const StateDict& weights, const SaveWeightsOptions& options);
/// Also clears away what a killed writer of the same file left.
void write_weights(const std::string& path, const StateDict& weights, const SafetensorsMetadata& metadata);

}  // namespace detail

/// Writes what prediction needs, by default under the model's names, and nothing else. The metadata gets
/// "format": "pt", which transformers asks for, unless it has a format. Weights with a NaN are refused.
template <Backend B>
void save_weights(const B& backend, const std::filesystem::path& path, const SaveWeightsOptions& options = {}) {
  const StateDict weights = detail::all_weights_of(backend);
  detail::write_weights(detail::path_text(path), detail::weights_for_file(weights, options),
                        detail::with_starting_shapes(options.metadata, backend, weights));
}

/// Loads a weights file, the index of a sharded one, or the scored weights of a checkpoint or of the newest in a run's
/// folder; after an error the model is as it was. A session that opens later starts from these weights at step 0,
/// unless it finds a checkpoint.
template <Backend B>
WeightsReport load_weights(B& backend, const std::filesystem::path& path, const LoadWeightsOptions& options = {}) {
  try {
    StateDict weights = detail::weights_of(backend);
    WeightsReport report = detail::read_weights(detail::path_text(path), options, weights, detail::state_of(backend),
                                                detail::starting_shapes_of(backend, weights));
    backend.load(weights, StateScope::weights);
    if constexpr (has_optional_member<B>("note_loaded")) {
      weights = detail::weights_of(backend);
      std::erase_if(weights, [&](const auto& each) {
        return !std::binary_search(report.loaded.begin(), report.loaded.end(), each.first);
      });
      backend.note_loaded(weights);
    }
    return report;
  } catch (ValueError& error) {
    error.locate(fmt::format("load_weights('{}')", detail::path_text(path)));
    throw;
  }
}

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <cstdint>
#include <map>

#include "tenter/core/detail/finite_check.hpp"
#include "tenter/core/detail/stored_elements.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/io/atomic_file.hpp"
#include "tenter/io/detail/weight_rules.hpp"

namespace tenter::detail {

/// Converts between the floating-point types, and leaves all else alone.
inline Tensor with_precision(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype || !is_floating(tensor.dtype()) || !is_floating(dtype)) return tensor;
  Tensor result(dtype, tensor.shape());
  const auto convert = [](auto from, auto to) { std::copy(from.begin(), from.end(), to.begin()); };
  if (dtype == DType::float64) convert(tensor.values<float>(), result.mutable_values<double>());
  if (dtype == DType::float32) convert(tensor.values<double>(), result.mutable_values<float>());
  return result;
}

/// The file's tensor `name`, made fit to be the model's `target`.
inline Tensor fitted(const WeightRules& rules, const std::string& name, Tensor tensor, const std::string& target,
                     const Tensor& current, bool has_grown) {
  if (rules.transposes(name, tensor.shape(), target, true)) tensor = transposed(tensor);
  tensor = with_precision(tensor, current.dtype());
  const bool is_serialized = current.dtype() == DType::uint8 && current.shape().rank() == 1;
  if (is_absent(tensor) || is_absent(current)) return tensor;
  if (tensor.dtype() == current.dtype() &&
      (tensor.shape() == current.shape() || current.size() == 0 || has_grown || is_serialized))
    return tensor;
  const bool swapped =
      has_layout(tensor.shape()) && tensor.shape() != current.shape() && transposed(tensor.shape()) == current.shape();
  throw ValueError("'{}' gives {} {}, but '{}' is {} {}{}", name, to_string(tensor.dtype()), to_string(tensor.shape()),
                   target, to_string(current.dtype()), to_string(current.shape()),
                   swapped ? "; see the option 'transpose'" : "");
}

/// The memory of the weights that are being loaded, which shows the ones that are tied to them.
class TiedWeights {
 public:
  static MemoryRange range_of(const Tensor& weight) {
    return stored_elements(weight) ? stored_elements(weight)->range() : MemoryRange();
  }

  /// `value` is about to replace `weight`.
  void add(const std::string& name, const Tensor& weight, const Tensor& value) {
    const MemoryRange range = range_of(weight);
    for (const Loaded& other : loaded_) {
      if (other.range != range || other.value.shape() != value.shape() || other.value == value) continue;
      throw ValueError("'{}' and '{}' are one tensor in the model, but differ in the file; skip one, or untie them",
                       other.name, name);
    }
    if (range.covers(range)) loaded_.push_back({name, range, value});
  }

  bool covers(const Tensor& weight) const {
    const MemoryRange range = range_of(weight);
    return std::any_of(loaded_.begin(), loaded_.end(), [&](const Loaded& each) { return each.range.covers(range); });
  }

 private:
  struct Loaded {
    std::string name;
    MemoryRange range;
    Tensor value;
  };
  std::vector<Loaded> loaded_;
};

/// A layer that the model lacks would change what it predicts. Counters, and the optimizer's state in a checkpoint,
/// would not.
TENTER_COLD inline void refuse_unused_weights(const WeightsReport& report, const SafetensorsReader& file,
                                              bool from_checkpoint) {
  const Entries entries = from_checkpoint ? list_entries(file) : Entries();
  for (const std::string& name : report.unused) {
    if (from_checkpoint ? entries.at(name).kind != EntryKind::weight : name.ends_with("num_batches_tracked")) continue;
    throw ValueError(
        "the model has no place for '{}', so it is not the one that was saved; use rename, skip or allow_unused", name);
  }
}

TENTER_ENTRY_BODY WeightsReport read_weights(const std::string& file_or_folder, const LoadWeightsOptions& options,
                                             StateDict& weights, const StateDict& other_state,
                                             const std::string& starting_shapes) {
  const std::vector<std::int64_t> steps =
      file_exists(checkpoint_folder(file_or_folder)) ? checkpoint_steps(file_or_folder) : std::vector<std::int64_t>();
  const bool is_run = !steps.empty() && model_file(file_or_folder) == file_or_folder;
  const std::string path = is_run ? checkpoint_path(file_or_folder, steps.back()) : file_or_folder;
  const SafetensorsReader file = open_tensors(path);
  std::vector<std::string> names = file.names();
  const bool from_checkpoint = is_checkpoint(file);
  // Verifying reads it all. So with a huge file, find out first whether the weights fit in memory.
  const bool is_huge = from_checkpoint && File(path, OpenMode::read).size() > memory_size();
  // The tensor to read for a name: a weight's average, or one that Python has stored once for several tied weights.
  SafetensorsMetadata kept_names;
  std::string saved_shapes =
      file.metadata().contains(starting_shapes_key) ? file.metadata().at(starting_shapes_key) : "";
  if (from_checkpoint) {
    if (!is_huge) verify_checkpoint(file, path);
    names.clear();
    for (const auto& [key, entry] : list_entries(file)) {
      if (entry.is_of_model() && entry.kind != EntryKind::generator) names.push_back(key);
      if (entry.kind == EntryKind::scored_weight) kept_names[entry.field.substr(entry.field.find('/') + 1)] = key;
      if (entry.kind == EntryKind::identity && entry.field == list_of_weights)
        saved_shapes = decoded<std::string>(file.read(key));
    }
  }
  const bool has_grown = !starting_shapes.empty() && saved_shapes == starting_shapes;
  const WeightRules rules(options);
  for (const auto& [dropped, kept] : file.metadata()) {
    if (file.contains(dropped) || !file.contains(kept) || !weights.contains(rules.renamed(dropped))) continue;
    kept_names[dropped] = kept;
    names.push_back(dropped);
  }
  rules.check(names, weights);

  WeightsReport report;
  std::map<std::string, std::string> sources;
  for (const std::string& name : names) {
    const std::string target = rules.renamed(name);
    if (!weights.contains(target)) {
      if (!rules.skips(name) && !(from_checkpoint && other_state.contains(target))) report.unused.push_back(name);
    } else if (!sources.contains(target) || rules.skips(sources[target])) {
      sources[target] = name;
    } else if (!rules.skips(name)) {
      throw ValueError("both '{}' and '{}' would be loaded into '{}'", sources[target], name, target);
    }
  }
  TiedWeights tied;
  std::vector<std::string> lacking;
  std::vector<std::string> misfits;
  for (auto& [target, weight] : weights) {
    const auto source = sources.find(target);
    const bool skipped = rules.skips(target) || (source != sources.end() && rules.skips(source->second));
    if (skipped || source == sources.end()) {
      if (!skipped) lacking.push_back(target);
      // Loading a lazy weight into itself changes nothing, where a copy would undo what a tied one was given.
      if (!stored_elements(weight) || weight.borrows()) weight = weight.owned();
      continue;
    }
    const std::string& name = kept_names.contains(source->second) ? kept_names[source->second] : source->second;
    Tensor value = stored_elements(weight) ? read_lazily(file, name) : file.read(name);
    try {
      value = fitted(rules, source->second, std::move(value), target, weight, has_grown);
    } catch (const ValueError& error) {
      misfits.emplace_back(error.what());
      continue;
    }
    tied.add(target, weight, value);
    weight = std::move(value);
    report.loaded.push_back(target);
  }
  for (const std::string& name : lacking) (tied.covers(weights[name]) ? report.loaded : report.missing).push_back(name);
  std::sort(report.loaded.begin(), report.loaded.end());
  if (!misfits.empty()) {
    constexpr std::size_t most = 20;
    std::string all = misfits[0];
    for (std::size_t i = 1; i < std::min(misfits.size(), most); ++i) all.append("; ").append(misfits[i]);
    if (misfits.size() > most) all += fmt::format("; and {} more", misfits.size() - most);
    for (const std::string& name : options.allow_missing ? std::vector<std::string>() : report.missing)
      all += fmt::format("; the file lacks '{}'", name);
    throw ValueError("{}. To leave a weight as the program has it, list it under 'skip'", all);
  }
  if (is_huge) verify_checkpoint(file, path);
  if (report.missing.empty() && !options.allow_missing && !options.allow_unused)
    refuse_unused_weights(report, file, from_checkpoint);
  if (report.missing.empty() || options.allow_missing) return report;
  throw NotFoundError("the file lacks {} of the model's {} weights, first '{}' ({}); use rename, skip or allow_missing",
                      report.missing.size(), weights.size(), report.missing[0],
                      report.unused.empty() ? "it has no tensor left over" : suggest(report.missing[0], report.unused));
}

TENTER_ENTRY_BODY StateDict weights_for_file(const StateDict& weights, const SaveWeightsOptions& options) try {
  const WeightRules rules(options);
  std::vector<std::string> names;
  for (const auto& [name, weight] : weights) names.push_back(name);
  rules.check(names, {});

  StateDict in_file;
  std::map<std::string, std::string> sources;
  for (const auto& [name, weight] : weights) {
    if (rules.skips(name)) continue;
    const std::string target = rules.renamed(name);
    if (sources.contains(target))
      throw ValueError("both '{}' and '{}' would be saved as '{}'", sources[target], name, target);
    sources[target] = name;
    in_file[target] = rules.transposes(name, weight.shape(), target, false) ? in_pytorch_layout(weight) : weight;
  }
  if (in_file.empty()) throw ValueError("'skip' leaves no weight to save");
  return in_file;
} catch (Error& error) {
  error.locate("save_weights");
  throw;
}

TENTER_ENTRY_BODY void write_weights(const std::string& path, const StateDict& weights,
                                     const SafetensorsMetadata& metadata) {
  for (const auto& [name, weight] : weights) {
    if (!all_finite(weight) && has_nan(weight))
      throw ValueError("not saving '{}': '{}' holds NaN, so training has diverged", path, name);
  }
  write_tensors(path, weights, with_format(metadata));
  remove_leftovers_of(path);
}

}  // namespace tenter::detail

#endif
