#include "tenter/stock/print/progress_bar.hpp"

#include <algorithm>
#include <cstdio>
#include <forward_list>

#include "support/either_host.hpp"
#include "support/snapshot_keeper.hpp"
#include "support/temp_dir.hpp"
#include "tenter/stock/stop/stop_at_step_hook.hpp"

namespace progress_bar_test {
using namespace tenter;
using namespace support;

struct Terminal : CapturedLog {
  int columns() const override { return 80; }
  void set_status(std::string_view line) override { statuses.emplace_back(line); }
  Strings statuses;
};

/// A rig on a terminal, whose steps take a second.
template <class B>
struct SlowRig : Rig<B> {
  SlowRig() {
    this->log = terminal;
    this->during_train = [this] { this->clock->advance(Seconds(1)); };
  }
  std::shared_ptr<Terminal> terminal = std::make_shared<Terminal>();
};

BACKEND_TEST("the bar shows the rate, the time left and live values, and ends as a line that stays", "") {
  SlowRig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 2));
  trainer.template add<ProgressBar>({.names = {"counted:0"}});
  trainer.train();
  CHECK(rig.terminal->statuses ==
        Strings{"epoch 1/1  [                              ]    0% 0/2",
                "epoch 1/1  [=========>          ]   50% 1/2  1.0 steps/s  1.0s left  counted=7",
                "epoch 1/1  [====================]  100% 2/2  1.0 steps/s  0.0s left  counted=7", ""});
  CHECK(rig.log->text() == "epoch 1/1  [====================]  100% 2/2  1.0 steps/s  in 2.0s  counted=7\n");
}

BACKEND_TEST("a stop at 89% of an epoch ends the bar's line, and then gives its reason", "") {
  SlowRig<TestType> rig;
  const Played played = play<TestType>(rig, Under::trainer, 100, [](auto& host) {
    host.add(ProgressBar<TestType>());
    host.add(Recorder<TestType>([](const std::string&, auto& context) {
      if (context.step() == 89) context.request_stop("enough");
    }));
  });
  CHECK(rig.terminal->statuses.back().empty());
  CHECK_THAT(rig.log->text(),
             has("89%  89/100  1.0 steps/s  in 1:29\nstopped at step 89 (requested) by Recorder: enough\n"));
  CHECK(played.outcome.why == "enough");
}

BACKEND_TEST("an error ends the bar's line too", "") {
  SlowRig<TestType> rig;
  rig.during_train = [&] {
    if (rig.weight() == 3) throw std::runtime_error("broken");
  };
  const auto add = [](Host<TestType>& host) { host.add(ProgressBar<TestType>()); };
  CHECK_THROWS_WITH(play<TestType>(rig, Under::trainer, 4, add), "broken");
  CHECK(rig.terminal->statuses.back().empty());
  CHECK_THAT(rig.log->text(), has("75% 3/4"));
}

BACKEND_TEST("a bare session's bar runs to its step limit, or just counts", "") {
  SlowRig<TestType> rig;
  play<TestType>(rig, Under::session, 99, [](auto& host) {
    host.add(ProgressBar<TestType>());
    host.add(StopAtStepHook<TestType>({.last_step = 4}));
  });
  CHECK_THAT(rig.terminal->statuses.front(), has("25% 1/4  1.0 steps/s  3.0s left"));
  play<TestType>(rig, Under::session, 3, [](auto& host) { host.add(ProgressBar<TestType>()); });
  CHECK_THAT(rig.log->text(), has("\nstep 3  1.0 steps/s  in 3.0s\n"));
}

BACKEND_TEST("a resumed epoch's bar goes on where it was, with the rate of the new steps", "") {
  SlowRig<TestType> rig;
  std::vector<StateDict> snapshots;
  for (const std::int64_t last : {6, 10}) {
    rig.terminal->statuses.clear();
    play<TestType>(rig, Under::trainer, 10, [&](auto& host) {
      host.add(ProgressBar<TestType>());
      host.add(StopAtStepHook<TestType>({.last_step = last}));
      host.add(SnapshotKeeper<TestType>(snapshots, 0));
    });
  }
  CHECK_THAT(rig.terminal->statuses.front(), has("70%  7/10  1.0 steps/s  3.0s left"));
}

TEST_CASE("the bar counts steps until the user's own loop has shown its length") {
  SlowRig<Loop<>> rig;
  Trainer trainer(rig.backend, rig.epochs(2, std::nullopt));
  trainer.add<ProgressBar>({.names = {"net/loss"}});
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for (const double loss : trainer.steps(std::forward_list<double>{0.5, 0.25})) {
      rig.clock->advance(Seconds(2));
      trainer.publish("net/loss", loss);
    }
  }
  trainer.close();
  CHECK(rig.terminal->statuses.at(1) == "epoch 1/2  step 1  2.0 s/step  2.0s  loss=0.5");
  CHECK_THAT(rig.terminal->statuses.at(5), has("50% 1/2  2.0 s/step  2.0s left  loss=0.5"));
}

