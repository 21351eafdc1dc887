// Gathers several requesters' fetches, feeds and options into one run, and holds its results.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/lookup.hpp"
#include "tenter/core/run_args.hpp"
#include "tenter/core/run_values.hpp"

namespace tenter::detail {

/// Reused from run to run, so that its vectors stop allocating. It points into the arguments that it was given.
template <class B>
class MergedRun {
  using Node = NodeOf<B>;
  using Value = ValueOf<B>;

 public:
  explicit MergedRun(B& backend) : backend_(backend) {}

  void clear() {
    fetches_.clear();
    feed_nodes_.clear();
    feed_values_.clear();
    feeders_.clear();
    relays_.clear();
    results_.clear();
    metadata_.timings.clear();
    options_ = {};
  }

  /// Resolves the names in `args`, and returns where its results will start.
  [[gnu::always_inline]] std::size_t add(SessionRunArgs<B>& args, std::string_view who) {
    const std::size_t offset = fetches_.size();
    for (auto& fetch : args.fetches) fetches_.push_back(resolve(fetch));
    for (auto& feed : args.feeds) add_feed(resolve(feed), feed.value, who);
    add(args.options, who);
    return offset;
  }

  void add(const RunOptions& options, std::string_view who) {
    if (options.timeout != Seconds(0) || options.trace || options.watcher) [[unlikely]]
      add_options(options, who);
  }

  const RunOptions& options() const { return options_; }

  Feeds<B> feeds() const {
    Feeds<B> feeds;
    for (std::size_t i = 0; i < feed_nodes_.size(); ++i) feeds.add(feed_nodes_[i], *feed_values_[i]);
    return feeds;
  }

  void execute(typename B::Executor& executor, const Clock& clock, const Deadline& deadline, bool hooked) {
    results_.resize(fetches_.size());
    watchers_.clear();
    for (Relay& relay : relays_) watchers_.push_back(&relay);
    const RunRequest<Node, Value> request{
        fetches_, feed_nodes_, feed_values_, watchers_, deadline, options_.trace ? &clock : nullptr, hooked};
    executor.run(request, std::span<Value>(results_), metadata_);
  }

  /// After `execute` has thrown: the requester whose watcher did it, if one did.
  std::optional<std::string_view> thrower() const {
    for (const Relay& relay : relays_) {
      if (relay.threw) return relay.who;
    }
    return std::nullopt;
  }

  SessionRunValues<B> view(const Fetches<B>& fetches, std::size_t offset) const {
    return {{fetches.data(), fetches.size()}, {results_.data() + offset, fetches.size()}, options_, metadata_};
  }

  /// Gives one requester its results for good. Call `clear` next, so that the backend may reuse the others.
  void hand_over(const Fetches<B>& fetches, std::size_t offset, RunResults<B>& results) {
    results.fetches_ = fetches;
    results.values_.clear();
    for (std::size_t i = 0; i < fetches.size(); ++i) results.values_.emplace_back(std::move(results_[offset + i]));
    if (options_.trace || !results.metadata_.timings.empty()) results.metadata_ = std::move(metadata_);
  }

 private:
  struct Relay final : NodeWatcher {
    Relay(NodeWatcher* watcher, std::string_view who) : watcher(watcher), who(who) {}
    void on_node(const NodeInfo& node, std::span<const Tensor> inputs, Tensor& value) override {
      threw = true;
      watcher->on_node(node, inputs, value);
      threw = false;
    }

    NodeWatcher* watcher;
    std::string_view who;
    bool threw = false;
  };

  const Node& resolve(Target<B>& target) {
    if (target.by_name_) look_up(target);
    return target.node_;
  }

  // The rarer requests are kept out of line, so that a plain fetch costs a few instructions.
  [[gnu::noinline]] void look_up(Target<B>& target) { target.node_ = require_node(backend_, target.name_.view()); }

  [[gnu::noinline]] void add_options(const RunOptions& options, std::string_view who) {
    if (options.timeout != Seconds(0)) {
      if (!(options.timeout > Seconds(0))) throw ValueError("a timeout of {} s is negative", options.timeout.count());
      if (options_.timeout == Seconds(0) || options.timeout < options_.timeout) options_.timeout = options.timeout;
    }
    options_.trace = options_.trace || options.trace;
    if (options.watcher) relays_.emplace_back(options_.watcher = options.watcher, who);
  }

  [[gnu::noinline]] void add_feed(const Node& node, const Value& value, std::string_view who) {
    for (std::size_t i = 0; i < feed_nodes_.size(); ++i) {
      if (feed_nodes_[i] == node) throw StateError("'{}' is fed twice: by {} and by {}", node.name(), feeders_[i], who);
    }
    feed_nodes_.push_back(node);
    feed_values_.push_back(&value);
    feeders_.push_back(who);
  }

  B& backend_;
  std::vector<Node> fetches_;
  std::vector<Node> feed_nodes_;
  std::vector<const Value*> feed_values_;
  std::vector<std::string_view> feeders_;
  std::vector<Relay> relays_;
  std::vector<NodeWatcher*> watchers_;
  std::vector<Value> results_;
  RunOptions options_;
  RunMetadata metadata_;
};

}  // namespace tenter::detail
