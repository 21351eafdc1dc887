// Sets a hyperparameter from a function.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tenter/stock/schedule/detail/schedule_setter.hpp"
#include "tenter/stock/schedule/schedules.hpp"

namespace tenter {

/// Give one of `factor` and `value`.
struct HyperParamSetterWithFuncOptions {
  /// By default, the learning rate.
  HyperParam param{};
  /// Multiplies the parameter, as in `.factor = warm_up_cosine(500, 10000)`.
  Schedule factor{};
  /// Replaces it.
  Schedule value{};
  /// False counts epochs.
  bool step_based = true;
};

template <class B = Graph>
class HyperParamSetterWithFunc : public detail::ScheduleSetter<B> {
 public:
  using Options = HyperParamSetterWithFuncOptions;
  explicit HyperParamSetterWithFunc(const Options& options)
      : detail::ScheduleSetter<B>(options.param, options.step_based, static_cast<bool>(options.factor)),
        function_(options.factor ? options.factor : options.value) {
    if (!options.factor == !options.value) {
      throw ValueError("HyperParamSetterWithFunc: give exactly one of 'factor' and 'value'");
    }
  }
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }

 private:
  std::optional<double> value_at(std::int64_t position) const override { return function_(position); }

  Schedule function_;
};

}  // namespace tenter
