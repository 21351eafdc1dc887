// Every public member function of the first release, with the arguments that it took and the type that it gave.
// This file must keep compiling unedited.
#include <concepts>
#include <condition_variable>
#include <mutex>
#include <tenter/tenter.hpp>
#include <type_traits>

namespace api_released_members {
using namespace tenter;
using Context = SessionRunContext<>;

/// An argument of type `T`.
template <class T>
T a() {
  std::abort();
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define MEMBER(Class, Result, ...) static_assert(std::is_convertible_v<decltype(a<Class&>().__VA_ARGS__), Result>)

MEMBER(ActivityMonitor, void, enter(a<const Activity&>()));
MEMBER(ActivityMonitor, void, leave(a<const Activity&>()));

MEMBER(Error, void, locate(a<const std::string&>()));

MEMBER(const Clock, Seconds, now());
MEMBER(const Clock, Seconds, wall_time());
MEMBER(Clock, void, sleep_for(a<Seconds>()));

MEMBER(ManualClock, void, advance(a<Seconds>()));

MEMBER(const Deadline, bool, is_set());
MEMBER(const Deadline, Seconds, remaining());
MEMBER(const Deadline, void, check(a<std::string_view>()));
MEMBER(const Deadline, void, expire(a<std::string_view>()));
MEMBER(const Deadline, void,
       wait(a<std::condition_variable&>(), a<std::unique_lock<std::mutex>&>(), a<bool (*)()>(), ""));

MEMBER(Shape, void, push_back(a<std::int64_t>()));
MEMBER(const Shape, std::size_t, rank());
MEMBER(const Shape, std::int64_t, operator[](a<std::size_t>()));
MEMBER(Shape, std::int64_t&, operator[](a<std::size_t>()));
MEMBER(const Shape, const std::int64_t*, begin());
MEMBER(const Shape, const std::int64_t*, end());
MEMBER(const Shape, std::int64_t, count());

MEMBER(const Tensor, bool, has_value());
MEMBER(const Tensor, DType, dtype());
MEMBER(const Tensor, const Shape&, shape());
MEMBER(const Tensor, std::int64_t, size());
MEMBER(const Tensor, std::span<const std::byte>, bytes());
MEMBER(Tensor, std::span<std::byte>, mutable_bytes());
MEMBER(const Tensor, double, at(a<std::int64_t>()));
MEMBER(const Tensor, double, scalar());
MEMBER(Tensor, void, reset(a<DType>(), a<const Shape&>()));
MEMBER(const Tensor, Tensor, reshaped(a<const Shape&>()));
MEMBER(const Tensor, Tensor, owned());
MEMBER(Tensor, Tensor, of<float>(a<Shape>(), {1, 2}));
MEMBER(Tensor, Tensor, of(a<Shape>(), a<std::vector<int>>()));
MEMBER(Tensor, Tensor, borrow(a<Shape>(), a<const float*>()));
MEMBER(const Tensor, std::span<const float>, values<float>());
MEMBER(Tensor, std::span<float>, mutable_values<float>());

MEMBER(State, State, saving_to(a<StateDict&>(), a<std::string>()));
MEMBER(State, State, restoring_from(a<const StateDict&>(), a<std::string>()));
MEMBER(const State, bool, restoring());
MEMBER(const State, State, child(a<std::string_view>()));
MEMBER(State, void, operator()("name", a<int&>()));

MEMBER(Log, void, write(a<Log::Level>(), a<std::string_view>()));
MEMBER(const Log, int, columns());
MEMBER(Log, void, set_status(a<std::string_view>()));
MEMBER(Log, void, info("{}", 1));
MEMBER(Log, void, warn("{}", 1));

MEMBER(const Workers, int, rank());
MEMBER(const Workers, int, size());
MEMBER(Workers, void, average(a<std::span<float>>()));
MEMBER(Workers, void, average(a<std::span<double>>()));
MEMBER(Workers, void, broadcast(a<std::string&>(), a<int>()));
MEMBER(Workers, void, vote(a<std::span<std::int64_t>>(), a<std::optional<Seconds>>()));

MEMBER(NodeWatcher, void, on_node(a<const NodeInfo&>(), a<std::span<const Tensor>>(), a<Tensor&>()));

MEMBER(Metrics, void, scalar(a<std::string_view>(), a<double>()));
MEMBER(Metrics, void, histogram(a<std::string_view>(), a<const Tensor&>()));
MEMBER(Metrics, void, text(a<std::string_view>(), a<std::string>()));
MEMBER(const Metrics, std::optional<MetricReading>, latest(a<std::string_view>()));
MEMBER(const Metrics, std::vector<std::string>, tags());
MEMBER(const Metrics, std::span<const MetricRecord>, pending());
MEMBER(Metrics, void, state(a<State&>()));

MEMBER(const Outcome, bool, ok());
MEMBER(const Outcome, int, exit_code());

MEMBER(const StopHandle, void, request_stop(a<std::string>()));
MEMBER(const StopHandle, void, preempt());

MEMBER(const NodeName, const std::string&, str());
MEMBER(const NodeName, bool, empty());
MEMBER(const NodeName, std::string_view, operator std::string_view());

MEMBER(const Fetch<>, std::string, name());
MEMBER(const Fetch<>, bool, by_name());
MEMBER(const Feed<>, std::string, name());
MEMBER(const Feed<>, bool, by_name());

MEMBER(const Fetch<>, Fetch<>, as(a<std::string_view>()));
MEMBER(const Fetch<>, std::string_view, key());

MEMBER(Fetches<>, void, add(a<Fetch<>>()));

MEMBER(Feeds<>, void, add("x", a<Tensor>()));

MEMBER(const SessionRunValues<>, std::size_t, size());
MEMBER(const SessionRunValues<>, bool, empty());
MEMBER(const SessionRunValues<>, const Tensor&, operator[]("loss"));
MEMBER(const SessionRunValues<>, Tensor, tensor(0));
MEMBER(const SessionRunValues<>, double, scalar(a<Node>()));
MEMBER(const RunResults<>, std::size_t, size());
MEMBER(const RunResults<>, bool, empty());
MEMBER(const RunResults<>, const Tensor&, operator[]("loss"));
MEMBER(const RunResults<>, Tensor, tensor(0));
MEMBER(const RunResults<>, double, scalar(a<Node>()));

MEMBER(const SessionRunValues<>, const RunOptions&, options());
MEMBER(const SessionRunValues<>, const RunMetadata&, run_metadata());

MEMBER(const RunResults<>, const RunMetadata&, run_metadata());

MEMBER(Session<>, RunResults<>, run(a<Fetches<>>(), a<Feeds<>>(), a<RunOptions>()));
MEMBER(Session<>, Node, node(a<std::string_view>()));
MEMBER(const Session<>, Graph&, backend());
MEMBER(const Session<>, Clock&, clock());
MEMBER(const Session<>, Log&, log());
MEMBER(const Session<>, const SessionOptions&, options());

MEMBER(const Context, Graph&, backend());
MEMBER(const Context, Session<>&, session());
MEMBER(const Context, Node, node(a<std::string_view>()));
MEMBER(const Context, std::optional<Node>, find(a<std::string_view>()));
MEMBER(const Context, Metrics&, metrics());
MEMBER(const Context, Clock&, clock());
MEMBER(const Context, Log&, log());
MEMBER(const Context, bool, is_chief());
MEMBER(const Context, int, rank());
MEMBER(const Context, int, worker_count());
MEMBER(const Context, Seconds, now());
MEMBER(const Context, std::shared_ptr<void>, evaluation_scope());
MEMBER(const Context, const SessionRunArgs<>&, original_args());
MEMBER(const Context, Feeds<>, feeds());
MEMBER(const Context, const Deadline&, deadline());
MEMBER(const Context, std::int64_t, step());
MEMBER(const Context, std::int64_t, next_step());
MEMBER(const Context, std::int64_t, steps_remaining());
MEMBER(const Context, bool, has_epochs());
MEMBER(const Context, std::int64_t, epoch_num());
MEMBER(const Context, std::int64_t, finished_epochs());
MEMBER(const Context, std::int64_t, local_step());
MEMBER(const Context, std::optional<std::int64_t>, steps_per_epoch());
MEMBER(const Context, std::optional<std::int64_t>, max_epoch());
MEMBER(const Context, bool, closes_epoch());
MEMBER(const Context, bool, restored());
MEMBER(const Context, void, request_stop(a<std::string>(), a<Reason>()));
MEMBER(const Context, bool, stop_requested());
MEMBER(const Context, std::optional<Reason>, stop_reason());
MEMBER(const Context, StopHandle, stop_handle());
MEMBER(const Context, void, request_save());
MEMBER(const Context, void, request_rollback());
MEMBER(const Context, void, check_preemption());
MEMBER(const Context, void, check_stop());
MEMBER(const Context, void, limit_steps(a<std::int64_t>()));
MEMBER(const Context, void, count_runs());
MEMBER(const Context, void, offer_steps_per_epoch(a<std::int64_t>()));
MEMBER(const Context, void, limit_run_time(a<Seconds>()));
MEMBER(const Context, void, preempt_on(a<const std::atomic<int>&>()));
MEMBER(const Context, void, add_monitor(a<ActivityMonitor&>()));
MEMBER(const Context, std::shared_ptr<int>, shared<int>("key", 1));

MEMBER(const Every, bool, empty());

MEMBER(const Cadence, const Every&, every());
MEMBER(const Cadence, bool, needs_steps());
MEMBER(const Cadence, bool, needs_epochs());
MEMBER(const Cadence, std::optional<std::int64_t>, last_step());
MEMBER(Cadence, void, reset());
MEMBER(Cadence, void, state(a<State&>()));
MEMBER(Cadence, void, start(a<const Context&>()));
MEMBER(Cadence, void, mark(a<const Context&>()));
MEMBER(const Cadence, bool, due(a<const Context&>()));
MEMBER(const Cadence, bool, due_next(a<const Context&>()));
MEMBER(const Cadence, bool, due_epoch(a<const Context&>()));

MEMBER(const SessionRunHook<>, std::string, name());
MEMBER(const SessionRunHook<>, std::string, display_name());
MEMBER(const SessionRunHook<>, std::string, state_key());
MEMBER(const SessionRunHook<>, Stage, stage());
MEMBER(const SessionRunHook<>, bool, chief_only());
MEMBER(const SessionRunHook<>, bool, needs_steps());
MEMBER(const SessionRunHook<>, bool, needs_epochs());
MEMBER(SessionRunHook<>, void, state(a<State&>()));
MEMBER(SessionRunHook<>, SessionRunArgs<>, before_run(a<Context&>()));
MEMBER(SessionRunHook<>, void, after_run(a<Context&>(), a<const SessionRunValues<>&>()));
MEMBER(SessionRunHook<>, std::optional<StateDict>, restore(a<Context&>()));
MEMBER(SessionRunHook<>, void, write(a<Context&>(), a<std::span<const MetricRecord>>()));
MEMBER(SessionRunHook<>, void, sync(a<Context&>()));
MEMBER(SessionRunHook<>, void, save(a<Context&>(), a<const StateDict&>()));
MEMBER(SessionRunHook<>, void, end(a<Context&>()));
MEMBER(SessionRunHook<>, void, suspend(a<Context&>()));
MEMBER(SessionRunHook<>, void, cleanup(a<const Outcome&>()));
MEMBER(const Callback<>, std::string, name());
MEMBER(const Callback<>, std::string, display_name());
MEMBER(const Callback<>, std::string, state_key());
MEMBER(const Callback<>, Stage, stage());
MEMBER(const Callback<>, bool, chief_only());
MEMBER(const Callback<>, bool, needs_steps());
MEMBER(const Callback<>, bool, needs_epochs());
MEMBER(Callback<>, void, state(a<State&>()));
MEMBER(Callback<>, SessionRunArgs<>, before_run(a<Context&>()));
MEMBER(Callback<>, void, after_run(a<Context&>(), a<const SessionRunValues<>&>()));
MEMBER(Callback<>, std::optional<StateDict>, restore(a<Context&>()));
MEMBER(Callback<>, void, write(a<Context&>(), a<std::span<const MetricRecord>>()));
MEMBER(Callback<>, void, sync(a<Context&>()));
MEMBER(Callback<>, void, save(a<Context&>(), a<const StateDict&>()));
MEMBER(Callback<>, void, end(a<Context&>()));
MEMBER(Callback<>, void, suspend(a<Context&>()));
MEMBER(Callback<>, void, cleanup(a<const Outcome&>()));

MEMBER(const Callback<>, std::string, name_scope());
MEMBER(Callback<>, void, setup_graph());
MEMBER(Callback<>, void, before_train());
MEMBER(Callback<>, void, before_epoch());
MEMBER(Callback<>, void, trigger_step());
MEMBER(Callback<>, void, after_epoch());
MEMBER(Callback<>, void, trigger_epoch());
MEMBER(Callback<>, void, trigger());
MEMBER(Callback<>, void, after_train());
MEMBER(Callback<>, void, setup(a<Context&>()));
MEMBER(const Callback<>, Context&, context());
MEMBER(const Callback<>, std::int64_t, epoch_num());
MEMBER(const Callback<>, std::int64_t, local_step());
MEMBER(const Callback<>, std::int64_t, global_step());
MEMBER(const Callback<>, std::vector<Node>, get_tensors_maybe_in_tower(a<const std::vector<NodeName>&>()));

MEMBER(SessionRunHook<>, void, begin(a<Context&>()));
MEMBER(SessionRunHook<>, void, after_create_session(a<Context&>()));
MEMBER(SessionRunHook<>, void, after_step(a<Context&>()));
MEMBER(SessionRunHook<>, void, before_epoch(a<Context&>()));
MEMBER(SessionRunHook<>, void, after_epoch(a<Context&>()));
MEMBER(SessionRunHook<>, void, trigger_epoch(a<Context&>()));

MEMBER(const SafetensorsReader, const SafetensorsMetadata&, metadata());
MEMBER(const SafetensorsReader, bool, contains(a<std::string_view>()));
MEMBER(const SafetensorsReader, std::vector<std::string>, names());
MEMBER(const SafetensorsReader, Tensor, read(a<std::string_view>()));
MEMBER(const SafetensorsReader, StateDict, read_all());

MEMBER(const MinSaver<>, const std::filesystem::path&, path());
MEMBER(const MaxSaver<>, const std::filesystem::path&, path());

MEMBER(const EarlyStopping<>, std::optional<double>, best());
MEMBER(const EarlyStopping<>, std::int64_t, best_step());

MEMBER(const HyperParam, const std::string&, name());

MEMBER(const Batches<>, const BatchesOptions&, options());
MEMBER(const Batches<>, std::int64_t, batches_per_pass());

MEMBER(const EventFunction<>, const std::string&, label());
MEMBER(const EventFunction<>, void, operator()(a<Context&>()));
MEMBER(const EventFunction<>, bool, operator bool());

MEMBER(const HookHost<>, bool, has(a<std::string_view>()));
MEMBER(HookHost<>, bool, has_epochs());
MEMBER(HookHost<>, void, request_stop(a<std::string>()));
MEMBER(HookHost<>, StopHandle, stop_handle());
MEMBER(HookHost<>, Session<>&, session());
MEMBER(HookHost<>, Graph&, backend());
MEMBER(HookHost<>, Metrics&, metrics());
MEMBER(HookHost<>, Log&, log());
MEMBER(HookHost<>, std::int64_t, step());
MEMBER(HookHost<>, std::int64_t, steps_remaining());
MEMBER(const HookHost<>, const Outcome&, outcome());
MEMBER(HookHost<>, MetricTable<>&, add(a<MetricTable<>>()));
MEMBER(HookHost<>, MetricTable<>&, add(a<std::shared_ptr<MetricTable<>>>()));
MEMBER(HookHost<>, MetricTable<>&, add<MetricTable>({}));

MEMBER(StepContext<>, RunResults<>, run_with_hooks(a<Fetches<>>(), a<Feeds<>>(), a<RunOptions>()));
MEMBER(const StepContext<>, Session<>&, session());
MEMBER(const StepContext<>, Metrics&, metrics());
MEMBER(const StepContext<>, std::int64_t, step());
MEMBER(const StepContext<>, std::int64_t, steps_remaining());
MEMBER(const StepContext<>, void, request_stop(a<const std::string&>()));

MEMBER(MonitoredSession<>, RunResults<>, run(a<Fetches<>>(), a<Feeds<>>(), a<RunOptions>()));
MEMBER(MonitoredSession<>, bool, should_stop());
MEMBER(MonitoredSession<>, Outcome, close());
MEMBER(MonitoredSession<>, int, run_step_fn(a<int (&)(StepContext<>&)>()));
MEMBER(MonitoredSession<>, Outcome, run_loop(a<void (&)()>()));
MEMBER(MonitoredSession<>, Outcome, run_scope(a<void (&)()>()));

MEMBER(const SecondOrStepTimer, bool, should_trigger_for_step(a<std::int64_t>()));
MEMBER(SecondOrStepTimer, std::optional<SecondOrStepTimer::Elapsed>, update_last_triggered_step(a<std::int64_t>()));
MEMBER(const SecondOrStepTimer, std::optional<std::int64_t>, last_triggered_step());
MEMBER(SecondOrStepTimer, void, reset());
MEMBER(SecondOrStepTimer, void, state(a<State&>()));

MEMBER(ValueTraits<Tensor>, const Tensor&, to_host(a<const Tensor&>()));
MEMBER(ValueTraits<Tensor>, Tensor, from_host(a<const Tensor&>()));
MEMBER(ValueTraits<Tensor>, Tensor, detach(a<const Tensor&>()));

MEMBER(Loop<Tensor>, Loop<>::Node, input(a<const std::string&>()));
MEMBER(Loop<Tensor>, Loop<>::Node, output(a<const std::string&>()));
MEMBER(Loop<Tensor>, void, track(a<std::string>(), a<Tracker>()));
MEMBER(Loop<Tensor>, void,
       add_parameter(a<std::string>(), a<std::function<double()>>(), a<std::function<void(double)>>()));
MEMBER(Loop<Tensor>, const Tensor&, value(a<const Loop<>::Node&>()));
MEMBER(const Loop<Tensor>, Deadline, deadline());
MEMBER(const Loop<Tensor>, std::optional<Loop<>::Node>, find(a<std::string_view>()));
MEMBER(const Loop<Tensor>, std::vector<NodeInfo>, describe());
MEMBER(Loop<Tensor>, Tensor, to_host(a<const Tensor&>()));
MEMBER(Loop<Tensor>, Tensor, from_host(a<const Tensor&>()));
MEMBER(const Loop<Tensor>, std::int64_t, step());
MEMBER(Loop<Tensor>, void, set_step(a<std::int64_t>()));
MEMBER(const Loop<Tensor>, bool, counts_steps());
MEMBER(Loop<Tensor>, void, initialize());
MEMBER(Loop<Tensor>, void, set_finalized(a<bool>()));
MEMBER(const Loop<Tensor>, bool, finalized());
MEMBER(const Loop<Tensor>, bool, tainted());
MEMBER(Loop<Tensor>, void, taint());
MEMBER(const Loop<Tensor>, void, save(a<StateDict&>(), a<StateScope>()));
MEMBER(Loop<Tensor>, void, load(a<const StateDict&>(), a<StateScope>()));
MEMBER(Loop<Tensor>, std::shared_ptr<void>, evaluation_scope());
MEMBER(const Loop<Tensor>, bool, has_parameter(a<std::string_view>()));
MEMBER(const Loop<Tensor>, double, parameter(a<std::string_view>()));
MEMBER(Loop<Tensor>, void, set_parameter(a<std::string_view>(), a<double>()));
MEMBER(Loop<>, Loop<>::Node, output("name", a<double (*)()>()));
MEMBER(Loop<>, Loop<>::Node, update("name", a<void (*)()>(), a<UpdateOptions>()));
MEMBER(Loop<>, void, publish("name", 1.0));
MEMBER(const Loop<>::Node, const std::string&, name());

MEMBER(Trainer<Loop<>>, Outcome, train());
MEMBER(Trainer<Loop<>>, void, hold_step());
MEMBER(Trainer<Loop<>>, Outcome, close());
MEMBER(Trainer<Loop<>>, std::int64_t, epoch_num());
MEMBER(Trainer<Loop<>>, std::int64_t, local_step());
MEMBER(Trainer<Loop<>>, void, publish("name", 1.0));
MEMBER(Trainer<Loop<>>, std::int64_t, epochs().begin().operator*());
MEMBER(Trainer<Loop<>>, double, steps(a<std::vector<double>&>()).begin().operator*());

MEMBER(const InputQueue<>, bool, push(a<Feeds<>>()));
MEMBER(const InputQueue<>, void, close(a<const std::exception_ptr&>()));

MEMBER(LocalCLIDebugHook<>, void, add_tensor_filter(a<const std::string&>(), a<TensorFilter>()));

MEMBER(LocalCLIDebugCallback<>, void, add_tensor_filter(a<const std::string&>(), a<TensorFilter>()));

MEMBER(CheckpointSaverListener<>, void, begin(a<Context&>()));
MEMBER(CheckpointSaverListener<>, void, before_save(a<Context&>()));
MEMBER(CheckpointSaverListener<>, void, after_save(a<Context&>(), a<const std::filesystem::path&>()));
MEMBER(CheckpointSaverListener<>, void, end(a<Context&>()));

MEMBER(const Node, const std::string&, name());
MEMBER(const Node, const Shape&, shape());
MEMBER(const Node, DType, dtype());
MEMBER(const Node, Graph&, graph());
MEMBER(const Node, bool, has_value());
MEMBER(const Node, bool, operator bool());

MEMBER(const Inputs, std::size_t, size());
MEMBER(const Inputs, const Tensor&, operator[](a<std::size_t>()));
MEMBER(const Inputs, const Deadline&, deadline());

MEMBER(const Op, std::string, type());
MEMBER(const Op, Shape, shape(a<std::span<const Shape>>()));
MEMBER(const Op, DType, dtype(a<std::span<const DType>>()));
MEMBER(const Op, void, compute(a<const Inputs&>(), a<Tensor&>()));
MEMBER(const Op, std::vector<Node>, gradient(a<std::span<const Node>>(), a<Node>(), a<Node>()));

MEMBER(Graph, Node, placeholder(a<std::string_view>(), a<DType>(), a<const Shape&>()));
MEMBER(Graph, Node, constant(a<const Tensor&>(), a<std::string_view>()));
MEMBER(Graph, Node, variable(a<std::string_view>(), a<const Tensor&>(), a<const VariableOptions&>()));
MEMBER(Graph, Node, global_step());
MEMBER(Graph, Node, training());
MEMBER(Graph, Node, add(a<std::shared_ptr<const Op>>(), a<const std::vector<Node>&>(), a<std::string_view>()));
MEMBER(Graph, NameScope, name_scope(a<std::string_view>()));
MEMBER(Graph, NameScope, tower(a<std::string_view>(), a<const TowerOptions&>()));
MEMBER(const Graph, std::string, first_training_tower());
MEMBER(const Graph, std::optional<Node>, find(a<std::string_view>()));
MEMBER(const Graph, std::vector<NodeInfo>, describe());
MEMBER(const Graph, std::vector<Node>, trainable_variables());
MEMBER(const Graph, Tensor, value(a<Node>()));
MEMBER(Graph, void, set_value(a<Node>(), a<const Tensor&>()));
MEMBER(const Graph, double, parameter(a<std::string_view>()));
MEMBER(Graph, void, set_parameter(a<std::string_view>(), a<double>()));
MEMBER(const Graph, std::uint64_t, seed());
MEMBER(const Graph, std::int64_t, step());
MEMBER(Graph, void, set_step(a<std::int64_t>()));
MEMBER(const Graph, bool, counts_steps());
MEMBER(Graph, void, set_finalized(a<bool>()));
MEMBER(const Graph, bool, finalized());
MEMBER(Graph, void, initialize());
MEMBER(const Graph, void, save(a<StateDict&>(), a<StateScope>()));
MEMBER(Graph, void, load(a<const StateDict&>(), a<StateScope>()));
MEMBER(Graph, const Tensor&, to_host(a<const Tensor&>()));
MEMBER(Graph, const Tensor&, from_host(a<const Tensor&>()));
MEMBER(Graph, Node, placeholder<float>("x", a<Shape>()));

MEMBER(const Conv2d, Node, weights());
MEMBER(const Conv2d, Node, bias());
MEMBER(Conv2d, Node, operator()(a<Node>()));

MEMBER(const Dense, Node, weights());
MEMBER(const Dense, Node, bias());
MEMBER(Dense, Node, operator()(a<Node>()));

MEMBER(LayerNorm, Node, operator()(a<Node>()));

MEMBER(BatchNorm, Node, operator()(a<Node>()));

MEMBER(Sgd, Node, minimize(a<Node>(), a<const MinimizeOptions&>()));
MEMBER(const Sgd, Node, learning_rate());
MEMBER(Momentum, Node, minimize(a<Node>(), a<const MinimizeOptions&>()));
MEMBER(const Momentum, Node, learning_rate());
MEMBER(RmsProp, Node, minimize(a<Node>(), a<const MinimizeOptions&>()));
MEMBER(const RmsProp, Node, learning_rate());
MEMBER(Adam, Node, minimize(a<Node>(), a<const MinimizeOptions&>()));
MEMBER(const Adam, Node, learning_rate());
MEMBER(AdamW, Node, minimize(a<Node>(), a<const MinimizeOptions&>()));
MEMBER(const AdamW, Node, learning_rate());

MEMBER(const FinalOpsHook<>, const std::optional<RunResults<>>&, values());

MEMBER(InterruptorListener<>, void, begin(a<Context&>()));
MEMBER(InterruptorListener<>, void, before_interrupt(a<Context&>()));
MEMBER(InterruptorListener<>, void, after_interrupt(a<Context&>()));

MEMBER(EvalWriter<>, void, begin(a<Context&>()));
MEMBER(EvalWriter<>, void, write(a<Context&>()));

#undef MEMBER

// A subclass of a stock piece overrides the events of its kind, and calls the piece's own.

// clang-format off
template <class Piece>
concept HasCommonEvents = !std::is_final_v<Piece> && requires(Piece& it, Context& context, State& state) {
  it.name(), it.display_name(), it.state_key(), it.stage(), it.chief_only(), it.needs_steps(), it.needs_epochs();
  it.state(state), it.before_run(context), it.after_run(context, a<const SessionRunValues<>&>()), it.restore(context);
  it.write(context, {}), it.sync(context), it.save(context, {}), it.end(context), it.suspend(context), it.cleanup({});
};
template <class Piece>
concept Hook = std::derived_from<Piece, SessionRunHook<>> && HasCommonEvents<Piece> && requires(Piece& it, Context& context) {
  it.begin(context), it.after_create_session(context), it.after_step(context);
  it.before_epoch(context), it.after_epoch(context), it.trigger_epoch(context);
};
template <class Piece>
concept OfCallbackKind = std::derived_from<Piece, Callback<>> && HasCommonEvents<Piece> && requires(Piece& it) {
  it.name_scope(), it.setup_graph(), it.before_train(), it.before_epoch(), it.trigger_step(), it.after_epoch();
  it.trigger_epoch(), it.trigger(), it.after_train();
};
// clang-format on

static_assert(Hook<Batches<>>);
static_assert(Hook<CallbackToHook<>>);
static_assert(Hook<InputQueue<>>);
static_assert(Hook<CheckNumerics<>>);
static_assert(Hook<DumpingDebugHook<>>);
static_assert(Hook<LocalCLIDebugHook<>>);
static_assert(Hook<CheckpointSaverHook<>>);
static_assert(Hook<CsvSink<>>);
static_assert(Hook<JsonLinesSink<>>);
static_assert(Hook<NonFiniteGuard<>>);
static_assert(Hook<SignalHook<>>);
static_assert(Hook<SummarySaverHook<>>);
static_assert(Hook<TensorBoardSink<>>);
static_assert(Hook<AtEndHook<>>);
static_assert(Hook<FeedFnHook<>>);
static_assert(Hook<FinalOpsHook<>>);
static_assert(Hook<GlobalStepWaiterHook<>>);
static_assert(Hook<InterruptorHook<>>);
static_assert(Hook<LoggingTensorHook<>>);
static_assert(Hook<NanTensorHook<>>);
static_assert(Hook<PeriodicEvalHook<>>);
static_assert(Hook<ProfilerHook<>>);
static_assert(Hook<ResetSummaryHook<>>);
static_assert(Hook<StepCounterHook<>>);
static_assert(Hook<StopAtStepHook<>>);
static_assert(Hook<StopOnFlag<>>);
static_assert(Hook<TimingReportHook<>>);
static_assert(Hook<WatchdogHook<>>);
static_assert(Hook<WeightHistogramHook<>>);

static_assert(OfCallbackKind<MinSaver<>>);
static_assert(OfCallbackKind<MaxSaver<>>);
static_assert(OfCallbackKind<EarlyStopping<>>);
static_assert(OfCallbackKind<HookToCallback<>>);
static_assert(OfCallbackKind<ProxyCallback<>>);
static_assert(OfCallbackKind<EnableCallbackIf<>>);
static_assert(OfCallbackKind<HumanHyperParamSetter<>>);
static_assert(OfCallbackKind<HyperParamSetterWithFunc<>>);
static_assert(OfCallbackKind<InferenceRunner<>>);
static_assert(OfCallbackKind<MaintainStepCounter<>>);
static_assert(OfCallbackKind<MetricTable<>>);
static_assert(OfCallbackKind<ModelSaver<>>);
static_assert(OfCallbackKind<PeriodicCallback<>>);
static_assert(OfCallbackKind<PeriodicTrigger<>>);
static_assert(OfCallbackKind<ProcessTensors<>>);
static_assert(OfCallbackKind<ProgressBar<>>);
static_assert(OfCallbackKind<RunOp<>>);
static_assert(OfCallbackKind<ScheduledHyperParamSetter<>>);
static_assert(OfCallbackKind<SessionRunTimeout<>>);
static_assert(OfCallbackKind<StatMonitorParamSetter<>>);
static_assert(OfCallbackKind<StopOnConvergence<>>);
static_assert(OfCallbackKind<TensorPrinter<>>);
static_assert(OfCallbackKind<CallbackFactory<>>);
static_assert(OfCallbackKind<LocalCLIDebugCallback<>>);

static_assert(std::derived_from<Error, std::runtime_error>);
static_assert(std::derived_from<ValueError, Error>);
static_assert(std::derived_from<NotFoundError, ValueError>);
static_assert(std::derived_from<InvalidArgumentError, Error>);
static_assert(std::derived_from<StateError, Error>);
static_assert(std::derived_from<OutOfRangeError, Error>);
static_assert(std::derived_from<AbortedError, Error>);
static_assert(std::derived_from<UnavailableError, Error>);
static_assert(std::derived_from<DeadlineExceededError, Error>);
static_assert(std::derived_from<NanLossError, Error>);
static_assert(std::derived_from<IoError, Error>);
static_assert(std::derived_from<DataLossError, Error>);
static_assert(std::derived_from<StopTraining, Error>);
static_assert(std::derived_from<ManualClock, Clock>);
static_assert(std::derived_from<ConsoleLog, Log>);
static_assert(std::derived_from<MonitoredSession<>, HookHost<>>);
static_assert(std::derived_from<Trainer<>, HookHost<>>);

struct OwnProxy : ProxyCallback<> {
  Callback<>& wrapped() { return inner(); }
};

template <class List>
constexpr bool is_list = requires(List& list) {
  list.size(), list.empty(), list.begin(), list.end(), list[0], list.clear();
};
static_assert(is_list<Fetches<>> && is_list<Feeds<>>);

}  // namespace api_released_members
