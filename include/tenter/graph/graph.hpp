// The graph backend: an append-only list of nodes, and the variables that they train.
// The ops are in tenter/graph/ops/; tenter/graph.hpp includes everything.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/model_identity.hpp"
#include "tenter/graph/node.hpp"
#include "tenter/graph/op.hpp"
#include "tenter/graph/plan/executor.hpp"

namespace tenter {

struct GraphOptions {
  /// Decides the layers' initial weights and every random op.
  std::uint64_t seed = 0;
};

struct VariableOptions {
  /// Whether optimizers change it by default. Only floating-point weights can be trained.
  bool trainable = true;
  /// Whether prediction needs it; false for bookkeeping, which `StateScope::weights` leaves out.
  bool is_weight = true;
};

struct TowerOptions {
  bool training = false;
};

namespace detail {

struct GraphContents;

/// What one call of `minimize` has added.
struct Minimization {
  Node loss{};
  Node rate{};
  /// The count of runs that wait for their update; empty without accumulation.
  Node accumulated_runs{};
  std::int64_t accumulate = 1;
  std::vector<std::pair<std::string, double>> settings{};
  /// Applies the gradients that wait, in a run that feeds each first node of `without_batch` the value of the second.
  Node apply_waiting{};
  std::vector<std::pair<Node, Node>> without_batch{};
};

struct WorkerAverage;

/// What a graph shares with its optimizers and executors.
struct GraphNotes {
  KernelSet kernels = KernelSet::portable;
  /// Two variables that only some graphs have: see detail/rules.hpp and ops/detail/random_draw.hpp.
  NodeData* rules_version = nullptr;
  NodeData* sampling_runs = nullptr;
  /// Not null while `minimize` calls its transform.
  std::shared_ptr<WorkerAverage> transforming{};
  /// A trainable variable that a run or a checkpoint has changed since the variables were last initialized or loaded.
  const NodeData* trained_weight = nullptr;
  /// The open session has found such a weight, and was told neither to keep nor to discard it. So it updates nothing.
  bool guards_trained_weights = false;
  LoadedWeights loaded{};
  /// Of the starting values of the variables that no op updates, by name. Made when a session first asks.
  std::vector<std::pair<NodeData*, std::string>> fixed_values{};
  std::string loss_digest{};
  bool applies_settings = true;

  std::vector<Minimization> minimizations{};
  /// What the last resume has to say about its kernels.
  std::string kernels_remark{};
};

GraphNotes& notes(Graph& graph);
const GraphNotes& notes(const Graph& graph);
const GraphContents& contents(const Graph& graph);
[[noreturn]] void refuse_to_discard(const NodeData& trained_weight);

}  // namespace detail

/// While it lives, new nodes are named "scope/name".
class [[nodiscard]] NameScope {
 public:
  NameScope(NameScope&& other) noexcept
      : prefix_(std::exchange(other.prefix_, nullptr)), outer_(std::move(other.outer_)) {}
  ~NameScope() {
    if (prefix_) prefix_->swap(outer_);
  }

 private:
  friend class Graph;
  explicit NameScope(std::string& prefix) : prefix_(&prefix), outer_(prefix) {}

  std::string* prefix_;
  std::string outer_;
};

/// Variables live here, so all sessions share them and they outlast training. Runs that update a graph must not overlap
/// other runs of it. A name that you give must be new, and goes under the current scope unless it starts with '/'.
/// Other nodes are named after their op ("add", "add_1"), and yield that name if you ask for it.
class Graph {
 public:
  using Node = tenter::Node;
  using Value = Tensor;
  using Executor = detail::GraphExecutor<Graph>;
  using Options = GraphOptions;

  Graph() : Graph(Options()) {}
  explicit Graph(const Options& options);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// A value that each run must feed: `float`, `double`, `std::int64_t`, `std::uint8_t` or `bool`. A size of -1 may
  /// differ from run to run.
  template <Element T>
  Node placeholder(std::string_view name, const Shape& shape = {}) {
    return placeholder(name, dtype_of<T>, shape);
  }
  Node placeholder(std::string_view name, DType dtype, const Shape& shape = {});
  /// A fixed value.
  Node constant(const Tensor& value, std::string_view name = "");

