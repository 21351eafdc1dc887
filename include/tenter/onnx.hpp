// `export_onnx`: a model of the graph as a file that ONNX Runtime and other programs can run.
#pragma once

#include <filesystem>
#include <vector>

#include "tenter/core/detail/bodies.hpp"
#include "tenter/graph/node.hpp"

namespace tenter {

/// The file calls inputs and outputs by their nodes' names, so give an output one with `named`.
struct ExportOnnxOptions {
  /// The placeholders that the outputs need. Any other node may be listed too, and the model then starts there.
  std::vector<Node> inputs{};
  std::vector<Node> outputs{};
};

/// Writes what the outputs are outside training, in ONNX's operator set 18: dropout is gone, a batch norm uses its
/// running statistics, and open sizes stay open. It adds nothing to the graph.
///
/// The file holds the constants, and the weights as they are now. Those of a `WeightAverage` are in the model once
/// training is over, and before that within an `evaluation_scope()` of the trainer or of a hook's context.
///
/// A `ValueError` leaves the path as it was. Its causes are a placeholder that is not listed, weights that have
/// diverged, a model of 2 GB or more, and a node without an ONNX form: a random op, a streaming metric, most nodes of a
/// gradient, or an op of your own that states none.
void export_onnx(const std::filesystem::path& path, const ExportOnnxOptions& options);

}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include <algorithm>

#include "tenter/detail/onnx_exporter.hpp"
#include "tenter/io/atomic_file.hpp"

namespace tenter {
namespace detail {

inline void check_onnx_list(const char* list, const std::vector<Node>& nodes, const Graph& graph) {
  for (const Node node : nodes) {
    if (&node.graph() != &graph) throw ValueError("'{}' belongs to another graph", node.name());
    if (!node.has_value()) throw ValueError("'{}' is an update, which has no value", node.name());
    if (std::count(nodes.begin(), nodes.end(), node) > 1) throw ValueError("'{}' lists '{}' twice", list, node.name());
    if (data(node).kind == NodeKind::training_flag) {
      throw ValueError("'{}' lists the training flag, which is always false in an exported model", list);
    }
  }
}

}  // namespace detail

TENTER_ENTRY_BODY void export_onnx(const std::filesystem::path& path, const ExportOnnxOptions& options) try {
  detail::runs_seldom();
  if (options.outputs.empty()) throw ValueError("'outputs' is empty; list the nodes that the model is to give");
  detail::check_onnx_list("inputs", options.inputs, options.outputs[0].graph());
  detail::check_onnx_list("outputs", options.outputs, options.outputs[0].graph());
  detail::write_atomically(detail::path_text(path), detail::OnnxExporter::encode(options.inputs, options.outputs));
  detail::remove_leftovers_of(detail::path_text(path));
} catch (ValueError& error) {
  error.locate(fmt::format("export_onnx('{}')", detail::path_text(path)));
  throw;
}

}  // namespace tenter

#endif
