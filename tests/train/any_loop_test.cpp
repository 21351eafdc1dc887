// Loops of other shapes: data collected above the inner loop, a library's callback, and an input that feeds the body.
#include <cstdlib>
#include <numeric>
#include <random>

#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace any_loop_test {
using namespace tenter;
using namespace support;

struct Program : Surroundings {
  Program(const TempDir& dir, TrainerOptions given, std::int64_t preempt_at)
      : trainer(loop, with_session(std::move(given))) {
    track(loop, "w", w, StateScope::weights);
    trainer.add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 1000}, .keep = 1});
    trainer.add(after_step<Loop<>>(preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
  }
  TrainerOptions with_session(TrainerOptions given) const {
    given.session = options();
    return given;
  }

  double w = 0;
  Loop<> loop;
  Trainer<Loop<>> trainer;
};

TEST_CASE("the code above the inner loop sees the weights that it first saw, in a small model or a large",
          "[promise7]") {
  const std::size_t ballast_size = GENERATE(1, 17U << 20U);
  const auto launch = [&](const TempDir& dir, std::int64_t preempt_at) {
    Program program(dir, {.max_epoch = 2}, preempt_at);
    std::vector<std::uint8_t> ballast(ballast_size);
    track(program.loop, "ballast", std::span(ballast), StateScope::all);
    for ([[maybe_unused]] const auto epoch : program.trainer.epochs()) {
      const double w = program.w;
      for (const double target : program.trainer.steps(std::vector{w + 1, w + 2, w + 3, w + 4}))
        program.w += (target - program.w) / 2;
    }
    program.trainer.close();
    CHECK_THAT(program.log->text(), !has("warning"));
    return program.w;
  };
  const TempDir broken;
  for (const std::int64_t step : {2, 5, 6}) launch(broken, step);
  CHECK(saved_steps(broken).size() == (ballast_size == 1 ? 1 : 2));
  CHECK(launch(broken, -1) == 6.125);
  CHECK(saved_steps(broken).size() == 1);
}

TEST_CASE("an epoch whose order is not tracked starts again, once, and the log says so", "[promise7]") {
  const TempDir dir;
  std::mt19937 random(1);
  const auto launch = [&](std::int64_t preempt_at) {
    Program program(dir, {.max_epoch = 1}, preempt_at);
    std::vector<int> order(12);
    std::iota(order.begin(), order.end(), 1);
    for ([[maybe_unused]] const auto epoch : program.trainer.epochs()) {
      std::shuffle(order.begin(), order.end(), random);
      for (const int example : program.trainer.steps(order)) program.w += example;
    }
    program.trainer.close();
    return std::pair(program.w, program.log->text());
  };
  launch(5);
  SECTION("each example counts once") {
    const auto [w, log] = launch(-1);
    CHECK(w == 78);
    CHECK_THAT(log, has("the resume is not exact") && has("starts again"));
  }
  SECTION("a second break lets it go on") {
    launch(8);
    CHECK_THAT(launch(-1).second, has("repeats or misses"));
    CHECK(saved_steps(dir).back() == 17);
  }
}

TEST_CASE("a library's callback makes the steps, and the library may end by itself", "[promise7]") {
  const TempDir dir;
  const auto launch = [&](std::int64_t preempt_at, double goal) {
    Program program(dir, {.max_steps = 9}, preempt_at);
    for (bool goes_on = program.trainer.start(); goes_on && program.w < goal; goes_on = program.trainer.step_done())
      program.w += 1;
    return fmt::format("{}, w = {}", to_string(program.trainer.close().reason),
                       program.w + 100.0 * static_cast<double>(program.loop.step()));
  };
  CHECK(launch(3, 99) == "preempted, w = 303");
  CHECK(launch(-1, 5) == "finished, w = 505");
  CHECK(launch(-1, 99) == "finished, w = 909");
  CHECK(launch(-1, 99) == "finished, w = 909");
  CHECK_ERROR(Program(dir, {}, -1).trainer.step_done(), StateError, "start()");
}

TEST_CASE("a threaded loader feeds the user's own loop, by epochs or by steps, and resumes", "[promise7][threads]") {
  const bool by_epochs = GENERATE(false, true);
  const auto launch = [&](const TempDir& dir, std::int64_t preempt_at) {
    Program program(dir, by_epochs ? TrainerOptions{.max_epoch = 3} : TrainerOptions{.max_steps = 9}, preempt_at);
    const auto x = program.loop.input("x");
    const auto augmented = [](ExampleRequest request) { return Example{{"x", request.random.uniform()}}; };
    program.trainer.add<Loader>({.example = augmented, .examples = 6, .size = 2, .shuffle = true, .threads = 2});
    const auto make_steps = [&] {
      for ([[maybe_unused]] const auto step : program.trainer.steps())
        program.w = 2 * program.w + program.loop.value(x).at(1);
    };
    if (by_epochs) {
      for ([[maybe_unused]] const auto epoch : program.trainer.epochs()) make_steps();
    } else {
      make_steps();
    }
    return std::pair(program.trainer.close().step, program.w);
  };
  const TempDir whole;
  const TempDir broken;
  launch(broken, 4);
  const auto expected = launch(whole, -1);
  CHECK(expected.first == 9);
  CHECK(launch(broken, -1) == expected);
}

#ifdef __GLIBC__
TEST_CASE("rand() resumes, and an evaluation does not move it", "[promise7]") {
  const auto launch = [&](const TempDir& dir, std::int64_t preempt_at) {
    std::srand(1);
    Program program(dir, {.max_steps = 6}, preempt_at);
    if (preempt_at > 0)
      program.trainer.add<PeriodicEvalHook>({.function = [] { std::srand(5); }, .every = {.steps = 1}});
    for ([[maybe_unused]] const auto step : program.trainer.steps()) program.w += Eigen::Vector2d::Random().sum();
    program.trainer.close();
    return program.w;
  };
  const TempDir whole;
  const TempDir broken;
  launch(broken, 3);
  CHECK(launch(broken, -1) == launch(whole, -1));
}
#endif

TEST_CASE("a loop that tracks nothing cannot be resumed", "[promise12]") {
  const TempDir dir;
  const auto launch = [&] {
    Loop loop;
    Trainer trainer(loop, loop.update("train", [] {}), {.session = Surroundings().options(), .max_steps = 2});
    trainer.add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 1}});
    return trainer.train();
  };
  CHECK(launch().ok());
  CHECK_ERROR(launch(), StateError, "tracks nothing");
}

TEST_CASE("a queue drops what it has trained on if its producer starts over, and nothing else", "[promise7]") {
  const TempDir dir;
  const int first_again = GENERATE(1, 4);
  for (const std::int64_t steps : {3, 5}) {
    Rig<Graph> rig;
    Trainer trainer(rig.backend, "train_x", {.session = rig.options(), .max_steps = steps});
    const auto& queue = trainer.add(InputQueue({.capacity = 9}));
    for (int x = steps == 3 ? 1 : first_again; x < 9; ++x) queue.push({{"x", static_cast<double>(x)}});
    trainer.add(CheckpointSaverHook({.logdir = dir.path(), .every = {.steps = 9}}));
    trainer.train();
    CHECK(rig.weight() == (steps == 3 ? 6 : 15));
  }
}

}  // namespace any_loop_test
