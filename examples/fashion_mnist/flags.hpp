// The demo's command line.
#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <tenter/core/errors.hpp>
#include <vector>

inline constexpr std::string_view usage = R"(Trains a classifier on Fashion-MNIST. Run it again to resume.
It reports to MLflow if MLFLOW_TRACKING_URI is set.

  --model NAME              mlp (784-256-128-100-10, the default) or cnn (two convolutions with pooling)
  --epochs N                default 12 for mlp, 6 for cnn
  --seed N                  for the weights, the dropout and the order of the batches (default 0)
  --threads N               default 1
  --augment                 shifts and flips the training images at random
  --loader-threads N        the threads that do so (default 1); the weights do not depend on it
  --data DIR                the four IDX files, gzipped or not (default /usr/share/datasets/fashion-mnist)
  --logdir DIR              default runs/fashion_mnist, with _cnn for that model and _mpi under mpirun
  --checkpoint-every STEPS  default: after each epoch
  --keep N                  how many checkpoints stay (default 3)
  --help
)";

struct Flags {
  bool help = false;
  bool cnn = false;
  std::optional<std::int64_t> epochs;
  std::int64_t seed = 0;
  int threads = 1;
  bool augment = false;
  std::optional<int> loader_threads;
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  std::filesystem::path logdir;
  std::optional<std::int64_t> checkpoint_every;
  int keep = 3;
};

template <class Integer>
Integer whole_number(std::string_view flag, std::string_view text, Integer least) {
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size() && number >= least) return number;
  throw tenter::ValueError("{} takes a whole number of {} or more, not '{}'", flag, least, text);
}

/// Takes both `--flag value` and `--flag=value`.
inline Flags parse_flags(const std::vector<std::string_view>& words) {
  Flags flags;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string_view flag = word->substr(0, word->find('='));
    const auto value = [&] {
      std::string_view text;
      if (flag != *word) text = word->substr(flag.size() + 1);
      if (flag == *word && word + 1 != words.end()) text = *++word;
      if (text.empty() || text.starts_with("--")) throw tenter::ValueError("{} needs a value", flag);
      return text;
    };
    if (flag == "--help" || flag == "-h") {
      flags.help = true;
    } else if (flag == "--model") {
      const std::string_view model = value();
      if (model != "mlp" && model != "cnn") throw tenter::ValueError("--model takes mlp or cnn, not '{}'", model);
      flags.cnn = model == "cnn";
    } else if (flag == "--epochs") {
      flags.epochs = whole_number<int>(flag, value(), 1);
    } else if (flag == "--seed") {
      flags.seed = whole_number<std::int64_t>(flag, value(), 0);
    } else if (flag == "--threads") {
      flags.threads = whole_number(flag, value(), 1);
    } else if (*word == "--augment") {
      flags.augment = true;
    } else if (flag == "--augment") {
      throw tenter::ValueError("--augment takes no value");
    } else if (flag == "--loader-threads") {
      flags.loader_threads = whole_number(flag, value(), 0);
    } else if (flag == "--data") {
      flags.data = value();
    } else if (flag == "--logdir") {
      flags.logdir = value();
    } else if (flag == "--checkpoint-every") {
      flags.checkpoint_every = whole_number<std::int64_t>(flag, value(), 1);
    } else if (flag == "--keep") {
      flags.keep = whole_number(flag, value(), 1);
    } else {
      throw tenter::ValueError("unknown flag '{}'; --help lists them", flag);
    }
  }
  if (flags.loader_threads && !flags.augment)
    throw tenter::ValueError("--loader-threads is for --augment; give that too");
  return flags;
}
