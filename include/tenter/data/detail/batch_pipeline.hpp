// The threads of a `Loader`. They share the examples of the oldest unfinished batch, so that memory is bounded by the
// read-ahead whatever their number, and batches come out in order.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/data/detail/example_reader.hpp"

namespace tenter::detail {

/// Only the thread that made it may call it. It reads from its construction, and waits for its threads when destroyed.
class BatchPipeline {
 public:
  /// The arguments after `reader` are those of its `start`.
  BatchPipeline(ExampleReader& reader, std::int64_t batch, std::optional<std::int64_t> end,
                const StreamPosition& position);
  BatchPipeline(const BatchPipeline&) = delete;
  BatchPipeline& operator=(const BatchPipeline&) = delete;
  ~BatchPipeline() { stop(); }

  /// False if the next batch is not ready in that time. Without threads it makes the batch, however long that takes.
  bool wait(Seconds patience);
  /// Once `wait` is true: the next batch, or null at the end. Throws what making it threw.
  LoadedBatch* front();
  void pop();

 private:
  struct Slot {
    LoadedBatch batch{};
    std::size_t claimed = 0;
    std::size_t finished = 0;
    bool ready = false;
    /// Of several, that of the first place, so that the report does not depend on the threads.
    std::exception_ptr error{};
    std::size_t error_place = 0;
  };
  using Lock = std::unique_lock<std::mutex>;

  Slot& slot(std::size_t number) { return slots_[number % slots_.size()]; }
  /// These let go of the lock while they work, and return false if there is nothing to do.
  bool work(Lock& lock) {
    // A stream is read by one thread at a time, so that goes first, as long as another is there to make the examples.
    return (reader_.options().threads > 1 && choose_examples(lock)) || make_examples(lock) || choose_examples(lock);
  }
  bool choose_examples(Lock& lock);
  bool make_examples(Lock& lock);
  void mark_ready(Slot& slot);
  void stop();

  template <class Work>
  static std::exception_ptr unlocked(Lock& lock, Work work) {
    std::exception_ptr error;
    lock.unlock();
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    return error;
  }

  ExampleReader& reader_;
  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_batch_;
  /// Counts of batches: those that were used, those whose examples are all claimed, and those that were chosen.
  std::size_t popped_ = 0;
  std::size_t claimed_ = 0;
  std::size_t chosen_ = 0;
  bool choosing_ = false;
  bool exhausted_ = false;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> threads_;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY BatchPipeline::BatchPipeline(ExampleReader& reader, std::int64_t batch, std::optional<std::int64_t> end,
                                         const StreamPosition& position)
    : reader_(reader),
      slots_(reader.options().threads > 0 ? static_cast<std::size_t>(reader.options().read_ahead) + 1 : 1) {
  reader.start(batch, end, position);
  try {
    while (std::ssize(threads_) < reader.options().threads) {
      threads_.emplace_back([this] {
        for (Lock lock(mutex_); !stopping_;) {
          if (!work(lock)) has_work_.wait(lock);
        }
      });
    }
  } catch (...) {
    stop();
    throw;
  }
}

TENTER_BODY void BatchPipeline::stop() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  reader_.interrupt();
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  reader_.finish();
}

TENTER_BODY bool BatchPipeline::wait(Seconds patience) {
  Lock lock(mutex_);
  const auto ready = [this] { return slot(popped_).ready; };
  while (threads_.empty() && !ready() && work(lock)) {
  }
  return has_batch_.wait_for(lock, patience, ready);
}

TENTER_BODY LoadedBatch* BatchPipeline::front() {
  Slot& next = slot(popped_);
  if (next.error) std::rethrow_exception(next.error);
  return next.batch.indices.empty() ? nullptr : &next.batch;
}

TENTER_BODY void BatchPipeline::pop() {
  const Lock lock(mutex_);
  slot(popped_++).ready = false;
  has_work_.notify_one();
}

TENTER_BODY bool BatchPipeline::choose_examples(Lock& lock) {
  if (choosing_ || exhausted_ || chosen_ - popped_ == slots_.size()) return false;
  Slot& next = slot(chosen_);
  choosing_ = true;
  next.error = unlocked(lock, [&] { reader_.choose(next.batch); });
  choosing_ = false;
  if (next.error || next.batch.indices.empty()) {
    exhausted_ = true;
    mark_ready(next);
    return true;
  }
  next.claimed = next.finished = 0;
  ++chosen_;
  has_work_.notify_all();
  return true;
}

TENTER_BODY bool BatchPipeline::make_examples(Lock& lock) {
  if (claimed_ == chosen_) return false;
  Slot& oldest = slot(claimed_);
  const std::size_t count = oldest.batch.indices.size();
  // Several at a time spare the lock, and eight turns a thread still even out examples of unequal cost.
  const std::size_t turn = 1 + count / (8 * static_cast<std::size_t>(std::max(1, reader_.options().threads)));
  const std::size_t first = oldest.claimed;
  const std::size_t end = oldest.claimed = std::min(count, first + turn);
  if (end == count) ++claimed_;

  std::size_t place = first;
  const std::exception_ptr error = unlocked(lock, [&] {
    for (; place < end && !stopping_; ++place) reader_.make(oldest.batch, place);
  });
  if (error && (!oldest.error || place < oldest.error_place)) {
    oldest.error = error;
    oldest.error_place = place;
  }
  oldest.finished += end - first;
  if (oldest.finished < count || stopping_) return true;
  if (!oldest.error) oldest.error = unlocked(lock, [&] { reader_.stack(oldest.batch); });
  mark_ready(oldest);
  return true;
}

TENTER_BODY void BatchPipeline::mark_ready(Slot& slot) {
  slot.ready = true;
  has_batch_.notify_one();
}

#endif

}  // namespace tenter::detail
