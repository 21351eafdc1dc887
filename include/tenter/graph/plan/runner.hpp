// Runs a graph for one session: finds or compiles the plan, computes every value, and only then updates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/evaluation_scope.hpp"
#include "tenter/graph/detail/rules.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/plan/passes.hpp"

namespace tenter::detail {

template <class G>
class Runner {
 public:
  using Request = RunRequest<Node, Tensor>;

  Runner(G& graph, const SessionOptions& options) : graph_(graph), notes_(notes(graph)), optimize_(options.optimize) {
    if (options.threads < 1) throw ValueError("a session needs at least one thread, not {}", options.threads);
    runtime_.threads = options.threads;
    runtime_.rank = options.workers ? options.workers->rank() : 0;
  }

  void run(const Request& request, std::span<Tensor> results, RunMetadata& metadata) {
    if (runtime_.deadline) throw StateError("the session is in the middle of a run; use another Session here");
    const Running running(runtime_, request.deadline);
    runtime_.old_rules = follows_old_rules(graph_);
    Plan& plan = plan_for(request);
    runtime_.kernels = notes_.kernels;
    prepare_random_ops(plan);
    // The flag stays down if this run fails with only some shapes renewed.
    bool resize = !std::exchange(plan.shapes_are_current, false);
    for (std::size_t i = 0; i < plan.feeds.size(); ++i) resize |= feed(plan, i, *request.feed_values[i]);
    if (resize || !plan.is_static || request.deadline.is_set() || request.trace_clock) {
      compute_with_checks(plan, resize, request, metadata);
    } else {
      for (const Step* step : plan.computations) compute(plan, *step);
    }
    plan.shapes_are_current = true;
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = *plan.values[plan.fetches[i]];
    commit(plan, request.trace_clock, metadata);
  }

  std::size_t cached_plans() const { return plans_.size(); }

 private:
  struct Running {
    Running(Runtime& runtime, const Deadline& deadline) : runtime(runtime) { runtime.deadline = &deadline; }
    ~Running() { runtime.deadline = nullptr; }
    Runtime& runtime;
  };

