// A backend of your own: Newton's iteration for a square root, run by a Trainer and stock pieces. It needs only fmt.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tenter/core.hpp>
#include <tenter/data/feed_fn_hook.hpp>
#include <tenter/stock/print/logging_tensor_hook.hpp>
#include <tenter/stock/stop/stop_on_convergence.hpp>
#include <vector>

using namespace tenter;

namespace {

/// Its nodes are the input "square", the variable "root", and the update "improve".
class Newton {
 public:
  struct Node {
    std::string_view id;
    std::string name() const { return std::string(id); }
    bool operator==(const Node&) const = default;
  };
  using Value = double;

  static constexpr Node square{"square"};
  static constexpr Node root{"root"};
  static constexpr Node improve{"improve"};

  /// One for each session: the place for plans, buffers and threads. This one serves no traces or watchers.
  class Executor {
   public:
    Executor(Newton& model, const SessionOptions&) : model_(model) {}

    // The request holds the wishes of the caller and of all hooks, so a node may be fetched more than once.
    void run(const RunRequest<Node, Value>& request, std::span<Value> results, RunMetadata&) {
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (request.fetches[i] != improve) results[i] = read(request.fetches[i], request);
      }
      // The update comes last and once: every read sees the old state, and an error changes nothing.
      if (std::count(request.fetches.begin(), request.fetches.end(), improve) == 0) return;
      const double guess = read(root, request);
      model_.root_ = (guess + read(square, request) / guess) / 2;
      ++model_.step_;
    }

   private:
    double read(Node node, const RunRequest<Node, Value>& request) const {
      for (std::size_t i = 0; i < request.feed_nodes.size(); ++i) {
        if (request.feed_nodes[i] == node) return *request.feed_values[i];
      }
      if (node == root) return model_.root_;
      throw InvalidArgumentError("'{}' must be fed", node.id);
    }

    Newton& model_;
  };

  std::optional<Node> find(std::string_view name) const {
    for (const Node node : {square, root, improve}) {
      if (node.id == name) return node;
    }
    return std::nullopt;
  }

  std::vector<NodeInfo> describe() const {
    return {{.name = square.name(), .op = "input", .dtype = DType::float64, .shape = Shape{}},
            {.name = root.name(), .op = "variable", .dtype = DType::float64, .shape = Shape{}},
            {.name = improve.name(), .op = "update", .inputs = {square.name(), root.name()}}};
  }

  static Tensor to_host(Value value) { return value; }
  static Value from_host(const Tensor& tensor) { return tensor.scalar(); }

  std::int64_t step() const { return step_; }
  void set_step(std::int64_t step) { step_ = step; }
  bool counts_steps() const { return true; }
  void initialize() { *this = Newton(); }

  // With these two, checkpoints, weights files and `restore_best` work as well. There is no random state.
  void save(StateDict& state, StateScope scope) const {
    if (scope != StateScope::random) state["root"] = root_;
  }
  void load(const StateDict& state, StateScope scope) {
    if (scope == StateScope::random) return;
    if (!state.contains("root")) throw NotFoundError("the state lacks 'root'");
    root_ = state.at("root").scalar();
  }

 private:
  double root_ = 1;
  std::int64_t step_ = 0;
};

static_assert(Backend<Newton>);

}  // namespace

int main() {
  Newton model;
  Trainer trainer(model, Newton::improve, {.max_epoch = 1, .steps_per_epoch = 100});
  trainer.add<FeedFnHook>({.function = [] { return Feeds<Newton>{{Newton::square, 2.0}}; }});
  trainer.add<LoggingTensorHook>({.names = {"root"}, .every = {.steps = 1}});
  trainer.add<StopOnConvergence>({.metric = "root", .absolute = 1e-12});
  const Outcome outcome = trainer.train();

  const double root = Session(model).run(Newton::root)[0];
  return outcome.reason == Reason::requested && std::abs(root - std::sqrt(2.0)) < 1e-12 ? 0 : 1;
}