  /// State that runs can update. A variable named "global_step" is the step counter.
  Node variable(std::string_view name, const Tensor& initial, const VariableOptions& options = {});

  /// The step counter as an int64 variable, made on first use.
  Node global_step();

  /// A bool that dropout and batch norm follow. Unless fed, it is true exactly in runs that hold an optimizer's op,
  /// or that assign a trainable variable something made from `gradients`.
  Node training();

  /// A node that computes `op` from `inputs`.
  template <std::derived_from<Op> O>
  Node add(O op, const std::vector<Node>& inputs = {}, std::string_view name = "") {
    return adopt(new O(std::move(op)), detail::delete_op<O>, inputs, name);
  }
  Node add(std::shared_ptr<const Op> op, const std::vector<Node>& inputs = {}, std::string_view name = "");

  /// The scope is made unique: "a", then "a_1".
  NameScope name_scope(std::string_view name);

  /// A name scope for one copy of the model. Callbacks look for names in the first training tower too.
  NameScope tower(std::string_view name, const TowerOptions& options = {});
  std::string first_training_tower() const { return first_training_tower_; }

  /// The node of that full name.
  std::optional<Node> find(std::string_view name) const;

  /// All nodes, in the order in which they were made.
  std::vector<NodeInfo> describe() const;

  /// What `minimize` may change.
  std::vector<Node> trainable_variables() const;

  /// The current value of a variable, without a run.
  Tensor value(Node variable) const;
  /// Sessions that open later start from a value that was set while none was open, until `initialize` or `reset`. The
  /// same holds for `set_parameter` and `set_step`.
  void set_value(Node variable, const Tensor& value);

  /// A scalar variable by name, such as "learning_rate".
  double parameter(std::string_view name) const;
  void set_parameter(std::string_view name, double value);
  /// The scalar variables of floating-point type.
  std::vector<ParameterInfo> parameters() const;

  std::uint64_t seed() const { return seed_; }
  /// The number of finished updates.
  std::int64_t step() const { return step_->value.values<std::int64_t>()[0]; }
  void set_step(std::int64_t step);
  /// Whether any node advances the step.
  bool counts_steps() const { return step_->is_written; }

  /// A finalized graph refuses new nodes with a `StateError`. It is finalized while a monitored session is open.
  void set_finalized(bool finalized) {
    if (!finalized) notes_.guards_trained_weights = false;
    finalized_ = finalized;
  }
  bool finalized() const { return finalized_; }

  /// Puts the initial values back, and forgets those that were set. When an opening session does so, it keeps those.
  void initialize();

  /// Returns to the values that the graph was built with, and forgets those that were loaded or set since. Call it
  /// before each fold of a cross-validation.
  void reset();

  /// While the result is held, each run of this thread that does not train gets random numbers of its own, and moves no
  /// random op on. The same runs get the same numbers until training goes on. The evaluators hold it.
  /// Each thread has a scope of its own, so several threads can predict with one graph.
  std::shared_ptr<void> evaluation_scope();

  /// All variables but the step, or only the weights. It shares memory with them until they are next updated.
  void save(StateDict& state, StateScope scope = StateScope::all) const;

  /// All or nothing. While no session is open, loaded weights become the initial values, and a whole state is kept
  /// as `set_value` keeps a value.
  void load(const StateDict& state, StateScope scope = StateScope::all);

  /// For sessions, as core/backend.hpp describes them.
  void state(State& state);
  void notify(const SessionNotice& notice);
  StateDict trained_state() const;
  bool has_waiting_update() const;
  void note_loaded(const StateDict& weights) {
    if (!finalized_) notes_.loaded.add(weights);
  }

  static const Tensor& to_host(const Tensor& value) { return value; }
  static const Tensor& from_host(const Tensor& tensor) { return tensor; }

 private:
  friend detail::GraphNotes& detail::notes(Graph& graph);
  friend const detail::GraphNotes& detail::notes(const Graph& graph);
  friend const detail::GraphContents& detail::contents(const Graph& graph);

