// Saves the whole state of a run now and then, and resumes from the newest checkpoint that it finds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tenter/core/hook.hpp"
#include "tenter/stock/save/detail/checkpointer.hpp"

namespace tenter {

/// Called on the chief only. `context.request_stop()` ends training from any of these.
template <class B = Graph>
class CheckpointSaverListener {
 public:
  virtual ~CheckpointSaverListener() = default;
  /// While nodes can still be added.
  virtual void begin(SessionRunContext<B>& /*context*/) {}
  /// The snapshot has been taken, and may borrow the model's memory: change nothing here.
  virtual void before_save(SessionRunContext<B>& /*context*/) {}
  /// The file is whole and on the disk. Of a background save, this comes at the next save, a roll-back or the close.
  virtual void after_save(SessionRunContext<B>& /*context*/, const std::filesystem::path& /*checkpoint*/) {}
  /// After the last save, unless the run was preempted or an error escaped.
  virtual void end(SessionRunContext<B>& /*context*/) {}
};

template <class B = Graph>
struct CheckpointSaverHookOptions {
  std::filesystem::path logdir{};
  Every every{};
  /// How many of the newest checkpoints stay, besides milestones; 0 makes each one a milestone. If empty, 5 stay, and
  /// so does the one with the lowest mean loss, so that a run which blows up can go back.
  std::optional<std::int64_t> keep{};
  std::vector<std::shared_ptr<CheckpointSaverListener<B>>> listeners{};
  /// Training waits only for a copy of the state, which a thread then writes.
  /// A save waits for the one before it, as do a roll-back and the close. That is when the earlier one counts: its
  /// error ends the run, and listeners get `after_save`, whose path tells its step. The copy's memory is kept for the
  /// next. The last save takes no copy and is waited for. A saver of the user's own can then no longer count on the
  /// sinks' records being on the disk.
  bool background = false;
  /// Milestones: these checkpoints are saved too, and no launch or saver ever prunes them.
  Every keep_every{};
  /// If given, it takes the place of `every` in a run that has no epochs.
  Every without_epochs{};
  /// Another run's checkpoint, or its folder, from which this run branches while `logdir` has no checkpoint of its own.
  std::filesystem::path start_from{};
  /// Of many short epochs, at most one a second is saved, as `Timing::thins_out` says.
  bool thins_out = false;
};

namespace detail {

/// What sets the stock savers apart.
struct SaverPreset {
  const char* name = "CheckpointSaverHook";
  DefaultKeep keep{5};
  bool saves_fresh_start = true;
};

}  // namespace detail

/// It also saves before the first step of a fresh run, at the end, and on preemption.
///
/// The files are `logdir`/checkpoints/step-N.safetensors, and `logdir`/graph.json describes the model. The folder may
/// be moved between launches. The first save shows an unwritable folder at once, and gives a roll-back a place to go.
///
/// State with a NaN or an infinity is never saved and evicts nothing, except that an entry which held infinities at the
/// start, such as an attention mask, may keep them.
template <class B = Graph>
class CheckpointSaverHook : public SessionRunHook<B> {
 public:
  using Options = CheckpointSaverHookOptions<B>;
  explicit CheckpointSaverHook(Options options, const detail::SaverPreset& preset = {})
      : timing_{.every = options.every, .without_epochs = options.without_epochs, .thins_out = options.thins_out},
        saves_fresh_start_(preset.saves_fresh_start),
        files_(preset.name, options.logdir, options.keep, preset.keep, options.keep_every, options.background,
               options.start_from),
        listeners_(std::move(options.listeners)) {
    detail::require_period(options.every, preset.name);

    for (const auto& listener : listeners_) {
      if (!listener) throw ValueError("CheckpointSaverHook: a listener is null");
    }
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::saver);
    if (listeners_.empty()) declarations.nothing_else(*this);
  }
  Timing timing() const override { return timing_; }
  Stage stage() const override { return Stage::decide; }
  bool needs_steps() const override { return true; }
  bool needs_epochs() const override { return timing_.needs_epochs() || files_.needs_epochs(); }
  void state(State& state) override { files_.state(state); }

  void begin(SessionRunContext<B>& context) override {
    context_ = &context;
    ended_ = false;
    files_.open(context);
    tell(&Listener::begin, context);
  }

  std::optional<StateDict> restore(SessionRunContext<B>&) override {
    tell_of_file(files_.join());
    return files_.restore();
  }

  void after_create_session(SessionRunContext<B>& context) override {
    tell_of_file(files_.join());
    files_.start(context);
    due_ = false;
    const bool is_due =
        (saves_fresh_start_ || context.needs_epoch_checkpoints()) && (!context.restored() || timing_.every.from_first);
    if (context.only_evaluates() || !(is_due || context.branched())) return;
    tick(context);
    context.restart_period();
  }
  void after_step(SessionRunContext<B>& context) override {
    files_.after_step(context);
    files_.announce_landed(context);
  }
  void trigger_epoch(SessionRunContext<B>& context) override { files_.after_epoch(context); }
  void write(SessionRunContext<B>&, std::span<const MetricRecord> records) override { files_.note_records(records); }
  void after_loop(SessionRunContext<B>& context) override { files_.end_loop(context); }
  void suspend(SessionRunContext<B>& context) override {
    if (!files_.is_below_loop(context)) files_.request_last_save(context);
  }
  void end(SessionRunContext<B>& context) override {
    ended_ = true;
    tell_of_file(files_.join());
    files_.announce_landed(context);
    suspend(context);
  }

  void save(SessionRunContext<B>& context, const StateDict& snapshot) override {
    const bool due = std::exchange(due_, false);
    tell_of_file(files_.join());
    files_.announce_landed(context);
    if (!files_.may_save(context, snapshot)) return;
    const bool is_saved = files_.is_saved(context.step(), snapshot);
    if (is_saved && !due) return;
    tell(&Listener::before_save, context);
    tell_of_file(is_saved ? context.step() : files_.save(context, snapshot));
    files_.announce_landed(context);
    context.restart_period();  // a slow save must not use up the next period
  }

  /// The last save comes after `end`, so the listeners hear of the end here.
  void cleanup(const Outcome& outcome) override {
    if (const auto step = files_.close(); outcome.reason != Reason::failed) {
      tell_of_file(step);
      if (ended_) tell(&Listener::end, *context_);
    }
  }

 private:
  using Listener = CheckpointSaverListener<B>;

  void tick(SessionRunContext<B>& context) override {
    due_ = true;
    context.request_save();
  }

  void tell_of_file(std::optional<std::int64_t> saved_step) {
    if (saved_step) tell(&Listener::after_save, *context_, detail::path_from(files_.path(*saved_step)));
  }

  template <class Event, class... Args>
  void tell(Event event, SessionRunContext<B>& context, const Args&... args) {
    if (!context.is_chief()) return;
    for (const auto& listener : listeners_) ((*listener).*event)(context, args...);
  }

  Timing timing_;
  bool saves_fresh_start_;
  detail::Checkpointer files_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  /// The save that was asked for is one of the period's, which the listeners hear of even if the file exists.
  bool due_ = false;
  bool ended_ = false;
  SessionRunContext<B>* context_ = nullptr;
};

}  // namespace tenter
