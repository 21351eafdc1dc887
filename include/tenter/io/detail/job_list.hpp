// The jobs of a `SaveQueue` that have yet to succeed, and the thread that may run them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// A job that finds the disk full stays first, and the list is held: nothing runs until `retry`. Any other failure
/// drops all jobs, later ones too.
class JobList {
 public:
  /// `held` is the owner's, so that it can ask in every step at no cost.
  explicit JobList(std::atomic<bool>& held) : held_(held) {}
  JobList(const JobList&) = delete;
  JobList& operator=(const JobList&) = delete;
  /// Finishes the jobs first, unless they are held.
  TENTER_COLD ~JobList() {
    if (!has_thread()) return;
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  bool has_thread() const { return thread_.joinable(); }
  TENTER_COLD void start_thread() {
    if (!has_thread()) thread_ = std::thread([this] { serve(); });
  }

  /// Returns the job's number. Without a thread it runs now, unless the list is held, and its error is thrown.
  TENTER_COLD std::int64_t add(std::function<void()> job, std::size_t bytes) {
    std::unique_lock lock(mutex_);
    const std::int64_t number = ++last_number_;
    if (error_) return number;
    jobs_.push_back({number, std::move(job), bytes});
    bytes_ += bytes;
    changed_.notify_all();
    if (has_thread() || held_) return number;
    run_first(lock);
    // No job waits behind this one, so later ones can still run.
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return number;
  }

  /// Only while the list is held.
  TENTER_COLD void remove(std::int64_t number) {
    const std::lock_guard lock(mutex_);
    jobs_.remove_if([&](const Entry& entry) { return entry.number == number; });
  }

  TENTER_COLD void retry() {
    std::unique_lock lock(mutex_);
    held_ = false;
    is_retrying_ = !jobs_.empty();
    changed_.notify_all();
    while (!has_thread() && can_run()) run_first(lock);
  }

  /// Only while the list is held.
  TENTER_COLD void give_up(std::exception_ptr error) {
    const std::lock_guard lock(mutex_);
    fail(std::move(error));
  }

  /// Waits until the job has succeeded, which gives true, or the list is held. Throws what kept it from running.
  TENTER_COLD bool wait(std::int64_t number) {
    std::unique_lock lock(mutex_);
    while (is_waiting(number) && !held_) changed_.wait(lock);
    if (has_failed(number)) std::rethrow_exception(error_);
    return !is_waiting(number);
  }

  TENTER_COLD bool has_succeeded(std::int64_t number) {
    const std::lock_guard lock(mutex_);
    return !is_waiting(number) && !has_failed(number);
  }
  TENTER_COLD bool is_empty() {
    const std::lock_guard lock(mutex_);
    return jobs_.empty();
  }
  TENTER_COLD std::size_t bytes() {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }
  std::int64_t last_number() const { return last_number_; }
  /// Only while the list is held.
  const std::string& why_held() const { return why_held_; }

 private:
  struct Entry {
    std::int64_t number;
    std::function<void()> job;
    std::size_t bytes;
  };

  bool can_run() const { return !jobs_.empty() && !held_; }
  bool is_waiting(std::int64_t number) const { return !jobs_.empty() && jobs_.front().number <= number; }
  bool has_failed(std::int64_t number) const { return error_ && number >= first_failed_; }

  TENTER_COLD void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      while (!can_run() && !closing_) changed_.wait(lock);
      if (!can_run()) return;
      run_first(lock);
    }
  }

  TENTER_COLD void run_first(std::unique_lock<std::mutex>& lock) {
    Entry& entry = jobs_.front();
    const NoPauseForRoom no_pause(is_retrying_);
    std::optional<std::string> no_room;
    std::exception_ptr failure;
    lock.unlock();
    try {
      entry.job();
      entry.job = nullptr;  // what it owns may be slow to let go
    } catch (const DiskFullError& error) {
      no_room = error.what();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (no_room) {
      why_held_ = *std::move(no_room);
      held_ = true;
    } else if (failure) {
      fail(std::move(failure));
    } else {
      bytes_ -= entry.bytes;
      jobs_.pop_front();
      if (jobs_.empty()) is_retrying_ = false;
    }
    changed_.notify_all();
  }

  TENTER_COLD void fail(std::exception_ptr error) {
    error_ = std::move(error);
    first_failed_ = jobs_.empty() ? last_number_ + 1 : jobs_.front().number;
    jobs_.clear();
    bytes_ = 0;
    held_ = false;
  }

  std::atomic<bool>& held_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// The first may be running.
  std::list<Entry> jobs_;
  std::size_t bytes_ = 0;
  std::int64_t last_number_ = 0;
  std::string why_held_;
  bool is_retrying_ = false;
  std::exception_ptr error_;
  std::int64_t first_failed_ = 0;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace tenter::detail
