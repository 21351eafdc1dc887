#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdint>
#include <iostream>

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Trains on Fashion-MNIST in an ordinary libtorch loop. Run it again to resume.");
  app.option_defaults()->always_capture_default()->take_last();
  const CLI::Validator positive = CLI::Range(1, INT32_MAX).description("");
  app.add_option("--data", flags.data, "The folder of the four IDX files, gzipped or not");
  app.add_option("--logdir", flags.logdir, "The folder of the run");
  app.add_option("--epochs", flags.epochs, "How long to train")->check(positive);
  app.add_option("--examples", flags.examples, "Use only this many training images; a twelfth is held out")
      ->check(positive)
      ->default_str("all");
  app.add_option("--checkpoint-every", flags.save_every, "In steps. Default: after each epoch")
      ->check(positive)
      ->default_str("");
  app.add_option("--threads", flags.threads, "The threads that compute")->check(positive);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  }
  return flags;
}
