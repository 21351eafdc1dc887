// `record_hparams`: names the choices that tell this run from others, once for every place that shows them.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tenter/core/hook_host.hpp"
#include "tenter/io/hparam.hpp"

namespace tenter {
namespace detail {

template <class B>
std::shared_ptr<std::vector<HParam>> shared_hparams(const SessionRunContext<B>& context) {
  return context.template shared<std::vector<HParam>>("hparams");
}

inline bool has_hparam(const std::vector<HParam>& hparams, const std::string& name) {
  for (const HParam& each : hparams) {
    if (each.name() == name) return true;
  }
  return false;
}

/// Its name among `LaunchFacts::settings`.
inline std::string setting_of(const HParam& hparam) { return "hparam(" + hparam.name() + "): value"; }

template <class B>
class HParamRecorder : public SessionRunHook<B> {
 public:
  explicit HParamRecorder(HParam hparam) : hparam_(std::move(hparam)) {}

  std::string name() const override { return "hparam(" + hparam_.name() + ")"; }
  /// Ahead of the sinks' `begin`.
  Stage stage() const override { return Stage::input; }
  bool chief_only() const override { return true; }
  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  void state(State& state) override { state.setting("value", hparam_.text()); }

  void begin(SessionRunContext<B>& context) override {
    all_ = shared_hparams(context);
    all_->push_back(hparam_);
  }

 private:
  HParam hparam_;
  std::shared_ptr<std::vector<HParam>> all_;
};

}  // namespace detail

/// `record_hparams(trainer, {{"rate", 0.01}, {"optimizer", "adam"}})` puts them into run.json, TensorBoard's HParams
/// table and MLflow's parameters. Call it as often as you like, before training. A relaunch with another value says so.
template <class B>
void record_hparams(HookHost<B>& host, const std::vector<HParam>& hparams) {
  for (const HParam& hparam : hparams) {
    if (hparam.name().empty()) throw ValueError("record_hparams: a hyperparameter has no name");
    detail::HParamRecorder<B> recorder(hparam);
    if (host.has(recorder.name())) throw ValueError("record_hparams: '{}' is recorded already", hparam.name());
    host.add(std::move(recorder));
  }
}

/// For a sink, from its `begin` on: `own`, and then what `record_hparams` was given under other names.
template <class B>
std::vector<HParam> recorded_hparams(const SessionRunContext<B>& context, std::vector<HParam> own = {}) {
  const auto all = detail::shared_hparams(context);
  for (const HParam& each : *all) {
    if (!detail::has_hparam(own, each.name())) own.push_back(each);
  }
  return own;
}

}  // namespace tenter
