// Saves the whole state of a run now and then, and resumes from the newest checkpoint that it finds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tenter/stock/periodic.hpp"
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
  /// How many of the newest checkpoints stay; 0 keeps all.
  std::int64_t keep = 5;
  std::vector<std::shared_ptr<CheckpointSaverListener<B>>> listeners{};
  /// Training waits only for a copy of the state, which a thread then writes.
  /// A save waits for the one before it, as do a roll-back and the close. That is when the earlier one counts: its
  /// error ends the run, and listeners get `after_save`, whose path tells its step. The copy's memory is kept for the
  /// next. The last save takes no copy and is waited for. A saver of the user's own can then no longer count on the
  /// sinks' records being on the disk.
  bool background = false;
};

/// It also saves before the first step of a fresh run, at the end, and on preemption.
///
/// The files are `logdir`/checkpoints/step-N.safetensors, and `logdir`/graph.json describes the model. The folder may
/// be moved between launches. The first save shows an unwritable folder at once, and gives a roll-back a place to go.
///
/// State with a NaN or an infinity is never saved and evicts nothing, except that an entry which held infinities at the
/// start, such as an attention mask, may keep them.
template <class B = Graph>
class CheckpointSaverHook : public PeriodicHook<B> {
 public:
  using Options = CheckpointSaverHookOptions<B>;
  explicit CheckpointSaverHook(Options options)
      : PeriodicHook<B>(options.every, "CheckpointSaverHook"),
        files_("CheckpointSaverHook", options.logdir, options.keep, options.background),
        listeners_(std::move(options.listeners)) {
    for (const auto& listener : listeners_) {
      if (!listener) throw ValueError("CheckpointSaverHook: a listener is null");
    }
  }

  void declare(Declarations& declarations) override {
    declarations.role(Role::saver);
    if (listeners_.empty()) declarations.nothing_else(*this);
  }
  Stage stage() const override { return Stage::decide; }
  bool needs_steps() const override { return true; }
  void kept_state(State& state) override {
    PeriodicHook<B>::kept_state(state);
    files_.mark_settings(state);
  }

  void begin(SessionRunContext<B>& context) override {
    this->cadence().reset();
    context_ = &context;
    ended_ = false;
    files_.open(context);
    tell(&Listener::begin, context);
  }

  std::optional<StateDict> restore(SessionRunContext<B>&) override {
    announce(files_.join());
    return files_.restore();
  }

  void after_create_session(SessionRunContext<B>& context) override {
    this->cadence().start(context);
    announce(files_.join());
    files_.start(context);
    due_ = false;
    if (!context.restored() || this->cadence().every().from_first) this->tick_and_mark(context);
  }
  void write(SessionRunContext<B>&, std::span<const MetricRecord>) override { files_.note_records(); }
  void suspend(SessionRunContext<B>& context) override { files_.request_last_save(context); }
  void end(SessionRunContext<B>& context) override {
    ended_ = true;
    files_.request_last_save(context);
  }

  void save(SessionRunContext<B>& context, const StateDict& snapshot) override {
    const bool due = std::exchange(due_, false);
    announce(files_.join());
    if (!files_.may_save(context, snapshot)) return;
    const bool is_saved = files_.is_saved(context.step(), snapshot);
    if (is_saved && !due) return;
    tell(&Listener::before_save, context);
    announce(is_saved ? context.step() : files_.save(context, snapshot));
    this->cadence().start(context);  // a slow save must not use up the next period
  }

  /// The last save comes after `end`, so the listeners hear of the end here.
  void cleanup(const Outcome& outcome) override {
    if (const auto step = files_.close(); outcome.reason != Reason::failed) {
      announce(step);
      if (ended_) tell(&Listener::end, *context_);
    }
  }

 private:
  using Listener = CheckpointSaverListener<B>;

  void tick(SessionRunContext<B>& context) override {
    due_ = true;
    context.request_save();
  }

  void announce(std::optional<std::int64_t> saved_step) {
    if (saved_step) tell(&Listener::after_save, *context_, std::filesystem::path(files_.path(*saved_step)));
  }

  template <class Event, class... Args>
  void tell(Event event, SessionRunContext<B>& context, const Args&... args) {
    if (!context.is_chief()) return;
    for (const auto& listener : listeners_) ((*listener).*event)(context, args...);
  }

  detail::Checkpointer files_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  /// The save that was asked for is one of the period's, which the listeners hear of even if the file exists.
  bool due_ = false;
  bool ended_ = false;
  SessionRunContext<B>* context_ = nullptr;
};

}  // namespace tenter
