// Has one part of a model follow another, by a copy now and then or by a soft update.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/detail/suggest.hpp"
#include "tenter/stock/weights/detail/weight_follower.hpp"

namespace tenter {

struct TargetNetworkOptions {
  /// Each is a name scope of a graph, a variable, or the name or prefix of what a `Loop` tracks.
  std::string from{};
  std::string to{};
  /// The share of the way that the target moves each time: 1 copies, and 0.005 is a usual soft update.
  double rate = 1;
  Every every{.steps = 1};
};

namespace detail {

/// The names of each entry under `to` and of its partner under `from`. Throws if a partner is missing or differs.
std::vector<std::pair<std::string, std::string>> target_pairs(const StateDict& state, const std::string& from,
                                                              const std::string& to);
/// "a/b" and "a.b" are under "a", and so is "a" itself.
inline bool is_under(std::string_view name, std::string_view part) {
  return name.starts_with(part) && (name.size() == part.size() || name[part.size()] == '/' || name[part.size()] == '.');
}

}  // namespace detail

/// At step 0 the target starts as a copy. On a `Loop`, only the objects under `from` and `to` are visited.
template <class B = Graph>
class TargetNetwork : public detail::WeightFollower<B> {
 public:
  using Options = TargetNetworkOptions;
  explicit TargetNetwork(Options options)
      : detail::WeightFollower<B>(options.every, "TargetNetwork"), options_(std::move(options)) {
    for (std::string* name : {&options_.from, &options_.to}) {
      if (name->ends_with('/') || name->ends_with('.')) name->pop_back();
    }
    if (options_.from.empty() || options_.to.empty() || detail::is_under(options_.from, options_.to) ||
        detail::is_under(options_.to, options_.from)) {
      throw ValueError("TargetNetwork: 'from' ('{}') and 'to' ('{}') must name two separate parts of the model",
                       options_.from, options_.to);
    }
    if (!(options_.rate > 0 && options_.rate <= 1)) {
      throw ValueError("TargetNetwork: rate must be above 0 and at most 1, not {}", options_.rate);
    }
  }

  void declare(Declarations& declarations) override { declarations.nothing_else(*this); }
  std::string state_key() const override { return "TargetNetwork(" + options_.to + ")"; }
  void state(State& state) override {
    state.setting("from", options_.from);
    state.setting("rate", options_.rate);
    state("started", started_);
    state.per_worker("unrounded", unrounded_, ShareOut::chief);
  }

  void begin(SessionRunContext<B>&) override {
    started_ = false;
    unrounded_.clear();
  }

  void after_create_session(SessionRunContext<B>& context) override {
    const StateDict weights = detail::state_of(context.backend(), StateScope::weights);
    const auto is_weight = [&](std::string_view part) {
      for (const auto& entry : weights) {
        if (detail::is_under(entry.first, part)) return true;
      }
      return false;
    };
    const StateScope scope = is_weight(options_.from) && is_weight(options_.to) ? StateScope::weights : StateScope::all;
    pairs_ = detail::target_pairs(detail::state_of(context.backend(), scope), options_.from, options_.to);
    std::set<std::string> targets;
    std::set<std::string> sources;
    for (const auto& [target, source] : pairs_) {
      targets.insert(target);
      sources.insert(source);
    }
    targets_ = part_with(context.backend(), targets, scope);
    sources_ = part_with(context.backend(), sources, scope);
    for (const NodeInfo& node : context.backend().describe()) {
      if (!node.is_trained || !detail::is_under(node.name, options_.to)) continue;
      throw ValueError("an optimizer trains the target '{}' too; put stop_gradient on the target's output", node.name);
    }
    // A checkpoint of step 0 may be amid an accumulation, in which running statistics have moved.
    if (!std::exchange(started_, true) && context.step() == 0) follow(1);
  }

 private:
  static detail::StatePart part_with(B& backend, const std::set<std::string>& entries, StateScope scope) {
    if constexpr (requires { backend.part_with(entries, scope); }) {
      return backend.part_with(entries, scope);
    } else {
      return {[&backend, scope](StateDict& state) { backend.save(state, scope); },
              [&backend, scope](const StateDict& state) { backend.load(state, scope); }};
    }
  }

  void tick(SessionRunContext<B>&) override { follow(options_.rate); }

  void follow(double share) {
    StateDict state;
    StateDict sources;
    targets_.save(state);
    sources_.save(sources);
    if (share == 1) unrounded_.clear();
    for (const auto& [name, source] : pairs_) {
      Tensor& target = state.at(name);
      const bool rounds =
          share < 1 && detail::is_floating(target.dtype()) && detail::stored_type_of(target).is_narrow();
      Tensor& moved = rounds ? unrounded_.try_emplace(name, target).first->second : target;
      // Bytes that change may well be a struct of numbers, which the user expects to be blended.
      if (share < 1 && moved.dtype() == DType::uint8 && moved != sources.at(source)) {
        throw ValueError(
            "'{}' is stored as bytes, which cannot be blended; track a struct's numbers as a span, or visit them in a "
            "member state(State&)",
            name);
      }
      detail::move_toward(moved, sources.at(source), share);
      if (rounds) target = moved;
    }
    // A tracked object may free the memory that its entries borrow before it has read them.
    for (auto& [name, tensor] : state) {
      if (tensor.borrows()) tensor = tensor.owned();
    }
    targets_.load(state);
  }

  Options options_;
  bool started_ = false;
  detail::StatePart targets_;
  detail::StatePart sources_;
  std::vector<std::pair<std::string, std::string>> pairs_;
  /// In float32, for a target in half precision: a soft update is less than that can tell apart.
  StateDict unrounded_;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY std::vector<std::pair<std::string, std::string>> detail::target_pairs(const StateDict& state,
                                                                                       const std::string& from,
                                                                                       const std::string& to) {
  std::vector<std::string> names;
  for (const auto& entry : state) names.push_back(entry.first);
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [name, target] : state) {
    if (!is_under(name, to)) continue;
    const std::string partner = from + name.substr(to.size());
    const auto source = state.find(partner);
    if (source == state.end()) {
      throw NotFoundError("'{}' has no '{}' to follow; {}", name, partner, suggest(partner, names));
    }
    if (source->second.dtype() != target.dtype() || source->second.shape() != target.shape()) {
      throw ValueError("'{}' is {} {}, so it cannot follow '{}', which is {} {}", name, to_string(target.dtype()),
                       to_string(target.shape()), partner, to_string(source->second.dtype()),
                       to_string(source->second.shape()));
    }
    pairs.emplace_back(name, partner);
  }
  if (pairs.empty()) throw NotFoundError("the model has nothing under '{}'; {}", to, suggest(to, names));
  return pairs;
}

#endif

}  // namespace tenter
