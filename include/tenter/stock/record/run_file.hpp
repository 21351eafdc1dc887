// Keeps `logdir`/run.json: whether the run is alive, how good it is, and what its settings and its launches were.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "tenter/core/hook.hpp"
#include "tenter/io/journal.hpp"
#include "tenter/io/run_json.hpp"
#include "tenter/stock/record/detail/best_readings.hpp"
#include "tenter/stock/record/hparams.hpp"

namespace tenter {

struct RunFileOptions {
  std::filesystem::path logdir{};
};

namespace detail {

/// One launch's hold on the file.
class RunFileWriter {
 public:
  RunFileWriter(std::shared_ptr<DirectoryLock> lock, std::shared_ptr<SessionFiles> session, Log& log);

  void start(bool resumes);
  /// Whether the file says that an earlier launch was cut short, and could be written.
  bool awaits_ending() const;
  /// A failure costs one warning, and no training.
  void write(const RunSummary& summary);

 private:
  void take_over();
  void write_in_background(std::string text);
  /// False if a full disk holds those writes up.
  bool wait_for_background();

  std::shared_ptr<DirectoryLock> lock_;
  std::shared_ptr<SessionFiles> session_;
  Log& log_;
  /// From the first write on.
  std::optional<EarlierRunJson> earlier_;
  SaveQueue::Ticket ticket_ = 0;
  bool resumes_ = false;
  bool has_warned_ = false;
};

}  // namespace detail

/// The file is replaced whole after a launch's first step, every five seconds, at checkpoints and at the end. A launch
/// that is refused, or has nothing to do, leaves it alone. A run.json that tenter has not written is never touched.
///
/// It holds no command line and no environment. `tenter status` reads it, and docs/tool.md lists its fields.
template <class B = Graph>
class RunFile : public SessionRunHook<B> {
  using Context = SessionRunContext<B>;

 public:
  using Options = RunFileOptions;
  explicit RunFile(const Options& options) : logdir_(detail::path_text(options.logdir)) {
    if (logdir_.empty()) throw ValueError("RunFile: give it a logdir");
  }

  bool chief_only() const override { return true; }
  /// After the other sinks, which set an earlier run's files aside.
  Stage stage() const override { return Stage::decide; }
  void declare(Declarations& declarations) override {
    declarations.role(Role::sink, "run");
    declarations.nothing_else(*this);
  }
  void state(State& state) override { state("best", best_); }

  void begin(Context& context) override {
    context_ = &context;
    writer_ = std::make_shared<detail::RunFileWriter>(detail::lock_directory(context, logdir_),
                                                      context.template shared<detail::SessionFiles>(""), context.log());
    summary_ = {.hparams = recorded_hparams(context)};
    best_.clear();
    has_started_ = has_run_ = false;
    passes_ = 0;
  }

  void after_create_session(Context& context) override {
    if (context.branched()) best_.clear();
    if (has_started_) return;  // a roll-back is no new launch
    has_started_ = true;
    writer_->start(context.restored() && !context.branched());
    summary_.first_step = context.step();
    summary_.started = context.clock().wall_time();
    summary_.launch = context.launch();
    for (const HParam& each : summary_.hparams) summary_.launch.settings.erase(detail::setting_of(each));
    for (const auto& [name, row] : context.hyperparameters().rows()) {
      const bool is_chosen = row.kind() == ParameterKind::rate || row.kind() == ParameterKind::option;
      if (is_chosen && row.declared()) summary_.launch.settings[name] = fmt::format("{}", *row.declared());
    }
    next_write_ = context.clock().now();
  }

  SessionRunArgs<B> before_run(Context&) override {
    has_run_ = true;
    return {};
  }

  void after_step(Context& context) override {
    ++passes_;
    if (!has_run_ || context.clock().now() < next_write_) return;
    write_file(context);
    next_write_ = context.clock().now() + Seconds(5);
  }

  void after_save(Context& context, const SavedCheckpoint&) override {
    if (has_run_) write_file(context);
  }

  void write(Context& context, std::span<const MetricRecord> records) override {
    best_.add(records, context.declarations());
  }

  void cleanup(const Outcome& outcome) override {
    if (!writer_) return;
    summary_.outcome = outcome;
    if (has_run_ || (ends_the_run(outcome) && writer_->awaits_ending())) write_file(*context_);
    writer_.reset();
  }

 private:
  /// For a launch that has made no step, as after a preemption on the last one.
  bool ends_the_run(const Outcome& outcome) const {
    if (!has_started_ || !outcome.ok()) return false;
    return outcome.reason != Reason::finished || last_step(*context_) == context_->step();
  }

