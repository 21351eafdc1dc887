// Weights that are evaluated and kept in place of the model's own, such as their average.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/detail/model_state.hpp"
#include "tenter/core/engine/model.hpp"
#include "tenter/core/state.hpp"

#ifdef TENTER_CORE_BODIES
#include "tenter/core/detail/digest.hpp"
#endif

namespace tenter::detail {

class StandIn {
 public:
  /// Takes the step of a tick that its hook has yet to make for the model's present weights.
  using Source = std::function<StateDict(std::optional<std::int64_t> coming_tick)>;

  /// Throws if there is one already.
  void offer(Source&& source, const HookSlot& owner);
  void withdraw() { source_ = nullptr; }
  const HookSlot* owner() const { return owner_; }

  void state(State& state) { state("evaluated_at", evaluated_at_); }

  /// Throws if the end of a scope has undone an update.
  void check() const {
    if (has_undone_update_) [[unlikely]]
      refuse_update();
  }

  /// Whether there are weights to put in that are not in already.
  bool is_waiting() const { return source_ && !is_in_; }
  /// Loads them until the result is released, after `inner`; then it loads the model's own again. They are those of
  /// `step`.
  std::shared_ptr<void> put_in(Model& model, std::shared_ptr<void>&& inner, std::optional<std::int64_t> coming_tick,
                               std::int64_t step, bool amid_update);
  /// Empty unless they were evaluated at `step`, and are not in the model now.
  StateDict weights(std::optional<std::int64_t> coming_tick, std::int64_t step) const;

 private:
  [[noreturn]] static void refuse_update();

  Source source_;
  const HookSlot* owner_ = nullptr;
  bool is_in_ = false;
  std::int64_t evaluated_at_ = -1;
  bool has_undone_update_ = false;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void StandIn::offer(Source&& source, const HookSlot& owner) {
  if (source_) throw StateError("only one set of weights can be scored, and {} gives one already", owner_->name);
  source_ = std::move(source);
  owner_ = &owner;
}

TENTER_COLD_BODY std::shared_ptr<void> StandIn::put_in(Model& model, std::shared_ptr<void>&& inner,
                                                       std::optional<std::int64_t> coming_tick, std::int64_t step,
                                                       bool amid_update) {
  evaluated_at_ = step;
  const StateDict others = source_(coming_tick);
  if (others.empty()) return std::move(inner);
  auto own = std::make_shared<PutBackLater<Model>>(model, StateScope::weights);
  model.load(others, StateScope::weights);
  is_in_ = true;
  // Only a scope in the body of the user's loop can last into an update.
  StateDict before = amid_update ? digests_of(weights_of(model)) : StateDict();
  return {this,
          [own = std::move(own), before = std::move(before), &model, inner = std::move(inner)](StandIn* self) mutable {
            inner.reset();
            if (!before.empty() && before != digests_of(weights_of(model))) self->has_undone_update_ = true;

            own.reset();
            self->is_in_ = false;
          }};
}

TENTER_COLD_BODY StateDict StandIn::weights(std::optional<std::int64_t> coming_tick, std::int64_t step) const {
  return is_waiting() && evaluated_at_ == step ? source_(coming_tick) : StateDict();
}

TENTER_COLD_BODY void StandIn::refuse_update() {
  throw StateError(
      "the weights changed within an evaluation_scope(), whose end has undone that; give the scope a block of its own");
}

#endif

}  // namespace tenter::detail
