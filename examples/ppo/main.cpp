// Data that is collected above the inner loop: PPO learns to walk along a slippery corridor, in plain Eigen.
//   ppo [LOGDIR]
#include <Eigen/Core>
#include <algorithm>
#include <random>
#include <tenter/tenter.hpp>
#include <vector>

using namespace tenter;

namespace {

constexpr int cells = 10;

struct Move {
  int cell = 0;
  bool goes_right = false;
  double chance = 0;  ///< that the policy gave it
  double outcome = 0;
  double advantage = 0;
};

struct Agent {
  double chance_of(int cell, bool goes_right) const {
    return 1 / (1 + std::exp(goes_right ? -logits(cell) : logits(cell)));
  }

  /// Plays one episode from the middle. The right end pays 1, and the left end 0.1.
  double play(std::mt19937& random, std::vector<Move>& moves) const {
    const std::size_t first = moves.size();
    int cell = cells / 2;
    while (cell > 0 && cell < cells - 1) {
      const bool goes_right = std::bernoulli_distribution(chance_of(cell, true))(random);
      moves.push_back({cell, goes_right, chance_of(cell, goes_right)});
      const bool slips = std::bernoulli_distribution(0.1)(random);
      cell += goes_right != slips ? 1 : -1;
    }
    const double reward = cell == 0 ? 0.1 : 1;
    double outcome = reward;
    for (std::size_t i = moves.size(); i-- > first; outcome *= 0.95) {
      moves[i].outcome = outcome;
      moves[i].advantage = outcome - values(moves[i].cell);
    }
    return reward;
  }

  /// A step up the clipped objective. Returns the loss of the values.
  double learn(const std::vector<Move>& batch) {
    const Agent before = *this;
    double loss = 0;
    for (const Move& move : batch) {
      const double chance = before.chance_of(move.cell, move.goes_right);
      const double ratio = chance / move.chance;
      const bool is_clipped = move.advantage > 0 ? ratio > 1.2 : ratio < 0.8;
      if (!is_clipped) logits(move.cell) += 0.1 * move.advantage * ratio * (1 - chance) * (move.goes_right ? 1 : -1);
      const double error = move.outcome - before.values(move.cell);
      values(move.cell) += 0.01 * error;
      loss += error * error;
    }
    return loss / static_cast<double>(batch.size());
  }

  Eigen::VectorXd logits = Eigen::VectorXd::Zero(cells);
  Eigen::VectorXd values = Eigen::VectorXd::Zero(cells);
};

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/ppo";
  Agent agent;
  std::mt19937 random(1);

  Loop loop;
  track(loop, "logits", agent.logits);
  track(loop, "values", agent.values);
  track(loop, "random", random);
  Trainer trainer(loop, {.max_epoch = 30});
  add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 23}});

  for ([[maybe_unused]] const auto epoch : trainer.epochs()) {
    // A resume amid the epoch runs this again, with the weights that it saw the first time. So the moves are not
    // tracked.
    std::vector<Move> moves;
    double reward = 0;
    for (int episode = 0; episode < 40; ++episode) reward += agent.play(random, moves) / 40;
    trainer.metrics().scalar("reward", reward);
    std::vector<std::vector<Move>> batches;
    for (int pass = 0; pass < 4; ++pass) {
      std::shuffle(moves.begin(), moves.end(), random);
      for (auto first = moves.begin(); moves.end() - first >= 32; first += 32) batches.emplace_back(first, first + 32);
    }
    for (const auto& batch : trainer.steps(batches)) trainer.publish("loss", agent.learn(batch));
  }
  if (const Outcome outcome = trainer.close(); !outcome.ok()) return outcome.exit_code();
  save_weights(loop, logdir / "final.safetensors");

  const double chance = agent.chance_of(cells / 2, true);
  fmt::print("from the middle, the agent goes right with a chance of {:.3f}\n", chance);
  return chance > 0.9 ? 0 : 1;
}
