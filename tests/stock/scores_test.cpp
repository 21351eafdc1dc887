#include <nlohmann/json.hpp>

#include "support/either_host.hpp"
#include "support/regression.hpp"
#include "support/temp_dir.hpp"
#include "tenter/stock/evaluate/classification_scores.hpp"
#include "tenter/stock/evaluate/inference_runner.hpp"

namespace scores_test {
using namespace tenter;
using namespace support;

/// The score of those tensors, read in batches of 4.
Tensor score_of(const Score& score, const Tensor& scores, const Tensor& labels) {
  Loop loop;
  loop.input("scores");
  loop.input("labels");
  Session session(loop);
  return score.over(session, BatchesOptions{.data = {{"scores", scores}, {"labels", labels}}, .size = 4});
}

Score stock_score(const std::string& name, ClassScoreOptions options) {
  if (name == "precision") return Precision(options);
  if (name == "recall") return Recall(options);
  if (name == "f1") return F1(options);
  if (name == "confusion") return ConfusionMatrix(options);
  options.threshold.reset();
  return RocAuc(options);
}

void check_equal(const Tensor& got, const nlohmann::json& expected) {
  REQUIRE(got.size() == std::ssize(expected));
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const nlohmann::json& number = expected[static_cast<std::size_t>(i)];
    CAPTURE(i, got.at(i), number.dump());
    CHECK((number.is_null() ? std::isnan(got.at(i)) : std::abs(got.at(i) - number.get<double>()) < 1e-12));
  }
}

/// Checks each recorded case of that kind, with each average.
void check_recorded(const char* kind, std::size_t count) {
  const std::map<std::string, Average> averages{{"binary", Average::binary},     {"macro", Average::macro},
                                                {"weighted", Average::weighted}, {"micro", Average::micro},
                                                {"none", Average::none},         {"samples", Average::samples}};
  const auto cases = nlohmann::json::parse(read_file(TENTER_SOURCE_DIR "/tests/stock/data/scores.json")).at(kind);
  REQUIRE(cases.size() == count);
  for (const nlohmann::json& it : cases) {
    const bool multi_label = !it.contains("classes");
    const auto axes = it.at("shape").get<std::vector<std::int64_t>>();
    const Shape shape{std::span(axes)};
    const Tensor scores = it.at("scores")[0].is_number_integer()
                              ? Tensor::of(shape, it.at("scores").get<std::vector<std::int64_t>>())
                              : Tensor::of(shape, it.at("scores").get<std::vector<double>>());
    const Tensor labels =
        Tensor::of(multi_label ? shape : Shape{shape[0]}, it.at("labels").get<std::vector<std::int64_t>>());
    for (const auto& item : it.at("expect").items()) {
      const std::string& key = item.key();
      CAPTURE(it.at("about").get<std::string>(), key);
      const std::string name = key.substr(0, key.find('/'));
      ClassScoreOptions options{"scores", "labels", averages.at(key.substr(name.size() + 1))};
      if (!it.at("threshold").is_null()) options.threshold = it.at("threshold").get<double>();
      check_equal(score_of(stock_score(name, options), scores, labels), item.value());
      const Average for_labels = name == "auc" ? Average::macro : Average::micro;
      const Average for_classes = it.value("classes", 0) == 2 ? Average::binary : Average::macro;
      if (options.average != (multi_label ? for_labels : for_classes)) continue;
      options.average = Average::automatic;
      check_equal(score_of(stock_score(name, options), scores, labels), item.value());
    }
  }
}

TEST_CASE("the stock scores equal scikit-learn's") { check_recorded("cases", 13); }

TEST_CASE("multi-label scores equal scikit-learn's") { check_recorded("multi-label", 8); }

