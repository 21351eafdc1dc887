// What the core needs from a model: the `Backend` concept, and the plain types that cross that border.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/clock.hpp"
#include "tenter/core/session_options.hpp"
#include "tenter/core/state.hpp"
#include "tenter/core/tensor.hpp"

namespace tenter {

class Graph;

enum class MetricKind { scalar, histogram, text, image };

/// A node as tools see it.
struct NodeInfo {
  std::string name{};
  std::string op{};
  std::vector<std::string> inputs{};
  /// Empty where unknown, or where the node has no value.
  std::optional<DType> dtype{};
  std::optional<Shape> shape{};
  /// Not empty for a summary op, whose value is published under this tag.
  std::string summary_tag{};
  MetricKind summary_kind = MetricKind::scalar;
  /// True for a node that has a value only when it is fed.
  bool is_input = false;
  /// True for a variable that an optimizer changes.
  bool is_trained = false;
};

enum class ParameterKind {
  rate,     ///< a learning rate
  option,   ///< another number that the program chooses, such as a weight decay
  state,    ///< a number that training may change; it counts as the program's only while a setter drives it
  trained,  ///< an optimizer changes it, so no setter may
};

/// A number that `parameter(name)` reads and `set_parameter(name, value)` writes.
struct ParameterInfo {
  std::string name{};
  ParameterKind kind = ParameterKind::state;
  /// What the program gave it, whatever setters or a checkpoint have made of that since.
  std::optional<double> declared{};
  /// For a rate: the name of the loss that its optimizer minimizes, where that is known.
  std::string loss{};
  /// Another name that setters may use for it.
  std::string alias{};
};

/// Of a node whose value the user's code hands over.
template <class Value>
struct Publication {
  /// The newest; null before the first.
  const Value* value = nullptr;
  /// How many there have been in this process: it tells a new value from an old one.
  std::int64_t count = 0;
};

/// What a monitored session tells its backend.
struct SessionNotice {
  enum class Event {
    opening,         ///< before any hook's `begin`
    branching,       ///< the state that is loaded next may be of an edited model, so take what fits
    started_afresh,  ///< the first start found no checkpoint; no hook has heard of it yet
    resumed,         ///< the first start has restored one
    replaying,       ///< the code above the user's inner loop is about to repeat what the restored state holds already
    stepped,         ///< the body of the user's own loop has made an update
    finished,        ///< training has come to a proper end
    last_saved,      ///< after that, and after the last checkpoint
  };