  /// Not a template, so that no op needs a `shared_ptr` of its own type.
  Node adopt(const Op* op, detail::DeleteOp deleter, const std::vector<Node>& inputs, std::string_view name);
  Node hold(detail::NodeKind kind, const Tensor& value, std::string_view name);
  Node append(detail::NodeKind kind, DType dtype, const Shape& shape, std::string_view name,
              std::shared_ptr<const Op> op = nullptr);
  detail::NodeData& own(Node node) const;
  detail::NodeData& own_variable(Node node) const;
  Node scalar_variable(std::string_view name) const;

  std::uint64_t seed_;
  std::unique_ptr<detail::GraphContents> contents_;
  detail::NodeData* step_;
  detail::GraphNotes notes_;
  Node training_;
  std::string first_training_tower_;
  bool finalized_ = false;
};

namespace detail {

inline GraphNotes& notes(Graph& graph) { return graph.notes_; }
inline const GraphNotes& notes(const Graph& graph) { return graph.notes_; }

}  // namespace detail
}  // namespace tenter

#ifdef TENTER_GRAPH_BODIES

#include "tenter/core/detail/suggest.hpp"
#include "tenter/graph/detail/contents.hpp"
#include "tenter/graph/detail/evaluation_scope.hpp"
#include "tenter/graph/detail/kernel.hpp"
#include "tenter/graph/detail/rules.hpp"

namespace tenter {

TENTER_ENTRY_BODY Graph::Graph(const Options& options)
    : seed_(options.seed), contents_(std::make_unique<detail::GraphContents>()), step_(&contents_->step_without_node) {
  detail::runs_seldom();
  notes_.kernels = detail::choose_kernel_set();
}

TENTER_BODY Graph::~Graph() = default;

TENTER_BODY const detail::GraphContents& detail::contents(const Graph& graph) { return *graph.contents_; }

TENTER_BODY Node Graph::placeholder(std::string_view name, DType dtype, const Shape& shape) {
  for (const auto size : shape) {
    if (size < -1) throw ValueError("the placeholder '{}' cannot have a size of {}", name, size);
  }
  return append(detail::NodeKind::placeholder, dtype, shape, name);
}

TENTER_BODY Node Graph::constant(const Tensor& value, std::string_view name) {
  return hold(detail::NodeKind::constant, value, name);
}

TENTER_ENTRY_BODY Node Graph::variable(std::string_view name, const Tensor& initial, const VariableOptions& options) {
  detail::runs_seldom();
  const bool is_step = contents_->names.check(name) == "global_step";
  detail::require(!is_step || (initial.dtype() == DType::int64 && initial.shape().rank() == 0),
                  "'global_step' is the step counter, so it must be an int64 scalar");
  detail::NodeData& added = detail::data(hold(detail::NodeKind::variable, initial, name));
  added.built = added.initial = added.value;
  added.is_weight = options.is_weight && !is_step;
  if (added.is_weight) added.role = detail::VariableRole::weight;
  added.trainable = options.trainable && added.is_weight && detail::is_floating(added.dtype);
  if (is_step) step_ = &added;
  if (!is_step) contents_->variables.push_back(&added);
  return Node(added);
}

TENTER_BODY Node Graph::global_step() {
  if (const detail::NodeData* earlier = step_; earlier == &contents_->step_without_node) {
    variable("/global_step", 0);
    step_->value = earlier->value;
    step_->preset = earlier->preset;
  }
  return Node(*step_);
}

TENTER_BODY Node Graph::training() {
  if (training_) return training_;
  training_ = append(detail::NodeKind::training_flag, DType::boolean, {}, "/training");
  detail::save_rules_version(*this);
  return training_;
}

TENTER_ENTRY_BODY Node Graph::add(std::shared_ptr<const Op> op, const std::vector<Node>& inputs,
                                  std::string_view name) {
  detail::runs_seldom();
  detail::require(op != nullptr, "the op is null");
  const auto* update = dynamic_cast<const detail::Update*>(op.get());
  std::vector<detail::NodeData*> sources(inputs.size());
  std::vector<DType> dtypes(inputs.size());
  std::vector<Shape> shapes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    sources[i] = &own(inputs[i]);
    dtypes[i] = sources[i]->dtype;
    shapes[i] = sources[i]->shape;
    if (!inputs[i].has_value() && !(update && update->targets == 0)) {
      throw ValueError("{}: '{}' is an update, which has no value", op->type(), inputs[i].name());
    }
  }
  std::optional<DType> dtype;
  Shape shape;
  try {
    dtype = detail::call(*op, &Op::dtype, dtypes);
    shape = detail::call(*op, &Op::shape, shapes);
  } catch (const ValueError& error) {
    std::vector<std::string> facts(inputs.size());
    for (std::size_t i = 0; i < facts.size(); ++i)
      facts[i] = dtype ? to_string(shapes[i]) : std::string(to_string(dtypes[i]));
    throw ValueError(detail::explain(op->type(), sources, facts, error.what()));
  }
  const Node node =
      append(update ? detail::NodeKind::update : detail::NodeKind::op, *dtype, shape, name, std::move(op));
  for (std::size_t i = 0; update && i < update->targets; ++i) sources[i]->is_written = true;
  detail::NodeData& added = detail::data(node);
  added.is_from_batch = sources.empty();
  for (const detail::NodeData* source : sources) {
    added.is_from_batch |= source->is_from_batch;
    added.is_from_gradient |= source->is_from_gradient;
  }
  added.inputs = std::move(sources);
  return node;
}