TEST_CASE("a last axis that may hold labels or pixels is refused where that matters, until multi_label says which") {
  const Tensor scores = Tensor::of<float>({2, 2, 2}, {3, -1, 2, 1, -2, -3, 4, -4});
  const Tensor labels = Tensor::of<std::uint8_t>({2, 2, 2}, {1, 1, 1, 0, 0, 0, 0, 1});
  for (const char* name : {"f1", "auc"}) {
    const auto score = [&](Average average, std::optional<bool> multi_label, const Shape& shape) {
      const Score piece = stock_score(name, {"scores", "labels", average, 0, "", multi_label});
      return score_of(piece, scores.reshaped(shape), labels.reshaped(shape));
    };
    CHECK_ERROR(score(Average::macro, {}, {2, 2, 2}), ValueError, "set 'multi_label' to true or false");
    CHECK(score(Average::none, true, {2, 2, 2}) == score(Average::none, {}, {4, 2}));
    CHECK(score(Average::none, false, {2, 2, 2}) == score(Average::none, {}, {8}));
    CHECK(score(Average::macro, false, {4, 2}) == score(Average::macro, {}, {8, 1}));
    CHECK(score(Average::binary, {}, {2, 2, 2}) == score(Average::micro, {}, {4, 2}));
    CHECK_ERROR(score(Average::macro, true, {8}), ValueError, "must both be [examples, labels]");
    CHECK_ERROR(score(Average::samples, {}, {8}), ValueError, "is for multi-label data");
  }
  CHECK(score_of(F1({.scores = "scores", .labels = "labels", .threshold = 0}), scores, labels).scalar() == 0.5);
}

TEST_CASE("one-hot labels and the classes of tokens are not taken for multi-label data") {
  ClassScoreOptions each{"scores", "labels", Average::none};
  const Tensor logits = Tensor::of<float>({3, 3}, {1, 0, 0, 5, 9, 0, 0, 1, 2});
  const Tensor one_hot = Tensor::of<float>({3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1});
  CHECK(score_of(RocAuc(each), logits, one_hot) == Tensor::of<double>({3}, {1, 1, 1}));
  const Tensor tokens = Tensor::of<std::int64_t>({2, 2}, {0, 1, 2, 1});
  CHECK(score_of(F1(each), tokens, tokens) == Tensor::of<double>({3}, {1, 1, 1}));

  each.multi_label = true;
  CHECK(score_of(RocAuc(each), logits, one_hot) == Tensor::of<double>({3}, {0.5, 1, 1}));
  CHECK_ERROR(score_of(F1(each), logits, one_hot), ValueError, "give it a 'threshold'");
  CHECK_ERROR(score_of(F1(each), tokens, tokens), InvalidArgumentError, "are 0 or 1");
  CHECK_ERROR(ConfusionMatrix(each), ValueError, "use Precision and Recall");
}

TEST_CASE("a NaN in the column of any label is no score") {
  const Tensor scores = Tensor::of<float>({2, 3}, {1, -1, NAN, -1, 1, -1});
  const Tensor labels = Tensor::of<bool>({2, 3}, {true, true, false, false, false, false});
  for (const char* name : {"f1", "auc"}) {
    CHECK(std::isnan(score_of(stock_score(name, {"scores", "labels", Average::weighted, 0}), scores, labels).at(0)));
  }
}

TEST_CASE("labels may be one-hot, and an example may have a label for each token") {
  const ConfusionMatrix confusion({"scores", "labels"});
  const Tensor expected = Tensor::of<double>({2, 2}, {1, 2, 0, 1});
  const Tensor scores = Tensor::of<float>({4, 2}, {1, 0, 0, 1, 0, 1, 0, 1});
  const Tensor one_hot = Tensor::of<float>({4, 2}, {1, 0, 1, 0, 1, 0, 0, 1});
  const Tensor labels = Tensor::of<std::uint8_t>({2, 2}, {0, 0, 0, 1});
  CHECK(score_of(confusion, scores, one_hot) == expected);
  CHECK(score_of(confusion, scores.reshaped({2, 2, 2}), labels) == expected);
  CHECK(score_of(confusion, Tensor::of<bool>({2, 2}, {false, true, true, true}), labels) == expected);
  CHECK(score_of(ConfusionMatrix({.scores = "scores", .labels = "labels", .threshold = 0}),
                 Tensor::of<float>({2, 2}, {-1, 1, 1, 1}), labels) == expected);
}

