// A digest of what a graph minimizes, by which a run's files tell their model from another.
#pragma once

#include <string>

#include "tenter/graph/graph.hpp"

namespace tenter::detail {

/// A digest of each minimized loss with its ancestors. Empty if
/// nothing is minimized. It is the same on every platform, and in every release: another scheme needs another name in
/// `Graph::state`.
///
/// It covers the calls that the user wrote, their options and constants, and the names, dtypes and shapes of
/// placeholders and variables. It leaves out variables' values, other nodes' names, summaries, and the order in which
/// nodes were made. Of a user's op it knows the type and the inputs.
std::string loss_digest(const Graph& graph);

}  // namespace tenter::detail

#ifdef TENTER_GRAPH_BODIES

#include <bit>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tenter/graph/detail/contents.hpp"

namespace tenter {
namespace detail {

/// Folds numbers into one, with the mixing function of SplitMix64.
class StableDigest {
 public:
  void add_bits(std::uint64_t bits) {
    std::uint64_t x = (state_ ^ bits) + 0x9E3779B97F4A7C15U;
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    state_ = x ^ (x >> 31U);
  }

  void add_text(std::string_view text) {
    add_bits(text.size());
    for (const char letter : text) add_bits(static_cast<unsigned char>(letter));
  }

  void add_shape(const Shape& shape) {
    add_bits(shape.rank());
    for (const std::int64_t size : shape) add_bits(static_cast<std::uint64_t>(size));
  }

  /// A float counts with about 4 digits and a double with 8, since another machine may compute other last bits.
  /// Two that lie on either side of a rounding boundary still differ.
  template <class T>
  void add_number(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      constexpr unsigned dropped = std::is_same_v<T, float> ? 39 : 26;
      const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(number));
      const bool is_zero = bits << 1U == 0;
      add_bits(is_nan(number) ? UINT64_MAX : is_zero ? 0 : (bits + (std::uint64_t{1} << (dropped - 1))) >> dropped);
    } else {
      add_bits(static_cast<std::uint64_t>(number));
    }
  }

  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0;
};

inline std::vector<Node> written_arguments(NodeData& node) {
  return node.written ? node.written->arguments : inputs_of(Node(node));
}

/// `digests` holds those of its arguments, by their ids.
inline std::uint64_t digest_of_node(NodeData& node, const std::vector<std::uint64_t>& digests) {
  const std::string type = node.written ? node.written->name : op_type(node);
  const bool only_labels = type == "identity" || type == "scalar_summary" || type == "histogram_summary";
  if (only_labels && node.inputs.size() == 1) return digests[node.inputs[0]->id];

  StableDigest digest;
  digest.add_text(type);
  digest.add_text(to_string(node.dtype));
  const std::vector<Node> arguments = written_arguments(node);
  digest.add_bits(arguments.size());
  for (const Node argument : arguments) digest.add_bits(digests[data(argument).id]);
  if (node.written) {
    for (const double option : node.written->options) digest.add_number(option);
    return digest.value();
  }
  if (!node.op) digest.add_shape(node.shape);
  if (node.kind == NodeKind::constant) {
    dispatch(node.dtype, [&]<class T>(T) {
      for (const T element : node.value.values<T>()) digest.add_number(element);
    });
  } else if (!node.op && !node.name_is_generated) {
    digest.add_text(node.name);
  }
  return digest.value();
}

}  // namespace detail

TENTER_COLD_BODY std::string detail::loss_digest(const Graph& graph) {
  const std::vector<Minimization>& minimizations = notes(graph).minimizations;
  if (minimizations.empty()) return {};
  // A node's arguments are older than it, so one pass backwards finds the ancestors, and one forwards digests them.
  const auto& nodes = contents(graph).nodes;
  std::vector<bool> is_needed(nodes.size());
  for (const Minimization& each : minimizations) is_needed[data(each.loss).id] = true;
  for (std::size_t id = nodes.size(); id-- > 0;) {
    if (!is_needed[id]) continue;
    for (const Node argument : written_arguments(*nodes[id])) is_needed[data(argument).id] = true;
  }
  std::vector<std::uint64_t> digests(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (is_needed[id]) digests[id] = digest_of_node(*nodes[id], digests);
  }

  std::set<std::uint64_t> losses;
  for (const Minimization& each : minimizations) losses.insert(digests[data(each.loss).id]);
  StableDigest all;
  for (const std::uint64_t loss : losses) all.add_bits(loss);
  return in_hex(all.value());
}

}  // namespace tenter

#endif
