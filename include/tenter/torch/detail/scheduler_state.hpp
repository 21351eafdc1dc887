// The counters of libtorch's schedulers, which have no way of their own to be saved.
#pragma once

#include <torch/optim/schedulers/lr_scheduler.h>
#include <torch/optim/schedulers/reduce_on_plateau_scheduler.h>

#include "tenter/core/state.hpp"

namespace tenter::detail {

struct SchedulerCount : torch::optim::LRScheduler {
  static void visit(torch::optim::LRScheduler& scheduler, State& state) {
    state("step_count", scheduler.*&SchedulerCount::step_count_);
  }
};

using Plateau = torch::optim::ReduceLROnPlateauScheduler;

/// Its members are private, and an explicit instantiation is the one place where the language lets them be named.
void visit_plateau(Plateau& scheduler, State& state);

template <auto best, auto bad_epochs, auto cooldown_counter, auto last_epoch>
struct PlateauMembers {
  friend void visit_plateau(Plateau& scheduler, State& state) {
    state("best", scheduler.*best);
    state("bad_epochs", scheduler.*bad_epochs);
    state("cooldown_counter", scheduler.*cooldown_counter);
    state("last_epoch", scheduler.*last_epoch);
  }
};

template struct PlateauMembers<&Plateau::best, &Plateau::num_bad_epochs, &Plateau::cooldown_counter,
                               &Plateau::last_epoch>;

}  // namespace tenter::detail