BACKEND_TEST("the bar fetches only when a refresh is due, and only on the chief", "[promise1]") {
  SlowRig<TestType> rig;
  const auto add = [](Host<TestType>& host) {
    host.add(ProgressBar<TestType>({.names = {"counted"}, .refresh_interval = Seconds(10)}));
  };
  play<TestType>(rig, Under::trainer, 25, add);
  CHECK(rig.evaluations == 4);  // steps 1, 11 and 21, and the last

  SlowRig<TestType> worker;
  TrainerOptions options = worker.epochs(1, 3);
  options.session.is_chief = false;
  Trainer trainer(worker.backend, "train", options);
  add(trainer);
  trainer.train();
  CHECK(worker.evaluations == 0);
  CHECK(worker.terminal->statuses.empty());
  CHECK(worker.log->text().empty());
}

TEST_CASE("piped progress is plain lines, bounded by time, with a closing summary") {
  const std::int64_t epochs = GENERATE(1, 10000);
  const TempDir folder;
  Rig<Loop<>> rig;
  rig.during_train = [&] { rig.clock->advance(Seconds(1.0 / 256)); };
  std::FILE* file = std::fopen((folder / "out").c_str(), "w");
  REQUIRE(file != nullptr);
  TrainerOptions options = rig.epochs(epochs, 10000 / epochs);
  options.session.log = std::make_shared<ConsoleLog>(file);
  Trainer trainer(rig.backend, "train", options);
  trainer.add<ProgressBar>({.names = {"w"}});
  trainer.train();
  std::fclose(file);

  const std::string text = read_file(folder / "out");
  CHECK(text.find_first_of("\r\033") == std::string::npos);
  const auto lines = std::count(text.begin(), text.end(), '\n');
  if (epochs == 1) {
    CHECK(lines == 4);
    CHECK(text.ends_with("epoch 1/1  100% 10000/10000  256 steps/s  in 39.1s  w=1e+04\n"));
  } else {
    CHECK(lines <= 20 + 40 + 1);
    CHECK(text.ends_with("epoch 10000/10000  100% 1/1  256 steps/s  in 0.0s  w=1e+04\n"));
  }
}

TEST_CASE("a progress line fits any width, and is cut between characters") {
  CHECK(detail::text_width("損失=é") == 6);
  CHECK(detail::text_width("a 🔥") == 4);
  CHECK(detail::text_width("") == 0);
  CHECK(detail::cut_to_width("ab\xE6\x90", 2) == "ab");
  CHECK(detail::cut_to_width("a損失", 4) == "a損");
  CHECK(detail::printable("a\n\033b") == "a??b");

  const detail::Progress progress{.title = "epoch 3/12",
                                  .done = 210,
                                  .total = 469,
                                  .timed = 210,
                                  .elapsed = Seconds(4000),
                                  .values = {"損失=0.25", "accuracy=0.9"}};
  for (int columns = 1; columns < 140; ++columns) {
    CHECK(detail::text_width(detail::progress_line(progress, columns)) < columns);
  }
  CHECK(detail::progress_line(progress, 0) ==
        "epoch 3/12   44% 210/469  19.0 s/step  1:22:13 left  損失=0.25  accuracy=0.9");
  CHECK(detail::progress_line(progress, 52) == "epoch 3/12  210/469  1:22:13 left  損失=0.25");
  CHECK(detail::progress_line(progress, 14) == "210/469");
  const detail::Progress usual{"epoch 3/12", 210, 469, 210, Seconds(0.5), false, {"loss=0.3871", "accuracy=0.9113"}};
  CHECK(detail::progress_line(usual, 80) ==
        "epoch 3/12  [=>   ]  210/469  420/s  0.6s left  loss=0.3871  accuracy=0.9113");
}

TEST_CASE("where passes accumulate, the bar counts batches and gives the step too") {
  Rig<Loop<>> rig;
  Trainer trainer(rig.backend, rig.epochs(1, 8));
  trainer.add<ProgressBar>({});
  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    for ([[maybe_unused]] const int batch : trainer.steps(std::vector<int>(8))) {
      rig.clock->advance(Seconds(0.5));
      if (trainer.local_step() % 4 != 3) trainer.hold_step();
    }
  }
  trainer.close();
  CHECK_THAT(rig.log->text(), has("8/8 batches, step 2  2.0 batches/s"));
}

}  // namespace progress_bar_test
