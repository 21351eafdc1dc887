#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "support/faulty_disk.hpp"
#include "support/scores.hpp"
#include "tenter/io/idx.hpp"
#include "tenter/io/weights.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/save/model_saver.hpp"
#include "tenter/stock/stop/signal_hook.hpp"

namespace surroundings_test {
using namespace tenter;
using namespace support;
using B = Loop<>;
namespace fs = std::filesystem;

/// Epochs of two steps, each of which is recorded and flushed, with a checkpoint after each epoch.
struct Launch : Rig<B> {
  Launch(const fs::path& logdir, std::int64_t max_epoch) : trainer(backend, "train", epochs(max_epoch, 2)) {
    trainer.add(Recorder<B>([this](const std::string& event, SessionRunContext<B>& context) {
      if (event != "after_step") return;
      clock->advance(Seconds(1));
      context.metrics().scalar("w", w);
    }));
    trainer.add(CsvSink<B>({.logdir = logdir}));
    trainer.add(TensorBoardSink<B>({.logdir = logdir}));
    trainer.add(ModelSaver<B>({.logdir = logdir}));
  }
  void in_step(int step, const std::function<void()>& action) {
    during_train = [=, this] { w + 1 == step ? action() : void(); };
  }
  Trainer<B> trainer;
};

std::string rows(int first, int last) {
  std::string text = "\xEF\xBB\xBFstep,tag,value\n";
  for (int step = first; step <= last; ++step) text += fmt::format("{0},\"w\",{0}\n", step);
  return text;
}

std::ptrdiff_t count_of(const std::string& part, const std::string& text) {
  std::ptrdiff_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string names_in(const TempDir& dir) {
  std::string names;
  for (const auto& [name, contents] : files_in(dir)) names += name + " ";
  return names;
}

/// As a shell would give it.
int exit_code_of(const std::function<int()>& program) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    for (const int number : {SIGTERM, SIGPIPE}) std::signal(number, SIG_DFL);
    ::_exit(program());
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void kill_in_step(const fs::path& logdir, int step) {
  CHECK(exit_code_of([&] {
          Launch launch(logdir, 100);
          launch.in_step(step, [] { std::raise(SIGKILL); });
          return launch.trainer.train().exit_code();
        }) == 137);
}

void break_standard_output() {
  int ends[2] = {};
  if (::pipe(ends) != 0 || ::dup2(ends[1], STDOUT_FILENO) < 0 || ::close(ends[0]) != 0) ::_exit(99);
}

TEST_CASE("the log outlives its reader, and leaves SIGPIPE as it was", "[promise11]") {
  CHECK(exit_code_of([] {
          break_standard_output();
          ConsoleLog().info("{}", std::string(100'000, 'a'));
          return std::signal(SIGPIPE, SIG_DFL) == SIG_DFL ? 0 : 1;
        }) == 0);
}

TEST_CASE("under a SignalHook, the program's own printing to a broken pipe does not cost the save", "[promise11]") {
  const TempDir dir;
  CHECK(exit_code_of([&] {
          break_standard_output();
          Launch launch(dir.path(), 5);
          launch.trainer.add<SignalHook>();
          launch.in_step(3, [] { std::raise(SIGINT), std::puts("bye"), std::fflush(stdout); });
          const int code = launch.trainer.train().exit_code();
          return std::signal(SIGPIPE, SIG_DFL) == SIG_DFL ? code : 1;
        }) == 75);
  CHECK(saved_steps(dir).back() == 3);
}

TEST_CASE("with standard output closed, nothing that is printed ends up in a file of the run") {
  const TempDir dir;
  exit_code_of([&] {
    ::close(STDOUT_FILENO);
    Launch launch(dir.path(), 1);
    launch.during_train = [] { ConsoleLog().info("stray"); };
    return launch.trainer.train().exit_code();
  });
  CHECK(saved_steps(dir).size() == 1);
  for (const auto& [name, contents] : files_in(dir)) CHECK_THAT(contents, !has("stray"));
}

TEST_CASE("a folder that is removed during the run is made again, with every record", "[promise11]") {
  const TempDir dir;
  const fs::path removed = dir / GENERATE("run/checkpoints", "run", "run/metrics.csv");
  {
    Launch launch(dir / "run", 2);
    launch.in_step(3, [&] { fs::remove_all(removed); });
    CHECK(launch.trainer.train().step == 4);
  }
  CHECK(fs::exists(dir / "run/graph.json"));
  Launch again(dir / "run", 3);
  CHECK(again.trainer.step() == 4);
  again.trainer.train();
  CHECK(read_file(dir / "run/metrics.csv") == rows(1, 6));
  CHECK_THAT(again.log->text(), !has("warning"));
}

TEST_CASE("records go on in a metric file that is edited or replaced, with one warning", "[promise11]") {
  const TempDir dir;
  const bool replace = GENERATE(true, false);
  {
    Launch launch(dir.path(), 2);
    launch.in_step(3, [&] {
      if (replace) fs::remove(dir / "metrics.csv");
      write_file(dir / "metrics.csv", rows(2, 2));
    });
    launch.trainer.train();
    CHECK(count_of("metrics.csv' was changed by another program", launch.log->text()) == 1);
  }
  Launch(dir.path(), 3).trainer.train();
  CHECK(read_file(dir / "metrics.csv") == rows(2, 6));
}

TEST_CASE("kills leave no earlier runs, and no pile of event files") {
  const TempDir dir;
  for (const int step : {2, 2, 2, 4, 4, 6, 8}) kill_in_step(dir.path(), step);
  Launch(dir.path(), 4).trainer.train();
  CHECK(read_file(dir / "metrics.csv") == rows(1, 8));
  CHECK_THAT(names_in(dir), !has("earlier") && !has("unsaved"));
  CHECK(count_of("tfevents", names_in(dir)) == 2);
}

TEST_CASE("the metrics of a killed run whose checkpoints were removed, or of a failed one, are still set aside") {
  const TempDir dir;
  if (GENERATE(true, false)) {
    kill_in_step(dir.path(), 4);
    fs::remove_all(dir / "checkpoints");
  } else {
    Launch failing(dir.path(), 1);
    failing.in_step(2, [] { throw ValueError("a mistake"); });
    CHECK_THROWS(failing.trainer.train());
  }
  Launch(dir.path(), 1).trainer.train();
  CHECK_THAT(read_file(dir / "earlier-1/metrics.csv"), has(rows(1, 1)));
}

TEST_CASE("save_weights clears away what a killed call left") {
  const TempDir dir;
  const Rig<B> rig;
  exit_code_of([&] {
    const FaultyDisk disk([](Call call) { return call == Call::rename ? std::raise(SIGKILL) : 0; });
    return save_weights(rig.backend, dir / "w.safetensors"), 0;
  });
  CHECK_THAT(names_in(dir), has("tenter-tmp"));
  save_weights(rig.backend, dir / "w.safetensors");
  CHECK(names_in(dir) == "w.safetensors ");
}

TEST_CASE("only a lock that another holds keeps a run from starting") {
  const TempDir dir;
  const FaultyDisk disk(always(Call::lock, GENERATE(524, ENOLCK, ENOSYS, EIO, EBADF)));
  CHECK(Launch(dir.path(), 1).trainer.train().step == 2);
}

TEST_CASE("no metric file is locked") {
  const TempDir dir;
  Launch launch(dir.path(), 1);
  int unlocked = 0;
  launch.in_step(2, [&] {
    for (const auto& entry : fs::directory_iterator(dir.path())) {
      const int file = ::open(entry.path().c_str(), O_RDONLY);
      CHECK((::flock(file, LOCK_EX | LOCK_NB) == 0) == (entry.path().filename() != ".lock"));
      ::close(file), ++unlocked;
    }
  });
  launch.trainer.train();
  CHECK(unlocked > 3);
}

TEST_CASE("a forked child that outlives its killed parent does not hold the folder") {
  const TempDir dir;
  int ends[2] = {};
  REQUIRE(::pipe(ends) == 0);
  exit_code_of([&] {
    Launch launch(dir.path(), 2);
    launch.in_step(3, [&] {
      if (::fork() != 0) std::raise(SIGKILL);
      char byte = 0;
      ::close(ends[1]);
      ::_exit(static_cast<int>(::read(ends[0], &byte, 1)));
    });
    return launch.trainer.train().exit_code();
  });
  CHECK_NOTHROW(Launch(dir.path(), 2).trainer.train());
  for (const int end : ends) ::close(end);
}

TEST_CASE("a forked child dies of SIGTERM, and its parent keeps the folder") {
  const TempDir dir;
  const auto original = std::signal(SIGTERM, SIG_DFL);
  Launch launch(dir.path(), 1);
  launch.trainer.add<SignalHook>();
  launch.in_step(2, [&] {
    if (::fork() == 0) ::_exit(std::raise(SIGTERM));
    int status = 0;
    ::wait(&status);
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM));
    const FaultyDisk no_waiting([](Call) { return 0; });
    CHECK_ERROR(Launch(dir.path(), 1).trainer.train(), IoError, "in use by another run");
  });
  CHECK(launch.trainer.train().ok());
  std::signal(SIGTERM, original);
}

TEST_CASE("within a SignalScope, a signal between two trainers preempts the second") {
  const TempDir dir;
  const auto train = [&](const char* name) {
    Launch launch(dir / name, 1);
    launch.trainer.add<SignalHook>();
    return launch.trainer.train();
  };
  {
    const SignalScope signals;
    CHECK(train("a").ok());
    std::raise(SIGTERM);
    CHECK(signals.caught() == SIGTERM);
    const Outcome second = train("b");
    CHECK((second.exit_code() == 75 && second.step == 0));
  }
  CHECK(train("b").ok());
}

TEST_CASE("a signal that comes as one trainer closes preempts the next") {
  const TempDir dir;
  Launch first(dir / "a", 1);
  first.trainer.add<SignalHook>();
  first.trainer.add(Recorder<B>([](const std::string& event, auto&) {
    if (event == "cleanup") std::raise(SIGTERM);
  }));
  CHECK(first.trainer.train().ok());
  Launch second(dir / "b", 1);
  second.trainer.add<SignalHook>();
  CHECK(second.trainer.train().exit_code() == 75);
}

TEST_CASE("a save does not list the folder, which would take longer the more checkpoints are kept") {
  const TempDir dir;
  Rig<B> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 1}, .keep = 3});
  session.run("train");
  const FaultyDisk disk(always(Call::list, EIO));
  for (int i = 0; i < 4; ++i) session.run("train");
  CHECK(fs::exists(dir / "checkpoints/step-3.safetensors"));
  CHECK_FALSE(fs::exists(dir / "checkpoints/step-2.safetensors"));
  session.close();
}

