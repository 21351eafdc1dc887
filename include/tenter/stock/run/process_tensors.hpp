// Fetches nodes with each run, and hands their values to a function.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "tenter/core/callback.hpp"
#include "tenter/core/detail/node_list.hpp"

namespace tenter {

template <class B = Graph>
struct ProcessTensorsOptions {
  std::vector<NodeName> names{};
  /// The values are in the order of `names`.
  std::function<void(SessionRunContext<B>&, const SessionRunValues<B>&)> function{};
};

/// To do it less often, wrap it in a `PeriodicCallback`.
template <class B = Graph>
class ProcessTensors : public Callback<B> {
 public:
  using Options = ProcessTensorsOptions<B>;
  explicit ProcessTensors(Options options) : options_(std::move(options)) {
    detail::require_names("ProcessTensors", options_.names);
    if (!options_.function) throw ValueError("ProcessTensors: 'function' is empty");
  }

  /// Under the names that were given, so that the function can read them back by those even in a tower.
  void setup_graph() override {
    fetches_.clear();
    for (const auto& name : options_.names) fetches_.add(Fetch<B>(this->context().node(name)).as(name));
  }
  SessionRunArgs<B> before_run(SessionRunContext<B>&) override { return {fetches_}; }
  void after_run(SessionRunContext<B>& context, const SessionRunValues<B>& values) override {
    options_.function(context, values);
  }

 private:
  Options options_;
  Fetches<B> fetches_;
};

}  // namespace tenter
