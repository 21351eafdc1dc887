// Runs a backend with no hooks: for prediction, and for the side runs that hooks make.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "tenter/core/detail/lookup.hpp"
#include "tenter/core/detail/one_at_a_time.hpp"
#include "tenter/core/engine/calls.hpp"
#include "tenter/core/engine/merged_run.hpp"
#include "tenter/core/run_args.hpp"
#include "tenter/core/run_values.hpp"
#include "tenter/core/session_options.hpp"

namespace tenter {

/// Works on the backend's variables as they are, so it sees what a training left behind.
///
/// A run from a second thread, while one is under way, is a `StateError`.
template <class B = Graph>
class Session {
 public:
  using Node = detail::NodeOf<B>;

  explicit Session(B& backend, SessionOptions options = {})
      : backend_(backend), options_(completed(std::move(options))), executor_(backend, options_), merged_(backend) {}
  template <class = void>  // or an explicit instantiation would assert
  explicit Session(B&& backend, const SessionOptions& = {}) : Session(backend) {
    static_assert(sizeof(B) == 0, "a session does not own its model: keep the graph or loop in a variable");
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  RunResults<B> run(Fetches<B> fetches, Feeds<B> feeds = {}, RunOptions options = {}) {
    SessionRunArgs<B> args{std::move(fetches), std::move(feeds), options};
    const detail::OneAtATime::Turn turn(running_);
    merged_.clear();
    merged_.add(args, "the caller");
    const std::size_t hook_fetches = calls_ && calls_->hook() ? merged_.fetch_count() : 0;
    merged_.execute(executor_, clock(), Deadline(clock(), options.timeout), false, hook_fetches);
    RunResults<B> results;
    merged_.hand_over(args.fetches, 0, results);
    merged_.clear();
    return results;
  }

  /// The node of that name, in the whole model or else in its first training tower.
  Node node(std::string_view name) { return detail::require_node(backend_, name); }

  B& backend() const { return backend_; }
  Clock& clock() const { return *options_.clock; }
  Log& log() const { return *options_.log; }
  const SessionOptions& options() const { return options_; }

 private:
  template <class>
  friend class detail::Binding;

  static SessionOptions completed(SessionOptions options) {
    if (options.threads < 1) throw ValueError("threads must be at least 1, not {}", options.threads);
    if (options.max_recoveries < 0) throw ValueError("max_recoveries must not be negative: {}", options.max_recoveries);
    if (!(options.worker_patience > Seconds(0))) {
      throw ValueError("worker_patience must be positive, not {} s", options.worker_patience.count());
    }
    if (!options.clock) options.clock = std::make_shared<Clock>();
    if (!options.log) options.log = std::make_shared<ConsoleLog>();
    if (options.workers && options.workers->rank() != 0) options.is_chief = false;
    return options;
  }

  B& backend_;
  SessionOptions options_;
  typename B::Executor executor_;
  detail::MergedRun<B> merged_;
  /// Tells whether a hook is the caller. Null unless a monitored session owns this one.
  const detail::Calls* calls_ = nullptr;
  detail::OneAtATime running_{"the session is in the middle of a run; use another Session here, one for each thread"};
};

}  // namespace tenter