TEST_CASE("ROC AUC tells apart logits whose probabilities all round to 1, and a NaN is no score") {
  const Tensor labels = Tensor::of<std::int64_t>({3}, {0, 1, 1});
  const ClassScoreOptions options{"scores", "labels"};
  CHECK(score_of(RocAuc(options), Tensor::of<float>({3, 2}, {0, 50, 0, 60, 5, 75}), labels).scalar() == 1);
  const Tensor broken = Tensor::of<float>({3, 2}, {1, 0, 0, 1, 0, NAN});
  for (const char* name : {"precision", "recall", "f1", "auc", "confusion"}) {
    CHECK(std::isnan(score_of(stock_score(name, options), broken, labels).at(0)));
  }
}

TEST_CASE("scores and labels that do not go together are refused") {
  const F1 f1({"scores", "labels"});
  const Tensor two = Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto labels = [](double first) { return Tensor::of<double>({2}, {first, 0}); };
  CHECK_ERROR(score_of(f1, two, labels(3)), InvalidArgumentError, "the score 'f1': a label is 3, but there are scores");
  CHECK_ERROR(score_of(f1, two, labels(-1)), InvalidArgumentError, "a label is -1");
  CHECK_ERROR(score_of(f1, two, labels(0.5)), InvalidArgumentError, "a label is 0.5");
  CHECK_ERROR(score_of(f1, two, two), InvalidArgumentError, "not one-hot");
  CHECK_ERROR(score_of(f1, two, Tensor(DType::int64, {2, 2})), ValueError, "do not go with labels of shape [2, 2]");
  CHECK_ERROR(score_of(f1, labels(1), labels(1)), ValueError, "give it a 'threshold'");
  CHECK_ERROR(score_of(F1({"scores", "labels", Average::binary}), two, labels(1)), ValueError, "there are 3");
  CHECK_ERROR(score_of(F1({"scores", "labels", Average::macro, 0.5}), two, labels(1)), ValueError, "highest decides");
  CHECK_ERROR(score_of(RocAuc({"scores", "labels"}), labels(1), labels(2)), InvalidArgumentError, "only 0 from 1");
  CHECK_ERROR(RocAuc({.scores = "scores"}), ValueError, "needs both");
  CHECK_ERROR(Score({.name = "mine"}), ValueError, "'function'");
  const BatchesOptions data{.data = {{"scores", two}}};
  CHECK_ERROR(InferenceRunner({.input = data, .scores = {f1, f1}}), ValueError, "published as 'validation/f1'");
}

BACKEND_TEST("InferenceRunner publishes scores of the whole set, from one run a batch", "[promise1]") {
  Rig<TestType> rig;
  add_echo(rig, "score", "given");
  add_echo(rig, "label", "truth");
  const BatchesOptions data{.data = {{"given", counting(5)}, {"truth", Tensor::of<double>({5}, {0, 1, 0, 0, 1})}},
                            .size = 2};
  const ClassScoreOptions each{.scores = "score", .labels = "label", .average = Average::none, .threshold = 2.5};
  const Score middle({.name = "middle", .inputs = {"score"}, .function = [](auto whole) { return whole[0].at(2); }});
  struct Texts : SessionRunHook<TestType> {
    explicit Texts(std::string& text) : text(text) {}
    void write(SessionRunContext<TestType>&, std::span<const MetricRecord> records) override {
      for (const MetricRecord& record : records) text += record.text;
    }
    std::string& text;
  };
  std::string text;
  const Played played = play<TestType>(rig, EITHER_HOST(), 1, [&](auto& host) {
    host.add(InferenceRunner<TestType>(
        {.input = data,
         .names = {"counted"},
         .every = {.steps = 1},
         .scores = {RocAuc({"score", "label"}), Recall(each), middle, ConfusionMatrix(each)}}));
    host.add(Texts(text));
  });
  CHECK(played.records == Strings{"validation/counted@1=7", "validation/auc@1=0.666667",
                                  "validation/recall/0@1=0.666667", "validation/recall/1@1=0.5",
                                  "validation/middle@1=2", "validation/confusion@1=0"});
  CHECK(text == "| | 0 | 1 |\n|---|---|---|\n| 0 | 2 | 1 |\n| 1 | 1 | 1 |");
  CHECK(rig.evaluations == 3);
  CHECK(rig.log->text().empty());
}