TEST_CASE("control characters in a name are escaped in errors and in the log") {
  const std::string name = "w\x1b[2J\u009b\x9b\r é\n";
  const std::string shown = "w\\x1b[2J\\u009b\\x9b\\x0d é\n";
  CHECK(ValueError("'{}'", name).what() == "'" + shown + "'");
  ValueError located(name);
  located.locate(name);
  CHECK(located.what() == shown + ": " + shown);
  CapturedLog log;
  log.warn("{}", name);
  CHECK(log.text() == "warning: " + shown + "\n");
}

TEST_CASE("what cannot fit in memory is refused at once, with its name and size") {
  CHECK_ERROR(Tensor(DType::float32, {1 << 20, 1 << 20, 1 << 10}), ValueError,
              "float32 [1048576, 1048576, 1024], which takes 4503599627370496 bytes");
  const TempDir dir;
  const std::uint64_t size = std::uint64_t{1} << 42U;  // the files are sparse
  write_file(dir / "images", std::string("\0\0\x08\x02\0\x20\0\0\0\x20\0\0", 12));
  fs::resize_file(dir / "images", 12 + size);
  CHECK_ERROR(read_idx(dir / "images"), ValueError, "images' holds the shape [2097152, 2097152], which takes 4398");

  const std::string header = fmt::format(
      R"({{"__metadata__":{{"tenter.checkpoint":"1"}},"w":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})",
      size);
  const std::uint64_t length = header.size();
  write_file(dir / "big", std::string(reinterpret_cast<const char*>(&length), 8) + header);
  fs::resize_file(dir / "big", 8 + length + size);
  CHECK_ERROR(read_checkpoint(dir / "big"), ValueError, "big' has 4398");
  Rig<B> rig;
  CHECK_ERROR(load_weights(rig.backend, dir / "big"), ValueError, "4398046511104 bytes");
}

