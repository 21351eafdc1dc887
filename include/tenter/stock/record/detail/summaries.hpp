// Says under which tag, and as what, the value of a node is published.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenter/core/context.hpp"

namespace tenter::detail {

struct Summary {
  void publish(Metrics& metrics, const Tensor& value) const {
    kind == MetricKind::histogram ? metrics.histogram(tag, value) : metrics.summary(tag, value);
  }

  std::string tag{};
  MetricKind kind = MetricKind::scalar;
};

/// A summary op has its own tag and kind; any other node goes by the name that it was asked for by.
template <class B>
std::vector<Summary> summaries_of(const SessionRunContext<B>& context, const std::vector<NodeName>& names) {
  std::vector<NodeInfo> ops = context.backend().describe();
  std::erase_if(ops, [](const NodeInfo& info) { return info.summary_tag.empty(); });
  std::vector<Summary> summaries;
  for (const auto& name : names) {
    Summary& summary = summaries.emplace_back(Summary{std::string(bare_name(name))});
    const auto node = context.node(name);
    for (const NodeInfo& op : ops) {
      if (op.name == node.name()) summary = {op.summary_tag, op.summary_kind};
    }
  }
  return summaries;
}

}  // namespace tenter::detail
