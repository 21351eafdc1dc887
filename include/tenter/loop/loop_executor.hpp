// Carries out one run of a `Loop`: its updates, and then its outputs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/one_at_a_time.hpp"

namespace tenter::detail {

template <class V>
struct LoopEntry {
  enum class Kind { input, output, published, update };

  NodeInfo info() const {
    constexpr const char* ops[] = {"Input", "Output", "Published", "Update"};
    return {.name = name, .op = ops[static_cast<int>(kind)], .is_input = kind == Kind::input};
  }

  const void* owner = nullptr;
  std::size_t order = 0;
  std::string name;
  Kind kind = Kind::input;
  std::function<V()> compute;
  /// Returns how far the step moves.
  std::function<std::int64_t()> apply;
  std::optional<V> published;
  std::int64_t publications = 0;
  /// A run has asked for it before it was published.
  bool missed = false;

  /// Within a run.
  std::optional<V> value;
  bool computing = false;
};

template <class Loop>
class LoopExecutor {
  using Node = typename Loop::Node;
  using Value = typename Loop::Value;
  using Entry = LoopEntry<Value>;

 public:
  LoopExecutor(Loop& loop, const SessionOptions&) : loop_(loop) {}

  void run(const RunRequest<Node, Value>& request, std::span<Value> results, RunMetadata& metadata) {
    const OneAtATime::Turn turn(loop_.running_);
    loop_.run_ = this;
    request_ = &request;
    metadata_ = &metadata;
    updating_ = updated_ = false;
    try {
      for (std::size_t i = 0; i < request.feed_nodes.size(); ++i) feed(request.feed_nodes[i], *request.feed_values[i]);
      apply_updates();
      for (std::size_t i = 0; i < results.size(); ++i) {
        Entry& entry = loop_.owned(request.fetches[i]);
        if (entry.kind != Entry::Kind::update && !is_still_to_come(entry)) results[i] = evaluate(entry);
      }
    } catch (...) {
      loop_.tainted_ = loop_.tainted_ || updated_ || (updating_ && !only_says_stop());
      finish();
      throw;
    }
    finish();
  }

  const Deadline& deadline() const { return request_->deadline; }

  const Value& evaluate(Entry& entry) {
    if (entry.value) return *entry.value;
    if (entry.kind == Entry::Kind::input) throw InvalidArgumentError("the input '{}' was not fed", entry.name);
    if (entry.kind == Entry::Kind::update) throw ValueError("the update '{}' has no value", entry.name);
    if (entry.kind == Entry::Kind::published && !entry.published) loop_.throw_unpublished(entry);
    if (entry.computing) throw InvalidArgumentError("the output '{}' depends on itself", entry.name);
    touched_.push_back(&entry);
    entry.computing = true;
    timed(entry, [&] { entry.value = entry.published ? *entry.published : entry.compute(); });
    show(entry);
    return *entry.value;
  }

 private:
  /// An update throws these before it changes anything, to say that there is no more to do.
  static bool only_says_stop() {
    try {
      throw;
    } catch (const OutOfRangeError&) {
      return true;
    } catch (const StopTraining&) {
      return true;
    } catch (...) {
      return false;
    }
  }

  /// A trainer's hooks may ask in every run for what only some publish. That needs a type that can stand for no value.
  bool is_still_to_come(Entry& entry) const {
    constexpr bool can_be_empty = std::is_same_v<Value, Tensor> || requires(Value value) { value.defined(); };
    if (entry.kind != Entry::Kind::published || entry.published || entry.value) return false;
    return entry.missed = can_be_empty && request_->hooked && loop_.under_trainer_;
  }

  void feed(const Node& node, const Value& value) {
    Entry& entry = loop_.owned(node);
    if (entry.kind == Entry::Kind::update) throw ValueError("the update '{}' cannot be fed", entry.name);
    touched_.push_back(&entry);
    entry.value = value;
    show(entry);
  }

  void apply_updates() {
    updates_.clear();
    for (const Node& node : request_->fetches) {
      if (Entry& entry = loop_.owned(node); entry.kind == Entry::Kind::update) updates_.push_back(&entry);
    }
    std::sort(updates_.begin(), updates_.end(), [](Entry* a, Entry* b) { return a->order < b->order; });
    updates_.erase(std::unique(updates_.begin(), updates_.end()), updates_.end());
    for (Entry* entry : updates_) {
      timed(*entry, [&] {
        updating_ = true;
        const std::int64_t steps = entry->apply();
        if (steps < 0) throw ValueError("the update '{}' reported {} steps", entry->name, steps);
        loop_.step_ += steps;
        updated_ = true;
      });
      show(*entry);
    }
  }

  template <class Function>
  void timed(const Entry& entry, Function function) {
    const Clock* clock = request_->trace_clock;
    const Seconds start = clock ? clock->now() : Seconds(0);
    function();
    if (clock) metadata_->timings.push_back({entry.name, entry.info().op, start, clock->now() - start});
    if (deadline().remaining() <= Seconds(0)) deadline().expire("running '" + entry.name + "'");
  }

  void show(Entry& entry) {
    for (NodeWatcher* watcher : request_->watchers) {
      const Tensor original = entry.value ? Loop::to_host(*entry.value) : Tensor();
      Tensor shown = original;
      watcher->on_node(entry.info(), {}, shown);
      if (entry.value && shown != original) entry.value = Loop::from_host(shown);
    }
  }

  void finish() {
    for (Entry* entry : touched_) {
      entry->value.reset();
      entry->computing = false;
    }
    touched_.clear();
    loop_.run_ = nullptr;
  }

  Loop& loop_;
  const RunRequest<Node, Value>* request_ = nullptr;
  RunMetadata* metadata_ = nullptr;
  std::vector<Entry*> updates_;
  std::vector<Entry*> touched_;
  bool updating_ = false;
  /// An update has finished, so the input's cursor and the hooks would lag behind the state if the run ended here.
  bool updated_ = false;
};

}  // namespace tenter::detail
