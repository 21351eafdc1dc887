#include <limits>
#include <set>
#include <sstream>

#include "mlflow/fake_server.hpp"
#include "support/faulty_disk.hpp"
#include "support/ramp.hpp"
#include "support/temp_dir.hpp"
#include "tenter/stock/record/json_lines_sink.hpp"
#include "tenter/stock/save/checkpoint_saver_hook.hpp"
#include "tenter/stock/save/model_saver.hpp"

namespace mlflow_sink_test {
using namespace tenter;
using namespace support;
using namespace fake_mlflow;
using B = Loop<>;
using Context = SessionRunContext<B>;
using Points = std::multiset<std::string>;
using Pairs = std::map<std::string, std::string>;

std::string text_of(const Json& point, const char* key) {
  return fmt::format("{}@{}={}", point[key].get<std::string>(), point["step"].dump(), point["value"].dump());
}

/// Launches of one training. It saves every 4 steps, and "luck" differs whenever a step is done again.
struct Training {
  enum class Saver { none, hook, background, callback };

  /// Calls `action` after step `at`, the first time that it comes.
  Outcome launch(std::int64_t steps, const std::function<void(Context&)>& action = {}, std::int64_t at = 0) {
    server->expect_launch();
    Rig<B> rig;
    TrainerOptions trainer_options{.session = rig.options(), .max_steps = steps};
    trainer_options.session.is_chief = is_chief;
    Trainer trainer(rig.backend, "train", trainer_options);
    bool is_first_time = true;
    trainer.add(Recorder<B>([&](const std::string& event, Context& context) {
      if (event != "after_step") return;
      rig.clock->advance(Seconds(1));
      context.metrics().scalar("luck", ++luck);
      publish(context);
      if (action && context.step() == at && std::exchange(is_first_time, false)) action(context);
    }));
    if (has_sink) trainer.add(MlflowSink<B>(options, server));
    trainer.add(JsonLinesSink<B>({.logdir = dir.path()}));
    if (saver == Saver::callback) trainer.add(ModelSaver<B>({.logdir = dir.path(), .every = {.steps = 4}}));
    if (saver == Saver::hook || saver == Saver::background) {
      trainer.add(CheckpointSaverHook<B>(
          {.logdir = dir.path(), .every = {.steps = 4}, .background = saver == Saver::background}));
    }
    try {
      trainer.train();
    } catch (const IoError&) {
      // The outcome says so.
    }
    log = rig.log->text();
    return trainer.outcome();
  }

  /// Ends without a last save, as a kill does.
  void crash_at(std::int64_t step) {
    launch(
        100, [](Context&) { throw IoError("crash"); }, step);
  }

