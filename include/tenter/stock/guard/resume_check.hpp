// Compares the steps that a relaunch repeats with what an earlier launch recorded for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/io/journal.hpp"

namespace tenter {
namespace detail {

/// The records that metrics.jsonl holds past the checkpoint, until one launch has made them again.
class RepeatedRecords {
 public:
  /// Before the sink drops them. `step` is the checkpoint's.
  RepeatedRecords(const SessionFiles& files, std::int64_t step, bool program_has_changed, Log& log);

  void compare(std::span<const MetricRecord> records, const Declarations& declarations);
  /// Says that those compared so far have matched, unless all has been said.
  void conclude();

 private:
  struct Record {
    std::int64_t step = 0;
    std::string tag{};
    double value = 0;
    bool is_repeated = false;
  };

  void read(const Journal& journal, std::int64_t step);
  void report(const Record& before, double now);

  bool program_has_changed_;
  Log& log_;
  /// Empty once the outcome has been said.
  std::vector<Record> records_;
  /// The first of the step that is being repeated.
  std::size_t first_ = 0;
  std::int64_t first_step_;
  std::int64_t matched_step_ = 0;
  std::int64_t matches_ = 0;
};

}  // namespace detail

/// After a kill, metrics.jsonl holds records past the newest checkpoint. This hook says once that the relaunch has
/// given the same values, or where they first differ. It never stops the run, and needs a `JsonLinesSink`.
///
/// It compares losses, errors, accuracies and evaluations' scores. Another curve may derive from the clock.
template <class B = Graph>
class ResumeCheck : public SessionRunHook<B> {
 public:
  struct Options {};
  explicit ResumeCheck(Options = {}) {}

  bool chief_only() const override { return true; }
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }

  void begin(SessionRunContext<B>&) override { is_first_start_ = true; }

  void after_create_session(SessionRunContext<B>& context) override {
    conclude();  // a roll-back repeats steps in the hope that they differ
    if (is_first_start_ && context.restored() && !context.branched()) {
      repeated_ =
          std::make_shared<detail::RepeatedRecords>(*context.template shared<detail::SessionFiles>(""), context.step(),
                                                    !context.launch().changes.empty(), context.log());
    }
    is_first_start_ = false;
  }

  void write(SessionRunContext<B>& context, std::span<const MetricRecord> records) override {
    if (repeated_) repeated_->compare(records, context.declarations());
  }
  /// The records that follow are means over a part of their period.
  void after_loop(SessionRunContext<B>& context) override { end(context); }
  void end(SessionRunContext<B>&) override { conclude(); }
  void cleanup(const Outcome&) override { conclude(); }

 private:
  void conclude() {
    if (repeated_) repeated_->conclude();
    repeated_.reset();
  }

  std::shared_ptr<detail::RepeatedRecords> repeated_;
  bool is_first_start_ = true;
};

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <algorithm>
#include <cmath>

#include "tenter/core/detail/machine_tags.hpp"
#include "tenter/core/detail/non_finite.hpp"
#include "tenter/io/detail/recorded_scalars.hpp"
#include "tenter/stock/mode.hpp"

namespace tenter::detail {

TENTER_COLD_BODY RepeatedRecords::RepeatedRecords(const SessionFiles& files, std::int64_t step,
                                                  bool program_has_changed, Log& log)
    : program_has_changed_(program_has_changed), log_(log), first_step_(step + 1) {
  for (const auto& each : files.journals) {
    const auto journal = each.lock();
    if (journal && journal->file_name() == "metrics.jsonl" && records_.empty()) read(*journal, step);
  }
}

TENTER_COLD_BODY void RepeatedRecords::read(const Journal& journal, std::int64_t step) {
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 20U;
  const std::string path = path_in(journal.folder(), journal.file_name());
  const Extent saved = journal.position();
  if (file_status(path).value_or(FileStatus()).size <= saved.size) return;
  const File file(path, OpenMode::read);
  if (extent_of(file, saved.size) != saved) return;
  const auto keep = [&](const MetricRecord& record) {
    if (record.step <= step || measures_machine(record.tag)) return;
    records_.push_back({record.step, std::string(record.tag), record.value});
  };
  for_each_recorded_scalar(file, saved.size + most_bytes, keep, saved.size);
}

TENTER_BODY void RepeatedRecords::compare(std::span<const MetricRecord> records, const Declarations& declarations) {
  if (records_.empty()) return;
  for (const MetricRecord& record : records) {
    while (first_ < records_.size() && records_[first_].step < record.step) ++first_;
    if (record.kind != MetricKind::scalar) continue;
    for (std::size_t i = first_; i < records_.size() && records_[i].step == record.step; ++i) {
      Record& before = records_[i];
      if (before.is_repeated || before.tag != record.tag) continue;
      before.is_repeated = true;
      if (!known_direction(record.tag, declarations)) break;
      const bool matches = is_nan(before.value) ? is_nan(record.value) : before.value == record.value;
      if (!matches) return report(before, record.value);
      ++matches_;
      matched_step_ = record.step;
      break;
    }
  }
  if (first_ == records_.size() || records_.back().is_repeated) conclude();
}

TENTER_COLD_BODY void RepeatedRecords::conclude() {
  if (!records_.empty() && matches_ > 0) {
    log_.info("steps {} to {} were repeated, and match the earlier launch in {} recorded value{}", first_step_,
              matched_step_, matches_, matches_ == 1 ? "" : "s");
  }
  records_ = {};
}

TENTER_COLD_BODY void RepeatedRecords::report(const Record& before, double now) {
  const std::string fact = fmt::format("step {} was repeated, and '{}' is {} where the earlier launch had {}",
                                       before.step, before.tag, now, before.value);
  if (program_has_changed_) {
    log_.info("{}; the program has changed since", fact);
  } else if (std::abs(now - before.value) <= 1e-5 * std::abs(before.value)) {
    log_.info("{}; that may be rounding, as on a GPU. To be sure, run: tenter verify -- YOUR COMMAND", fact);
  } else {
    log_.warn(
        "{}. Either some state is not tracked, or the steps are not deterministic. Training goes on; to learn which, "
        "run: tenter verify -- YOUR COMMAND",
        fact);
  }
  records_ = {};
}

}  // namespace tenter::detail

#endif
