#include "support/scores.hpp"
#include "tenter/defaults.hpp"
#include "tenter/stock/save/model_saver.hpp"

namespace pruning_test {
using namespace tenter;
using namespace support;
using B = Loop<>;
using Steps = std::vector<std::int64_t>;

/// Epochs of one step.
struct Launch : Rig<B> {
  explicit Launch(std::int64_t max_epoch) : trainer(backend, "train", epochs(max_epoch, 1)) {}
  Steps train(const TempDir& dir, DefaultsOptions options = {}) {
    options.logdir = dir.path();
    options.quiet = true;
    add_defaults(trainer, options);
    trainer.train();
    CHECK_THAT(log->text(), !has("warning"));
    return saved_steps(dir);
  }
  Trainer<B> trainer;
};

TEST_CASE("milestones are saved, and outlast a launch that does not ask for them", "[threads]") {
  const TempDir dir;
  const Every keep_every = GENERATE(Every{.steps = 3}, Every{.epochs = 3});
  const bool background = GENERATE(false, true);
  CHECK(Launch(7).train(
            dir, {.checkpoint_every = {.steps = 2}, .keep = 1, .background = background, .keep_every = keep_every}) ==
        Steps{3, 6, 7});
  CHECK(Launch(10).train(dir, {.keep = 2}) == Steps{3, 6, 9, 10});
}

TEST_CASE("a ModelSaver keeps milestones too") {
  const TempDir dir;
  Launch launch(7);
  launch.trainer.add<ModelSaver>({.logdir = dir.path(), .keep = 1, .keep_every = {.epochs = 3}});
  CHECK(launch.train(dir) == Steps{3, 6, 7});
}

TEST_CASE("what one launch saved under keep = 0, no later launch prunes") {
  const TempDir dir;
  Launch(2).train(dir, {.keep = 0});
  if (GENERATE(false, true)) {
    // Without a label, as releases wrote them.
    for (const auto& file : list_checkpoints(dir.path()))
      detail::write_checkpoint(file.path, read_checkpoint(file.path));
  }
  CHECK(Launch(9).train(dir) == Steps{0, 1, 2, 7, 8, 9});
}

TEST_CASE("savers in one folder each keep their own checkpoints", "[threads]") {
  const TempDir dir;
  const std::int64_t keep = GENERATE(0, 3);
  Launch launch(14);
  add_defaults(launch.trainer, {.logdir = dir.path(), .background = GENERATE(false, true), .quiet = true});
  launch.trainer.add<ModelSaver>({.logdir = dir / ".", .every = {.epochs = 4}, .keep = keep});
  launch.trainer.train();
  CHECK(saved_steps(dir) == (keep == 0 ? Steps{4, 8, 12, 13, 14} : Steps{8, 12, 13, 14}));
  CHECK_THAT(launch.log->text(), !has("warning"));
}

TEST_CASE("without a keep, the checkpoint with the lowest mean loss stays, also across launches") {
  const TempDir dir;
  const std::string tag = GENERATE("loss", "train/loss");
  const auto train = [&](std::int64_t max_epoch, std::optional<std::int64_t> keep) {
    Launch launch(max_epoch);
    launch.trainer.add(scores<B>("accuracy", {0, 0, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9}));
    // The lowest reading is in step 5, and the lowest mean in steps 3 and 4.
    launch.trainer.add(scores<B>(tag, {9, 8, 2, 3, 1, 7, 1e9, 1e9, 1e9, 1e9, 1e9, 1e9, 1e9, 1e9}));
    return launch.train(dir, {.checkpoint_every = {.steps = 2}, .keep = keep});
  };
  CHECK(train(6, std::nullopt) == Steps{2, 4, 6});
  CHECK(train(12, std::nullopt) == Steps{4, 8, 10, 12});
  CHECK(SafetensorsReader(dir / "checkpoints/step-4.safetensors").metadata().at("tenter.mean_loss") == "2.5");
  CHECK(train(14, 3) == Steps{10, 12, 14});
}

TEST_CASE("the loss is the tag of that name, or else the one that the run has followed") {
  const std::vector<MetricRecord> records{
      {.tag = "val/loss", .value = 1}, {.tag = "train/loss", .value = 2}, {.tag = "loss", .value = 3}};
  const auto mean_of = [&](std::size_t count, const std::string& preferred) {
    detail::MeanLoss loss;
    loss.prefer(preferred);
    loss.add(std::span(records).first(count));
    return loss.mean().value_or(0);
  };
  CHECK(mean_of(2, "") == 1);
  CHECK(mean_of(2, "train/loss") == 2);
  CHECK(mean_of(3, "train/loss") == 3);
}

}  // namespace pruning_test
