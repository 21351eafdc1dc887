// Lends the chief's weights to the other workers, so that all evaluate the model that would be saved.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/core/detail/digest.hpp"

namespace tenter::detail {

/// Calls `work` on every worker. Only weights that differ travel, such as batch norm's running statistics, and each
/// worker has its own again afterwards.
template <class B, class Work>
void with_chiefs_weights(SessionRunContext<B>& context, Work work) {
  StateDict own;
  context.backend().save(own, StateScope::weights);
  const std::vector<StateDict> digests = context.gather(digests_of(own));
  StateDict wanted;
  bool all_agree = true;
  for (const StateDict& theirs : digests) {
    for (const auto& [name, digest] : theirs) {
      const auto chiefs = digests[0].find(name);
      if (chiefs == digests[0].end() || chiefs->second == digest) continue;
      all_agree = false;
      if (context.rank() == 0) wanted[name] = own[name];
    }
  }
  if (all_agree) return work();
  StateDict lent = std::move(context.gather(wanted)[0]);
  if (context.rank() == 0) return work();

  const PutBackLater<B> own_weights(context.backend(), StateScope::weights);
  lent.insert(own_weights.kept().begin(), own_weights.kept().end());
  context.backend().load(lent, StateScope::weights);
  work();
}

}  // namespace tenter::detail
