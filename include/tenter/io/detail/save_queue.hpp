// The one ordered queue of a session's slow writes: sink syncs, best files, checkpoints, and what a full disk holds up.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "tenter/io/detail/full_disk.hpp"

namespace tenter::detail {

class JobList;

/// Jobs run in the order given: at once, or after `use_thread` on a thread of the queue's own. Once one has failed no
/// later one runs, so a checkpoint never lands ahead of the records that it covers. Use it on the training thread.
///
/// A job that finds the disk full is held, with all behind it, and is later run again from its start. While the queue
/// is held no job runs, until the next call of `retry_if_due`, `push` or a wait for room.
class SaveQueue {
 public:
  using Job = std::function<void()>;
  /// Stands for a job and all before it; 0 for none.
  using Ticket = std::int64_t;
  /// With more than this of records in the queue, `push` waits for a disk that is slow.
  static constexpr std::size_t most_bytes_for_slow_disk = std::size_t{16} << 20U;
  /// The same for one that is full.
  static constexpr std::size_t most_bytes = std::size_t{256} << 20U;

  SaveQueue();
  SaveQueue(const SaveQueue&) = delete;
  SaveQueue& operator=(const SaveQueue&) = delete;
  /// Finishes the jobs first, unless they are held.
  ~SaveQueue();

  /// Before the first job that writes.
  void attach(Clock& clock, Log& log) { disk_.attach(clock, log); }
  void use_thread();
  bool uses_thread() const;

  /// `bytes` counts the records that the job carries.
  Ticket push(Job job, std::size_t bytes = 0);
  /// Takes back a job for which `wait_unless_held` has just returned false.
  void withdraw(Ticket ticket);

  bool is_held() const { return held_; }
  bool has_succeeded(Ticket ticket) const;
  /// Returns once the job has succeeded, or throws the error that kept it from that. It waits for room too.
  void wait(Ticket ticket, Patience patience = Patience::training);
  void wait_for_all(Patience patience = Patience::training);
  /// The same, but it returns false where it would have to wait for room.
  bool wait_unless_held(Ticket ticket);

  /// Call it after each step. It throws once the disk has been full for too long.
  void retry_if_due() {
    if (held_ || disk_.is_full()) [[unlikely]]
      follow_full_disk();
  }

  /// For a write that training cannot go on without: calls `write`, on this thread, until it finds room.
  void write_when_there_is_room(FunctionRef write);

 private:
  void follow_full_disk();
  void note_full(Patience patience);
  void retry();

  std::atomic<bool> held_ = false;
  FullDisk disk_;
  std::unique_ptr<JobList> jobs_;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <exception>
#include <utility>

#include "tenter/io/detail/job_list.hpp"

namespace tenter::detail {

TENTER_COLD_BODY SaveQueue::SaveQueue() : jobs_(std::make_unique<JobList>(held_)) {}

TENTER_COLD_BODY SaveQueue::~SaveQueue() = default;

TENTER_COLD_BODY void SaveQueue::use_thread() { jobs_->start_thread(); }

TENTER_COLD_BODY bool SaveQueue::uses_thread() const { return jobs_->has_thread(); }

TENTER_COLD_BODY SaveQueue::Ticket SaveQueue::push(Job job, std::size_t bytes) {
  if (bytes > 0 && jobs_->bytes() > most_bytes_for_slow_disk) wait_unless_held(jobs_->last_number());
  if (bytes > 0 && jobs_->bytes() > most_bytes) wait_for_all();
  return jobs_->add(std::move(job), bytes);
}

TENTER_COLD_BODY void SaveQueue::withdraw(Ticket ticket) { jobs_->remove(ticket); }

TENTER_COLD_BODY bool SaveQueue::has_succeeded(Ticket ticket) const { return jobs_->has_succeeded(ticket); }

TENTER_COLD_BODY bool SaveQueue::wait_unless_held(Ticket ticket) { return jobs_->wait(ticket); }

TENTER_COLD_BODY void SaveQueue::wait(Ticket ticket, Patience patience) {
  while (!jobs_->wait(ticket)) {
    note_full(patience);
    disk_.is_attempt_due() ? retry() : disk_.sleep();
  }
  if (jobs_->is_empty() && jobs_->has_succeeded(jobs_->last_number())) disk_.note_room();
}

TENTER_COLD_BODY void SaveQueue::wait_for_all(Patience patience) { wait(jobs_->last_number(), patience); }

TENTER_COLD_BODY void SaveQueue::follow_full_disk() {
  if (held_) {
    note_full(Patience::training);
    if (disk_.is_attempt_due()) retry();
  }
  if (jobs_->is_empty()) wait_for_all();
}

TENTER_COLD_BODY void SaveQueue::note_full(Patience patience) {
  try {
    disk_.note_full(jobs_->why_held(), patience);
  } catch (const IoError&) {
    jobs_->give_up(std::current_exception());
    throw;
  }
}

TENTER_COLD_BODY void SaveQueue::retry() {
  disk_.note_attempt();
  jobs_->retry();
  // Now, so that the time until the next step's end does not count as the attempt's.
  if (held_) note_full(Patience::training);
}

TENTER_COLD_BODY void SaveQueue::write_when_there_is_room(FunctionRef write) {
  for (;;) {
    try {
      write();
      if (jobs_->is_empty()) disk_.note_room();
      return;
    } catch (const DiskFullError& error) {
      disk_.note_full(error.what(), Patience::training);
    }
    while (!disk_.is_attempt_due()) disk_.sleep();
    disk_.note_attempt();
  }
}

}  // namespace tenter::detail

#endif
