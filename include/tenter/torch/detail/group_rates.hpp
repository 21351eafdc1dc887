// One learning rate for an optimizer whose parameter groups each have their own.
#pragma once

#include <torch/optim/optimizer.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "tenter/core/state.hpp"

namespace tenter::detail {

/// The rate is that of the first group whose base rate is not zero; the others keep their proportion to it. A group's
/// base rate is the one it has when the rate is first set, so that a warm-up from zero loses nothing.
class GroupRates {
 public:
  explicit GroupRates(torch::optim::Optimizer& optimizer) : optimizer_(optimizer) {}

  /// False for an optimizer whose options do not override `get_lr`.
  bool available() const {
    try {
      return !current().empty();
    } catch (const c10::Error&) {
      return false;
    }
  }

  double get() const {
    const std::vector<double> rates = current();
    return rates.at(leader(base_.empty() ? rates : base_));
  }

  void set(double rate) {
    auto& groups = optimizer_.param_groups();
    note_bases();
    const double reference = base_.at(leader(base_));
    for (std::size_t i = 0; i < groups.size(); ++i) {
      groups[i].options().set_lr(reference == 0 ? rate : rate * (base_[i] / reference));
    }
  }

  /// The group that gives the rate has none.
  bool has_ratio(std::size_t group) const { return group != leader(base_.empty() ? current() : base_); }

  /// A group's proportion to the rate. Rounded, so that rates which are changed alike give the same.
  double ratio(std::size_t group) const {
    const std::vector<double> rates = group < base_.size() ? base_ : current();
    const double reference = rates.at(leader(rates));
    return reference == 0 ? 1 : std::round(rates.at(group) / reference * 1e12) / 1e12;
  }

  void set_ratio(std::size_t group, double ratio) {
    const double rate = get();
    note_bases();
    base_.at(group) = ratio * base_.at(leader(base_));
    optimizer_.param_groups().at(group).options().set_lr(ratio * rate);
  }

  void state(State& state) {
    std::vector<double> rates = current();
    state("base", base_);
    state("current", rates);
    if (!state.restoring()) return;
    auto& groups = optimizer_.param_groups();
    if (rates.size() != groups.size()) {
      throw ValueError("it has {} parameter groups, but was saved with {}", groups.size(), rates.size());
    }
    for (std::size_t i = 0; i < groups.size(); ++i) groups[i].options().set_lr(rates[i]);
  }

 private:
  static std::size_t leader(const std::vector<double>& rates) {
    const auto found = std::find_if(rates.begin(), rates.end(), [](double rate) { return rate != 0; });
    return found == rates.end() ? 0 : static_cast<std::size_t>(found - rates.begin());
  }

  void note_bases() {
    const std::vector<double> rates = current();
    for (std::size_t i = base_.size(); i < rates.size(); ++i) base_.push_back(rates[i]);
  }

  std::vector<double> current() const {
    std::vector<double> rates;
    for (const auto& group : optimizer_.param_groups()) rates.push_back(group.options().get_lr());
    return rates;
  }

  torch::optim::Optimizer& optimizer_;
  std::vector<double> base_;
};

}  // namespace tenter::detail