  static bool same(const std::vector<Node>& a, std::span<const Node> b) {
    return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), b.size_bytes()) == 0);
  }

  void prepare_random_ops(const Plan& plan) {
    if (!notes_.sampling_runs) return;  // the graph has none
    const auto scope = plan.trains ? nullptr : EvaluationScope::find(graph_);
    runtime_.evaluating = scope != nullptr;
    runtime_.evaluation_run = scope ? scope->runs++ : 0;
    // The old rules bind a run that goes on, but not a program that only samples from its checkpoint.
    const bool may_sample = !scope && !(plan.old_rules && graph_.finalized());
    runtime_.sampling_runs = may_sample ? &notes_.sampling_runs->value : nullptr;
    runtime_.sampling_run = 0;
  }

  /// Keeps the plans in order of last use.
  Plan& plan_for(const Request& request) {
    for (auto it = plans_.begin(); it != plans_.end(); ++it) {
      Plan& plan = **it;
      if (!same(plan.fetch_nodes, request.fetches) || !same(plan.feed_nodes, request.feed_nodes) ||
          plan.watched == request.watchers.empty() || plan.hook_fetches != request.hook_fetches ||
          plan.old_rules != runtime_.old_rules) {
        continue;
      }
      for (; it != plans_.begin(); --it) it->swap(*(it - 1));
      return plan;
    }
    return add_plan(request);
  }

  TENTER_COLD Plan& add_plan(const Request& request) {
    for (const auto nodes : {request.fetches, request.feed_nodes}) {
      for (const Node node : nodes) {
        if (data(node).graph != &graph_) throw ValueError("'{}' belongs to another graph", node.name());
      }
    }
    auto plan = std::make_unique<Plan>();
    plan->fetch_nodes.assign(request.fetches.begin(), request.fetches.end());
    plan->feed_nodes.assign(request.feed_nodes.begin(), request.feed_nodes.end());
    plan->watched = !request.watchers.empty();
    plan->hook_fetches = request.hook_fetches;
    plan->old_rules = runtime_.old_rules;
    compile(*plan, optimize_, buffers_);
    if (plans_.size() < GraphExecutor<G>::max_plans) plans_.emplace_back();
    for (auto& kept : plans_) kept.swap(plan);
    return *plans_.front();
  }

  /// Returns whether the shape differs from the last run's.
  static bool feed(Plan& plan, std::size_t slot, const Tensor& value) {
    Plan::Feed& feed = plan.feeds[slot];
    plan.values[slot] = &value;
    if (value.has_value() && value.dtype() == plan.nodes[slot]->dtype && feed.shape == value.shape()) return false;
    return check_feed(plan, slot, value);
  }

  TENTER_COLD static bool check_feed(Plan& plan, std::size_t slot, const Tensor& value) {
    Plan::Feed& feed = plan.feeds[slot];
    const NodeData& node = *plan.nodes[slot];
    if (!value.has_value()) throw ValueError("'{}' was fed a tensor that has no value", node.name);
    const bool converts = value.dtype() != node.dtype;
    if (converts) feed.converted = convert_scalar(value, node.dtype).value_or(Tensor());
    if (!compatible(value.shape(), node.shape) || (converts && !feed.converted.has_value())) {
      throw ValueError("'{}' is {} but was fed {}", node.name, type_of(node.dtype, node.shape), type_of(value));
    }
    if (converts) plan.values[slot] = &feed.converted;
    return std::exchange(feed.shape, value.shape()) != value.shape();
  }

  TENTER_NOINLINE void compute_with_checks(Plan& plan, bool resize, const Request& request, RunMetadata& metadata) {
    const Deadline& deadline = request.deadline;
    for (Step& step : plan.steps) {
      if (deadline.remaining() <= Seconds(0)) deadline.expire("computing the graph, before '" + step.node->name + "'");
      if (resize) infer_shape(plan, step);
      if (step.kind != Step::Kind::update) {
        const Seconds start = request.trace_clock ? request.trace_clock->now() : Seconds();
        resize |= compute(plan, step);
        if (request.trace_clock) record(step, start, *request.trace_clock, metadata);
      }
      if (plan.watched) show(plan, step, request.watchers);
    }
    deadline.check("computing the graph");
  }

  TENTER_NOINLINE void infer_shape(const Plan& plan, Step& step) {
    const std::size_t count = step.inputs.size();
    if (shapes_.size() < count) shapes_ = std::vector<Shape>(count);
    for (std::size_t i = 0; i < count; ++i) shapes_[i] = plan.values[step.inputs[i]]->shape();
    try {
      step.shape = call(*step.op, &Op::shape, std::span(shapes_.data(), count));
      // Later kernels rely on the sizes that were known when they were built.
      require(compatible(step.shape, step.node->shape), "the result does not have the shape that the node declared");
    } catch (const ValueError& error) {
      std::vector<NodeData*> inputs(count);
      std::vector<std::string> facts(count);
      for (std::size_t i = 0; i < count; ++i) {
        inputs[i] = plan.nodes[step.inputs[i]];
        facts[i] = to_string(shapes_[i]);
      }
      throw InvalidArgumentError(explain(label(step), inputs, facts, error.what()));
    }
  }

  TENTER_COLD static std::string label(const Step& step) { return step.op->type() + " '" + step.node->name + "'"; }

  /// Returns whether the step chose a new shape by itself.
  TENTER_NOINLINE bool compute(const Plan& plan, const Step& step) {
    const Inputs in(plan.values.data(), step.inputs, runtime_);
    if (step.kind == Step::Kind::custom) return compute_custom(in, step);
    if (step.kind == Step::Kind::view) {
      *step.out = dispatch(step.node->dtype, [&]<class T>(T) {
        return Tensor::borrow(step.shape, reinterpret_cast<const T*>(in[0].bytes().data()));
      });
      return false;
    }
    step.out->reset(step.node->dtype, step.shape);
    runtime_.sampling = step.is_sampled;
    try {
      call(*step.op, &Op::compute, in, *step.out);
    } catch (const InvalidArgumentError& error) {
      throw InvalidArgumentError("{}: {}", label(step), error.what());
    }
    return false;
  }

  TENTER_NOINLINE static bool compute_custom(const Inputs& in, const Step& step) {
    Tensor& out = *step.out;
    const Shape before = out.shape();
    if (step.shape.count() >= 0) {
      out.reset(step.node->dtype, step.shape);
    } else {
      out.reset(step.node->dtype, {0, 0, 0, 0, 0, 0});
    }
    call(*step.op, &Op::compute, in, out);
    if (!out.has_value() || out.dtype() != step.node->dtype || !compatible(out.shape(), step.shape) ||
        !compatible(out.shape(), step.node->shape)) {
      throw InvalidArgumentError("{} must give {}, but gave {}", label(step), type_of(step.node->dtype, step.shape),
                                 type_of(out));
    }
    out = out.owned();
    return out.shape() != before;
  }

  TENTER_COLD static void show(const Plan& plan, const Step& step, std::span<NodeWatcher* const> watchers) {
    const NodeInfo info = describe(*step.node);
    // A step that copies a source or a feed has no inputs to show.
    std::vector<Tensor> inputs(info.inputs.size());
    for (std::size_t i = 0; i < inputs.size() && step.op == step.node->op.get(); ++i) {
      inputs[i] = *plan.values[step.inputs[i]];
    }
    for (NodeWatcher* watcher : watchers) {
      Tensor value = *step.out;
      watcher->on_node(info, inputs, value);
      if (step.kind == Step::Kind::update) continue;
      if (!value.has_value() || value.dtype() != step.out->dtype() || value.shape() != step.out->shape()) {
        throw ValueError("'{}' is {} and cannot be replaced by {}", info.name, type_of(*step.out), type_of(value));
      }
      *step.out = value.owned();
    }
  }

  TENTER_COLD static void record(const Step& step, Seconds start, const Clock& clock, RunMetadata& metadata) {
    const Seconds end = clock.now();
    metadata.timings.push_back({step.node->name, step.op->type(), start, end - start});
  }

  void commit(const Plan& plan, const Clock* trace_clock, RunMetadata& metadata) {
    if (plan.changed_weight && notes_.guards_trained_weights) refuse_to_discard(*notes_.trained_weight);
    // A variable that shares its memory takes a copy now, so that running out of memory leaves nothing half done.
    for (Tensor* variable : plan.large_targets) variable->mutable_bytes();
    runtime_.has_stepped = false;
    for (const Step* step : plan.updates) {
      const Seconds start = trace_clock ? trace_clock->now() : Seconds();
      call(*static_cast<const Update*>(step->op), &Update::apply, Inputs{plan.values.data(), step->inputs, runtime_},
           step->variables);
      if (trace_clock) record(*step, start, *trace_clock, metadata);
    }
    if (plan.changed_weight) notes_.trained_weight = plan.changed_weight;
  }

  const G& graph_;
  GraphNotes& notes_;
  bool optimize_;
  Runtime runtime_;
  BufferPool buffers_;
  std::vector<std::unique_ptr<Plan>> plans_;
  std::vector<Shape> shapes_;
};

#ifdef TENTER_GRAPH_BODIES

template <class G>
GraphExecutor<G>::GraphExecutor(G& graph, const SessionOptions& options)
    : runner_(std::make_unique<Runner<G>>(graph, options)) {}

template <class G>
GraphExecutor<G>::~GraphExecutor() = default;

template <class G>
void GraphExecutor<G>::run(const RunRequest<Node, Tensor>& request, std::span<Tensor> results, RunMetadata& metadata) {
  runner_->run(request, results, metadata);
}

template <class G>
std::size_t GraphExecutor<G>::cached_plans() const {
  return runner_->cached_plans();
}

#ifdef TENTER_COMPILED
template class GraphExecutor<Graph>;
#endif

#endif

}  // namespace tenter::detail
