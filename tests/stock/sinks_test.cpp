#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>
#include <cstring>
#include <locale>

#include "support/allocations.hpp"
#include "support/faulty_disk.hpp"
#include "support/rig.hpp"
#include "support/temp_dir.hpp"
#include "tenter/stock/record/csv_sink.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/record/tensorboard_sink.hpp"
#include "tenter/stock/record/weight_histogram_hook.hpp"

namespace sinks_test {
using namespace tenter;
using support::has;
using support::read_file;
using support::TempDir;
namespace fs = std::filesystem;

/// Publishes the step as "loss", and keeps a checkpoint of step `save_at` in memory.
template <class B>
struct Trainee : SessionRunHook<B> {
  void after_step(SessionRunContext<B>& context) override {
    context.metrics().scalar("loss", static_cast<double>(context.step()) + offset);
    if (context.step() == save_at) context.request_save();
    if (context.step() == roll_back_at) roll_back_at = -1, context.request_rollback();
  }
  std::optional<StateDict> restore(SessionRunContext<B>&) override { return checkpoint; }
  void save(SessionRunContext<B>&, const StateDict& snapshot) override {
    checkpoint = snapshot;
    for (auto& [name, tensor] : *checkpoint) tensor = tensor.owned();
  }

  std::int64_t save_at = -1;
  std::int64_t roll_back_at = -1;
  double offset = 0;
  std::optional<StateDict> checkpoint;
};

template <class B = Loop<>>
struct Job : support::Rig<B> {
  explicit Job(const fs::path& logdir, const std::optional<StateDict>& checkpoint = {}) {
    trainee.checkpoint = checkpoint;
    session.template add<JsonLinesSink>({.logdir = logdir});
    session.template add<CsvSink>({.logdir = logdir});
    session.template add<TensorBoardSink>({.logdir = logdir});
  }
  void run_to(std::int64_t step) {
    while (session.step() < step) session.run("train");
  }
  void finish_at(std::int64_t step) { run_to(step), session.close(); }

  MonitoredSession<B> session{this->backend, this->options()};
  Trainee<B>& trainee = session.add(Trainee<B>());
};

/// Runs to step 5, and returns the checkpoint of step 3.
std::optional<StateDict> overrun_checkpoint(const fs::path& logdir) {
  Job job(logdir);
  job.trainee.save_at = 3;
  job.finish_at(5);
  return job.trainee.checkpoint;
}

std::map<fs::path, std::string> sink_files_in(const fs::path& folder) {
  std::map<fs::path, std::string> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.path().filename() != ".lock")
      files[entry.path().filename()] = read_file(entry);
  }
  return files;
}

/// Each event file's records, as in "version start@0 graph 1 2 | version start@3 3". Steps are below 128.
std::string events_in(const fs::path& folder) {
  std::string text;
  for (const auto& [name, bytes] : sink_files_in(folder)) {
    if (name.extension() != ".tenter" || bytes.empty()) continue;
    text += text.empty() ? "version" : " | version";
    std::uint64_t size = 0;
    for (std::size_t at = 0; at < bytes.size(); at += size + 16) {
      std::memcpy(&size, bytes.data() + at, 8);
      const std::string fields = bytes.substr(at + 12 + 9, size - 9);
      const int step = fields[0] == 0x10 ? fields[1] : 0;
      const char kind = fields[step == 0 ? 0 : 2];
      if (kind == 0x3A) text += fmt::format(" start@{}", step);
      if (kind == 0x2A) text += fmt::format(" {}", step);
      if (kind == 0x22) text += " graph";
    }
  }
  return text;
}

std::string json_lines(int first, int last) {
  std::string text;
  for (int i = first; i <= last; ++i) text += fmt::format("{{\"step\": {0}, \"tag\": \"loss\", \"value\": {0}}}\n", i);
  return text;
}

BACKEND_TEST("the sinks write each scalar with its step", "[sinks]") {
  const TempDir dir;
  Job<TestType> job(dir / "new/folder");
  job.run_to(2);
  job.session.metrics().text("note", "for TensorBoard alone");
  job.session.close();
  CHECK(read_file(dir / "new/folder/metrics.jsonl") == json_lines(1, 2));
  CHECK(read_file(dir / "new/folder/metrics.csv") == "\xEF\xBB\xBFstep,tag,value\n1,\"loss\",1\n2,\"loss\",2\n");
  CHECK(events_in(dir / "new/folder") == "version start@0 graph 1 2 2");
}

/// As the manual has it.
struct TsvSink : Sink<Loop<>> {
  explicit TsvSink(const fs::path& logdir) : Sink({.logdir = logdir, .filename = "metrics.tsv"}) {}
  std::string header(SessionRunContext<Loop<>>&) override { return "step\tvalue\n"; }
  void encode(SessionRunContext<Loop<>>&, const MetricRecord& record, std::string& out) override {
    out += fmt::format("{}\t", record.step);
    if (record.value < 0) throw ValueError("negative");
    out += fmt::format("{}\n", record.value);
  }
};

