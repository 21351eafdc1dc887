// The thread that talks to the server: it works towards the latest goal, and waits out failures.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "tenter/mlflow/detail/remote_run.hpp"

namespace tenter::detail::mlflow {

/// No member but `close` waits for the server. The waits are for the network, so they go by real time.
class Courier {
 public:
  Courier(Client client, RunDescription description, Goal goal)
      : client_(std::move(client)), run_(client_, std::move(description), notes_), goal_(std::move(goal)) {}
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  ~Courier() { stop(); }

  Notes& notes() { return notes_; }

  Goal goal() {
    const std::lock_guard lock(mutex_);
    return goal_;
  }

  /// From any thread.
  template <class Change>
  void change_goal(Change change) {
    const std::lock_guard lock(mutex_);
    change(goal_);
    ++goals_;
    changed_.notify_all();
  }

  /// Waits until the server has it all, but no longer than `timeout`.
  void close(const Outcome& outcome, std::int64_t end_time, Seconds timeout, bool can_resume) {
    std::unique_lock lock(mutex_);
    goal_.outcome = outcome;
    goal_.end_time = end_time;
    ++goals_;
    patience_ = std::min(timeout, Seconds(1e8));
    changed_.notify_all();
    changed_.wait_for(lock, *patience_, [&] { return reached_ == goals_ || stopping_; });
    const bool delivered = reached_ == goals_;
    const std::string cause =
        failures_ > 0 ? last_failure_ : fmt::format("no time was left after {:g} s", timeout.count());
    const bool was_told = told_of_failure_;
    lock.unlock();
    stop();
    if (delivered) return;
    const std::string text =
        fmt::format("{} is not up to date ({}); {}", client_.server().url, cause,
                    can_resume ? "the next launch sends the rest, even with nothing left to train"
                               : "without a checkpoint saver no launch can send the rest, which is in metrics.jsonl");
    was_told ? notes_.info("close", text) : notes_.warn("close", text);
  }

 private:
  using RealClock = std::chrono::steady_clock;

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      changed_.notify_all();
    }
    client_.cancel();
    if (thread_.joinable()) thread_.join();
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return stopping_ || reached_ != goals_; });
      if (stopping_) return;
      const Goal goal = goal_;
      const std::int64_t number = goals_;
      lock.unlock();
      bool reached = false;
      const std::optional<Failure> failure = attempt(goal, reached);
      lock.lock();
      if (stopping_) return;
      if (reached) reached_ = number;
      if (failure) wait_out(*failure, goal.outcome.has_value(), lock);
      if (!failure) failures_ = 0, told_of_failure_ = false;
      changed_.notify_all();
    }
  }

  std::optional<Failure> attempt(const Goal& goal, bool& reached) {
    try {
      reached = run_.advance(goal);
      return std::nullopt;
    } catch (const Failure& failure) {
      return failure;
    } catch (const Error& error) {
      return Failure(0, error.what());
    } catch (const std::exception&) {
      return Failure(0, "a reply was not one of MLflow's; check the tracking URI");
    }
  }

  void wait_out(const Failure& failure, bool was_closing, std::unique_lock<std::mutex>& lock) {
    constexpr int passing_failures = 4;
    if (failures_++ == 0) failing_since_ = RealClock::now();
    last_failure_ = failure.what();
    const std::string& url = client_.server().url;
    if (failure.is_refusal()) {
      told_of_failure_ |= notes_.warn("refusal", fmt::format("{} refuses this run: {}. Training goes on, and its "
                                                             "records are kept",
                                                             url, last_failure_));
    } else if (failures_ > passing_failures && !patience_) {
      told_of_failure_ |= notes_.warn("outage", fmt::format("cannot report to {} ({}). Training goes on, and its "
                                                            "records follow when the server is back",
                                                            url, last_failure_));
    }
    // The close makes one try in any case, but does not wait for a server that has long been away.
    if (was_closing && (failure.is_refusal() || RealClock::now() - failing_since_ > *patience_)) stopping_ = true;

    Seconds pause(0.05 * (1U << std::min(failures_ - 1, 10)));
    if (was_closing) pause = std::min(pause, Seconds(1));
    pause = failure.is_refusal() ? Seconds(300) : std::clamp(failure.retry_after, pause, Seconds(300));
    changed_.wait_for(lock, pause, [&] { return stopping_ || (patience_ && !was_closing); });
  }

  Notes notes_;
  Client client_;
  RemoteRun run_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Goal goal_;
  /// Goals are numbered from 1.
  std::int64_t goals_ = 1;
  std::int64_t reached_ = 0;
  /// Set by `close`.
  std::optional<Seconds> patience_;
  bool stopping_ = false;

  /// Of the failures since the last success.
  int failures_ = 0;
  RealClock::time_point failing_since_;
  std::string last_failure_;
  bool told_of_failure_ = false;

  std::thread thread_{[this] { serve(); }};
};

}  // namespace tenter::detail::mlflow
