// Refuses a second run while one is under way, from whichever thread.
#pragma once

#include <atomic>

#include "tenter/core/errors.hpp"

namespace tenter::detail {

class OneAtATime {
 public:
  class Turn {
   public:
    explicit Turn(OneAtATime& owner) : busy_(owner.busy_) {
      if (busy_.exchange(true, std::memory_order_acquire)) [[unlikely]]
        throw StateError(owner.refusal_);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { busy_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& busy_;
  };

  explicit OneAtATime(const char* refusal) : refusal_(refusal) {}

 private:
  std::atomic<bool> busy_ = false;
  const char* refusal_;
};

}  // namespace tenter::detail
