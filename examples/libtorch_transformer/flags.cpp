#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdint>
#include <iostream>

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Learns to predict the bytes of a text. Run it again to resume.");
  app.option_defaults()->always_capture_default()->take_last();
  const CLI::Validator positive = CLI::Range(1, INT32_MAX).description("");
  app.add_option("--text", flags.text, "A file, whose last tenth is held out");
  app.add_option("--logdir", flags.logdir, "The folder of the run");
  app.add_option("--steps", flags.steps, "How long to train")->check(positive);
  app.add_option("--every", flags.every, "How often to record, validate and save, in steps")->check(positive);
  app.add_option("--device", flags.device, "As in cuda:0");
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  }
  return flags;
}
