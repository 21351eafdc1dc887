// Says under which tag, and as what, the value of a node is published.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/core/detail/node_list.hpp"

namespace tenter::detail {

struct Summary {
  void publish(Metrics& metrics, const Tensor& value, MetricOrigin origin) const {
    kind == MetricKind::histogram ? metrics.histogram(tag, value) : metrics.summary(tag, value, origin);
  }

  std::string tag{};
  MetricKind kind = MetricKind::scalar;
};

/// A session's hooks share one, since describing a model takes as long as the model is large.
class SummaryOps {
 public:
  /// A summary op has its own tag and kind; any other node goes by the name that it was asked for by.
  template <class B>
  std::vector<Summary> summaries_of(const SessionRunContext<B>& context, const std::vector<NodeName>& names) {
    std::vector<Summary> summaries;
    for (const auto& name : names) {
      const auto node = context.node(name);
      // What a `Loop` publishes is no summary op; any other node that is not known has been added since.
      if (!context.publication(node) && !by_node_.contains(node.name())) index(context.backend().describe());
      summaries.push_back(by_node_[node.name()]);
      if (summaries.back().tag.empty()) summaries.back().tag = bare_name(name);
    }
    return summaries;
  }

 private:
  void index(const std::vector<NodeInfo>& nodes) {
    for (const NodeInfo& node : nodes) by_node_[node.name] = {node.summary_tag, node.summary_kind};
  }

  /// The tag is empty unless the node is a summary op.
  std::map<std::string, Summary> by_node_;
};

}  // namespace tenter::detail
