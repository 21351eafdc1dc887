#include "tenter/loop/track.hpp"

#include <Eigen/Core>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace track_test {
using namespace tenter;

StateDict saved(const Loop<>& loop, StateScope scope = StateScope::all) {
  StateDict state;
  loop.save(state, scope);
  for (auto& [name, tensor] : state) tensor = tensor.owned();
  return state;
}

/// Saves `source` and restores it into `target`.
template <class Source, class Target>
void transfer(Source& source, Target& target) {
  Loop from;
  Loop to;
  track(from, "x", source);
  track(to, "x", target);
  to.load(saved(from), StateScope::all);
}

template <class T>
bool survives(T value) {
  T restored{};
  transfer(value, restored);
  return restored == value;
}

struct Momentum {
  void state(State& state) {
    state("velocity", velocity);
    state("steps", steps);
  }
  bool operator==(const Momentum&) const = default;
  std::vector<float> velocity;
  int steps = 0;
};

TEST_CASE("tracked numbers, strings, vectors, tensors and objects come back exactly") {
  CHECK(survives(0.1F));
  CHECK(survives(0.1));
  CHECK(survives(true));
  CHECK(survives(-7));
  CHECK(survives(std::numeric_limits<std::uint64_t>::max()));
  CHECK(survives(StateScope::random));
  CHECK(survives(std::string("a\0b", 3)));
  CHECK(survives(std::vector<int>{3, -1}));
  CHECK(survives(Tensor::of<float>({1, 3}, {1, 2, 3})));
  CHECK(survives(Momentum{{0.5F}, 4}));
}

TEST_CASE("a tracked matrix is saved by rows and columns, whatever its layout") {
  Eigen::MatrixXf by_columns{{1, 2, 3}, {4, 5, 6}};
  Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> by_rows;
  transfer(by_columns, by_rows);
  CHECK(by_rows == by_columns);

  auto block = by_rows.rightCols(2);
  Eigen::Matrix2f fixed;
  transfer(block, fixed);
  CHECK(fixed == by_columns.rightCols(2));

  float memory[6] = {};
  Eigen::Map<Eigen::MatrixXf> map(memory, 2, 3);
  transfer(by_rows, map);
  CHECK(map == by_columns);

  Eigen::VectorXi counts{{7, 8}};
  Eigen::VectorXi restored;
  transfer(counts, restored);
  CHECK(restored == counts);
}

TEST_CASE("saving a row-major matrix copies nothing") {
  Loop loop;
  Eigen::Matrix<double, 3, 3, Eigen::RowMajor> matrix;
  track(loop, "w", matrix);
  StateDict state;
  loop.save(state, StateScope::all);
  CHECK(state.at("w").values<double>().data() == matrix.data());
}

TEST_CASE("tracked engines and distributions go on with the same numbers") {
  std::mt19937_64 engine(5);
  std::normal_distribution<double> normal;
  normal(engine);  // leaves a spare number behind
  std::mt19937_64 restored_engine;
  std::normal_distribution<double> restored_normal;
  transfer(engine, restored_engine);
  transfer(normal, restored_normal);
  for (int i = 0; i < 3; ++i) CHECK(restored_normal(restored_engine) == normal(engine));

  std::minstd_rand other;
  CHECK_ERROR(transfer(engine, other), ValueError, "another kind of random engine");
  CHECK(other == std::minstd_rand());
}

TEST_CASE("an engine that the other standard library saved is refused, and not misread") {
  // libc++ writes the words of the state, as the standard says. libstdc++ adds its place among them.
  std::string words = "1";
  for (std::size_t i = 1; i < std::mt19937::state_size; ++i) words += " 1";
#ifndef __GLIBCXX__
  words += " 624";
#endif
  std::mt19937 engine;
  CHECK_ERROR(transfer(words, engine), ValueError, "another C++ standard library");
  CHECK(engine == std::mt19937());
}

TEST_CASE("a char keeps its bits, whether it has a sign where it was saved or not") {
  std::int64_t saved = GENERATE(-23, 233);
  char letter = 0;
  transfer(saved, letter);
  CHECK(letter == '\xE9');
}

TEST_CASE("anything is tracked through a save and a load function") {
  Loop loop;
  std::string opaque("\xff\0z", 3);
  track(
      loop, "opaque", [&] { return opaque; }, [&](const std::string& bytes) { opaque = bytes; });
  const StateDict state = saved(loop);
  opaque.clear();
  loop.load(state, StateScope::all);
  CHECK(opaque == std::string("\xff\0z", 3));
  CHECK_ERROR(track(loop, "half", {}, {}), ValueError, "needs both");
}

TEST_CASE("each tracked object belongs to its scope") {
  Loop loop;
  Eigen::Vector2f weights(1, 2);
  Eigen::Vector2f velocity(3, 4);
  std::minstd_rand engine;
  double rate = 0.1;
  track(loop, "weights", weights);
  track(loop, "velocity", velocity, StateScope::all);
  track(loop, "engine", engine);
  track(loop, "rate", rate);
  CHECK(saved(loop).size() == 4);
  CHECK(saved(loop, StateScope::weights) == StateDict{{"weights", weights}});
  CHECK(saved(loop, StateScope::random) == StateDict{{"engine", saved(loop).at("engine")}});
  loop.set_parameter("rate", 0.5);
  CHECK(rate == 0.5);
  CHECK_ERROR(track(loop, "engine", rate), ValueError, "'engine' is tracked already");
}

TEST_CASE("a missing or ill-fitting entry is named, and no object is loaded") {
  Loop loop;
  int first = 1;
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Zero(2, 3);
  double rate = 0.1;
  Momentum optimizer;
  track(loop, "first", first);
  track(loop, "matrix", matrix);
  track(loop, "rate", rate);
  track(loop, "optimizer", optimizer);
  StateDict state = saved(loop);
  first = 2;
  std::string expected;
  SECTION("missing") {
    std::erase_if(state, [](const auto& entry) { return entry.first.starts_with("optimizer/"); });
    expected = "the tracked object 'optimizer': the saved state has no entry 'optimizer'";
  }
  SECTION("of another rank") {
    state["matrix"] = Tensor(DType::float32, {2, 3, 1});
    expected = "the tracked object 'matrix': it is float32 [2, 3], but was saved as float32 [2, 3, 1]";
  }
  SECTION("of another type") {
    state["rate"] = 1;
    expected = "the saved field 'rate' does not fit";
  }
  CHECK_ERROR(loop.load(state, StateScope::all), ValueError, expected);
  CHECK(first == 2);
}

TEST_CASE("an evaluation scope puts the generators back", "[promise5]") {
  Loop loop;
  std::mt19937 engine;
  track(loop, "engine", engine);
  {
    const auto scope = loop.evaluation_scope();
    engine.discard(10);
  }
  CHECK(engine == std::mt19937());
}

}  // namespace track_test
