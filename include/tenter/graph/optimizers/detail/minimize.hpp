// Builds the nodes of `minimize`.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/optimizers/optimizer.hpp"

#ifdef TENTER_GRAPH_BODIES

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tenter/graph/detail/backpropagate.hpp"
#include "tenter/graph/detail/rules.hpp"
#include "tenter/graph/optimizers/detail/apply_gradients.hpp"
#include "tenter/graph/optimizers/detail/part_weights.hpp"

namespace tenter {
namespace detail {

inline void check_not_negative(const std::string& type, const char* option, double value) {
  if (!is_finite(value) || value < 0)
    throw ValueError("{}: {} must be finite and 0 or more, not {}", type, option, value);
}

TENTER_NOINLINE inline Node bookkeeping(Graph& graph, const std::string& name, const Tensor& initial,
                                        VariableRole role = VariableRole::other) {
  const Node variable = graph.variable(name, initial, {.is_weight = false});
  data(variable).role = role;
  return variable;
}

/// The stages of one call of `minimize`, in their order.
class Minimizer {
 public:
  /// Finds the variables to change, each with its gradient.
  TENTER_COLD Minimizer(Node loss, const std::vector<Node>& chosen) : graph_(loss.graph()) {
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (data(chosen[i]).kind != NodeKind::variable)
        throw ValueError("minimize: '{}' is not a variable", chosen[i].name());
      for (std::size_t j = 0; j < i; ++j) {
        if (chosen[i] == chosen[j]) throw ValueError("minimize: '{}' is listed twice", chosen[i].name());
      }
    }
    const std::vector<Node> candidates = chosen.empty() ? graph_.trainable_variables() : chosen;
    const std::vector<Node> all = tenter::gradients(loss, candidates);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (all[i]) {
        variables_.push_back(candidates[i]);
        gradients_.push_back(all[i]);
        is_lazy_.push_back(data(candidates[i]).has_sparse_updates &&
                           dynamic_cast<const SparseGradient*>(data(all[i]).op.get()) != nullptr);
      } else if (!chosen.empty()) {
        throw ValueError("minimize: '{}' does not depend on '{}'", loss.name(), chosen[i].name());
      }
    }
    if (variables_.empty()) throw ValueError("minimize: '{}' depends on no trainable variable", loss.name());
    rows_ = std::vector<Node>(variables_.size());
    average_->part = part_size_of(loss);
    save_rules_version(graph_);
  }

