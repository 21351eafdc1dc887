// Several workers, played by threads. Catch's assertions belong on the main thread, so a worker returns what it saw.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tenter/core/workers.hpp"

namespace support {

/// Where the threads meet: each lays down its contribution, and all read all of them.
class Table {
 public:
  explicit Table(int size) : laid_(size) {}
  int size() const { return static_cast<int>(laid_.size()); }

  std::vector<std::string> exchange(int rank, std::string mine) {
    std::unique_lock lock(mutex_);
    laid_[rank] = std::move(mine);
    const int round = round_;
    if (++arrived_ == size()) {
      shown_ = laid_;
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round; });
    return shown_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> laid_;
  std::vector<std::string> shown_;
  int arrived_ = 0;
  int round_ = 0;
};

class ThreadWorkers : public tenter::Workers {
 public:
  ThreadWorkers(int rank, Table& data, Table& votes) : rank_(rank), data_(data), votes_(votes) {}

  int rank() const override { return rank_; }
  int size() const override { return data_.size(); }
  bool allows_threads() const override { return !forbids_threads; }
  void average(std::span<float> values) override { mean(values); }
  void average(std::span<double> values) override { mean(values); }
  void broadcast(std::string& bytes, int from) override {
    if (from == rank_) bytes_sent += std::ssize(bytes);
    bytes = data_.exchange(rank_, bytes)[from];
    if (from != rank_) bytes_received += std::ssize(bytes);
  }
  void send(std::string& bytes, int from, int to) override {
    if (from == rank_) bytes_sent += std::ssize(bytes);
    const std::vector<std::string> all = data_.exchange(rank_, bytes);
    if (to != rank_) return;
    bytes = all[from];
    bytes_received += std::ssize(bytes);
  }
  void vote(std::span<std::int64_t> values, std::optional<tenter::Seconds> patience) override {
    if (patience) waits.emplace_back(patience->count(), exit_code());
    reduce(votes_, values, INT64_MIN, [](auto a, auto b) { return std::max(a, b); });
  }

  bool forbids_threads = false;
  std::int64_t bytes_sent = 0;
  std::int64_t bytes_received = 0;
  int float_averages = 0;
  /// The patience and exit code of each vote that would have ended the job.
  std::vector<std::pair<double, int>> waits;

 private:
  template <class T>
  void mean(std::span<T> values) {
    float_averages += std::is_same_v<T, float> ? 1 : 0;
    reduce(data_, values, T(0), std::plus());
    for (T& value : values) value /= static_cast<T>(size());
  }

  template <class T, class Combine>
  void reduce(Table& table, std::span<T> values, T neutral, Combine combine) {
    bytes_sent += static_cast<std::int64_t>(values.size_bytes());
    const auto all = table.exchange(rank_, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = neutral;
      for (const auto& bytes : all) {
        T theirs{};
        std::memcpy(&theirs, bytes.data() + i * sizeof(T), sizeof(T));
        values[i] = combine(values[i], theirs);
      }
    }
  }

  int rank_;
  Table& data_;
  Table& votes_;
};

/// What `work(workers)` returns on each of `size` threads, by rank.
template <class Work>
auto on_workers(int size, Work work) {
  Table data(size);
  Table votes(size);
  std::vector<decltype(work(std::shared_ptr<ThreadWorkers>()))> results(size);
  std::vector<std::thread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] { results[rank] = work(std::make_shared<ThreadWorkers>(rank, data, votes)); });
  }
  for (std::thread& thread : threads) thread.join();
  return results;
}

}  // namespace support
