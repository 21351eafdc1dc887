// The passes over a scheduled plan. None of them changes a bit of any result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tenter/core/detail/compiler.hpp"
#include "tenter/graph/plan/plan.hpp"

namespace tenter::detail {

/// A number for each slot.
using Counts = std::vector<std::size_t>;

/// Updates work in place, so a variable that this run changes is copied for whoever reads it after the first of
/// them: an update or the caller. So is a fetched feed, whose memory may be borrowed.
template <class = void>
TENTER_COLD void preserve_reads(Plan& plan) {
  Marks targets;
  for (const Step& step : plan.steps) {
    for (std::size_t i = 0; i < step.variables.size(); ++i) targets.of(step.node->inputs[i]).needed = step.node;
  }
  const auto is_written = [&](std::size_t slot) { return targets.of(plan.nodes[slot]).needed != nullptr; };
  std::vector<Step> steps;
  Counts copies(plan.values.size());
  const auto preserve = [&](std::size_t& slot) {
    if (copies[slot] == 0) copies[slot] = steps.emplace_back(plan.copy_of(slot)).output;
    slot = copies[slot];
  };
  for (Step& step : plan.steps) {
    for (std::size_t i = step.variables.size(); !step.variables.empty() && i < step.inputs.size(); ++i) {
      if (is_written(step.inputs[i])) preserve(step.inputs[i]);
    }
    steps.push_back(std::move(step));
  }
  for (std::size_t& slot : plan.fetches) {
    if (slot < plan.feeds.size() || is_written(slot)) preserve(slot);
  }
  plan.steps = std::move(steps);
}

/// The readers of each slot that are not kernels, and so may keep the value or read it late.
template <class = void>
TENTER_COLD Counts escaping_slots(const Plan& plan) {
  Counts escapes(plan.values.size());
  for (const std::size_t slot : plan.fetches) ++escapes[slot];
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::custom && step.kind != Step::Kind::update) continue;
    for (const std::size_t slot : step.inputs) ++escapes[slot];
  }
  return escapes;
}

/// Merges a kernel into its only reader wherever it offers to.
template <class = void>
TENTER_COLD void fuse(Plan& plan) {
  const Counts escapes = escaping_slots(plan);
  Counts readers(plan.values.size());
  for (const Step& step : plan.steps) {
    for (const std::size_t slot : step.inputs) ++readers[slot];
  }
  std::vector<Step*> producers(plan.values.size());
  for (Step& step : plan.steps) {
    if (step.kind != Step::Kind::kernel) continue;
    for (std::size_t position = 0; position < step.inputs.size() && !step.fused; ++position) {
      Step* producer = producers[step.inputs[position]];
      if (!producer) continue;
      step.fused = call(*static_cast<const Kernel*>(producer->op), &Kernel::absorb,
                        *static_cast<const Kernel*>(step.op), position);
      if (!step.fused) continue;
      step.op = step.fused.get();
      std::vector<std::size_t> inputs = std::move(producer->inputs);
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        if (i != position) inputs.push_back(step.inputs[i]);
      }
      step.inputs = std::move(inputs);
      producer->op = nullptr;
    }
    if (readers[step.output] == 1 && !escapes[step.output]) producers[step.output] = &step;
  }
  std::erase_if(plan.steps, [](const Step& step) { return step.op == nullptr; });
}

/// Lets reshapes and identities point at their input instead of copying it.
template <class = void>
TENTER_COLD void alias_views(Plan& plan) {
  const Counts escapes = escaping_slots(plan);
  for (Step& step : plan.steps) {
    if (step.kind == Step::Kind::kernel && !escapes[step.output] && static_cast<const Kernel*>(step.op)->is_view()) {
      step.kind = Step::Kind::view;
    }
  }
}

/// Gives every step a tensor of its own to write to, and lists the steps by what they do.
template <class = void>
TENTER_COLD void assign_storage(Plan& plan) {
  plan.storage = std::vector<Tensor>(plan.values.size());
  plan.is_static = !plan.watched;
  for (Step& step : plan.steps) {
    plan.values[step.output] = step.out = &plan.storage[step.output];
    plan.is_static &= step.kind != Step::Kind::custom;
    if (step.kind != Step::Kind::update) plan.computations.push_back(&step);
    if (!step.variables.empty()) plan.updates.push_back(&step);
    for (std::size_t i = 0; i < step.variables.size(); ++i) {
      const NodeData& variable = *step.node->inputs[i];
      if (variable.trainable) plan.changed_weight = &variable;
      if (variable.shape.rank() > 0) plan.large_targets.push_back(step.variables[i]);
    }
  }
}

