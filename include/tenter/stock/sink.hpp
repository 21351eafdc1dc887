// What the metric sinks share: when they touch their files, when they flush, and how they resume.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/hook.hpp"
#include "tenter/io/directory_lock.hpp"
#include "tenter/io/journal.hpp"

namespace tenter::detail {

/// Files are first touched by a step, a record or a checkpoint, so a relaunch with nothing to do leaves them alone.
template <class B>
class Sink : public SessionRunHook<B> {
 public:
  bool chief_only() const override { return true; }
  void state(State& state) override { journal_.state(state); }

  void begin(SessionRunContext<B>& context) override {
    lock_ = lock_directory(context, logdir_);
    journal_ = Journal(logdir_, prefix_, suffix_);
  }

  void after_create_session(SessionRunContext<B>& context) override {
    first_new_step_ = context.step() + 1;
    if (journal_.is_open()) open(context);
  }

  void after_step(SessionRunContext<B>& context) override { write(context, {}); }

  void write(SessionRunContext<B>& context, std::span<const MetricRecord> records) override {
    if (!journal_.is_open()) open(context);
    std::string& buffer = journal_.buffer();
    for (const MetricRecord& record : records) encode(context, record, buffer);
    if (buffer.empty()) return;
    const Seconds now = context.clock().now();
    if (buffer.size() < buffer_limit && now < next_flush_) return;
    journal_.flush();
    // After a flush of older records alone, those of this step are still to come, and must not wait.
    if (!records.empty()) next_flush_ = now + flush_period;
  }

  void sync(SessionRunContext<B>& context) override {
    if (!journal_.is_open()) open(context);
    journal_.sync();
  }

  void cleanup(const Outcome&) override {
    const auto held_until_closed = std::move(lock_);
    journal_.close();
  }

 protected:
  /// `prefix` and `suffix` say which files are this sink's, as for a `Journal`.
  Sink(std::string_view owner, std::filesystem::path logdir, std::string prefix, std::string suffix = "")
      : logdir_(std::move(logdir)), prefix_(std::move(prefix)), suffix_(std::move(suffix)) {
    if (logdir_.empty()) throw ValueError("{}: give it a logdir", owner);
  }

  /// The file to go on in.
  virtual std::string file_name(SessionRunContext<B>&, const Journal&) const { return prefix_; }
  /// What an empty file starts with. `from_step` is the first step that earlier files lack, or 0 if there are none.
  virtual void start_file(SessionRunContext<B>&, std::int64_t /*from_step*/, std::string& /*out*/) const {}
  virtual void encode(SessionRunContext<B>& context, const MetricRecord& record, std::string& out) const = 0;

 private:
  static constexpr std::size_t buffer_limit = std::size_t{1} << 16;
  static constexpr Seconds flush_period{1};

  void open(SessionRunContext<B>& context) {
    const bool continues = journal_.open(file_name(context, journal_), context.log());
    if (journal_.size() == 0) start_file(context, continues ? first_new_step_ : 0, journal_.buffer());
    journal_.flush();
    next_flush_ = context.clock().now();
  }

  std::filesystem::path logdir_;
  std::string prefix_;
  std::string suffix_;
  std::shared_ptr<DirectoryLock> lock_;
  Journal journal_;
  std::int64_t first_new_step_ = 0;
  Seconds next_flush_{};
};

}  // namespace tenter::detail