TENTER_ENTRY_BODY NameScope Graph::name_scope(std::string_view name) {
  detail::runs_seldom();
  NameScope scope(contents_->names.prefix);
  contents_->names.open_scope(name);
  return scope;
}

TENTER_BODY NameScope Graph::tower(std::string_view name, const TowerOptions& options) {
  NameScope scope = name_scope(name);
  const std::string& prefix = contents_->names.prefix;
  if (options.training && first_training_tower_.empty()) first_training_tower_ = prefix.substr(0, prefix.size() - 1);
  return scope;
}

TENTER_BODY std::optional<Node> Graph::find(std::string_view name) const {
  detail::NodeData* node = contents_->names.find(std::string(name));
  return node ? std::optional(Node(*node)) : std::nullopt;
}

TENTER_ENTRY_BODY std::vector<NodeInfo> Graph::describe() const {
  detail::runs_seldom();
  std::vector<NodeInfo> infos(contents_->nodes.size());
  for (std::size_t i = 0; i < infos.size(); ++i) infos[i] = detail::describe(*contents_->nodes[i]);
  return infos;
}

TENTER_BODY std::vector<Node> Graph::trainable_variables() const {
  std::vector<Node> nodes;
  for (auto* variable : contents_->variables) {
    if (variable->trainable) nodes.push_back(Node(*variable));
  }
  return nodes;
}

TENTER_BODY Tensor Graph::value(Node variable) const { return own_variable(variable).value; }

TENTER_BODY void Graph::set_value(Node variable, const Tensor& value) {
  detail::NodeData& target = own_variable(variable);
  const Tensor converted = value.has_value() ? detail::convert_scalar(value, target.dtype).value_or(value) : value;
  detail::check_fit(target, converted, "the new value");
  target.value = converted.owned();
  if (!finalized_) target.preset = target.value;
}

TENTER_BODY double Graph::parameter(std::string_view name) const { return value(scalar_variable(name)).scalar(); }

TENTER_BODY void Graph::set_parameter(std::string_view name, double value) { set_value(scalar_variable(name), value); }

TENTER_BODY void Graph::set_step(std::int64_t step) {
  step_->value.mutable_values<std::int64_t>()[0] = step;
  if (!finalized_) step_->preset = step_->value;
}

TENTER_BODY void Graph::initialize() {
  if (notes_.guards_trained_weights) return;
  const auto restart = [&](detail::NodeData& variable) {
    if (!finalized_) variable.preset = Tensor();
    variable.value = detail::start_of(variable);
  };
  for (auto* variable : contents_->variables) restart(*variable);
  restart(*step_);
  notes_.trained_weight = nullptr;
}

TENTER_BODY void Graph::reset() {
  if (finalized_) throw StateError("cannot reset the graph while a session is open; close that first");
  for (auto* variable : contents_->variables) variable->initial = variable->built;
  notes_.loaded.clear();
  initialize();
}

