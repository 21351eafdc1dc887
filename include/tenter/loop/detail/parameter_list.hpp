// The numbers of a `Loop` that setters may drive by name.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/backend.hpp"
#include "tenter/core/detail/suggest.hpp"

namespace tenter {

struct ParameterOptions {
  /// False for a number that training may change, as a tracked one may. A relaunch then restores it whatever the
  /// program gives it, unless a setter drives it or it is a rate: one named "learning_rate" or "lr", after any '/'.
  bool is_option = true;
  /// Another name for it.
  std::string alias{};
};

namespace detail {

class ParameterList {
 public:
  void add(std::string name, std::function<double()> get, std::function<void(double)> set, ParameterOptions options);
  bool contains(std::string_view name) const { return try_find(name) != nullptr; }
  /// Whether it is a rate, or a setter has driven it.
  bool is_hyperparameter(std::string_view name) const;
  double get(std::string_view name) const { return find(name).get(); }
  void set(std::string_view name, double value, bool by_session);

  /// When a session opens. What an earlier session has set is not what the program declares.
  void note_declared();
  std::vector<ParameterInfo> describe() const;

 private:
  struct Parameter {
    std::function<double()> get;
    std::function<void(double)> set;
    ParameterOptions options;
    std::optional<double> declared{};
    mutable std::optional<double> left_by_session{};
  };

  static bool is_rate(std::string_view name) { return base_name(name) == "learning_rate" || base_name(name) == "lr"; }
  const Parameter* try_find(std::string_view name) const;
  const Parameter& find(std::string_view name) const;

  std::map<std::string, Parameter, std::less<>> parameters_;
};

#ifdef TENTER_CORE_BODIES

TENTER_BODY void ParameterList::add(std::string name, std::function<double()> get, std::function<void(double)> set,
                                    ParameterOptions options) {
  if (!get || !set) throw ValueError("the parameter '{}' needs both a getter and a setter", name);
  if (contains(name)) throw ValueError("there is a parameter '{}' already", name);
  parameters_.emplace(std::move(name), Parameter{std::move(get), std::move(set), std::move(options)});
}

TENTER_BODY const ParameterList::Parameter* ParameterList::try_find(std::string_view name) const {
  if (const auto found = parameters_.find(name); found != parameters_.end()) return &found->second;
  for (const auto& [own_name, parameter] : parameters_) {
    if (!name.empty() && parameter.options.alias == name) return &parameter;
  }
  return nullptr;
}

TENTER_BODY const ParameterList::Parameter& ParameterList::find(std::string_view name) const {
  if (const Parameter* parameter = try_find(name)) return *parameter;
  std::vector<std::string> names;
  for (const auto& [other, ignored] : parameters_) names.push_back(other);
  throw NotFoundError("no parameter '{}'; {}", name, suggest(name, names));
}

TENTER_BODY void ParameterList::set(std::string_view name, double value, bool by_session) {
  const Parameter& parameter = find(name);
  parameter.set(value);
  parameter.left_by_session = by_session ? std::optional(parameter.get()) : std::nullopt;
}

TENTER_COLD_BODY bool ParameterList::is_hyperparameter(std::string_view name) const {
  return contains(name) && (is_rate(name) || find(name).left_by_session);
}

TENTER_COLD_BODY void ParameterList::note_declared() {
  for (auto& [name, parameter] : parameters_) {
    if (!parameter.declared || parameter.left_by_session != parameter.get()) parameter.declared = parameter.get();
  }
}

TENTER_COLD_BODY std::vector<ParameterInfo> ParameterList::describe() const {
  std::vector<ParameterInfo> infos;
  for (const auto& [name, parameter] : parameters_) {
    const ParameterKind kind = parameter.options.is_option ? ParameterKind::option : ParameterKind::state;
    infos.push_back({.name = name,
                     .kind = is_rate(name) ? ParameterKind::rate : kind,
                     .declared = parameter.declared ? parameter.declared : parameter.get(),
                     .alias = parameter.options.alias});
  }
  return infos;
}

#endif

}  // namespace detail
}  // namespace tenter