TEST_CASE("a user's sink resumes, and leaves no half record when it throws", "[promise7]") {
  const TempDir dir;
  Job first(dir.path());
  first.session.add(TsvSink(dir.path()));
  first.trainee.save_at = 1;
  first.finish_at(3);
  Job second(dir.path(), first.trainee.checkpoint);
  second.session.add(TsvSink(dir.path()));
  second.trainee.offset = 10;
  second.run_to(2);
  second.trainee.offset = -10;
  CHECK_ERROR(second.run_to(3), ValueError, "TsvSink (write, step 3): negative");
  second.session.close();
  CHECK(read_file(dir / "metrics.tsv") == "step\tvalue\n1\t1\n2\t12\n");
}

TEST_CASE("a tag that no file could hold is refused when it is published") {
  Metrics metrics([] { return 0; });
  CHECK_ERROR(metrics.scalar("caf\xe9", 1), ValueError, "the tag 'caf�' is not valid UTF-8");
  CHECK(metrics.pending().empty());
}

TEST_CASE("the locale changes nothing in a metric file") {
  struct Commas : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\1"; }
  };
  const TempDir dir;
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new Commas));
  Job job(dir.path());
  job.trainee.offset = 1000.5;
  job.finish_at(1);
  std::locale::global(before);
  CHECK_THAT(read_file(dir / "metrics.jsonl"), has("\"value\": 1001.5}"));
}

TEST_CASE("a sink flushes its first record at once, and then once a second") {
  const TempDir dir;
  Job job(dir.path());
  job.run_to(3);
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 1));
  job.clock->advance(Seconds(1));
  job.run_to(4);
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 4));
}

TEST_CASE("a resume drops the records past the checkpoint, and a torn one, also in a moved folder", "[promise7]") {
  const TempDir dir;
  const auto checkpoint = overrun_checkpoint(dir / "here");
  for (const auto& [name, bytes] : sink_files_in(dir / "here"))
    support::write_file(dir / "here" / name, bytes + "torn");
  fs::rename(dir / "here", dir / "there");
  Job(dir / "there", checkpoint).finish_at(6);
  Job job(dir / "there", checkpoint);
  job.finish_at(4);
  CHECK(read_file(dir / "there/metrics.jsonl") == json_lines(1, 4));
  CHECK_THAT(read_file(dir / "there/metrics.csv"), Catch::Matchers::EndsWith("2\n3,\"loss\",3\n4,\"loss\",4\n"));
  CHECK(events_in(dir / "there") == "version start@0 graph 1 2 3 4");
  CHECK(read_file(dir / "there/events.out.tfevents.0000000001.tenter").empty());
  CHECK(job.log->text().empty());
}

TEST_CASE("a resume needs no room for a copy of the event file", "[promise7]") {
  const TempDir dir;
  const auto checkpoint = overrun_checkpoint(dir.path());
  const auto is_copying = [&] {
    return std::any_of(fs::directory_iterator(dir.path()), {},
                       [](const fs::directory_entry& file) { return file.path().extension() == ".tenter-tmp"; });
  };
  const support::FaultyDisk disk(
      [&](support::Call call) { return call == support::Call::write && is_copying() ? ENOSPC : 0; });
  Job job(dir.path(), checkpoint);
  job.finish_at(4);
  CHECK(events_in(dir.path()) == "version start@0 graph 1 2 3 4");
  CHECK_THAT(job.log->text(), has("is cut back and renamed") && !has("warning"));
}

TEST_CASE("a roll-back within the process drops the sinks' records past the checkpoint", "[promise7]") {
  const TempDir dir;
  Job job(dir.path());
  job.during_train = [&] { job.clock->advance(Seconds(1)); };
  job.trainee.save_at = 2;
  job.trainee.roll_back_at = 4;
  job.finish_at(5);
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 5));
  CHECK(events_in(dir.path()) == "version start@0 graph 1 2 3 4 5");
}

TEST_CASE("a recovery without a checkpoint starts the metric files again", "[promise7]") {
  const TempDir dir;
  Job<Graph> job(dir.path());
  job.run_to(2);
  job.during_train = [first = true]() mutable {
    if (std::exchange(first, false)) throw AbortedError("a passing fault");
  };
  job.finish_at(3);
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 3));
  CHECK(events_in(dir.path()) == "version start@0 graph 1 2 3");
  CHECK_FALSE(fs::exists(dir / "earlier-1"));
}

