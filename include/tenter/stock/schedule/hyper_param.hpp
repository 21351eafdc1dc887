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
    auto value =
        context.template shared<TunedValue>(param.name(), param.name(), context.is_chief() ? &context.log() : nullptr);
    if (param.setter) {
      value->set_ = param.setter;
      value->read_ = nullptr;
      value->left_ = nullptr;
      value->from_program_ = param.initial_value;
    } else if (!value->set_) {
      value->bind(context.backend());
    }
    return value;
  }

  TunedValue(std::string name, Log* log) : name_(std::move(name)), log_(log) {}

  const std::string& name() const { return name_; }

  /// In `setup_graph`, a setter says what it will give. The result names its factor.
  std::size_t add_factor() {
    factors_.push_back(1);
    return factors_.size() - 1;
  }
  void expect_base() { expects_base_ = true; }

  /// In `before_train`. After a resume it sets the parameter again, which the model may not have saved.
  void start();

  /// In `before_train`: warns, once, if another optimizer of the same loss has a rate that nothing drives.
  template <class B>
  void look_at_fellow_rates(const SessionRunContext<B>& context) {
    if (!log_ || !read_ || std::exchange(knows_fellows_, true)) return;
    for (const std::string& name : ModelFacts<B>::fellow_rates(context.backend(), name_)) {
      const auto fellow = context.template shared<TunedValue>(name, name, nullptr);
      if (fellow->expects_base_ || !fellow->factors_.empty()) continue;
      log_->warn(
          "a schedule drives '{}', but none drives '{}', the rate of another optimizer of the same loss; add one "
          "with that 'param', or use one optimizer with a weight-decay mask",
          name_, name);
    }
  }

  void set_base(double base) {
    base_ = base;
    apply();
  }
  /// For a schedule that no longer gives `base`.
  void take_back_base(double base) {
    if (base_ == base) base_.reset();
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

  /// The base belongs to the run, so that setters can come and go between launches.
  void visit_base(State& state);
  void visit_factor(State& state, std::size_t index) { state("factor", factors_[index]); }
  void visit_pin(State& state) { state("pinned", pinned_); }

  void announce(std::int64_t step, std::string_view cause) const;

 private:
  template <class B>
  void bind(B& backend) {
    if constexpr (requires { backend.set_parameter(name_, backend.parameter(name_)); }) {
      if (ModelFacts<B>::is_trained(backend, name_)) {
        throw ValueError("'{}' is set here, but an optimizer trains it too; make it with {{.trainable = false}}",
                         name_);
      }
      left_ = ModelFacts<B>::left_parameters(backend);
      read_ = [this, &backend] { return backend.parameter(name_); };
      set_ = [this, &backend](double value) { backend.set_parameter(name_, value); };
    } else {
      throw ValueError("this backend has no parameters; give the HyperParam '{}' a setter", name_);
    }
  }

  std::optional<double> value() const;
  void apply();

  std::string name_;
  /// Null on a worker that is not the chief.
  Log* log_;
  /// Empty for a parameter with a setter of the user's, which has `from_program_` instead.
  std::function<double()> read_;
  std::function<void(double)> set_;
  std::optional<double> from_program_;
  std::optional<double> start_;
  std::optional<double> base_;
  std::optional<double> pinned_;
  std::vector<double> factors_;
  /// What the parameter read after it was last set.
  std::optional<double> left_at_;
  LeftParameters* left_ = nullptr;
  bool expects_base_ = false;
  bool knows_fellows_ = false;
  bool warned_ = false;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void TunedValue::start() {
  if (!start_) {
    start_ = read_ ? read_() : from_program_;
    // A trainer that continues a model must not multiply what the factors of the one before it have left.
    if (left_ && left_->contains(name_) && left_->at(name_).value == start_) start_ = left_->at(name_).base;
  }
  if (!start_ && !base_ && !expects_base_) {
    throw ValueError("'{}' has no value for a factor to multiply; give its HyperParam an initial one", name_);
  }
  left_at_.reset();
  apply();
}

TENTER_COLD_BODY void TunedValue::visit_base(State& state) {
  std::optional<double> in_force = base_ ? base_ : start_;
  if (!state.restoring()) state("base", in_force);  // where the format has always had it
  State run = state.of_run(name_);
  run("start", start_);
  run("base", base_);
  if (from_program_) run("program", *from_program_);
}

TENTER_COLD_BODY void TunedValue::announce(std::int64_t step, std::string_view cause) const {
  if (log_ && value()) log_->info("{} = {:g} from step {} ({})", name_, *value(), step, cause);
}

TENTER_BODY std::optional<double> TunedValue::value() const {
  const std::optional<double> base = pinned_ ? pinned_ : base_ ? base_ : start_;
  if (!base) return std::nullopt;
  double product = 1;
  for (const double factor : factors_) product *= factor;
  return *base * product;
}

TENTER_BODY void TunedValue::apply() {
  const std::optional<double> now = value();
  if (!now) return;
  if (left_at_ && log_ && read_() != *left_at_ && !std::exchange(warned_, true)) {
    log_->warn("other code has set {} to {:g}, which its setters now overwrite; change it through a factor instead",
               name_, read_());
  }
  set_(*now);
  if (read_ && !warned_) left_at_ = read_();
  if (left_ && !warned_) (*left_)[name_] = {*left_at_, pinned_.value_or(base_.value_or(start_.value_or(0)))};
}

#endif

}  // namespace detail
}  // namespace tenter
