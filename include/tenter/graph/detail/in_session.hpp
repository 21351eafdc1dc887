// The members through which a graph serves a monitored session: its parameters, its settings, and its remarks.
#pragma once

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/detail/loss_digest.hpp"
#include "tenter/graph/graph.hpp"
#include "tenter/graph/optimizers/detail/waiting_gradients.hpp"
#include "tenter/os/c_random.hpp"

#ifdef TENTER_GRAPH_BODIES

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tenter/graph/detail/contents.hpp"

namespace tenter {
namespace detail {

// Their headers include this one, so they may not have been read to the end yet.
std::string loss_digest(const Graph& graph);
bool apply_waiting_gradients(Graph& graph, const SessionOptions& options);

TENTER_COLD inline std::string remark_on_fresh_start(const GraphContents& contents) {
  for (const NodeData* variable : contents.variables) {
    const bool starts_as_built = start_of(*variable) == variable->built;
    if (!variable->is_weight || starts_as_built || variable->value != start_of(*variable)) continue;
    return fmt::format(
        "starting from weights that were loaded or set, such as '{}'; Graph::reset() returns to those that the graph "
        "was built with",
        variable->name);
  }
  return {};
}

TENTER_COLD_BODY void refuse_to_discard(const NodeData& trained_weight) {
  throw StateError(
      "'{}' has been trained, and this session would start over. To go on from the trained weights, give its options "
      ".initialize = false; to start over, call graph.reset() first",
      trained_weight.name);
}

/// A variable that no op updates is the program's choice. Those that are numbers are among the `parameters()`.
TENTER_COLD inline void visit_fixed_values(const GraphContents& contents, GraphNotes& notes, State& state) {
  const bool is_first_visit = notes.fixed_values.empty();
  for (NodeData* variable : contents.variables) {
    const bool is_parameter = variable->shape.rank() == 0 && is_floating(variable->dtype);
    const bool is_the_users = variable->role == VariableRole::weight || variable->role == VariableRole::other;
    if (!is_first_visit || variable->trainable || variable->is_written || is_parameter || !is_the_users) continue;
    if (variable != notes.rules_version && variable != notes.sampling_runs)
      notes.fixed_values.emplace_back(variable, in_hex(digest(start_of(*variable))));
  }
  for (const auto& [variable, digest] : notes.fixed_values) {
    const std::string name = fmt::format("the digest of '{}'", variable->name);
    if (!notes.applies_settings) continue;
    state.setting(name, digest);
    if (state.setting_changed(name, digest)) variable->value = start_of(*variable);
  }
}

/// Switches to a checkpoint's set where it can. Gives a line for the log, or nothing.
TENTER_COLD inline std::string resume_kernels(KernelSet& kernels, std::string_view saved) {
  const auto usable = usable_kernel_set(saved);
  const std::string_view own = name_of(kernels);
  if (saved == own) return {};
  if (usable && forced_kernel_set().empty()) {
    kernels = *usable;
    return fmt::format(
        "keeping the checkpoint's {} kernels, so that the run goes on bit for bit; TENTER_KERNELS={} would switch",
        saved, own);
  }
  return fmt::format(
      "the checkpoint was computed with the {} kernels, {}; with {}, the last bits will differ from an unbroken run's",
      saved, usable ? "but TENTER_KERNELS is set" : "which this machine lacks", own);
}

}  // namespace detail

TENTER_COLD_BODY std::vector<ParameterInfo> Graph::parameters() const {
  std::vector<ParameterInfo> parameters;
  for (const detail::NodeData* variable : contents_->variables) {
    if (variable->shape.rank() > 0 || !detail::is_floating(variable->dtype)) continue;
    ParameterInfo info{.name = variable->name, .declared = detail::start_of(*variable).scalar()};
    if (!variable->trainable && !variable->is_written) info.kind = ParameterKind::option;
    for (const detail::Minimization& each : notes_.minimizations) {
      if (&detail::data(each.rate) != variable) continue;
      info.kind = ParameterKind::rate;
      // One that an op moves has a schedule of its own.
      info.loss = variable->is_written ? variable->name : each.loss.name();
    }
    if (variable->is_trained) info.kind = ParameterKind::trained;
    parameters.push_back(std::move(info));
  }
  return parameters;
}

TENTER_COLD_BODY void Graph::state(State& state) {
  std::string kernels(name_of(notes_.kernels));
  state("kernels", kernels);
  if (state.restoring()) notes_.kernels_remark = detail::resume_kernels(notes_.kernels, kernels);
  std::string c_random = detail::c_random_state();  // which the user's feeds may draw from
  state.per_worker("rand", c_random, ShareOut::restart);
  if (state.restoring()) detail::set_c_random_state(c_random);
  state.identity("the graph's seed", seed_);
  detail::visit_fixed_values(*contents_, notes_, state);
  for (const detail::Minimization& each : notes_.minimizations) {
    for (const auto& [name, value] : each.settings) state.setting(name, value);
  }
  if (state.restoring()) return;
  State model = state.of_model();
  StateDict weights;
  for (const detail::NodeData* variable : contents_->variables) {
    using Role = detail::VariableRole;
    if (variable->trainable) weights[variable->name] = variable->value;
    if (variable->role == Role::waiting_gradient || variable->role == Role::tally)
      model.mark_per_worker(variable->name, ShareOut::mean);
    if (variable->role == Role::random_counter) model.mark_per_worker(variable->name, ShareOut::chief);
  }
  model.identity(detail::list_of_weights, detail::names_and_shapes(weights));
  notes_.loaded.mark(model);
  if (notes_.loss_digest.empty()) notes_.loss_digest = detail::loss_digest(*this);
  if (!notes_.loss_digest.empty()) model.identity("the digest of the loss and its layers", notes_.loss_digest);
}

/// A fixed mask of -inf, a tally or a waiting gradient cannot diverge.
TENTER_COLD_BODY StateDict Graph::trained_state() const {
  StateDict state;
  for (const detail::NodeData* variable : contents_->variables) {
    const bool is_learnt =
        variable->role == detail::VariableRole::weight || variable->role == detail::VariableRole::optimizer_state;
    if (is_learnt && (variable->is_written || variable->trainable)) state[variable->name] = variable->value;
  }
  return state;
}

TENTER_COLD_BODY bool Graph::has_waiting_update() const {
  for (const detail::Minimization& each : notes_.minimizations) {
    if (each.accumulated_runs && value(each.accumulated_runs).scalar() > 0) return true;
  }
  return false;
}

TENTER_COLD_BODY void Graph::notify(const SessionNotice& notice) {
  using Event = SessionNotice::Event;
  const SessionOptions& options = notice.options;
  std::string remark;
  if (notice.event == Event::opening) {
    notes_.guards_trained_weights = notes_.trained_weight && !options.initialize.has_value();
    notes_.applies_settings = options.apply_settings != false;
    notes_.fixed_values.clear();
    notes_.loss_digest.clear();
  } else if (notice.event == Event::started_afresh) {
    // A trainer is refused at once, ahead of its first checkpoint. A bare session may only want to look at the model.
    if (notes_.guards_trained_weights && notice.under_trainer && !notice.only_evaluates)
      detail::refuse_to_discard(*notes_.trained_weight);
    remark = detail::remark_on_fresh_start(*contents_);
  } else if (notice.event == Event::resumed) {
    notes_.guards_trained_weights = false;
    remark = notes_.kernels_remark;
  } else if (notice.event == Event::last_saved && !notes_.guards_trained_weights) {
    const bool applied_all = detail::apply_waiting_gradients(*this, options);
    if (!applied_all && options.is_chief)
      options.log->warn(
          "the last batches changed no weight: `accumulate` does not divide their number, and the transform needs a "
          "batch");
  }
  if (!remark.empty() && options.is_chief) options.log->info("{}", remark);
}

}  // namespace tenter

#endif
