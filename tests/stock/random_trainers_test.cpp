// Random sets of stock pieces, in random order and with random periods and interruptions, against the plain run.
// TENTER_SEEDS=N tries more seeds than the usual few.
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>
#include <set>
#include <sstream>

#include "support/either_host.hpp"
#include "support/regression.hpp"
#include "support/temp_dir.hpp"
#include "tenter/tenter.hpp"

namespace random_trainers_test {
using namespace tenter;
using namespace support;
using Path = std::filesystem::path;

/// The same on every standard library, which its distributions are not.
struct Dice {
  std::int64_t from(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(engine() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool coin() { return from(0, 1) == 1; }
  Every steps() { return {.steps = from(1, 7), .from_first = from(0, 3) == 0}; }
  Every period() {
    const std::int64_t kind = from(0, 3);
    return kind == 0 ? Every{.epochs = from(1, 2)} : kind == 1 ? Every{.steps = from(2, 7), .epochs = 1} : steps();
  }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t n = items.size(); n > 1; --n) std::swap(items[n - 1], items[engine() % n]);
  }

  std::mt19937_64 engine;
};

template <class B>
struct Piece {
  std::string name;
  std::function<void(Trainer<B>&, const Path&)> add;
};

template <class B>
struct Pieces : std::vector<Piece<B>> {
  /// `make(logdir)` gives the piece.
  template <class Make>
  void add(const std::string& name, Make make) {
    this->push_back({name, [make](Trainer<B>& trainer, const Path& logdir) { trainer.add(make(logdir)); }});
  }
  template <template <class> class Stock>
  void add(const std::string& name, const typename Stock<B>::Options& options) {
    add(name, [options](const Path&) { return Stock<B>(options); });
  }
  void keep_some(Dice& dice, std::size_t always) {
    const auto dropped = [&](const Piece<B>&) { return dice.coin(); };
    this->erase(std::remove_if(this->begin() + static_cast<std::ptrdiff_t>(always), this->end(), dropped), this->end());
  }
};

constexpr std::int64_t epochs = 5;
constexpr std::int64_t steps_per_epoch = 5;
const char* const metric = "validation/loss";

/// What the plain run has too: its input, its evaluation and the pieces that act on it.
template <class B>
Pieces<B> essentials(Dice& dice) {
  Pieces<B> all;
  all.template add<Batches>("Batches", regression_data(18));
  all.template add<InferenceRunner>("InferenceRunner", {regression_data(7), {"loss"}, dice.period()});
  all.add("MinSaver", [](const Path& logdir) { return MinSaver<B>({logdir, metric, "best"}); });
  all.add("JsonLinesSink", [](const Path& logdir) { return JsonLinesSink<B>({logdir}); });
  const std::size_t always = all.size();
  all.template add<HyperParamSetterWithFunc>("cosine", {.factor = warm_up_cosine(dice.from(1, 5), 30, 0.1)});
  all.template add<ScheduledHyperParamSetter>(
      "schedule", {.schedule = {{dice.from(0, 2), 0.3}, {4, 0.02}}, .linear = dice.coin(), .step_based = dice.coin()});
  all.template add<StatMonitorParamSetter>(
      "plateau", {.metric = metric, .multiply_by = 0.7, .min_delta = 0.05, .last_k = dice.from(2, 3)});
  all.template add<EarlyStopping>(
      "EarlyStopping", {.metric = metric, .patience = dice.from(2, 6), .min_delta = 0.02, .restore_best = dice.coin()});
  all.template add<StopOnConvergence>("StopOnConvergence", {.metric = metric, .absolute = 0.01, .patience = 3});
  all.template add<StopAtStepHook>("StopAtStepHook", {.num_steps = dice.from(15, 25)});
  all.template add<WeightAverage>(
      "WeightAverage",
      {.decay = 0.6, .equal_weight = dice.coin(), .every = dice.period(), .from_step = dice.from(0, 9)});
  all.template add<StopAtTarget>("StopAtTarget", {.metric = metric, .at_most = 0.05});
  all.keep_some(dice, always);
  return all;
}

/// These must change nothing.
template <class B>
Pieces<B> observers(Dice& dice) {
  const auto mark = [](const char* tag) {
    return [tag](SessionRunContext<B>& context) {
      context.metrics().scalar(tag, static_cast<double>(context.epoch_num()));
    };
  };
  Pieces<B> all;
  all.add("CheckpointSaverHook", [every = dice.period()](const Path& logdir) {
    return CheckpointSaverHook<B>({.logdir = logdir, .every = every, .keep = 1});
  });
  all.template add<SummarySaverHook>("SummarySaverHook", {.names = {"loss"}, .every = dice.steps()});
  all.template add<InferenceRunner>("test", {regression_data(3), {"loss"}, dice.period(), "test", dice.coin()});
  all.template add<PeriodicEvalHook>("PeriodicEvalHook", {.function = mark("evaluated"), .every = dice.period()});
  all.template add<InterruptorHook>("InterruptorHook", {.function = mark("interrupted"), .every = dice.period()});
  all.template add<LoggingTensorHook>("LoggingTensorHook", {.names = {"loss"}, .every = dice.steps()});
  all.template add<StepCounterHook>("StepCounterHook", {.every = dice.period()});
  all.template add<WeightHistogramHook>("WeightHistogramHook", {.every = dice.period()});
  all.template add<TimingReportHook>("TimingReportHook", {.every = dice.period()});
  all.template add<MetricTable>("MetricTable", {.every = dice.period()});
  all.template add<WeightTable>("WeightTable", {});
  all.template add<ProgressBar>("ProgressBar", {.names = {"loss"}});
  all.template add<NanTensorHook>("NanTensorHook", {});
  all.template add<CheckNumerics>("CheckNumerics", {});
  all.template add<NonFiniteGuard>("NonFiniteGuard", {.names = {"loss"}, .every = dice.period()});
  all.add("PeriodicTrigger", [every = dice.period(), first = dice.coin()](const Path&) {
    return PeriodicTrigger(InferenceRunner<B>({.input = regression_data(2), .names = {"loss"}, .prefix = "often"}),
                           {.every = every, .before_train = first});
  });
  all.add("PeriodicCallback", [every = dice.steps(), mark](const Path&) {
    return PeriodicCallback(CallbackFactory<B>({.trigger_step = mark("enabled")}), {.every = every});
  });
  all.add("ProfilerHook", [every = dice.steps()](const Path& logdir) { return ProfilerHook<B>({logdir, every}); });
  all.add("MaxSaver", [](const Path& logdir) { return MaxSaver<B>({logdir, metric}); });
  all.add("CsvSink", [](const Path& logdir) { return CsvSink<B>({logdir}); });
  all.add("TensorBoardSink", [](const Path& logdir) { return TensorBoardSink<B>({logdir}); });
  all.keep_some(dice, 1);
  return all;
}

/// Preempts or crashes the launch at its `count`th event of any kind.
template <class B>
Piece<B> interruption(std::int64_t count, bool crashes) {
  const auto add = [=](Trainer<B>& trainer, const Path&) {
    trainer.add(Recorder<B>([crashes, left = count](const std::string& event, auto& context) mutable {
      if (event == "begin" || event == "cleanup" || --left != 0) return;
      if (crashes) throw std::range_error("a planted crash");
      context.stop_handle().preempt();
    }));
  };
  return {fmt::format("{} at event {}", crashes ? "crash" : "preemption", count), add};
}

struct Result {
  std::string outcome;
  std::string weights;
  std::string best;
  /// Sorted, since pieces publish in the order that they were added.
  std::multiset<std::string> records;
  std::set<std::string> tags;
  std::string warnings;
};

template <class B>
class Experiment {
 public:
  /// False if the launch was cut short.
  bool launch(const std::vector<Piece<B>>& pieces) {
    Regression<B> model;
    Trainer trainer(model.backend, "train", around_.epochs(epochs, steps_per_epoch));
    story += "\nlaunch:";
    for (const Piece<B>& piece : pieces) {
      piece.add(trainer, folder_.path());
      story += " " + piece.name + ",";
    }
    try {
      outcome_ = trainer.train();
    } catch (const std::range_error&) {
      return false;
    }
    story += " " + to_string(outcome_);
    if (outcome_.ok()) save_weights(model.backend, folder_ / "final.safetensors");
    return outcome_.ok();
  }