/// The buffers that all plans of one executor share, kept by size so that none grows to serve a larger value.
template <class = void>
class Buffers {
 public:
  /// Makes all buffers idle, for laying out another plan.
  void start_plan() {
    for (const auto& shelf : shelves_) {
      shelf->idle.clear();
      shelf->used = 0;
    }
  }

  /// The buffer that was given back last, which is the likeliest to be in the cache.
  TENTER_COLD Tensor* take(const NodeData& node) {
    Shelf& shelf = shelf_for(node);
    if (!shelf.idle.empty()) {
      Tensor* buffer = shelf.idle.back();
      shelf.idle.pop_back();
      return buffer;
    }
    if (shelf.used == shelf.buffers.size()) shelf.buffers.push_back(std::make_unique<Tensor>());
    return shelf.buffers[shelf.used++].get();
  }

  void give_back(const NodeData& node, Tensor* buffer) { shelf_for(node).idle.push_back(buffer); }

 private:
  struct Shelf {
    double bytes = 0;
    int open_sizes = 0;
    std::vector<std::unique_ptr<Tensor>> buffers;
    std::size_t used = 0;
    std::vector<Tensor*> idle;
  };

  /// Open sizes are counted, which keeps a batch of rows apart from one row.
  TENTER_COLD Shelf& shelf_for(const NodeData& node) {
    auto bytes = static_cast<double>(element_size(node.dtype));
    int open_sizes = 0;
    for (const std::int64_t size : node.shape) {
      bytes *= size < 0 ? 1 : static_cast<double>(size);
      open_sizes += size < 0 ? 1 : 0;
    }
    for (const auto& shelf : shelves_) {
      if (shelf->bytes == bytes && shelf->open_sizes == open_sizes) return *shelf;
    }
    shelves_.push_back(std::make_unique<Shelf>());
    shelves_.back()->bytes = bytes;
    shelves_.back()->open_sizes = open_sizes;
    return *shelves_.back();
  }

  std::vector<std::unique_ptr<Shelf>> shelves_;
};

using BufferPool = Buffers<>;

/// Moves kernels' results into the pool, where a buffer serves again once its last reader is done, or for the result
/// of that reader.
template <class Pool>
TENTER_COLD void reuse_buffers(Plan& plan, Pool& pool) {
  // A view keeps the memory of its owner in use, and an update reads after the last step.
  std::vector<std::size_t> owners(plan.values.size());
  std::vector<Step*> last_readers(plan.values.size());
  Counts late(plan.values.size());
  for (std::size_t slot = 0; slot < owners.size(); ++slot) owners[slot] = slot;
  for (Step& step : plan.steps) {
    if (step.kind == Step::Kind::view) owners[step.output] = owners[step.inputs[0]];
    for (const std::size_t slot : step.inputs) {
      last_readers[owners[slot]] = &step;
      if (step.kind == Step::Kind::update) ++late[slot];
    }
  }
  Counts fetched(plan.values.size());
  for (const std::size_t slot : plan.fetches) ++fetched[slot];

  const Counts escapes = escaping_slots(plan);
  const auto can_overwrite = [&](const Step& step, std::size_t slot) {
    return last_readers[slot] == &step && !escapes[slot] &&
           call(*static_cast<const Kernel*>(step.op), &Kernel::works_in_place, step.node->shape);
  };

  pool.start_plan();
  std::vector<Tensor*> held(plan.values.size());
  for (Step& step : plan.steps) {
    if (step.kind == Step::Kind::kernel && !fetched[step.output]) {
      const bool overwrites = !step.inputs.empty() && held[step.inputs[0]] && can_overwrite(step, step.inputs[0]);
      held[step.output] = overwrites ? std::exchange(held[step.inputs[0]], nullptr) : pool.take(*step.node);
      plan.values[step.output] = step.out = held[step.output];
    }
    for (const std::size_t input : step.inputs) {
      const std::size_t slot = owners[input];
      if (held[slot] && last_readers[slot] == &step && !late[slot]) {
        pool.give_back(*plan.nodes[slot], std::exchange(held[slot], nullptr));
      }
    }
  }
}

template <class = void>
TENTER_COLD void compile(Plan& plan, bool optimize, BufferPool& pool) {
  optimize = optimize && !plan.watched;
  schedule(plan);
  preserve_reads(plan);
  if (optimize) fuse(plan);
  if (optimize) alias_views(plan);
  assign_storage(plan);
  if (optimize) reuse_buffers(plan, pool);
}

}  // namespace tenter::detail
