// `track` for a trainer or a session on any backend: a replay buffer or an environment beside a `Graph`.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>

#include "tenter/core/hook.hpp"
#include "tenter/core/hook_host.hpp"
#include "tenter/loop/track.hpp"

namespace tenter {
namespace detail {

/// Saves or restores the entries of `tracker` as the fields of a hook. A checkpoint that lacks them is refused.
void visit_tracked(const Tracker& tracker, State& state);

/// Carries a tracked object into the checkpoints of a backend that knows only its own variables.
template <class B>
class TrackedObject : public SessionRunHook<B> {
 public:
  TrackedObject(std::string name, Tracker tracker) : name_(std::move(name)), tracker_(std::move(tracker)) {}
  std::string name() const override { return name_; }
  void state(State& state) override { visit_tracked(tracker_, state); }

 private:
  std::string name_;
  Tracker tracker_;
};

template <class B>
void add_tracker(HookHost<B>& host, const std::string& name, Tracker tracker) {
  const std::string hook_name = "track(" + name + ")";
  if (host.has(hook_name)) throw ValueError("'{}' is tracked already", name);
  host.add(TrackedObject<B>(hook_name, std::move(tracker)));
}

template <class B>
inline constexpr bool is_loop = false;
template <class V>
inline constexpr bool is_loop<Loop<V>> = true;

template <class B>
concept OtherThanLoop = !is_loop<B>;

#ifdef TENTER_CORE_BODIES

TENTER_BODY void visit_tracked(const Tracker& tracker, State& state) {
  StateDict entries;
  if (!state.restoring()) tracker.save(entries);
  UnreadEntries unread{entries};
  state("entries", unread);
  State marks = state.child("entries").marks_only();
  if (tracker.mark && !state.restoring()) tracker.mark(marks);
  if (!state.restoring()) return;
  tracker.check(entries);
  tracker.load(entries);
}

#endif

}  // namespace detail

/// Makes an object part of the checkpoints, but not of the weights. It takes the types that `State` takes, and must
/// outlive the session.
template <detail::OtherThanLoop B, detail::Trackable T>
void track(HookHost<B>& host, const std::string& name, T& object) {
  detail::add_tracker(host, name, detail::tracker_for(name, object));
}

/// For a span that is made in the call. Its memory must stay where it is.
template <detail::OtherThanLoop B, detail::Plain T, std::size_t N>
void track(HookHost<B>& host, const std::string& name, std::span<T, N>&& memory) {
  detail::add_tracker(host, name, detail::span_tracker(name, memory));
}

/// Tracks anything else, through functions that turn it into bytes and back.
template <detail::OtherThanLoop B>
void track(HookHost<B>& host, const std::string& name, std::function<std::string()> save,
           std::function<void(const std::string&)> load) {
  detail::add_tracker(host, name, detail::text_tracker(name, std::move(save), std::move(load)));
}

/// On a `Loop` it is the same as `track(loop, ...)`.
template <class V, class... Arguments>
void track(HookHost<Loop<V>>& host, const std::string& name, Arguments&&... arguments) {
  track(host.backend(), name, std::forward<Arguments>(arguments)...);
}

}  // namespace tenter
