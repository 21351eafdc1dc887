// Deep Q-learning on a cart-pole: dqn [LOGDIR]. The environment, the replay buffer and the generator are tracked beside
// the graph, so a run that is killed resumes exactly.
#include <tenter/tenter.hpp>

#include "cart_pole.hpp"

using namespace tenter;

namespace {

constexpr std::int64_t batch_size = 64;
constexpr std::size_t replay_size = 10'000;

struct Transition {
  std::array<float, 4> before, after;
  std::int32_t action;
  float goes_on;  // 0 if the pole fell
};

/// For each action, the discounted number of steps that the pole will stay up.
Node action_values(Node states, const std::string& name) {
  const NameScope scope = states.graph().name_scope(name);
  return dense(relu(dense(relu(dense(states, 64, "fc1")), 64, "fc2")), 2, "fc3");
}

Feeds<> sample(const std::vector<Transition>& replay, std::mt19937& random) {
  std::vector<float> before, after, goes_on;
  std::vector<std::int64_t> actions;
  for (std::int64_t i = 0; i < batch_size; ++i) {
    const Transition& it = replay[random() % replay.size()];
    before.insert(before.end(), it.before.begin(), it.before.end());
    after.insert(after.end(), it.after.begin(), it.after.end());
    actions.push_back(it.action);
    goes_on.push_back(it.goes_on);
  }
  return {{"before", Tensor::of({batch_size, 4}, before)},
          {"after", Tensor::of({batch_size, 4}, after)},
          {"action", Tensor::of({batch_size}, actions)},
          {"goes_on", Tensor::of({batch_size}, goes_on)}};
}

std::int32_t best_action(Session<>& session, const CartPole& pole) {
  return static_cast<std::int32_t>(session.run("best", {{"before", Tensor::of({1, 4}, pole.state)}}).scalar());
}

/// With a generator of its own, so that it leaves training as it is.
double mean_return(Session<>& session, unsigned seed) {
  std::mt19937 random(seed);
  double steps = 0;
  for (int episode = 0; episode < 10; ++episode) {
    for (CartPole pole = CartPole::nearly_upright(random); !pole.over(); ++steps) pole.push(best_action(session, pole));
  }
  return steps / 10;
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path logdir = argc > 1 ? argv[1] : "runs/dqn";
  Graph graph;
  const Node values = action_values(graph.placeholder<float>("before", {-1, 4}), "online");
  const std::vector<Node> online = graph.trainable_variables();
  const Node later = max(action_values(graph.placeholder<float>("after", {-1, 4}), "target"), {1});
  const Node wanted = stop_gradient(1 + 0.98 * graph.placeholder<float>("goes_on", {-1}) * later);
  const Node loss =
      named(mean(huber(take_along(values, graph.placeholder<std::int64_t>("action", {-1})), wanted)), "loss");
  const Node train_op = Adam({.learning_rate = 1e-3}).minimize(loss, {.variables = online});
  named(argmax(values, -1), "best");

  std::mt19937 random(0);
  CartPole pole = CartPole::nearly_upright(random);
  std::vector<Transition> replay;

  const auto act_and_learn = [&](StepContext<>& context) {
    const double exploration = std::max(0.05, 1 - static_cast<double>(context.step()) / 3000);
    const bool explores = std::bernoulli_distribution(exploration)(random);
    Transition taken{
        pole.state, {}, explores ? static_cast<int>(random() % 2) : best_action(context.session(), pole), 0};
    pole.push(taken.action);
    taken.after = pole.state;
    taken.goes_on = pole.fallen() ? 0 : 1;
    if (replay.size() < replay_size) replay.emplace_back();
    replay[static_cast<std::size_t>(context.step()) % replay_size] = taken;
    if (pole.over()) pole = CartPole::nearly_upright(random);
    context.run_with_hooks(train_op, sample(replay, random));
  };

  Trainer trainer(graph, act_and_learn, {.max_steps = 50'000});
  track(trainer, "random", random);
  track(trainer, "pole", pole);
  track(trainer, "replay", replay);
  trainer.add(TargetNetwork({.from = "online", .to = "target", .rate = 0.02}));
  const auto evaluate = [&] { trainer.metrics().scalar("test/return", mean_return(trainer.session(), 1)); };
  trainer.add<PeriodicEvalHook>({.function = evaluate, .every = {.steps = 500}});
  trainer.add(StopAtTarget({.metric = "test/return", .at_least = 195}));
  add_defaults(trainer, {.logdir = logdir, .checkpoint_every = {.steps = 250}});
  if (const Outcome outcome = trainer.train(); !outcome.ok()) return outcome.exit_code();

  save_weights(graph, logdir / "final.safetensors");
  const double achieved = mean_return(trainer.session(), 2);
  fmt::print("after {} steps the pole stays up for {:.0f} of {} in new episodes\n", trainer.step(), achieved,
             CartPole::longest_episode);
  return achieved > 150 ? 0 : 1;
}
