// The line that a setter prints when it has changed a hyperparameter.
#pragma once

#include <string_view>

#include "tenter/core/context.hpp"

namespace tenter::detail {

template <class B>
void announce(const SessionRunContext<B>& context, const Hyperparameter& changed, std::string_view cause) {
  if (!context.is_chief() || !changed.value()) return;
  context.log().info("{} = {:g} from step {} ({})", changed.name(), *changed.value(), context.step(), cause);
}

}  // namespace tenter::detail
