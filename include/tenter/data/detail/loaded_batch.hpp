// A batch of a `Loader`, and how its examples are stacked into one tensor for each node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenter/data/example.hpp"

namespace tenter::detail {

/// One batch at any of its stages. Its memory is reused from batch to batch.
struct LoadedBatch {
  /// This worker's share. Empty at the end of the input.
  std::vector<std::int64_t> indices{};
  double weight = 1;
  std::int64_t pass = 0;
  /// Streams only: the whole batch as it was read, where the share starts in it, and the place after it.
  std::vector<Example> read{};
  std::size_t first_read = 0;
  StreamPosition after{};

  std::vector<Example> examples{};
  std::vector<NodeName> names{};
  std::vector<Tensor> values{};
};

/// Makes the batch's `names` and `values` of its `examples`.
void stack_examples(LoadedBatch& batch, const LoaderOptions& options);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <optional>
#include <span>
#include <string>

#include "tenter/data/detail/padding.hpp"

namespace tenter::detail {

inline std::optional<double> padding_of(const NodeName& name, const LoaderOptions& options) {
  for (const auto& [padded, value] : options.pad) {
    if (bare_name(padded) == bare_name(name)) return value;
  }
  return std::nullopt;
}

[[noreturn]] TENTER_COLD inline void refuse_unlike(const LoadedBatch& batch, std::size_t place) {
  const auto layout = [](const Example& example) {
    std::string text;
    for (const auto& [name, value] : example) {
      text += fmt::format("{}'{}' {} {}", text.empty() ? "" : ", ", name.str(), to_string(value.dtype()),
                          to_string(value.shape()));
    }
    return text;
  };
  throw InvalidArgumentError(
      "example {} has {}, but example {} has {}; give those of a batch the same nodes, order, types and shapes, or "
      "list the nodes whose sizes vary under 'pad'",
      batch.indices[place], layout(batch.examples[place]), batch.indices[0], layout(batch.examples[0]));
}

/// The shape that the examples of one node take in the batch. Throws if they do not go together.
inline Shape shape_in_batch(const LoadedBatch& batch, std::size_t column, bool is_padded) {
  const auto& [name, like] = batch.examples[0][column];
  Shape common = like.shape();
  for (std::size_t place = 1; place < batch.indices.size(); ++place) {
    if (batch.examples[place].size() != batch.examples[0].size()) refuse_unlike(batch, place);
    const auto& [its_name, value] = batch.examples[place][column];
    const bool fits = is_padded ? value.shape().rank() == common.rank() : value.shape() == common;
    if (its_name.str() != name.str() || value.dtype() != like.dtype() || !fits) refuse_unlike(batch, place);
    for (std::size_t axis = 0; axis < common.rank(); ++axis) common[axis] = std::max(common[axis], value.shape()[axis]);
  }
  return common;
}

TENTER_BODY void stack_examples(LoadedBatch& batch, const LoaderOptions& options) {
  const Example& first = batch.examples[0];
  for (const auto& padded : options.pad) {
    const auto is_it = [&](const auto& each) { return bare_name(each.first) == bare_name(padded.first); };
    if (std::any_of(first.begin(), first.end(), is_it)) continue;
    throw InvalidArgumentError("Loader: 'pad' lists '{}', but example {} has no such node", padded.first.str(),
                               batch.indices[0]);
  }
  batch.names.resize(first.size());
  batch.values.resize(first.size());
  for (std::size_t column = 0; column < first.size(); ++column) {
    const auto& [name, like] = first[column];
    const std::optional<double> padding = padding_of(name, options);
    const Shape room = shape_in_batch(batch, column, padding.has_value());
    Shape shape{std::ssize(batch.indices)};
    for (const std::int64_t length : room) shape.push_back(length);
    batch.names[column] = name;
    batch.values[column].reset(like.dtype(), shape);
    if (padding) fill_with_padding(batch.values[column], *padding, name);
    const std::span<std::byte> target = batch.values[column].mutable_bytes();
    const std::size_t size = target.size() / batch.indices.size();
    for (std::size_t place = 0; place < batch.indices.size(); ++place)
      copy_into_corner(batch.examples[place][column].second, room, target.data() + place * size);
  }
}

}  // namespace tenter::detail

#endif
