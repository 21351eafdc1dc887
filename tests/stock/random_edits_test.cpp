// Edits one thing between two launches of a random program. It is refused and nothing changes, or it takes effect
// there.
#include <random>

#include "support/fit.hpp"

namespace random_edits_test {
using namespace tenter;
using namespace support;

struct Edit {
  const char* name;
  std::function<void(Recipe&)> make;
  /// For an edit that must be accepted: makes an unbroken run of the first recipe take the same change at a step.
  std::function<void(Fit&)> at_step{};
  bool must_be_accepted = true;
};

const std::vector<Edit>& edits() {
  static const std::vector<Edit> all{
      {"rate", [](Recipe& it) { it.rate /= 2; },
       [](Fit& fit) { fit.graph.set_parameter("learning_rate", fit.graph.parameter("learning_rate") / 2); }},
      {"class weight", [](Recipe& it) { it.class_weight = 0.5; },
       [](Fit& fit) { fit.graph.set_value(fit.class_weights, Tensor::of<double>({1}, {0.5})); }},
      {"limit", [](Recipe& it) { it.epochs += 2; }},
      {"patience", [](Recipe& it) { it.patience += 1; }},
      {"summary period", [](Recipe& it) { it.summary_period += 1; }},
      {"checkpoint period", [](Recipe& it) { it.checkpoint_period += 2; }},
      {"metrics", [](Recipe& it) { it.has_extra_metric = !it.has_extra_metric; }},
      {"seed", [](Recipe& it) { it.seed += 1; }, {}, false},
      {"order", [](Recipe& it) { it.order += 1; }, {}, false},
      {"data", [](Recipe& it) { it.slope += 1e-6; }, {}, false},
      {"held-out data", [](Recipe& it) { it.held_out_slope += 1; }, {}, false},
      {"rows", [](Recipe& it) { it.rows += 1; }, {}, false},
      {"batch", [](Recipe& it) { it.batch += 1; }, {}, false},
      {"width", [](Recipe& it) { it.width += 1; }, {}, false},
      {"activation", [](Recipe& it) { it.has_tanh = !it.has_tanh; }, {}, false},
      {"loss", [](Recipe& it) { it.has_abs_loss = !it.has_abs_loss; }, {}, false},
      {"dropout", [](Recipe& it) { it.has_dropout = !it.has_dropout; }, {}, false}};
  return all;
}

Recipe random_recipe(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
  return {.seed = random(),
          .order = random(),
          .rows = 12 + below(6),
          .batch = 2 + below(2),
          .width = 2 + below(3),
          .has_tanh = below(2) == 0,
          .has_abs_loss = below(2) == 0,
          .epochs = 2 + below(2),
          .summary_period = 1 + below(4),
          .checkpoint_period = 3 + below(4),
          .has_extra_metric = below(2) == 0,
          .has_adam = below(2) == 0,
          .has_schedule = below(2) == 0,
          .has_dropout = below(2) == 0,
          .accumulate = 1 + below(2),
          .preempt_at = below(4) == 0 ? -1 : 1 + below(3)};
}

TEST_CASE("an edit between launches is refused with the folder untouched, or acts from that step on",
          "[promise10][promise12]") {
  for (std::size_t seed = 0; seed < 4 * edits().size(); ++seed) {
    std::mt19937 random(seed);
    const Recipe first = random_recipe(random);
    const Edit& edit = edits()[seed % edits().size()];
    CAPTURE(seed, edit.name, first.preempt_at);
    Recipe second = first;
    second.preempt_at = -1;
    Recipe reference = second;
    edit.make(second);

    const TempDir broken;
    Fit(first, broken.path()).train();
    const auto files_before = files_in(broken);
    Fit relaunch(second, broken.path());
    message_of<ValueError>([&] { relaunch.train(); });
    const bool is_unfinished = first.preempt_at > 0;
    if (!relaunch.trainer->outcome().ok()) {
      CAPTURE(relaunch.trainer->outcome().why);
      CHECK_FALSE((edit.must_be_accepted && is_unfinished));
      CHECK((files_in(broken) == files_before));
      continue;
    }
    CHECK(edit.must_be_accepted);
    CHECK((is_unfinished || !edit.at_step));

    const TempDir whole;
    Fit unbroken(edit.at_step ? reference : second, whole.path());
    bool is_made = !edit.at_step;
    unbroken.trainer->add(Recorder<Graph>(
        [&](const std::string& event, auto& context) {
          if (event != "after_step" || context.step() != first.preempt_at || is_made) return;
          is_made = true;
          edit.at_step(unbroken);
        },
        Stage::decide));
    const Tensor expected = unbroken.train();
    for (std::int64_t i = 0; i < expected.size(); ++i)
      CHECK(std::abs(relaunch.weights().at(i) - expected.at(i)) < 1e-12);
  }
}

}  // namespace random_edits_test
