// A hook's view of the session that it runs in.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/engine/ending.hpp"
#include "tenter/core/engine/parts.hpp"
#include "tenter/core/optional_members.hpp"
#include "tenter/core/session.hpp"

namespace tenter {

template <class B>
class Callback;

/// The same object in every event, valid as long as the session. Use it on the training thread only.
template <class B = Graph>
class SessionRunContext {
 public:
  using Node = detail::NodeOf<B>;

  SessionRunContext(const SessionRunContext&) = delete;
  SessionRunContext& operator=(const SessionRunContext&) = delete;

  // The model and its surroundings

  B& backend() const { return session_.backend(); }
  /// For side runs, which call no hook. Not available in `begin`.
  Session<B>& session() const {
    if (!initialized()) throw StateError("nothing can run before the variables are initialized");
    return session_;
  }
  /// The node of that name, in the whole model or else in its first training tower. `node` throws if there is none.
  Node node(std::string_view name) const { return session_.node(name); }
  std::optional<Node> find(std::string_view name) const { return detail::find_node(backend(), name); }
  /// Empty unless the node gets its value from `publish`, and so may have none yet.
  std::optional<Publication<detail::ValueOf<B>>> publication(const Node& node) const {
    if constexpr (has_optional_member<B>("publication")) return backend().publication(node);
    return std::nullopt;
  }

  /// The part of the model's state that must stay finite. It may borrow the model's memory.
  StateDict trained_state() const {
    if constexpr (has_optional_member<B>("trained_state")) return backend().trained_state();
    return detail::state_of(backend());
  }
  /// Learning rates and other numbers that setters drive.
  const Hyperparameters& hyperparameters() const { return parts_.hyperparameters; }
  Metrics& metrics() const { return parts_.metrics; }
  /// What the pieces have declared; empty in `begin`.
  const Declarations& declarations() const { return parts_.declarations; }
  /// Complete from `after_create_session` on.
  const LaunchFacts& launch() const { return parts_.launch; }
  Clock& clock() const { return session_.clock(); }
  Log& log() const { return session_.log(); }
  /// On the chief, and only the first time that this hook uses that `format`.
  template <class... Args>
  void warn_once(fmt::format_string<Args...> format, Args&&... args) const {
    const fmt::string_view topic = detail::text_of_format(format);
    if (is_chief() && parts_.calls.is_new_topic({topic.data(), topic.size()}))
      log().warn(format, std::forward<Args>(args)...);
  }
  bool is_chief() const { return session_.options().is_chief; }
  /// This process among the job's workers; 0 of 1 where there are none.
  int rank() const { return session_.options().workers ? session_.options().workers->rank() : 0; }
  int worker_count() const { return session_.options().workers ? session_.options().workers->size() : 1; }
  /// Whether every worker has the piece that is being called, so that it may `gather`.
  bool on_all_workers() const { return parts_.calls.hook() && parts_.calls.hook()->on_all_workers; }
  /// What each worker gives, by rank. All must call it in the same event. A worker's failure is thrown on the others.
  std::vector<StateDict> gather(const StateDict& own) const { return parts_.coordinator->gather(own); }
  /// The same where only the chief needs them, as for large values. The other workers get nothing.
  std::vector<StateDict> gather_on_chief(const StateDict& own) const {
    return parts_.coordinator->gather_on_chief(own);
  }
  /// For an input, in `before_run`: this worker's share of the batch over the mean share, for `weighted_average`.
  void weigh_share(double weight) const { parts_.coordinator->weigh_share(weight); }
  /// For a piece that starts a thread. It warns once if the workers' transport does not allow that.
  void will_use_threads() const { parts_.coordinator->check_threads(parts_.calls.who()); }
  /// The time to decide by: the clock's, or among several workers the chief's as they last heard it.
  Seconds now() const { return parts_.coordinator->now(); }

  /// The one `T` under `key` that this session's hooks have in common. It is made from `args` on first use, and lasts
  /// while any of them holds it.
  template <class T, class... Args>
  std::shared_ptr<T> shared(const std::string& key, Args&&... args) const {
    std::weak_ptr<void>& slot = shared_[typeid(T).name() + (":" + key)];
    auto object = std::static_pointer_cast<T>(slot.lock());
    if (!object) slot = object = std::make_shared<T>(std::forward<Args>(args)...);
    return object;
  }