TEST_CASE("load_weights takes a header of any length that tenter can write") {
  const TempDir dir;
  const std::string header = R"({"w":{"dtype":"F64","shape":[],"data_offsets":[0,8]}})" + std::string(17 << 20, ' ');
  const std::uint64_t length = header.size();
  const double weight = 7;
  write_file(dir / "w", std::string(reinterpret_cast<const char*>(&length), 8) + header +
                            std::string(reinterpret_cast<const char*>(&weight), 8));
  CHECK_ERROR(read_safetensors(dir / "w"), DataLossError, "raise max_header_bytes");
  Rig<B> rig;
  load_weights(rig.backend, dir / "w");
  CHECK(rig.w == 7);
}

BACKEND_TEST("a summary keeps its kind when a short batch has one element, also after a resume", "") {
  const TempDir dir;
  const auto train = [&](const std::vector<std::int64_t>& sizes) {
    Rig<TestType> rig;
    MonitoredSession session(rig.backend, rig.options());
    session.template add<CheckpointSaverHook>({.logdir = dir.path(), .every = {.steps = 1}});
    const auto& recorder = session.add(Recorder<TestType>());
    session.should_stop();
    for (const std::int64_t size : sizes) {
      session.metrics().summary("a", Tensor::of({size}, std::vector<double>(static_cast<std::size_t>(size), 3)));
      session.metrics().summary("b", size == 1 ? Tensor::of<double>({2}, {1, 2}) : Tensor(4.0));
      session.run("train");
    }
    session.close();
    CHECK(count_of("the tag 'b' began as one number", rig.log->text()) == 1);
    return recorder.records;
  };
  // A histogram's record has the value 0.
  CHECK(train({2, 1}) == std::vector<std::string>{"a@0=0", "b@0=4", "a@1=0", "b@1=1.5"});
  CHECK(train({1, 1}) == std::vector<std::string>{"a@2=0", "b@2=1.5", "a@3=0", "b@3=1.5"});
}

TEST_CASE("a tag that is published as two kinds gets one warning") {
  Rig<B> rig;
  MonitoredSession session(rig.backend, rig.options());
  for (int i = 0; i < 2; ++i) {
    session.metrics().text("a", "note");
    session.metrics().scalar("a", 1);
  }
  CHECK(count_of("'a' is published as two kinds", rig.log->text()) == 1);
}

BACKEND_TEST("best savers whose files would clash, or cannot be named, are refused before step one", "[promise8]") {
  const TempDir dir;
  Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
  trainer.template add<MinSaver>({.logdir = dir.path(), .metric = "val/loss"});
  trainer.template add<MinSaver>({.logdir = dir / ".", .metric = "val-loss"});
  CHECK_ERROR(trainer.train(), ValueError, "the MinSaver for 'val/loss' and the MinSaver for 'val-loss' would both");
  CHECK_ERROR(MinSaver<TestType>({.logdir = "runs", .metric = std::string(300, 'a')}), ValueError, "a 'filename'");
}

}  // namespace surroundings_test
