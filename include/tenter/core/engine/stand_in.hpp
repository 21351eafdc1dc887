// Weights that are evaluated and kept in place of the model's own, such as their average.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "tenter/core/log.hpp"
#include "tenter/core/state.hpp"

#ifdef TENTER_CORE_BODIES
#include "tenter/core/detail/digest.hpp"
#endif

namespace tenter::detail {

class StandIn {
 public:
  using Source = std::function<StateDict(bool amid_update)>;

  struct Weights {
    std::function<StateDict()> read;
    std::function<void(const StateDict&)> load;
  };

  /// Throws if there is one already.
  void offer(Source&& source, std::string_view who);
  void withdraw() { source_ = nullptr; }
  /// When the session starts, or starts over.
  void start(std::int64_t step) { evaluated_at_ = step; }

  /// Whether there are weights to put in that are not in already.
  bool is_waiting() const { return source_ && !is_in_; }
  /// Loads them until the result is released, after `inner`; then it loads the model's own again. They are those of
  /// `step`.
  std::shared_ptr<void> put_in(Weights&& model, std::shared_ptr<void>&& inner, std::int64_t step, bool amid_update,
                               Log& log);
  /// For `who` to keep. Empty if the model's own are meant.
  StateDict weights(std::int64_t step, std::string_view who, Log& log);

 private:
  Source source_;
  std::string owner_;
  bool is_in_ = false;
  std::int64_t evaluated_at_ = 0;
  bool warned_of_score_ = false;
  bool warned_of_update_ = false;
};

#ifdef TENTER_CORE_BODIES

TENTER_COLD_BODY void StandIn::offer(Source&& source, std::string_view who) {
  if (source_) throw StateError("only one set of weights can be scored, and {} gives one already", owner_);
  source_ = std::move(source);
  owner_ = who;
}

TENTER_COLD_BODY std::shared_ptr<void> StandIn::put_in(Weights&& model, std::shared_ptr<void>&& inner,
                                                       std::int64_t step, bool amid_update, Log& log) {
  evaluated_at_ = step;
  const StateDict others = source_(amid_update);
  if (others.empty()) return std::move(inner);
  StateDict own = model.read();
  for (auto& [name, tensor] : own) tensor = tensor.owned();
  model.load(others);
  is_in_ = true;
  // Only a scope in the body of the user's loop can last into an update.
  StateDict before = amid_update ? digests_of(model.read()) : StateDict();
  return {
      this, [own = std::move(own), before = std::move(before), model = std::move(model), inner = std::move(inner),
             &log](StandIn* self) mutable {
        inner.reset();
        if (!before.empty() && before != digests_of(model.read()) && !std::exchange(self->warned_of_update_, true)) {
          log.warn(
              "the weights changed within an evaluation_scope(), whose end undoes that; release it before the update");
        }
        model.load(own);
        self->is_in_ = false;
      }};
}

TENTER_COLD_BODY StateDict StandIn::weights(std::int64_t step, std::string_view who, Log& log) {
  StateDict others = is_waiting() ? source_(false) : StateDict();
  if (!others.empty() && evaluated_at_ != step && !std::exchange(warned_of_score_, true)) {
    log.warn(
        "{} keeps the weights of {} for step {}, but they were not evaluated there; compute its metric while "
        "holding evaluation_scope(), or with an evaluator",
        who, owner_, step);
  }
  return others;
}

#endif

}  // namespace tenter::detail
