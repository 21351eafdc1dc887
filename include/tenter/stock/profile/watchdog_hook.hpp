// Reports, from a thread of its own, a run, a hook or an input that has stalled.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "tenter/core/hook.hpp"
#include "tenter/stock/profile/detail/stall_detector.hpp"

namespace tenter {

struct WatchdogHookOptions {
  /// How long one run or one call of a hook may take.
  Seconds timeout{300};
  /// Called with the report, on the watchdog's thread: to page someone, or to abort. It must not throw.
  std::function<void(const std::string&)> on_stall{};
};

/// Unlike a run's timeout, it needs no help from the code that is stuck; it also interrupts nothing.
///
/// It watches from a thread of its own, on every worker, also the caller's code between two steps. It reports again
/// each time that the stall has doubled.
template <class B = Graph>
class WatchdogHook : public SessionRunHook<B> {
 public:
  using Options = WatchdogHookOptions;
  explicit WatchdogHook(Options options = {}) : options_(std::move(options)) {
    if (!(options_.timeout > Seconds(0))) {
      throw ValueError("WatchdogHook: the timeout must be positive, not {} s", options_.timeout.count());
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override { state.setting("timeout", options_.timeout); }
  void begin(SessionRunContext<B>& context) override {
    context.will_use_threads();
    watch_ = std::make_unique<Watch>(options_, context.clock(), context.log());
    context.add_monitor(*watch_);
  }

  void cleanup(const Outcome&) override { watch_.reset(); }

 private:
  class Watch : public detail::StallDetector {
   public:
    Watch(const Options& options, const Clock& clock, Log& log)
        : StallDetector(clock, options.timeout), thread_([this, options, &log] { patrol(options, log); }) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() override {
      {
        const std::lock_guard lock(mutex_);
        over_ = true;
      }
      wake_.notify_one();
      thread_.join();
    }

   private:
    void patrol(const Options& options, Log& log) {
      const Seconds pause = std::clamp(options.timeout / 8, Seconds(0.001), Seconds(1));
      std::unique_lock lock(mutex_);
      while (!wake_.wait_for(lock, pause, [this] { return over_; })) {
        const auto report = check();
        if (report) log.warn("watchdog: {}", *report);
        if (report && options.on_stall) options.on_stall(*report);
      }
    }

    std::mutex mutex_;
    std::condition_variable wake_;
    bool over_ = false;
    std::thread thread_;
  };

  Options options_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace tenter
