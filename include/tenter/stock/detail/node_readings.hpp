// Turns the values of a watched node into readings.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/stock/detail/running_mean.hpp"

namespace tenter::detail {

/// What is known of a node from its description.
struct NodeSources {
  /// The placeholders that it is computed from.
  std::vector<std::string> placeholders{};
  /// The backend tells nothing of how it is computed.
  bool is_opaque = false;
};
NodeSources sources_of(const std::string& name, const std::vector<NodeInfo>& model);

/// - A node that depends on the batch, or a value that every update publishes, gives its mean over the period.
/// - A value that is published now and then gives a reading each time.
/// - Any other node is computed when the period ends, by a side run.
template <class B>
class NodeReadings {
 public:
  /// What an event has brought.
  enum class News { none, reading, possible_reading };

  NodeReadings() = default;
  /// With `each_run`, every value of the node is a reading, and there are no means.
  NodeReadings(std::string name, bool each_run) : name_(std::move(name)), each_run_(each_run) {}

  void state(State& state) {
    if (state.restoring()) *this = NodeReadings(name_, each_run_);
    state("mean", mean_);
    state("rhythm", rhythm_);
    state("is_in_update", is_in_update_);
  }

  /// In the user's own loop, a node may exist only once it has been published.
  bool exists(const SessionRunContext<B>& context) {
    if (!node_) node_ = context.find(name_);
    return node_.has_value();
  }
  /// Whether it gives readings that need no period.
  bool is_occasional(const SessionRunContext<B>& context) {
    return exists(context) && (each_run_ || (context.publication(*node_) && rhythm_ != Rhythm::every_update));
  }

  /// For what has been published by code that runs out of turn.
  void pass_over(const SessionRunContext<B>& context) {
    if (exists(context)) fresh_.take(context, *node_);
  }

  /// Between two runs.
  News look(const SessionRunContext<B>& context) {
    const ValueOf<B>* value = exists(context) ? fresh_.take(context, *node_) : nullptr;
    if (value) mean_.add(context, *value);
    return value && is_occasional(context) ? News::reading : News::none;
  }

  SessionRunArgs<B> before_run(const SessionRunContext<B>& context) {
    step_before_run_ = context.step();
    if (!exists(context) || context.publication(*node_)) return {};
    if (each_run_ || run_has_its_batch(context)) return {*node_};
    return {};
  }

  /// `possible_reading` is for the run's first update: only the second shows whether its value was one of its own.
  News after_run(const SessionRunContext<B>& context, const SessionRunValues<B>& values) {
    const ValueOf<B>* value = exists(context) ? fresh_.take(context, *node_) : nullptr;
    if (!values.empty()) value = &values[0];
    if (value) mean_.add(context, *value);
    if (each_run_) return value ? News::reading : News::none;
    if (node_ && !context.publication(*node_)) return News::none;

    is_in_update_ = is_in_update_ || value;
    if (context.step() == step_before_run_) return News::none;
    const bool published = std::exchange(is_in_update_, false);
    const Rhythm before = rhythm_;
    if (before == Rhythm::every_update) return News::none;
    if (!published) {
      rhythm_ = Rhythm::not_last_update;
      return mean_.empty() ? News::none : News::reading;
    }
    rhythm_ = before == Rhythm::last_update ? Rhythm::every_update : Rhythm::last_update;
    if (before == Rhythm::last_update) return News::none;
    return before == Rhythm::no_update_yet ? News::possible_reading : News::reading;
  }

  std::optional<double> peek() const { return mean_.get(); }
  /// Every worker that has the watcher must call these in the same event, so that all decide alike.
  std::optional<double> take(const SessionRunContext<B>& context) { return mean_.take_among_workers(context); }
  std::optional<double> end_period(const SessionRunContext<B>& context) {
    if (!exists(context) || each_run_) return std::nullopt;
    if (mean_.empty() && !context.publication(*node_) && !depends_on_batch(context)) {
      const auto scope = context.evaluation_scope();
      mean_.add(context, context.session().run(*node_)[0]);
    }
    return take(context);
  }

 private:
  /// Which of the updates so far have published it. Checkpoints store these numbers.
  enum class Rhythm { no_update_yet = 0, not_last_update = 1, last_update = 2, every_update = 3 };

  bool run_has_its_batch(const SessionRunContext<B>& context) {
    if (depends_on_batch_ == false) return false;
    const Feeds<B> feeds = context.feeds();
    if (feeds.empty() || !depends_on_batch(context)) return false;
    for (const NodeOf<B>& placeholder : placeholders_) {
      const auto feeds_it = [&](const Feed<B>& feed) { return feed.is_for(placeholder); };
      if (std::none_of(feeds.begin(), feeds.end(), feeds_it)) return false;
    }
    return true;
  }

  bool depends_on_batch(const SessionRunContext<B>& context) {
    if (depends_on_batch_) return *depends_on_batch_;
    const NodeSources sources = sources_of(node_->name(), context.backend().describe());
    for (const std::string& name : sources.placeholders) placeholders_.push_back(context.node(name));
    depends_on_batch_ = !placeholders_.empty();
    if (!sources.is_opaque || context.feeds().empty()) return *depends_on_batch_;
    try {
      const auto scope = context.evaluation_scope();
      context.session().run(*node_);
    } catch (const InvalidArgumentError&) {  // it has asked for an input
      depends_on_batch_ = true;
    }
    return *depends_on_batch_;
  }

  std::string name_;
  bool each_run_ = false;
  std::optional<NodeOf<B>> node_;
  std::optional<bool> depends_on_batch_;
  std::vector<NodeOf<B>> placeholders_;
  FreshValue<B> fresh_;
  RunningMean<B> mean_;
  Rhythm rhythm_ = Rhythm::no_update_yet;
  /// A run of the update under way has published it.
  bool is_in_update_ = false;
  std::int64_t step_before_run_ = 0;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY NodeSources sources_of(const std::string& name, const std::vector<NodeInfo>& model) {
  std::map<std::string_view, const NodeInfo*> unvisited;
  for (const NodeInfo& node : model) unvisited[node.name] = &node;
  NodeSources sources;
  for (std::vector<std::string_view> waiting{name}; !waiting.empty();) {
    const auto found = unvisited.find(waiting.back());
    waiting.pop_back();
    if (found == unvisited.end()) continue;
    const NodeInfo& node = *found->second;
    unvisited.erase(found);
    if (node.is_input) sources.placeholders.push_back(node.name);
    sources.is_opaque = sources.is_opaque || (!node.is_input && !node.dtype);
    waiting.insert(waiting.end(), node.inputs.begin(), node.inputs.end());
  }
  return sources;
}

#endif

}  // namespace tenter::detail
