// The backend made of the user's own closures.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/one_at_a_time.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/loop/detail/parameter_list.hpp"
#include "tenter/loop/loop_executor.hpp"
#include "tenter/loop/tracker.hpp"
#include "tenter/loop/value_traits.hpp"

namespace tenter {

struct UpdateOptions {
  /// False for an update that is not a step of its own: a critic's, or an accumulation pass.
  bool advance_step = true;
};

/// A run calls the updates that were fetched, in the order they were declared, and then the outputs that were
/// fetched, each once. Closures must not outlive what they capture.
///
/// An exception from an update taints the state, which is then never saved. An update may end the run by
/// `OutOfRangeError` or `StopTraining` before it changes anything; that taints the state only if another update of the
/// run has finished.
template <class V = Tensor>
class Loop {
  using Entry = detail::LoopEntry<V>;
  static_assert(
      detail::DeviceValue<V> || !requires(const V& value) { ValueTraits<V>::is_on_device(value); },
      "ValueTraits has is_on_device, so it needs layout, max_abs and lerp too; see tenter/loop/value_traits.hpp");

 public:
  using Value = V;
  using Executor = detail::LoopExecutor<Loop>;

  class Node {
   public:
    Node() = default;
    const std::string& name() const { return checked().name; }
    bool operator==(const Node&) const = default;

   private:
    friend Loop;
    friend Executor;
    explicit Node(Entry* entry) : entry_(entry) {}
    Entry& checked() const { return entry_ ? *entry_ : throw ValueError("this Loop node is empty"); }
    Entry* entry_ = nullptr;
  };

  Loop() {
    track("c/rand", detail::c_random_tracker("c/rand", finalized_));
    if constexpr (requires { ValueTraits<V>::track_defaults(*this); }) ValueTraits<V>::track_defaults(*this);
    default_trackers_ = trackers_.size();
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  // Building

  /// A value that is fed, by `Batches` for example. Closures read it with `value`.
  Node input(const std::string& name) { return declare(name, Entry::Kind::input); }

  /// `compute()` returns a `V`, a number, a `Tensor` or an Eigen matrix. It is called only when fetched.
  template <class Compute>
  Node output(const std::string& name, Compute compute) {
    const Node node = declare(name, Entry::Kind::output);
    node.entry_->compute = [compute = std::move(compute)]() mutable { return to_value(compute()); };
    return node;
  }

  /// An output whose value comes from `publish`. In the user's own loop, only a name that the first step does not
  /// publish needs this.
  Node output(const std::string& name) { return declare(name, Entry::Kind::published); }

  /// `apply()` changes the user's state. It counts as one step, or as many as the integer that it returns.
  template <class Apply>
  Node update(const std::string& name, Apply apply, UpdateOptions options = {}) {
    using Result = decltype(apply());
    static_assert(std::is_void_v<Result> || (std::is_integral_v<Result> && !std::is_same_v<Result, bool>),
                  "an update returns nothing or its number of steps; hand out values with output() or publish()");
    const Node node = declare(name, Entry::Kind::update);
    node.entry_->apply = [apply = std::move(apply), options]() mutable {
      std::int64_t steps = 1;
      if constexpr (std::is_void_v<Result>) {
        apply();
      } else {
        steps = static_cast<std::int64_t>(apply());
      }
      return options.advance_step ? steps : 0;
    };
    counts_steps_ = counts_steps_ || options.advance_step;
    return node;
  }

  /// Saves and restores an object of the user's. The free function `track` covers common types.
  void track(std::string name, Tracker tracker) {
    if (finalized_) throw StateError("cannot track '{}': the session is open, and has restored already", name);
    trackers_.add(std::move(name), std::move(tracker));
  }

  /// A number that schedules may set by name, such as a learning rate.
  void add_parameter(std::string name, std::function<double()> get, std::function<void(double)> set,
                     ParameterOptions options = {}) {
    parameters_.add(std::move(name), std::move(get), std::move(set), std::move(options));
  }

  // Within closures, or the user's own loop

  /// The value of an input or an output in the run under way. In the body of the user's own loop, an input has what
  /// `Batches` or a `Loader` feeds it for that step.
  const V& value(const Node& node) {
    if (const V* fed = !run_ && fed_ ? fed_(node) : nullptr) return *fed;
    if (!run_) throw StateError("'{}' has a value only within a run", node.name());
    return run_->evaluate(owned(node));
  }

  /// The deadline of the run under way, for a closure that may block or take long.
  Deadline deadline() const { return run_ ? run_->deadline() : Deadline(); }

  /// Sets the value that fetching `name` gives from now on. Nothing is copied to the host unless a hook asks.
  template <class T>
  void publish(std::string_view name, T&& value) {
    const auto found = by_name_.find(name);
    Entry& entry = found != by_name_.end() ? *found->second : append(std::string(name), Entry::Kind::published);
    if (entry.kind != Entry::Kind::published) {
      throw ValueError("cannot publish '{}': it is a closure or an input", name);
    }
    entry.published = to_value(std::forward<T>(value));
    ++entry.publications;
  }

  /// True while the code above the inner loop runs a second time for a resume, until the whole state has been loaded.
  bool replaying() const { return replaying_; }

  // The backend's part

  std::optional<Node> find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? std::optional(Node(found->second)) : std::nullopt;
  }