  /// Hold the result while evaluating: the backend leaves its training mode, and its generators are put back after.
  /// Meanwhile the model has the `scored_weights()`.
  [[nodiscard]] std::shared_ptr<void> evaluation_scope() const {
    parts_.calls.note_evaluation();
    std::shared_ptr<void> scope;
    if constexpr (has_optional_member<B>("evaluation_scope")) scope = backend().evaluation_scope();
    if (!parts_.stand_in.is_waiting()) return scope;
    return parts_.stand_in.put_in(*parts_.model, std::move(scope), coming_tick(), step_of_weights(), amid_update());
  }

  /// The weights that a score of this instant is of, and so what a piece keeps for a good one: those that stand in for
  /// the model's if they were evaluated at this step, and otherwise the model's own. They may borrow the model's
  /// memory.
  StateDict scored_weights() const {
    StateDict others = parts_.stand_in.weights(coming_tick(), step_of_weights());
    if (others.empty()) return detail::weights_of(backend());
    return others;
  }

  // The run under way

  /// The caller's own arguments; empty outside `before_run` and `after_run`.
  const SessionRunArgs<B>& original_args() const { return args_ ? *args_ : no_args_; }
  /// In `before_run`: the caller's feeds and those of the hooks so far. In `after_run`: all feeds.
  Feeds<B> feeds() const {
    Feeds<B> feeds = merged_.feeds();
    if (!args_merged_) feeds.append(original_args().feeds);
    return feeds;
  }
  /// In `after_run`: the first axis of the first feed that has one, or else of the tensor that the user's own range
  /// gave.
  /// Zero if neither tells.
  std::int64_t batch_size() const {
    const std::int64_t fed = merged_.fed_examples();
    return fed > 0 ? fed : position().examples();
  }
  /// Set from the start of a run if there is a timeout. Input that may block waits through it.
  const Deadline& deadline() const { return parts_.limits.deadline(); }

  // Counters

  /// The finished updates: n-1 before step n, and n after it.
  std::int64_t step() const { return initialized() ? backend().step() : 0; }
  /// The step that the coming run will reach, if it moves as far as the last one did.
  std::int64_t next_step() const {
    return step() + std::clamp<std::int64_t>(steps_remaining(), 1, position().stride());
  }
  /// The updates left under the tightest `limit_steps`, or the largest int64.
  std::int64_t steps_remaining() const { return parts_.limits.steps_remaining(step()); }
  /// Whether anything advances the step.
  bool counts_steps() const {
    return position().own_loop() || parts_.lifecycle.counts_runs() || backend().counts_steps();
  }
  /// False under a bare session, and in a run by steps alone.
  bool has_epochs() const { return position().has_epochs(); }
  /// From 1; before the first epoch, the number of the one before it.
  std::int64_t epoch_num() const { return position().epoch(); }
  /// The number of the last epoch whose closing events are over.
  std::int64_t finished_epochs() const { return position().finished_epochs(); }
  /// The index of the step within its epoch; -1 before the first.
  std::int64_t local_step() const { return position().local_step(); }
  /// Known from `after_create_session` on, unless the user's own range has no size.
  std::optional<std::int64_t> steps_per_epoch() const { return position().steps_per_epoch(); }
  std::optional<std::int64_t> max_epoch() const { return position().max_epoch(); }
  std::optional<std::int64_t> max_steps() const { return position().max_steps(); }
  /// Whether the step under way, or the one just made, is the last of its epoch, where the epoch's length is known.
  bool ends_epoch() const { return steps_per_epoch() == local_step() + 1; }
  /// True in `after_step` of a step that the epoch's closing events are known to follow.
  bool closes_epoch() const { return position().closes_epoch(); }
  /// True in `after_loop` and `end`, and their ticks. A longer run would not have the readings that come then, so they
  /// may be the best, but must use up no patience.
  bool is_ending() const { return parts_.calls.in_last_event(); }
  /// True if the state came from a checkpoint.
  bool restored() const { return parts_.lifecycle.restored(); }
  /// True if that was another run's, as `start_from` names it. A piece that keeps a best score then starts anew.
  bool branched() const { return parts_.lifecycle.branched(); }
  /// True under `Trainer::evaluate`, where nothing may be written.
  bool only_evaluates() const { return parts_.lifecycle.only_evaluates(); }

