// State as programs have it: nested containers, matrices that grow, and other libraries' arrays.
#include <deque>
#include <list>
#include <random>
#include <set>
#include <unordered_map>
#include <valarray>

#include "support/scores.hpp"
#include "tenter/tenter.hpp"

namespace containers_test {
using namespace tenter;
using namespace support;

struct Sample {
  void state(State& state) {
    state("observation", observation);
    state("policy", policy);
    state("note", note);
  }
  bool operator==(const Sample&) const = default;

  std::vector<float> observation;
  std::vector<std::pair<std::int64_t, double>> policy;
  std::optional<std::string> note;
};

Sample sample(int number) {
  return {std::vector<float>(number % 5, 0.5F * static_cast<float>(number)),
          std::vector(number % 3, std::pair<std::int64_t, double>(number, 0.25)),
          number % 2 == 0 ? std::optional(std::to_string(number)) : std::nullopt};
}

/// Returns the number of tensors.
template <class T>
std::size_t carry(T& from, T& to) {
  Loop source;
  Loop target;
  track(source, "it", from);
  track(target, "it", to);
  const StateDict saved = owned(detail::state_of(source));
  target.load(saved, StateScope::all);
  return saved.size();
}

TEST_CASE("nested containers come back whole, and a long one as a few tensors") {
  const int count = GENERATE(0, 3, 17, 500);
  std::deque<Sample> samples;
  std::map<std::string, std::list<Sample>> by_name;
  std::unordered_map<int, std::tuple<int, std::set<int>>> table;
  for (int i = 0; i < count; ++i) {
    samples.push_back(sample(i));
    by_name[std::to_string(i / 2)].push_back(sample(i));
    table[i * 7919 % 1013] = {i, {i, -i}};
  }
  const auto check = [&](auto& from, auto to) {
    const std::size_t tensors = carry(from, to);
    CHECK(std::equal(from.begin(), from.end(), to.begin(), to.end()));  // the order of an unordered map too
    if (count == 500) CHECK(tensors < 20);
  };
  check(samples, std::deque<Sample>(5, sample(4)));
  check(by_name, decltype(by_name){{"gone", {}}});
  check(table, decltype(table)());
}

TEST_CASE("what fits is restored where it is") {
  std::map<std::string, std::vector<double>> from{{"a", {1, 2}}};
  std::map<std::string, std::vector<double>> to{{"a", {0, 0}}};
  const double* memory = to["a"].data();
  carry(from, to);
  CHECK((to == from && to["a"].data() == memory));

  std::valarray<float> numbers{1, 2, 3};
  std::valarray<float> others(3);
  carry(numbers, others);
  CHECK(others[2] == 3);
  std::valarray<float> fewer(2);
  CHECK_ERROR(carry(numbers, fewer), ValueError, "was saved as float32 [3]");
}

TEST_CASE("a matrix that grows resumes, rolls back, is averaged, and comes back from a best file", "[promise7]") {
  const TempDir dir;
  const auto launch = [&](const char* folder, std::int64_t preempt_at, std::int64_t roll_back_at,
                          std::int64_t rows = 2) {
    const Surroundings around;
    Eigen::MatrixXd points = Eigen::MatrixXd::Zero(rows, 2);
    Loop loop;
    track(loop, "points", points);
    Trainer trainer(loop, {.session = around.options(), .max_steps = 20});
    trainer.add<WeightAverage>({.equal_weight = true});
    trainer.add<PeriodicEvalHook>(
        {.function = [&] { trainer.metrics().scalar("error", std::abs(static_cast<double>(loop.step() - 12))); },
         .every = {.steps = 1}});
    trainer.add<MinSaver>({.logdir = dir / folder, .metric = "error"});
    trainer.add<CheckpointSaverHook>({.logdir = dir / folder, .every = {.steps = 4}});
    trainer.add(after_step<Loop<>>(preempt_at, [](auto& context) { context.stop_handle().preempt(); }));
    trainer.add(after_step<Loop<>>(roll_back_at, [is_first = true](auto& context) mutable {
      if (std::exchange(is_first, false)) context.request_rollback();
    }));
    for (const auto step : trainer.steps()) {
      points.array() += 1;
      if (step % 6 == 0) points.conservativeResizeLike(Eigen::MatrixXd::Zero(points.rows() + 1, 2));
    }
    trainer.close();
    return Tensor(points);
  };
  const Tensor whole = launch("whole", -1, -1);
  CHECK(whole == Tensor::of<double>({5, 2}, {19, 19, 19, 19, 13, 13, 7, 7, 1, 1}));  // the mean since step 18
  launch("broken", 13, 7);
  CHECK_ERROR(launch("broken", -1, -1, 3), ValueError, "another run");
  CHECK(launch("broken", -1, -1) == whole);

  for (const std::int64_t rows : {2, 3}) {
    Eigen::MatrixXd points(rows, 2);
    Loop loop;
    track(loop, "points", points);
    if (rows == 3) CHECK_ERROR(load_weights(loop, dir / "broken/min-error.safetensors"), ValueError, "'skip'");
    if (rows == 3) continue;
    load_weights(loop, dir / "broken/min-error.safetensors");
    CHECK(points.rows() == 4);
    load_weights(loop, dir / "broken");
    CHECK(Tensor(points) == whole);
  }
}

TEST_CASE("a file of PyTorch's own is called one, and an image may have its channels first") {
  const TempDir dir;
  write_file(dir / "model.pt", std::string("PK\x03\x04") + std::string(60, 'x'));
  CHECK_ERROR(read_safetensors(dir / "model.pt"), ValueError, "PyTorch's own format");

  Metrics metrics([] { return 0; });
  metrics.image("image", Tensor::of<std::uint8_t>({2, 1, 5}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  CHECK(metrics.pending()[0].samples == Tensor::of<std::uint8_t>({1, 1, 5, 2}, {0, 5, 1, 6, 2, 7, 3, 8, 4, 9}));
}

}  // namespace containers_test
