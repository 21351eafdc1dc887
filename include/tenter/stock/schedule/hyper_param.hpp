// A number that setters drive, and how the wishes of several setters make one value.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenter/core/context.hpp"
#include "tenter/core/node_name.hpp"

namespace tenter {
namespace detail {

struct ParamAccess {
  std::string param_name{};
  /// Empty for a parameter of the backend.
  std::function<void(double)> setter{};
  std::optional<double> initial_value{};
};

}  // namespace detail

class HyperParam : public detail::ParamAccess {
 public:
  /// A parameter of the backend: a graph's scalar variable, or what a `Loop` tracks or adds under that name.
  template <class Name>
  requires std::is_convertible_v<const Name&, NodeName> HyperParam(const Name& name)
      : ParamAccess{NodeName(name).str()} {}

  /// Anything else. `initial` is what factors multiply until a schedule gives a value.
  HyperParam(std::string name, std::function<void(double)> set, std::optional<double> initial = {})
      : ParamAccess{std::move(name), std::move(set), initial} {
    if (!setter) throw ValueError("the setter of '{}' is empty", param_name);
  }

  const std::string& name() const { return param_name; }
};

namespace detail {

/// Shared by a session's setters of one parameter. The parameter is a base times every factor; the base is its value
/// at the start, until a schedule changes it.
class TunedValue {
 public:
  /// In `setup_graph`.
  template <class B>
  static std::shared_ptr<TunedValue> of(const SessionRunContext<B>& context, const HyperParam& param) {
    auto value = context.template shared<TunedValue>(param.name(), param.name());
    if (param.setter) {
      value->set_ = param.setter;
      value->read_ = [initial = param.initial_value] { return initial; };
    } else if (!value->set_) {
      value->bind(context.backend());
    }
    return value;
  }

  explicit TunedValue(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  /// In `setup_graph`, a setter says what it will give. The result names its factor.
  std::size_t add_factor() {
    factors_.push_back(1);
    return factors_.size() - 1;
  }
  void expect_base() { expects_base_ = true; }

  /// In `before_train`. After a resume it sets the parameter again, which the model may not have saved.
  void start() {
    if (!base_) base_ = read_();
    if (!base_ && !expects_base_) {
      throw ValueError("'{}' has no value for a factor to multiply; give its HyperParam an initial one", name_);
    }
    apply();
  }

  void set_base(double base) {
    base_ = base;
    apply();
  }
  /// While a value is pinned, it stands in for the base.
  void pin(std::optional<double> pinned) {
    pinned_ = pinned;
    apply();
  }
  double factor(std::size_t index) const { return factors_[index]; }
  void set_factor(std::size_t index, double factor) {
    factors_[index] = factor;
    apply();
  }

  /// Each setter saves the base and its own part, so that any of them can leave a resumed run.
  void visit_base(State& state) { state("base", base_); }
  void visit_factor(State& state, std::size_t index) { state("factor", factors_[index]); }
  void visit_pin(State& state) { state("pinned", pinned_); }

  template <class B>
  void announce(const SessionRunContext<B>& context, std::string_view cause) const {
    if (!context.is_chief() || !value()) return;
    context.log().info("{} = {:g} from step {} ({})", name_, *value(), context.step(), cause);
  }

 private:
  template <class B>
  void bind(B& backend) {
    if constexpr (requires { backend.set_parameter(name_, backend.parameter(name_)); }) {
      read_ = [this, &backend] { return std::optional(backend.parameter(name_)); };
      set_ = [this, &backend](double value) { backend.set_parameter(name_, value); };
    } else {
      throw ValueError("this backend has no parameters; give the HyperParam '{}' a setter", name_);
    }
  }

  std::optional<double> value() const {
    if (!pinned_ && !base_) return std::nullopt;
    double product = 1;
    for (const double factor : factors_) product *= factor;
    return (pinned_ ? *pinned_ : *base_) * product;
  }

  void apply() const {
    if (const auto now = value()) set_(*now);
  }

  std::string name_;
  std::function<std::optional<double>()> read_;
  std::function<void(double)> set_;
  std::optional<double> base_;
  std::optional<double> pinned_;
  std::vector<double> factors_;
  bool expects_base_ = false;
};

}  // namespace detail
}  // namespace tenter