BACKEND_TEST("a score that is not a number gets one warning", "") {
  Rig<TestType> rig;
  add_echo(rig, "zero", "data");
  play<TestType>(rig, Under::session, 3, [&](auto& host) {
    host.add(InferenceRunner<TestType>({.input = BatchesOptions{.data = {{"data", counting(1)}}},
                                        .every = {.steps = 1},
                                        .scores = {RocAuc({"zero", "zero"})}}));
  });
  CHECK(rig.log->text() ==
        "warning: InferenceRunner(validation/auc): 'validation/auc' is not finite: the model gave NaN, or the set "
        "lacks a class\n");
}

BACKEND_TEST("predict gives every example in the order of the data, from any input", "") {
  Rig<TestType> rig;
  add_echo(rig, "echo", "data");
  Session session(rig.backend);
  const BatchesOptions batches{.data = {{"data", counting(5)}}, .size = 2, .shuffle = true, .drop_last = true};
  CHECK(predict(session, batches, "echo") == counting(5));
  const auto example = [](ExampleRequest request) { return Example{{"data", static_cast<double>(request.index)}}; };
  const Loader loader({.example = example, .examples = 5, .size = 2, .shuffle = true, .threads = 2});
  const std::vector<Tensor> both = predict(session, loader, {"echo", "counted"});
  CHECK(both == std::vector<Tensor>{counting(5), Tensor::of<double>({3}, {7, 7, 7})});
  const auto nothing = [](std::int64_t) { return std::optional<Feeds<TestType>>(); };
  CHECK_ERROR(predict(session, nothing, "echo"), ValueError, "no example");
  CHECK_ERROR(predict(session, batches, "ehco"), NotFoundError, "did you mean 'echo'");
}

TEST_CASE("a value for each class is refused, and not averaged into one", "[promise8]") {
  const std::int64_t size = GENERATE(1, 2, 3, 6);
  const BatchesOptions data{.data = {{"rows", counting(18).reshaped({6, 3})}}, .size = size};
  const auto evaluate = [&]<class B>(Rig<B>& rig, const char* name) {
    const auto add = [&](Host<B>& host) { host.add(InferenceRunner<B>({.input = data, .names = {name}})); };
    return play<B>(rig, Under::trainer, 1, add).records;
  };
  Rig<Graph> graph;
  const Node rows = graph.backend.placeholder<double>("rows", {-1, 3});
  named(mean(rows, {0}) * 2, "each_class");
  named(reshape(rows, {-1}), "each_token");
  named(reshape(rows, {size, 3}) + 0, "fixed_batch");
  CHECK_ERROR(evaluate(graph, "each_class"), ValueError, "(begin, step 0): 'each_class' has the shape [3]");
  CHECK(evaluate(graph, "each_token") == Strings{"validation/each_token@1=8.5"});
  CHECK(evaluate(graph, "fixed_batch") == Strings{"validation/fixed_batch@1=8.5"});

  // A Loop has no shapes ahead of a run, so there the size must give it away.
  Rig<Loop<>> loop;
  loop.backend.input("rows");
  loop.backend.output("each_class", [] { return counting(5); });
  if (size > 1) CHECK_ERROR(evaluate(loop, "each_class"), ValueError, "'each_class' has the shape [5]");
  CHECK(evaluate(loop, "rows") == Strings{"validation/rows@1=8.5"});
}

}  // namespace scores_test