  // This hook's ticks, as core/timing.hpp describes them

  /// In `before_run`: whether a tick is expected to follow this run, so that what it needs should be fetched.
  bool tick_is_coming() const { return slot().ticker.may_follow_run(*this); }
  /// In `tick`: this one does not count, so a period in steps or time is due again after the next step.
  void postpone_tick() const { slot().tick_counts = false; }
  /// Adds a tick after this event.
  void request_tick() const { slot().tick_is_requested = true; }
  /// The period in force: that of `timing()`, or of a wrapper that has replaced it.
  const Every& period() const { return slot().ticker.period(); }
  /// Counts the period from here, as after a tick.
  void restart_period() const { slot().ticker.count_tick(*this); }
  /// The step of the run's last tick before this event.
  std::optional<std::int64_t> last_tick() const { return slot().ticker.last_tick(); }

  // Requests

  /// Lets the step finish, with all its events, and starts no other.
  void request_stop(std::string why = "", Reason reason = Reason::requested) const {  // NOLINT(performance-*)
    requests().request_stop(reason, parts_.calls.who(), why);
  }
  /// The same, and a relaunch makes no update either: until this piece is gone, one of its settings has changed, or the
  /// session's options have `lift_stop`.
  void request_stop_for_good(const std::string& why = "") const {
    requests().request_stop_for_good(parts_.calls.key(), parts_.calls.who(), why);
  }
  /// Whether this piece has stopped the run for good, in this launch or an earlier one.
  bool has_stopped_for_good() const { return requests().has_verdict(parts_.calls.key()); }
  /// Whether this launch lifts such a stop, so that the piece should grant the run a new chance.
  bool stop_is_lifted() const { return session_.options().lift_stop || requests().was_lifted(parts_.calls.key()); }

  bool stop_requested() const { return requests().stop().has_value(); }
  /// Why the session is stopping, once it is.
  std::optional<Reason> stop_reason() const {
    return stop_requested() ? std::optional(requests().stop()->reason) : std::nullopt;
  }
  StopHandle stop_handle() const { return requests().handle(); }

  /// Asks for this hook's `save` event, after every other event of the step. Diverged or tainted state is refused.
  void request_save() const {
    slot().wants_save = true;
    requests().set_save(true);
  }
  /// The number of the snapshot that `state` is being visited for, or that `save` has been given. They count from 1 in
  /// each session.
  std::int64_t snapshot_number() const { return requests().snapshot_number(); }
  /// For a saver. True where a resume amid an epoch needs the checkpoint from before that epoch, so one is due at the
  /// start and after each epoch: see `step_of_epoch_opening`.
  bool needs_epoch_checkpoints() const { return parts_.opening.is_large() && position().has_epochs(); }
  /// For a saver, once its checkpoint is on the disk. Every hook gets `after_save` at the end of the step.
  void announce_save(SavedCheckpoint checkpoint) const { requests().announce_save(checkpoint); }

  /// At the end of this step, drops its records and saves, and starts over from the last checkpoint.
  void request_rollback() const { requests().set_rollback(true); }

  /// For long work between steps, such as an evaluation. If the run is being preempted it unwinds the event, which is
  /// called again from this hook on after the resume. So change no state before the last call.
  void check_preemption() const {
    if (parts_.coordinator->acts_alone()) requests().check_time(clock());
    if (!(requests().preemption_pending() || requests().is_out_of_time()) ||
        stop_reason().value_or(Reason::preempted) != Reason::preempted)
      return;
    if (parts_.calls.in_repeatable_event() && parts_.coordinator->acts_alone()) throw detail::Interrupted{};
  }

  /// For a wait in `before_run`. If a signal or a stop handle asks to stop, it gives up the run by throwing
  /// `OutOfRangeError`, as input that has ended does. The outcome tells the real reason.
  void check_stop() const {
    if (!requests().stop_pending()) return;
    requests().poll();
    throw OutOfRangeError("a request to stop ended the wait");
  }

