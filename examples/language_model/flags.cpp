#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdint>
#include <iostream>

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Trains a character-level GPT. Run it again to resume.");
  app.option_defaults()->always_capture_default()->take_last();
  const CLI::Validator positive = CLI::Range(1, INT32_MAX).description("");
  app.add_option("--text", flags.text, "A UTF-8 file. Default: the licences in /usr/share/common-licenses")
      ->default_str("");
  app.add_option("--logdir", flags.logdir, "Default: runs/language_model, with the name of the text if one is given")
      ->default_str("");
  app.add_option("--steps", flags.steps, "How long to train")->check(positive);
  app.add_option("--threads", flags.threads, "The threads that compute")->check(positive);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  }
  if (flags.logdir.empty()) {
    flags.logdir = "runs/language_model" + (flags.text.empty() ? "" : "_" + flags.text.stem().string());
  }
  return flags;
}
