// The one ordered queue of a session's slow writes: sink syncs, best files and checkpoints.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tenter/core/detail/bodies.hpp"

namespace tenter::detail {

/// Jobs run in the order given: at once, or after `use_thread` on a thread of the queue's own. Once one has failed no
/// later one runs, so a checkpoint never lands ahead of the records that it covers. Use it on the training thread.
class SaveQueue {
 public:
  using Job = std::function<void()>;
  /// Stands for a job and all before it; 0 for none.
  using Ticket = std::int64_t;

  SaveQueue();
  SaveQueue(const SaveQueue&) = delete;
  SaveQueue& operator=(const SaveQueue&) = delete;
  /// Finishes the jobs first.
  ~SaveQueue();

  void use_thread();
  Ticket push(Job job);
  /// Returns once the job has succeeded, or throws the error that kept it from that.
  void wait(Ticket ticket);

 private:
  struct Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

namespace tenter::detail {

struct SaveQueue::Worker {
  [[gnu::cold]] void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      while (jobs.empty() && !closing) changed.wait(lock);
      if (jobs.empty()) return;
      Job job = std::move(jobs.front());
      jobs.pop_front();
      if (error) continue;
      lock.unlock();
      std::exception_ptr failure;
      try {
        job();
      } catch (...) {
        failure = std::current_exception();
      }
      job = nullptr;
      lock.lock();
      error = std::move(failure);
      if (!error) ++succeeded;
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::list<Job> jobs;
  Ticket pushed = 0;
  Ticket succeeded = 0;
  std::exception_ptr error;
  bool closing = false;
  std::thread thread{[this] { serve(); }};
};

TENTER_BODY SaveQueue::SaveQueue() = default;

TENTER_COLD_BODY SaveQueue::~SaveQueue() {
  if (!worker_) return;
  {
    const std::lock_guard lock(worker_->mutex);
    worker_->closing = true;
  }
  worker_->changed.notify_all();
  worker_->thread.join();
}

TENTER_COLD_BODY void SaveQueue::use_thread() {
  if (!worker_) worker_ = std::make_unique<Worker>();
}

TENTER_COLD_BODY SaveQueue::Ticket SaveQueue::push(Job job) {
  if (!worker_) return job(), 0;
  const std::lock_guard lock(worker_->mutex);
  worker_->jobs.push_back(std::move(job));
  worker_->changed.notify_all();
  return ++worker_->pushed;
}

TENTER_COLD_BODY void SaveQueue::wait(Ticket ticket) {
  if (ticket == 0) return;
  std::unique_lock lock(worker_->mutex);
  while (worker_->succeeded < ticket && !worker_->error) worker_->changed.wait(lock);
  if (worker_->succeeded < ticket) std::rethrow_exception(worker_->error);
}

}  // namespace tenter::detail

#endif
