// Prints values of the training run now and then.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/stock/detail/fetching_hook.hpp"

namespace tenter {

struct LoggingTensorHookOptions {
  /// Printed in this order, under these names.
  std::vector<NodeName> names{};
  /// May be empty if `at_end` is set.
  Every every{};
  /// Also prints when training ends, by a side run, so the nodes can need no feed.
  bool at_end = false;
  /// More nodes, each under a label of your choice. They follow `names`, sorted by label.
  std::map<std::string, NodeName> labelled{};
  /// Makes the whole line from the values, by name or label.
  std::function<std::string(const std::map<std::string, Tensor>&)> formatter{};
};

/// As in "step 200: loss = 0.41, accuracy = 0.86 (1.204 s)", with the time since the line before.
template <class B = Graph>
class LoggingTensorHook : public detail::FetchingHook<B> {
 public:
  using Options = LoggingTensorHookOptions;
  explicit LoggingTensorHook(Options options)
      : detail::FetchingHook<B>(options.every), options_(std::move(options)), names_(options_.names) {
    if (!options_.at_end || !options_.every.empty()) detail::require_period(options_.every, "LoggingTensorHook");
    for (const auto& name : names_) labels_.push_back(name.str());
    for (const auto& [label, name] : options_.labelled) {
      labels_.push_back(label);
      names_.push_back(name);
    }
    detail::require_names("LoggingTensorHook", names_);
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string state_key() const override { return detail::key_with_names("LoggingTensorHook", names_); }

  void begin(SessionRunContext<B>& context) override {
    this->fetch(detail::find_nodes(context, names_));
    last_time_.reset();
  }

  void end(SessionRunContext<B>& context) override {
    if (options_.at_end) this->use_side_run(context);
  }

 private:
  void use(SessionRunContext<B>& context, std::span<const Tensor> values) override {
    if (options_.formatter) {
      std::map<std::string, Tensor> by_label;
      for (std::size_t i = 0; i < values.size(); ++i) by_label.emplace(labels_[i], values[i]);
      return context.log().info("{}", options_.formatter(by_label));
    }
    std::string line = fmt::format("step {}:", context.step());
    for (std::size_t i = 0; i < values.size(); ++i) {
      line += fmt::format("{} {} = {}", i > 0 ? "," : "", labels_[i], to_string(values[i]));
    }
    const Seconds now = context.clock().now();
    if (last_time_) line += fmt::format(" ({:.3f} s)", (now - *last_time_).count());
    last_time_ = now;
    context.log().info("{}", line);
  }

  Options options_;
  std::vector<NodeName> names_;
  std::vector<std::string> labels_;
  std::optional<Seconds> last_time_;
};

}  // namespace tenter
