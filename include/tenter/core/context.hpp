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
  Metrics& metrics() const { return parts_.metrics; }
  /// What the pieces have declared; empty in `begin`.
  const Declarations& declarations() const { return parts_.declarations; }
  Clock& clock() const { return session_.clock(); }
  Log& log() const { return session_.log(); }
  bool is_chief() const { return session_.options().is_chief; }
  /// This process among the job's workers; 0 of 1 where there are none.
  int rank() const { return session_.options().workers ? session_.options().workers->rank() : 0; }
  int worker_count() const { return session_.options().workers ? session_.options().workers->size() : 1; }
  /// Whether every worker has the piece that is being called, so that it may `gather`.
  bool on_all_workers() const { return parts_.calls.hook() && parts_.calls.hook()->on_all_workers; }
  /// What each worker gives, by rank. All must call it in the same event. A worker's failure is thrown on the others.
  std::vector<StateDict> gather(const StateDict& own) const { return parts_.coordinator->gather(own); }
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
    ++evaluations_;
    std::shared_ptr<void> scope;
    if constexpr (requires(B & any) { any.evaluation_scope(); }) scope = backend().evaluation_scope();
    if (!parts_.stand_in.is_waiting()) return scope;
    const bool amid_update = args_ && !parts_.calls.hook();
    B& model = backend();
    return parts_.stand_in.put_in({[&model] { return detail::weights_of(model); },
                                   [&model](const StateDict& weights) { model.load(weights, StateScope::weights); }},
                                  std::move(scope), step() + (amid_update ? 1 : 0), amid_update, log());
  }
  /// What evaluators see, and so what a piece keeps for a good score: the model's weights, unless others stand in.
  /// They may borrow the model's memory.
  StateDict scored_weights() const {
    StateDict others = parts_.stand_in.weights(step(), parts_.calls.who(), log());
    if (others.empty()) return detail::weights_of(backend());
    return others;
  }
  /// How many evaluation scopes this session has opened.
  std::int64_t evaluations() const { return evaluations_; }

  // The run under way

  /// The caller's own arguments; empty outside `before_run` and `after_run`.
  const SessionRunArgs<B>& original_args() const { return args_ ? *args_ : no_args_; }
  /// In `before_run`: the caller's feeds and those of the hooks so far. In `after_run`: all feeds.
  Feeds<B> feeds() const {
    Feeds<B> feeds = merged_.feeds();
    if (!args_merged_) feeds.append(original_args().feeds);
    return feeds;
  }
  /// In `after_run`: the first axis of the first feed that has one, or else of the element of the user's own range.
  /// Zero if neither tells.
  std::int64_t batch_size() const {
    const std::int64_t fed = merged_.fed_examples();
    return fed > 0 ? fed : position().batch_size().value_or(0);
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
  /// True in `after_step` of a step that the epoch's closing events are known to follow.
  bool closes_epoch() const { return position().closes_epoch(); }
  /// True if the state came from a checkpoint.
  bool restored() const { return parts_.life.restored(); }

  // Requests

  /// Lets the step finish, with all its events, and starts no other.
  void request_stop(std::string why = "", Reason reason = Reason::requested) const {  // NOLINT(performance-*)
    requests().request_stop(reason, parts_.calls.who(), why);
  }
  /// The same, and a relaunch makes no update either: until this piece is gone, one of its settings has changed, or the
  /// session's options have `lift_stop`.
  void request_stop_for_good(const std::string& why = "") const {
    const detail::HookSlot* hook = parts_.calls.hook();
    requests().request_stop_for_good(hook ? std::string_view(hook->key) : "", parts_.calls.who(), why);
  }
  bool stop_requested() const { return requests().stop().has_value(); }
  /// Why the session is stopping, once it is.
  std::optional<Reason> stop_reason() const {
    return stop_requested() ? std::optional(requests().stop()->reason) : std::nullopt;
  }
  StopHandle stop_handle() const { return requests().handle(); }

  /// Asks for this hook's `save` event, after every other event of the step. Diverged or tainted state is refused.
  void request_save() const {
    if (!parts_.calls.hook()) throw StateError("only a hook, in one of its events, can request a save");
    parts_.calls.hook()->wants_save = true;
    requests().set_save(true);
  }
  /// At the end of this step, drops its records and saves, and starts over from the last checkpoint.
  void request_rollback() const { requests().set_rollback(true); }

  /// For long work between steps, such as an evaluation. If the run is being preempted it unwinds the event, which is
  /// called again from this hook on after the resume. So change no state before the last call.
  void check_preemption() const {
    if (!requests().preemption_pending() || stop_reason().value_or(Reason::preempted) != Reason::preempted) return;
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
  void count_runs() const { parts_.life.set_counts_runs(true); }
  /// In `begin`: an input's length, for a trainer that was not given `steps_per_epoch`. The first offer stands.
  void offer_steps_per_epoch(std::int64_t steps) const { parts_.position.offer_epoch_length(steps); }
  /// A timeout for every hooked run, counted from before its first `before_run`.
  void limit_run_time(Seconds timeout) const {
    if (!(timeout > Seconds(0))) throw ValueError("a timeout must be positive, not {} s", timeout.count());
    parts_.limits.limit_run_time(timeout);
  }
  /// In `begin`: what `weights` gives is scored in place of the model's own, unless it is empty. Its argument is true
  /// in the body of the user's loop, where the model has had an update that no hook has heard of yet.
  void score_instead(std::function<StateDict(bool amid_update)> weights) const {
    parts_.stand_in.offer(std::move(weights), parts_.calls.who());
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

  bool initialized() const { return parts_.life.reached(detail::Life::Stage::starting); }
  const detail::Position& position() const { return parts_.position; }
  detail::Requests& requests() const { return parts_.requests; }

  Session<B>& session_;
  detail::Parts& parts_;
  const detail::MergedRun<B>& merged_;
  SessionRunArgs<B>* args_ = nullptr;
  bool args_merged_ = false;
  SessionRunArgs<B> no_args_{};
  mutable std::map<std::string, std::weak_ptr<void>> shared_;
  mutable std::int64_t evaluations_ = 0;
  /// Expires with the session, so that a callback that outlives it can tell.
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();
};

}  // namespace tenter
