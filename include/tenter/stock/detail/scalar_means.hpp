// The means of named scalars over the training runs, for the default curves and the progress bar.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/stock/detail/running_mean.hpp"

namespace tenter::detail {

/// A node joins every run. A value that the user's code publishes counts each time that it does.
template <class B>
class ScalarMeans {
 public:
  struct Scalar {
    std::string name{};
    std::optional<NodeOf<B>> node{};
    FreshValue<B> fresh{};
    RunningMean<B> mean{};
  };

  /// In `begin`. With no names it takes "loss", once the model has one.
  void open(const SessionRunContext<B>& context, const std::vector<NodeName>& names) {
    scalars_.clear();
    fetches_.clear();
    for (const NodeName& name : names) scalars_.push_back({std::string(bare_name(name)), context.node(name)});
    if (names.empty()) scalars_.push_back({"loss", context.find("loss")});
    for (const Scalar& scalar : scalars_) {
      if (scalar.node && !context.publication(*scalar.node)) fetches_.add(*scalar.node);
    }
  }

  std::vector<Scalar>& all() { return scalars_; }
  const std::vector<Scalar>& all() const { return scalars_; }
  const Fetches<B>& fetches() const { return fetches_; }

  /// Leaves out what has been published so far.
  void pass_over(const SessionRunContext<B>& context) {
    for (Scalar& scalar : scalars_) {
      if (scalar.node) scalar.fresh.take(context, *scalar.node);
    }
  }

  /// In `after_run`, with the values of `fetches()`.
  void add(const SessionRunContext<B>& context, const SessionRunValues<B>& values) {
    std::size_t fetched = 0;
    for (Scalar& scalar : scalars_) {
      if (!scalar.node) scalar.node = context.find(scalar.name);
      if (!scalar.node) continue;
      const bool is_published = context.publication(*scalar.node).has_value();
      const ValueOf<B>* value = is_published ? scalar.fresh.take(context, *scalar.node) : &values[fetched++];
      if (value) scalar.mean.add(context, *value);
    }
  }

 private:
  std::vector<Scalar> scalars_;
  Fetches<B> fetches_;
};

}  // namespace tenter::detail
