// Checkpoints as a callback: one for each trigger, which is each epoch unless a period says otherwise.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include "tenter/core/adapters/hook_to_callback.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"

namespace tenter {

struct ModelSaverOptions {
  std::filesystem::path logdir{};
  Every every{.epochs = 1};
  /// How many of the newest checkpoints stay, besides milestones; 0 makes each one a milestone. If empty, 10 stay, and
  /// so does the one with the lowest mean loss, so that a run which blows up can go back.
  std::optional<std::int64_t> keep{};
  /// Training waits only for a copy of the state, which a thread then writes.
  bool background = false;
  /// Milestones: these checkpoints are saved too, and no launch or saver ever prunes them.
  Every keep_every{};
};

/// A `CheckpointSaverHook` that makes no save before the first step.
template <class B = Graph>
class ModelSaver : public HookToCallback<B> {
 public:
  using Options = ModelSaverOptions;

  explicit ModelSaver(const Options& options)
      : HookToCallback<B>(CheckpointSaverHook<B>({.logdir = options.logdir,
                                                  .every = options.every,
                                                  .keep = options.keep,
                                                  .background = options.background,
                                                  .keep_every = options.keep_every},
                                                 {.name = "ModelSaver", .keep = {10}, .saves_fresh_start = false})) {}

  std::string name() const override { return detail::type_name(typeid(*this)); }
  std::string state_key() const override { return name(); }
  void declare(Declarations& declarations) override {
    declarations.role(Role::saver);
    declarations.nothing_else(*this);
  }
};

}  // namespace tenter
