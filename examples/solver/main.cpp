// A library that owns the loop: Ceres finds the bottom of a long Rosenbrock valley. The marked lines are added.
//   solver [LOGDIR]
#include <ceres/ceres.h>

#include <functional>
#include <tenter/tenter.hpp>  // +
#include <vector>

namespace {

struct Valley {
  template <class T>
  bool operator()(const T* x, const T* next, T* residuals) const {
    residuals[0] = 10.0 * (next[0] - x[0] * x[0]);
    residuals[1] = 1.0 - x[0];
    return true;
  }
};

struct OnIteration : ceres::IterationCallback {
  explicit OnIteration(std::function<bool(double)> goes_on) : goes_on(std::move(goes_on)) {}
  ceres::CallbackReturnType operator()(const ceres::IterationSummary& summary) override {
    if (summary.iteration == 0 || !summary.step_is_successful) return ceres::SOLVER_CONTINUE;  // nothing has changed
    return goes_on(summary.cost) ? ceres::SOLVER_CONTINUE : ceres::SOLVER_TERMINATE_SUCCESSFULLY;
  }
  std::function<bool(double)> goes_on;
};

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/solver";
  std::vector<double> x(150, -0.5);
  ceres::Problem problem;
  for (std::size_t i = 0; i + 1 < x.size(); ++i) {
    problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Valley, 2, 1, 1>(new Valley), nullptr, &x[i], &x[i + 1]);
  }
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_QR;
  options.max_num_iterations = 5000;
  options.function_tolerance = 1e-12;
  ceres::Solver::Summary summary;

  tenter::Loop loop;                                                                               // +
  track(loop, "x", std::span(x), tenter::StateScope::weights);                                     // +
  tenter::Trainer trainer(loop, {.max_steps = 5000});                                              // +
  trainer.add<tenter::StopAtTarget>({.metric = "loss", .at_most = 1e-12, .every = {.steps = 1}});  // +
  add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 10}});                    // +
  OnIteration callback([&](double cost) {                                                          // +
    trainer.publish("loss", cost);                                                                 // +
    return trainer.step_done();                                                                    // +
  });
  options.callbacks = {&callback};                                 // +
  options.update_state_every_iteration = true;                     // + so that `x` is current in the callback
  if (trainer.start()) ceres::Solve(options, &problem, &summary);  // +
  if (const auto outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();  // +

  double cost = 1;
  problem.Evaluate({}, &cost, nullptr, nullptr, nullptr);
  fmt::print("the cost is {:.1e} after {} steps\n", cost, trainer.step());
  return cost < 1e-10 ? 0 : 1;
}
