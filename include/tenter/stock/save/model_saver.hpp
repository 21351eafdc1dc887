// Checkpoints as a callback: one for each trigger, which is each epoch unless a period says otherwise.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

#include "tenter/stock/periodic.hpp"
#include "tenter/stock/save/detail/checkpointer.hpp"

namespace tenter {

struct ModelSaverOptions {
  std::filesystem::path logdir{};
  Every every{.epochs = 1};
  /// How many of the newest checkpoints stay; 0 keeps all.
  std::int64_t keep = 10;
  /// Training waits only for a copy of the state, which a thread then writes.
  bool background = false;
};

/// The files, and the resume from them, are those of `CheckpointSaverHook`. It also saves at the end and on preemption.
template <class B = Graph>
class ModelSaver : public TriggeredCallback<B> {
 public:
  using Options = ModelSaverOptions;
  explicit ModelSaver(const Options& options)
      : TriggeredCallback<B>(options.every, "ModelSaver"),
        files_("ModelSaver", options.logdir, options.keep, options.background) {}

  void declare(Declarations& declarations) override {
    declarations.role(Role::saver);
    declarations.nothing_else(*this);
  }
  Stage stage() const override { return Stage::decide; }
  bool chief_only() const override { return false; }
  bool needs_steps() const override { return true; }
  void kept_state(State& state) override {
    TriggeredCallback<B>::kept_state(state);
    files_.mark_settings(state);
  }

  void setup_graph() override {
    TriggeredCallback<B>::setup_graph();
    files_.open(this->context());
  }
  std::optional<StateDict> restore(SessionRunContext<B>&) override { return files_.restore(); }
  void before_train() override {
    TriggeredCallback<B>::before_train();
    files_.join();
    files_.start(this->context());
  }
  void write(SessionRunContext<B>&, std::span<const MetricRecord>) override { files_.note_records(); }
  void end(SessionRunContext<B>& context) override { files_.request_last_save(context); }
  void suspend(SessionRunContext<B>& context) override { files_.request_last_save(context); }

  void save(SessionRunContext<B>& context, const StateDict& snapshot) override {
    files_.join();
    if (files_.may_save(context, snapshot) && !files_.is_saved(context.step(), snapshot))
      files_.save(context, snapshot);
  }
  void cleanup(const Outcome&) override { files_.close(); }

 private:
  void tick(SessionRunContext<B>& context) override { context.request_save(); }

  detail::Checkpointer files_;
};

}  // namespace tenter
