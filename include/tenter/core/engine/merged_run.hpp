// Gathers several requesters' fetches, feeds and options into one run, and holds its results.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/detail/examples_in.hpp"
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
    for (Value& result : std::span(results_).first(std::exchange(result_count_, 0))) let_go_of(result);
    fetch_count_ = 0;
    if (!std::exchange(has_more_than_fetches_, false)) return;
    feed_nodes_.clear();
    feed_values_.clear();
    feeders_.clear();
    relays_.clear();
    watchers_.clear();
    metadata_.timings.clear();
    options_ = {};
  }

  /// Where the results of the next request will start.
  std::size_t fetch_count() const { return fetch_count_; }

  /// Resolves the names in `args`.
  void add(SessionRunArgs<B>& args, std::string_view who) {
    if (fetches_.size() < fetch_count_ + args.fetches.size()) fetches_.resize(2 * (fetch_count_ + args.fetches.size()));
    for (auto& fetch : args.fetches) fetches_[fetch_count_] = resolve(fetch), ++fetch_count_;
    for (auto& feed : args.feeds) add_feed(resolve(feed), feed.value, who);
    add(args.options, who);
  }

  /// The same in a few instructions, if `args` only fetches some nodes and so owns nothing. Otherwise false.
  TENTER_ALWAYS_INLINE bool add_if_plain(const SessionRunArgs<B>& args) {
    const RunOptions& options = args.options;
    const std::size_t count = args.fetches.size();
    const bool has_options = (std::bit_cast<std::uint64_t>(options.timeout.count()) |
                              reinterpret_cast<std::uintptr_t>(options.watcher) | std::uint64_t{options.trace}) != 0;
    if (!std::is_trivially_destructible_v<Node> || has_options || !args.feeds.empty() || args.feeds.on_heap() ||
        args.fetches.on_heap() || fetch_count_ + count > fetches_.size()) {
      return false;
    }
    Node* next = fetches_.data() + fetch_count_;
    for (const Fetch<B>& fetch : args.fetches) {
      if (fetch.by_name_ || !fetch.key().empty()) return false;
      *next++ = fetch.node_;
    }
    fetch_count_ += count;
    return true;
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

  /// Null if it is not fed.
  const Value* fed(const Node& node) const {
    for (std::size_t i = 0; i < feed_nodes_.size(); ++i) {
      if (feed_nodes_[i] == node) return feed_values_[i];
    }
    return nullptr;
  }

  /// The first axis of the first feed that has one, or zero.
  std::int64_t fed_examples() const {
    if constexpr (std::integral<decltype(examples_in(std::declval<Value>()))>) {
      for (const Value* value : feed_values_) {
        if (const std::int64_t examples = examples_in(*value); examples > 0) return examples;
      }
    }
    return 0;
  }

  void execute(typename B::Executor& executor, const Clock& clock, const Deadline& deadline, bool hooked,
               std::size_t hook_fetches) {
    if (results_.size() < fetch_count_) results_.resize(fetch_count_);
    result_count_ = fetch_count_;
    for (Relay& relay : relays_) watchers_.push_back(&relay);
    const RunRequest<Node, Value> request{
        std::span(fetches_).first(fetch_count_), feed_nodes_, feed_values_, watchers_, deadline,
        options_.trace ? &clock : nullptr,       hooked,      hook_fetches};
    executor.run(request, std::span(results_).first(fetch_count_), metadata_);
    has_more_than_fetches_ = has_more_than_fetches_ || !metadata_.timings.empty();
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
    if (has_more_than_fetches_ || !results.metadata_.timings.empty()) results.metadata_ = std::move(metadata_);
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

  static void let_go_of(Value& value) {
    if constexpr (std::is_same_v<Value, Tensor>) {
      const Tensor gone = std::move(value);  // which leaves it with no value, in fewer stores than an assignment
    } else {
      value = Value();
    }
  }

  const Node& resolve(Target<B>& target) {
    if (target.by_name_) look_up(target);
    return target.node_;
  }

  void look_up(Target<B>& target) { target.node_ = require_node(backend_, target.name_.view()); }

  void add_options(const RunOptions& options, std::string_view who) {
    has_more_than_fetches_ = true;
    if (options.timeout != Seconds(0)) {
      if (!(options.timeout > Seconds(0))) throw ValueError("a timeout of {} s is negative", options.timeout.count());
      if (options_.timeout == Seconds(0) || options.timeout < options_.timeout) options_.timeout = options.timeout;
    }
    options_.trace = options_.trace || options.trace;
    if (options.watcher) relays_.emplace_back(options_.watcher = options.watcher, who);
  }

  void add_feed(const Node& node, const Value& value, std::string_view who) {
    for (std::size_t i = 0; i < feed_nodes_.size(); ++i) {
      if (feed_nodes_[i] == node) throw StateError("'{}' is fed twice: by {} and by {}", node.name(), feeders_[i], who);
    }
    has_more_than_fetches_ = true;
    feed_nodes_.push_back(node);
    feed_values_.push_back(&value);
    feeders_.push_back(who);
  }

  B& backend_;
  /// These two only grow; the counts say how much of them the run under way uses.
  std::vector<Node> fetches_;
  std::vector<Value> results_;
  std::size_t fetch_count_ = 0;
  std::size_t result_count_ = 0;
  bool has_more_than_fetches_ = false;
  std::vector<Node> feed_nodes_;
  std::vector<const Value*> feed_values_;
  std::vector<std::string_view> feeders_;
  std::vector<Relay> relays_;
  std::vector<NodeWatcher*> watchers_;
  RunOptions options_;
  RunMetadata metadata_;
};

}  // namespace tenter::detail
