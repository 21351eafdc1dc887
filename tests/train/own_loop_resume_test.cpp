// The user's own loop over stops, preemptions and roll-backs.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "train/own_loop_helpers.hpp"

namespace own_loop_test {

enum class Source { seekable, sized, unsized, limited };

/// Shuffling, augmenting and training all draw from one generator, and the code around the inner loop changes state.
struct Job : support::Surroundings {
  static constexpr int length = 4;
  static constexpr int last_step = 3 * length;

  /// Evaluates after each step and each epoch.
  struct Evaluator : SessionRunHook<Loop<>> {
    explicit Evaluator(Job& job) : job(job) {}
    void after_step(Context& context) override { evaluate(context, "step"); }
    void trigger_epoch(Context& context) override { evaluate(context, "epoch"); }
    void evaluate(Context& context, const std::string& when) {
      const auto scope = context.evaluation_scope();
      job.generator.discard(5);
      job.at(when, context.step());
      context.check_preemption();
      job.history.push_back(job.w);
    }
    Job& job;
  };

  Job(Source source, Snapshots& snapshots, std::int64_t period)
      : source(source), trainer(loop, epochs(3, source == Source::limited ? std::optional(length) : std::nullopt)) {
    std::iota(order.begin(), order.end(), 0);
    track(loop, "w", w);
    track(loop, "rate", rate);
    track(loop, "history", history);
    track(loop, "generator", generator);
    track(loop, "order", order, StateScope::random);
    trainer.add(Keeper(snapshots, period));
  }

  Outcome run(bool evaluate = true) {
    if (evaluate) trainer.add(Evaluator(*this));
    for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
      rate += static_cast<double>(generator() % 7);
      std::shuffle(order.begin(), order.end(), generator);
      at("above", trainer.step());
      Stream loader{[this, i = 0]() mutable {
        at("pull", trainer.step());
        return i < length ? std::optional(order[i++] + static_cast<int>(generator() % 100)) : std::nullopt;
      }};
      if (source == Source::seekable) train(order);
      if (source == Source::sized) train(SizedStream{loader, length});
      if (source == Source::unsized || source == Source::limited) train(loader);
      rate *= 0.5;
      w += static_cast<double>(generator() % 5);
      at("below", trainer.step());
    }
    return trainer.close();
  }

  void train(auto&& range) {
    for (const int item : trainer.steps(range)) {
      w = 0.9 * w + rate * item + static_cast<double>(generator() % 3);
      history.push_back(item);
      at("body", trainer.step() + 1);
    }
  }

  Source source;
  std::function<void(const std::string& place, std::int64_t step)> at = [](auto&&...) {};
  double w = 0;
  double rate = 1;
  std::vector<double> history;
  std::vector<int> order = std::vector<int>(length);
  std::minstd_rand generator;
  Loop<> loop;
  Trainer<Loop<>> trainer;
};

Source any_source() { return GENERATE(Source::seekable, Source::sized, Source::unsized, Source::limited); }

Snapshots unbroken(Source source, std::int64_t period = 0) {
  Snapshots snapshots;
  REQUIRE(Job(source, snapshots, period).run().step == Job::last_step);
  return snapshots;
}

TEST_CASE("the user's own loop resumes exactly from the snapshot of any step", "[promise7]") {
  const Source source = any_source();
  const Snapshots all = unbroken(source, 1);
  REQUIRE(all.size() == Job::last_step + 1);
  for (auto kept = all.begin() + 1; kept != all.end(); ++kept) {
    Snapshots snapshots(all.begin(), kept);
    Job(source, snapshots, 1).run();
    CHECK(snapshots == all);
  }
}

TEST_CASE("the user's own loop resumes exactly after a stop or a preemption anywhere", "[promise7]") {
  const Source source = any_source();
  const bool preempt = GENERATE(true, false);
  const std::string place = GENERATE("above", "pull", "body", "step", "below", "epoch");
  const StateDict expected = unbroken(source).back();
  for (int k = 0; k <= 2 * Job::length; ++k) {
    CAPTURE(source, preempt, place, k);
    Snapshots snapshots;
    Job first(source, snapshots, 0);
    bool asked = false;
    first.at = [&](const std::string& where, std::int64_t step) {
      if (where != place || step != k) return;
      asked = true;
      preempt ? first.trainer.stop_handle().preempt() : first.trainer.stop_handle().request_stop();
    };
    const Outcome outcome = first.run();
    if (!asked) continue;
    CHECK(outcome.reason == (preempt ? Reason::preempted : Reason::requested));
    // Fetching a batch is part of its step.
    CHECK((outcome.step == k || (place == "pull" && outcome.step == k + 1)));
    Job(source, snapshots, 0).run();
    CHECK(snapshots.back() == expected);
  }
}