  /// Turns the gradients into weighted means over the runs since the last update, which comes with every
  /// `record.accumulate`-th.
  TENTER_COLD void accumulate(Minimization& record) {
    if (record.accumulate == 1) {
      gate_ = graph_.constant(1);
      return;
    }
    record.accumulated_runs = accumulator("accumulated_runs", 0, VariableRole::other);
    const Node runs = record.accumulated_runs + 1;
    // A checkpoint may hold more runs than this launch's period.
    gate_ = scalar_map("gate", runs, DType::int64, record.accumulate,
                       [](double n, double most) { return n >= most ? 1.0 : 0.0; });
    record.without_batch.emplace_back(gate_, graph_.constant(1));
    const auto carry = [&](Node kept, Node sum) {
      updates_.push_back(graph_.add(Carry(), {kept, sum, gate_}));
      record.without_batch.emplace_back(sum, kept);
      return sum;
    };
    carry(record.accumulated_runs, runs);

    const Node weight = weigh_run();
    const Node kept_weight = accumulator("weights_of_runs/accumulated", 0.0, VariableRole::waiting_gradient);
    average_->accumulated_weight = carry(kept_weight, kept_weight + weight);
    const Node weights[] = {cast<float>(weight), weight};
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      const Node x = variables_[i];
      const Node kept =
          accumulator(x.name() + "/accumulated", Tensor(x.dtype(), x.shape()), VariableRole::waiting_gradient);
      // A mean over no token is NaN, and so is its gradient.
      gradients_[i] =
          carry(kept, kept + multiply_unless_zero(weights[x.dtype() == DType::float32 ? 0 : 1], gradients_[i]));
    }
    const Node inverse =
        graph_.add(PartWeight("inverse_weight", average_, inverse_of_total), {average_->accumulated_weight, runs});
    scale("share", inverse, 0, [](double factor, double) { return factor; });
  }

  TENTER_COLD void transform(const std::function<std::vector<Node>(const std::vector<Node>&)>& function) {
    average_->gate = gate_;
    notes(graph_).transforming = average_;
    try {
      gradients_ = function(gradients_);
    } catch (...) {
      notes(graph_).transforming = nullptr;
      throw;
    }
    notes(graph_).transforming = nullptr;
    if (gradients_.size() != variables_.size()) {
      throw ValueError("minimize: transform gave {} gradients for {} variables", gradients_.size(), variables_.size());
    }
    for (std::size_t i = 0; i < variables_.size(); ++i) check_gradient("transform", gradients_[i], variables_[i]);
  }

  /// Cuts the gradient of a table that is only looked up down to the rows that were, where that is allowed.
  TENTER_COLD void keep_touched_rows(bool ignores_zeros) {
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      const auto* sparse = dynamic_cast<const SparseGradient*>(data(gradients_[i]).op.get());
      if (!sparse || !(ignores_zeros || is_lazy_[i])) continue;
      const auto [numbers, values] = call(*sparse, &SparseGradient::rows, gradients_[i]);
      rows_[i] = numbers;
      if (numbers) gradients_[i] = values;
    }
  }

  TENTER_COLD void measure_and_clip(const std::string& tag, double limit) {
    if (tag.empty() && limit == 0) return;
    const Node norm = graph_.add(JointNorm(), gradients_, tag.empty() ? "" : "/" + tag);
    data(norm).summary_tag = tag;
    if (limit > 0)
      scale("clip_factor", norm, limit, [](double n, double most) { return is_nan(n) || n > most ? most / n : 1; });
  }

  TENTER_COLD Node apply(const OptimizerOptions& options, const UpdateRule& rule, Minimization& record,
                         bool advance_step) {
    std::vector<Node> inputs{bookkeeping(graph_, "updates", 0)};
    std::vector<ApplyGradients::Target> targets(variables_.size());
    for (const Node x : variables_) {
      inputs.push_back(x);
      for (const auto& [name, initial] : options.slots) {
        inputs.push_back(bookkeeping(graph_, x.name() + "/" + name, filled(x.dtype(), x.shape(), initial),
                                     VariableRole::optimizer_state));
      }
    }
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      targets[i] = {inputs.size(), static_cast<bool>(rows_[i]), !options.decays || options.decays(variables_[i]),
                    options.elementwise && is_lazy_[i]};
      decayed_ += targets[i].decays ? 1 : 0;
      inputs.push_back(gradients_[i]);
      if (rows_[i]) inputs.push_back(rows_[i]);
    }
    inputs.push_back(record.rate);
    inputs.push_back(gate_);
    updates_.push_back(graph_.add(ApplyGradients(options, rule, std::move(targets)), inputs, "apply"));
    for (const Node x : variables_) data(x).is_trained = true;
    if (record.accumulated_runs) {
      record.apply_waiting = group(updates_, "apply_waiting");
      updates_.push_back(keep_unit_);
    }
    if (advance_step) updates_.push_back(graph_.add(AdvanceStep(), {graph_.global_step(), gate_}));
    return group(updates_, "minimize");
  }

  double variable_count() const { return static_cast<double>(variables_.size()); }
  double decayed_count() const { return decayed_; }

 private:
  /// A variable that starts at `zero` also in a run that was saved without it, such as one that did not accumulate.
  Node accumulator(const std::string& name, const Tensor& zero, VariableRole role) {
    const Node variable = bookkeeping(graph_, name, zero, role);
    data(variable).if_not_saved = data(variable).built;
    return variable;
  }

  /// How much this run counts among those of its update.
  TENTER_COLD Node weigh_run() {
    const Node size = measure(graph_, average_->part);
    const Node kept_unit = accumulator("unit_size", 0.0, VariableRole::other);
    const Node unit = graph_.add(PartWeight("find_unit_size", average_, unit_size), {size, kept_unit});
    keep_unit_ = assign(kept_unit, unit);
    return graph_.add(PartWeight("run_weight", average_, weight_of_run), {size, unit});
  }

  template <class Number>
  Node scalar_map(const char* type, Node x, DType dtype, Number parameter, ScalarMap::Function function) {
    return graph_.add(ScalarMap(type, dtype, static_cast<double>(parameter), function), {x});
  }

  /// Multiplies each gradient by `function(x, parameter)`.
  TENTER_COLD void scale(const char* type, Node x, double parameter, ScalarMap::Function function) {
    Node factors[2];
    for (Node& gradient : gradients_) {
      Node& factor = factors[gradient.dtype() == DType::float32 ? 0 : 1];
      if (!factor) factor = scalar_map(type, x, gradient.dtype(), parameter, function);
      gradient = gradient * factor;
    }
  }

  Graph& graph_;
  std::vector<Node> variables_;
  std::vector<Node> gradients_;
  /// Where not empty, the gradient holds only the rows of these numbers.
  std::vector<Node> rows_;
  /// Whether it is a table whose rows without a gradient stay as they are.
  std::vector<bool> is_lazy_;
  /// 1 in a run that applies the gradients, and 0 in one that only accumulates.
  Node gate_;
  std::shared_ptr<WorkerAverage> average_ = std::make_shared<WorkerAverage>();
  std::vector<Node> updates_;
  Node keep_unit_;
  int decayed_ = 0;
};

}  // namespace detail