  Points in_file(std::int64_t last_step = INT64_MAX) const {
    Points points;
    std::istringstream lines(read_file(dir / "metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      if (const Json record = Json::parse(line); record["step"] <= last_step) points.insert(text_of(record, "tag"));
    }
    return points;
  }
  Points on_server(std::size_t run = 0) const {
    Points points;
    for (const Json& point : server->runs.at(run).points) points.insert(text_of(point, "key"));
    return points;
  }
  Run& run() const { return server->runs.at(0); }
  int warnings() const { return occurrences("warning:", log); }
  std::ptrdiff_t calls(const char* route) const {
    return std::count(server->routes.begin(), server->routes.end(), route);
  }

  void check_whole() const {
    CHECK(server->runs.size() == 1);
    CHECK_FALSE(in_file().empty());
    CHECK(on_server() == in_file());
    CHECK(run().status == "FINISHED");
  }

  void go_down() {
    server->before = [](const std::string&, const Json&) { return Reply{0, "connection refused"}; };
    options.close_timeout = Seconds(0);
  }
  void come_back() {
    server->before = nullptr;
    options.close_timeout = Seconds(300);
  }

  Variables variables;
  TempDir dir;
  std::shared_ptr<FakeServer> server = std::make_shared<FakeServer>();
  MlflowSinkOptions options{.uri = "http://fake.invalid", .close_timeout = Seconds(300)};
  std::function<void(Context&)> publish = [](Context& context) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr double odd[] = {std::numeric_limits<double>::quiet_NaN(), infinity, -infinity, 0.1};
    for (int twice = 0; twice < 2; ++twice) context.metrics().scalar("odd", odd[context.step() % 4]);
  };
  Saver saver = Saver::hook;
  bool has_sink = true;
  bool is_chief = true;
  double luck = 0;
  std::string log;
};

TEST_CASE_METHOD(Training, "one run gets every record over crashes and roll-backs, and no other", "[threads]") {
  saver = GENERATE(Saver::hook, Saver::background, Saver::callback);
  crash_at(7);
  CHECK(on_server() == in_file(4));
  CHECK(run().status == "FAILED");
  CHECK_THAT(log, has("the records since the last checkpoint are only in"));
  launch(
      18, [](Context& context) { context.request_rollback(); }, 11);
  check_whole();
  CHECK(warnings() == 0);
  CHECK(calls("metrics/get-history") == 0);
  CHECK_THAT(log, has("MLflow: the run is at http://fake.invalid/#/experiments/0/runs/0\n"));
}

TEST_CASE_METHOD(Training, "a checkpoint that never reaches the disk releases nothing", "[threads]") {
  saver = GENERATE(Saver::hook, Saver::background);
  launch(4);
  const FaultyDisk disk([](Call call) { return call == Call::rename ? EROFS : 0; });
  CHECK(launch(10).reason == Reason::failed);
  CHECK(on_server() == in_file(4));
}

TEST_CASE_METHOD(Training, "whichever reply is lost, there is one run and no point is doubled", "[threads]") {
  const int lost = GENERATE(range(1, 16));
  int replies = 0;
  options.experiment = "a b&c";
  options.params = {{"rate", 0.1}};
  server->loses_reply = [&](const std::string&) { return ++replies == lost; };
  publish = [odd = publish](Context& context) {
    for (int i = 0; i < 200; ++i) odd(context);  // so that a batch ends amid a step's equal points
  };
  saver = Saver::none;
  launch(9);
  CHECK(replies > lost);
  check_whole();
  CHECK(server->experiments == std::vector<std::string>{"Default", "a b&c"});
  CHECK(warnings() == 0);
  std::set<std::string> distinct;
  for (const Json& point : run().points) distinct.insert(point.dump());
  CHECK(distinct.size() == run().points.size());
}

TEST_CASE_METHOD(Training, "points that were stored without their cursor are not sent again", "[threads]") {
  launch(8);
  const std::string cursor = run().tags.at("tenter.cursor");
  launch(30);
  run().tags["tenter.cursor"] = GENERATE(true, false) ? cursor : "nonsense";
  launch(35);
  check_whole();
  CHECK(warnings() == 0);
}

TEST_CASE_METHOD(Training, "a launch with nothing to train delivers what an outage held back", "[threads]") {
  const bool from_the_start = GENERATE(true, false);
  if (!from_the_start) launch(5);
  go_down();
  CHECK(launch(10).ok());
  CHECK(warnings() == 1);
  CHECK_THAT(log, has("the next launch sends the rest"));
  come_back();
  launch(10);
  check_whole();
  CHECK(warnings() == 0);
  if (from_the_start) CHECK(run().points.back()["timestamp"] == 10'001);  // the time of the step, and the repeat

  server->routes.clear();
  launch(10);
  CHECK(server->routes == std::vector<std::string>{"runs/search"});
}

TEST_CASE_METHOD(Training, "an outage within a launch is one warning, and is made up for", "[threads]") {
  int failures = 0;
  server->before = [&](const std::string&, const Json&) {
    return failures++ < 5 ? std::optional(Reply{503, "<html>"}) : std::nullopt;
  };
  launch(
      9, [&](Context&) { server->wait_until([&] { return !server->runs.empty(); }); }, 6);
  check_whole();
  CHECK(warnings() == 1);
  CHECK_THAT(log, has("cannot report to http://fake.invalid (runs/search gave HTTP 503)"));
}

TEST_CASE_METHOD(Training, "training and the close go on while the server hangs", "[threads]") {
  server->hangs = true;
  options.close_timeout = Seconds(0.01);
  CHECK(launch(
            20, [&](Context&) { server->wait_until([&] { return !server->routes.empty(); }); }, 1)
            .step == 20);
  CHECK(server->routes.size() == 1);
  CHECK(warnings() == 1);
  CHECK_THAT(log, has("no time was left after 0.01 s"));
}

TEST_CASE_METHOD(Training, "steps that are done again after they were sent keep their first values", "[threads]") {
  if (GENERATE(true, false)) {
    launch(8);
    write_file(dir / "checkpoints/step-8.safetensors", "damaged");
  } else {
    options.live = true;
    crash_at(8);
  }
  const Points first = on_server();
  CHECK(first == in_file());
  launch(12);
  Points expected = in_file();
  for (const std::string& point : in_file(8)) expected.erase(expected.find(point));
  expected.insert(first.begin(), first.end());
  CHECK(on_server() == expected);
  CHECK(occurrences("warning: MLflow", log) == 1);
  CHECK_THAT(log, has("'luck' has another value at step 5"));
}

TEST_CASE_METHOD(Training, "a live run that rolls back within a launch doubles no point", "[threads]") {
  options.live = true;
  const auto roll_back = [&](Context& context) {
    server->wait_until([&] { return !server->runs.empty() && run().points.size() == 18; });
    context.request_rollback();
  };
  launch(10, roll_back, 7);
  CHECK(on_server().size() == in_file().size());
  CHECK(on_server().contains("luck@6=6"));
  CHECK(on_server().contains("luck@7=10"));
}

TEST_CASE_METHOD(Training, "a fresh start in a used folder is a new run", "[threads]") {
  saver = GENERATE(Saver::none, Saver::hook);
  launch(6);
  const Points first = in_file();
  std::filesystem::remove_all(dir / "checkpoints");
  SECTION("also if it gets the sink only later") {
    has_sink = false;
    launch(2);
    has_sink = true;
  }
  SECTION("with the sink") {}
  launch(5);
  REQUIRE(server->runs.size() == 2);
  CHECK(on_server(0) == first);
  CHECK(on_server(1) == in_file());
}

TEST_CASE_METHOD(Training, "a kill before the first checkpoint leaves no second run", "[threads]") {
  saver = Saver::callback;
  const TempDir at_the_kill;
  const auto copy = [&](Context&) {
    std::filesystem::copy(dir.path(), at_the_kill.path());
    throw IoError("crash");
  };
  launch(9, copy, 3);
  std::filesystem::remove_all(dir.path());
  std::filesystem::copy(at_the_kill.path(), dir.path());
  launch(9);
  check_whole();
  CHECK_FALSE(std::filesystem::exists(dir / ".mlflow-run"));
}

TEST_CASE_METHOD(Training, "the sink can come late, and be left out of a launch", "[threads]") {
  for (const auto& [with_sink, steps] :
       {std::pair(false, 5), {true, 5}, {true, 5}, {true, 7}, {false, 9}, {true, 12}}) {
    has_sink = with_sink;
    launch(steps);
    CHECK(warnings() == 0);
    if (with_sink) check_whole();
  }
}

TEST_CASE_METHOD(Training, "an empty twin of the run is deleted, and a deleted run is one warning", "[threads]") {
  launch(4);
  server->runs.push_back({.experiment = "0", .tags = {{"tenter.run", run().tags.at("tenter.run")}}});
  launch(6);
  CHECK(server->runs.at(1).deleted);
  CHECK(on_server() == in_file());
  run().deleted = true;
  CHECK(launch(8).ok());
  CHECK(server->runs.size() == 2);
  CHECK(warnings() == 1);
  CHECK_THAT(log, has("the run is deleted"));
}

TEST_CASE_METHOD(Training, "a server that ignores the filter gets no other run changed", "[threads]") {
  server->heeds_filters = false;
  server->runs = {{.experiment = "0"},
                  {.experiment = "0", .tags = {{"tenter.run", "other"}}},
                  {.experiment = "0", .tags = {{"tenter.run", "third"}, {"tenter.cursor", "0 00000000 0"}}}};
  server->before = [](const std::string&, const Json& request) {
    return request.value("run_id", "3") == "3" ? std::nullopt : std::optional(FakeServer::error(403, "not yours"));
  };
  launch(4);
  launch(8);
  REQUIRE(server->runs.size() == 4);
  CHECK(on_server(3) == in_file());
  CHECK(calls("runs/delete") == 0);
  CHECK(warnings() == 0);
}

TEST_CASE_METHOD(Training, "the run of MLFLOW_RUN_ID goes to one training, which keeps it", "[threads]") {
  const Variables given(Pairs{{"RUN_ID", "0"}});
  server->runs.push_back({.experiment = "0"});
  launch(4);
  const bool has_claim = GENERATE(true, false);  // tenter 0.2 leaves none
  if (!has_claim) run().params.erase("tenter.run");
  {
    const TempDir elsewhere;
    const Points first = on_server();
    std::filesystem::rename(dir.path(), elsewhere / "first");
    launch(6);
    CHECK_THAT(log, has("MLFLOW_RUN_ID names the run of another training"));
    CHECK(on_server(0) == first);
    CHECK(on_server(1) == in_file());
    std::filesystem::remove_all(dir.path());
    std::filesystem::rename(elsewhere / "first", dir.path());
  }
  launch(8);
  CHECK(server->runs.size() == 2);
  CHECK(on_server(0) == in_file());
}

TEST_CASE_METHOD(Training, "a trial that loses the race for MLFLOW_RUN_ID leaves that run alone", "[threads]") {
  const Variables given(Pairs{{"RUN_ID", "0"}});
  server->runs.push_back({.experiment = "0"});
  server->before = [&](const std::string& route, const Json&) {
    if (route == "runs/log-batch") run().params.emplace("tenter.run", "faster");
    return std::nullopt;
  };
  launch(4);
  CHECK((run().points.empty() && run().tags.empty() && run().status == "RUNNING"));
  CHECK(on_server(1) == in_file());
}

TEST_CASE_METHOD(Training, "a batch that is stored in part loses no point, and doubles none", "[threads]") {
  const std::ptrdiff_t stored = GENERATE(0, 3);
  bool has_failed = false;
  server->before = [&](const std::string&, const Json& request) -> std::optional<Reply> {
    if (!request.contains("metrics") || std::exchange(has_failed, true)) return std::nullopt;
    for (const Json& tag : list_in(request, "tags"))
      run().tags[tag["key"].get<std::string>()] = tag["value"].get<std::string>();
    run().points.assign(request["metrics"].begin(), request["metrics"].begin() + stored);
    return FakeServer::error(503, "busy");
  };
  launch(8);
  check_whole();
}

TEST_CASE_METHOD(Training, "a parameter or tag that the server refuses costs no other", "[threads]") {
  options.params = options.tags = {{"aug:flip", true}, {"rate", 0.1}};
  server->before = [](const std::string&, const Json& request) {
    const bool refuses = request.dump().find("aug:flip") != std::string::npos;
    return refuses ? std::optional(FakeServer::error(400, "no")) : std::nullopt;
  };
  launch(4);
  check_whole();
  CHECK(run().params == Pairs{{"rate", "0.1"}});
  CHECK(run().tags.at("rate") == "0.1");
  CHECK(occurrences("the server refuses 'aug:flip'", log) == 2);
}

TEST_CASE_METHOD(Training, "a curve under the short checksum of tenter 0.2 goes on", "[threads]") {
  publish = [](Context& context) { context.metrics().scalar("top@1", 1); };
  launch(4);
  const std::string short_key = fmt::format("top_1-{:04x}", detail::crc32c("top@1") & 0xFFFFU);
  for (Json& point : run().points) {
    if (point["key"] != "luck") point["key"] = short_key;
  }
  launch(8);
  CHECK(on_server().size() == 16);
  CHECK(on_server().contains(short_key + "@8=1"));
}

TEST_CASE_METHOD(Training, "a changed parameter is named, and goes into a tag", "[threads]") {
  options.params = {{"rate", 0.1}, {"long", std::string(6001, 'x')}};
  for (int i = 0; i < 150; ++i) options.params.emplace_back(fmt::format("p{}", i), i);
  options.tags = {{"owner", "ann"}};
  launch(2);
  CHECK(run().params.size() == 152);
  CHECK_THAT(log, has("warning: MLflow: the value of 'long' is cut to 6000 characters"));

  options.params = {{"rate", 0.2}, {"new", true}};
  options.tags = {{"owner", "bob"}};
  launch(4);
  check_whole();
  CHECK(warnings() == 0);
  CHECK_THAT(log, has("'rate' is 0.2 in the program and 0.1 on the server"));
  CHECK(run().params.at("rate") + run().params.at("new") == "0.1true");
  CHECK(run().tags.at("tenter.changed.rate") + run().tags.at("owner") == "0.2bob");

  options.params = {{"rate", 0.1}};
  launch(4);
  CHECK(run().tags.at("tenter.changed.rate") == "0.1");
}

TEST_CASE_METHOD(Training, "the status follows the outcome, and a resume sets the run going", "[threads]") {
  const auto [reason, status] = GENERATE(table<Reason, std::string>({{Reason::requested, "FINISHED"},
                                                                     {Reason::end_of_input, "FINISHED"},
                                                                     {Reason::preempted, "KILLED"},
                                                                     {Reason::diverged, "FAILED"}}));
  launch(
      9, [reason = reason](Context& context) { context.request_stop("why not", reason); }, 5);
  CHECK(run().status == status);
  CHECK_THAT(run().tags.at("tenter.outcome"), has("why not"));
  launch(
      9, [&](Context&) { server->wait_until([&] { return run().status == "RUNNING"; }); }, 8);
  check_whole();
  CHECK(run().tags.at("tenter.outcome") == "finished at step 9");
}

TEST_CASE_METHOD(Training, "names that MLflow does not take are one warning, and lose no point", "[threads]") {
  publish = [](Context& context) { context.metrics().scalar("top@1", 1), context.metrics().scalar("top#1", 2); };
  launch(5);
  CHECK(warnings() == 1);
  CHECK_THAT(log, has("'top@1' is sent as '" + key_for("top@1") + "'"));
  CHECK(on_server().size() == 15);
  CHECK(on_server().contains(key_for("top#1") + "@5=2"));
}

TEST_CASE_METHOD(Training, "a metric that the server refuses holds up no other, and is tried again", "[threads]") {
  const long status = GENERATE(400, 500);
  publish = [](Context& context) { context.metrics().scalar("luck/more", 1); };
  server->before = [&](const std::string&, const Json& request) {
    const bool refuses = request.dump().find("luck/more") != std::string::npos;
    return refuses ? std::optional(FakeServer::error(status, "no")) : std::nullopt;
  };
  launch(9);
  CHECK(warnings() == 1);
  CHECK_THAT(log, has("the server refuses 'luck/more'"));
  CHECK(on_server().size() == 9);
  come_back();
  launch(9);
  check_whole();
}

TEST_CASE_METHOD(Training, "a refusal is one warning that holds no credential", "[threads]") {
  const long status = GENERATE(302, 400, 401, 403, 404);
  options.uri = "http://ann:s3cret%2Fword@fake.invalid/prefix/";
  server->before = [&](const std::string&, const Json&) {
    return FakeServer::error(status, "s3cret/word s3cret%2Fword " + server->authorization);
  };
  CHECK(launch(9).ok());
  CHECK(server->authorization == "Basic YW5uOnMzY3JldC93b3Jk");
  CHECK(warnings() == 1);
  CHECK_THAT(log, has(fmt::format("http://fake.invalid/prefix refuses this run: runs/search gave HTTP {}", status)));
  CHECK(occurrences("s3cret", log) + occurrences("YW5u", log) == 0);
}

TEST_CASE_METHOD(Training, "a journal that has changed is not sent", "[threads]") {
  go_down();
  launch(4);
  come_back();
  write_file(dir / "metrics.jsonl", R"({"step": 1, "tag": "other", "value": 1})" + std::string(999, '\n'));
  launch(4);
  CHECK(on_server().empty());
  CHECK_THAT(log, has("no longer holds what this run wrote"));
}

TEST_CASE_METHOD(Training, "the variables choose the server, the experiment and the run", "[threads]") {
  options.uri = "";
  launch(1);
  CHECK(log == "MLflow: nothing is reported, since MLFLOW_TRACKING_URI is not set\n");
  const auto launch_with = [&](Pairs values) {
    values.emplace("TRACKING_URI", "http://fake.invalid");
    const Variables set(values);
    launch(1);
  };
  launch_with({{"TRACKING_URI", "postgresql://ann:s3cret@host/db"}});
  CHECK(warnings() == 1);
  CHECK(occurrences("s3cret", log) == 0);
  CHECK(server->routes.empty());

  launch_with({{"EXPERIMENT_NAME", "named"}, {"EXPERIMENT_ID", "7"}, {"TRACKING_TOKEN", "t0ken\n"}});
  CHECK(server->authorization == "Bearer t0ken");
  launch_with(
      {{"EXPERIMENT_ID", "7"}, {"TRACKING_TOKEN", "t"}, {"TRACKING_USERNAME", "a"}, {"TRACKING_PASSWORD", "bc"}});
  CHECK(server->authorization == "Basic YTpiYw==");
  server->runs.push_back({.experiment = "9"});
  launch_with({{"RUN_ID", "2"}});
  REQUIRE(server->runs.size() == 3);
  CHECK(server->runs[0].experiment + server->runs[1].experiment == "17");
  for (std::size_t i = 0; i < 3; ++i) CHECK(on_server(i) == in_file());
}

TEST_CASE_METHOD(Training, "what later releases must find in a checkpoint and on the server", "[threads]") {
  publish = [](Context&) {};
  launch(2);
  CHECK(run().tags.at("tenter.cursor") ==
        fmt::format("78 {:08x} 39", detail::crc32c(read_file(dir / "metrics.jsonl"))));
  const StateDict checkpoint = read_checkpoint(dir / "checkpoints/step-2.safetensors");
  std::string identity;
  State::restoring_from(checkpoint)("tenter/run/mlflow/identity", identity);
  CHECK(identity == run().tags.at("tenter.run"));
  CHECK(checkpoint.at("tenter/run/mlflow/timeline/steps") == Tensor::of<std::int64_t>({3}, {0, 1, 2}));
  CHECK(checkpoint.at("tenter/run/mlflow/timeline/times") == Tensor::of<std::int64_t>({3}, {0, 1000, 2000}));
}

TEST_CASE_METHOD(Training, "only the chief reports") {
  is_chief = false;
  saver = Saver::none;
  CHECK(launch(3).ok());
  CHECK(server->routes.empty());
}

TEST_CASE_METHOD(Training, "mistakes in setting up the sink are refused") {
  CHECK_ERROR(MlflowSink<B>({.params = {{"a", 1}, {"a", 2}}}), ValueError, "'a' is in 'params' twice");
  CHECK_ERROR(MlflowSink<B>({.tags = {{"", 1}}}), ValueError, "no name");
  CHECK_ERROR(MlflowSink<B>({.close_timeout = Seconds(-1)}), ValueError, "close_timeout");
  Rig<B> rig;
  Trainer trainer(rig.backend, "train", rig.epochs(1, 1));
  trainer.add(MlflowSink<B>(options, server));
  SECTION("no journal") { CHECK_ERROR(trainer.train(), StateError, "add a JsonLinesSink"); }
  SECTION("two") {
    trainer.add(MlflowSink<B>(options, server));
    CHECK_ERROR(trainer.train(), StateError, "only one MlflowSink");
  }
}

TEST_CASE("a malformed URI is refused without being quoted") {
  const Variables none;
  for (const char* uri :
       {"ann:s3cret@host", "http://ann:12/s3cret@host", "http://ann:s3cret#@host", "http://ann:s3cret",
        "http://host?token=s3cret", "http://ann:s3cret@", "http://ann:12#s3cret@host", "http://ann:a@b/s3cret@host",
        "ftp://s3cret", "file:///s3cret"}) {
    const std::string message = message_of<ValueError>([&] { const Server server(uri); });
    CHECK_THAT(message, has("the tracking URI") && !has("s3cret"));
  }
  CHECK(Server(" HTTPS://ann:a@b@[::1]:5000/x/\n").url == "https://[::1]:5000/x");
  CHECK(Server("http://ann:a@b@host").authorization == "Basic " + base64("ann:a@b"));
  CHECK(Server("http://t0ken@host").without_secrets("a t0ken") == "a ***");
}

TEST_CASE("credentials, certificates and the workspace are found as MLflow's client finds them") {
  const TempDir home;
  std::filesystem::create_directory(home / ".mlflow");
  write_file(home / ".mlflow/credentials",
             "[mlflow]\r\nMLFLOW_TRACKING_USERNAME: ann\r\nmlflow_tracking_password = a=b%%#c\r\n"
             "# mlflow_tracking_password = old\r\n[other]\r\nmlflow_tracking_username = eve\r\n");
  const auto server_with = [&](Pairs values) {
    values.emplace("HOME", home.path());
    const Variables set(values);
    return Server("http://fake.invalid");
  };
  CHECK(server_with({{"TRACKING_TOKEN", "t"}}).authorization == "Basic " + base64("ann:a=b%#c"));
  CHECK(server_with({{"TRACKING_USERNAME", "bob"}}).authorization == "Basic " + base64("bob:a=b%#c"));
  CHECK(server_with({}).without_secrets("not a=b%#c") == "not ***");

  Pairs certificates;
  for (const char* stronger : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "TRACKING_SERVER_CERT_PATH"}) {
    certificates[stronger] = stronger;
    CHECK(server_with(certificates).trusted_certificates == stronger);
  }
  CHECK(server_with({{"WORKSPACE", " team-a\n"}}).workspace == "team-a");
  CHECK_ERROR(server_with({{"WORKSPACE", "a\nb"}}), ValueError, "MLFLOW_WORKSPACE has a line break");
}

TEST_CASE("20,000 names in a script that is not kept get as many keys") {
  const auto thai_letter = [](int number) { return std::string("\xE0\xB8") + static_cast<char>(0x81 + number % 40); };
  std::set<std::string> keys;
  for (int i = 0; i < 20'000; ++i) keys.insert(key_for(thai_letter(i) + thai_letter(i / 40) + thai_letter(i / 1600)));
  CHECK(keys.size() == 20'000);
  CHECK(key_for("top@1") == "top_1-f0813802bd6d");  // servers hold such keys
}

TEST_CASE("a key is kept if MLflow takes it, and otherwise stays distinct") {
  for (const char* name : {"a", "val/top-1 acc: x_y.z", "a/..b", ".a", "größe/λ/потеря/損失"})
    CHECK(key_for(name) == name);
  const std::string longest(250, 'x');
  CHECK(key_for(longest) == longest);
  const Pairs starts = {
      {"a[0]", "a_0_-"}, {"/a", "_/a-"}, {"a/", "a/_-"}, {"a//b", "a/_/b-"}, {"a/./b", "a/_/b-"},
      {"..a", "_.a-"},   {"..", "_-"},   {"°C", "_C-"},  {"a\xff", "a_-"},   {longest + "x", longest.substr(13) + "-"}};
  std::set<std::string> keys;
  for (const auto& [name, start] : starts) {
    const std::string key = *keys.insert(key_for(name)).first;
    CHECK(key.substr(0, key.size() - 12) == start);
    CHECK(key_for(key) == key);
  }
  CHECK(keys.size() == starts.size());
}

TEST_CASE("the timeline of a long run stays small, in order, and exact for its latest steps") {
  Timeline timeline;
  for (int step = 0; step < 20'000; ++step) timeline.note(step, Seconds(step));
  bool is_right = true;
  for (std::int64_t step = 1; step < 20'000; ++step) {
    const std::int64_t time = timeline.time_of(step);
    is_right &= time >= timeline.time_of(step - 1) && (step < 19'000 ? time <= step * 1000 : time == step * 1000);
  }
  CHECK(is_right);
  StateDict saved;
  State::saving_to(saved)("t", timeline);
  CHECK(saved.at("t/times").size() <= 2048);
}

TEST_CASE_METHOD(Training, "without checkpoints, the close does not promise that a relaunch delivers", "[threads]") {
  saver = Saver::none;
  go_down();
  launch(6);
  CHECK_THAT(log, has("is not up to date") && !has("the next launch sends the rest"));
}

}  // namespace mlflow_sink_test