TENTER_BODY std::shared_ptr<void> Graph::evaluation_scope() { return detail::EvaluationScope::open(*this); }

TENTER_BODY void Graph::save(StateDict& state, StateScope scope) const {
  for (const auto* variable : contents_->variables) {
    if (detail::covers(scope, *variable)) state.insert_or_assign(variable->name, variable->value);
  }
}

TENTER_ENTRY_BODY void Graph::load(const StateDict& state, StateScope scope) {
  detail::runs_seldom();
  const std::vector<detail::NodeData*>& variables = contents_->variables;
  std::vector<Tensor> loaded(variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!detail::covers(scope, *variables[i])) continue;
    const auto saved = state.find(variables[i]->name);
    if (saved == state.end() && !variables[i]->if_not_saved.has_value()) {
      throw NotFoundError("the saved state lacks the variable '{}'", variables[i]->name);
    }
    const Tensor& value = saved == state.end() ? variables[i]->if_not_saved : saved->second;
    detail::check_fit(*variables[i], value, "the saved value");
    loaded[i] = value.owned();
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!loaded[i].has_value()) continue;
    variables[i]->value = loaded[i];
    if (finalized_ && variables[i]->trainable) notes_.trained_weight = variables[i];
    if (finalized_) continue;
    if (scope == StateScope::weights) variables[i]->initial = std::exchange(loaded[i], Tensor());
    variables[i]->preset = loaded[i];
    notes_.trained_weight = nullptr;
  }
}

TENTER_BODY Node Graph::adopt(const Op* op, detail::DeleteOp deleter, const std::vector<Node>& inputs,
                              std::string_view name) {
  return add(std::shared_ptr<const Op>(op, deleter), inputs, name);
}

TENTER_BODY Node Graph::hold(detail::NodeKind kind, const Tensor& value, std::string_view name) {
  detail::require(value.has_value(), "a constant or variable needs a tensor that has a value");
  Tensor owned = value.owned();
  const Node node = append(kind, value.dtype(), value.shape(), name);
  detail::data(node).value = std::move(owned);
  return node;
}

TENTER_ENTRY_BODY Node Graph::append(detail::NodeKind kind, DType dtype, const Shape& shape, std::string_view name,
                                     std::shared_ptr<const Op> op) {
  detail::runs_seldom();
  auto node = std::make_unique<detail::NodeData>();
  node->graph = this;
  node->id = contents_->nodes.size();
  node->kind = kind;
  node->dtype = dtype;
  node->shape = shape;
  node->op = std::move(op);
  node->is_from_batch = kind == detail::NodeKind::placeholder;
  node->name_is_generated = name.empty();
  const std::string wanted = name.empty() ? detail::op_type(*node) : std::string(name);
  if (finalized_) {
    throw StateError(
        "cannot add '{}': the graph is finalized while a session is open; add nodes before, or in "
        "begin or setup_graph",
        wanted);
  }
  node->name = name.empty() ? contents_->names.qualify(wanted) : contents_->names.check(wanted);
  contents_->nodes.push_back(std::move(node));
  contents_->names.enter(*contents_->nodes.back());
  return Node(*contents_->nodes.back());
}

TENTER_BODY detail::NodeData& Graph::own(Node node) const {
  if (detail::data(node).graph != this) throw ValueError("'{}' belongs to another graph", node.name());
  return detail::data(node);
}

TENTER_BODY detail::NodeData& Graph::own_variable(Node node) const {
  if (own(node).kind != detail::NodeKind::variable) throw ValueError("'{}' is not a variable", node.name());
  return detail::data(node);
}

TENTER_BODY Node Graph::scalar_variable(std::string_view name) const {
  if (const auto node = find(name)) return *node;
  std::vector<std::string> names;
  for (const auto* variable : contents_->variables) {
    if (variable->shape.rank() == 0) names.push_back(variable->name);
  }
  throw NotFoundError("no scalar variable '{}'; {}", name, detail::suggest(name, names));
}

}  // namespace tenter

#include "tenter/graph/detail/in_session.hpp"
#include "tenter/graph/plan/runner.hpp"

#endif