  // Settings, made in `begin` or `after_create_session`

  /// Declares the last step, for `steps_remaining()`. It stops nothing.
  void limit_steps(std::int64_t last_step) const { parts_.limits.limit_steps(last_step); }
  /// Advances the step by one after each hooked run, unless the model counts its own steps.
  void count_runs() const { parts_.lifecycle.set_counts_runs(true); }
  /// In `begin`: an input's length, for a trainer that was not given `steps_per_epoch`. The first offer stands.
  void offer_steps_per_epoch(std::int64_t steps) const { parts_.position.offer_epoch_length(steps); }
  /// A timeout for every hooked run, counted from before its first `before_run`.
  void limit_run_time(Seconds timeout) const {
    if (!(timeout > Seconds(0))) throw ValueError("a timeout must be positive, not {} s", timeout.count());
    parts_.limits.limit_run_time(timeout);
  }
  /// In `begin`: the row of the table through which this hook will set a hyperparameter.
  Hyperparameter& drive(const HyperParam& param) const {
    if (initialized()) throw StateError("call drive() in begin or setup_graph, and keep what it returns");
    return parts_.hyperparameters.drive(param, slot().name, slot().key);
  }

  /// In `state`, while restoring: the program would have updated the model otherwise than the checkpoint's did, in a
  /// way that no `setting` shows. The log gets `what`, and a run with no step left is refused.
  void note_edit(const std::string& what) const {
    if (is_chief() && !parts_.lifecycle.reached(detail::Lifecycle::Stage::running))
      log().info("{}; the program's value wins", what);
    parts_.hyperparameters.note_edit(what);
  }

  /// In `begin`: what `weights` gives is scored in place of the model's own, unless it is empty. If this hook has yet
  /// to tick for the model's present weights, its argument is the step of that tick.
  void score_instead(detail::StandIn::Source weights) const { parts_.stand_in.offer(std::move(weights), slot()); }

  /// From that time on the clock, `check_preemption` preempts the run.
  void preempt_long_work_at(Seconds time, std::string why) const {
    requests().limit_time(time, parts_.calls.who(), std::move(why));
  }
  /// Preempts the run once `signal_number` is not zero. It must outlive the session.
  void preempt_on(const std::atomic<int>& signal_number) const { requests().watch_signal(signal_number); }
  /// In `begin`. The monitor is served until just before `cleanup`.
  void add_monitor(ActivityMonitor& monitor) const { parts_.calls.add_monitor(monitor); }

 private:
  friend detail::Binding<B>;
  friend Callback<B>;

  SessionRunContext(Session<B>& session, detail::Parts& parts, const detail::MergedRun<B>& merged)
      : session_(session), parts_(parts), merged_(merged) {}

  detail::HookSlot& slot() const {
    if (!parts_.calls.hook()) throw StateError("only a hook, in one of its events, can make this call");
    return *parts_.calls.hook();
  }

  /// For the hook whose weights stand in for the model's.
  std::optional<std::int64_t> coming_tick() const {
    const detail::HookSlot* owner = parts_.stand_in.owner();
    if (!owner || !owner->ticker.is_outstanding(*this, amid_update())) return std::nullopt;
    return amid_update() ? next_step() : step();
  }

  /// In the body of the user's own loop, where the model may have had an update that no hook has heard of yet.
  bool amid_update() const { return args_ && !parts_.calls.hook(); }
  std::int64_t step_of_weights() const { return step() + (amid_update() ? 1 : 0); }

  bool initialized() const { return parts_.lifecycle.reached(detail::Lifecycle::Stage::starting); }
  const detail::Position& position() const { return parts_.position; }
  detail::Requests& requests() const { return parts_.requests; }

  Session<B>& session_;
  detail::Parts& parts_;
  const detail::MergedRun<B>& merged_;
  SessionRunArgs<B>* args_ = nullptr;
  bool args_merged_ = false;
  SessionRunArgs<B> no_args_{};
  mutable std::map<std::string, std::weak_ptr<void>> shared_;
  /// Expires with the session, so that a callback that outlives it can tell.
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();
};

}  // namespace tenter
