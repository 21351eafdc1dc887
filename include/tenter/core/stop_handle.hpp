// Stops a session from another thread or a signal handler.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace tenter {
namespace detail {
class Requests;
}

/// May outlive its session. A request takes effect in `should_stop()` or at the next step boundary.
class StopHandle {
 public:
  void request_stop(std::string why = "") const {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->stop.load()) return;
    shared_->why = std::move(why);
    shared_->stop.store(true);
  }

  /// Ends the session as `preempted`. Safe in a signal handler.
  void preempt() const noexcept { shared_->preempt.store(true); }

 private:
  friend detail::Requests;
  struct Shared {
    std::atomic<bool> stop = false;
    std::atomic<bool> preempt = false;
    std::mutex mutex;
    std::string why;  // never written once `stop` is set
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace tenter
