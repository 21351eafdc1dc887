// Feeds each run a batch of examples that a function or a stream gives one by one, read ahead by threads.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "tenter/core/hook.hpp"
#include "tenter/data/detail/batch_pipeline.hpp"
#include "tenter/data/detail/wait_for_input.hpp"
#include "tenter/data/example.hpp"

namespace tenter {

/// The batches do not depend on the threads, the read-ahead, a resume or the number of workers. A batch is used up only
/// by a run that succeeds. An error in reading reaches the run that needs that batch, and names the example.
///
/// - The examples of one batch need the same nodes, types and shapes, but for the sizes that `pad` evens out.
///   Batches may differ.
/// - At most `read_ahead` + 1 batches are held, each as examples and stacked, and for a stream as read. A shuffle also
///   takes 8 bytes for each example of a set of up to 4,194,304, and nothing for a larger one.
/// - tenter's errors keep their type, so an `UnavailableError` goes back to the last checkpoint. Others become an
///   `Error`, with the original nested. An `OutOfRangeError` is a failure here, and not the end of the input.
/// - With threads, a deadline, a signal or a stop handle ends the wait for a batch.
/// - A resume reads nothing again that was trained on, but for what `ExampleStream::state` says.
template <class B = Graph>
class Loader : public SessionRunHook<B> {
 public:
  using Options = LoaderOptions;
  explicit Loader(Options options) : reader_(std::make_unique<detail::ExampleReader>(std::move(options))) {}

  const Options& options() const { return reader_->options(); }
  /// One pass is a trainer's epoch, unless it has `steps_per_epoch`. A stream's length is not known, so that throws.
  std::int64_t batches_per_pass() const {
    if (is_stream()) throw StateError("Loader: the length of a stream is not known");
    return reader_->plan().per_pass();
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Stage stage() const override { return Stage::input; }
  std::string state_key() const override { return is_stream() ? "Loader(stream)" : "Loader"; }

  void state(State& state) override {
    if (state.restoring()) pipeline_.reset();
    state.setting("threads", options().threads);
    state.setting("read_ahead", options().read_ahead);
    if (!is_stream()) {
      reader_->plan().state(state);
      return cursor_.state(state);
    }
    if (!state.restoring()) reader_->catch_up_cursor(position_);
    state("position", position_);
    state.setting("size", options().size);
    state.identity("the seed", options().seed);
    state.setting("drop_last", options().drop_last);
    state.setting("passes", options().passes);
  }

  void begin(SessionRunContext<B>& context) override {
    if (options().threads > 0) context.will_use_threads();
    cursor_.reset();
    reader_->plan().shard(context.rank(), context.worker_count());
    if (is_stream()) {
      position_ = reader_->beginning();
    } else {
      context.offer_steps_per_epoch(batches_per_pass());
    }
  }

  void after_create_session(SessionRunContext<B>& context) override {
    pipeline_.reset();
    if (is_stream()) return place_stream(context);
    cursor_.place(context, reader_->plan());
    cursor_.stop_if_used_up(context, reader_->plan());
  }

  /// The threads start with the first run, so a relaunch that has nothing to do reads nothing.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    if (!is_stream()) cursor_.throw_if_used_up(reader_->plan());
    if (!pipeline_) {
      pipeline_ =
          std::make_unique<detail::BatchPipeline>(*reader_, cursor_.next(), cursor_.end(reader_->plan()), position_);
    }
    detail::wait_for_input(context, [this](Seconds patience) { return pipeline_->wait(patience); });
    const detail::LoadedBatch* batch = pipeline_->front();
    if (batch == nullptr) throw OutOfRangeError("the stream has ended");
    context.weigh_share(batch->weight);
    SessionRunArgs<B> args;
    for (std::size_t i = 0; i < batch->names.size(); ++i)
      args.feeds.add(batch->names[i], B::from_host(batch->values[i]));
    return args;
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    if (is_stream()) std::swap(position_, pipeline_->front()->after);
    pipeline_->pop();
    if (is_stream()) return;
    cursor_.advance();
    cursor_.stop_if_used_up(context, reader_->plan());
  }

  /// Waits for the calls of the user's functions that are under way.
  void cleanup(const Outcome&) override {
    const auto stops_on_return = std::move(pipeline_);
    if (!is_stream()) return;
    reader_->catch_up_cursor(position_);
    reader_->last_used() = position_;
  }

 private:
  bool is_stream() const { return options().stream != nullptr; }

  void place_stream(SessionRunContext<B>& context) {
    if (context.restored()) {
      if (!position_.cursor.empty() || position_.index == 0 || position_.first_example) return;
      context.log().warn(
          "Loader: the checkpoint is {} examples into a stream whose state() visits no cursor, so it cannot seek there",
          position_.index);
    } else if (context.step() > 0 || context.finished_epochs() > 0) {
      if (reader_->last_used() && !options().passes) position_ = *reader_->last_used();
      if (position_.index == 0) context.log().info("Loader: the model has trained, but its stream starts anew");
    }
  }

  /// Apart, so that the pipeline's reference to it survives a move.
  std::unique_ptr<detail::ExampleReader> reader_;
  std::unique_ptr<detail::BatchPipeline> pipeline_;
  /// After the last batch that was used: the first for a function, the second for a stream.
  detail::InputCursor cursor_;
  detail::StreamPosition position_;
};

}  // namespace tenter
