// Feeds each run the next batch of a data set that is in memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/data/detail/input_cursor.hpp"

namespace tenter {

struct BatchesOptions {
  /// Each node with its examples, one a row. A `Tensor` is shared, never copied; an Eigen matrix is converted once.
  std::vector<std::pair<NodeName, Tensor>> data{};
  /// Among several workers, the size of the whole batch: each is fed its share.
  std::int64_t size = 32;
  /// A new order for each pass, which depends only on `seed` and the number of the pass.
  bool shuffle = false;
  std::uint64_t seed = 0;
  /// Leaves out the last batch of a pass if it is short.
  bool drop_last = false;
  /// The input ends after this many passes. If empty, it never does.
  std::optional<std::int64_t> passes{};
  /// A checkpoint knows its data by a digest, and refuses other data. True is for data that each launch draws anew.
  bool differs_by_launch = false;
};

namespace detail {

/// Empty where the data may differ.
inline std::optional<DataDigest> digest_of_data(const BatchesOptions& options) {
  if (options.differs_by_launch) return std::nullopt;
  // By name, so that the order of the pairs does not count.
  std::map<std::string, const Tensor*> columns;
  for (const auto& [name, values] : options.data) columns[name.str()] = &values;
  DataDigest digest;
  for (const auto& [name, values] : columns) digest.add(*values);
  return digest;
}

/// Gives any batch by its number, counted across passes.
class BatchReader {
 public:
  explicit BatchReader(BatchesOptions options);

  const BatchesOptions& options() const { return options_; }
  const std::vector<NodeName>& names() const { return names_; }
  BatchPlan& plan() { return plan_; }
  const BatchPlan& plan() const { return plan_; }

  /// A tensor for each of `names()`. The memory of the last batch is reused unless someone still holds it.
  const std::vector<Tensor>& read(std::int64_t batch);
  /// Of the share that was read last.
  double weight() const { return weight_; }

 private:
  BatchesOptions options_;
  std::vector<NodeName> names_;
  BatchPlan plan_;
  std::vector<Tensor> buffers_;
  double weight_ = 1;
};

template <class B>
Feeds<B> feeds_of(const std::vector<NodeOf<B>>& nodes, const std::vector<Tensor>& values) {
  Feeds<B> feeds;
  for (std::size_t i = 0; i < nodes.size(); ++i) feeds.add(nodes[i], B::from_host(values[i]));
  return feeds;
}

}  // namespace detail

/// A batch is used up only by a run that succeeds. One pass is a trainer's epoch, unless it has `steps_per_epoch`.
///
/// The order is the same on every platform. A resume seeks to the next batch, and refuses other data, or another
/// `size`, `drop_last` or `seed`.
///
/// A trainer that continues a model without a checkpoint does not see the first shuffle again. With `starting_epoch` it
/// gets the batches that one long run would get there, and otherwise it starts at the first whole pass past the global
/// step. `passes` counts from that start.
template <class B = Graph>
class Batches : public SessionRunHook<B> {
 public:
  using Options = BatchesOptions;
  explicit Batches(Options options) : reader_(std::move(options)) {}

  const Options& options() const { return reader_.options(); }
  std::int64_t batches_per_pass() const { return reader_.plan().per_pass(); }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Stage stage() const override { return Stage::input; }
  std::string state_key() const override { return detail::key_with_names("Batches", reader_.names()); }

  void state(State& state) override {
    reader_.plan().state(state, !options().differs_by_launch);
    if (digest_) state.identity("the data", *digest_);
    cursor_.state(state);
  }

  void begin(SessionRunContext<B>& context) override {
    nodes_ = detail::find_nodes(context, reader_.names());
    digest_ = detail::digest_of_data(options());
    cursor_.reset();
    reader_.plan().shard(context.rank(), context.worker_count());
    context.offer_steps_per_epoch(batches_per_pass());
  }

  void after_create_session(SessionRunContext<B>& context) override {
    cursor_.place(context, reader_.plan());
    cursor_.stop_if_used_up(context, reader_.plan());
  }

  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    cursor_.throw_if_used_up(reader_.plan());
    const std::vector<Tensor>& values = reader_.read(cursor_.next());
    context.weigh_share(reader_.weight());
    return {.feeds = detail::feeds_of<B>(nodes_, values)};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    cursor_.advance();
    cursor_.stop_if_used_up(context, reader_.plan());
  }

 private:
  detail::BatchReader reader_;
  detail::InputCursor cursor_;
  std::optional<DataDigest> digest_;
  std::vector<detail::NodeOf<B>> nodes_;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY detail::BatchReader::BatchReader(BatchesOptions options)
    : options_(std::move(options)), buffers_(options_.data.size()) {
  if (options_.data.empty()) throw ValueError("Batches: 'data' is empty; give it pairs of a node and its examples");
  const auto rows = [this] { return options_.data[0].second.shape()[0]; };
  for (const auto& [name, values] : options_.data) {
    if (!values.has_value() || values.shape().rank() == 0) {
      throw ValueError("Batches: the data for '{}' has no rows: it is {}", name.str(), to_string(values));
    }
    if (values.shape()[0] != rows()) {
      throw ValueError("Batches: '{}' has {} rows but '{}' has {}", names_[0].str(), rows(), name.str(),
                       values.shape()[0]);
    }
    names_.push_back(name);
  }
  plan_ = BatchPlan("Batches",
                    {rows(), options_.size, options_.shuffle, options_.seed, options_.drop_last, options_.passes});
}

TENTER_BODY const std::vector<Tensor>& detail::BatchReader::read(std::int64_t batch) {
  const BatchPlan::Share share = plan_.select(batch);
  weight_ = share.weight;
  for (std::size_t column = 0; column < buffers_.size(); ++column) {
    const Tensor& all = options_.data[column].second;
    Tensor& buffer = buffers_[column];
    Shape shape = all.shape();
    const std::size_t row_bytes = all.bytes().size() / static_cast<std::size_t>(shape[0]);
    // A resume may start with the short batch; room for a full one keeps later steps off the heap.
    shape[0] = std::min(options_.size, shape[0]);
    buffer.reset(all.dtype(), shape);
    shape[0] = share.count;
    buffer.reset(all.dtype(), shape);
    const std::byte* source = all.bytes().data();
    std::byte* target = buffer.mutable_bytes().data();
    for (std::int64_t place = share.first; place < share.first + share.count; ++place, target += row_bytes) {
      std::memcpy(target, source + static_cast<std::size_t>(plan_.example(place)) * row_bytes, row_bytes);
    }
  }
  return buffers_;
}

#endif

}  // namespace tenter
