// The times of a run whose disk is full: when to try again, when to give up, and what the log says.
#pragma once

#include <optional>
#include <string_view>

#include "tenter/core/clock.hpp"
#include "tenter/core/log.hpp"
#include "tenter/os/file.hpp"

namespace tenter::detail {

/// How long a wait for room may last.
enum class Patience {
  training,  ///< Until the disk has been full for `FullDisk::longest`.
  closing,   ///< The same, but for no more than `FullDisk::longest_at_close` from now.
};

/// Use it on the training thread.
class FullDisk {
 public:
  static constexpr Seconds longest{30 * 60};
  static constexpr Seconds longest_at_close{60};

  void attach(Clock& clock, Log& log) {
    clock_ = &clock;
    log_ = &log;
  }

  /// From the first `note_full` to the next `note_room`.
  bool is_full() const { return since_.has_value(); }

  /// A write has found no room. Warns the first time, and throws `IoError` once the time is up.
  void note_full(std::string_view reason, Patience patience);
  /// Everything that waited has been written.
  void note_room();

  bool is_attempt_due() const { return clock_->now() >= next_attempt_; }
  void note_attempt() { attempt_ = clock_->now(); }
  /// Briefly, so that a signal is noticed.
  void sleep() const { clock_->sleep_for(Seconds(1)); }

 private:
  Clock* clock_ = nullptr;
  Log* log_ = nullptr;
  std::optional<Seconds> since_;
  /// It was an `InUseError`, which is waited out in the same way.
  bool is_file_in_use_ = false;
  Seconds deadline_{};
  /// The start of an attempt whose failure has yet to be noted.
  std::optional<Seconds> attempt_;
  Seconds next_attempt_{};
};

/// For a file that a run can do without, such as a profile: where the disk is full, it is left out with one warning.
class DispensableFiles {
 public:
  void write(Log& log, FunctionRef write_file);

 private:
  bool warned_ = false;
};

}  // namespace tenter::detail

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <utility>

#include "tenter/os/signals.hpp"

namespace tenter::detail {

TENTER_COLD_BODY void FullDisk::note_full(std::string_view reason, Patience patience) {
  const Seconds now = clock_->now();
  const Seconds since = since_.value_or(now);
  is_file_in_use_ = reason.ends_with(InUseError::reason);
  const char* remedy = is_file_in_use_ ? "close that program" : "make room";
  if (!since_) {
    since_ = now;
    attempt_ = now;
    deadline_ = now + longest;
    log_->warn("{} ({}); records and saves wait in memory for up to {:g} minutes, so {}",
               is_file_in_use_ ? "a file is in use" : "the disk is full", reason, longest.count() / 60, remedy);
  }
  if (patience == Patience::closing || SignalCatcher::caught != 0) {
    deadline_ = std::min(deadline_, now + longest_at_close);
  }
  const std::optional<Seconds> attempt = std::exchange(attempt_, std::nullopt);
  if (!attempt) return;
  if (*attempt >= deadline_) {
    throw IoError("{} for {:.0f} s ({}); {}, and a relaunch goes on from the last checkpoint",
                  is_file_in_use_ ? "a file has been in use" : "the disk has been full", (now - since).count(), reason,
                  remedy);
  }
  // A large file may take long to fail, and attempts should take only a tenth of the time.
  next_attempt_ = now + std::clamp(9 * (now - *attempt), Seconds(1), Seconds(30));
}

TENTER_COLD_BODY void FullDisk::note_room() {
  if (!since_) return;
  log_->info("{} again after {:.0f} s, and what waited is written",
             is_file_in_use_ ? "the file is free" : "the disk has room", (clock_->now() - *since_).count());
  since_.reset();
}

TENTER_COLD_BODY void DispensableFiles::write(Log& log, FunctionRef write_file) {
  try {
    const NoPauseForRoom no_pause(warned_);
    write_file();
    warned_ = false;
  } catch (const DiskFullError& error) {
    if (!std::exchange(warned_, true)) log.warn("{}; such files are left out until there is room", error.what());
  }
}

}  // namespace tenter::detail

#endif
