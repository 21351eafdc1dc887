// The options of a libtorch optimizer's parameter groups: in checkpoints, and as parameters of the loop.
#pragma once

#include <torch/optim.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "tenter/torch/value_traits.hpp"

namespace tenter::detail {

/// Calls `visit(name, field)` for each field of a stock optimizer's options, or of its state for one parameter.
template <class Fields, class Visit>
void visit_fields(Fields& of, Visit&& visit) {
#define TENTER_VISIT(field) \
  if constexpr (requires { of.field(); }) visit(#field, of.field())
  TENTER_VISIT(lr);
  TENTER_VISIT(lr_decay);
  TENTER_VISIT(weight_decay);
  TENTER_VISIT(momentum);
  TENTER_VISIT(dampening);
  TENTER_VISIT(nesterov);
  TENTER_VISIT(alpha);
  TENTER_VISIT(eps);
  TENTER_VISIT(amsgrad);
  TENTER_VISIT(centered);
  TENTER_VISIT(initial_accumulator_value);
  TENTER_VISIT(max_iter);
  TENTER_VISIT(max_eval);
  TENTER_VISIT(tolerance_grad);
  TENTER_VISIT(tolerance_change);
  TENTER_VISIT(history_size);
  TENTER_VISIT(line_search_fn);
  TENTER_VISIT(step);
  TENTER_VISIT(momentum_buffer);
  TENTER_VISIT(exp_avg);
  TENTER_VISIT(exp_avg_sq);
  TENTER_VISIT(max_exp_avg_sq);
  TENTER_VISIT(square_avg);
  TENTER_VISIT(grad_avg);
  TENTER_VISIT(sum);
#undef TENTER_VISIT
  if constexpr (requires { of.betas(); }) {
    visit("beta1", std::get<0>(of.betas()));
    visit("beta2", std::get<1>(of.betas()));
  }
}

/// Options of a type that is not libtorch's have no fields to visit.
template <class Visit>
void visit_options(torch::optim::OptimizerParamGroup& group, Visit&& visit) {
  namespace optim = torch::optim;
  const auto visit_as = [&]<class... Options>(std::type_identity<Options>...) {
    ((dynamic_cast<Options*>(&group.options()) ? visit_fields(static_cast<Options&>(group.options()), visit) : void()),
     ...);
  };
  visit_as(std::type_identity<optim::SGDOptions>(), std::type_identity<optim::AdamOptions>(),
           std::type_identity<optim::AdamWOptions>(), std::type_identity<optim::RMSpropOptions>(),
           std::type_identity<optim::AdagradOptions>(), std::type_identity<optim::LBFGSOptions>());
}

inline std::string group_name(const std::string& optimizer, std::size_t index) {
  return fmt::format("{}/groups/{}", optimizer, index);
}

inline void visit_all_options(const std::string& name, torch::optim::Optimizer& optimizer, const State& state) {
  std::size_t index = 0;
  for (auto& group : optimizer.param_groups()) visit_options(group, state.child(group_name(name, index++)));
}

/// libtorch makes the state that an option needs only in a parameter's first step, so not for one that is turned on
/// later.
inline void complete_state(torch::optim::Optimizer& optimizer, torch::optim::OptimizerParamGroup& group) {
  namespace optim = torch::optim;
  const auto make = [](bool needed, torch::Tensor& slot, const torch::Tensor& like) {
    if (needed && !slot.defined()) slot = torch::zeros_like(like);
  };
  for (const torch::Tensor& parameter : group.params()) {
    const auto found = optimizer.state().find(parameter.unsafeGetTensorImpl());
    if (found == optimizer.state().end()) continue;
    optim::OptimizerParamState* state = found->second.get();
    visit_options(group, [&]<class T>(std::string_view option, const T& value) {
      const bool on = value != T();
      if (auto* adam = dynamic_cast<optim::AdamParamState*>(state)) {
        make(on && option == "amsgrad", adam->max_exp_avg_sq(), adam->exp_avg_sq());
      } else if (auto* adamw = dynamic_cast<optim::AdamWParamState*>(state)) {
        make(on && option == "amsgrad", adamw->max_exp_avg_sq(), adamw->exp_avg_sq());
      } else if (auto* rms = dynamic_cast<optim::RMSpropParamState*>(state)) {
        make(on && option == "momentum", rms->momentum_buffer(), rms->square_avg());
        make(on && option == "centered", rms->grad_avg(), rms->square_avg());
      }
    });
  }
}

/// An option as a number: a switch is 0 or 1, and so is LBFGS's line search, of which there is one kind.
template <class T>
double option_number(const T& option) {
  if constexpr (std::is_same_v<T, std::optional<std::string>>) {
    return option.has_value() ? 1 : 0;
  } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
    return static_cast<double>(option.value_or(0));
  } else {
    return static_cast<double>(option);
  }
}

template <class T>
void set_option(T& option, double number) {
  if constexpr (std::is_same_v<T, std::optional<std::string>>) {
    option = number != 0 ? T("strong_wolfe") : std::nullopt;
  } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
    option = number != 0 ? T(static_cast<std::int64_t>(number)) : std::nullopt;
  } else {
    option = static_cast<T>(number);
  }
}

/// Makes each option but the rate a parameter, as in "optimizer/groups/0/weight_decay". So a schedule can set it, and a
/// relaunch compares it.
inline void add_option_parameters(Loop<torch::Tensor>& loop, const std::string& name,
                                  torch::optim::Optimizer& optimizer) {
  for (std::size_t index = 0; index < optimizer.param_groups().size(); ++index) {
    visit_options(optimizer.param_groups()[index], [&](std::string_view field, const auto&) {
      const std::string parameter = fmt::format("{}/{}", group_name(name, index), field);
      if (field == "lr" || loop.has_parameter(parameter)) return;
      // Looked up at each use, since loading may replace a group's options.
      const auto with_option = [&optimizer, index, field](auto use) {
        visit_options(optimizer.param_groups().at(index), [&](std::string_view each, auto& option) {
          if (each == field) use(option);
        });
      };
      const auto get = [with_option] {
        double number = 0;
        with_option([&](const auto& option) { number = option_number(option); });
        return number;
      };
      const auto set = [with_option, &optimizer, index](double number) {
        with_option([&](auto& option) { set_option(option, number); });
        complete_state(optimizer, optimizer.param_groups().at(index));
      };
      loop.add_parameter(parameter, get, set);
    });
  }
}

}  // namespace tenter::detail