TEST_CASE("preemption on an epoch's last step puts its evaluation off until the resume") {
  Bench bench(2);
  int evaluations = 0;
  bench.on = [&](const std::string& event, Context& context) {
    if (event == "after_run" && context.step() == 3) context.stop_handle().preempt();
    if (event == "trigger_epoch") context.check_preemption(), ++evaluations;
  };
  SECTION("sized") {
    bench.sum([] { return three; });
  }
  SECTION("unsized") {
    bench.sum([] { return count_to(3); });
  }
  CHECK(bench.trainer.outcome().exit_code() == 75);
  CHECK(evaluations == 0);
}

TEST_CASE("a stop that a resumed event decides on the last step still closes the epoch") {
  Snapshots snapshots;
  for (const bool resumed : {false, true}) {
    Bench bench(2);
    bench.trainer.add(Keeper(snapshots, 0));
    bench.on = [&](const std::string& event, Context& context) {
      if (event != "after_step" || context.step() != 3) return;
      if (!resumed) context.stop_handle().preempt();
      context.check_preemption();
      context.request_stop();
    };
    CHECK(bench.sum([] { return three; }).step == 3);
    CHECK(bench.recorder.count("trigger_epoch") == (resumed ? 1 : 0));
  }
}

TEST_CASE("a roll-back from any step takes the user's own loop back to its checkpoint") {
  const Source source = any_source();
  const StateDict expected = unbroken(source).back();
  for (int k = 4; k <= Job::last_step; ++k) {
    CAPTURE(source, k);
    Snapshots snapshots;
    Job job(source, snapshots, 3);
    bool spoilt = false;
    job.trainer.add(Recorder([&](const std::string& event, Context& context) {
      if (event != "after_run" || context.step() != k || std::exchange(spoilt, true)) return;
      job.w = -1e9;
      context.request_rollback();
    }));
    CHECK(job.run().step == Job::last_step);
    CHECK(snapshots.back() == expected);
  }
}

TEST_CASE("evaluating and saving leave the user's own loop as it would be without them", "[promise5]") {
  const Source source = any_source();
  Snapshots many;
  Snapshots one;
  Job watched(source, many, 1);
  Job alone(source, one, 0);
  watched.run();
  alone.run(false);
  CHECK(watched.w == alone.w);
  CHECK(watched.generator == alone.generator);
}

/// Counts the elements that are stepped over one by one.
struct Seekable {
  struct Iterator {
    int operator*() const { return static_cast<int>(index); }
    void operator++() { ++index, ++*moves; }
    void operator+=(std::int64_t count) { index += count; }
    bool operator==(const Iterator&) const = default;
    std::int64_t index;
    int* moves;
  };
  Iterator begin() const { return {0, moves}; }
  Iterator end() const { return {size(), moves}; }
  std::int64_t size() const { return 100'002; }
  int* moves;
};

Snapshots stopped_at(std::int64_t step, const auto& make_range) {
  Bench bench(1);
  bench.trainer.add(Keeper(bench.snapshots, 0));
  bench.on = [&](const std::string&, Context& context) {
    if (context.step() == step) context.request_stop();
  };
  bench.sum(make_range);
  return bench.snapshots;
}

TEST_CASE("a resumed range seeks if it can, and otherwise says that it is replaying") {
  int moves = 0;
  Bench bench(1);
  bench.trainer.add(Keeper(bench.snapshots, 0));
  SECTION("it can") {
    const auto seekable = [&] { return Seekable{&moves}; };
    bench.snapshots = stopped_at(1, seekable);
    bench.snapshots.back().at("tenter/position/local_step") = 99'999;
    bench.sum(seekable);
    CHECK(bench.w == 100'000 + 100'001);
    CHECK(moves == 3);
    CHECK(bench.log->text().empty());
  }
  SECTION("it cannot") {
    bench.snapshots = stopped_at(2, [] { return count_to(3); });
    bench.sum([] { return count_to(3); });
    CHECK(bench.w == 6);
    CHECK(bench.log->text() == "replaying 2 batches to resume epoch 1\n");
  }
}

TEST_CASE("preemption cuts a replay short and loses nothing") {
  Bench bench(1);
  bench.trainer.add(Keeper(bench.snapshots, 0));
  bench.snapshots = stopped_at(20, [] { return count_to(30); });
  int pulled = 0;
  const Outcome outcome =
      bench.sum([&] { return Stream{[&] { return bench.trainer.stop_handle().preempt(), std::optional(++pulled); }}; });
  CHECK(outcome.reason == Reason::preempted);
  CHECK(pulled <= 2);
  CHECK(bench.snapshots.at(1) == bench.snapshots.at(0));
}

TEST_CASE("resuming an epoch on a range of another length is an error") {
  Bench bench(1);
  bench.trainer.add(Keeper(bench.snapshots, 0));
  bench.snapshots = stopped_at(2, [] { return three; });
  SECTION("sized") {
    CHECK_ERROR(bench.sum([] { return std::vector<int>(4); }), ValueError, "3 steps an epoch, but this run has 4");
  }
  SECTION("unsized") {
    CHECK_ERROR(bench.sum([] { return count_to(1); }), ValueError, "2 steps into epoch 1, but the range ends after 1");
  }
  CHECK(bench.snapshots.size() == 1);
}

}  // namespace own_loop_test