  std::optional<std::int64_t> last_step(const Context& context) const {
    std::optional<std::int64_t> left;
    if (context.steps_remaining() < std::numeric_limits<std::int64_t>::max()) left = context.steps_remaining();
    const std::int64_t steps = context.step() - summary_.first_step;
    const bool has_only_accumulated = passes_ > 0 && steps <= 0;
    if (context.max_epoch() && context.steps_per_epoch() && !has_only_accumulated) {
      const bool is_amid_epoch = context.finished_epochs() < context.epoch_num();
      const double passes_left = static_cast<double>(*context.max_epoch() - context.finished_epochs()) *
                                     static_cast<double>(*context.steps_per_epoch()) -
                                 static_cast<double>(is_amid_epoch ? context.local_step() + 1 : 0);
      const double steps_a_pass = passes_ > 0 ? static_cast<double>(steps) / static_cast<double>(passes_) : 1;
      const std::int64_t in_epochs = std::llround(std::clamp(passes_left * steps_a_pass, 0.0, 1e18));
      left = std::min(left.value_or(in_epochs), in_epochs);
    }
    return left ? std::optional(context.step() + *left) : std::nullopt;
  }

  void write_file(const Context& context) {
    summary_.step = context.step();
    summary_.epoch = context.has_epochs() ? std::optional(context.epoch_num()) : std::nullopt;
    summary_.max_steps = context.max_steps();
    summary_.max_epoch = context.max_epoch();
    summary_.steps_per_epoch = context.steps_per_epoch();
    summary_.last_step = last_step(context);
    summary_.updated = context.clock().wall_time();
    summary_.best = best_.all();
    summary_.newest.clear();
    for (const std::string& tag : context.metrics().tags()) summary_.newest[tag] = *context.metrics().latest(tag);
    writer_->write(summary_);
  }

  std::string logdir_;
  Context* context_ = nullptr;
  /// From `begin` to `cleanup`.
  std::shared_ptr<detail::RunFileWriter> writer_;
  detail::RunSummary summary_;
  detail::BestReadings best_;
  std::int64_t passes_ = 0;
  Seconds next_write_{};
  bool has_started_ = false;
  bool has_run_ = false;
};

}  // namespace tenter

#ifdef TENTER_CORE_BODIES

#include <exception>
#include <utility>

#include "tenter/io/atomic_file.hpp"

namespace tenter::detail {

TENTER_COLD_BODY RunFileWriter::RunFileWriter(std::shared_ptr<DirectoryLock> lock,
                                              std::shared_ptr<SessionFiles> session, Log& log)
    : lock_(std::move(lock)), session_(std::move(session)), log_(log) {
  if (!lock_->claim(run_json_name, "a RunFile").empty()) {
    throw StateError("another RunFile is writing '{}'", path_in(lock_->folder(), run_json_name));
  }
}

TENTER_COLD_BODY void RunFileWriter::start(bool resumes) {
  resumes_ = resumes;
  lock_->start(resumes);
}

TENTER_COLD_BODY bool RunFileWriter::awaits_ending() const {
  if (!resumes_ || !lock_->is_held()) return false;
  try {
    const std::string state = read_run_json(lock_->folder()).state;
    return !state.empty() && state != state_name(Reason::finished) && state != state_name(Reason::requested);
  } catch (const IoError&) {
    return false;
  }
}

TENTER_COLD_BODY void RunFileWriter::take_over() {
  EarlierRunJson found = read_run_json(lock_->folder());
  if (found.is_foreign) {
    log_.warn("'{}' is not tenter's, so it stays as it is; rename it, and `tenter status` can show this run in full",
              path_in(lock_->folder(), run_json_name));
  } else if (!resumes_ && !found.state.empty()) {
    session_->set_earlier_run_aside();
    // Alone, it is no sign of an earlier run: a launch may be killed before its first checkpoint.
    if (!lock_->archive().is_empty()) lock_->archive().take(run_json_name, log_);
    found.launches.clear();
  }
  earlier_ = std::move(found);
}

TENTER_COLD_BODY void RunFileWriter::write_in_background(std::string text) {
  if (session_->queue.is_held()) return;
  ticket_ = session_->queue.push([path = path_in(lock_->folder(), run_json_name), text = std::move(text)] {
    try {
      write_atomically_unsynced(path, text);
    } catch (const IoError&) {
      // It would drop the checkpoints behind it. The last write reports a fault that lasts.
    }
  });
}

TENTER_COLD_BODY bool RunFileWriter::wait_for_background() {
  try {
    return session_->queue.wait_unless_held(ticket_);
  } catch (const std::exception&) {
    return true;  // a saver's job has failed, which drops those behind it, and that saver says so
  }
}

TENTER_COLD_BODY void RunFileWriter::write(const RunSummary& summary) {
  try {
    const NoPauseForRoom tries_again_later;
    lock_->renew();
    if (!earlier_) take_over();
    if (earlier_->is_foreign) return;
    std::string text = run_json(summary, earlier_->launches);
    if (!summary.outcome && session_->queue.uses_thread()) return write_in_background(std::move(text));
    if (!wait_for_background()) return;
    const auto write_file = summary.outcome ? write_atomically : write_atomically_unsynced;
    write_file(path_in(lock_->folder(), run_json_name), text);
  } catch (const InUseError& error) {
    if (summary.outcome) log_.warn("run.json is not up to date: {}", error.what());  // otherwise a later write mends it
  } catch (const DiskFullError&) {
    // The sinks and the savers say so.
  } catch (const IoError& error) {
    if (!std::exchange(has_warned_, true)) log_.warn("run.json is not up to date: {}", error.what());
  }
}

}  // namespace tenter::detail

#endif
