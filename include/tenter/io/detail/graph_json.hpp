// A model's description as JSON.
#pragma once

#include <string>
#include <vector>

#include "tenter/core/backend.hpp"

namespace tenter::detail {

/// A list of objects, one node a line. A size that is unknown is -1.
std::string graph_as_json(const std::vector<NodeInfo>& nodes);

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include "tenter/io/text_formats.hpp"

namespace tenter::detail {

TENTER_COLD_BODY std::string graph_as_json(const std::vector<NodeInfo>& nodes) {
  std::string text = "[";
  const auto separated = [&]() -> std::string& { return text.back() == '[' ? text : text += ','; };
  for (const NodeInfo& node : nodes) {
    append_json_string(separated() += "\n{\"name\":", node.name);
    append_json_string(text += ",\"op\":", node.op);
    text += ",\"inputs\":[";
    for (const std::string& input : node.inputs) append_json_string(separated(), input);
    text += ']';
    if (node.dtype) append_json_string(text += ",\"dtype\":", to_string(*node.dtype));
    if (node.shape) {
      text += ",\"shape\":[";
      for (const auto size : *node.shape) append_integer(separated(), size);
      text += ']';
    }
    text += '}';
  }
  return text + "\n]\n";
}

}  // namespace tenter::detail

#endif
