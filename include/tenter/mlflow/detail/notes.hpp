// What the reporting thread has to say, kept until the training thread passes it to the log.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/log.hpp"

namespace tenter::detail::mlflow {

/// Each topic is spoken of once. Both `info` and `warn` return whether this was that time.
class Notes {
 public:
  bool info(const std::string& topic, std::string text) { return add(Log::Level::info, topic, std::move(text)); }
  bool warn(const std::string& topic, std::string text) { return add(Log::Level::warning, topic, std::move(text)); }

  void pass_on(Log& log) {
    if (!waiting_) return;
    std::unique_lock lock(mutex_);
    waiting_ = false;
    const auto lines = std::exchange(lines_, {});
    lock.unlock();
    for (const auto& [level, text] : lines) {
      level == Log::Level::info ? log.info("MLflow: {}", text) : log.warn("MLflow: {}", text);
    }
  }

 private:
  bool add(Log::Level level, const std::string& topic, std::string text) {
    const std::lock_guard lock(mutex_);
    if (!topics_.insert(topic).second) return false;
    lines_.emplace_back(level, std::move(text));
    waiting_ = true;
    return true;
  }

  std::mutex mutex_;
  std::set<std::string> topics_;
  std::vector<std::pair<Log::Level, std::string>> lines_;
  std::atomic<bool> waiting_ = false;
};

}  // namespace tenter::detail::mlflow
