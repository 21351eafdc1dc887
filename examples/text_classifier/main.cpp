// Texts of varying length: is this a fortune, a quotation or a riddle? The loader pads each batch to its longest text,
// and a mask keeps that padding out of the result. The texts are those of Debian's package fortunes-min.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>
#include <tenter/tenter.hpp>

#include "model.hpp"

using namespace tenter;

namespace {

struct Text {
  std::vector<std::int64_t> words;
  std::int64_t kind;
};

/// A word's number is a hash of its letters, so that no vocabulary has to go with the model.
void append_words(const std::string& line, std::vector<std::int64_t>& words) {
  std::int64_t hash = 0;
  for (const unsigned char letter : line + ' ') {
    if (std::isalpha(letter)) {
      hash = (hash * 131 + std::tolower(letter)) % 1'000'000'007;
    } else if (hash != 0) {
      words.push_back(1 + hash % (word_numbers - 1));
      hash = 0;
    }
  }
}

/// A line "%" ends each text. The names of authors are left out, since only quotations have them.
std::vector<Text> read_texts(std::istream& file, std::int64_t kind) {
  std::vector<Text> texts;
  std::vector<std::int64_t> words;
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("\t\t--")) append_words(line, words);
    if (line == "%") texts.push_back({std::exchange(words, {}), kind});
  }
  return texts;
}

LoaderOptions batches_of(const std::vector<Text>& texts, std::int64_t size) {
  const auto example = [&texts](ExampleRequest request) -> Example {
    const Text& text = texts[request.index];
    return {{"words", Tensor::of({std::ssize(text.words)}, text.words)}, {"kinds", text.kind}};
  };
  return {.example = example, .examples = std::ssize(texts), .size = size, .shuffle = true, .pad = {{"words", 0}}};
}

}  // namespace

int main() {
  std::vector<Text> training;
  std::vector<Text> held_out;
  const std::string folder = "/usr/share/games/fortunes/";
  const char* const files[] = {"fortunes", "literature", "riddles"};
  for (std::int64_t kind = 0; kind < 3; ++kind) {
    std::ifstream file(folder + files[kind]);
    if (!file) {
      fmt::print(stderr, "cannot read {}{}; install the package fortunes-min\n", folder, files[kind]);
      return 77;
    }
    const std::vector<Text> texts = read_texts(file, kind);
    for (std::size_t i = 0; i < texts.size(); ++i) (i % 5 == 0 ? held_out : training).push_back(texts[i]);
  }

  Graph graph;
  const Node words = graph.placeholder<std::int64_t>("words", {-1, -1});
  const Node kinds = graph.placeholder<std::int64_t>("kinds", {-1});
  const Node logits = classify_text(words);
  const Node loss = named(mean(softmax_cross_entropy(logits, kinds)), "loss");

  Trainer trainer(graph, Adam({.learning_rate = 0.01}).minimize(loss), {.max_epoch = 6});
  trainer.add(Loader(batches_of(training, 16)));
  if (const Outcome outcome = trainer.train(); !outcome.ok()) return outcome.exit_code();
  save_weights(graph, "runs/text_classifier/final.safetensors");
  export_onnx("runs/text_classifier/model.onnx", {.inputs = {words}, .outputs = {logits}});

  // A batch of one has no padding.
  Session session(graph);
  const Tensor padded = predict(session, batches_of(held_out, 32), logits);
  const Tensor alone = predict(session, batches_of(held_out, 1), logits);
  double drift = 0;
  for (std::int64_t i = 0; i < padded.size(); ++i) drift = std::max(drift, std::abs(padded.at(i) - alone.at(i)));
  const Recall right_answers({.scores = logits, .labels = kinds, .average = Average::micro});
  const double share = right_answers.over(session, batches_of(held_out, 32)).scalar();
  fmt::print("{:.1f}% of {} unseen texts are classified right; padding moves a logit by at most {:.1e}\n", 100 * share,
             held_out.size(), drift);
  return share > 0.75 && drift < 1e-4 ? 0 : 1;  // the commonest kind has 53%
}