  Result result() const {
    Result result{fmt::format("{} at {}", to_string(outcome_.reason), outcome_.step),
                  text_of("final"),
                  text_of("best"),
                  {},
                  {},
                  {}};
    std::istringstream lines(read_file(folder_ / "metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      result.records.insert(line);
      result.tags.insert(nlohmann::json::parse(line).at("tag").template get<std::string>());
    }
    std::istringstream log(around_.log->text());
    for (std::string line; std::getline(log, line);) result.warnings += line.starts_with("warning:") ? line : "";
    return result;
  }

  /// The best file's own score, less what evaluating its weights gives.
  double error_of_best_score() const {
    Regression<B> model;
    load_weights(model.backend, folder_ / "best.safetensors");
    MonitoredSession session(model.backend, around_.options());
    session.add(InferenceRunner<B>({regression_data(7), {"loss"}, {.steps = 1}, "validation", true}));
    session.close();
    const SafetensorsReader best(folder_ / "best.safetensors");
    return std::stod(best.metadata().at("score")) - session.metrics().latest(metric).value().value;
  }

  std::string story;

 private:
  std::string text_of(const std::string& file) const {
    std::string text;
    for (const auto& [name, tensor] : read_safetensors(folder_ / (file + ".safetensors"))) {
      for (std::int64_t i = 0; i < tensor.size(); ++i) text += fmt::format("{}[{}]={} ", name, i, tensor.at(i));
    }
    return text;
  }

  TempDir folder_;
  Surroundings around_;
  Outcome outcome_;
};

void check_same(const Result& got, const Result& expected) {
  CHECK(got.outcome == expected.outcome);
  CHECK(got.weights == expected.weights);
  CHECK(got.best == expected.best);
  CHECK(got.warnings == expected.warnings);
  Strings differing;
  std::set_symmetric_difference(got.records.begin(), got.records.end(), expected.records.begin(),
                                expected.records.end(), std::back_inserter(differing));
  std::erase_if(differing, [&](const std::string& line) {
    return !expected.tags.contains(nlohmann::json::parse(line).at("tag").get<std::string>());
  });
  CAPTURE(differing);
  CHECK(differing.empty());
}

BACKEND_TEST("whatever watches a run, in whatever order, and however it is interrupted, it trains the same",
             "[promise4][promise5][promise7]") {
  const char* const seeds = std::getenv("TENTER_SEEDS");
  const int seed = GENERATE_COPY(range(0, seeds != nullptr ? std::stoi(seeds) : 12));
  CAPTURE(seed);
  Dice dice{std::mt19937_64(seed)};

  std::vector<Piece<TestType>> pieces = essentials<TestType>(dice);
  Experiment<TestType> plain;
  REQUIRE(plain.launch(pieces));
  CHECK(plain.error_of_best_score() == 0);

  for (const auto& observer : observers<TestType>(dice)) pieces.push_back(observer);
  dice.shuffle(pieces);
  Experiment<TestType> watched;
  REQUIRE(watched.launch(pieces));
  {
    INFO(watched.story);
    check_same(watched.result(), plain.result());
  }

  dice.shuffle(pieces);
  Experiment<TestType> interrupted;
  for (int launches = 0;; ++launches) {
    std::vector<Piece<TestType>> all = pieces;
    const std::int64_t place = dice.from(0, std::ssize(all));
    const std::int64_t event = dice.from(1, 30);
    if (launches < 20) all.insert(all.begin() + place, interruption<TestType>(event, dice.from(0, 3) == 0));
    if (interrupted.launch(all)) break;
    REQUIRE(launches < 20);
  }
  INFO(interrupted.story);
  check_same(interrupted.result(), watched.result());
}

}  // namespace random_trainers_test
