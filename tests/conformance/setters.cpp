// The callbacks that set a hyperparameter, built from the arguments of the originals.
#include "conformance/pieces.hpp"
#include "tenter/stock/schedule/scheduled_hyper_param_setter.hpp"
#include "tenter/stock/schedule/stat_monitor_param_setter.hpp"

namespace behaviour {
using namespace tenter;

std::optional<Piece> make_setter(World&, const Json& spec) {
  const std::string type = spec.at("type");
  if (type == "ScheduledHyperParamSetter") {
    ScheduledHyperParamSetterOptions options{.param = spec.at("param").get<std::string>(),
                                             .linear = spec.value("interp", "") == "linear"};
    spec.at("schedule").get_to(options.schedule);
    options.step_based = spec.value("step_based", options.step_based);
    options.set_at_beginning = spec.value("set_at_beginning", options.set_at_beginning);
    return std::make_shared<ScheduledHyperParamSetter<>>(options);
  }
  if (type == "StatMonitorParamSetter") {
    return std::make_shared<StatMonitorParamSetter<>>(
        StatMonitorParamSetterOptions{.param = spec.at("param").get<std::string>(),
                                      .metric = spec.at("stat_name"),
                                      .mode = spec.value("reverse", false) ? Mode::max : Mode::min,
                                      .multiply_by = spec.at("multiply_by"),
                                      .min_delta = spec.at("threshold"),
                                      .last_k = spec.at("last_k")});
  }
  return std::nullopt;
}

}  // namespace behaviour
