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
  /// The file is whole and on the disk.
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
};

/// It also saves before the first step of a fresh run, at the end, and on preemption.
template <class B = Graph>
class CheckpointSaverHook : public PeriodicHook<B> {
 public:
  using Options = CheckpointSaverHookOptions<B>;
  explicit CheckpointSaverHook(Options options)
      : PeriodicHook<B>(options.every, "CheckpointSaverHook"),
        files_("CheckpointSaverHook", std::move(options.logdir), options.keep),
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
    ended_ = nullptr;
    files_.open(context);
    tell(&Listener::begin, context);
  }

  std::optional<StateDict> restore(SessionRunContext<B>&) override { return files_.restore(); }

  void after_create_session(SessionRunContext<B>& context) override {
    this->cadence().start(context);
    files_.start(context);
    due_ = false;
    if (!context.restored() || this->cadence().every().from_first) this->tick_and_mark(context);
  }
  void write(SessionRunContext<B>&, std::span<const MetricRecord>) override { files_.note_records(); }
  void suspend(SessionRunContext<B>& context) override { files_.request_last_save(context); }
  void end(SessionRunContext<B>& context) override {
    ended_ = &context;
    files_.request_last_save(context);
  }

  void save(SessionRunContext<B>& context, const StateDict& snapshot) override {
    const bool due = std::exchange(due_, false);
    if (!files_.may_save(context.step(), snapshot)) return;
    const bool is_saved = files_.is_saved(context.step(), snapshot);
    if (is_saved && !due) return;
    tell(&Listener::before_save, context);
    if (!is_saved) files_.save(context, snapshot);
    tell(&Listener::after_save, context, files_.path(context.step()));
    this->cadence().start(context);  // a slow save must not use up the next period
  }

  /// The last save comes after `end`, so the listeners hear of the end here.
  void cleanup(const Outcome& outcome) override {
    files_.close();
    SessionRunContext<B>* context = std::exchange(ended_, nullptr);
    if (context && outcome.reason != Reason::failed) tell(&Listener::end, *context);
  }

 private:
  using Listener = CheckpointSaverListener<B>;

  void tick(SessionRunContext<B>& context) override {
    due_ = true;
    context.request_save();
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
  SessionRunContext<B>* ended_ = nullptr;
};

}  // namespace tenter
