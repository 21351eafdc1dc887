// One type of backend as the engine needs it: the hooked run, and the typed events of the hooks. It knows no engine.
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

#include "tenter/core/detail/compiler.hpp"
#include "tenter/core/engine/hook_list.hpp"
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

  HookList& hooks() { return hooks_; }
  const HookList& hooks() const { return hooks_; }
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
  void notify(SessionNotice::Event event) override {
    if constexpr (has_optional_member<B>("notify")) {
      backend_.notify(SessionNotice{event, session_.options(), parts_.position.has_plan(), parts_.position.own_loop(),
                                    parts_.lifecycle.only_evaluates()});
    }
  }
  void state(State& state) override {
    if constexpr (has_optional_member<B>("state")) backend_.state(state);
  }

  StateDict trained_state() const override { return context_.trained_state(); }
  bool has_waiting_update() const override {
    if constexpr (has_optional_member<B>("has_waiting_update")) return backend_.has_waiting_update();
    return false;
  }
  std::vector<ParameterInfo> parameters() const override {
    if constexpr (has_optional_member<B>("parameters")) return backend_.parameters();
    return {};
  }
  bool has_parameters() const override {
    return has_optional_member<B>("parameter") && has_optional_member<B>("set_parameter");
  }
  double parameter(const std::string& name) const override {
    if constexpr (has_optional_member<B>("parameter")) return backend_.parameter(name);
    return 0;
  }
  void set_parameter(const std::string& name, double value) override {
    if constexpr (has_optional_member<B>("set_parameter")) backend_.set_parameter(name, value);
  }

  void claim() override {
    if (!half_pair_warning<B>().empty()) session_.log().warn("{}", half_pair_warning<B>());
    if constexpr (requires { backend_.finalized(); }) {
      if (backend_.finalized()) throw StateError("this model is in use by another open session; close that first");
    }
    notify(SessionNotice::Event::opening);
    if constexpr (has_optional_member<B>("read_feeds_from"))
      backend_.read_feeds_from([this](const NodeOf<B>& node) { return merged_.fed(node); });
  }

  void finalize() override;
  void release() override { set_finalized(false); }

  void send(HookSlot& slot, Phase event, Payload& payload) override;
  bool tick_is_due(const HookSlot& slot, Phase event) const override { return slot.ticker.is_due(event, context_); }
  void begin_empty_run() override { begin_run(context_.no_args_); }
  void finish_empty_run(bool is_step) override {
    parts_.stand_in.check();
    if (is_step) notify(SessionNotice::Event::stepped);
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
    HookBase<B>* hook = nullptr;
    bool is_base_part = false;
    bool may_tick = false;
    std::size_t offset = 0;
    /// It holds a few nodes and nothing else, so there is nothing to destroy.
    bool is_plain = false;
    SessionRunArgs<B> args{};
  };

  static HookBase<B>& typed(AnyHook& hook) { return static_cast<HookBase<B>&>(hook); }

  void set_finalized(bool finalized) {
    if constexpr (requires { backend_.set_finalized(finalized); }) {
      if (std::exchange(finalized_, finalized) != finalized) backend_.set_finalized(finalized);
    }
  }

  void send_to(HookBase<B>& hook, Phase event, Payload& payload);

  /// Collects every request. `args` must live until `drop_run`.
  void begin_run(SessionRunArgs<B>& args);
  TENTER_ALWAYS_INLINE inline void ask(Request& request);
  TENTER_NOINLINE void merge_any(Request& request);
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
  HookList hooks_;
};

template <class B>
Binding<B>::Binding(B& backend, SessionOptions&& options)
    : backend_(backend),
      session_(backend, std::move(options)),
      parts_(this, [this] { return context_.step(); }),
      merged_(backend),
      context_(session_, parts_, merged_),
      hooks_(*this, parts_) {
  session_.calls_ = &parts_.calls;
}