TEST_CASE("a fresh start sets an earlier run's metrics aside, and leaves other files alone") {
  const TempDir dir;
  Job(dir.path()).finish_at(3);
  const auto first_run = sink_files_in(dir.path());
  support::write_file(dir / "events.out.tfevents.1.other", "the");
  support::write_file(dir / "metrics.jsonl.copy", "irs");
  Job(dir.path()).finish_at(2);
  Job job(dir.path());
  job.finish_at(1);
  CHECK(sink_files_in(dir / "earlier-1") == first_run);
  CHECK(read_file(dir / "earlier-2/metrics.jsonl") == json_lines(1, 2));
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 1));
  CHECK(events_in(dir.path()) == "version start@0 graph 1");
  CHECK(read_file(dir / "events.out.tfevents.1.other") + read_file(dir / "metrics.jsonl.copy") == "theirs");
  CHECK_THAT(job.log->text(), has("moved an earlier run's metrics.jsonl to"));
}

TEST_CASE("a resume never cuts a metric file that another run wrote") {
  const TempDir dir;
  const auto checkpoint = overrun_checkpoint(dir.path());
  Job other(dir.path());
  other.trainee.offset = 1;
  other.finish_at(8);
  auto others_files = sink_files_in(dir.path());
  std::erase_if(others_files, [](const auto& file) { return file.second.empty(); });
  Job job(dir.path(), checkpoint);
  job.finish_at(4);
  CHECK(sink_files_in(dir / "earlier-2") == others_files);
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(4, 4));
  CHECK_THAT(job.log->text(), has("metrics.jsonl' is missing or has changed since the checkpoint"));
}

TEST_CASE("a relaunch with nothing to do leaves the metric files alone") {
  const TempDir dir;
  const auto checkpoint = overrun_checkpoint(dir.path());
  const auto before = sink_files_in(dir.path());
  Job(dir.path(), checkpoint).finish_at(3);
  CHECK(sink_files_in(dir.path()) == before);
}

TEST_CASE("a second run in a log directory fails before its sinks write anything") {
  const TempDir dir;
  Job first(dir.path());
  first.run_to(1);
  const auto before = sink_files_in(dir.path());
  const support::FaultyDisk no_waiting([](support::Call) { return 0; });
  CHECK_ERROR(Job(dir.path()).run_to(1), IoError, "is in use by another run");
  CHECK(sink_files_in(dir.path()) == before);
}

TEST_CASE("a second sink of a kind in one folder is refused before it harms the first's file") {
  const TempDir dir;
  Job job(dir.path());
  job.session.add<JsonLinesSink>({.logdir = dir.path()});
  CHECK_ERROR(job.run_to(1), StateError, "another sink is writing");
  CHECK_FALSE(fs::exists(dir / "earlier-1"));
}

#ifndef _WIN32
TEST_CASE("a failed write names the path and the reason, and leaves whole records") {
  const TempDir dir;
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add(Trainee<Loop<>>());
  session.add<JsonLinesSink>({.logdir = dir.path()});
  session.run("train");
  rig.clock->advance(Seconds(1));

  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit tight{json_lines(1, 1).size() + 5, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string message = support::message_of<IoError>([&] { session.run("train"); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  CHECK_THAT(message, has("JsonLinesSink (write, step 2): cannot write") && has("metrics.jsonl': File too large"));
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 1));
  session.close();
  CHECK(read_file(dir / "metrics.jsonl") == json_lines(1, 2));
}
#endif

TEST_CASE("a sink needs a folder, and only the chief touches it") {
  CHECK_ERROR(CsvSink<Loop<>>({}), ValueError, "CsvSink: give it a logdir");
  const TempDir dir;
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, {.is_chief = false});
  session.add<CsvSink>({.logdir = dir / "logs"});
  session.run("train");
  CHECK_FALSE(fs::exists(dir / "logs"));
}

TEST_CASE("sinks allocate nothing in a steady step", "[promise9]") {
  const TempDir dir;
  Job job(dir.path());
  job.during_train = [&] { job.clock->advance(Seconds(0.25)); };
  job.run_to(200);
  CHECK(support::allocations_in([&] { job.run_to(300); }) == 0);
}

BACKEND_TEST("weight histograms are published on due steps and epochs", "[sinks]") {
  support::Rig<TestType> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(2, 3));
  trainer.template add<WeightHistogramHook>({.every = {.steps = 2, .epochs = 1}});
  auto& recorder = trainer.add(support::Recorder<TestType>());
  trainer.train();
  CHECK(recorder.records ==
        std::vector<std::string>{"weights/w@2=0", "weights/w@3=0", "weights/w@4=0", "weights/w@6=0"});
}

TEST_CASE("a histogram pattern that matches no weight is an error before step one", "[promise8]") {
  support::Rig<Loop<>> rig;
  MonitoredSession session(rig.backend, rig.options());
  session.add<WeightHistogramHook>({.every = {.steps = 9}, .pattern = "v*"});
  CHECK_ERROR(session.should_stop(), NotFoundError, "no weight matches 'v*'; did you mean 'w'?");
}

}  // namespace sinks_test
