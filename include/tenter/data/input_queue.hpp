// Feeds each run with what other threads have prepared.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "tenter/core/detail/digest.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/data/detail/wait_for_input.hpp"

namespace tenter {

struct InputQueueOptions {
  /// `push` waits while this many batches are queued.
  std::int64_t capacity = 4;
};

/// Copies share one queue: add one, and give each producer its own, which may outlive the session. A queue serves one
/// session, whose end closes it. A batch is used up only by a run that succeeds.
///
/// A signal, a stop handle or the run's deadline ends a wait for input. A queue cannot seek. So if the first batch
/// after a resume is the run's first, it drops as many as have been trained on; and otherwise it goes on with whatever
/// is pushed.
template <class B = Graph>
class InputQueue : public SessionRunHook<B> {
 public:
  using Options = InputQueueOptions;
  explicit InputQueue(const Options& options = {}) : capacity_(options.capacity) {
    if (capacity_ < 1) throw ValueError("InputQueue: the capacity must be at least 1, not {}", capacity_);
  }

  /// Waits for room. Returns false, and drops the feeds, once the queue is closed. The values must own their memory.
  bool push(Feeds<B> feeds) const {
    std::unique_lock lock(queue_->mutex);
    queue_->changed.wait(lock, [&] { return queue_->closed || std::ssize(queue_->batches) < capacity_; });
    if (queue_->closed) return false;
    queue_->batches.push_back(std::move(feeds));
    queue_->changed.notify_all();
    return true;
  }

  /// The input ends after what is queued. With an `error`, the run that finds the queue empty throws it.
  void close(const std::exception_ptr& error = nullptr) const {
    const std::lock_guard lock(queue_->mutex);
    if (!std::exchange(queue_->closed, true)) queue_->error = error;
    queue_->changed.notify_all();
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  Stage stage() const override { return Stage::input; }
  void state(State& state) override {
    state("taken", taken_);
    state("first_batch", first_batch_);
    state.setting("capacity", capacity_);
  }

  void after_create_session(SessionRunContext<B>& context) override {
    if (to_drop_ == 0) is_first_batch_ = true;
    if (taken_ > 0 && !first_batch_) {
      context.log().warn(
          "InputQueue cannot seek, and this checkpoint does not tell whether the {} batches that it has trained on are "
          "being pushed again",
          taken_);
    }

    const std::lock_guard lock(queue_->mutex);
    stop_if_drained(context);
  }

  /// A close, a signal or a stop handle during the wait can end the run only by `OutOfRangeError`.
  SessionRunArgs<B> before_run(SessionRunContext<B>& context) override {
    std::unique_lock lock(queue_->mutex);
    const auto ready = [&] { return queue_->closed || !queue_->batches.empty(); };
    for (;; --to_drop_) {
      detail::wait_for_input(context,
                             [&](Seconds patience) { return queue_->changed.wait_for(lock, patience, ready); });
      if (!queue_->batches.empty() && std::exchange(is_first_batch_, false)) note_first_batch(context);
      if (queue_->batches.empty() || to_drop_ == 0) break;
      queue_->batches.pop_front();
      queue_->changed.notify_all();
    }
    if (!queue_->batches.empty()) return {.feeds = queue_->batches.front()};
    if (queue_->error) std::rethrow_exception(queue_->error);
    throw OutOfRangeError(drained);
  }

  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>&) override {
    const std::lock_guard lock(queue_->mutex);
    queue_->batches.pop_front();
    ++taken_;
    has_trained_ = true;
    queue_->changed.notify_all();
    stop_if_drained(context);
  }

  void cleanup(const Outcome&) override { close(); }

 private:
  static constexpr const char* drained = "the queue is closed and empty";

  struct Queue {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Feeds<B>> batches;
    bool closed = false;
    std::exception_ptr error;
  };

  void note_first_batch(SessionRunContext<B>& context) {
    std::uint64_t digest = 0;
    for (const auto& feed : queue_->batches.front()) digest = detail::digest(B::to_host(feed.value), digest);
    if (taken_ == 0) first_batch_ = digest;
    if (taken_ == 0 || first_batch_ != digest || has_trained_) return;
    to_drop_ = taken_;
    context.log().info("InputQueue: the input starts over, so its first {} batches are dropped", taken_);
  }

  void stop_if_drained(SessionRunContext<B>& context) const {
    if (queue_->closed && queue_->batches.empty() && !queue_->error)
      context.request_stop(drained, Reason::end_of_input);
  }

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  std::int64_t capacity_;
  std::int64_t taken_ = 0;
  /// A digest.
  std::optional<std::uint64_t> first_batch_;
  bool is_first_batch_ = true;
  /// After a roll-back the producer goes on where it was.
  bool has_trained_ = false;
  std::int64_t to_drop_ = 0;
};

}  // namespace tenter