template <class B>
void Binding<B>::finalize() {
  const auto joins_runs = [&](const HookSlot& slot) { return slot.wants.runs || parts_.calls.follows_hooks(); };
  std::size_t count = 0;
  for (const HookSlot& slot : hooks_.slots()) count += (joins_runs(slot) ? 1 : 0) + (slot.base_part ? 1 : 0);
  requests_ = std::vector<Request>(count);
  auto request = requests_.begin();
  for (HookSlot& slot : hooks_.slots()) {
    for (AnyHook* hook : {slot.base_part, slot.hook.get()}) {
      if (!hook || !joins_runs(slot)) continue;
      request->slot = &slot;
      request->hook = &typed(*hook);
      request->is_base_part = hook == slot.base_part;
      request->may_tick = slot.ticker.step_event() == Phase::after_run;
      ++request;
    }
  }
  set_finalized(true);
}

template <class B>
void Binding<B>::run(SessionRunArgs<B>& args, RunResults<B>& results) {
  if (context_.args_) throw StateError(nesting_refusal);
  try {
    begin_run(args);
    finish_run(parts_.lifecycle.counts_runs());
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
  if (limits.run_timeout().count() > 0 || args.options.timeout.count() > 0) [[unlikely]] {
    merged_.add(RunOptions{.timeout = limits.run_timeout()}, the_caller);
    merged_.add(RunOptions{.timeout = args.options.timeout}, the_caller);
    limits.tighten_deadline(session_.clock(), merged_.options().timeout);
  }
  context_.args_ = &args;
  context_.args_merged_ = false;
  hooks_.call_each(std::span(requests_), Phase::before_run,
                   [this](Request& request) TENTER_ALWAYS_INLINE_LAMBDA { ask(request); });
  caller_offset_ = merged_.fetch_count();
  if (!merged_.add_if_plain(args)) merged_.add(args, the_caller);
  context_.args_merged_ = true;
  limits.tighten_deadline(session_.clock(), merged_.options().timeout);
  parts_.runs.begin_run(*parts_.coordinator, parts_.metrics);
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
    merged_.execute(session_.executor_, session_.clock(), parts_.limits.deadline(), true, caller_offset_);
  } catch (...) {
    parts_.calls.leave();
    parts_.endings.blame(std::current_exception(), merged_.thrower().value_or(the_run), nullptr, Phase::run);
    throw;
  }
  parts_.calls.leave();
  const std::int64_t moved = backend_.step() - step_before_run_;
  if (is_step && moved == 0) backend_.set_step(step_before_run_ + 1);
  if (moved > 0) parts_.position.note_stride(moved);
  parts_.runs.finish_run(parts_.metrics);
  parts_.limits.lift_deadline();
  hooks_.call_each(std::span(requests_), Phase::after_run, [this](const Request& request) {
    request.hook->after_run(context_, merged_.view(request.args.fetches, request.offset));
  });
}

template <class B>
void Binding<B>::send(HookSlot& slot, Phase event, Payload& payload) {
  if (event == Phase::tick) {
    typed(*slot.hook).tick(context_);
    if (slot.tick_counts) slot.ticker.count_tick(context_);
    return;
  }
  if (event == Phase::after_create_session) slot.ticker.start(context_);
  if (slot.base_part) send_to(typed(*slot.base_part), event, payload);
  send_to(typed(*slot.hook), event, payload);
}

template <class B>
void Binding<B>::send_to(HookBase<B>& hook, Phase event, Payload& payload) {
  switch (event) {
    case Phase::restore:
      if (!payload.snapshot) payload.snapshot = hook.restore(context_);
      return;
    case Phase::write:
      return hook.write(context_, payload.records);
    case Phase::may_save:
      payload.may_save = payload.may_save && hook.may_save(context_);
      return;
    case Phase::sync:
      return hook.sync(context_);
    case Phase::save:
      return hook.save(context_, *payload.snapshot);
    case Phase::after_save:
      return hook.after_save(context_, payload.saved);
    case Phase::after_loop:
      return hook.after_loop(context_);
    case Phase::end:
      return hook.end(context_);
    case Phase::suspend:
      return hook.suspend(context_);
    case Phase::after_last_save:
      return hook.after_last_save(context_);
    default:
      return hook.route_own_event(event, context_);
  }
}

}  // namespace tenter::detail
