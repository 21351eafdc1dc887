// A model that serializes itself: XGBoost's C API, with early stopping and a best model. The marked lines are added.
//   boosting [LOGDIR]
#include <xgboost/c_api.h>

#include <cmath>
#include <random>
#include <stdexcept>
#include <string>
#include <tenter/tenter.hpp>  // +
#include <vector>

namespace {

void check(int status) {
  if (status != 0) throw std::runtime_error(XGBGetLastError());
}

/// A wave of two inputs, with noise of a standard deviation of 0.3.
DMatrixHandle noisy_wave(std::size_t rows, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> inputs(2 * rows);
  std::vector<float> labels(rows);
  for (float& input : inputs) input = normal(random);
  for (std::size_t i = 0; i < rows; ++i)
    labels[i] = std::sin(2 * inputs[2 * i]) + inputs[2 * i + 1] / 2 + 0.3F * normal(random);
  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat(inputs.data(), rows, 2, NAN, &matrix));
  check(XGDMatrixSetFloatInfo(matrix, "label", labels.data(), rows));
  return matrix;
}

struct Booster {
  explicit Booster(DMatrixHandle data) {
    check(XGBoosterCreate(&data, 1, &handle));
    for (const auto& [name, value] :
         {std::pair("eta", "0.05"), {"max_depth", "5"}, {"nthread", "1"}, {"base_score", "0"}}) {
      check(XGBoosterSetParam(handle, name, value));
    }
  }
  Booster(const Booster&) = delete;
  ~Booster() { XGBoosterFree(handle); }

  double error_on(DMatrixHandle data) const {
    const char* name = "data";
    const char* line = nullptr;  // as in "[0]\tdata-rmse:0.5"
    check(XGBoosterEvalOneIter(handle, 0, &data, &name, 1, &line));
    return std::stod(std::string(line).substr(std::string(line).find(':') + 1));
  }
  std::string bytes() const {
    bst_ulong size = 0;
    const char* first = nullptr;
    check(XGBoosterSerializeToBuffer(handle, &size, &first));
    return {first, size};
  }
  void load(const std::string& bytes) const {
    check(XGBoosterUnserializeFromBuffer(handle, bytes.data(), bytes.size()));
  }

  BoosterHandle handle = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/boosting";
  DMatrixHandle training = noisy_wave(2000, 1);
  DMatrixHandle validation = noisy_wave(1000, 2);
  const Booster booster(training);

  tenter::Loop loop;                                                         // +
  const auto load = [&](const std::string& bytes) { booster.load(bytes); };  // +
  track(
      loop, "booster", [&] { return booster.bytes(); }, load, tenter::StateScope::weights);                  // +
  tenter::Trainer trainer(loop, {.max_steps = 1000});                                                        // +
  trainer.add<tenter::EarlyStopping>({.metric = "validation/error", .patience = 20, .restore_best = true});  // +
  trainer.add<tenter::MinSaver>({.logdir = logdir, .metric = "validation/error"});                           // +
  add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 10}});                              // +

  for (const auto round : trainer.steps()) {  // +
    check(XGBoosterUpdateOneIter(booster.handle, static_cast<int>(round - 1), training));
    trainer.metrics().scalar("validation/error", booster.error_on(validation));  // +
  }
  if (const auto outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();  // +
  save_weights(loop, logdir / "final.safetensors");                                     // +

  int trees = 0;
  check(XGBoosterBoostedRounds(booster.handle, &trees));
  const double error = booster.error_on(validation);
  fmt::print("the best {} of {} trees have an error of {:.3f}\n", trees, trainer.step(), error);
  XGDMatrixFree(training);
  XGDMatrixFree(validation);
  return error < 0.35 && trees == trainer.step() - 20 ? 0 : 1;
}