  std::vector<NodeInfo> describe() const {
    std::vector<NodeInfo> nodes;
    for (const Entry& entry : entries_) nodes.push_back(entry.info());
    return nodes;
  }

  static decltype(auto) to_host(const V& value) { return ValueTraits<V>::to_host(value); }
  static V from_host(const Tensor& tensor) { return ValueTraits<V>::from_host(tensor); }
  static bool is_on_device(const V& value) requires detail::DeviceValue<V> {
    return ValueTraits<V>::is_on_device(value);
  }
  static V max_abs(const V& a, const V& b) requires detail::DeviceValue<V> { return ValueTraits<V>::max_abs(a, b); }

  static V lerp(const V& from, const V& to, double share) requires detail::DeviceValue<V> {
    return ValueTraits<V>::lerp(from, to, share);
  }

  std::int64_t step() const { return step_; }
  void set_step(std::int64_t step) { step_ = step; }
  bool counts_steps() const { return counts_steps_; }
  /// The user's objects stay as they are.
  void initialize() {
    step_ = 0;
    tainted_ = false;
  }
  void set_finalized(bool finalized) {
    finalized_ = finalized;
    if (!finalized) fed_ = nullptr;
    expecting_ = expecting_ && finalized;
    under_trainer_ = under_trainer_ && finalized;
  }
  bool finalized() const { return finalized_; }

  /// True once an exception has left an update, until the whole state is loaded again.
  bool tainted() const { return tainted_; }
  void taint() { tainted_ = true; }

  void save(StateDict& state, StateScope scope) const { trackers_.save(state, scope); }
  void load(const StateDict& state, StateScope scope) {
    if (!finalized_ && scope == StateScope::weights && shapes_before_loading_.empty())
      shapes_before_loading_ = detail::names_and_shapes(detail::state_of(*this, scope));
    if (scope == StateScope::all && std::exchange(is_branching_, false)) {
      trackers_.load_what_fits(state);
    } else {
      trackers_.load(state, scope);
    }
    if (scope == StateScope::all) tainted_ = replaying_ = false;
  }
  /// For a piece that changes these entries in every step, and so must leave the other objects alone.
  detail::StatePart part_with(const std::set<std::string>& entries, StateScope scope) const {
    return trackers_.part_with(entries, scope);
  }
  std::shared_ptr<void> evaluation_scope() { return trackers_.evaluation_scope(); }

  bool has_parameter(std::string_view name) const { return parameters_.contains(name); }
  double parameter(std::string_view name) const { return parameters_.get(name); }
  void set_parameter(std::string_view name, double value) { parameters_.set(name, value, finalized_); }
  std::vector<ParameterInfo> parameters() const { return parameters_.describe(); }

  void read_feeds_from(std::function<const V*(const Node&)> fed) { fed_ = std::move(fed); }
  std::string starting_shapes() const {
    if (std::string shapes = trackers_.starting_shapes(); !shapes.empty()) return shapes;
    return shapes_before_loading_;
  }
  StateDict trained_state() const { return trackers_.trained_state(); }
  void note_loaded(const StateDict& weights) {
    if (!finalized_) loaded_.add(weights);
  }

  void require_known_weights() const {
    for (const std::string& name : trackers_.possible_weights()) {
      if (parameters_.is_hyperparameter(name)) continue;
      throw ValueError(
          "'{}' may be a weight or not, so it is unclear what to keep as the model; track it with StateScope::weights "
          "if prediction needs it, and otherwise with StateScope::all",
          name);
    }
  }

  void state(State& state) {
    trackers_.visit(state);
    State model = state.of_model();
    loaded_.mark(model);
  }

