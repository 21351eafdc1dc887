// Feeds each run the next batch of a data set that is in memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/detail/node_list.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/data/detail/shuffle.hpp"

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
};

namespace detail {

/// Gives any batch by its number, counted across passes.
class BatchReader {
 public:
  explicit BatchReader(BatchesOptions options) : options_(std::move(options)), buffers_(options_.data.size()) {
    if (options_.data.empty()) throw ValueError("Batches: 'data' is empty; give it pairs of a node and its examples");
    if (options_.size < 1) throw ValueError("Batches: the batch size must be at least 1, not {}", options_.size);
    if (options_.passes.value_or(0) < 0) throw ValueError("Batches: passes is negative ({})", *options_.passes);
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
    if (per_pass() == 0) throw ValueError("Batches: {} rows make no batch of {}", rows(), options_.size);
  }

  const BatchesOptions& options() const { return options_; }
  const std::vector<NodeName>& names() const { return names_; }
  std::int64_t rows() const { return options_.data[0].second.shape()[0]; }
  std::int64_t per_pass() const {
    return rows() / options_.size + (rows() % options_.size != 0 && !options_.drop_last ? 1 : 0);
  }

  void shard(int rank, int workers) {
    if (options_.size % workers != 0) {
      throw ValueError("a batch of {} does not divide among {} workers; choose a multiple", options_.size, workers);
    }
    rank_ = rank;
    workers_ = workers;
  }

  /// `nodes` stand for `names()`. The memory of the last batch is reused unless someone still holds it.
  template <class B>
  Feeds<B> feeds(const std::vector<NodeOf<B>>& nodes, std::int64_t batch) {
    const Rows rows = select(batch);
    Feeds<B> feeds;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      gather(options_.data[i].second, rows, buffers_[i]);
      feeds.add(nodes[i], B::from_host(buffers_[i]));
    }
    return feeds;
  }

 private:
  /// A stretch of the order of a pass.
  struct Rows {
    std::int64_t first;
    std::int64_t count;
  };

  Rows select(std::int64_t batch) {
    arrange(batch / per_pass());
    const std::int64_t first = batch % per_pass() * options_.size;
    const std::int64_t count = std::min(options_.size, rows() - first);
    // Shares are equal, so that their mean is the batch's; where the rows do not divide, the last ones overlap.
    const std::int64_t share = (count + workers_ - 1) / workers_;
    return {first + std::min(rank_ * share, count - share), share};
  }

  void arrange(std::int64_t pass) {
    if (!options_.shuffle || pass == arranged_pass_) return;
    order_.resize(static_cast<std::size_t>(rows()));
    shuffled_order(order_, options_.seed, pass);
    arranged_pass_ = pass;
  }

  void gather(const Tensor& all, Rows rows, Tensor& batch) const {
    Shape shape = all.shape();
    const std::size_t row_bytes = all.bytes().size() / static_cast<std::size_t>(shape[0]);
    // A resume may start with the short batch; room for a full one keeps later steps off the heap.
    shape[0] = std::min(options_.size, shape[0]);
    batch.reset(all.dtype(), shape);
    shape[0] = rows.count;
    batch.reset(all.dtype(), shape);
    const std::byte* source = all.bytes().data();
    std::byte* target = batch.mutable_bytes().data();
    for (std::int64_t i = rows.first; i < rows.first + rows.count; ++i, target += row_bytes) {
      const auto row = static_cast<std::size_t>(options_.shuffle ? order_[static_cast<std::size_t>(i)] : i);
      std::memcpy(target, source + row * row_bytes, row_bytes);
    }
  }

  BatchesOptions options_;
  std::vector<NodeName> names_;
  std::vector<Tensor> buffers_;
  std::vector<std::int64_t> order_;
  std::int64_t arranged_pass_ = -1;
  std::int64_t rank_ = 0;
  std::int64_t workers_ = 1;
};

}  // namespace detail

/// A batch is used up only by a run that succeeds. One pass is a trainer's epoch, unless it has `steps_per_epoch`.
template <class B = Graph>
class Batches : public SessionRunHook<B> {
 public:
  using Options = BatchesOptions;
  explicit Batches(Options options) : reader_(std::move(options)) {}

  const Options& options() const { return reader_.options(); }
  std::int64_t batches_per_pass() const { return reader_.per_pass(); }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Stage stage() const override { return Stage::input; }
  std::string state_key() const override { return detail::key_with_names("Batches", reader_.names()); }

  void state(State& state) override {
    keep_unchanged(state, "size", "a batch size of", options().size);
    keep_unchanged(state, "rows", "a data length of", reader_.rows());
    keep_unchanged(state, "per_pass", "a number of batches a pass of", reader_.per_pass());
    state("taken", taken_);
  }

  void begin(SessionRunContext<B>& context) override {
    nodes_ = detail::find_nodes(context, reader_.names());
    taken_ = 0;
    reader_.shard(context.rank(), context.worker_count());
    context.offer_steps_per_epoch(reader_.per_pass());
  }

  void after_create_session(SessionRunContext<B>& context) override { stop_if_used_up(context); }

  SessionRunArgs<B> before_run(SessionRunContext<B>&) override {
    if (used_up()) throw OutOfRangeError(end_message());
    return {.feeds = reader_.feeds<B>(nodes_, taken_)};
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    ++taken_;
    stop_if_used_up(context);
  }

 private:
  static void keep_unchanged(State& state, const char* field, const char* what, std::int64_t now) {
    std::int64_t saved = now;
    state(field, saved);
    if (saved == now) return;
    throw ValueError(
        "the checkpoint has {} {}, but this run has {}; go back to that, or start afresh in another directory", what,
        saved, now);
  }

  bool used_up() const { return options().passes && taken_ / reader_.per_pass() >= *options().passes; }
  std::string end_message() const { return fmt::format("pass {} was the last", *options().passes); }
  void stop_if_used_up(SessionRunContext<B>& context) const {
    if (used_up()) context.request_stop(end_message(), Reason::end_of_input);
  }

  detail::BatchReader reader_;
  std::vector<detail::NodeOf<B>> nodes_;
  std::int64_t taken_ = 0;
};

}  // namespace tenter
