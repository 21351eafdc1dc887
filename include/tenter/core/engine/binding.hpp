// Ties the engine to one type of backend: the hooked run, and the typed events of the hooks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tenter/core/cadence.hpp"
#include "tenter/core/engine/engine.hpp"
#include "tenter/core/engine/merged_run.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/core/optional_members.hpp"

namespace tenter::detail {

template <class B>
class Binding final : public Model {
 public:
  Binding(B& backend, SessionOptions&& options);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding();

  Engine& engine() { return engine_; }
  const Engine& engine() const { return engine_; }
  Parts& parts() { return parts_; }
  Session<B>& session() { return session_; }
  SessionRunContext<B>& context() { return context_; }

  /// One hooked run, within a step.
  void run(SessionRunArgs<B>& args, RunResults<B>& results);

  std::int64_t step() const override { return context_.step(); }
  void set_step(std::int64_t step) override { backend_.set_step(step); }
  bool counts_steps() const override { return backend_.counts_steps(); }
  void initialize() override { backend_.initialize(); }
  void save(StateDict& state, StateScope scope) const override { backend_.save(state, scope); }
  void load(const StateDict& state, StateScope scope) override { backend_.load(state, scope); }
  bool state_is_the_users() const override {
    return requires { backend_.tainted(); };
  }
  bool tainted() const override {
    if constexpr (requires { backend_.tainted(); }) return backend_.tainted();
    return false;
  }
  void taint() override {
    if constexpr (requires { backend_.taint(); }) backend_.taint();
  }
  void note_replay() override {
    if constexpr (requires { ModelFacts<B>::note_replay(backend_); }) ModelFacts<B>::note_replay(backend_);
  }

  std::vector<ModelSetting> settings() const override { return ModelFacts<B>::settings(backend_); }
  std::string remark_on_fresh_start() const override { return ModelFacts<B>::remark_on_fresh_start(backend_); }
  std::string warning_at_end() const override { return ModelFacts<B>::warning_at_end(backend_); }
  std::string kernels() const override { return ModelFacts<B>::kernels(backend_); }
  std::string resume_kernels(std::string_view saved) override { return ModelFacts<B>::resume_kernels(backend_, saved); }
  std::function<double()> reader_of(const std::string& parameter) const override {
    const B& model = backend_;
    if constexpr (requires { model.value(*model.find(parameter)).scalar(); }) {
      if (const auto node = model.find(parameter)) return [&model, node] { return model.value(*node).scalar(); };
    } else if constexpr (requires { model.has_parameter(parameter); }) {
      if (model.has_parameter(parameter)) return [&model, parameter] { return model.parameter(parameter); };
    }
    return {};
  }
  void set_parameter(const std::string& name, double value) override {
    if constexpr (requires { backend_.set_parameter(name, value); }) backend_.set_parameter(name, value);
  }

  void claim() override {
    if (!half_pair_warning<B>().empty()) session_.log().warn("{}", half_pair_warning<B>());
    if constexpr (requires { backend_.finalized(); }) {
      if (backend_.finalized()) throw StateError("this model is in use by another open session; close that first");
    }
    if constexpr (requires { ModelFacts<B>::note_opening(backend_); }) ModelFacts<B>::note_opening(backend_);
    LateNames<B>::allow(backend_, parts_.position.own_loop(), parts_.position.has_plan());
  }
  void finalize() override {
    std::size_t count = 0;
    const auto joins_runs = [&](const HookSlot& slot) { return slot.wants.runs || parts_.calls.monitored(); };
    for (const HookSlot& slot : engine_.hooks().slots()) count += joins_runs(slot) ? 1 : 0;
    requests_ = std::vector<Request>(count);
    count = 0;
    for (HookSlot& slot : engine_.hooks().slots()) {
      if (!joins_runs(slot)) continue;
      requests_[count].slot = &slot;
      requests_[count++].hook = &typed(*slot.hook);
    }
    set_finalized(true);
  }
  void release() override { set_finalized(false); }

  void send(AnyHook& hook, Phase event, Payload& payload) override;
  void begin_empty_run() override { begin_run(context_.no_args_); }
  void finish_empty_run(bool is_step) override {
    if (is_step) LateNames<B>::check(backend_);
    finish_run(is_step);
    drop_run();
  }
  void drop_run() override {
    context_.args_ = nullptr;
    parts_.limits.lift_deadline();
    merged_.clear();
  }

 private:
  /// A hook's request for the run under way, and where its results start.
  struct Request {
    HookSlot* slot = nullptr;
    SessionRunHook<B>* hook = nullptr;
    std::size_t offset = 0;
    /// It holds a few nodes and nothing else, so there is nothing to destroy.
    bool is_plain = false;
    SessionRunArgs<B> args{};
  };

  static SessionRunHook<B>& typed(AnyHook& hook) { return static_cast<SessionRunHook<B>&>(hook); }

  void set_finalized(bool finalized) {
    if constexpr (requires { backend_.set_finalized(finalized); }) {
      if (std::exchange(finalized_, finalized) != finalized) backend_.set_finalized(finalized);
    }
  }

  /// Collects every request. `args` must live until `drop_run`.
  void begin_run(SessionRunArgs<B>& args);
  [[gnu::always_inline]] inline void ask(Request& request);
  [[gnu::noinline]] void merge_any(Request& request);
  /// Computes and hands out the hooks' results. With `is_step`, the run is a step whatever the model says.
  void finish_run(bool is_step);

