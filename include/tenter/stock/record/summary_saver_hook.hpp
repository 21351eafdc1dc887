// Publishes values of the training run as metrics, for the sinks to write.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/detail/fetching_hook.hpp"
#include "tenter/stock/record/detail/summaries.hpp"

namespace tenter {

struct SummarySaverHookOptions {
  /// A summary op is published under its tag. Any other node goes by its name, as a histogram unless it is one number.
  std::vector<NodeName> names{};
  Every every{.steps = 100};
  /// Also takes every summary op that the model has, which may be none.
  bool all = false;
};

/// The nodes join the run that is expected to reach the period; if a run moves the step further than the last one did,
/// they are recorded one run late. While gradients are accumulated, the last run of the step counts.
template <class B = Graph>
class SummarySaverHook : public detail::FetchingHook<B> {
 public:
  using Options = SummarySaverHookOptions;
  explicit SummarySaverHook(Options options) : detail::FetchingHook<B>(options.every), options_(std::move(options)) {
    detail::require_period(options_.every, "SummarySaverHook");
    if (options_.names.empty() && !options_.all)
      throw ValueError("SummarySaverHook: give it 'names', or '.all = true'");
  }

  void declare(Declarations& declarations) override {
    for (const detail::Summary& summary : summaries_) declarations.mirrors(summary.tag);
    declarations.nothing_else(*this);
  }
  std::string state_key() const override { return detail::key_with_names("SummarySaverHook", options_.names); }

  void begin(SessionRunContext<B>& context) override {
    std::vector<NodeName> names = options_.names;
    auto nodes = detail::find_nodes(context, names);
    const auto named = static_cast<std::ptrdiff_t>(nodes.size());
    for (const NodeInfo& info : options_.all ? context.backend().describe() : std::vector<NodeInfo>()) {
      if (info.summary_tag.empty()) continue;
      const auto node = context.node(info.name);
      if (std::count(nodes.begin(), nodes.begin() + named, node) > 0) continue;
      names.emplace_back(info.name);
      nodes.push_back(node);
    }
    ops_ = context.template shared<detail::SummaryOps>("");
    summaries_ = ops_->summaries_of(context, names);
    this->fetch(std::move(nodes));
  }

 private:
  void use(SessionRunContext<B>& context, std::span<const Tensor> values) override {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!values[i].has_value() && context.publication(this->nodes()[i])) continue;
      summaries_[i].publish(context.metrics(), values[i], MetricOrigin::training);
    }
  }

  Options options_;
  std::shared_ptr<detail::SummaryOps> ops_;
  std::vector<detail::Summary> summaries_;
};

}  // namespace tenter