  /// Until the first update of the user's own loop is over, any name may yet be published.
  std::optional<Node> expect(std::string_view name) {
    if (!expecting_) return std::nullopt;
    expected_.push_back(&append(std::string(name), Entry::Kind::published));
    return find(name);
  }

  std::optional<Publication<V>> publication(const Node& node) const {
    const Entry& entry = owned(node);
    if (entry.kind != Entry::Kind::published) return std::nullopt;
    return Publication<V>{entry.published ? &*entry.published : nullptr, entry.publications};
  }

  void notify(const SessionNotice& notice) {
    using Event = SessionNotice::Event;
    if (notice.event == Event::stepped) require_expected_names();
    if (notice.event == Event::opening) open(notice);
    if (notice.event == Event::resumed && step_ > 0 && trackers_.size() == default_trackers_) {
      throw StateError(
          "this Loop tracks nothing, so the checkpoint of step {} holds no model to go on from; track what a step "
          "changes, and choose another logdir",
          step_);
    }
    if (notice.event == Event::branching) is_branching_ = true;
    if (notice.event == Event::replaying) replaying_ = true;
    if (notice.event == Event::finished && notice.options.is_chief) warn_of_missed_name(*notice.options.log);
  }

 private:
  friend Executor;
  void open(const SessionNotice& notice) {
    replaying_ = false;
    expecting_ = notice.own_loop;
    under_trainer_ = notice.under_trainer;
    expected_.clear();
    trackers_.open();
    parameters_.note_declared();
  }

  void require_expected_names() {
    for (const Entry* entry : expected_) {
      if (!entry->published) throw_unpublished(*entry);
    }
    expecting_ = false;
    expected_.clear();
  }

  void warn_of_missed_name(Log& log) const {
    for (const Entry& entry : entries_) {
      if (entry.missed && !entry.published) return log.warn("'{}' was asked for, but never published", entry.name);
    }
  }

  template <class T>
  static V to_value(T&& value) {
    if constexpr (!std::is_same_v<std::remove_cvref_t<T>, V>) {
      return from_host(Tensor(std::forward<T>(value)).owned());
    } else if constexpr (requires { ValueTraits<V>::detach(value); }) {
      return ValueTraits<V>::detach(value);
    } else {
      return std::forward<T>(value);
    }
  }

  Node declare(const std::string& name, typename Entry::Kind kind) {
    if (finalized_) throw StateError("cannot add '{}': the loop is finalized while a session is open", name);
    if (by_name_.contains(name)) throw ValueError("there is a node '{}' already", name);
    return Node(&append(name, kind));
  }

  Entry& append(const std::string& name, typename Entry::Kind kind) {
    if (name.empty()) throw ValueError("a node needs a name");
    Entry& entry = entries_.emplace_back();
    entry.owner = this;
    entry.order = entries_.size();
    entry.name = name;
    entry.kind = kind;
    by_name_.emplace(entry.name, &entry);
    return entry;
  }

  Entry& owned(const Node& node) const {
    Entry& entry = node.checked();
    if (entry.owner != this) throw ValueError("'{}' belongs to another loop", entry.name);
    return entry;
  }

  [[noreturn]] void throw_unpublished(const Entry& entry) const {
    std::vector<std::string> names;
    for (const Entry& other : entries_) {
      if (other.kind != Entry::Kind::published || other.published) names.push_back(other.name);
    }
    throw NotFoundError("'{}' is asked for, but has not been published; {}", entry.name,
                        detail::suggest(entry.name, names));
  }

  std::deque<Entry> entries_;
  std::map<std::string_view, Entry*> by_name_;
  detail::ParameterList parameters_;
  detail::TrackerList trackers_;
  detail::OneAtATime running_{
      "a Loop cannot be run from within one of its closures, or from two threads; use loop.value()"};
  Executor* run_ = nullptr;
  std::int64_t step_ = 0;
  bool counts_steps_ = false;
  bool finalized_ = false;
  bool expecting_ = false;
  bool under_trainer_ = false;
  /// What hooks have asked for that was not declared.
  std::vector<const Entry*> expected_;
  bool tainted_ = false;
  bool replaying_ = false;
  bool is_branching_ = false;
  std::size_t default_trackers_ = 0;
  std::string shapes_before_loading_;
  std::function<const V*(const Node&)> fed_;
  detail::LoadedWeights loaded_;
};

}  // namespace tenter