  Event event = Event::opening;
  const SessionOptions& options;
  bool under_trainer = false;
  bool own_loop = false;
  bool only_evaluates = false;
};

/// Sees every node of a run, in order and before any update is applied. Nothing is fused away in such a run.
class NodeWatcher {
 public:
  virtual ~NodeWatcher() = default;
  /// May replace `value` by one of the same dtype and shape, or throw to abandon the run.
  /// `inputs` are the values of `node.inputs`. An update has no value.
  virtual void on_node(const NodeInfo& node, std::span<const Tensor> inputs, Tensor& value) = 0;
};

struct NodeTiming {
  std::string name{};
  std::string op{};
  /// On the session's clock.
  Seconds start{};
  Seconds duration{};
};

struct RunMetadata {
  /// Filled when the run was traced: one entry for each node that was computed or applied.
  std::vector<NodeTiming> timings{};
};

/// One run, with names resolved and every hook's wishes merged.
template <class Node, class Value>
struct RunRequest {
  /// May hold a node more than once.
  std::span<const Node> fetches{};
  /// Each node at most once; `feed_values[i]` belongs to `feed_nodes[i]`.
  std::span<const Node> feed_nodes{};
  std::span<const Value* const> feed_values{};
  std::span<NodeWatcher* const> watchers{};
  Deadline deadline{};
  /// The clock to time the nodes on; null unless the run is traced.
  const Clock* trace_clock = nullptr;
  /// False for a side run.
  bool hooked = false;
  /// How many of the first `fetches` are those of hooks, which only watch: all of them in a side run that a hook makes.
  std::size_t hook_fetches = 0;
};

/// A model that sessions can run. It owns its variables and its step; an `Executor` runs it for one session.
///
/// These members are optional, and used where present:
///   bool finalized() const / set_finalized(bool)    refuse new nodes while a session is open
///   Guard name_scope(std::string_view)              prefix the nodes that a callback adds
///   std::string first_training_tower() const        the scope in which a failed lookup is tried again
///   bool tainted() const / void taint()             whether a failure left the state half updated
///   std::shared_ptr<void> evaluation_scope()        while held, evaluating leaves no trace
///   double parameter(std::string_view) const        read and write a scalar variable by name
///   void set_parameter(std::string_view, double)
///   std::vector<ParameterInfo> parameters() const   list those: for relaunches, curves and the watch on rates
///   void state(State&)                              settings, identity and marks, as a hook's `state` gives them
///   StateDict trained_state() const                 the part of the state that must stay finite; otherwise all of it
///   void notify(const SessionNotice&)               hear how the session goes
///   bool has_waiting_update() const                 whether gradients wait, which it applies on `last_saved`
///   void read_feeds_from(std::function<const Value*(const Node&)>)    for the body of the user's own loop
///   std::string starting_shapes() const             of weights that can grow, as `names_and_shapes` lists them
///   void note_loaded(const StateDict&)              hear which weights `load_weights` has set
///   void require_known_weights() const              throw if `StateScope::weights` may leave one out
///   std::optional<Node> expect(std::string_view)    a node for a name that is yet to be published
///   std::optional<Publication<Value>> publication(const Node&) const    what has been published under it
///   static bool is_on_device(const Value&)          check values where they are, as loop/value_traits.hpp says
///   static Value max_abs(const Value&, const Value&)
///   static Value lerp(const Value&, const Value&, double)
// clang-format off
template <class B>
concept Backend =
    std::regular<typename B::Node> && std::semiregular<typename B::Value> &&
    std::constructible_from<typename B::Executor, B&, const SessionOptions&> &&
    requires(B& backend, const B& view, const typename B::Node& node, const typename B::Value& value,
             typename B::Executor& executor, const RunRequest<typename B::Node, typename B::Value>& request,
             std::span<typename B::Value> results, RunMetadata& metadata, StateDict& state, const Tensor& tensor) {
  { node.name() } -> std::convertible_to<std::string>;
  { view.find(std::string_view()) } -> std::same_as<std::optional<typename B::Node>>;
  { view.describe() } -> std::same_as<std::vector<NodeInfo>>;
  { B::to_host(value) } -> std::convertible_to<Tensor>;
  { B::from_host(tensor) } -> std::convertible_to<typename B::Value>;
  // Sets `results[i]`, which arrives empty, to the value of `request.fetches[i]`.
  executor.run(request, results, metadata);
  // The number of finished updates, and whether any node advances it.
  { view.step() } -> std::same_as<std::int64_t>;
  backend.set_step(std::int64_t());
  { view.counts_steps() } -> std::same_as<bool>;
  // Puts the variables and the step back to their initial values, as far as it can.
  backend.initialize();
  // Saved tensors may borrow the variables' memory. `load` throws if an entry is missing or does not fit, and
  // ignores entries that it does not know. The step is not part of the state.
  view.save(state, StateScope::all);
  backend.load(std::as_const(state), StateScope::all);
};
// clang-format on

namespace detail {

template <class B>
class Binding;
class Engine;
class OwnLoop;
class RunsOfStep;
class Team;

/// The types of `B`, or a plain message on what is wrong with it.
template <class B>
struct CheckedBackend {
  static constexpr bool complete = requires { sizeof(B); };
  static_assert(complete, "the backend is only declared: #include <tenter/graph/graph.hpp> or <tenter/tenter.hpp>");
  static_assert(!complete || Backend<B>,
                "this is not a Graph, a Loop or another backend; for one of your own, "
                "static_assert(tenter::Backend<Yours>) names what it lacks");
  using Node = typename B::Node;
  using Value = typename B::Value;
};

template <class B>
using NodeOf = typename CheckedBackend<B>::Node;
template <class B>
using ValueOf = typename CheckedBackend<B>::Value;

}  // namespace detail
}  // namespace tenter
