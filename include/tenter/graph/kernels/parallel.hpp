// Shares a kernel's work among a session's threads, and lends it working memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/op.hpp"

namespace tenter::detail {

/// Waking a thread takes longer than many kernels do, so a helper keeps polling for a moment after each job.
/// The caller never waits for one to wake: it does any part that nobody has claimed.
class Threads {
 public:
  using Job = void (*)(const void* closure, int part);

  explicit Threads(int threads) : seats_(threads) {}
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  /// Returns once all parts have ended, and then throws what one of them threw.
  TENTER_NOINLINE void run(int parts, Job job, const void* closure) {
    for (int part = 1; part < parts; ++part) {
      if (!seats_[part].helper.joinable()) seats_[part].helper = std::thread([this, part] { serve(part); });
    }
    job_ = job;
    closure_ = closure;
    unfinished_.store(parts, std::memory_order_relaxed);
    for (int part = 1; part < parts; ++part) {
      seats_[part].offered = true;
      if (seats_[part].asleep) seats_[part].wake();
    }
    work(0);
    for (int part = 1; part < parts; ++part) claim(part);
    while (unfinished_.load(std::memory_order_acquire) > 0) std::this_thread::yield();
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  /// A part goes to the same thread each time, whose cache then still holds its data.
  struct alignas(64) Seat {
    ~Seat() {
      closed = true;
      wake();
      if (helper.joinable()) helper.join();
    }
    void wake() {
      const std::lock_guard lock(mutex);
      asleep = false;
      bell.notify_one();
    }

    std::atomic<bool> offered = false;
    std::atomic<bool> asleep = false;
    std::atomic<bool> closed = false;
    std::mutex mutex;
    std::condition_variable bell;
    std::thread helper;
  };

  void work(int part) {
    try {
      job_(closure_, part);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    unfinished_.fetch_sub(1, std::memory_order_release);
  }

  bool claim(int part) {
    std::atomic<bool>& offered = seats_[part].offered;
    if (!offered.load(std::memory_order_relaxed) || !offered.exchange(false, std::memory_order_acquire)) return false;
    work(part);
    return true;
  }

  void serve(int part) {
    constexpr std::chrono::microseconds patience(500);
    const auto now = std::chrono::steady_clock::now;
    Seat& seat = seats_[part];
    while (!seat.closed) {
      for (auto last = now(); now() - last < patience && !seat.closed; std::this_thread::yield()) {
        if (claim(part)) last = now();
      }
      std::unique_lock lock(seat.mutex);
      seat.asleep = true;
      while (seat.asleep && !seat.offered && !seat.closed) seat.bell.wait(lock);
      seat.asleep = false;
    }
  }

  Job job_ = nullptr;
  const void* closure_ = nullptr;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  /// Last, so that the helpers are joined first.
  std::vector<Seat> seats_;
};

/// How many threads `count` items deserve, when all of them take about `cycles` on one. Depends on nothing else,
/// so that runs repeat.
inline int parts_for(const Runtime& runtime, std::int64_t count, std::int64_t cycles) {
  constexpr std::int64_t least_cycles = 12'000;
  if (runtime.threads == 1) return 1;
  return static_cast<int>(std::clamp<std::int64_t>(std::min(count, cycles / least_cycles), 1, runtime.threads));
}

/// A body for `parallel_for`, without its type.
using Share = void (*)(const void* body, std::int64_t begin, std::int64_t end, int part);

TENTER_NOINLINE inline void share_out(Runtime& runtime, int parts, std::int64_t count, Share share, const void* body) {
  if (parts == 1) return share(body, 0, count, 0);
  if (!runtime.pool) runtime.pool = std::make_shared<Threads>(runtime.threads);
  const auto job = [&](int part) { share(body, count * part / parts, count * (part + 1) / parts, part); };
  static_cast<Threads*>(runtime.pool.get())
      ->run(
          parts, [](const void* closure, int part) { (*static_cast<decltype(&job)>(closure))(part); }, &job);
}

/// Calls `body(begin, end, part)` on `parts` even shares of [0, count).
template <class Body>
void parallel_for(Runtime& runtime, int parts, std::int64_t count, const Body& body) {
  const Share share = [](const void* erased, std::int64_t begin, std::int64_t end, int part) {
    (*static_cast<const Body*>(erased))(begin, end, part);
  };
  share_out(runtime, parts, count, share, &body);
}

/// The same for a pass over `size` elements in memory: `body(begin, end)`, cut at cache lines.
template <class Body>
void parallel_pass(Runtime& runtime, std::int64_t size, const Body& body) {
  const std::int64_t lines = (size + 63) / 64;
  parallel_for(runtime, parts_for(runtime, lines, size), lines,
               [&](std::int64_t begin, std::int64_t end, int) { body(begin * 64, std::min(end * 64, size)); });
}

/// The same for a pass over the rows of a matrix: `body(row)`.
template <class Body>
void parallel_rows(Runtime& runtime, std::int64_t rows, std::int64_t width, const Body& body) {
  parallel_for(runtime, parts_for(runtime, rows, rows * width), rows, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t row = begin; row < end; ++row) body(row);
  });
}

TENTER_NOINLINE inline std::byte* scratch_bytes(Runtime& runtime, std::size_t index, std::int64_t size) {
  Tensor& block = runtime.scratch[index];
  // Never so small that it would live inside the tensor, which is not aligned for packs.
  if (block.size() < size + 64) block.reset(DType::uint8, {size + 64});
  return block.mutable_bytes().data();
}

/// Working memory for `count` elements, valid until the kernel ends. Each `index` gives another block.
template <class T>
T* scratch(Runtime& runtime, std::size_t index, std::int64_t count) {
  return reinterpret_cast<T*>(scratch_bytes(runtime, index, count * static_cast<std::int64_t>(sizeof(T))));
}

}  // namespace tenter::detail
