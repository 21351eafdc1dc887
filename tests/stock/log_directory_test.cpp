#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "support/faulty_disk.hpp"
#include "support/scores.hpp"
#include "tenter/io/idx.hpp"
#include "tenter/io/weights.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/save/best_saver.hpp"
#include "tenter/stock/save/model_saver.hpp"

#include "tenter/stock/stop/signal_hook.hpp"

namespace log_directory_test {
using namespace tenter;
using namespace support;
using B = Loop<>;
namespace fs = std::filesystem;

/// Epochs of one step, each with a score and a checkpoint.
struct Launch : Rig<B> {
  Launch(const TempDir& dir, const std::vector<double>& values, const std::string& tag = "a", std::int64_t keep = 2,
         Every every = {.epochs = 1})
      : trainer(backend, "train", epochs(std::ssize(values), 1)) {
    trainer.add(scores<B>(tag, values));
    trainer.add<CsvSink>({.logdir = dir.path()});
    trainer.add<JsonLinesSink>({.logdir = dir.path()});
    trainer.add<MaxSaver>({.logdir = dir.path(), .metric = tag, .keep = keep});
    trainer.add<ModelSaver>({.logdir = dir.path(), .every = every});
  }
  Trainer<B> trainer;
};

std::string names_in(const fs::path& folder) {
  std::string names;
  for (const std::string& name : detail::list_folder(folder)) names += name + " ";
  return names;
}

std::string score_in(const fs::path& file) { return SafetensorsReader(file).metadata().at("score"); }

TEST_CASE("a launch that is refused as it restores has changed nothing", "[promise12]") {
  const TempDir dir;
  Launch(dir, {1, 2, 3, 4}, "a", 4).trainer.train();
  fs::remove(dir / ".lock");
  write_file(dir / "checkpoints/step-9.safetensors", "damaged");
  for (const char* name : {"a", "checkpoints/a"})
    write_file(dir / fmt::format("{}.{}-0.tenter-tmp", name, ::getpid()), "");
  const auto before = files_in(dir);

  Launch other(dir, {1, 2, 3, 4, 5});
  double more = 0;
  track(other.backend, "more", more, StateScope::weights);
  other.trainer.add<MinSaver>({.logdir = dir / "best", .metric = "a"});
  CHECK_THROWS_AS(other.trainer.train(), Error);
  CHECK(files_in(dir) == before);
  CHECK_FALSE(fs::exists(dir / "best"));
}

/// Refuses every change, as a read-only mount does.
class ReadOnlyDisk : public detail::FileSystem {
 public:
  int open(const std::string& path, detail::OpenMode mode) override {
    return mode == detail::OpenMode::read ? FileSystem::open(path, mode) : -error;
  }
  int make_folder(const std::string&) override { return -error; }
  int rename(const std::string&, const std::string&) override { return -error; }
  int remove(const std::string&) override { return -error; }
  int error = EROFS;
};

TEST_CASE("a finished run is read from a read-only folder, and one with steps left fails at once") {
  const TempDir dir;
  Launch(dir, {1, 2, 3}, "a", 3).trainer.train();
  if (GENERATE(true, false)) fs::remove(dir / ".lock");
  ReadOnlyDisk read_only;
  read_only.error = GENERATE(EROFS, EACCES);
  const FaultyDisk disk([](Call) { return 0; }, read_only);
  Launch finished(dir, {1, 2, 3});
  CHECK(finished.trainer.train().ok());
  CHECK(finished.w == 3);

  Rig<B> rig;
  Trainer longer(rig.backend, "train", rig.epochs(100, 1));
  longer.add<ModelSaver>({.logdir = dir.path(), .every = {.epochs = 50}});
  CHECK_ERROR(longer.train(), IoError, ".lock");
  CHECK(rig.w == 4);
}

TEST_CASE("a fresh start sets all of an earlier run's files aside together", "[promise12]") {
  const TempDir dir;
  Launch(dir, {7, 8}).trainer.train();
  fs::remove_all(dir / "checkpoints");
  write_safetensors(dir / "max-mine.safetensors", {{"w", 1.0}});
  const std::string tag = GENERATE("a", "b");
  Launch(dir, {1}, tag, 1).trainer.train();
  CHECK(names_in(dir / "earlier-1") ==
        "graph.json max-a-step-1.safetensors max-a.safetensors metrics.csv metrics.jsonl ");
  CHECK(score_in(dir / "earlier-1/max-a.safetensors") == "8");
  CHECK(score_in(dir / ("max-" + tag + ".safetensors")) == "1");
  CHECK(fs::exists(dir / "max-mine.safetensors"));
}

TEST_CASE("a launch that was killed before its first checkpoint is no earlier run") {
  const TempDir dir;
  const TempDir killed;
  Launch first(dir, {2, 1, 0}, "a", 2, {.epochs = 3});
  first.trainer.add(after_step<B>(3, [&](auto&) { fs::copy(dir.path(), killed.path(), fs::copy_options::recursive); }));
  first.trainer.train();
  REQUIRE(fs::exists(killed / "max-a.safetensors"));
  Launch(killed, {2, 1, 0}, "a", 2, {.epochs = 3}).trainer.train();
  CHECK(names_in(killed.path()) == names_in(dir.path()));
  CHECK_THAT(names_in(dir.path()), !has("unsaved"));
}

TEST_CASE("a metric file that was edited or removed between launches is made again from metrics.jsonl") {
  const std::string tag = "a \"b\"\n\u00e9";
  std::vector<double> values{0.1, -3, 1e300, std::nan(""), -HUGE_VAL};
  const TempDir dir;
  Launch(dir, values, tag).trainer.train();
  const bool edited = GENERATE(true, false);
  edited ? write_file(dir / "metrics.csv", "edited") : void(fs::remove(dir / "metrics.csv"));
  values.push_back(5);
  Launch again(dir, values, tag);
  again.trainer.train();

  const TempDir unbroken;
  Launch(unbroken, values, tag).trainer.train();
  CHECK(read_file(dir / "metrics.csv") == read_file(unbroken / "metrics.csv"));
  CHECK_THAT(again.log->text(), has("written again from metrics.jsonl") && !has("starting a new file"));
  if (edited) CHECK(read_file(dir / "earlier-1/metrics.csv") == "edited");
}

TEST_CASE("a best file's name has no control character, unless a release has given it one") {
  const std::string tag = "a\x1b[2J\n\u009b\u00e9";
  const TempDir dir;
  Launch(dir, {5}, tag, 1).trainer.train();
  const fs::path printable = dir / "max-a_[2J__\u00e9.safetensors";
  CHECK(SafetensorsReader(printable).metadata().at("metric") == tag);

  const fs::path released = dir / ("max-" + tag + ".safetensors");
  fs::rename(printable, released);
  Launch(dir, {5, 6}, tag, 1).trainer.train();
  CHECK(score_in(released) == "6");
  CHECK_FALSE(fs::exists(printable));
}

TEST_CASE("weights files have the format that transformers asks for") {
  const TempDir dir;
  Launch launch(dir, {1});
  launch.trainer.train();
  save_weights(launch.backend, dir / "plain");
  save_weights(launch.backend, dir / "own", {.metadata = {{"format", "mlx"}}});
  CHECK(SafetensorsReader(dir / "max-a.safetensors").metadata().at("format") == "pt");
  CHECK(SafetensorsReader(dir / "plain").metadata().at("format") == "pt");
  CHECK(SafetensorsReader(dir / "own").metadata().at("format") == "mlx");
}

TEST_CASE("a Git LFS pointer is called one, and is never replaced as damaged") {
  const TempDir dir;
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1000\n";
  for (const char* name : {"max-a.safetensors", "index.json", "images"}) write_file(dir / name, pointer);
  CHECK_ERROR(read_safetensors(dir / "index.json"), ValueError, "is a Git LFS pointer");
  CHECK_ERROR(read_idx(dir / "images"), ValueError, "git lfs pull");
  CHECK_ERROR(Launch(dir, {1}).trainer.train(), ValueError, "max-a.safetensors' is a Git LFS pointer");
}

TEST_CASE("a pipe in a file's place is named, and never waited for") {
  const TempDir dir;
  REQUIRE(::mkfifo((dir / "pipe").c_str(), 0600) == 0);
  CHECK_ERROR(read_safetensors(dir / "pipe"), IoError, "it is a pipe");
  CHECK_ERROR(read_idx(dir / "pipe"), IoError, "it is a pipe");
}

TEST_CASE("a hangup that is ignored, as under nohup, stays ignored") {
  const bool ignored = GENERATE(true, false);
  const auto original = std::signal(SIGHUP, ignored ? SIG_IGN : SIG_DFL);
  const TempDir dir;
  Launch launch(dir, {1, 2});
  launch.trainer.add<SignalHook>({.signals = {SIGTERM, SIGHUP}});
  launch.during_train = [] { std::raise(SIGHUP); };
  CHECK(launch.trainer.train().exit_code() == (ignored ? 0 : 75));
  CHECK((std::signal(SIGHUP, original) == (ignored ? SIG_IGN : SIG_DFL)));
}

}  // namespace log_directory_test
