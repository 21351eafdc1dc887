// A character-level GPT of the size of nanoGPT's recipe for CPUs. It trains by steps and resumes exactly; then it
// writes a sample, and scores the last tenth of the text, which it has not seen.
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <tenter/tenter.hpp>
#include <vector>

#include "flags.hpp"
#include "model.hpp"
#include "text.hpp"

using namespace tenter;

namespace {

constexpr std::int64_t batch_size = 12;

/// Continues the start of the text. `next` draws a token for each position of `tokens`.
std::string sample(Session<>& session, Node tokens, Node next, const Text& text, int length) {
  const auto fresh_numbers = tokens.graph().evaluation_scope();
  std::vector<std::int64_t> window(text.tokens.begin(), text.tokens.begin() + context);
  std::string written;
  for (int i = 0; i < length; ++i) {
    const Tensor drawn = session.run(next, {{tokens, Tensor::of({1, context}, window)}}).tensor();
    window.erase(window.begin());
    window.push_back(drawn.values<std::int64_t>().back());
    written += text.characters[window.back()];
  }
  return written;
}

double mean_loss(Session<>& session, Node tokens, Node targets, std::span<const std::int64_t> part) {
  double total = 0;
  const std::int64_t count = std::ssize(part) - 1;
  for (std::int64_t at = 0; at + context <= count; at += batch_size * context) {
    const auto piece = part.subspan(at, std::min(batch_size * context, count - at) + 1);
    const Tensor inputs = windows(piece, context, 0);
    total += session.run("loss", {{tokens, inputs}, {targets, windows(piece, context, 1)}}).scalar() *
             static_cast<double>(inputs.size());
  }
  return total / static_cast<double>(count - count % context);
}

int train(const Flags& flags) {
  const Text text(flags.text.empty() ? default_text() : read_text(flags.text));
  const std::int64_t least = 2 * batch_size * context;
  if (std::ssize(text.tokens) < least || text.characters.size() < 2) {
    throw ValueError("the text has {} characters of {} kinds; it needs {} or more, and two kinds", text.tokens.size(),
                     text.characters.size(), least);
  }

  Graph graph;
  const Node tokens = graph.placeholder<std::int64_t>("tokens", {-1, context});
  const Node targets = graph.placeholder<std::int64_t>("targets", {-1, context});
  const Node logits = named(gpt(tokens, std::ssize(text.characters)), "logits");
  const Node loss = named(mean(softmax_cross_entropy(logits, targets)), "loss");
  const Node next = random_categorical(logits / 0.8);
  AdamW optimizer({.learning_rate = 1e-3, .beta2 = 0.99, .weight_decay = 0.1, .decays = [](Node variable) {
                     return variable.shape().rank() > 1;
                   }});
  const Node train_op = optimizer.minimize(loss, {.clip_norm = 1, .gradient_norm = "gradient_norm"});

  const auto examples = [&](std::span<const std::int64_t> part) {
    return std::vector<std::pair<NodeName, Tensor>>{{tokens, windows(part, context, 0)},
                                                    {targets, windows(part, context, 1)}};
  };
  Trainer trainer(graph, train_op, {.session = {.threads = flags.threads}, .max_steps = flags.steps});
  trainer.add(
      Batches({.data = examples(text.first_nine_tenths()), .size = batch_size, .shuffle = true, .drop_last = true}));
  trainer.add(HyperParamSetterWithFunc({.factor = warm_up_cosine(std::min(100, flags.steps / 2), flags.steps, 0.1)}));
  trainer.add(InferenceRunner({.input = BatchesOptions{.data = examples(text.last_tenth()), .size = batch_size},
                               .names = {"loss"},
                               .every = {.steps = 500}}));
  const std::int64_t period = std::clamp(flags.steps / 20, 1, 100);
  add_defaults(trainer,
               {.logdir = flags.logdir, .summary_every = {.steps = period}, .checkpoint_every = {.steps = period}});
  const Outcome outcome = trainer.train();
  if (!outcome.ok()) return outcome.exit_code();

  save_weights(graph, flags.logdir / "final.safetensors");
  export_onnx(flags.logdir / "model.onnx", {.inputs = {tokens}, .outputs = {logits}});
  Session session(graph, {.threads = flags.threads});
  fmt::print("\n{}\n\n", sample(session, tokens, next, text, std::min(flags.steps, 400)));
  fmt::print("validation loss: {:.4f}\n", mean_loss(session, tokens, targets, text.last_tenth()));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto flags = parse_flags(argc, argv);
  return flags ? train(*flags) : 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "language_model: {}\n", error.what());
  return 1;
}