TENTER_BODY void OptimizerBase::check() const {
  detail::check_not_negative(options_.type, "learning_rate", options_.learning_rate);
  if (options_.slots.size() > detail::ApplyGradients::max_slots) {
    throw ValueError("{}: an optimizer can have at most {} slots", options_.type, detail::ApplyGradients::max_slots);
  }
}

TENTER_ENTRY_BODY Node OptimizerBase::minimize(Node loss, const MinimizeOptions& options) {
  if (options.accumulate < 1) throw ValueError("minimize: accumulate must be 1 or more, not {}", options.accumulate);
  detail::check_not_negative("minimize", "clip_norm", options.clip_norm);
  Graph& graph = loss.graph();
  detail::Minimizer minimizer(loss, options.variables);
  const NameScope scope = graph.name_scope(options_.name.empty() ? options_.type : options_.name);
  if (!rate_) {
    const bool is_first = options_.name.empty() && !graph.find("learning_rate");
    rate_ = detail::bookkeeping(graph, is_first ? "/learning_rate" : "learning_rate", options_.learning_rate);
  }
  detail::Minimization record{.loss = loss, .rate = rate_, .accumulate = options.accumulate};
  minimizer.accumulate(record);
  if (options.transform) minimizer.transform(options.transform);
  if (options_.elementwise) minimizer.keep_touched_rows(rule_.ignores_zeros);
  minimizer.measure_and_clip(options.gradient_norm, options.clip_norm);
  const Node op = minimizer.apply(options_, rule_, record, options.advance_step);

  const std::string prefix = op.name().substr(0, op.name().rfind('/') + 1);
  const auto note = [&](const char* name, double value)
                        TENTER_NOINLINE_LAMBDA { record.settings.emplace_back(prefix + name, value); };
  for (const auto& [name, value] : options_.settings) note(name.c_str(), value);
  note("variables", minimizer.variable_count());
  if (options_.decays) note("decayed_variables", minimizer.decayed_count());
  note("clip_norm", options.clip_norm);
  note("accumulate", static_cast<double>(options.accumulate));
  note("advance_step", options.advance_step ? 1 : 0);
  detail::notes(graph).minimizations.push_back(std::move(record));
  return op;
}

}  // namespace tenter

#endif