  B& backend_;
  Session<B> session_;
  Parts parts_;
  MergedRun<B> merged_;
  SessionRunContext<B> context_;
  std::vector<Request> requests_;
  std::size_t caller_offset_ = 0;
  std::int64_t step_before_run_ = 0;
  bool finalized_ = false;
  /// Last, so that the hooks go first.
  Engine engine_;
};

template <class B>
Binding<B>::Binding(B& backend, SessionOptions&& options)
    : backend_(backend),
      session_(backend, std::move(options)),
      parts_([this] { return context_.step(); }),
      merged_(backend),
      context_(session_, parts_, merged_),
      engine_(*this, parts_, session_.options()) {}

template <class B>
Binding<B>::~Binding() {
  engine_.abandon();
}

template <class B>
void Binding<B>::run(SessionRunArgs<B>& args, RunResults<B>& results) {
  if (context_.args_) Engine::refuse_nesting();
  try {
    begin_run(args);
    finish_run(parts_.life.counts_runs());
    merged_.hand_over(args.fetches, caller_offset_, results);
  } catch (...) {
    drop_run();
    throw;
  }
  drop_run();
}

template <class B>
void Binding<B>::begin_run(SessionRunArgs<B>& args) {
  Limits& limits = parts_.limits;
  if (limits.run_timeout() > Seconds(0) || args.options.timeout > Seconds(0)) [[unlikely]] {
    merged_.add(RunOptions{.timeout = limits.run_timeout()}, the_caller);
    merged_.add(RunOptions{.timeout = args.options.timeout}, the_caller);
    limits.tighten_deadline(session_.clock(), merged_.options().timeout);
  }
  context_.args_ = &args;
  context_.args_merged_ = false;
  engine_.hooks().call_each(
      std::span(requests_),
      Phase::before_run, [this](Request & request) __attribute__((always_inline)) { ask(request); });
  caller_offset_ = merged_.fetch_count();
  if (!merged_.add_if_plain(args)) merged_.add(args, the_caller);
  context_.args_merged_ = true;
  limits.tighten_deadline(session_.clock(), merged_.options().timeout);
  engine_.ready_to_run();
  step_before_run_ = backend_.step();
}

/// The hook builds its request in place: moving it would cost as much as the rest of its step.
template <class B>
inline void Binding<B>::ask(Request& request) {
  if (!request.is_plain) [[unlikely]]
    std::destroy_at(&request.args);
  try {
    ::new (static_cast<void*>(&request.args)) SessionRunArgs<B>(request.hook->before_run(context_));
  } catch (...) {
    ::new (static_cast<void*>(&request.args)) SessionRunArgs<B>{};
    request.offset = 0;
    throw;
  }
  request.offset = merged_.fetch_count();
  request.is_plain = merged_.add_if_plain(request.args);
  if (!request.is_plain || parts_.limits.deadline().is_set()) [[unlikely]]
    merge_any(request);
}

template <class B>
void Binding<B>::merge_any(Request& request) {
  if (!request.is_plain) merged_.add(request.args, request.slot->name);
  parts_.limits.deadline().check(request.slot->kind == Activity::Kind::input ? "waiting for input" : "in this hook");
}

template <class B>
void Binding<B>::finish_run(bool is_step) {
  parts_.calls.enter(Activity::Kind::compute, the_run, Phase::run);
  try {
    const OneAtATime::Turn turn(session_.running_);
    merged_.execute(session_.executor_, session_.clock(), parts_.limits.deadline(), true);
  } catch (...) {
    parts_.calls.leave();
    engine_.endings().blame(std::current_exception(), merged_.thrower().value_or(the_run), nullptr, Phase::run);
    throw;
  }
  parts_.calls.leave();
  const std::int64_t moved = backend_.step() - step_before_run_;
  if (is_step && moved == 0) backend_.set_step(step_before_run_ + 1);
  engine_.ran(moved);
  parts_.limits.lift_deadline();
  engine_.hooks().call_each(std::span(requests_), Phase::after_run, [this](const Request& request) {
    request.hook->after_run(context_, merged_.view(request.args.fetches, request.offset));
  });
}

template <class B>
void Binding<B>::send(AnyHook& any, Phase event, Payload& payload) {
  SessionRunHook<B>& hook = typed(any);
  switch (event) {
    case Phase::begin:
      if (Cadence* cadence = hook.kept_cadence()) cadence->reset();
      return hook.begin(context_);
    case Phase::restore:
      payload.snapshot = hook.restore(context_);
      return;
    case Phase::after_create_session:
      if (Cadence* cadence = hook.kept_cadence()) cadence->start(context_);
      return hook.after_create_session(context_);
    case Phase::before_epoch:
      return hook.before_epoch(context_);
    case Phase::after_step:
      return hook.after_step(context_);
    case Phase::after_epoch:
      return hook.after_epoch(context_);
    case Phase::trigger_epoch:
      return hook.trigger_epoch(context_);
    case Phase::write:
      return hook.write(context_, payload.records);
    case Phase::may_save:
      payload.may_save = hook.may_save(context_);
      return;
    case Phase::sync:
      return hook.sync(context_);
    case Phase::save:
      return hook.save(context_, *payload.snapshot);
    case Phase::end:
      return hook.end(context_);
    case Phase::suspend:
      return hook.suspend(context_);
    case Phase::after_last_save:
      return hook.after_last_save(context_);
    default:  // the events of a run, and those that take no context, have callers of their own
      return;
  }
}

}  // namespace tenter::detail
