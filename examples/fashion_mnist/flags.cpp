#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdint>
#include <iostream>
#include <string>

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app(
      "Trains a classifier on Fashion-MNIST. Run it again to resume.\n"
      "It reports to MLflow if MLFLOW_TRACKING_URI is set.");
  app.option_defaults()->always_capture_default()->take_last();
  const CLI::Validator positive = CLI::Range(1, INT32_MAX).description("");
  // CLI11 reads any larger number as INT64_MAX.
  const CLI::Validator not_negative = CLI::Range(std::int64_t{0}, std::int64_t{INT64_MAX - 1}).description("");
  // Job arrays pad their numbers, and CLI11 would take 010 for octal.
  const auto unpadded = [](std::string text) {
    while (text.size() > 1 && text[0] == '0') text.erase(0, 1);
    return text;
  };
  // What is left of `--logdir $UNSET --augment`, or of `--logdir "$UNSET"`.
  const auto is_given = [](const std::string& text) {
    return std::string(text.empty() || text.starts_with("--") ? "it needs a value" : "");
  };

  std::string model = "mlp";
  app.add_option("--model", model, "mlp (784-256-128-100-10) or cnn (two convolutions with pooling)")
      ->check(CLI::IsMember({"mlp", "cnn"}).description(""));
  app.add_option("--epochs", flags.epochs, "Default: 12 for mlp, 6 for cnn")->check(positive);
  app.add_option("--seed", flags.seed, "For the weights, the dropout and the order of the batches")
      ->transform(unpadded)
      ->check(not_negative);
  app.add_option("--threads", flags.threads, "The threads that compute")->check(positive);
  CLI::Option* augment = app.add_flag("--augment", flags.augment, "Shifts and flips the training images at random");
  app.add_option("--loader-threads", flags.loader_threads,
                 "The threads that do so (default: 1); the weights do not depend on it")
      ->check(not_negative)
      ->needs(augment);
  app.add_option("--data", flags.data, "The folder of the four IDX files, gzipped or not")->check(is_given);
  app.add_option("--logdir", flags.logdir,
                 "Default: runs/fashion_mnist, with _cnn for that model and _mpi under mpirun")
      ->check(is_given)
      ->default_str("");
  app.add_option("--checkpoint-every", flags.checkpoint_every, "In steps. Default: after each epoch")->check(positive);
  app.add_option("--keep", flags.keep, "How many checkpoints stay")->check(positive);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  }
  flags.cnn = model == "cnn";
  return flags;
}
